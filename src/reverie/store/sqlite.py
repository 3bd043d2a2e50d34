"""A store in one SQLite file."""

import json
import os
import sqlite3
import threading
import time
import typing
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    Executable,
    LargeBinary,
    QueuePool,
    Table,
    and_,
    bindparam,
    case,
    cast,
    create_engine,
    exists,
    false,
    func,
    literal,
    or_,
    select,
)
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import DBAPIError

from reverie.errors import StoreError, StoreUnavailable
from reverie.store.backend import ORDERINGS, Backend, Dialect, Test, Transaction
from reverie.store.scan import ScanIndex
from reverie.store.schema import ERASABLE
from reverie.values import Condition

#: Long enough to wait out another process's largest batch.
BUSY_SECONDS = 120
#: How long an erasure waits for other processes' readers to let go of the write-ahead log.
TRUNCATE_SECONDS = 5


def _elements(array: Any) -> Any:
    return func.json_each(array).table_valued("value")


def _writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


class SQLiteDialect(Dialect):
    def one_of(self, column: ColumnElement[Any], parameter: str) -> Test:
        return column.in_(select(_elements(bindparam(parameter, type_=JSON)).c.value))

    def holds_any(self, column: ColumnElement[str], wanted: Sequence[str]) -> Test:
        return exists().where(_elements(column).c.value.in_(wanted))

    def satisfies(self, column: ColumnElement[str], condition: Condition) -> Test:
        path = "$" + "".join(f'."{key}"' for key in condition.path)
        kind, value = func.coalesce(func.json_type(column, path), ""), func.json_extract(column, path)
        is_text, is_number = kind == "text", kind.in_(["integer", "real"])
        operand = json.loads(condition.operand)
        if compare := ORDERINGS.get(condition.operator):
            return and_(is_text if isinstance(operand, str) else is_number, compare(value, literal(operand)))
        wanted = operand if condition.operator == "$in" else [operand]
        texts = [item for item in wanted if isinstance(item, str)]
        numbers = [item for item in wanted if isinstance(item, int | float) and not isinstance(item, bool)]
        tests = [kind == json.dumps(item) for item in (None, True, False) if any(item is other for other in wanted)]
        for is_right_kind, items in ((is_text, texts), (is_number, numbers)):
            if items:
                tests.append(and_(is_right_kind, value.in_(select(_elements(json.dumps(items)).c.value))))
        return or_(false(), *tests)

    def upsert(self, table: Table) -> Any:
        return insert(table)

    def pairs(self) -> tuple[ColumnElement[int], ColumnElement[int]]:
        return bindparam("first"), bindparam("second")


class SQLite(Backend):
    dialect = SQLiteDialect()

    def __init__(self, path: Path, *, read_only: bool) -> None:
        self.path = path
        self.vectors = ScanIndex()
        self._read_only = read_only
        self._find_or_create_file()
        self._engine = create_engine("sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1)
        #: The connection last used. Taking one from the pool and giving it back costs more than a short read does.
        self._at_hand: deque[Connection] = deque()
        self._closed = False
        self._process = os.getpid()
        # Threads queue here, because SQLite's own waiting polls and is unfair.
        self._writing = threading.Lock()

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

    def _connect(self) -> sqlite3.Connection:
        mode = "mode=ro" if self._read_only else "mode=rw"
        if self._read_only and not _writable(self.path.parent) and not Path(f"{self}-wal").exists():
            mode = "immutable=1"  # SQLite could not create the log's index, and with no log it needs none.
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?{mode}", BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False
        )
        try:
            connection.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = FULL; PRAGMA cache_size = -32000")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise self._explain(error.orig or error) from error.orig
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _explain(self, error: BaseException) -> StoreError:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                return StoreUnavailable(f"another process has kept {self} locked for {BUSY_SECONDS} seconds")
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

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        if self._process != os.getpid():  # A forked child must not use its parent's connections.
            self._engine.dispose(close=False)
            self._process, self._writing, self._at_hand = os.getpid(), threading.Lock(), deque()
        with self._writing if write else nullcontext(), self._translated():
            connection = self._take()
            try:
                driver = typing.cast(sqlite3.Connection, connection.connection.dbapi_connection)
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
            return self._at_hand.pop()
        except IndexError:
            return self._engine.connect()

    def _give_back(self, connection: Connection) -> None:
        if self._at_hand or self._closed:
            connection.close()
        else:
            self._at_hand.append(connection)

    def tables(self, connection: Connection) -> set[str]:
        return set(connection.exec_driver_sql("SELECT name FROM sqlite_master WHERE type = 'table'").scalars())

    def prepare(self) -> None:
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                with self._translated(), closing(self._connect()) as connection:
                    connection.execute("PRAGMA journal_mode = WAL")
                return
            except StoreUnavailable:  # SQLite does not wait for this lock by itself.
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def lock_store(self, connection: Connection, *, exclusive: bool) -> None:
        """Every write already has the whole file."""

    def insert_rows(self, connection: Connection, table: Table, rows: Sequence[Sequence[object]]) -> None:
        names, marks = ", ".join(f'"{name}"' for name in table.c.keys()), ", ".join("?" * len(table.c))  # noqa: SIM118
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) VALUES ({marks})", list(map(tuple, rows)))

    def run_pairs(
        self, tx: Transaction, statement: Executable, dataset: int, firsts: list[int], seconds: list[int]
    ) -> None:
        rows = [{"dataset": dataset, "first": a, "second": b} for a, b in zip(firsts, seconds, strict=True)]
        tx.connection.execute(statement, rows)

    def erase_text(self, tx: Transaction, table: Table, which: Test, **parameters: object) -> None:
        """Overwrite the rows with zeros of the same length, and leave them for `compact`.

        Deleting makes SQLite move rows between pages, and even with `secure_delete` a moved row can leave a copy
        behind that outlives its own deletion. Rows that are only appended and overwritten in place never move.
        """
        zeros = {
            column.name: case((column.is_not(None), func.zeroblob(func.length(cast(column, LargeBinary)))))
            for column in table.c
            if not column.primary_key
        }
        tx.run(table.update().where(which).values(zeros), **parameters)

    def finish_erasure(self, *, wait: bool) -> bool:
        deadline = time.monotonic() + (TRUNCATE_SECONDS if wait else 0)
        with self._translated(), closing(self._connect()) as connection:
            connection.execute(f"PRAGMA busy_timeout = {250 if wait else 0}")
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.01)
        return True

    def compact(self) -> None:
        with self.transaction(write=True) as connection:
            # Copying the live rows, where deleting the blank ones would move them (see `erase_text`).
            for table in ERASABLE:
                connection.exec_driver_sql(f"ALTER TABLE {table.name} RENAME TO old")
                table.create(connection)
                connection.exec_driver_sql(f"INSERT INTO {table.name} SELECT * FROM old WHERE typeof(text) = 'text'")
                connection.exec_driver_sql("DROP TABLE old")
        with self._writing, self._translated(), closing(self._connect()) as vacuuming:
            vacuuming.execute("VACUUM")

    def size(self, connection: Connection) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(connection.exec_driver_sql(query).scalar_one())

    def close(self) -> None:
        self._closed = True
        with suppress(IndexError):
            while True:
                self._at_hand.pop().close()
        self._engine.dispose()
