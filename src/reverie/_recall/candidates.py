"""Collecting candidates from the datasets searched. Every one comes through the caller's selection."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from reverie._recall.pool import Corpus, Pool
from reverie._store import candidates, keywords, visibility
from reverie._store.backend import Vector
from reverie._store.candidates import Candidate
from reverie._store.records import UNRESTRICTED
from reverie._store.selection import Search, Selection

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
        self._visible = [visibility.visible(search.tx, search.dataset, reach) for search in searches]
        self.searches = [candidates.Loading(search.tx, search.dataset, search.selection) for search in searches]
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
                wanted += search.tx.backend.vectors.nearest(search, vector, count // 5 if number else count, visible)

    def beside(self, pool: Pool, chosen: Sequence[int]) -> None:
        """The neighbours of these candidates in their threads."""
        for place, (search, wanted) in enumerate(zip(self.searches, self._wanted, strict=True)):
            if seqs := [pool.seqs[index] for index in chosen if pool.places[index] == place and pool.in_thread[index]]:
                wanted += candidates.neighbours(search, seqs)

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
        cosines = np.array([search.tx.backend.vectors.similarities(search, one, np.array(seqs)) for one in vectors])
        closeness = (cosines - unrelated) / (matching - unrelated)
        closeness[1:] -= _CLAUSE_DISCOUNT
        return list(closeness.max(axis=0).tolist())

    def pool(self) -> Pool:
        """All that is loaded. A candidate keeps its index as the pool grows."""
        return Pool(self._candidates, self._places, self._closeness)
