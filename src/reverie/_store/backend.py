"""The `Transaction` that all queries go through, and the `Backend` interface that each database implements.

It also converts times and labels to the integers that the tables hold, and splits long lists into batches.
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
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, CompoundSelect, Executable, Select, Table, bindparam, select
from sqlalchemy.engine import Connection, CursorResult
from sqlalchemy.engine import Dialect as SQLAlchemyDialect

from reverie._store.schema import datasets, metadata, settings
from reverie._types.validation import Condition, json_text

#: How often a `Prepared` query runs before it is compiled. Set by judgement, so that one-off filters seldom are.
WORTH_COMPILING = 10

_Query: TypeAlias = "Select[*tuple[Any, ...]] | CompoundSelect[*tuple[Any, ...]]"
_Conversion = Callable[[Any], Any]
T = TypeVar("T")

#: One day in microseconds.
DAY = 86_400_000_000
#: `date.toordinal` of 1 January 1970.
EPOCH_DAY = 719_163

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

Vector = NDArray[np.float32]
#: Record numbers.
Seqs = NDArray[np.int64]
#: A condition for a WHERE clause.
Clause = ColumnElement[bool]
Setting = Literal["embedder", "erasure_due", "llm_limit"]

ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}

_LOCK_DATASET = select(datasets).where(datasets.c.id == bindparam("id")).with_for_update()
_SAVE_DATASET = datasets.update().where(datasets.c.id == bindparam("dataset"))
_NOT_SAVED = ("id", "owner", "name", "is_session", "created_at", "vector_epoch")
_SAVED = [column.name for column in datasets.c if column.name not in _NOT_SAVED]


def micros(moment: datetime) -> int:
    """Convert a datetime to microseconds since 1970."""
    return (moment - _EPOCH) // _MICROSECOND


def from_micros(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def label_id(label: str) -> int:
    """Return a 64-bit hash of a label, such as a key or a thread's name, that may be too long to index."""
    return int.from_bytes(hashlib.blake2b(label.encode(), digest_size=8).digest(), signed=True)


