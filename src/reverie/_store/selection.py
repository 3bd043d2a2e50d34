"""Filters on records, and searches under a filter. Every read of a record passes through `Selection.test`."""

import typing
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Executable, FromClause, Select, Text
from sqlalchemy.sql import and_, bindparam, case, cast, exists, func, not_, or_, select, true

from reverie._protocol.base import Caller, Filters
from reverie._store.backend import Clause, DatasetRow, Dialect, Prepared, Seqs, Transaction, Vector, label_id, micros
from reverie._store.schema import IN_DATASET, POSITIONS, contents, links, records, vectors
from reverie._types.records import AUTHORITY, CONSOLIDATED, Kind, Status
from reverie._types.validation import Condition, conditions

#: Caches functions that build statements, because building one takes longer than running most of ours.
cached = lru_cache(maxsize=256)

_NOW: ColumnElement[int] = bindparam("now")
_NOT_ENDED = or_(records.c.until.is_(None), records.c.until > _NOW)
_IS_SCHEDULED = and_(records.c.scheduled.is_not(None), records.c.at > _NOW)
#: Statuses as the writer sees them: a version is superseded once it has a successor, even one that starts later.
STATUS: dict[Status, Clause] = {
    "current": and_(not_(records.c.superseded), _NOT_ENDED),
    "superseded": records.c.superseded == true(),
    "expired": and_(not_(records.c.superseded), not_(_NOT_ENDED)),
}
_STILL_VALID = and_(records.c.until.is_not(None), records.c.until > _NOW, records.c.at <= _NOW)
#: Statuses as a caller sees them: a version stays current until its successor starts.
STATUS_TODAY: dict[Status, Clause] = {
    "current": and_(_NOT_ENDED, not_(_IS_SCHEDULED), or_(not_(records.c.superseded), _STILL_VALID)),
    "superseded": and_(STATUS["superseded"], not_(_STILL_VALID)),
    "expired": STATUS["expired"],
    "scheduled": and_(STATUS["current"], _IS_SCHEDULED),
}

#: The most records that are listed for a scope, which takes about as long as the rest of a search. A larger scope
#: is ranked by the statistics of its whole dataset.
_LARGEST_SCOPE = 5_000


