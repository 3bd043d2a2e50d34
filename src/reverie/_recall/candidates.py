"""Collecting a recall's candidates from the store, and holding them as arrays for scoring."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie._recall import successors
from reverie._recall.question import Question
from reverie._recall.successors import TrackingSearch
from reverie._store import keywords, selection
from reverie._store.backend import Vector
from reverie._store.records import Candidate, neighbours
from reverie._store.schema import TERM
from reverie._store.selection import Search, Selection
from reverie._text.speakers import ASSISTANTS

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

#: Closeness above the cap only shows that a text repeats the question's words, so the excess counts for a quarter.
_CLOSENESS_CAP, _EXCESS_WEIGHT = 1.5, 0.25
#: Closeness to one clause of a question counts for this much less than closeness to the whole question.
_CLAUSE_DISCOUNT = 0.15


class QueryVectors(NamedTuple):
    """The embeddings of a question and of its clauses, with the embedder's typical cosine similarities.

    A candidate's closeness is its cosine similarity, rescaled so that `unrelated` becomes 0 and `matching` becomes 1.
    """

    vectors: list[Vector]
    unrelated: float
    matching: float


@dataclass(frozen=True, slots=True)
class Corpus:
    """Term statistics, summed over all the datasets searched so that their scores are comparable."""

    records: int
    average_length: float
    #: How many records have each of the terms fetched so far.
    frequencies: Counter[int] = field(default_factory=Counter)

    def rarity(self, term: int) -> float:
        """Return BM25's inverse document frequency for `term`."""
        frequency = self.frequencies.get(term, 0)
        return math.log(1 + (max(self.records - frequency, 0) + 0.5) / (frequency + 0.5))

    def rarities(self, terms: Iterable[int]) -> Floats:
        return np.array([self.rarity(term) for term in terms], np.float64)

    @property
    def rarity_of_unknown_term(self) -> float:
        return math.log(2 + 2 * self.records)

    @property
    def rarity_of_unique_term(self) -> float:
        return math.log(1 + (self.records - 0.5) / 1.5)


class Pool:
    """A recall's candidate records, held as parallel arrays so that scoring needs no database.

    `datasets` has the index of each candidate's dataset. `closeness` is its vector similarity to the question, or NaN
    where there were no vectors to compare.
    """

    def __init__(self, rows: Sequence[Candidate], datasets: Sequence[int], closeness: Sequence[float]) -> None:
        self.size = len(rows)
        self.datasets = np.array(datasets, np.intp)
        raw = np.array(closeness, np.float64)
        self.closeness = np.minimum(raw, _CLOSENESS_CAP + (raw - _CLOSENESS_CAP) * _EXCESS_WEIGHT)
        self.seqs, kinds, derived, at, self._thread_ids, turns, *rest = zip(*rows, strict=True)
        importance, feedback, self.speakers, blobs = rest
        self.is_derived, self.at = np.array(derived, np.bool_), np.array(at, np.int64)
        self.importance, self.feedback = np.array(importance, np.float64), np.array(feedback, np.float64)
        self.is_message, self.is_summary = _is_in(kinds, {"message"}), _is_in(kinds, {"summary"})
        assistants = {name for name in set(self.speakers) if name and name.lower() in ASSISTANTS}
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

    @cached_property
    def threads(self) -> NDArray[np.int64]:
        """Return an integer id for each candidate's conversation thread. Candidates in no thread get unique ids."""
        firsts: dict[object, int] = {}
        numbers = map(firsts.setdefault, zip(self.datasets.tolist(), self._thread_ids, strict=True), range(self.size))
        return np.where(self.in_thread, np.fromiter(numbers, np.int64, self.size), np.arange(self.size))

    def said_by(self, names: Set[str | None]) -> Flags:
        return _is_in(self.speakers, names)

    def cache_counts(self, terms: Iterable[int]) -> None:
        """Count `terms` in every candidate and cache the counts. One call for many terms is the fastest way."""
        if not (new := set(terms) - self._counted):
            return
        self._counted |= new
        wanted = np.array(sorted(new), np.int64)
        # Few terms are wanted, so a table on 12 bits of the hash rules most others out before the binary search.
        maybe = np.zeros(4096, np.bool_)
        maybe[wanted & 4095] = True
        positions = maybe[self.term_ids & 4095].nonzero()[0]
        rows = wanted.searchsorted(self.term_ids[positions]) % len(wanted)
        is_wanted = wanted[rows] == self.term_ids[positions]
        positions, rows = positions[is_wanted], rows[is_wanted]
        table = np.zeros((len(wanted), self.size))
        table[rows, self.owners[positions]] = self.term_counts[positions]
        self._counts |= {int(wanted[row]): table[row] for row in set(rows.tolist())}

    def present(self, terms: Sequence[int]) -> list[int]:
        """Return the `terms` that at least one candidate has."""
        self.cache_counts(terms)
        return [term for term in terms if term in self._counts]

    def counts(self, terms: Sequence[int]) -> Floats:
        """Return how often each candidate (a row) has each of `terms` (a column)."""
        self.cache_counts(terms)
        table = np.zeros((len(terms), self.size))
        for row, term in enumerate(terms):
            if term in self._counts:
                table[row] = self._counts[term]
        return table.T

    def has_any(self, terms: Sequence[int]) -> Floats:
        """Return 1 for each candidate that has any of `terms`, and 0 for the others."""
        found = np.zeros(self.size)
        for term in self.present(terms):
            found[self._counts[term] > 0] = 1
        return found

    def terms_of(self, index: int) -> NDArray[np.int64]:
        return self.term_ids[slice(*np.searchsorted(self.owners, [index, index + 1]))]

    def neighbours(self, *offsets: int) -> NDArray[np.intp]:
        """Return, for each offset and candidate, the index of the message that many turns later, or -1 if absent."""
        positions = self.threads << 32 | self.turns
        order, sought = positions.argsort(), positions + np.array(offsets)[:, None]
        found = order[positions[order].searchsorted(sought) % self.size]
        return np.where((positions[found] == sought) & self.in_thread, found, -1)


