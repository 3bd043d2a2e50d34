"""`Store`, which opens a database by URL, migrates it and hands out transactions."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime
from time import monotonic
from typing import TypeVar
from uuid import uuid4

from reverie._store import backend, idempotency, locations, migrations
from reverie._store.backend import Backend, Transaction, from_micros, micros
from reverie._store.sqlite.backend import SQLite
from reverie._store.sqlite.read_only import ChangedWhileRead, UnwritableSQLite, is_writable
from reverie._types.urls import Location, locate
from reverie._types.validation import moment
from reverie._types.warnings import warn
from reverie.errors import InvalidInput, MissingExtra, StoreError, StoreUnavailable

R = TypeVar("R")

#: How long a lock-free read is retried while another process keeps changing the store. See `sqlite.read_only`.
_REREAD_SECONDS = 10


class Store:
    """An open database of memories. Use `read` and `write` to start transactions."""

    def __init__(self, url: object, *, clock: Callable[[], datetime] | None, read_only: bool) -> None:
        if clock is not None and not callable(clock):
            raise InvalidInput(f"clock must be a function that returns the time, not {type(clock).__name__}")
        self._clock = clock or (lambda: datetime.now(UTC))
        self.read_only = read_only
        #: Called when there are records whose claims have yet to be found.
        self.on_unread: Callable[[], None] = lambda: None
        self._closed = False
        self._erasure_due = False
        with ExitStack() as cleanup:
            self.backend = _open_backend(locate(url), read_only, cleanup)
            cleanup.callback(self.backend.close)
            self.retry_read(lambda: self._bring_up_to_date(read_only))
            self._cleanup = cleanup.pop_all()

    def _bring_up_to_date(self, read_only: bool) -> None:
        """Create or migrate the tables. A read-only store is only checked."""
        with self.read() as tx:
            version = migrations.version(tx)
        if read_only:
            if version < migrations.latest():
                state = f"has the older format {version}" if version else "is empty"
                raise StoreError(f"{self.backend} {state}; open it once with a handle that can write")
            return
        self.backend.prepare()
        if version < migrations.latest():
            with self._transaction(write=True) as tx:
                migrations.upgrade(tx)
        self.finish_erasure(wait=False)

    def retry_read(self, work: Callable[[], R]) -> R:
        """Return `work()`, retrying if another process changed the SQLite file while it was read without locks."""
        deadline = monotonic() + _REREAD_SECONDS
        while True:
            try:
                return work()
            except ChangedWhileRead as error:
                if monotonic() > deadline:
                    raise StoreUnavailable(str(error)) from None

    def time(self) -> datetime:
        return from_micros(self._now())

    def _now(self) -> int:
        try:
            return micros(moment(self._clock()))
        except ValueError as error:
            raise InvalidInput(f"the clock's time {error}") from None

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Transaction]:
        if self._closed:
            raise StoreError(f"the handle on {self.backend} is closed")
        with self.backend.transaction(write=write) as connection:
            yield Transaction(self.backend, connection, self._now)

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """Open a read transaction, or reuse the write that `backend.deferred_commit` is keeping open."""
        held = backend.held_write.get()
        with nullcontext(held.tx) if held and held.tx else self._transaction(write=False) as tx:
            yield tx

    @contextmanager
    def write(self, *, exclusive: bool = False) -> Iterator[Transaction]:
        """Open a transaction that commits on exit. If `exclusive`, no other write runs anywhere in the store."""
        backend.commit_deferred()
        with ExitStack() as ending:
            tx = ending.enter_context(self._write(exclusive))
            yield tx
            if tx.erased:
                idempotency.erase_replies(tx, everywhere=exclusive)
            if held := backend.held_write.get():
                held.tx, held.ending = tx, ending.pop_all()

    @contextmanager
    def _write(self, exclusive: bool) -> Iterator[Transaction]:
        if self._erasure_due:
            self.finish_erasure(wait=False)
        with self._transaction(write=True) as tx:
            self.backend.lock_store(tx.connection, exclusive=exclusive)
            yield tx
            if tx.erased:  # Done last: holding this row's lock while waiting for a dataset could deadlock.
                backend.put_setting(tx, "erasure_due", uuid4().hex)
        if tx.added_unread:
            self.on_unread()
        if tx.erased:
            self.finish_erasure(wait=True)

    def finish_erasure(self, *, wait: bool) -> None:
        """Clear erased data that lingers in the database's files, including any that a crash left behind."""
        with self.read() as tx:
            mark = backend.get_setting(tx, "erasure_due")
        self._erasure_due = mark is not None and not self.backend.finish_erasure(wait=wait)
        if self._erasure_due and wait:
            warn(
                f"the records are gone, but another process is reading {self.backend}, so its write-ahead log still "
                "holds old copies; the next open, write, flush or close will clear it"
            )
        elif mark is not None and not self._erasure_due:
            with self._transaction(write=True) as tx:
                backend.drop_setting(tx, "erasure_due", mark)

    def close(self) -> None:
        try:
            if self._erasure_due and not self._closed:
                self.finish_erasure(wait=False)
        finally:
            self._closed = True
            self._cleanup.close()


def _open_backend(location: Location, read_only: bool, cleanup: ExitStack) -> Backend:
    if location.kind == "postgres":
        try:
            import psycopg  # noqa: F401
        except ImportError as error:
            raise MissingExtra.of("postgres", "A PostgreSQL store") from error
        from reverie._store.postgres.backend import Postgres

        return Postgres(location.address, read_only=read_only)
    if location.kind == "server":
        raise InvalidInput("this needs the store itself, a file or a database, and url names a server")
    try:
        os.fsencode(path := locations.file_path(location, cleanup))
        path = path.resolve()
    except (OSError, RuntimeError, UnicodeError) as error:
        raise InvalidInput(f"cannot use url as a file's path: {error}") from error
    kind = UnwritableSQLite if read_only and not is_writable(path) else SQLite
    return kind(path, read_only=read_only)
