"""The light columns that ranking needs, for many records at once.

What a new fact has to be compared with, and the scopes that it could be filed under.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Integer, Text, bindparam, case, cast, func, select, type_coerce

from reverie._store.backend import DatasetRow, Dialect, Prepared, Test, Transaction
from reverie._store.schema import contents, postings, records
from reverie._store.selection import IN_DATASET, OWN_CONTENTS, Search, Selection, cached, joined, may_hide, split

#: How many turns before and after a record count as its neighbours.
REACH = 2
#: How far back speakers are looked for, so that a filter that rejects most records does not make it read them all.
_MOST_POSTINGS = 500


class Candidate(NamedTuple):
    seq: int
    kind: str
    derived: int
    at: int
    thread_id: int | None
    turn: int | None
    importance: float
    feedback: int
    speaker: str | None
    terms: bytes


#: `derived` stays a number, which spares converting each row.
_SOURCES = {**dict(contents.c.items()), **dict(records.c.items()), "derived": type_coerce(records.c.derived, Integer)}
_COLUMNS = [_SOURCES[name] for name in Candidate._fields]


@cached
def _query(dialect: Dialect, selection: Selection) -> Prepared:
    return Prepared(
        select(*_COLUMNS)
        .join_from(records, contents, OWN_CONTENTS)
        .where(IN_DATASET, dialect.one_of(records.c.seq, "seqs"), selection.test(dialect))
    )


@dataclass(frozen=True, slots=True)
class Loading(Search):
    """A search that learns whether a record is selected by loading it, since those it admits are wanted next."""

    _asked: set[int] = field(default_factory=set, init=False, repr=False, compare=False)
    loaded: dict[int, Candidate] = field(default_factory=dict, init=False, repr=False, compare=False)

    def among(self, seqs: list[int]) -> list[int]:
        if new := set(seqs) - self._asked:
            self._asked.update(new)
            rows = self.tx.rows(_query(self.tx.dialect, self.selection), dataset=self.dataset.id, seqs=list(new))
            self.loaded.update({row[0]: row for row in rows})
        return [seq for seq in seqs if seq in self.loaded]


@cached
def _neighbours(dialect: Dialect) -> Prepared:
    near = records.alias("near")
    beside = (
        (near.c.dataset_id == bindparam("dataset"))
        & (near.c.thread_id == records.c.thread_id)
        & near.c.turn.between(records.c.turn - REACH, records.c.turn + REACH)
    )
    return Prepared(
        select(joined(near.c.seq))
        .join_from(records, near, beside)
        .where(IN_DATASET, dialect.one_of(records.c.seq, "seqs"))
    )


def neighbours(search: Search, seqs: list[int]) -> list[int]:
    """The records near these in their threads. They may not all be selected."""
    (near,) = search.tx.column(_neighbours(search.tx.dialect), dataset=search.dataset.id, seqs=seqs)
    return list(split(near).tolist())


@cached
def _latest_speakers(dialect: Dialect, selection: Selection, reach: Selection | None) -> Prepared:
    own = (records.c.dataset_id == postings.c.dataset_id) & (records.c.seq == postings.c.seq)
    older = postings.alias("older").c
    farthest = select(older.seq).where(older.dataset_id == bindparam("dataset"), older.term == bindparam("term"))
    if reach:
        seen = select(records.c.seq).where(IN_DATASET, records.c.seq == older.seq, reach.test(dialect))
        farthest = farthest.where(seen.correlate(older.seq.table).exists())
    farthest = farthest.order_by(older.seq.desc()).offset(_MOST_POSTINGS).limit(1)
    return Prepared(
        select(case((records.c.kind == "message", contents.c.speaker)))
        .select_from(postings.join(records, own).join(contents, OWN_CONTENTS))
        .where(postings.c.dataset_id == bindparam("dataset"), postings.c.term == bindparam("term"))
        .where(postings.c.seq > func.coalesce(farthest.scalar_subquery(), 0), selection.test(dialect))
        .order_by(postings.c.seq.desc())
        .limit(bindparam("limit"))
    )


def latest_speakers(search: Search, reach: Selection, term: int, limit: int) -> list[str | None]:
    """Who said each of the latest selected records that have a term, or None for one that is no message."""
    query = _latest_speakers(search.tx.dialect, search.selection, reach if may_hide(search.dataset, reach) else None)
    return search.tx.column(query, dataset=search.dataset.id, term=term, limit=limit)


#: A fact is filed by looking at no more than this many of the scopes that exist.
_MOST_SCOPES = 500


@cached
def _newest(dialect: Dialect, selection: Selection) -> Any:
    own: Test = (records.c.dataset_id == postings.c.dataset_id) & (records.c.seq == postings.c.seq)
    having = (
        select(postings.c.seq)
        .where(postings.c.dataset_id == bindparam("dataset"), postings.c.term == bindparam("term"))
        .where(select(records.c.seq).where(own, selection.test(dialect)).exists())
    )
    return select(joined(having.order_by(postings.c.seq.desc()).limit(bindparam("limit")).subquery().c.seq))


def newest_with(search: Search, term: int, limit: int) -> list[int]:
    """The newest selected records that have a term, oldest first."""
    query = _newest(search.tx.dialect, search.selection)
    return sorted(split(search.tx.column(query, dataset=search.dataset.id, term=term, limit=limit)[0]).tolist())


@cached
def _scopes(dialect: Dialect, selection: Selection) -> Any:
    """Steps along the index from one scope to the next, which DISTINCT would do by reading every record."""
    c = records.c
    first = select(func.min(c.scope)).where(IN_DATASET, selection.test(dialect, by_scope=True), c.given_scope < c.scope)
    start = first.where(c.scope > cast(selection.scope, Text)).scalar_subquery()
    walk = select(start.label("scope")).cte("walk", recursive=True)
    following = select(first.where(c.scope > walk.c.scope).scalar_subquery()).where(walk.c.scope.is_not(None))
    return select(walk.union_all(following).c.scope).limit(_MOST_SCOPES)


def known_scopes(search: Search) -> list[str]:
    """Return the scopes below the selection's that a selected record was filed under by inference."""
    found = search.tx.column(_scopes(search.tx.dialect, search.selection), dataset=search.dataset.id)
    return [scope for scope in found if scope]


def is_given(tx: Transaction, dataset: DatasetRow, scope: str) -> bool:
    """Return whether a caller has written to a scope, or below it."""
    query = select(records.c.seq).where(IN_DATASET, Selection(None, scope).test(tx.dialect, by_scope=True))
    return bool(tx.column(query.limit(1), dataset=dataset.id))
