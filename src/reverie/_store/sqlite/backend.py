"""The SQLite backend: connections, locking, erasure and compaction."""

import json
import os
import sqlite3
import sys
import threading
import time
import typing
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnElement, Connection, Executable, LargeBinary, Table
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import DBAPIError

from reverie._store.backend import ORDERINGS, Backend, Clause, Dialect, Transaction
from reverie._store.schema import ERASABLE
from reverie._store.sqlite.vectors import ScanIndex
from reverie._types import forks
from reverie._types.validation import Condition
from reverie.errors import StoreError, StoreUnavailable

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

#: How long to wait for a lock. It is long enough for another process's largest batch.
BUSY_SECONDS = 120
#: How long an erasure waits for other processes' readers to release the write-ahead log.
_TRUNCATE_SECONDS = 5
#: Each attempt to empty the log blocks writers, so it gives up after this long to let them through.
_CHECKPOINT_SECONDS = 0.25
#: The pause between attempts to take another process's lock. It is about as long as a small write takes.
_POLL_SECONDS = 0.002

#: Files that were in use when this process was forked. SQLite would mistake the parent's locks on them for its own.
_inherited: set[Path] = set()
_ALREADY_LOCKED = PermissionError if sys.platform == "win32" else BlockingIOError


class SQLiteDialect(Dialect):
    """SQLite's forms of the SQL that differs between databases, built on its JSON functions."""

    def one_of(self, column: ColumnElement[Any], parameter: str) -> Clause:
        return column.in_(sa.select(_elements(sa.bindparam(parameter, type_=sa.JSON))))

    def contains_any(self, column: ColumnElement[str], wanted: Sequence[str]) -> Clause:
        return sa.exists().where(_elements(column).in_(wanted))

    def satisfies(self, column: ColumnElement[str], condition: Condition) -> Clause:
        path = "$" + "".join(f'."{key}"' for key in condition.path)
        kind, value = sa.func.coalesce(sa.func.json_type(column, path), ""), sa.func.json_extract(column, path)
        is_text, is_number = kind == "text", kind.in_(["integer", "real"])
        operand = json.loads(condition.operand)
        if compare := ORDERINGS.get(condition.operator):
            return sa.and_(is_text if isinstance(operand, str) else is_number, compare(value, sa.literal(operand)))
        wanted = operand if condition.operator == "$in" else [operand]
        texts = [item for item in wanted if isinstance(item, str)]
        numbers = [item for item in wanted if isinstance(item, int | float) and not isinstance(item, bool)]
        tests = [kind == json.dumps(item) for item in (None, True, False) if any(item is other for other in wanted)]
        for is_right_kind, items in ((is_text, texts), (is_number, numbers)):
            if items:
                tests.append(sa.and_(is_right_kind, value.in_(sa.select(_elements(json.dumps(items))))))
        return sa.or_(sa.false(), *tests)

    def upsert(self, table: Table) -> Any:
        return insert(table)

    def pairs(self) -> tuple[ColumnElement[int], ColumnElement[int]]:
        return sa.bindparam("first"), sa.bindparam("second")


