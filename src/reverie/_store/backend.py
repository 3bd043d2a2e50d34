"""What a database must supply, and the transaction that the rest of `store` works through."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, CursorResult, Executable, Table

from reverie._store.prepared import Prepared
from reverie._store.schema import instant, metadata
from reverie._types.validation import Condition

if TYPE_CHECKING:
    from reverie._store.selection import Search
    from reverie._store.visibility import Visible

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


class VectorIndex(ABC):
    """Keeps vectors in the form that the database searches best. A record is as similar as its best window."""

    @abstractmethod
    def encode(self, matrix: Vector) -> Sequence[object]:
        """Each row as a value for `vectors.embedding`."""

    @abstractmethod
    def nearest(self, search: "Search", query: Vector, count: int, visible: "Visible | None" = None) -> list[int]:
        """The `count` most similar records among those selected, best first. Only the `visible` take up places."""

    @abstractmethod
    def similarities(self, search: "Search", query: Vector, seqs: Seqs) -> Vector:
        """Each record's cosine with the query, or NaN where it has no vector."""


class Backend(ABC):
    """One open database. `str()` names it without any password."""

    dialect: Dialect
    vectors: VectorIndex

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