def batched(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


@dataclass(slots=True)
class DatasetRow:
    """A row of `schema.datasets`: a dataset or a session, as one transaction sees it."""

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

    @classmethod
    def empty(cls, owner: str, name: str, is_session: bool) -> "DatasetRow":
        """Return a stand-in for a dataset that does not exist yet. No row has its id."""
        return cls(0, owner, name, is_session, 0, None, 0, 0, 0, 0, 0, 0, 0)

    def is_expired(self, now: int) -> bool:
        return self.idle_until is not None and self.idle_until <= now


class Dialect(ABC):
    """Builds the SQL that differs between databases. It has no state, so the statements can be cached."""

    @abstractmethod
    def one_of(self, column: ColumnElement[Any], parameter: str) -> Clause:
        """Return the condition that `column` is in the list bound to `parameter`, which may be of any length."""

    @abstractmethod
    def contains_any(self, column: ColumnElement[str], wanted: Sequence[str]) -> Clause:
        """Return the condition that the JSON list in `column` contains any of `wanted`."""

    @abstractmethod
    def satisfies(self, column: ColumnElement[str], condition: Condition) -> Clause:
        """Return a SQL test, never NULL, of whether the JSON in `column` meets `condition`. `$ne` is unsupported."""

    @abstractmethod
    def upsert(self, table: Table) -> Any:
        """Return an INSERT that has the `on_conflict_*` methods."""

    @abstractmethod
    def pairs(self) -> tuple[ColumnElement[int], ColumnElement[int]]:
        """Return two SQL placeholders, which `Backend.run_pairs` fills with each pair of integers."""


class Backend(ABC):
    """An open database. `str()` gives its name without any password."""

    dialect: Dialect
    #: A `selection.VectorIndex`. Use it through `Search.vector_index`.
    vectors: Any

    @abstractmethod
    def transaction(self, *, write: bool) -> AbstractContextManager[Connection]:
        """Open a transaction. A read sees one snapshot, a write commits on exit, and failures raise `StoreError`."""

    @abstractmethod
    def tables(self, connection: Connection) -> set[str]:
        """Return the names of all tables in the store's file or schema."""

    def prepare(self) -> None:  # noqa: B027
        """Set the database up for writing. Call this only after checking that it is empty or a Reverie store."""

    def create_tables(self, connection: Connection) -> None:
        metadata.create_all(connection, checkfirst=False)

    @abstractmethod
    def lock_store(self, connection: Connection, *, exclusive: bool) -> None:
        """Take the store-wide lock, shared or exclusive, until the transaction ends."""

    @abstractmethod
    def insert_rows(self, connection: Connection, table: Table, rows: Sequence[Sequence[object]]) -> None:
        """Insert `rows`, each of which has a value for every column, in the table's order."""

    @abstractmethod
    def run_pairs(
        self, tx: "Transaction", statement: Executable, dataset: int, firsts: list[int], seconds: list[int]
    ) -> None:
        """Run `statement` for each pair in `zip(firsts, seconds)`. Its placeholders come from `Dialect.pairs`."""

    @abstractmethod
    def erase_text(self, tx: "Transaction", table: Table, which: Clause, **parameters: object) -> None:
        """Destroy the rows of `table` that match `which`. Use this for every table that holds users' text."""

    @abstractmethod
    def finish_erasure(self, *, wait: bool) -> bool:
        """Clear erased data that lingers in the database's files. Return False if this must be retried later."""

    @abstractmethod
    def compact(self) -> None:
        """Reclaim the space of erased rows."""

    @abstractmethod
    def size(self, connection: Connection) -> int:
        """Return the store's size in bytes."""

    @abstractmethod
    def close(self) -> None: ...


class Prepared:
    """A frequent query that bypasses SQLAlchemy on SQLite, where the overhead would exceed the query's own time.

    Read its rows by position, and bind any list that varies through `Dialect.one_of`.
    """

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
    """A query compiled to SQL, with SQLAlchemy's converters for its parameters and its result columns."""

    def __init__(self, query: _Query, dialect: SQLAlchemyDialect, example: Mapping[str, object]) -> None:
        compiled = query.compile(dialect=dialect)
        state, binds = compiled.construct_expanded_state(dict(example)), compiled.binds
        self._sql = state.statement
        self._constants: list[object] = []
        self._variables: list[tuple[int, str, _Conversion | None]] = []
        for index, name in enumerate(state.positiontup or ()):
            convert = binds[name].type.bind_processor(dialect) if name in binds else state.processors.get(name)
            if name in example:
                self._variables.append((index, name, convert))
                self._constants.append(None)
            else:
                self._constants.append(convert(state.parameters[name]) if convert else state.parameters[name])
        readers = (column.type.result_processor(dialect, None) for column in query.selected_columns)
        self._converted = [(index, convert) for index, convert in enumerate(readers) if convert]

    def rows(self, driver: sqlite3.Connection, parameters: Mapping[str, object]) -> Sequence[Sequence[Any]]:
        values = self._constants.copy()
        for index, name, convert in self._variables:
            values[index] = convert(parameters[name]) if convert else parameters[name]
        rows = driver.execute(self._sql, values).fetchall()
        if self._converted:
            rows = list(map(list, rows))
            for index, convert in self._converted:
                for row in rows:
                    row[index] = convert(row[index])
        return rows


_FIND_DATASET = Prepared(
    select(datasets).where(
        datasets.c.owner == bindparam("owner"),
        datasets.c.is_session == bindparam("is_session"),
        datasets.c.name == bindparam("name"),
    )
)


class Transaction:
    """An open transaction. `now` is the time, in microseconds, when it began or last locked a dataset."""

    def __init__(self, backend: Backend, connection: Connection, clock: Callable[[], int]) -> None:
        self.backend = backend
        self.dialect = backend.dialect
        self.connection = connection
        self.clock = clock
        self.now = clock()
        #: Whether anything was erased, so that the database's old copies must be cleared after the commit.
        self.erased = False
        #: Whether a record was added whose claims have yet to be found.
        self.added_unread = False
        #: Maps the id of each locked dataset to whether it is a session.
        self.locked: dict[int, bool] = {}

    @property
    def time(self) -> datetime:
        return from_micros(self.now)

    def rows(self, query: Executable | Prepared, **parameters: object) -> Sequence[Any]:
        """Run a query and return its rows. The transaction's time is available to it as the parameter `now`."""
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


class DeferredCommit:
    """Holds a finished write uncommitted, so that the response for retries can be saved in the same transaction."""

    def __init__(self) -> None:
        self.tx: Transaction | None = None
        #: Exiting this stack ends `tx`.
        self.ending = ExitStack()

    def release(self) -> ExitStack:
        """Hand over the open transaction, as an `ExitStack` that commits or rolls it back on exit."""
        self.tx = None
        return self.ending.pop_all()


held_write: ContextVar[DeferredCommit | None] = ContextVar("reverie_held", default=None)


@contextmanager
def deferred_commit() -> Iterator[DeferredCommit]:
    """Delay the commit of each write in this block until the next write begins, or the block exits without error."""
    token = held_write.set(held := DeferredCommit())
    with ExitStack() as ending:
        try:
            yield held
        finally:
            held_write.reset(token)
            ending.enter_context(held.release())


def commit_deferred() -> None:
    """Commit the write that `deferred_commit` has put off, if any, so that a later error does not roll it back."""
    if held := held_write.get():
        held.release().close()


_GET_SETTING = Prepared(select(settings.c.value).where(settings.c.name == bindparam("name")))


def get_setting(tx: Transaction, name: Setting) -> Any:
    found = tx.column(_GET_SETTING, name=name)
    return json.loads(found[0]) if found else None


def put_setting(tx: Transaction, name: Setting, value: object, *, replace: bool = True) -> None:
    """Store a store-wide setting. Without `replace`, an existing value is kept."""
    insert = tx.dialect.upsert(settings).values(name=name, value=json_text(value))
    if replace:
        tx.run(insert.on_conflict_do_update(index_elements=["name"], set_={"value": insert.excluded.value}))
    else:
        tx.run(insert.on_conflict_do_nothing())


def drop_setting(tx: Transaction, name: Setting, value: object) -> None:
    """Remove a setting if it still has `value`."""
    tx.run(settings.delete().where(settings.c.name == name, settings.c.value == json_text(value)))