class SQLite(Backend):
    """A store in one SQLite file, in write-ahead log mode."""

    dialect = SQLiteDialect()
    _pool: Mapping[str, Any] = {"poolclass": sa.QueuePool, "max_overflow": -1}

    def __init__(self, path: Path, *, read_only: bool) -> None:
        self.path = path
        self.vectors = ScanIndex()
        self._read_only = read_only
        self._find_or_create_file()
        self._engine = sa.create_engine("sqlite://", creator=self._connect, **self._pool)
        #: Keeps one idle connection out of the pool, because a pool checkout costs more than a short read.
        self._last_used: deque[Connection] = deque()
        self._closed = False
        self._log = Path(f"{path}-wal")
        #: One token for each `_in_use` block that is running.
        self._active: set[object] = set()
        # Threads queue here, because waiting for another process polls and is unfair.
        self._writing = threading.Lock()
        forks.before(self, SQLite._disconnect)
        forks.in_child(self, SQLite._after_fork)

    def __str__(self) -> str:
        return str(self.path)

    def _find_or_create_file(self) -> None:
        try:
            if self.path.is_dir():
                raise StoreError(f"{self} is a folder, not a Reverie store; name a file in it")
            if self.path.exists():
                if self.path.stat().st_size == 1:  # SQLite would take it for an empty database and overwrite it.
                    raise StoreError(f"{self} is not a Reverie store: it is not a SQLite database")
                return
            if self._read_only:
                raise StoreError(f"{self} does not exist, and a read-only handle cannot create it")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):  # Another process was quicker.
                self.path.touch(mode=0o600, exist_ok=False)
        except OSError as error:
            hint = "; the folder is read-only" if isinstance(error, PermissionError) else ""
            raise StoreError(f"cannot create {self}: {error.strerror}{hint}") from error

    def _open(self, mode: str, factory: type[sqlite3.Connection] = sqlite3.Connection) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?{mode}"
        return sqlite3.connect(
            uri, timeout=BUSY_SECONDS, factory=factory, uri=True, isolation_level=None, check_same_thread=False
        )

    def _connect(self) -> sqlite3.Connection:
        connection = self._open("mode=ro" if self._read_only else "mode=rw")
        try:
            connection.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = FULL; PRAGMA cache_size = -32000")
            connection.execute("PRAGMA wal_autocheckpoint = 500")  # Keeps the log to 2 MB; most stores are smaller.
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _disconnect(self) -> None:
        """Close the idle connections, as must be done before a fork.

        A child that inherited one would hold none of the locks that SQLite believes it does, even on a new connection.
        The parent, seeing no other user, would then delete the write-ahead log with the child's writes in it.
        """
        with suppress(IndexError):
            while True:
                self._last_used.pop().close()
        self._engine.pool.dispose()

    def _after_fork(self) -> None:
        if self._active:
            _inherited.add(self.path)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """Guard a block that uses a connection: delay forks until it ends, and raise SQLite errors as `StoreError`."""
        if self.path in _inherited:
            raise StoreError(f"this process was forked in the middle of a transaction on {self}, so it cannot use it")
        with forks.postponed:
            self._active.add(token := object())
            try:
                yield
            except DBAPIError as error:
                raise self._explain(error.orig or error) from error.orig
            except sqlite3.Error as error:
                raise self._explain(error) from error
            finally:
                self._active.remove(token)
                if self._closed:
                    self._disconnect()

    def _explain(self, error: BaseException) -> StoreError:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                return self._busy()
            case sqlite3.SQLITE_NOTADB:
                return StoreError(f"{self} is not a Reverie store: it is not a SQLite database")
            case sqlite3.SQLITE_CORRUPT:
                return StoreError(f"{self} is damaged ({error}); restore it from a backup")
            case sqlite3.SQLITE_FULL:
                return StoreError(f"the disk that holds {self} is full; nothing was written")
            case sqlite3.SQLITE_IOERR:
                return StoreError(f"cannot read or write {self} ({error}): the disk may be full, over quota or failing")
            case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
                return StoreError(f"cannot use {self} ({error}): the file or its folder is read-only or off limits")
        return StoreError(f"{self}: {error}")

    def _busy(self) -> StoreUnavailable:
        return StoreUnavailable(f"another process has kept {self} locked for {BUSY_SECONDS} seconds")

    @contextmanager
    def _log_locked(self, connection: sqlite3.Connection, seconds: float) -> Iterator[None]:
        """Lock the write-ahead log against all other writes and checkpoints, waiting up to `seconds`.

        Before SQLite 3.51.3, a checkpoint that overlaps a commit that restarts the log can lose that commit. SQLite's
        own lock does not prevent it: automatic checkpoints run without it, and so does one that cannot get it. The lock
        is on the log because closing any descriptor of the store's other files would drop SQLite's locks.
        """
        # A read makes the log exist until the connection closes.
        connection.execute("PRAGMA schema_version").fetchall()
        try:
            log = os.open(self._log, os.O_RDONLY)
        except OSError as error:
            raise StoreError(f"cannot use {self._log} ({error.strerror}); a store needs a local disk") from error
        try:
            deadline = time.monotonic() + seconds
            while not try_lock(log):
                if time.monotonic() >= deadline:
                    raise self._busy()
                time.sleep(_POLL_SECONDS)
            yield
        finally:
            os.close(log)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        with self._in_use(), self._writing if write else nullcontext():
            connection = self._take()
            try:
                driver = typing.cast(sqlite3.Connection, connection.connection.dbapi_connection)
                with self._log_locked(driver, BUSY_SECONDS) if write else nullcontext():
                    # Taking the lock first means that a writer waits its turn and never fails halfway.
                    driver.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield connection
                    connection.commit()  # This does nothing if only `Prepared` queries ran.
                    driver.commit()
            except BaseException:
                connection.close()
                raise
            self._give_back(connection)

    def _take(self) -> Connection:
        try:
            return self._last_used.pop()
        except IndexError:
            return self._engine.connect()

    def _give_back(self, connection: Connection) -> None:
        if self._last_used:
            connection.close()
        else:
            self._last_used.append(connection)

    def tables(self, connection: Connection) -> set[str]:
        return set(connection.exec_driver_sql("SELECT name FROM sqlite_master WHERE type = 'table'").scalars())

    def prepare(self) -> None:
        """Switch the file to write-ahead log mode."""
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                with self._in_use(), closing(self._connect()) as connection:
                    connection.execute("PRAGMA journal_mode = WAL")
                return
            except StoreUnavailable:  # SQLite does not wait for this lock by itself.
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def lock_store(self, connection: Connection, *, exclusive: bool) -> None:
        """Do nothing, because every SQLite write already locks the whole file."""

    def insert_rows(self, connection: Connection, table: Table, rows: Sequence[Sequence[object]]) -> None:
        names, marks = ", ".join(f'"{name}"' for name in table.c.keys()), ", ".join("?" * len(table.c))  # noqa: SIM118
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) VALUES ({marks})", list(map(tuple, rows)))

    def run_pairs(
        self, tx: Transaction, statement: Executable, dataset: int, firsts: list[int], seconds: list[int]
    ) -> None:
        rows = [{"dataset": dataset, "first": a, "second": b} for a, b in zip(firsts, seconds, strict=True)]
        tx.connection.execute(statement, rows)

    def erase_text(self, tx: Transaction, table: Table, which: Clause, **parameters: object) -> None:
        """Overwrite the rows with zeros of the same length, and leave them for `compact`.

        Deleting makes SQLite move rows between pages, and even with `secure_delete` a moved row can leave a copy
        behind that outlives its own deletion. Rows that are only appended and overwritten in place never move.
        """
        zeros = {
            column.name: sa.case((column.is_not(None), sa.func.zeroblob(sa.func.length(sa.cast(column, LargeBinary)))))
            for column in table.c
            if not column.primary_key
        }
        tx.run(table.update().where(which).values(zeros), **parameters)

    def finish_erasure(self, *, wait: bool) -> bool:
        deadline = time.monotonic() + (_TRUNCATE_SECONDS if wait else 0)
        while not self._empty_log(_CHECKPOINT_SECONDS if wait else 0):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.01)
        return True

    def _empty_log(self, seconds: float) -> bool:
        """Try once to truncate the write-ahead log, waiting up to `seconds` for each lock. Return whether it worked."""
        with suppress(StoreUnavailable), self._in_use(), ExitStack() as held:
            if self._writing.acquire(timeout=seconds):
                held.callback(self._writing.release)
                connection = held.enter_context(closing(self._connect()))
                connection.execute(f"PRAGMA busy_timeout = {int(seconds * 1000)}")
                with self._log_locked(connection, seconds):
                    return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        return False

    def compact(self) -> None:
        with self.transaction(write=True) as connection:
            # Copy the live rows to a new table, since deleting the erased ones would move rows (see `erase_text`).
            for table in ERASABLE:
                connection.exec_driver_sql(f"ALTER TABLE {table.name} RENAME TO old")
                table.create(connection)
                connection.exec_driver_sql(f"INSERT INTO {table.name} SELECT * FROM old WHERE typeof(text) = 'text'")
                connection.exec_driver_sql("DROP TABLE old")
        with (
            self._in_use(),
            self._writing,
            closing(self._connect()) as vacuuming,
            self._log_locked(vacuuming, BUSY_SECONDS),
        ):
            vacuuming.execute("VACUUM")

    def size(self, connection: Connection) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(connection.exec_driver_sql(query).scalar_one())

    def close(self) -> None:
        self._closed = True
        with forks.postponed:
            self._disconnect()


def try_lock(descriptor: int) -> bool:
    """Lock a file across processes until `descriptor` is closed. Return False if the file is already locked."""
    try:
        if sys.platform == "win32":
            os.lseek(descriptor, 2**46, os.SEEK_SET)  # A Windows lock blocks reads, so lock a byte past the end.
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except _ALREADY_LOCKED:
        return False
    return True


def _elements(array: Any) -> ColumnElement[Any]:
    """Return a column with one row for each element of a JSON array."""
    return sa.func.json_each(array).table_valued("value").c.value