@dataclass(frozen=True, slots=True)
class Selection:
    """A filter on the records of one dataset. It checks no dataset rights: the `access` module does that."""

    #: The user whose private records are included, or None for everyone's.
    reader: str | None
    scope: str
    status: Status | Literal["all"] = "all"
    as_of: datetime | None = None
    kinds: tuple[Kind, ...] | None = None
    categories: tuple[str, ...] | None = None
    where: tuple[Condition, ...] = ()
    since: datetime | None = None
    before: datetime | None = None
    key: str | None = None
    source: str | None = None
    author: str | None = None
    #: `(scope, private_to)`: only records with no key that were written to exactly that scope, with that privacy.
    peers: tuple[str, str | None] | None = None
    #: Only records whose speaker or author has this name.
    said_by: str | None = None
    #: Only records that are pinned, more trusted than an agent's, or extracted from a text that may be either.
    protected: bool = False
    #: Only records that this version of the judge has yet to read.
    judge_due: int | None = None
    #: Leave out facts that were extracted from a longer text.
    stated: bool = False
    pinned: bool = False
    #: Only records that were last stated or repeated before this time.
    said_before: datetime | None = None
    #: Use `STATUS_TODAY` instead of `STATUS`.
    today: bool = False
    #: The scope of the caller's view. If set, `scope` and `categories` also match inferred values. If not, they match
    #: only what the writer gave, so that inference never decides who reads or erases a record.
    view: str | None = None
    #: Leave out the traces and private records whose metadata meets any of these conditions.
    withheld: tuple[Condition, ...] = ()

    @classmethod
    def of(cls, caller: Caller, scope: str | None = None, **narrowing: Any) -> Self:
        """Build a filter for the records that `caller` can see in `scope`. `narrowing` sets the other fields."""
        return cls(None if caller.is_admin else caller.user, caller.scope_for(scope), **{"today": True, **narrowing})

    @classmethod
    def browsing(cls, caller: Caller, scope: str | None = None, **narrowing: Any) -> Self:
        """Build a filter for searching or listing as `caller`. It also matches inferred scopes and categories."""
        return cls.of(caller, scope, view=caller.scope, **narrowing)

    @classmethod
    def filtered(cls, caller: Caller, filters: Filters, **narrowing: Any) -> Self:
        """Build a filter for searching or listing as `caller`, with a request's `filters` applied."""
        return cls.browsing(
            caller,
            filters.scope,
            kinds=filters.kinds,
            categories=filters.categories,
            where=conditions(filters.where or {}),
            since=filters.since,
            before=filters.before,
            **narrowing,
        )

    def unfiltered(self) -> "Selection":
        """Return a selection with the same reader and scope, and no filters."""
        return Selection(self.reader, self.scope, today=self.today, view=self.view, withheld=self.withheld)

    def test(self, dialect: Dialect, *, by_scope: bool = False) -> Clause:
        """Return this filter as a SQL condition. Pass `by_scope` to let the query use the index on scopes."""
        c = records.c
        tests: list[Clause] = []
        if self.reader is not None:
            tests.append(or_(c.private_to.is_(None), c.private_to == self.reader))
        if self.scope != "/":
            # SQLite would read a whole scope to check a few given records. A cast stops that; PostgreSQL ignores it.
            scope = c.scope if by_scope else cast(c.scope, Text)
            # '0' follows '/', so this is a range on whole segments, with no pattern to escape.
            below = or_(scope == self.scope, scope >= self.scope + "/")
            tests += [scope >= self.scope, scope < self.scope + "0", below]
        if (bound := self.view or self.scope) != "/":
            # Both are prefixes of the record's scope, so the one that sorts later is the deeper.
            tests.append(or_(c.given_scope.is_(None), c.given_scope >= bound))
        if self.as_of or self.status != "all":
            tests.append(self._time_test(dialect))
        if self.said_before:
            tests.append(func.coalesce(c.affirmed, c.at) < micros(self.said_before))
        if self.kinds:
            tests.append(c.kind.in_(self.kinds))
        if self.since:
            tests.append(c.at >= micros(self.since))
        if self.before:
            tests.append(c.at < micros(self.before))
        if self.key:
            tests += [c.key_id == label_id(self.key), c.key == self.key]
        if self.source:
            tests.append(dialect.contains_any(c.sources, [self.source]))
        if self.author:
            tests.append(or_(c.author == self.author, c.private_to == self.author))
        if self.peers:
            tests += [func.coalesce(c.given_scope, c.scope) == self.peers[0], c.private_to == self.peers[1]]
            tests.append(c.key_id.is_(None))
        if self.said_by:
            spoken = contents.alias()
            is_own = spoken.c.dataset_id == c.dataset_id, spoken.c.seq == c.seq
            tests.append(or_(c.author == self.said_by, exists().where(*is_own, spoken.c.speaker == self.said_by)))
        if self.protected:
            trusted = [origin for origin, rank in AUTHORITY.items() if rank > AUTHORITY["agent"]]
            tests.append(or_(c.pinned, c.derived, c.origin.in_(trusted)))
        if self.judge_due:
            tests.append(c.judge_due <= self.judge_due)
        if self.withheld:
            marked = contents.alias()
            passes = or_(*(dialect.satisfies(marked.c.metadata, condition) for condition in self.withheld))
            is_marked = exists().where(marked.c.dataset_id == c.dataset_id, marked.c.seq == c.seq, passes)
            tests.append(or_(and_(c.kind != "trace", c.private_to.is_(None)), not_(is_marked)))
        if self.pinned:
            tests.append(c.pinned == true())
        if self.stated:
            tests.append(not_(and_(c.derived, c.kind.in_(sorted(CONSOLIDATED)))))
        if self.categories or self.where:
            tests.append(self._contents_test(dialect, records))
        return and_(true(), *tests)

    def _time_test(self, dialect: Dialect) -> Clause:
        """Return the SQL condition that a record was valid at `as_of` or, if that is unset, has `status`."""
        c = records.c
        if self.as_of:
            is_valid = and_(c.at <= micros(self.as_of), or_(c.until.is_(None), c.until > micros(self.as_of)))
        else:
            is_valid = (STATUS_TODAY if self.today else STATUS)[typing.cast(Status, self.status)]
        if self.view and (self.where or self.categories) and (self.as_of or self.status == "current"):
            return or_(is_valid, self._is_last_to_match(dialect))
        return is_valid

    def _is_last_to_match(self, dialect: Dialect) -> Clause:
        """Return a SQL condition for an automatically superseded fact whose successors all fail the filters.

        Different metadata does not prevent an update, since it may differ on every write. But metadata may also name a
        site or a customer, and a filter on it must still find that customer's latest fact.
        """
        c, then = records.c, micros(self.as_of) if self.as_of else _NOW
        first, step, newer = links.alias("first"), links.alias("step"), records.alias("newer")
        own = first.c.dataset_id == c.dataset_id, first.c.target == c.seq
        start = select(first.c.dataset_id, first.c.source.label("seq")).where(*own, first.c.relation == "supersedes")
        later = start.correlate(records).cte(recursive=True, nesting=True)
        onward = step.c.dataset_id == later.c.dataset_id, step.c.target == later.c.seq
        later = later.union(
            select(step.c.dataset_id, step.c.source).where(*onward, step.c.relation.in_(["replaces", "supersedes"]))
        )
        matching = select(later.c.seq).where(
            newer.c.dataset_id == later.c.dataset_id,
            newer.c.seq == later.c.seq,
            newer.c.at <= then,
            self._contents_test(dialect, newer),
        )
        return and_(
            c.superseded,
            not_(c.derived),
            c.at <= then,
            or_(c.expires.is_(None), c.expires > then),
            c.topics.is_(None) if self.categories else true(),
            start.correlate(records).exists(),
            not_(matching.exists()),
        )

    def _contents_test(self, dialect: Dialect, of: FromClause) -> Clause:
        """Return the SQL condition for the category and metadata filters. `of` is the records table or an alias."""
        own = contents.alias()
        tests = [own.c.dataset_id == of.c.dataset_id, own.c.seq == of.c.seq]
        if self.categories:
            categories = func.coalesce(of.c.topics, own.c.categories) if self.view else own.c.categories
            tests.append(dialect.contains_any(categories, self.categories))
        for condition in self.where:
            metadata: ColumnElement[str] = own.c.metadata
            if (key := condition.path[0]) in POSITIONS:
                metadata = case((of.c.place.contains(f'"{key}":'), of.c.place), else_=metadata)
            if condition.operator == "$ne":
                tests.append(not_(dialect.satisfies(metadata, condition._replace(operator="$eq"))))
            else:
                tests.append(dialect.satisfies(metadata, condition))
        return exists().where(*tests)


