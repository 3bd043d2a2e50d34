"""Vector search for SQLite: a scan over quantised vectors that each process caches in memory.

One bit for each dimension gives every vector a rough score, and one byte for each dimension rescores the best. A scan
obeys any filter exactly and needs no repair after an erasure, because the cache knows nothing of status or rights: the
database is asked which of the best records are selected.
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

#: Up to this many vectors are all scored from their bytes. With more, the bits pick a shortlist of at least this many.
#: Among 35,000 e5 vectors, the best 1,000 by bits held 99.8% of the exact top ten, and the best 250 held 97%.
RESCORED = 1_000
#: The shortlist is this many times the square root of the number of vectors, which is about `RESCORED` at 35,000.
_RESCORED_PER_ROOT = 5
#: The share of a query's weakest dimensions whose bits are not compared. Anything from 0.3 to 0.6 did as well.
_IGNORED_SHARE = 0.45
#: Extra weight for a bit, since dimensions are correlated. On e5, 2 missed a tenth as many true neighbours as 1 did.
_BIT_GAIN = 2.0
#: The centre is the mean of about this many vectors, which puts it within 2% of their spread.
_SAMPLE = 4_096
#: Vectors handled at a time as bits and as floats, so that temporary arrays stay in the processor's cache.
_BIT_BLOCK, _FLOAT_BLOCK = 16_384, 256
#: The cache's limit for datasets other than the one being searched: a little over a million vectors.
_CACHE_BYTES = 512 * 2**20
#: Rows fetched at a time: few enough to stay in the processor's cache and to be cheap for the garbage collector.
_FETCH_SIZE = 512

Rows = NDArray[np.void]
Positions = NDArray[np.intp]

_WANTED = vectors.c.dataset_id == bindparam("dataset"), vectors.c.serial.between(bindparam("first"), bindparam("last"))
_UNSEEN = select(vectors.c.seq, vectors.c.embedding).where(*_WANTED).order_by(vectors.c.serial)


@dataclass(frozen=True, slots=True)
class Quantised:
    """A dataset's compressed vectors, in memory. The arrays have spare room past `size`, which extended copies use.

    Some models put all their vectors in a narrow cone, so the bits describe a vector's offset from the centre: `query @
    vector` is `(query - centre) @ offset + centre @ offset` plus a constant. The bits estimate the first part, and
    `centre_scores` keeps the second for each vector.
    """

    size: int
    seqs: Seqs
    rows: Rows
    #: One row for each 64 dimensions, so that a scan reads contiguous memory.
    bits: NDArray[np.uint64]
    centre_scores: Vector
    centre: Vector
    #: The mean size of an offset in one dimension.
    spread: float
    #: The position of each record's first window, indexed by `seq`, or -1. A record's windows are adjacent.
    first: NDArray[np.int32]
    #: Whether any record has several windows.
    windowed: bool = False

    @classmethod
    def empty(cls, dimensions: int, capacity: int = 0) -> Self:
        return cls(
            size=0,
            seqs=np.empty(capacity, np.int64),
            rows=np.empty(capacity, _row_type(dimensions)),
            bits=np.empty((-(-dimensions // 64), capacity), np.uint64),
            centre_scores=np.empty(capacity, np.float32),
            centre=np.zeros(dimensions, np.float32),
            spread=0.0,
            first=np.empty(0, np.int32),
        )

    def extended(self, batches: Iterable[tuple[Sequence[int], bytes]], at_most: int) -> Self:
        """Return a copy with up to `at_most` more vectors, from batches of (seqs, rows). The original stays valid."""
        new, size = self, self.size
        if outgrown := size + at_most > len(self.rows):  # Spare capacity costs no memory until it is written to.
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
        new._compute_bits(0 if outgrown else self.size)
        return new

    def _first_with(self, added: Seqs) -> NDArray[np.int32]:
        """Return the index of each record's first vector, extended for new vectors of the records `added`."""
        seqs, offsets = np.unique(added, return_index=True)
        first = self.first
        if seqs[-1] >= len(first):
            first = np.concatenate([first, np.full(2 * seqs[-1] + 1 - len(first), -1, np.int32)])
        first[seqs] = self.size + offsets
        return first

    def _compute_bits(self, since: int) -> None:
        """Reduce each vector from position `since` on to one bit a dimension, for a fast first pass of a search."""
        for start in range(since, self.size, _FLOAT_BLOCK):
            block = slice(start, min(start + _FLOAT_BLOCK, self.size))
            floats = _floats(self.rows[block])
            self.bits[:, block] = _words(floats > self.centre)
            self.centre_scores[block] = floats @ self.centre

    def _windows_by_rank(self, seqs: Seqs) -> Iterator[tuple[Positions, Positions]]:
        """Yield (indexes into `seqs`, vector positions) for every record's first vector, then second, and so on."""
        if not self.size:
            return
        owners, positions = np.arange(len(seqs)), self.first.take(seqs, mode="clip").astype(np.intp)
        while (
            own := (self.seqs.take(positions, mode="clip") == seqs) & (positions >= 0) & (positions < self.size)
        ).any():
            owners, positions, seqs = owners[own], positions[own], seqs[own]
            yield owners, positions
            if not self.windowed:
                return
            positions = positions + 1

    def windows(self, seqs: Seqs) -> Positions:
        """Return the positions of all the vectors of the records `seqs`. A long record has several."""
        return np.concatenate([np.empty(0, np.intp), *(positions for _, positions in self._windows_by_rank(seqs))])

    def similarities(self, query: Vector, seqs: Seqs) -> Vector:
        """Return the similarity to `query` of the best vector of each record in `seqs`, or NaN if it has none."""
        best = np.full(len(seqs), np.nan, np.float32)
        for owners, positions in self._windows_by_rank(seqs):
            best[owners] = np.fmax(best[owners], self.scores(query, positions))
        return best

    def scores(self, query: Vector, positions: Positions) -> Vector:
        """Return the dot product of `query` with the vector at each of `positions`."""
        scores = np.empty(len(positions), np.float32)
        for start in range(0, len(positions), _FLOAT_BLOCK):
            rows = self.rows.take(positions[start : start + _FLOAT_BLOCK])
            scores[start : start + len(rows)] = rows["values"].astype(np.float32) @ query * rows["scale"]
        return scores

    def _distances(self, query: Vector) -> Vector:
        """Estimate every vector's distance from `query`, using only the one-bit codes. Smaller is more similar."""
        offset = query - self.centre
        strength = np.abs(offset)
        compared = strength >= np.sort(strength)[int(_IGNORED_SHARE * len(strength))]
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
            distances[block] -= self.centre_scores[block]
        return distances

    def ranked(self, query: Vector, count: int, among: Positions | None = None) -> Seqs:
        """Return a shortlist for the top `count` records, best first. `among` limits the vectors considered."""
        total = self.size if among is None else len(among)
        wanted = _shortlist_size(total, count)
        if total > wanted:
            distances = self._distances(query)
            among = _smallest(distances, wanted) if among is None else among[_smallest(distances[among], wanted)]
        elif among is None:
            among = np.arange(total)
        seqs = self.seqs[among[(-self.scores(query, among)).argsort(kind="stable")]]
        return seqs[np.sort(np.unique(seqs, return_index=True)[1])] if self.windowed else seqs


class _Cached(NamedTuple):
    """A dataset's cached vectors. `serial` is the last one fetched, and `epoch` changes with the embedder."""

    epoch: int
    serial: int
    quantised: Quantised


class ScanIndex(VectorIndex):
    """Searches vectors by scanning them in memory, with a least-recently-used cache of datasets."""

    def __init__(self) -> None:
        self._cache: OrderedDict[int, _Cached] = OrderedDict()
        self._lock = forks.Lock()

    def encode(self, matrix: Vector) -> Sequence[bytes]:
        rows = quantise(matrix)
        encoded, width = rows.tobytes(), rows.itemsize
        return [encoded[start : start + width] for start in range(0, len(encoded), width)]

    def decode(self, embedding: bytes) -> Vector:
        return np.asarray(_floats(np.frombuffer(embedding, _row_type(len(embedding) - _row_type(0).itemsize)))[0])

    def _up_to_date(self, search: Search, dimensions: int) -> Quantised:
        """Return the dataset's cached vectors, after fetching any new ones."""
        dataset = search.dataset
        with self._lock:
            cached = self._cache.pop(dataset.id, None)
            mostly_erased = cached is not None and cached.quantised.size > 2 * dataset.vectors + RESCORED
            if cached is None or cached.epoch != dataset.vector_epoch or mostly_erased:
                cached = _Cached(dataset.vector_epoch, 0, Quantised.empty(dimensions))
            if cached.serial < dataset.last_vector:
                at_most = min(dataset.last_vector - cached.serial, dataset.vectors)
                extended = cached.quantised.extended(_unseen(search, cached.serial), at_most)
                cached = _Cached(cached.epoch, dataset.last_vector, extended)
                self._evict()
            self._cache[dataset.id] = cached
            return cached.quantised

    def _evict(self) -> None:
        """Drop the least recently used datasets until the cache is within its limit."""
        sizes = [cached.quantised.size * cached.quantised.rows.itemsize for cached in self._cache.values()]
        excess = sum(sizes) - _CACHE_BYTES
        while excess > 0:
            self._cache.popitem(last=False)
            excess -= sizes.pop(0)

    def nearest(self, search: Search, query: Vector, count: int, visible: Visible | None = None) -> list[int]:
        quantised = self._up_to_date(search, len(query))
        shown = np.flatnonzero(visible.shows(quantised.seqs[: quantised.size])) if visible else None
        size = quantised.size if shown is None else len(shown)
        ranked, rescored = quantised.ranked(query, count, shown), _shortlist_size(size, count)
        if size <= rescored:
            return search.first_selected(ranked, count)
        # Only the top of a shortlist is reliable. If the filter leaves too few of those, filter first and rank again.
        found = search.first_selected(ranked[: rescored // 4], count)
        if len(found) == count:
            return found
        found, positions = [], quantised.windows(search.cached_seqs())
        while len(found) < count and len(positions):  # Repeats only if long texts' windows filled the shortlist.
            ranked = quantised.ranked(query, count, positions)
            found += search.first_selected(ranked, count - len(found))
            positions = positions[~np.isin(quantised.seqs[positions], ranked)] if len(found) < count else positions
        return found

    def similarities(self, search: Search, query: Vector, seqs: Seqs) -> Vector:
        return self._up_to_date(search, len(query)).similarities(query, seqs)


def quantise(matrix: Vector) -> Rows:
    """Convert float vectors to the stored form of one byte for each dimension."""
    tiny = np.finfo(np.float32).eps
    values = np.rint(matrix * (127 / np.maximum(np.abs(matrix).max(axis=1, keepdims=True), tiny)))
    rows = np.empty(len(matrix), _row_type(matrix.shape[1]))
    rows["values"] = values
    # Restoring the length cancels the rounding error along the vector, the direction that close queries mostly share.
    rows["scale"] = np.linalg.norm(matrix, axis=1) / np.maximum(np.linalg.norm(values, axis=1), 1)
    return rows


def _row_type(dimensions: int) -> np.dtype[np.void]:
    """Return the layout of a stored vector: a float scale, then one signed byte for each dimension."""
    return np.dtype([("scale", "<f4"), ("values", "i1", (dimensions,))])


def _shortlist_size(vectors: int, count: int) -> int:
    """Return how many vectors to rescore precisely in order to find the best `count` out of `vectors`."""
    return max(RESCORED, _RESCORED_PER_ROOT * math.isqrt(vectors), 8 * count)


def _floats(rows: Rows) -> Vector:
    floats: Vector = rows["values"].astype(np.float32)
    floats *= rows["scale"][:, None]
    return floats


def _words(flags: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Pack each row of `flags` into a column of 64-bit words."""
    packed = np.packbits(flags, axis=-1)
    padded = np.zeros((len(packed), -(-packed.shape[1] // 8) * 8), np.uint8)
    padded[:, : packed.shape[1]] = packed
    return padded.view(np.uint64).T


def _smallest(values: Vector, count: int) -> Positions:
    """Return the indexes of the `count` smallest values, in ascending order of index."""
    # Split into `count` groups. At least `count` values are no larger than the largest of the groups' minimums.
    bound = values[: len(values) // count * count].reshape(-1, count).min(axis=0).max()
    near = np.flatnonzero(values <= bound)
    return np.sort(near[np.argpartition(values[near], count - 1)[:count]])


def _unseen(search: Search, serial: int) -> Iterator[tuple[Sequence[int], bytes]]:
    """Yield the vectors stored after the vector numbered `serial`, in batches of (record numbers, encoded rows)."""
    result = search.tx.run(_UNSEEN, dataset=search.dataset.id, first=serial + 1, last=search.dataset.last_vector)
    for batch in result.partitions(_FETCH_SIZE):
        seqs, blobs = zip(*batch, strict=True)
        yield seqs, b"".join(blobs)
