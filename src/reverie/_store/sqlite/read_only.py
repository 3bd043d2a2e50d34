"""Reads a SQLite store that this process cannot write to, while another process may be changing it.

While a writer has the store open there is a write-ahead log, and SQLite reads as usual. At other times the reader
cannot create the log, so it reads the file with no locks, and checks afterwards that nothing changed meanwhile.
"""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, NullPool

from reverie._store.sqlite.backend import SQLite
from reverie._store.sqlite.vectors import ScanIndex
from reverie.errors import StoreUnavailable


def is_writable(path: Path) -> bool:
    effective = os.access in os.supports_effective_ids
    return all(os.access(place, os.W_OK, effective_ids=effective) for place in (path, path.parent))


class ChangedWhileRead(StoreUnavailable):
    """The file changed during a lock-free read, which must be retried."""


class _Unlocked(sqlite3.Connection):
    """A connection that treats the file as immutable, and so takes no locks."""


class UnwritableSQLite(SQLite):
    """A read-only backend for a file or folder that this process has no permission to write."""

    #: No connection is kept between transactions, because an unlocked one would never see a later change.
    _pool: Mapping[str, Any] = {"poolclass": NullPool}

    def _open(self, mode: str, factory: type[sqlite3.Connection] = sqlite3.Connection) -> sqlite3.Connection:
        return super()._open(mode, factory) if self._log.exists() else super()._open("immutable=1", _Unlocked)

    def _give_back(self, connection: Connection) -> None:
        connection.close()

    def _fingerprint(self) -> list[object]:
        """Return the inode, size and times of the store's files, which any write changes."""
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
            # If the file changed under the read, neither its result nor its error can be trusted.
            if not is_snapshot and self._fingerprint() != before:
                self.vectors = ScanIndex()
                raise ChangedWhileRead(f"{self} kept changing while it was read; try again")
