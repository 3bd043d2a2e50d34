"""The format's version, and the steps that bring an older store up to it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from sqlalchemy import func, select

from reverie.errors import StoreError
from reverie.store import schema
from reverie.store.backend import Transaction

if TYPE_CHECKING:
    from alembic.operations import Operations

#: `STEPS[n]` turns format `n - 1` into format `n`. A released step never changes, so it must not import `schema`.
STEPS: dict[int, Callable[["Operations"], None]] = {}


def latest() -> int:
    return max(STEPS, default=1)


def version(tx: Transaction) -> int:
    """The store's format, or 0 for an empty database. Anything that this release cannot open is refused."""
    tables = tx.backend.tables(tx.connection)
    if not tables:
        return 0
    if not {"migrations", "settings", "datasets"} <= tables:
        raise StoreError(f"{tx.backend} is not a Reverie store: it holds other tables, such as {min(tables)!r}")
    found: int = tx.column(select(func.max(schema.migrations.c.version)))[0]
    if found > latest():
        raise StoreError(f"{tx.backend} has format {found}, newer than this release's {latest()}; upgrade Reverie")
    return found


def upgrade(tx: Transaction) -> None:
    """Set up or migrate the store, unless another process just did. The steps commit with their ledger rows."""
    tx.backend.lock_store(tx.connection, exclusive=True)
    found = version(tx)
    if found == 0:
        schema.metadata.create_all(tx.connection, checkfirst=False)
        tx.insert(schema.migrations, [(latest(), tx.now)])
        return
    for step in range(found + 1, latest() + 1):
        from alembic.migration import MigrationContext
        from alembic.operations import Operations

        STEPS[step](Operations(MigrationContext.configure(tx.connection)))
        tx.insert(schema.migrations, [(step, tx.now)])
