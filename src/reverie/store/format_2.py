"""The step from format 1 to format 2. Once released it never changes, so it must not import `schema`."""

from typing import TYPE_CHECKING

from sqlalchemy import BigInteger, Column

if TYPE_CHECKING:
    from alembic.operations import Operations


def upgrade(operations: "Operations") -> None:
    """Migrate a store within the caller's transaction."""
    _count_private_records(operations)


def _count_private_records(operations: "Operations") -> None:
    for name in ("private_records", "private_length"):
        operations.add_column("datasets", Column(name, BigInteger, nullable=False, server_default="0"))
    operations.execute(
        "CREATE INDEX records_private ON records (dataset_id, private_to, length, seq) WHERE private_to IS NOT NULL"
    )
    private = "FROM records WHERE dataset_id = datasets.id AND private_to IS NOT NULL"
    operations.execute(
        f"UPDATE datasets SET private_records = (SELECT count(*) {private}), "
        f"private_length = (SELECT coalesce(sum(length), 0) {private})"
    )
