"""The light columns that ranking needs, for many records at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, select

from reverie.store.backend import Dialect
from reverie.store.schema import contents, records
from reverie.store.selection import IN_DATASET, OWN_CONTENTS, Search, Selection, cached

#: How many turns before and after a record count as its neighbours.
REACH = 2


class Candidate(NamedTuple):
    seq: int
    kind: str
    derived: bool
    at: int
    thread_id: int | None
    turn: int | None
    importance: float
    feedback: int
    speaker: str | None
    title: str | None
    terms: bytes


_COLUMNS = [records.c[name] if name in records.c else contents.c[name] for name in Candidate._fields]


@cached
def _query(dialect: Dialect, selection: Selection) -> Select[Any]:
    return (
        select(*_COLUMNS)
        .join_from(records, contents, OWN_CONTENTS)
        .where(IN_DATASET, dialect.one_of(records.c.seq, "seqs"), selection.test(dialect))
    )


def load(search: Search, seqs: list[int]) -> Sequence[Candidate]:
    """Those of the records that are selected."""
    return search.tx.rows(_query(search.tx.dialect, search.selection), dataset=search.dataset.id, seqs=seqs)


@cached
def _neighbours(dialect: Dialect) -> Select[Any]:
    near = records.alias("near")
    beside = (
        (near.c.dataset_id == bindparam("dataset"))
        & (near.c.thread_id == records.c.thread_id)
        & near.c.turn.between(records.c.turn - REACH, records.c.turn + REACH)
    )
    return select(near.c.seq).join_from(records, near, beside).where(IN_DATASET, dialect.one_of(records.c.seq, "seqs"))


def neighbours(search: Search, seqs: list[int]) -> list[int]:
    """The records near these in their threads. `load` decides which of them are selected."""
    return search.tx.column(_neighbours(search.tx.dialect), dataset=search.dataset.id, seqs=seqs)
