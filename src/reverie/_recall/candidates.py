"""Collecting candidates from the datasets searched. Every one comes through the caller's selection.

The records under consideration, as arrays that the signals can work on with no database.
"""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie._store import keywords, records, selection
from reverie._store.backend import Vector
from reverie._store.records import UNRESTRICTED, Candidate, Loading
from reverie._store.schema import TERM
from reverie._store.selection import Search, Selection

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Flags = NDArray[np.bool_]

#: Past this, more closeness says only that a text has the question's very words, and counts for a quarter.
_CLOSEST, _BEYOND = 1.5, 0.25
_ASSISTANTS = ("assistant", "ai", "bot", "model")


@dataclass(frozen=True, slots=True)
class Corpus:
    """Statistics of all the datasets searched, taken together so that they give one ranking."""

    records: int
    average_length: float
    #: How many records have each term that has been looked up.
    having: Mapping[int, int]

    def rarity(self, term: int) -> float:
        """BM25's inverse document frequency."""
        having = self.having.get(term, 0)
        return math.log(1 + (max(self.records - having, 0) + 0.5) / (having + 0.5))

    def rarities(self, terms: Iterable[int]) -> Floats:
        return np.array([self.rarity(term) for term in terms], np.float64)

    @property
    def unknown(self) -> float:
        """The rarity of a term that no record has."""
        return math.log(2 + 2 * self.records)

    @property
    def rarest(self) -> float:
        """The rarity of a term that one record has."""
        return math.log(1 + (self.records - 0.5) / 1.5)


