"""What a new fact has to be compared with, and the scopes that it could be filed under."""

from typing import Any

from sqlalchemy import Text, bindparam, cast, func, select

from reverie._store.backend import DatasetRow, Dialect, Test, Transaction
from reverie._store.schema import postings, records
from reverie._store.selection import IN_DATASET, Search, Selection, cached, joined, split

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


def scopes(search: Search) -> list[str]:
    """Return the scopes below the selection's that a selected record was filed under by inference."""
    found = search.tx.column(_scopes(search.tx.dialect, search.selection), dataset=search.dataset.id)
    return [scope for scope in found if scope]


def is_given(tx: Transaction, dataset: DatasetRow, scope: str) -> bool:
    """Return whether a caller has written to a scope, or below it."""
    query = select(records.c.seq).where(IN_DATASET, Selection(None, scope).test(tx.dialect, by_scope=True))
    return bool(tx.column(query.limit(1), dataset=dataset.id))
