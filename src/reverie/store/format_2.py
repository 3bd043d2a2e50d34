"""The step from format 1 to format 2. Once released it never changes, so it must not import `schema`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from alembic.operations import Operations


def upgrade(operations: "Operations") -> None:
    """Migrate a store within the caller's transaction."""