class Pool:
    """`places` says which dataset each candidate is in. `closeness` is NaN where meaning could not be compared."""

    def __init__(self, candidates: Sequence[Candidate], places: Sequence[int], closeness: Sequence[float]) -> None:
        self.size = len(candidates)
        self.places = np.array(places, np.intp)
        raw = np.array(closeness, np.float64)
        self.closeness = np.minimum(raw, _CLOSEST + (raw - _CLOSEST) * _BEYOND)
        self.seqs, kinds, self._derived, self._at, self._threads, turns, *rest = zip(*candidates, strict=True)
        self._importance, self._feedback, self.speakers, blobs = rest
        self.is_message, self.is_summary = _among(kinds, {"message"}), _among(kinds, {"summary"})
        assistants = {name for name in set(self.speakers) if name and name.lower() in _ASSISTANTS}
        self.by_assistant = self.is_message & self.said_by(assistants)
        self.turns = np.array([turn or 0 for turn in turns], np.int64)
        self.in_thread = self.turns > 0

        packed = np.frombuffer(b"".join(blobs), TERM)
        #: Every candidate's terms, end to end, with their counts and the candidate that each belongs to.
        self.term_ids = packed["id"].astype(np.int64)
        self.term_counts = packed["count"].astype(np.float64)
        self.owners = np.arange(self.size).repeat(np.fromiter(map(len, blobs), np.intp, self.size) // TERM.itemsize)
        self.lengths = np.bincount(self.owners, self.term_counts, self.size)
        self._counted: set[int] = set()
        self._counts: dict[int, Floats] = {}

    @property
    def is_derived(self) -> Flags:
        return np.array(self._derived, np.bool_)

    @cached_property
    def at(self) -> NDArray[np.int64]:
        return np.array(self._at, np.int64)

    @cached_property
    def importance(self) -> Floats:
        return np.array(self._importance, np.float64)

    @property
    def feedback(self) -> Floats:
        return np.array(self._feedback, np.float64)

    @cached_property
    def threads(self) -> NDArray[np.int64]:
        """A small number for each thread. A record in none has one to itself."""
        firsts: dict[object, int] = {}
        numbers = map(firsts.setdefault, zip(self.places.tolist(), self._threads, strict=True), range(self.size))
        return np.where(self.in_thread, np.fromiter(numbers, np.int64, self.size), np.arange(self.size))

    def said_by(self, names: Set[str | None]) -> Flags:
        return _among(self.speakers, names)

    def count(self, terms: Iterable[int]) -> None:
        """Count these terms ahead of need. One pass for many is hardly slower than for one."""
        if not (new := set(terms) - self._counted):
            return
        self._counted |= new
        wanted = np.array(sorted(new), np.int64)
        # Few terms are wanted, so a table on some bits of the hash rules most out before any search.
        maybe = np.zeros(4096, np.bool_)
        maybe[wanted & 4095] = True
        held = maybe[self.term_ids & 4095].nonzero()[0]
        rows = wanted.searchsorted(self.term_ids[held]) % len(wanted)
        hit = wanted[rows] == self.term_ids[held]
        held, rows = held[hit], rows[hit]
        table = np.zeros((len(wanted), self.size))
        table[rows, self.owners[held]] = self.term_counts[held]
        self._counts |= {int(wanted[row]): table[row] for row in set(rows.tolist())}

    def held(self, terms: Sequence[int]) -> list[int]:
        """Those of these terms that some candidate has."""
        self.count(terms)
        return [term for term in terms if term in self._counts]

    def counts(self, terms: Sequence[int]) -> Floats:
        """How often each candidate (a row) has each of these terms (a column)."""
        self.count(terms)
        table = np.zeros((len(terms), self.size))
        for row, term in enumerate(terms):
            if term in self._counts:
                table[row] = self._counts[term]
        return table.T

    def having(self, terms: Sequence[int]) -> Floats:
        """1 for the candidates that have any of these terms."""
        found = np.zeros(self.size)
        for term in self.held(terms):
            found[self._counts[term] > 0] = 1
        return found

    def terms_of(self, index: int) -> NDArray[np.int64]:
        return self.term_ids[slice(*np.searchsorted(self.owners, [index, index + 1]))]

    def beside(self, *offsets: int) -> Indexes:
        """A row for each offset: the candidate that many turns later in each one's thread, or -1 if none is."""
        positions = self.threads << 32 | self.turns
        order, sought = positions.argsort(), positions + np.array(offsets)[:, None]
        found = order[positions[order].searchsorted(sought) % self.size]
        return np.where((positions[found] == sought) & self.in_thread, found, -1)


def _among(values: Sequence[object], wanted: Set[object]) -> Flags:
    if wanted.isdisjoint(values):
        return np.zeros(len(values), np.bool_)
    return np.fromiter(map(wanted.__contains__, values), np.bool_, len(values))


#: A record that is close to one clause of a question counts as this much less close to the whole.
_CLAUSE_DISCOUNT = 0.15


class Meaning(NamedTuple):
    """The question's vector and then its clauses', with the usual cosines, which become closeness 0 and 1."""

    vectors: list[Vector]
    unrelated: float
    matching: float


class Gatherer:
    """`reach` is all that the caller can see, whatever the filters. Nothing beyond it counts in any statistic."""

    def __init__(self, searches: Sequence[Search], meaning: Meaning | None, reach: Selection = UNRESTRICTED) -> None:
        self._visible = [selection.visible(search.tx, search.dataset, reach) for search in searches]
        self.searches = [Loading(search.tx, search.dataset, search.selection) for search in searches]
        self._meaning = meaning
        self._counts: list[dict[int, int]] = [{} for _ in searches]
        self._having: dict[int, int] = {}
        self._looked_up: set[int] = set()
        self._seen: list[set[int]] = [set() for _ in searches]
        self._wanted: list[list[int]] = [[] for _ in searches]
        self._candidates: list[Candidate] = []
        self._places: list[int] = []
        self._closeness: list[float] = []
        sizes = [visible or search.dataset for search, visible in zip(searches, self._visible, strict=True)]
        records = max(sum(size.records for size in sizes), 1)
        self.corpus = Corpus(records, max(sum(size.length for size in sizes) / records, 1), self._having)

    def look_up(self, terms: Iterable[int]) -> None:
        """Add these terms to the corpus's statistics."""
        if new := set(terms) - self._looked_up:
            self._looked_up |= new
            for search, counts, visible in zip(self.searches, self._counts, self._visible, strict=True):
                for term, count in keywords.visible_frequencies(search, new, visible).items():
                    counts[term] = count
                    self._having[term] = self._having.get(term, 0) + count

    def by_terms(self, weights: Mapping[int, float], count: int) -> None:
        for place, search in enumerate(self.searches):
            self._wanted[place] += keywords.best(search, weights, self._counts[place], count, self._visible[place])

    def by_meaning(self, count: int) -> None:
        for number, vector in enumerate(self._meaning.vectors if self._meaning else []):
            for search, wanted, visible in zip(self.searches, self._wanted, self._visible, strict=True):
                wanted += search.vector_index.nearest(search, vector, count // 5 if number else count, visible)

    def beside(self, pool: Pool, chosen: Sequence[int]) -> None:
        """The neighbours of these candidates in their threads."""
        for place, (search, wanted) in enumerate(zip(self.searches, self._wanted, strict=True)):
            if seqs := [pool.seqs[index] for index in chosen if pool.places[index] == place and pool.in_thread[index]]:
                wanted += records.neighbours(search, seqs)

    def load(self) -> bool:
        """Fetch what has been asked for since the last time, and say whether anything was new."""
        before = len(self._candidates)
        for place, (search, wanted, seen) in enumerate(zip(self.searches, self._wanted, self._seen, strict=True)):
            if new := search.among(sorted(set(wanted) - seen, reverse=True)):  # The newer of equals comes first.
                seen.update(new)
                self._candidates += [search.loaded[seq] for seq in new]
                self._places += [place] * len(new)
                self._closeness += self._compare(search, new)
            wanted.clear()
        return len(self._candidates) > before

    def _compare(self, search: Search, seqs: list[int]) -> list[float]:
        if self._meaning is None:
            return [np.nan] * len(seqs)
        vectors, unrelated, matching = self._meaning
        cosines = np.array([search.vector_index.similarities(search, one, np.array(seqs)) for one in vectors])
        closeness = (cosines - unrelated) / (matching - unrelated)
        closeness[1:] -= _CLAUSE_DISCOUNT
        return list(closeness.max(axis=0).tolist())

    def pool(self) -> Pool:
        """All that is loaded. A candidate keeps its index as the pool grows."""
        return Pool(self._candidates, self._places, self._closeness)
