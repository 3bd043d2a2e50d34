"""What speaks for each candidate. Every feature is a pure function of the question and the pool.

A feature is named `signal.detail`, and `match.reasons` sums them by signal.

Candidates' scores, kept apart by the signal that gave them.
"""

from collections.abc import Sequence, Set
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from reverie._recall.candidates import Corpus, Floats, Pool
from reverie._recall.question import Question
from reverie._store.backend import DAY, EPOCH_DAY
from reverie._store.keywords import saturation
from reverie._text.terms import ASKS, DATED, ONLY_ASKS, Sort, terms

Features = dict[str, Floats]

#: A pool of no more than this is most of a small store, and its middle says nothing of what is usual.
_SMALL_POOL = 20
#: A question with more terms than this tells something too.
_BARE_QUESTION = 14


@lru_cache(maxsize=1024)
def name_terms(speaker: str) -> frozenset[int]:
    return frozenset(terms(speaker))


class Comparison:
    """A question held against a pool."""

    def __init__(self, question: Question, pool: Pool, corpus: Corpus, *, by_speaker: bool = True) -> None:
        self.question, self.pool, self.corpus = question, pool, corpus
        asked = set(question.words if by_speaker else ())
        self.speakers = {name for name in set(pool.speakers) if name and name_terms(name) & asked}
        # A speaker's name says who to listen to. As a keyword it would match every greeting.
        self.names = [word for word in question.words if any(word in name_terms(name) for name in self.speakers)]
        self.words = [word for word in question.words if word not in self.names] or question.words
        pool.count([*question.terms, ASKS, ONLY_ASKS, DATED])
        counts = pool.counts(self.words)
        self.has = counts > 0
        # A word that no candidate has counts as unknown, even if a record that the filters left out has it.
        rarity = np.where(self.has.any(axis=0), corpus.rarities(self.words), corpus.unknown)
        #: Each word's share of the question.
        self.shares = rarity / (rarity.sum() or 1)
        self.bm25 = saturation(counts, pool.lengths[:, None] / corpus.average_length) @ self.shares
        self.coverage = self.has @ self.shares
        known = pool.closeness[~np.isnan(pool.closeness)]
        self.usual_closeness = middle(known) if len(known) else 0.0
        self.closeness = np.where(np.isnan(pool.closeness), self.usual_closeness, pool.closeness)

    @cached_property
    def direct(self) -> Floats:
        """How well each matches by itself, from 0 for the middle of the pool to 1 for the best."""
        own = self.closeness + self.bm25
        usual = middle(own) if self.pool.size > _SMALL_POOL else min(own.min(), own.max() - 0.5)
        return np.asarray(np.maximum(own - usual, 0) / max(own.max() - usual, 0.2))


def middle(values: Floats) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def own_features(c: Comparison) -> Features:
    """What a record has going for it by itself."""
    question, pool = c.question, c.pool
    asks, only_asks, dated = pool.counts([ASKS, ONLY_ASKS, DATED]).T * pool.is_message
    # A word that most of the pool has cannot tell its members apart, however rare it is in the dataset.
    crowding = np.maximum(c.has[~pool.by_assistant].sum(axis=0), 1)
    return {
        "meaning.closeness": c.closeness,
        "keywords.bm25": c.bm25 / max(c.bm25.max(), 0.1),
        "keywords.telling": c.has @ (c.shares / np.sqrt(crowding)),
        "identifier.exact": c.pool.having(question.identifiers),
        "speaker.named": _of_speakers(c, c.names),
        # "What did Ana tell Ben?" is about Ana's words.
        "speaker.first": _of_speakers(c, c.names[:1]),
        "speaker.assistant": pool.by_assistant * float(not question.asks_assistant),
        "date.day": c.pool.having(question.days),
        "date.month": c.pool.having(question.months),
        "date.said": _said_around(question, pool),
        "date.answers_when": dated * question.asks_when,
        "summary.suits": pool.is_summary * (1.0 if question.is_broad else -1.0),
        "manner.asks": asks,
        "manner.only_asks": only_asks * (pool.lengths <= _BARE_QUESTION),
        "manner.opens": (pool.turns == 1) * pool.is_message * 1.0,
    }


