"""Who may see which records, and which are current. Every read of a record passes through `Selection.test`."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np
from sqlalchemy import ColumnElement, Select, Text, and_, bindparam, cast, exists, func, not_, or_, select, true

from reverie.records import CONSOLIDATED, Kind, Status
from reverie.requests import Caller, Filters
from reverie.store.backend import DatasetRow, Dialect, Seqs, Test, Transaction
from reverie.store.prepared import Prepared
from reverie.store.schema import contents, label_id, micros, records
from reverie.values import Condition, conditions

#: Building a statement takes longer than running most of ours, so those on the way of a recall are kept.
cached = lru_cache(maxsize=256)

IN_DATASET = records.c.dataset_id == bindparam("dataset")
OWN_CONTENTS = and_(contents.c.dataset_id == records.c.dataset_id, contents.c.seq == records.c.seq)

_NOT_ENDED = or_(records.c.until.is_(None), records.c.until > bindparam("now"))
STATUS: dict[Status, Test] = {
    "current": and_(not_(records.c.superseded), _NOT_ENDED),
    "superseded": records.c.superseded == true(),
    "expired": and_(not_(records.c.superseded), not_(_NOT_ENDED)),
}


@dataclass(frozen=True, slots=True)
class Selection:
    """Which of a dataset's records a call is about. `access` decides which datasets it may look in."""

    #: None sees private records too.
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
    #: Only unkeyed records with this given scope and this private author, or none.
    peers: tuple[str, str | None] | None = None
    #: Leave out facts that were read from a longer text.
    stated: bool = False
    pinned: bool = False

    @classmethod
    def of(cls, caller: Caller, scope: str | None = None, **narrowing: Any) -> Self:
        return cls(None if caller.is_admin else caller.user, caller.scope_for(scope), **narrowing)

    @classmethod
    def filtered(cls, caller: Caller, filters: Filters, **narrowing: Any) -> Self:
        return cls.of(
            caller,
            filters.scope,
            kinds=filters.kinds,
            categories=filters.categories,
            where=conditions(filters.where or {}),
            since=filters.since,
            before=filters.before,
            **narrowing,
        )

    def test(self, dialect: Dialect, *, by_scope: bool = False) -> Test:
        """The condition on `records`. `by_scope` is for a query that has no better way in than the index of scopes."""
        c = records.c
        tests: list[Test] = []
        if self.reader is not None:
            tests.append(or_(c.private_to.is_(None), c.private_to == self.reader))
        if self.scope != "/":
            # SQLite would read a whole scope to check a few given records. A cast stops that; PostgreSQL ignores it.
            scope = c.scope if by_scope else cast(c.scope, Text)
            # '0' follows '/', so this is a range on whole segments, with no pattern to escape.
            below = or_(scope == self.scope, scope >= self.scope + "/")
            tests += [scope >= self.scope, scope < self.scope + "0", below]
        if self.as_of:
            tests += [c.at <= micros(self.as_of), or_(c.until.is_(None), c.until > micros(self.as_of))]
        elif self.status != "all":
            tests.append(STATUS[self.status])
        if self.kinds:
            tests.append(c.kind.in_(self.kinds))
        if self.since:
            tests.append(c.at >= micros(self.since))
        if self.before:
            tests.append(c.at < micros(self.before))
        if self.key:
            tests += [c.key_id == label_id(self.key), c.key == self.key]
        if self.source:
            tests.append(dialect.holds_any(c.sources, [self.source]))
        if self.author:
            tests.append(or_(c.author == self.author, c.private_to == self.author))
        if self.peers:
            tests += [func.coalesce(c.given_scope, c.scope) == self.peers[0], c.private_to == self.peers[1]]
            tests.append(c.key_id.is_(None))
        if self.pinned:
            tests.append(c.pinned == true())
        if self.stated:
            tests.append(not_(and_(c.derived, c.kind.in_(sorted(CONSOLIDATED)))))
        if self.categories or self.where:
            tests.append(self._contents_test(dialect))
        return and_(true(), *tests)

    def _contents_test(self, dialect: Dialect) -> Test:
        own = contents.alias("own")
        tests = [own.c.dataset_id == records.c.dataset_id, own.c.seq == records.c.seq]
        if self.categories:
            tests.append(dialect.holds_any(func.coalesce(records.c.topics, own.c.categories), self.categories))
        for condition in self.where:
            if condition.operator == "$ne":
                tests.append(not_(dialect.satisfies(own.c.metadata, condition._replace(operator="$eq"))))
            else:
                tests.append(dialect.satisfies(own.c.metadata, condition))
        return exists().where(*tests)


def joined(numbers: ColumnElement[Any]) -> ColumnElement[str]:
    """A column of integers as one string, in any order, which is read several times faster than rows are."""
    return func.aggregate_strings(cast(numbers, Text), " ")


def split(numbers: str | None) -> Seqs:
    """The integers that were `joined`."""
    return np.fromstring(numbers or "", np.int64, sep=" ")


@cached
def _selected(dialect: Dialect, selection: Selection) -> Select[Any]:
    query = select(joined(records.c.seq)).where(IN_DATASET, selection.test(dialect, by_scope=not selection.key))
    if selection.key:  # SQLite takes the index of keys only for a query that needs no other column.
        keyed = records.alias("keyed").c
        versions = select(keyed.seq).where(keyed.dataset_id == bindparam("dataset"))
        return query.where(records.c.seq.in_(versions.where(keyed.key_id == label_id(selection.key))))
    return query


@cached
def _selected_among(dialect: Dialect, selection: Selection) -> Prepared:
    among = dialect.one_of(records.c.seq, "seqs")
    return Prepared(select(joined(records.c.seq)).where(IN_DATASET, among, selection.test(dialect)))


@dataclass(frozen=True, slots=True)
class Search:
    """A selection in one dataset, within a transaction."""

    tx: Transaction
    dataset: DatasetRow
    selection: Selection
    _narrowed: dict[int, Seqs] = field(default_factory=dict, init=False, repr=False, compare=False)

    def everything(self) -> Seqs:
        query = _selected(self.tx.dialect, self.selection)
        return np.sort(split(self.tx.column(query, dataset=self.dataset.id)[0]))

    def narrowed(self) -> Seqs:
        """`everything`, read once for the keyword and the vector search. What they find in it still needs `admit`."""
        if self.dataset.last_seq not in self._narrowed:
            self._narrowed[self.dataset.last_seq] = self.everything()
        return self._narrowed[self.dataset.last_seq]

    def admit(self, ranked: Seqs, count: int) -> list[int]:
        """The first `count` of these records that are selected. Usually the first few are, so it asks in steps."""
        admitted: list[int] = []
        start, spare = 0, 1
        while len(admitted) < count and start < len(ranked):
            batch = ranked[start : start + spare * (count - len(admitted))].tolist()
            admitted += self.among(batch)
            start, spare = start + len(batch), spare * 4
        return admitted[:count]

    def among(self, seqs: list[int]) -> list[int]:
        """Those of the records that are selected, in the same order."""
        query = _selected_among(self.tx.dialect, self.selection)
        selected = set(split(self.tx.column(query, dataset=self.dataset.id, seqs=seqs)[0]).tolist())
        return [seq for seq in seqs if seq in selected]
