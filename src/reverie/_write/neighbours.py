"""Finds the few facts that a statement could be about, among the stored ones and those earlier in its own batch.

Candidates come from the keyword index and from the vectors, whatever their age. Ended facts take no place among them.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from operator import eq

import numpy as np
from numpy.typing import NDArray

from reverie._models.judge.space import Space
from reverie._store import keywords, records
from reverie._store.backend import Seqs, Vector
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Search
from reverie._write.statements import Statement
from reverie._write.subjects import about_different_people, said_by, says_i_or_we

#: How many candidates are taken by words, and as many by vectors.
_CANDIDATES = 6
#: Candidates are drawn from this many of a fact's rarest words, unless they are in more records than the maximum.
_RARE_WORDS, _MAX_FREQUENCY = 6, 2_000
#: A fact usually opens with its subject and verb, which an update keeps while it changes the rarest word.
_OPENING_WEIGHT = 1.5
_MIN_WORD_SCORE = 0.25
#: A search gives up after this many records that are all copies, long texts or other people's facts.
_MAX_EXAMINED = 1_500
#: This many near statements of a batch are kept, which leaves enough when those just before end some.
_MAX_NEAR = 256
#: This many of the nearest vectors are read without a filter. Usually they hold every close one.
_UNFILTERED = 32
#: What a shared word adds to a pair's closeness if no other record has it.
_RARE_WORD_WEIGHT = 0.3
#: The least closeness at which a pair is judged. It passes over nine in ten of the training data's updates.
_MIN_CLOSENESS = 1.05
#: Among more records than this, some are close by chance, so the least closeness rises with the logarithm of their
#: number, up to a maximum. Without that, every write among 2,000 sentences from chats ran the judge three times.
_SMALL_STORE, _RISE, _MAX_RISE = 400, 0.45, 0.75
#: Below this, an update is only disputed. In testing, the unrelated facts that the judge took for updates were there.
_CLEAR_CLOSENESS = 1.2
#: No vector that is further than this in `Space.meaning` is searched for.
_MIN_MEANING = 0.8

_NONE = np.empty(0, np.int64)


class NeighbourFinder:
    """Finds neighbours for the `batch`, statements that are all peers, in the order that they are written.

    `space` is where their vectors are compared, or None if they have none.
    """

    def __init__(self, batch: Sequence[Statement], space: Space | None) -> None:
        self.batch, self._space = batch, space
        self._positions = {statement: position for position, statement in enumerate(batch)}
        self._stored = {statement.seq: statement for statement in batch if statement.seq}
        self._stored_postings: dict[int, Seqs] = {}
        self._stored_records = 0
        self._ended: set[Statement] = set()
        self._is_current = np.ones(len(batch), bool)
        self._speakers = np.array([hash(said_by(statement.record)) for statement in batch])
        postings = defaultdict(list)
        for position, statement in enumerate(batch):
            for word in statement.words:
                postings[word].append(position)
        self._postings = {word: np.array(own) for word, own in postings.items()}
        self._points: dict[Statement, Vector] = {}
        points = [point for statement in batch if (point := self._point(statement)) is not None]
        self._batch_points = np.array(points) if len(points) == len(batch) else None

    def end(self, statement: Statement) -> None:
        """Leave `statement` out of later searches, because the batch supersedes it or merges it into another."""
        self._ended.add(statement)
        if (position := self._positions.get(statement)) is not None:
            self._is_current[position] = False

    def reopen(self) -> None:
        """Undo every `end`, so that a search finds any statement of the batch."""
        self._ended.clear()
        self._is_current.fill(True)

    def nearest(self, statement: Statement, candidates: Iterable[Statement], at_least: int = 0) -> list[Statement]:
        """Return the `candidates` that are close to `statement`, or the best `at_least`: closest, then newest first."""
        eligible = (other for other in dict.fromkeys(candidates) if self._is_eligible(statement, other))
        scores = {other: self._closeness(statement, other) for other in eligible}
        ranked = sorted(scores, key=lambda other: (round(scores[other], 2), other.last_stated), reverse=True)
        least = self._least_closeness(statement)
        return [other for rank, other in enumerate(ranked) if rank < at_least or scores[other] >= least]

    def is_clearly_close(self, statement: Statement, other: Statement) -> bool:
        """Return whether two neighbours are so close that one may supersede the other."""
        return self._closeness(statement, other) >= _CLEAR_CLOSENESS

    def near_in_batch(self, statements: Sequence[Statement]) -> list[Seqs]:
        """Return, for each of `statements`, the positions before it that are near by their vectors, nearest first."""
        points = [point for statement in statements if (point := self._point(statement)) is not None]
        if self._space is None or self._batch_points is None or len(points) < len(statements) or not points:
            return [_NONE] * len(statements)
        usable, found = [self._usable(statement) for statement in statements], []
        for own, row in zip(usable, np.array(points) @ self._batch_points[: len(usable[-1])].T, strict=True):
            near = np.flatnonzero(own & (self._space.meaning(row[: len(own)]) >= _MIN_MEANING))
            if len(near) > _MAX_NEAR:
                near = near[np.argpartition(-row[near], _MAX_NEAR)[:_MAX_NEAR]]
            found.append(near[np.argsort(-row[near])])
        return found

    def in_batch(self, statement: Statement, near: Seqs) -> list[Statement]:
        """Return candidates from before `statement` in the batch. `near` is its result of `near_in_batch`."""
        usable = self._usable(statement)
        size = len(usable)
        postings = (self._postings.get(word, _NONE) for word in statement.words)
        by_words = _rank_by_words([own[: own.searchsorted(size)] for own in postings], size)
        rankings = (map(self.batch.__getitem__, ranked[usable[ranked]][:_MAX_EXAMINED]) for ranked in (by_words, near))
        return [other for ranked in rankings for other in self._distinct(statement, ranked)]

    def in_store(self, search: Search, statement: Statement) -> list[Statement]:
        """Return candidates from the stored records that `search` selects, up to `statement` if it is one."""
        self._stored_records = search.dataset.records
        if unread := [word for word in statement.words if word not in self._stored_postings]:
            self._stored_postings |= dict.fromkeys(unread, _NONE) | keywords.records_with(search, unread)
        by_words = _rank_by_words([self._stored_postings[word] for word in statement.words], search.dataset.records)
        found = self._load_best(search, statement, by_words)
        if self._space and search.dataset.vectors and (point := self._point(statement)) is not None:
            found += self._by_vector(search, statement, self._space.query(point))
            self._load_vectors(search, found)
        return found

    def statement_of(self, stored: Stored) -> Statement:
        """Return the one `Statement` that stands for the record `stored` throughout the batch."""
        if stored.seq not in self._stored:
            self._stored[stored.seq] = Statement.of_stored(stored)
        return self._stored[stored.seq]

    def _usable(self, statement: Statement) -> NDArray[np.bool_]:
        """Return, for each position before `statement`, whether it is current and could be about the same person."""
        size = self._positions.get(statement, len(self.batch))
        if statement.person:
            return np.asarray(self._is_current[:size] & (self._speakers[:size] == hash(statement.person)))
        return self._is_current[:size]

    def _by_vector(self, search: Search, statement: Statement, query: Vector) -> list[Statement]:
        """Return the candidates nearest to `query`. A search under the filter is slow, so it is a second resort."""
        index = search.vector_index
        ranked = index.nearest(replace(search, selection=UNRESTRICTED), query, _UNFILTERED)
        found = self._load_best(search, statement, np.array(ranked, np.int64))
        if len(found) < _CANDIDATES and len(ranked) == _UNFILTERED:
            last = replace(statement, vector=index.first_windows(search, ranked[-1:]).get(ranked[-1]))
            if self._meaning(statement, last) >= _MIN_MEANING:
                ranked = index.nearest(search, query, _UNFILTERED)
                return self._load_best(search, statement, np.array(ranked, np.int64))
        return found

    def _load_best(self, search: Search, statement: Statement, ranked: Seqs) -> list[Statement]:
        """Load the first few of `ranked` that pass the search's filter, can be compared, and differ in their text."""
        ranked, size = ranked[ranked < statement.seq] if statement.seq else ranked, _CANDIDATES
        while True:
            seqs = search.first_selected(ranked, size)
            if unknown := [seq for seq in seqs if seq not in self._stored]:
                for stored in records.with_seqs(search.tx, search.dataset, UNRESTRICTED, unknown):
                    self.statement_of(stored)
            best = self._distinct(statement, (self._stored[seq] for seq in seqs if seq in self._stored))
            if len(best) == _CANDIDATES or len(seqs) < size or size >= _MAX_EXAMINED:
                return best
            size *= 4

    def _load_vectors(self, search: Search, statements: Iterable[Statement]) -> None:
        lacking = {statement.seq: statement for statement in statements if statement.seq and statement.vector is None}
        for seq, vector in search.vector_index.first_windows(search, list(lacking)).items():
            lacking[seq].vector = vector

    def _distinct(self, statement: Statement, ranked: Iterable[Statement]) -> list[Statement]:
        by_text: dict[str, Statement] = {}
        for other in ranked:
            if other.record.text not in by_text and self._is_eligible(statement, other):
                by_text[other.record.text] = other
                if len(by_text) == _CANDIDATES:
                    break
        return list(by_text.values())

    def _is_eligible(self, statement: Statement, other: Statement) -> bool:
        if other in self._ended or other.seq in statement.replaces or other.peers != statement.peers:
            return False
        if statement.peers.are_passages:
            return other.record.source != statement.record.source
        is_sibling = statement.source is not None and other.source is statement.source
        is_personal = statement.person or other.person
        return other.is_comparable and not (
            is_sibling or (is_personal and about_different_people(statement.record, other.record))
        )

    def _point(self, statement: Statement) -> Vector | None:
        if self._space and statement.vector is not None and statement not in self._points:
            self._points[statement] = self._space.point(statement.vector)
        return self._points.get(statement)

    def _meaning(self, statement: Statement, other: Statement) -> float:
        """Return how near two statements' vectors are. If either has none, return enough that shared words decide."""
        ours, theirs = self._point(statement), self._point(other)
        if self._space is None or ours is None or theirs is None:
            return _MIN_MEANING
        return float(self._space.meaning(ours @ theirs))

    def _least_closeness(self, statement: Statement) -> float:
        if says_i_or_we(statement.record.text):  # "I moved to Leeds" shares no word with the fact that it updates.
            return _MIN_CLOSENESS
        size = statement.seq or self._stored_records + self._positions[statement]
        return _MIN_CLOSENESS + min(_RISE * math.log(max(size / _SMALL_STORE, 1)), _MAX_RISE)

    def _closeness(self, statement: Statement, other: Statement) -> float:
        """Return the sum of how near two statements are in meaning, in their words, and in their opening words."""
        ours, theirs = statement.words, other.words
        shared, opening = set(ours).intersection(theirs), sum(takewhile(bool, map(eq, ours, theirs)))
        rarest = min((self._frequency(word, statement) for word in shared), default=np.inf)
        by_words = 2 * (len(shared) + opening) / (len(ours) + len(theirs) or 1) + _RARE_WORD_WEIGHT / rarest
        return self._meaning(statement, other) + by_words

    def _frequency(self, word: int, statement: Statement) -> int:
        """Return how many records have `word` by the time that `statement` is written, or 1 if none does."""
        stored = self._stored_postings.get(word, _NONE)
        if statement.seq:
            return int(stored.searchsorted(statement.seq)) or 1
        return len(stored) + int(self._postings.get(word, _NONE).searchsorted(self._positions[statement])) or 1


def _rank_by_words(postings: Sequence[Seqs], total: int) -> Seqs:
    """Rank records by the share of a fact's words that they have, weighted by rarity, and by its opening words.

    `postings` lists the records that have each of the fact's words, in order, out of `total`. Ties go to the newer.
    """
    if not (used := [own for own in postings if len(own)]):
        return _NONE
    rare = [own for own in sorted(used, key=len)[:_RARE_WORDS] if len(own) <= _MAX_FREQUENCY]
    found = np.sort(np.concatenate([*rare, min(used[:2], key=len)]), kind="stable")
    found = found[np.diff(found, prepend=-1) > 0]  # Several times faster than `np.unique` on sorted runs.
    has = np.zeros((len(postings), len(found)), bool)
    for row, own in enumerate(postings):
        if len(own):
            has[row] = own.take(own.searchsorted(found), mode="clip") == found
    rarity = np.log(1 + total / np.array([len(own) or 1 for own in postings]))
    scores = rarity @ has / rarity.sum() + _OPENING_WEIGHT * np.logical_and.accumulate(has).mean(axis=0)
    order = np.argsort(scores, kind="stable")[::-1]
    return np.asarray(found[order[scores[order] >= _MIN_WORD_SCORE]])
