"""Vector search for SQLite: a scan over copies that each process keeps and tops up.

A scan honours any filter exactly and has no structure to repair after an erasure. The copies hold nothing about
status or rights: the database is asked which of the best are selected.
"""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import bindparam, select

from reverie._store.backend import Seqs, Vector, VectorIndex
from reverie._store.schema import vectors
from reverie._store.selection import Search
from reverie._store.sqlite.quantised import RESCORED, Quantised, quantise, shortlist_size
from reverie._store.visibility import Visible
from reverie._types import forks

#: The most that a process keeps for datasets other than the one being searched: a little over a million vectors.
CACHE_BYTES = 512 * 2**20
#: Rows fetched at a time: few enough to stay in the processor's cache and die young for the garbage collector.
_FETCHED = 512

_UNSEEN = (
    select(vectors.c.seq, vectors.c.embedding)
    .where(
        vectors.c.dataset_id == bindparam("dataset"), vectors.c.serial.between(bindparam("first"), bindparam("last"))
    )
    .order_by(vectors.c.serial)
)


class _Copy(NamedTuple):
    """A dataset's vectors up to a serial number."""

    epoch: int
    serial: int
    held: Quantised


def _unseen(search: Search, serial: int) -> Iterator[tuple[Sequence[int], bytes]]:
    result = search.tx.run(_UNSEEN, dataset=search.dataset.id, first=serial + 1, last=search.dataset.last_vector)
    for batch in result.partitions(_FETCHED):
        seqs, blobs = zip(*batch, strict=True)
        yield seqs, b"".join(blobs)


class ScanIndex(VectorIndex):
    def __init__(self) -> None:
        self._copies: OrderedDict[int, _Copy] = OrderedDict()
        self._lock = forks.Lock()

    def encode(self, matrix: Vector) -> Sequence[bytes]:
        rows = quantise(matrix)
        encoded, width = rows.tobytes(), rows.itemsize
        return [encoded[start : start + width] for start in range(0, len(encoded), width)]

    def _held(self, search: Search, dimensions: int) -> Quantised:
        dataset = search.dataset
        with self._lock:
            copy = self._copies.pop(dataset.id, None)
            mostly_erased = copy is not None and copy.held.size > 2 * dataset.vectors + RESCORED
            if copy is None or copy.epoch != dataset.vector_epoch or mostly_erased:
                copy = _Copy(dataset.vector_epoch, 0, Quantised.empty(dimensions))
            if copy.serial < dataset.last_vector:
                at_most = min(dataset.last_vector - copy.serial, dataset.vectors)
                copy = _Copy(copy.epoch, dataset.last_vector, copy.held.extended(_unseen(search, copy.serial), at_most))
                self._evict()
            self._copies[dataset.id] = copy
            return copy.held

    def _evict(self) -> None:
        excess = sum(copy.held.size * copy.held.rows.itemsize for copy in self._copies.values()) - CACHE_BYTES
        while excess > 0:
            held = self._copies.popitem(last=False)[1].held
            excess -= held.size * held.rows.itemsize

    def nearest(self, search: Search, query: Vector, count: int, visible: Visible | None = None) -> list[int]:
        held = self._held(search, len(query))
        shown = np.flatnonzero(visible.shows(held.seqs[: held.size])) if visible else None
        size = held.size if shown is None else len(shown)
        ranked, rescored = held.ranked(query, count, shown), shortlist_size(size, count)
        if size <= rescored:
            return search.admit(ranked, count)
        # Only the head of a shortlist is reliable. A filter that leaves too few of it is applied first.
        found = search.admit(ranked[: rescored // 4], count)
        if len(found) == count:
            return found
        found, places = [], held.windows(search.narrowed())
        while len(found) < count and len(places):  # Goes round again only if long texts filled the shortlist.
            ranked = held.ranked(query, count, places)
            found += search.admit(ranked, count - len(found))
            places = places[~np.isin(held.seqs[places], ranked)] if len(found) < count else places
        return found

    def similarities(self, search: Search, query: Vector, seqs: Seqs) -> Vector:
        return self._held(search, len(query)).similarities(query, seqs)