@dataclass(frozen=True, slots=True)
class Search:
    """The context for querying records: a transaction, a dataset, and a filter (`selection`) on its records."""

    tx: Transaction
    dataset: DatasetRow
    selection: Selection
    _cache: dict[int, Seqs] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def vector_index(self) -> "VectorIndex":
        return typing.cast(VectorIndex, self.tx.backend.vectors)

    def rows(self, query: Executable | Prepared, **parameters: object) -> Sequence[Any]:
        """Run a query with the parameter `dataset` bound to this search's dataset. The selection is not applied."""
        return self.tx.rows(query, dataset=self.dataset.id, **parameters)

    def column(self, query: Executable | Prepared, **parameters: object) -> list[Any]:
        return self.tx.column(query, dataset=self.dataset.id, **parameters)

    def all_seqs(self) -> Seqs:
        """Return the numbers of all the records that pass the filter, in ascending order."""
        query = _selected(self.tx.dialect, self.selection)
        return np.sort(split_ints(self.column(query)[0]))

    def cached_seqs(self) -> Seqs:
        """Return the numbers of the records that pass the filter, from a cache. Recheck them with `keep_selected`."""
        if self.dataset.last_seq not in self._cache:
            self._cache[self.dataset.last_seq] = self.all_seqs()
        return self._cache[self.dataset.last_seq]

    def first_selected(self, ranked: Seqs, count: int) -> list[int]:
        """Return the first `count` record numbers in `ranked` that pass the filter, checking them in batches."""
        found: list[int] = []
        start, growth = 0, 1
        while len(found) < count and start < len(ranked):
            batch = ranked[start : start + growth * (count - len(found))].tolist()
            found += self.keep_selected(batch)
            start, growth = start + len(batch), growth * 4
        return found[:count]

    def keep_selected(self, seqs: list[int]) -> list[int]:
        """Return the record numbers in `seqs` that pass the filter, in the same order."""
        query = _selected_among(self.tx.dialect, self.selection)
        selected = set(split_ints(self.column(query, seqs=seqs)[0]).tolist())
        return [seq for seq in seqs if seq in selected]


@dataclass(frozen=True, slots=True)
class Visible:
    """The part of a dataset that a caller can see. Ranking uses its counts, so that hidden records have no effect."""

    records: int
    length: int
    #: The numbers of the visible records or, if `lists_hidden`, of the hidden ones.
    listed: Seqs
    lists_hidden: bool
    #: A cache of the visible postings of each term.
    postings: dict[int, NDArray[np.int64]] = field(default_factory=dict)

    def shows(self, seqs: Seqs) -> NDArray[np.bool_]:
        """Return a boolean mask of which record numbers in `seqs` the caller can see."""
        return np.isin(seqs, self.listed, invert=self.lists_hidden)


