"""Vector search for SQLite: a scan over copies that each process keeps and tops up.

A scan honours any filter exactly and has no structure to repair after an erasure. The copies hold nothing about
status or rights: the database is asked which of the best are selected.

Vectors in a byte a dimension, and how to find the nearest of many without scoring them all.

One bit a dimension gives a rough score for every vector, and the bytes give a close one for the best of those.
"""

import math
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import bindparam, select

from reverie._store.backend import Seqs, Vector
from reverie._store.schema import vectors
from reverie._store.selection import Search, VectorIndex, Visible
from reverie._types import forks

#: Up to this many vectors are all scored from their bytes. Past it, the bits choose at least this many.
#: Among 35,000 e5 vectors, the best 1,000 by bits held 99.8% of the exact top ten, and the best 250 held 97%.
RESCORED = 1_000
#: The shortlist grows with the root of the number of vectors, by the factor that gives about `RESCORED` at that size.
_RESCORED_PER_ROOT = 5
#: The share of a query's dimensions, its weakest, whose bits are not compared. Anything from 0.3 to 0.6 did as well.
_IGNORED = 0.45
#: Dimensions are correlated, so a bit says more than its own dimension. On e5, 2 lost a tenth as many as 1 did.
_BIT_GAIN = 2.0
#: The centre is the mean of about this many vectors, which puts it within 2% of their spread.
_SAMPLE = 4_096
#: Vectors handled at a time as bits and as floats, so that temporary arrays stay in the processor's cache.
_BIT_BLOCK, _FLOAT_BLOCK = 16_384, 256

Rows = NDArray[np.void]
Places = NDArray[np.intp]


def row_type(dimensions: int) -> np.dtype[np.void]:
    """A stored vector: one scale, then a byte for each dimension."""
    return np.dtype([("scale", "<f4"), ("values", "i1", (dimensions,))])


def quantise(matrix: Vector) -> Rows:
    tiny = np.finfo(np.float32).eps
    values = np.rint(matrix * (127 / np.maximum(np.abs(matrix).max(axis=1, keepdims=True), tiny)))
    rows = np.empty(len(matrix), row_type(matrix.shape[1]))
    rows["values"] = values
    # The scale restores the length, which cancels the rounding along the vector, where near queries mostly lie.
    rows["scale"] = np.linalg.norm(matrix, axis=1) / np.maximum(np.linalg.norm(values, axis=1), 1)
    return rows


def shortlist_size(vectors: int, count: int) -> int:
    """How many vectors are rescored to find the best `count`. The best quarter of them are the true best, or nearly."""
    return max(RESCORED, _RESCORED_PER_ROOT * math.isqrt(vectors), 8 * count)


def _floats(rows: Rows) -> Vector:
    floats: Vector = rows["values"].astype(np.float32)
    floats *= rows["scale"][:, None]
    return floats


