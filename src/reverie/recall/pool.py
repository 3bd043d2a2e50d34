"""The records under consideration, as arrays that the signals can work on with no database."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from reverie.store.candidates import Candidate
from reverie.store.schema import TERM

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]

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
        self.seqs, kinds, derived, at, threads, turns, importance, feedback, self.speakers, self.titles, blobs = zip(
            *candidates, strict=True
        )
        self.is_message = np.array([kind == "message" for kind in kinds])
        self.is_summary = np.array([kind == "summary" for kind in kinds])
        self.is_derived = np.array(derived)
        self.by_assistant = self.is_message & [(name or "").lower() in _ASSISTANTS for name in self.speakers]
        self.at = np.array(at, np.int64)
        self.importance = np.array(importance, np.float64)
        self.feedback = np.array(feedback, np.float64)
        self.turns = np.array([turn or 0 for turn in turns], np.int64)
        self.in_thread = self.turns > 0
        numbers: dict[object, int] = {}
        keys = (
            index if thread is None else (place, thread)
            for index, (place, thread) in enumerate(zip(places, threads, strict=True))
        )
        #: A small number for each thread. A record in none has one to itself.
        self.threads = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)

        packed = np.frombuffer(b"".join(blobs), TERM)
        #: Every candidate's terms, end to end, with their counts and the candidate that each belongs to.
        self.term_ids = packed["id"].astype(np.int64)
        self.term_counts = packed["count"].astype(np.float64)
        self.owners = np.repeat(np.arange(self.size), [len(blob) // TERM.itemsize for blob in blobs])

    @cached_property
    def lengths(self) -> Floats:
        return np.bincount(self.owners, self.term_counts, self.size).astype(np.float64)

    def counts(self, terms: Sequence[int]) -> Floats:
        """How often each candidate (a row) has each of these distinct terms (a column)."""
        table = np.zeros((self.size, len(terms)))
        if len(terms):
            wanted = np.array(terms, np.int64)
            # Few terms are wanted, so a table on some bits of the hash rules most out before any search.
            maybe = np.zeros(4096, np.bool_)
            maybe[wanted & 4095] = True
            held = np.flatnonzero(maybe[self.term_ids & 4095])
            order = np.argsort(wanted)
            columns = order[np.searchsorted(wanted, self.term_ids[held], sorter=order) % len(wanted)]
            hit = wanted[columns] == self.term_ids[held]
            table[self.owners[held[hit]], columns[hit]] = self.term_counts[held[hit]]
        return table

    def held(self, terms: Sequence[int]) -> list[int]:
        """Those of these distinct terms that some candidate has."""
        return [terms[column] for column in np.flatnonzero(self.counts(terms).any(axis=0)).tolist()]

    def terms_of(self, index: int) -> NDArray[np.int64]:
        return self.term_ids[slice(*np.searchsorted(self.owners, [index, index + 1]))]

    def beside(self, offset: int) -> Indexes:
        """For each candidate, the one that many turns later in its thread, or -1 if that is not in the pool."""
        positions = self.threads << 32 | self.turns
        order = np.argsort(positions)
        found = order[np.searchsorted(positions, positions + offset, sorter=order) % self.size]
        return np.where((positions[found] == positions + offset) & self.in_thread, found, -1)
