"""An open store: where it is, its transactions, and its closing."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from reverie.errors import InvalidInput, MissingExtra, StoreError
from reverie.store import attempts, holding, migrations, settings
from reverie.store.backend import Backend, Transaction
from reverie.store.schema import instant, micros
from reverie.store.sqlite import SQLite
from reverie.values import moment
from reverie.warning import warn


def _default_url() -> str:
    from platformdirs import user_data_path

    return os.environ.get("REVERIE_URL") or str(user_data_path("reverie", appauthor=False) / "memory.db")


def _open_postgres(url: str, read_only: bool) -> Backend:
    try:
        import psycopg  # noqa: F401
    except ImportError as error:
        raise MissingExtra.of("postgres", "A PostgreSQL store") from error
    from reverie.store.postgres.backend import Postgres

    return Postgres(url, read_only=read_only)


def _open_backend(url: object, read_only: bool, cleanup: ExitStack) -> Backend:
    location = os.fspath(url) if isinstance(url, os.PathLike) else url
    if not isinstance(location, str) or not location.strip() or "\0" in location:
        shown = re.sub(r"://.*", "://...", repr(url))  # What follows may hold a password.
        raise InvalidInput(f"url must be a file's path or a database's URL, not {shown:.80}")
    if re.match(r"postgres(ql)?(\+psycopg)?://", location, re.IGNORECASE):
        return _open_postgres(location, read_only)
    location = location.removeprefix("sqlite:///")
    if scheme := re.match(r"([\w+]{2,})://", location):
        raise InvalidInput(f"cannot open a {scheme[1]}:// URL; give a file's path, or a postgresql:// or http:// URL")
    if location == ":memory:":  # SQLite's own kind is private to one connection, and a handle has several.
        location = f"{cleanup.enter_context(tempfile.TemporaryDirectory(prefix='reverie-'))}/memory.db"
    try:
        os.fsencode(location)
        path = Path(location).expanduser().resolve()
    except (OSError, RuntimeError, UnicodeError) as error:
        raise InvalidInput(f"cannot use {location!r:.80} as a file's path: {error}") from error
    return SQLite(path, read_only=read_only)


class Store:
    def __init__(self, url: object, *, clock: Callable[[], datetime] | None, read_only: bool) -> None:
        if clock is not None and not callable(clock):
            raise InvalidInput(f"clock must be a function that returns the time, not {type(clock).__name__}")
        self._clock = clock or (lambda: datetime.now(UTC))
        self._closed = False
        self._erasure_due = False
        with ExitStack() as cleanup:
            self.backend = _open_backend(_default_url() if url is None else url, read_only, cleanup)
            cleanup.callback(self.backend.close)
            self._bring_up_to_date(read_only)
            self._cleanup = cleanup.pop_all()

    def _bring_up_to_date(self, read_only: bool) -> None:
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

    def time(self) -> datetime:
        return instant(self._now())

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
        held = holding.current.get()
        with nullcontext(held.tx) if held and held.tx else self._transaction(write=False) as tx:
            yield tx

    @contextmanager
    def write(self, *, exclusive: bool = False) -> Iterator[Transaction]:
        """A transaction that commits on leaving. An `exclusive` one has no other writer beside it in the store."""
        if held := holding.current.get():
            held.release().close()
        with ExitStack() as ending:
            tx = ending.enter_context(self._write(exclusive))
            yield tx
            if tx.erased:
                attempts.erase_replies(tx, everywhere=exclusive)
            if held:
                held.keep(tx, ending.pop_all())

    @contextmanager
    def _write(self, exclusive: bool) -> Iterator[Transaction]:
        if self._erasure_due:
            self.finish_erasure(wait=False)
        with self._transaction(write=True) as tx:
            self.backend.lock_store(tx.connection, exclusive=exclusive)
            yield tx
            if tx.erased:  # Last of all: a writer that held this row while it waited for a dataset could deadlock.
                settings.put(tx, "erasure_due", uuid4().hex)
        if tx.erased:
            self.finish_erasure(wait=True)

    def finish_erasure(self, *, wait: bool) -> None:
        """Clear old copies of erased data. An erasure is marked as due when it commits, so a kill cannot lose it."""
        with self.read() as tx:
            mark = settings.get(tx, "erasure_due")
        self._erasure_due = mark is not None and not self.backend.finish_erasure(wait=wait)
        if self._erasure_due and wait:
            message = (
                f"the records are gone, but another process is reading {self.backend}, so its write-ahead log still "
                "holds old copies; the next open, write, flush or close will clear it"
            )
            warn(message)
        elif mark is not None and not self._erasure_due:
            with self._transaction(write=True) as tx:
                settings.drop(tx, "erasure_due", mark)

    def close(self) -> None:
        try:
            if self._erasure_due and not self._closed:
                self.finish_erasure(wait=False)
        finally:
            self._closed = True
            self._cleanup.close()