def _words(flags: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Each row's flags as a column of 64-bit words."""
    packed = np.packbits(flags, axis=-1)
    padded = np.zeros((len(packed), -(-packed.shape[1] // 8) * 8), np.uint8)
    padded[:, : packed.shape[1]] = packed
    return padded.view(np.uint64).T


@dataclass(frozen=True, slots=True)
class Quantised:
    """Records' vectors. Only the first `size` places are in use, so an extended copy can share the arrays.

    Some models put all their vectors in a narrow cone, so the bits describe a vector's offset from the centre:
    `query @ vector` is `(query - centre) @ offset + centre @ offset` plus a constant. The bits estimate the first
    part, and the second is kept for each vector as its `lean`.
    """

    size: int
    seqs: Seqs
    rows: Rows
    #: One row for each 64 dimensions, so that a scan reads contiguous memory.
    bits: NDArray[np.uint64]
    lean: Vector
    centre: Vector
    #: The mean size of an offset in one dimension.
    spread: float
    #: A record's windows are adjacent. This gives the first one's place by `seq`, or -1.
    first: NDArray[np.int32]
    #: Whether any record has several windows.
    windowed: bool = False

    @classmethod
    def empty(cls, dimensions: int, room: int = 0) -> Self:
        return cls(
            size=0,
            seqs=np.empty(room, np.int64),
            rows=np.empty(room, row_type(dimensions)),
            bits=np.empty((-(-dimensions // 64), room), np.uint64),
            lean=np.empty(room, np.float32),
            centre=np.zeros(dimensions, np.float32),
            spread=0.0,
            first=np.empty(0, np.int32),
        )

    def extended(self, batches: Iterable[tuple[Sequence[int], bytes]], at_most: int) -> Self:
        """A copy with up to `at_most` more vectors, given as their records and their rows. This one stays valid."""
        new, size = self, self.size
        if outgrown := size + at_most > len(self.rows):  # Spare room costs no memory until it is written to.
            new = self.empty(len(self.centre), 2 * (size + at_most))
            new.seqs[:size], new.rows[:size] = self.seqs[:size], self.rows[:size]
        for seqs, encoded in batches:
            rows = np.frombuffer(encoded, self.rows.dtype)
            new.seqs[size : size + len(rows)], new.rows[size : size + len(rows)] = seqs, rows
            size += len(rows)
        if size == self.size:
            return self
        added = new.seqs[self.size : size]
        windowed = self.windowed or bool((added[1:] == added[:-1]).any())
        new = replace(new, size=size, first=self._first_with(added), windowed=windowed)
        if outgrown:
            sample = _floats(new.rows[: size : size // _SAMPLE + 1])
            centre = sample.mean(axis=0)
            new = replace(new, centre=centre, spread=float(np.abs(sample - centre).mean()))
        new._sketch(0 if outgrown else self.size)
        return new

    def _first_with(self, added: Seqs) -> NDArray[np.int32]:
        seqs, offsets = np.unique(added, return_index=True)
        first = self.first
        if seqs[-1] >= len(first):
            first = np.concatenate([first, np.full(2 * seqs[-1] + 1 - len(first), -1, np.int32)])
        first[seqs] = self.size + offsets
        return first

    def _sketch(self, since: int) -> None:
        for start in range(since, self.size, _FLOAT_BLOCK):
            block = slice(start, min(start + _FLOAT_BLOCK, self.size))
            floats = _floats(self.rows[block])
            self.bits[:, block] = _words(floats > self.centre)
            self.lean[block] = floats @ self.centre

    def _layers(self, seqs: Seqs) -> Iterator[tuple[Places, Places]]:
        """These records' first windows, then their second, and so on: whose they are in `seqs`, and their places."""
        if not self.size:
            return
        owners, places = np.arange(len(seqs)), self.first.take(seqs, mode="clip").astype(np.intp)
        while (own := (self.seqs.take(places, mode="clip") == seqs) & (places >= 0) & (places < self.size)).any():
            owners, places, seqs = owners[own], places[own], seqs[own]
            yield owners, places
            if not self.windowed:
                return
            places = places + 1

    def windows(self, seqs: Seqs) -> Places:
        """The places of all these records' windows."""
        return np.concatenate([np.empty(0, np.intp), *(places for _, places in self._layers(seqs))])

    def similarities(self, query: Vector, seqs: Seqs) -> Vector:
        """The score of each record's best window, or NaN if it has none."""
        best = np.full(len(seqs), np.nan, np.float32)
        for owners, places in self._layers(seqs):
            best[owners] = np.fmax(best[owners], self.scores(query, places))
        return best

    def scores(self, query: Vector, places: Places) -> Vector:
        scores = np.empty(len(places), np.float32)
        for start in range(0, len(places), _FLOAT_BLOCK):
            rows = self.rows.take(places[start : start + _FLOAT_BLOCK])
            scores[start : start + len(rows)] = rows["values"].astype(np.float32) @ query * rows["scale"]
        return scores

    def _distances(self, query: Vector) -> Vector:
        """For every vector, a rough measure that falls as its similarity rises."""
        offset = query - self.centre
        strength = np.abs(offset)
        compared = strength >= np.sort(strength)[int(_IGNORED * len(strength))]
        signs, mask = _words((offset > 0)[None]), _words(compared[None])
        # A bit that differs turns a gain into a loss, hence the 2.
        cost = np.float32(2 * _BIT_GAIN * self.spread * strength[compared].mean())
        counter = np.min_scalar_type(int(compared.sum()))
        distances = np.empty(self.size, np.float32)
        scratch = np.empty((len(self.bits), min(_BIT_BLOCK, self.size)), np.uint64)
        for start in range(0, self.size, _BIT_BLOCK):
            block = slice(start, min(start + _BIT_BLOCK, self.size))
            differing = np.bitwise_xor(self.bits[:, block], signs, out=scratch[:, : block.stop - start])
            differing &= mask
            np.multiply(np.bitwise_count(differing).sum(axis=0, dtype=counter), cost, out=distances[block])
            distances[block] -= self.lean[block]
        return distances

    def ranked(self, query: Vector, count: int, among: Places | None = None) -> Seqs:
        """The records of a shortlist for the best `count`, by falling similarity."""
        total = self.size if among is None else len(among)
        wanted = shortlist_size(total, count)
        if total > wanted:
            distances = self._distances(query)
            among = _smallest(distances, wanted) if among is None else among[_smallest(distances[among], wanted)]
        elif among is None:
            among = np.arange(total)
        seqs = self.seqs[among[(-self.scores(query, among)).argsort(kind="stable")]]
        return seqs[np.sort(np.unique(seqs, return_index=True)[1])] if self.windowed else seqs


def _smallest(values: Vector, count: int) -> Places:
    """The places of the `count` smallest, in order of place."""
    # The smallest of each of `count` groups are `count` values, so the largest of them bounds the answer.
    bound = values[: len(values) // count * count].reshape(-1, count).min(axis=0).max()
    near = np.flatnonzero(values <= bound)
    return np.sort(near[np.argpartition(values[near], count - 1)[:count]])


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