def _of_speakers(c: Comparison, names: list[int]) -> Floats:
    """1 for what those with these names said, and for what names them and has no speaker."""
    if not names:
        return np.zeros(c.pool.size)
    speakers = {speaker for speaker in c.speakers if not name_terms(speaker).isdisjoint(names)}
    return c.pool.said_by(speakers) + c.pool.said_by({None}) * c.pool.having(names)


def _said_around(question: Question, pool: Pool) -> Floats:
    """People tell of a thing in the week or so after it, and seldom long before."""
    nearness = np.zeros(pool.size)
    for period in question.periods:
        said = pool.at // DAY + EPOCH_DAY
        distance = np.maximum(said - period.last, 0) / 7 + np.maximum(period.first - said, 0) / 2
        nearness = np.maximum(nearness, np.exp(-distance))
    return nearness


def context_features(c: Comparison) -> Features:
    """What the records around it add. An index of -1, for a missing neighbour, reads the zeros appended here."""
    pool = c.pool
    before, after, earlier = pool.beside(-1, 1, -2)
    direct = np.append(c.direct, 0)
    has = np.vstack([c.has, np.zeros(len(c.words), np.bool_)])
    person = np.append(pool.is_message & ~pool.by_assistant, False)
    question = np.append(pool.counts([ASKS])[:, 0] * np.maximum(c.closeness - c.usual_closeness, 0), 0)
    in_thread = np.zeros_like(c.has)
    holders, words = np.nonzero(c.has)
    in_thread[pool.threads[holders], words] = True
    return {
        "neighbours.replies": direct[before] * person[before] * person[:-1],
        "neighbours.answers": question[before],
        "neighbours.after": direct[after],
        "neighbours.earlier": direct[earlier],
        "neighbours.words": ((has[before] | has[earlier]) & ~c.has) @ c.shares,
        "thread.words": (in_thread[pool.threads] & ~c.has) @ c.shares,
        "manner.introduces": _introduces(pool) * pool.is_message,
    }


def _introduces(pool: Pool) -> Floats:
    """The share of a record's terms that it is the first in the pool to use. Later mentions tend to be echoes."""
    spoken = pool.term_ids & 3 <= Sort.ENTITY
    owners = pool.owners[spoken]
    written = np.lexsort((pool.seqs, pool.places))
    uses = np.sort(pool.term_ids[spoken] << 20 | np.argsort(written)[owners])
    same = uses[1:] >> 20 == uses[:-1] >> 20
    first_of_several = uses[:-1][same & ~np.append(False, same[:-1])[: len(same)]]
    introduced = np.bincount(written[first_of_several & (2**20 - 1)], minlength=pool.size)
    return np.asarray(introduced / (np.bincount(owners, minlength=pool.size) + 5))


class Parts(NamedTuple):
    """`table` has a row for each signal and a column for each candidate."""

    signals: tuple[str, ...]
    table: Floats

    def total(self) -> Floats:
        return np.asarray(self.table.sum(axis=0))

    def most_of(self, signals: Set[str]) -> Floats:
        """The most that any one of these signals adds."""
        return np.asarray(self.table[[signal in signals for signal in self.signals]].max(axis=0, initial=0))

    def times(self, factor: float) -> Self:
        return self._replace(table=self.table * factor)

    def plus(self, **more: Floats) -> Self:
        return self._replace(signals=(*self.signals, *more), table=np.concatenate([self.table, [*more.values()]]))

    def reasons(self, candidates: Sequence[int]) -> list[dict[str, float]]:
        """For each of these, the signals that added anything."""
        columns = self.table[:, candidates].T.tolist()
        return [{name: part for name, part in zip(self.signals, own, strict=True) if part} for own in columns]