class VectorIndex(ABC):
    """Stores and searches vectors. A long record has one vector for each slice of text, and the best one counts."""

    @abstractmethod
    def encode(self, matrix: Vector) -> Sequence[object]:
        """Convert each row of `matrix` to a value for the column `vectors.embedding`."""

    @abstractmethod
    def decode(self, embedding: Any) -> Vector:
        """Convert a value that was read from the column `vectors.embedding` to a vector."""

    def first_windows(self, search: Search, seqs: Sequence[int]) -> dict[int, Vector]:
        """Return the first vector of each of the records `seqs` that has one."""
        c = vectors.c
        wanted = c.dataset_id == bindparam("dataset"), search.tx.dialect.one_of(c.seq, "seqs")
        rows = search.rows(select(c.serial, c.seq, c.embedding).where(*wanted), seqs=list(seqs)) if seqs else []
        return {seq: self.decode(embedding) for _, seq, embedding in sorted(map(tuple, rows), reverse=True)}

    @abstractmethod
    def nearest(self, search: Search, query: Vector, count: int, visible: Visible | None = None) -> list[int]:
        """Return the numbers of the `count` records nearest to `query` that are `visible` and pass the filter."""

    @abstractmethod
    def similarities(self, search: Search, query: Vector, seqs: Seqs) -> Vector:
        """Return the cosine of each of `seqs` with `query`, or NaN for a record with no vector."""


def visible_part(tx: Transaction, dataset: DatasetRow, reach: Selection) -> Visible | None:
    """Return the part of `dataset` that a caller with the access filter `reach` can see, or None for all of it."""
    if reach.scope != "/":
        [(seqs, length)] = tx.rows(_in_scope(tx.dialect, reach), dataset=dataset.id, limit=_LARGEST_SCOPE + 1)
        if len(shown := split_ints(seqs)) <= _LARGEST_SCOPE:
            return Visible(len(shown), length or 0, shown, False) if len(shown) < dataset.records else None
    if reach.reader is not None and dataset.private_records:
        [(seqs, length)] = tx.rows(_OTHERS_PRIVATE, dataset=dataset.id, reader=reach.reader)
        if len(hidden := split_ints(seqs)):
            return Visible(dataset.records - len(hidden), dataset.length - length, hidden, True)
    return None


def may_hide(dataset: DatasetRow, reach: Selection) -> bool:
    """Return whether a caller's access filter, `reach`, could hide any of the dataset's records."""
    return reach.scope != "/" or (reach.reader is not None and dataset.private_records > 0)


def join_ints(numbers: ColumnElement[Any]) -> ColumnElement[str]:
    """Aggregate a column of integers into one unordered string, which is several times faster to fetch than rows."""
    return func.aggregate_strings(cast(numbers, Text), " ")


def split_ints(numbers: str | None) -> Seqs:
    """Parse the space-separated integers that `join_ints` produces into an array."""
    return np.fromstring(numbers or "", np.int64, sep=" ")


@cached
def _selected(dialect: Dialect, selection: Selection) -> Select[Any]:
    query = select(join_ints(records.c.seq)).where(IN_DATASET, selection.test(dialect, by_scope=not selection.key))
    if selection.key:  # SQLite uses the index of keys only in a query that the index covers.
        keyed = records.alias("keyed").c
        versions = select(keyed.seq).where(keyed.dataset_id == bindparam("dataset"))
        return query.where(records.c.seq.in_(versions.where(keyed.key_id == label_id(selection.key))))
    return query


@cached
def _selected_among(dialect: Dialect, selection: Selection) -> Prepared:
    among = dialect.one_of(records.c.seq, "seqs")
    return Prepared(select(join_ints(records.c.seq)).where(IN_DATASET, among, selection.test(dialect)))


_OTHERS_PRIVATE = Prepared(
    select(join_ints(records.c.seq), func.sum(records.c.length)).where(
        IN_DATASET, records.c.private_to.is_not(None), records.c.private_to != bindparam("reader")
    )
)


@cached
def _in_scope(dialect: Dialect, reach: Selection) -> Prepared:
    own = select(records.c.seq, records.c.length).where(IN_DATASET, reach.test(dialect, by_scope=True))
    some = own.limit(bindparam("limit")).subquery().c
    return Prepared(select(join_ints(some.seq), func.sum(some.length)))
