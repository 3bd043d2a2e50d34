"""Vector search for SQLite: a scan over copies that each process keeps and tops up.

A scan honours any filter exactly and has no structure to repair after an erasure. The copies hold nothing about
status or rights: the database is asked which of the best are selected.
"""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, select

from reverie.store.backend import Seqs, Vector, VectorIndex
from reverie.store.schema import vectors
from reverie.store.selection import Search

#: The most that a process keeps for datasets other than the one being searched.
CACHE_BYTES = 512 * 2**20
#: Up to this many vectors are all scored. Past it, sign bits choose about this many to score.
RESCORED = 2_000
#: Rows handled at a time, so that temporary arrays stay in the processor's cache.
_BLOCK = 16_384

_UNSEEN = (
    select(vectors.c.seq, vectors.c.embedding)
    .where(
        vectors.c.dataset_id == bindparam("dataset"), vectors.c.serial.between(bindparam("first"), bindparam("last"))
    )
    .order_by(vectors.c.serial)
)


def _row_type(dimensions: int) -> np.dtype[np.void]:
    """A stored vector: one scale, then a byte for each dimension."""
    return np.dtype([("scale", "<f4"), ("values", "i1", (dimensions,))])


def _sign_bits(above: NDArray[np.bool_]) -> NDArray[np.uint64]:
    packed = np.packbits(above, axis=-1)
    padded = np.zeros((len(packed), -(-packed.shape[1] // 8) * 8), np.uint8)
    padded[:, : packed.shape[1]] = packed
    return padded.view(np.uint64)


@dataclass(frozen=True, slots=True)
class _Copy:
    """A dataset's vectors. Only the first `size` rows are in use, so a newer copy can share the arrays."""

    epoch: int
    serial: int
    size: int
    seqs: Seqs
    rows: NDArray[np.void]
    #: One row for each 64 dimensions, so that a scan reads contiguous memory.
    bits: NDArray[np.uint64]
    #: Bits compare a vector with this typical one, since some models put all vectors on one side of zero.
    centre: Vector
    #: A record's windows are adjacent. This gives the first one's row by `seq`, or -1.
    first: NDArray[np.int32]

    def scores(self, query: Vector, rows: NDArray[np.intp]) -> Vector:
        chosen = self.rows.take(rows)
        return np.asarray(np.einsum("ij,j->i", chosen["values"], query, dtype=np.float32) * chosen["scale"], np.float32)

    def windows(self, seqs: Seqs) -> NDArray[np.intp]:
        """The rows of all these records' windows."""
        rows = self.first[seqs[seqs < len(self.first)]].astype(np.intp)
        found = [rows := rows[(rows >= 0) & (rows < self.size)]]
        while len(rows := rows[rows + 1 < self.size]):
            found.append(rows := rows[self.seqs[rows + 1] == self.seqs[rows]] + 1)
        return np.concatenate(found)

    def distances(self, query: Vector) -> NDArray[np.uint16]:
        words = _sign_bits((query > self.centre)[None])[0]
        distances = np.zeros(self.size, np.uint16)
        for start in range(0, self.size, _BLOCK):
            block = distances[start : start + _BLOCK]
            for bits, word in zip(self.bits, words, strict=True):
                block += np.bitwise_count(bits[start : start + len(block)] ^ word)
        return distances

    def ranked(self, query: Vector, count: int, among: NDArray[np.intp] | None = None) -> Seqs:
        """Records by falling similarity, enough of them that the first `count` can be relied on."""
        wanted = max(RESCORED, count * 4)
        if (self.size if among is None else len(among)) > wanted:
            distances = self.distances(query) if among is None else self.distances(query)[among]
            near = np.flatnonzero(distances <= np.partition(distances, wanted)[wanted])
            among = near if among is None else among[near]
        elif among is None:
            among = np.arange(self.size)
        seqs = self.seqs[among[np.argsort(-self.scores(query, among), kind="stable")]]
        return seqs[np.sort(np.unique(seqs, return_index=True)[1])]


def _empty(epoch: int, dimensions: int) -> _Copy:
    rows, bits = np.empty(0, _row_type(dimensions)), np.empty((-(-dimensions // 64), 0), np.uint64)
    return _Copy(
        epoch, 0, 0, np.empty(0, np.int64), rows, bits, np.zeros(dimensions, np.float32), np.empty(0, np.int32)
    )


def _topped_up(old: _Copy, search: Search) -> _Copy:
    dataset, size = search.dataset, old.size
    seqs, rows, bits, centre, first = old.seqs, old.rows, old.bits, old.centre, old.first
    needed = size + min(dataset.last_vector - old.serial, dataset.vectors)
    if needed > len(rows):  # Spare room costs no memory until it is written to.
        seqs, rows = np.empty(2 * needed, np.int64), np.empty(2 * needed, rows.dtype)
        bits = np.empty((len(bits), 2 * needed), np.uint64)
        seqs[:size], rows[:size], bits[:, :size] = old.seqs[:size], old.rows[:size], old.bits[:, :size]
    if dataset.last_seq >= len(first):
        first = np.concatenate([first, np.full(2 * dataset.last_seq + 1 - len(first), -1, np.int32)])

    unseen = search.tx.run(_UNSEEN, dataset=dataset.id, first=old.serial + 1, last=dataset.last_vector)
    for batch in unseen.partitions(_BLOCK):
        numbers, blobs = zip(*batch, strict=True)
        seqs[size : size + len(batch)] = numbers
        rows[size : size + len(batch)] = np.frombuffer(b"".join(blobs), rows.dtype)
        size += len(batch)
    new, offsets = np.unique(seqs[old.size : size], return_index=True)
    first[new] = old.size + offsets

    outgrown = rows is not old.rows and size > 0
    if outgrown:
        sample = rows[: size : size // 4096 + 1]
        centre = (sample["values"] * sample["scale"][:, None]).mean(axis=0)
    for start in range(0 if outgrown else old.size, size, _BLOCK):
        block = rows[start : min(start + _BLOCK, size)]
        bits[:, start : start + len(block)] = _sign_bits(block["values"] * block["scale"][:, None] > centre).T
    return _Copy(old.epoch, dataset.last_vector, size, seqs, rows, bits, centre, first)


class ScanIndex(VectorIndex):
    def __init__(self) -> None:
        self._copies: OrderedDict[int, _Copy] = OrderedDict()
        self._lock = threading.Lock()

    def encode(self, matrix: Vector) -> Sequence[bytes]:
        rows = np.empty(len(matrix), _row_type(matrix.shape[1]))
        rows["scale"] = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / 127
        rows["values"] = np.rint(matrix / rows["scale"][:, None])
        return [row.tobytes() for row in rows]

    def _copy(self, search: Search, dimensions: int) -> _Copy:
        dataset = search.dataset
        with self._lock:
            copy = self._copies.pop(dataset.id, None)
            if copy is None or copy.epoch != dataset.vector_epoch or copy.size > 2 * dataset.vectors + RESCORED:
                copy = _empty(dataset.vector_epoch, dimensions)  # Also once most of it has been erased.
            if copy.serial < dataset.last_vector:
                copy = _topped_up(copy, search)
                while sum(other.size * other.rows.itemsize for other in self._copies.values()) > CACHE_BYTES:
                    self._copies.popitem(last=False)
            self._copies[dataset.id] = copy
            return copy

    def nearest(self, search: Search, query: Vector, count: int) -> list[int]:
        copy = self._copy(search, len(query))
        ranked = copy.ranked(query, count)
        if copy.size <= RESCORED:
            return search.admit(ranked, count)
        # Only the head of a ranking by sign bits is reliable. A filter that leaves too few of it is applied first.
        found: list[int] = search.admit(ranked[: max(RESCORED // 4, count * 2)], count)
        if len(found) == count:
            return found
        selected = search.everything()
        rows = copy.windows(selected)
        found = copy.ranked(query, count, rows)[:count].tolist()
        while len(found) < count and len(rows := rows[~np.isin(copy.seqs[rows], found)]):  # Long texts took the places.
            found += copy.ranked(query, count, rows)[: count - len(found)].tolist()
        return found

    def similarities(self, search: Search, query: Vector, seqs: Seqs) -> Vector:
        copy = self._copy(search, len(query))
        rows, order = copy.windows(seqs), np.argsort(seqs)
        best = np.full(len(seqs), np.nan, np.float32)
        np.fmax.at(best, order[np.searchsorted(seqs, copy.seqs[rows], sorter=order)], copy.scores(query, rows))
        return best