def _is_in(values: Sequence[object], wanted: Set[object]) -> Flags:
    if wanted.isdisjoint(values):
        return np.zeros(len(values), np.bool_)
    return np.fromiter(map(wanted.__contains__, values), np.bool_, len(values))


class Inherited(NamedTuple):
    """A candidate with the match of its superseded version `predecessor` added to its terms and its closeness."""

    predecessor: int
    row: Candidate
    closeness: float


class Collector:
    """Collects candidates from several datasets. The `add_` methods queue records, and `load` fetches them.

    Every candidate passes its search's selection. Statistics count only the records in `readable`, which is all that
    the caller may read, so that hidden records never affect a score.
    """

    def __init__(self, searches: Sequence[Search], query: QueryVectors | None, readable: Selection) -> None:
        self._query = query
        self._fetched_terms: set[int] = set()
        # These have an entry for each dataset.
        self._visible = [selection.visible_part(search.tx, search.dataset, readable) for search in searches]
        self.searches = [TrackingSearch(search.tx, search.dataset, search.selection) for search in searches]
        self._frequencies: list[dict[int, int]] = [{} for _ in searches]
        self._loaded: list[set[int]] = [set() for _ in searches]
        self._queued: list[list[int]] = [[] for _ in searches]
        # These have an entry for each candidate.
        self._rows: list[Candidate] = []
        self._datasets: list[int] = []
        self._closeness: list[float] = []
        #: The candidates, by index, that match the question less well than one of their superseded versions.
        self.inherited: dict[int, Inherited] = {}
        sizes = [visible or search.dataset for search, visible in zip(searches, self._visible, strict=True)]
        records = max(sum(size.records for size in sizes), 1)
        self.corpus = Corpus(records, max(sum(size.length for size in sizes) / records, 1))

    def fetch_frequencies(self, terms: Iterable[int]) -> None:
        """Look up how many records contain each of `terms`, and store the counts in `self.corpus`."""
        if new := set(terms) - self._fetched_terms:
            self._fetched_terms |= new
            for search, frequencies, visible in zip(self.searches, self._frequencies, self._visible, strict=True):
                fetched = keywords.visible_frequencies(search, new, visible)
                frequencies.update(fetched)
                self.corpus.frequencies.update(fetched)

    def add_by_terms(self, weights: Mapping[int, float], count: int) -> None:
        """Queue each dataset's `count` best keyword matches for the weighted terms. Call `fetch_frequencies` first."""
        for i, search in enumerate(self.searches):
            self._queued[i] += keywords.best_matches(search, weights, self._frequencies[i], count, self._visible[i])

    def add_by_words(self, words: Sequence[int], count: int) -> None:
        """Queue each dataset's `count` best records for `words`, each weighted by its rarity."""
        self.fetch_frequencies(words)
        self.add_by_terms({word: self.corpus.rarity(word) for word in words}, count)

    def add_by_vectors(self, count: int, *, for_successors: bool = False) -> None:
        """Queue each dataset's `count` nearest records to the question, and a fifth as many for each clause.

        Pass `for_successors` if `load_with_successors` will be called.
        """
        for number, vector in enumerate(self._query.vectors if self._query else []):
            for search, queued, visible in zip(self.searches, self._queued, self._visible, strict=True):
                if for_successors and not number:
                    queued += search.nearest_noting_skipped(vector, count, visible)
                else:
                    queued += search.vector_index.nearest(search, vector, count // 5 if number else count, visible)

    def add_neighbours(self, pool: Pool, chosen: Sequence[int]) -> None:
        """Queue the messages just before and after each of the `chosen` candidates in its conversation."""
        for i, search in enumerate(self.searches):
            if seqs := [pool.seqs[index] for index in chosen if pool.datasets[index] == i and pool.in_thread[index]]:
                self._queued[i] += neighbours(search, seqs)

    def load(self) -> bool:
        """Fetch the queued records, and return whether any of them was new."""
        before = len(self._rows)
        for i, (search, queued, loaded) in enumerate(zip(self.searches, self._queued, self._loaded, strict=True)):
            # Newest first, so that the newer of two records wins a tie.
            if new := search.keep_selected(sorted(set(queued) - loaded, reverse=True)):
                loaded.update(new)
                self._rows += [search.loaded[seq] for seq in new]
                self._datasets += [i] * len(new)
                self._closeness += self._measure_closeness(search, new)
            queued.clear()
        return len(self._rows) > before

    def load_with_successors(self, question: Question, count: int) -> bool:
        """Do as `load`, and add up to `count` successors of the superseded records that each search so far met."""
        earlier = [successors.find(search, count) for search in self.searches]
        for queued, versions in zip(self._queued, earlier, strict=True):
            queued += versions
        is_new = self.load()
        for i, versions in enumerate(earlier):
            if versions:
                self._inherit(question, i, versions)
        return is_new

    def _inherit(self, question: Question, dataset: int, versions: Mapping[int, list[Candidate]]) -> None:
        """Give each successor in `versions` the match of its best earlier version, if that is better than its own."""
        seqs = sorted({old[0] for own in versions.values() for old in own})
        closeness = dict(zip(seqs, self._measure_closeness(self.searches[dataset], seqs), strict=True))
        rarities = {term: self.corpus.rarity(term) for term in question.terms}
        whole = sum(rarities.values()) or 1

        def match(row: Candidate, near: float) -> float:
            coverage = sum(rarities[term] for term in successors.terms_of(row) & question.terms) / whole
            return coverage if math.isnan(near) else coverage + near

        for index, (row, near) in enumerate(zip(self._rows, self._closeness, strict=True)):
            if self._datasets[index] == dataset and row[0] in versions:
                best = max(versions[row[0]], key=lambda old: match(old, closeness[old[0]]))
                if match(best, closeness[best[0]]) > match(row, near):
                    # Only the question's terms are taken, so that no hop follows a name that is out of date.
                    merged = successors.with_terms(row, successors.terms_of(best) & question.terms)
                    self.inherited[index] = Inherited(best[0], merged, float(np.fmax(near, closeness[best[0]])))

    def _measure_closeness(self, search: Search, seqs: list[int]) -> list[float]:
        if self._query is None:
            return [np.nan] * len(seqs)
        vectors, unrelated, matching = self._query
        cosines = np.array([search.vector_index.similarities(search, one, np.array(seqs)) for one in vectors])
        closeness = (cosines - unrelated) / (matching - unrelated)
        closeness[1:] -= _CLAUSE_DISCOUNT
        return list(closeness.max(axis=0).tolist())

    def pool(self) -> Pool:
        """Return all the candidates loaded so far. Loading more never changes a candidate's index."""
        rows, closeness = list(self._rows), list(self._closeness)
        for index, inherited in self.inherited.items():
            rows[index], closeness[index] = inherited.row, inherited.closeness
        return Pool(rows, self._datasets, closeness)

    def own_pool(self) -> Pool:
        """Return the same candidates as `pool`, without what they inherit from superseded versions."""
        return Pool(self._rows, self._datasets, self._closeness)
