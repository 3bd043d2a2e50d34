"""Finding the few current facts that a new one could repeat or update, for a whole batch with few queries."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from itertools import islice

import numpy as np

from reverie._store import keywords, records
from reverie._store.backend import Vector
from reverie._store.insert import Appender, Indexed
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._text.terms import Sort
from reverie._write.drafts import TEXT_BYTES, slot_of

#: A fact is looked up by this many of its rarest words, each among this many of the newest facts that have it.
_WORDS, _NEWEST = 6, 200
#: Past the first two, a word in more records than this costs more to look up than it can tell.
_ALWAYS, _COMMON = 2, 1_000
#: This many are judged. An outdated fact is nearly always among its update's three nearest.
_NEAREST, _NEAREST_BY_MEANING = 6, 3
#: A neighbour must share this much of a fact's words, weighted by their rarity.
_LEAST_SHARED = 0.1
#: A batch compares the meaning of a fact with no more than this many of its own.
_RECENT = 500


def _words(indexed: Indexed) -> list[int]:
    return [term for term in indexed.terms["id"].tolist() if term & 3 == Sort.WORD]


class Neighbourhood:
    """The current facts of one dataset, given scope and private author, with those that a batch adds to them."""

    def __init__(self, appender: Appender, selection: Selection, batch: Sequence[Indexed]) -> None:
        self._appender, self._batch = appender, batch
        #: The dataset as last committed, so that no vector that may yet be rolled back gets into the process's cache.
        self._search = Search(appender.tx, copy(appender.committed), selection)
        self._stored: dict[int, list[int]] = {}
        self._added: dict[int, list[int]] = defaultdict(list)
        self._added_copies: dict[str, list[int]] = defaultdict(list)
        self._records: dict[int, Stored | None] = {}
        self._vectors: list[tuple[int, Vector]] = []

    @cached_property
    def _frequencies(self) -> dict[int, int]:
        words = {word for indexed in self._batch for word in _words(indexed)}
        return keywords.frequencies(self._search.tx, self._search.dataset, words)

    def add(self, stored: Stored, indexed: Indexed) -> None:
        self._records[stored.seq] = stored
        self._added_copies[stored.record.text].append(stored.seq)
        for word in _words(indexed):
            self._added[word].append(stored.seq)
        if indexed.vectors is not None:
            self._vectors.append((stored.seq, indexed.vectors[0]))

    def changed(self, seq: int) -> None:
        self._records.pop(seq, None)

    def by_words(self, indexed: Indexed) -> list[Stored]:
        total = self._appender.dataset.records + 1
        having = {word: self._frequencies.get(word, 0) + len(self._added.get(word, ())) for word in _words(indexed)}
        rarity = {word: math.log(1 + total / max(count, 1)) for word, count in having.items()}
        shared: dict[int, float] = defaultdict(float)
        rarest = sorted(filter(having.get, having), key=having.__getitem__)[:_WORDS]
        for word in rarest[:_ALWAYS] + [word for word in rarest[_ALWAYS:] if having[word] <= _COMMON]:
            for seq in {*self._having(word), *self._added.get(word, ())[-_NEWEST:]}:
                shared[seq] += rarity[word]
        least = _LEAST_SHARED * sum(rarity.values())
        return self._nearest_texts([(-score, -seq) for seq, score in shared.items() if score >= least])

    def _nearest_texts(self, candidates: list[tuple[float, int]]) -> list[Stored]:
        """Return the records of the best few texts, so that the copies of one do not crowd out the others."""
        heapq.heapify(candidates)
        by_text: dict[str, list[Stored]] = defaultdict(list)
        wanted = 2 * _NEAREST
        while candidates:
            found = self._load(-heapq.heappop(candidates)[1] for _ in range(min(wanted, len(candidates))))
            known = len(by_text)
            for stored in found:
                by_text[stored.record.text].append(stored)
            if len(by_text) >= _NEAREST or len(by_text) - known == len(found):
                break
            wanted *= 4
        return [stored for copies in islice(by_text.values(), _NEAREST) for stored in copies[:_NEAREST]]

    def copies_of(self, stored: Stored) -> list[Stored]:
        """Return the current facts with this one's text, whatever their details."""
        start = (slot_of(stored.record, stored.private_to) or b"")[:TEXT_BYTES]
        search = self._search
        committed = records.in_slots_from(search.tx, self._appender.dataset, search.selection, start)
        return [*committed, *self._load(self._added_copies.get(stored.record.text, ()))]

    def by_meaning(self, vector: Vector) -> list[tuple[Stored, float]]:
        """The nearest, with their cosines."""
        index, cosines = self._search.vector_index, {}
        if self._search.dataset.vectors and (seqs := index.nearest(self._search, vector, _NEAREST_BY_MEANING)):
            cosines = dict(zip(seqs, index.similarities(self._search, vector, np.array(seqs)).tolist(), strict=True))
        cosines |= {seq: float(own @ vector) for seq, own in self._vectors[-_RECENT:]}
        nearest = self._load(heapq.nlargest(_NEAREST_BY_MEANING, cosines, key=cosines.__getitem__))
        return [(stored, cosines[stored.seq]) for stored in nearest]

    def _having(self, word: int) -> list[int]:
        if word in self._frequencies and word not in self._stored:
            self._stored[word] = keywords.newest_with(self._search, word, _NEWEST)
        return self._stored.get(word, [])

    def _load(self, seqs: Iterable[int]) -> list[Stored]:
        """Those that are still current."""
        seqs = list(seqs)
        if unknown := [seq for seq in seqs if seq not in self._records]:
            self._appender.flush_for(unknown)
            self._records |= dict.fromkeys(unknown)
            found = records.with_seqs(self._search.tx, self._appender.dataset, self._search.selection, unknown)
            self._records |= {stored.seq: stored for stored in found}
        return [stored for seq in seqs if (stored := self._records[seq])]
