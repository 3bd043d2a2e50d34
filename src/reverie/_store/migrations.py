"""Reads a store's format version, and upgrades an older store."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from sqlalchemy import select, text

from reverie._store import format_2, schema
from reverie._store.backend import Transaction
from reverie.errors import StoreError

if TYPE_CHECKING:
    from alembic.operations import Operations

#: `STEPS[n]` turns format `n - 1` into format `n`. A released step never changes, so it must not import `schema`.
STEPS: dict[int, Callable[["Operations"], None]] = {2: format_2.upgrade}


def latest() -> int:
    """Return the format version that this release writes."""
    return max(STEPS, default=1)


def version(tx: Transaction) -> int:
    """Return the store's format version, or 0 for an empty database. Raise if this release cannot open the database."""
    tables = tx.backend.tables(tx.connection)
    if not tables:
        return 0
    found = _recorded_version(tx) if {"migrations", "settings", "datasets", "postings"} <= tables else 0
    if not found:
        raise StoreError(f"{tx.backend} is not a Reverie store: it holds other tables, such as {min(tables)!r}")
    if found > latest():
        raise StoreError(f"{tx.backend} has format {found}, newer than this release's {latest()}; upgrade Reverie")
    return found


def upgrade(tx: Transaction) -> None:
    """Create or migrate the tables, unless another process just did. All steps commit together."""
    tx.backend.lock_store(tx.connection, exclusive=True)
    found = version(tx)
    if found == 0:
        tx.backend.create_tables(tx.connection)
        tx.insert(schema.migrations, [(latest(), tx.now)])
        return
    for step in range(found + 1, latest() + 1):
        from alembic.migration import MigrationContext
        from alembic.operations import Operations

        STEPS[step](Operations(MigrationContext.configure(tx.connection, opts={"now": tx.now})))
        tx.insert(schema.migrations, [(step, tx.now)])


def _recorded_version(tx: Transaction) -> int:
    """Return the highest version in the table `migrations`, or 0 if that table belongs to another program."""
    result = tx.run(select(text("*")).select_from(schema.migrations))
    columns, rows = list(result.keys()), result.all()
    return max((row.version for row in rows), default=0) if columns == schema.migrations.c.keys() else 0
