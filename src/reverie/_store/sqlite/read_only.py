"""Reading a SQLite store whose file or folder this process cannot write, while its owner may be changing it.

While the owner has the store open there is a write-ahead log, and SQLite reads as usual. At other times the reader
cannot create one, so it reads the file with no locks, and checks afterwards that nothing changed meanwhile.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, Engine, NullPool, create_engine

from reverie._store.sqlite.backend import SQLite
from reverie._store.sqlite.vectors import ScanIndex
from reverie.errors import StoreUnavailable


def is_writable(path: Path) -> bool:
    effective = os.access in os.supports_effective_ids
    return all(os.access(place, os.W_OK, effective_ids=effective) for place in (path, path.parent))


class ChangedWhileRead(StoreUnavailable):
    """A read that could take no lock was overtaken by a write, and has to be repeated."""


class _Unlocked(sqlite3.Connection):
    """A connection that takes the file to be unchanging."""


class UnwritableSQLite(SQLite):
    def __init__(self, path: Path) -> None:
        super().__init__(path, read_only=True)

    def _open(self) -> sqlite3.Connection:
        return super()._open() if self._log.exists() else self._open_with("immutable=1", _Unlocked)

    def _new_engine(self) -> Engine:
        """Keep no connection between transactions: an unlocked one would never see another change."""
        return create_engine("sqlite://", creator=self._connect, poolclass=NullPool)

    def _give_back(self, connection: Connection) -> None:
        connection.close()

    def _fingerprint(self) -> list[object]:
        marks: list[object] = []
        for file in self.path, self._log, Path(f"{self}-shm"):
            try:
                status = file.stat()
                marks.append((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
            except OSError:
                marks.append(None)
        return marks

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        before, is_snapshot = self._fingerprint(), False
        try:
            with super().transaction(write=write) as connection:
                is_snapshot = not isinstance(connection.connection.dbapi_connection, _Unlocked)
                yield connection
        finally:
            # Whatever came of a read that was torn, be it a result or an error, means nothing.
            if not is_snapshot and self._fingerprint() != before:
                self.vectors = ScanIndex()
                raise ChangedWhileRead(f"{self} kept changing while it was read; try again")
