"""Copying a SQLite store while it is in use."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import cast

from reverie._store.backend import Backend
from reverie._store.database import Store
from reverie._store.sqlite.backend import SQLite
from reverie._types import files
from reverie.errors import InvalidInput, StoreError

_SIDE_FILES = ("-wal", "-shm", "-journal")


def is_store_file(backend: Backend, path: Path) -> bool:
    if not isinstance(backend, SQLite):
        return False
    own = [backend.path, *(Path(f"{backend.path}{suffix}") for suffix in _SIDE_FILES)]
    real = Path(os.path.realpath(path))
    return real in own or (os.path.exists(real) and any(file.exists() and file.samefile(real) for file in own))  # noqa: PTH110


def copy(store: Store, path: Path, *, overwrite: bool) -> int:
    """Write one snapshot of the store to `path`, and return its size."""
    if not isinstance(store.backend, SQLite):
        raise InvalidInput("backup copies a SQLite file; for PostgreSQL, use pg_dump, or `reverie export`")
    if is_store_file(store.backend, path):
        raise InvalidInput(f"{path} is part of the store itself; name another file")
    try:
        # SQLite would apply such a file to the copy, and damage it.
        if logs := [log for suffix in _SIDE_FILES if (log := Path(f"{os.path.realpath(path)}{suffix}")).exists()]:
            raise InvalidInput(f"{logs[0]} shows that {path} is in use or was not closed; name another file")
        with files.whole(path, overwrite=overwrite) as draft, closing(sqlite3.connect(draft)) as target:
            with store.read() as tx:
                source = cast(sqlite3.Connection, tx.connection.connection.driver_connection)
                try:
                    source.backup(target)
                except sqlite3.Error as error:  # Caught here, or it would be blamed on the store's own disk.
                    raise StoreError(f"cannot copy {store.backend} to {path}: {error}") from error
            target.execute("PRAGMA journal_mode = DELETE")  # So that the copy is one file, even while it is read.
            if (verdict := target.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise StoreError(f"{store.backend} is damaged ({verdict}), so no copy was kept; run `reverie doctor`")
        return path.stat().st_size
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"cannot back up to {path}: {getattr(error, 'strerror', None) or error}") from error
