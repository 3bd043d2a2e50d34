"""The part of a dataset that one caller can see, so that the rest has no effect on their rankings."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, func, select

from reverie._store.backend import DatasetRow, Dialect, Seqs, Transaction
from reverie._store.prepared import Prepared
from reverie._store.schema import records
from reverie._store.selection import IN_DATASET, Selection, cached, joined, split

#: A view's records are listed for each search, and this many take about as long as the rest of it.
#: A view with more is ranked by the statistics of its dataset.
LARGEST_SCOPE = 5_000

_OTHERS_PRIVATE = Prepared(
    select(joined(records.c.seq), func.sum(records.c.length)).where(
        IN_DATASET, records.c.private_to.is_not(None), records.c.private_to != bindparam("reader")
    )
)


@dataclass(frozen=True, slots=True)
class Visible:
    """Stands in for a dataset's counters. `listed` are the visible records or, if `lists_hidden`, all the others."""

    records: int
    length: int
    listed: Seqs
    lists_hidden: bool
    #: The visible postings of each term that has been read.
    postings: dict[int, NDArray[np.int64]] = field(default_factory=dict)

    def shows(self, seqs: Seqs) -> NDArray[np.bool_]:
        return np.isin(seqs, self.listed, invert=self.lists_hidden)


@cached
def _in_scope(dialect: Dialect, reach: Selection) -> Prepared:
    own = select(records.c.seq, records.c.length).where(IN_DATASET, reach.test(dialect, by_scope=True))
    some = own.limit(bindparam("limit")).subquery().c
    return Prepared(select(joined(some.seq), func.sum(some.length)))


def may_hide(dataset: DatasetRow, reach: Selection) -> bool:
    return reach.scope != "/" or (reach.reader is not None and dataset.private_records > 0)


def visible(tx: Transaction, dataset: DatasetRow, reach: Selection) -> Visible | None:
    """Return what `reach`, a caller's selection with no filter, sees of a dataset, or None if that is all of it."""
    if reach.scope != "/":
        [(seqs, length)] = tx.rows(_in_scope(tx.dialect, reach), dataset=dataset.id, limit=LARGEST_SCOPE + 1)
        if len(shown := split(seqs)) <= LARGEST_SCOPE:
            return Visible(len(shown), length or 0, shown, False) if len(shown) < dataset.records else None
    if reach.reader is not None and dataset.private_records:
        [(seqs, length)] = tx.rows(_OTHERS_PRIVATE, dataset=dataset.id, reader=reach.reader)
        if len(hidden := split(seqs)):
            return Visible(dataset.records - len(hidden), dataset.length - length, hidden, True)
    return None
