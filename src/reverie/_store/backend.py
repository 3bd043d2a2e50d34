"""What a database must supply, and the transaction that the rest of `store` works through.

Keeping an operation's last transaction open, so that its result can commit with it.

Queries that run so often that SQLAlchemy's work around each call would take longer than SQLite's.

The few values that belong to the whole store.
"""

import hashlib
import json
import operator
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    Connection,
    CursorResult,
    Executable,
    Select,
    Table,
    bindparam,
    engine,
    select,
)

from reverie._store.schema import datasets, metadata, settings
from reverie._types.validation import Condition, json_text

#: Set by judgement, so that a query with a one-off filter is seldom compiled.
WORTH_COMPILING = 10

_Query: TypeAlias = "Select[*tuple[Any, ...]] | CompoundSelect[*tuple[Any, ...]]"
_Conversion = Callable[[Any], Any]


DAY = 86_400_000_000
#: `date.toordinal` of day zero.
EPOCH_DAY = 719_163

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def instant(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def label_id(label: str) -> int:
    """A 64-bit stand-in for a key or a thread's name, which may be too long to index."""
    return int.from_bytes(hashlib.blake2b(label.encode(), digest_size=8).digest(), signed=True)


class Prepared:
    """A query whose rows are read by position. A list that varies must be bound through `Dialect.one_of`."""

    def __init__(self, query: _Query) -> None:
        self._query = query
        self._calls = 0
        self._compiled: _Compiled | None = None

    def rows(self, connection: Connection, parameters: Mapping[str, object]) -> Sequence[Sequence[Any]]:
        driver = connection.connection.dbapi_connection
        self._calls += 1
        if self._calls <= WORTH_COMPILING or not isinstance(driver, sqlite3.Connection):
            return connection.execute(self._query, parameters).all()
        self._compiled = self._compiled or _Compiled(self._query, connection.dialect, parameters)
        return self._compiled.rows(driver, parameters)


class _Compiled:
    """A query's SQL and constants, with SQLAlchemy's conversions of the values that go in and come out."""

    def __init__(self, query: _Query, dialect: engine.Dialect, example: Mapping[str, object]) -> None:
        compiled = query.compile(dialect=dialect)
        state, binds = compiled.construct_expanded_state(dict(example)), compiled.binds
        self._sql = state.statement
        self._constants: list[object] = []
        self._variables: list[tuple[int, str, _Conversion | None]] = []
        for place, name in enumerate(state.positiontup or ()):
            convert = binds[name].type.bind_processor(dialect) if name in binds else state.processors.get(name)
            if name in example:
                self._variables.append((place, name, convert))
                self._constants.append(None)
            else:
                self._constants.append(convert(state.parameters[name]) if convert else state.parameters[name])
        readers = (column.type.result_processor(dialect, None) for column in query.selected_columns)
        self._converted = [(place, convert) for place, convert in enumerate(readers) if convert]

    def rows(self, driver: sqlite3.Connection, parameters: Mapping[str, object]) -> Sequence[Sequence[Any]]:
        values = self._constants.copy()
        for place, name, convert in self._variables:
            values[place] = convert(parameters[name]) if convert else parameters[name]
        rows = driver.execute(self._sql, values).fetchall()
        if self._converted:
            rows = list(map(list, rows))
            for place, convert in self._converted:
                for row in rows:
                    row[place] = convert(row[place])
        return rows


Vector = NDArray[np.float32]
Seqs = NDArray[np.int64]
Test = ColumnElement[bool]

ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


@dataclass(slots=True)
class DatasetRow:
    """A dataset or a session as this transaction sees it. The fields are `schema.datasets`' columns."""

    id: int
    owner: str
    name: str
    is_session: bool
    created_at: int
    idle_until: int | None
    last_seq: int
    records: int
    length: int
    unembedded: int
    vectors: int
    last_vector: int
    vector_epoch: int
    private_records: int = 0
    private_length: int = 0
    idle: int | None = None
    idle_is_own: bool = False

    def lapsed(self, now: int) -> bool:
        return self.idle_until is not None and self.idle_until <= now


class Dialect(ABC):
    """The SQL that differs between databases. It has no state, so statements built with it can be cached."""

    @abstractmethod
    def one_of(self, column: ColumnElement[Any], parameter: str) -> Test:
        """The column's value is in the list bound to `parameter`, however long that is."""

    @abstractmethod
    def holds_any(self, column: ColumnElement[str], wanted: Sequence[str]) -> Test:
        """The JSON list in the column has one of these strings."""

    @abstractmethod
    def satisfies(self, column: ColumnElement[str], condition: Condition) -> Test:
        """The JSON object in the column passes a condition other than `$ne`. The result is never NULL."""

    @abstractmethod
    def upsert(self, table: Table) -> Any:
        """An INSERT that has the `on_conflict_*` methods."""

    @abstractmethod
    def pairs(self) -> tuple[ColumnElement[int], ColumnElement[int]]:
        """The two integers of a pair, for a statement that `Backend.run_pairs` runs."""


class Backend(ABC):
    """One open database. `str()` names it without any password."""

    dialect: Dialect
    #: A `selection.VectorIndex`. Use it through `Search.vector_index`.
    vectors: Any

    @abstractmethod
    def transaction(self, *, write: bool) -> AbstractContextManager[Connection]:
        """A read sees one snapshot, and a write commits on leaving. Failures come out as `StoreError`."""

    @abstractmethod
    def tables(self, connection: Connection) -> set[str]:
        """The names of the tables that are where Reverie's would be."""

    @abstractmethod
    def prepare(self) -> None:
        """Make the database ready for writing, once it is known to be empty or a store."""

    def create_tables(self, connection: Connection) -> None:
        metadata.create_all(connection, checkfirst=False)

    @abstractmethod
    def lock_store(self, connection: Connection, *, exclusive: bool) -> None:
        """Hold the store-wide lock until the transaction ends."""

    @abstractmethod
    def insert_rows(self, connection: Connection, table: Table, rows: Sequence[Sequence[object]]) -> None:
        """Insert many rows, each with a value for every column in order."""

    @abstractmethod
    def run_pairs(
        self, tx: "Transaction", statement: Executable, dataset: int, firsts: list[int], seconds: list[int]
    ) -> None:
        """Apply a statement to many `Dialect.pairs`, with the parameter `dataset` bound."""

    @abstractmethod
    def erase_text(self, tx: "Transaction", table: Table, which: Test, **parameters: object) -> None:
        """Destroy those rows of one of the `ERASABLE` tables."""

    @abstractmethod
    def finish_erasure(self, *, wait: bool) -> bool:
        """Clear erased data from wherever the database keeps old copies. False if that has to be tried again."""

    @abstractmethod
    def compact(self) -> None: ...

    @abstractmethod
    def size(self, connection: Connection) -> int: ...

    @abstractmethod
    def close(self) -> None: ...


_FIND_DATASET = Prepared(
    select(datasets).where(
        datasets.c.owner == bindparam("owner"),
        datasets.c.is_session == bindparam("is_session"),
        datasets.c.name == bindparam("name"),
    )
)
_LOCK_DATASET = select(datasets).where(datasets.c.id == bindparam("id")).with_for_update()
_SAVE_DATASET = datasets.update().where(datasets.c.id == bindparam("dataset"))
_NOT_SAVED = ("id", "owner", "name", "is_session", "created_at", "vector_epoch")
_SAVED = [column.name for column in datasets.c if column.name not in _NOT_SAVED]


class Transaction:
    """One transaction, with the time at which it takes place."""

    def __init__(self, backend: Backend, connection: Connection, clock: Callable[[], int]) -> None:
        self.backend = backend
        self.dialect = backend.dialect
        self.connection = connection
        self.clock = clock
        self.now = clock()
        self.erased = False
        #: The ids of the datasets that it has locked, and whether each is a session.
        self.locked: dict[int, bool] = {}

    @property
    def time(self) -> datetime:
        return instant(self.now)

    def rows(self, query: Executable | Prepared, **parameters: object) -> Sequence[Any]:
        """Run a query, in which the parameter `now` is always bound."""
        parameters.setdefault("now", self.now)
        if isinstance(query, Prepared):
            return query.rows(self.connection, parameters)
        return self.connection.execute(query, parameters).all()

    def column(self, query: Executable | Prepared, **parameters: object) -> list[Any]:
        return [row[0] for row in self.rows(query, **parameters)]

    def run(self, statement: Executable, **parameters: object) -> CursorResult[Any]:
        return self.connection.execute(statement, parameters)

    def insert(self, table: Table, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self.backend.insert_rows(self.connection, table, rows)

    def find_dataset(self, owner: str, name: str, *, is_session: bool = False) -> DatasetRow | None:
        """Return the dataset or session that `owner` has under `name`, without checking any rights."""
        rows = self.rows(_FIND_DATASET, owner=owner, name=name, is_session=is_session)
        return DatasetRow(*rows[0]) if rows else None

    def lock(self, dataset: DatasetRow) -> DatasetRow | None:
        """Lock a dataset until the transaction ends, and return its fresh row, or None if it has been dropped.

        Allowing one writer at a time keeps the dataset's counters exact and gives each key one current value.
        """
        rows = self.rows(_LOCK_DATASET, id=dataset.id)
        self.now = self.clock()
        self.locked[dataset.id] = dataset.is_session
        return DatasetRow(*rows[0]) if rows else None

    def lock_or_create(self, owner: str, name: str, *, is_session: bool = False) -> DatasetRow:
        """Lock the named dataset or session, creating it first if it does not exist."""
        while True:
            if (found := self.find_dataset(owner, name, is_session=is_session)) and (locked := self.lock(found)):
                return locked
            insert = self.dialect.upsert(datasets).on_conflict_do_nothing()
            self.run(insert.values(owner=owner, name=name, is_session=is_session, created_at=self.now))

    def save_dataset(self, dataset: DatasetRow) -> None:
        """Write a locked dataset's counters and lifetime back to the database."""
        self.run(_SAVE_DATASET, dataset=dataset.id, **{name: getattr(dataset, name) for name in _SAVED})


class Held:
    """A write whose work is done and that has not committed yet."""

    def __init__(self) -> None:
        self.tx: Transaction | None = None
        self._ending = ExitStack()

    def keep(self, tx: Transaction, ending: ExitStack) -> None:
        self.tx, self._ending = tx, ending

    def release(self) -> ExitStack:
        """Leaving what this returns ends the transaction."""
        self.tx = None
        return self._ending.pop_all()


current: ContextVar[Held | None] = ContextVar("reverie_held", default=None)


@contextmanager
def holding() -> Iterator[Held]:
    """Within this, each write commits only when the next begins. The last commits on leaving, unless by an error."""
    token = current.set(held := Held())
    with ExitStack() as ending:
        try:
            yield held
        finally:
            current.reset(token)
            ending.enter_context(held.release())


def commit_or_hold() -> None:
    """Commit the write that is being held, if there is one, so that it outlasts an error that follows."""
    if held := current.get():
        held.release().close()


Setting = Literal["embedder", "erasure_due", "llm_limit"]

_GET = Prepared(select(settings.c.value).where(settings.c.name == bindparam("name")))


def get_setting(tx: Transaction, name: Setting) -> Any:
    found = tx.column(_GET, name=name)
    return json.loads(found[0]) if found else None


def put_setting(tx: Transaction, name: Setting, value: object, *, replace: bool = True) -> None:
    insert = tx.dialect.upsert(settings).values(name=name, value=json_text(value))
    if replace:
        tx.run(insert.on_conflict_do_update(index_elements=["name"], set_={"value": insert.excluded.value}))
    else:
        tx.run(insert.on_conflict_do_nothing())


def drop_setting(tx: Transaction, name: Setting, value: object) -> None:
    """Remove a setting, unless someone has since given it another value."""
    tx.run(settings.delete().where(settings.c.name == name, settings.c.value == json_text(value)))
