"""One pass over the store: gather candidates, look around and beyond the best, and score them all.

Following rare entities from the best hits to records that the question does not resemble.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, chain

import numpy as np
from numpy.typing import NDArray

from reverie._recall.candidates import Flags, Floats, Gatherer, Pool
from reverie._recall.question import Question
from reverie._recall.signals import Comparison, Features, Parts, context_features, own_features
from reverie._text.terms import Sort

#: An entity in more records than this connects everything, and so says nothing.
HUB = 200
_MOST_BRIDGES = 150
#: A record with no more terms than this is one statement, so even its plain words name what it is about.
_SHORT = 24


def _as(sort: Sort, terms: NDArray[np.int64]) -> list[int]:
    return list((terms & ~3 | int(sort)).tolist())


def bridges(pool: Pool, seed: int, asked: set[int]) -> list[int]:
    """The terms that lead on from a record: its entities, both as mentions and as titles."""
    own = pool.terms_of(seed)
    sorts = own & 3
    names = own[(sorts == Sort.ENTITY) | (sorts == Sort.TITLE)][:_MOST_BRIDGES]
    words = own[sorts == Sort.WORD].tolist() if len(own) <= _SHORT else []
    return sorted({*_as(Sort.ENTITY, names), *_as(Sort.TITLE, names), *words} - asked)


def _rare_bridges(c: Comparison, seed: int) -> list[int]:
    return [term for term in bridges(c.pool, seed, c.question.terms) if 0 < c.corpus.having.get(term, 0) <= HUB]


def leads(c: Comparison, seed: int) -> dict[int, float]:
    """Weighted terms for the next record: something that the seed names, and what it leaves of the question."""
    rarity = c.corpus.rarity
    onward = {term: rarity(term) * (1.5 if term & 3 == Sort.TITLE else 0.5) for term in _rare_bridges(c, seed)}
    return onward | {word: rarity(word) for word, had in zip(c.words, c.has[seed], strict=True) if not had}


def hop_features(c: Comparison, seeds: Mapping[int, float]) -> Features:
    """`seeds` gives each starting candidate's worth, with 1 for the best."""
    pool = c.pool
    features = {f"hop.{name}": np.zeros(pool.size) for name in ("title", "entity", "completes", "repeats", "seed")}
    for seed, worth in seeds.items():
        terms = _rare_bridges(c, seed)
        sorts = np.array(terms, np.int64) & 3
        shared = (pool.counts(terms) > 0) * (c.corpus.rarities(terms) / c.corpus.rarest)
        shared[seed] = 0
        title = shared[:, sorts == Sort.TITLE].max(axis=1, initial=0)
        entity = (shared * np.where(sorts == Sort.WORD, 0.8, 1))[:, sorts != Sort.TITLE].max(axis=1, initial=0) ** 2
        link, left = np.maximum(title, entity), c.shares * ~c.has[seed]
        found = {
            "hop.title": title,
            "hop.entity": entity,
            "hop.completes": link * (c.has @ left) / (left.sum() + 0.1),
            "hop.repeats": link * (c.has @ (c.shares - left)),
        }
        for name, values in found.items():
            features[name] = np.maximum(features[name], values * worth)
        features["hop.seed"][seed] = 1
    return features


#: With no word in common, a record is unrelated if it is less close than this, or than this share of the closest.
#: On the evaluation sets, 98% of the evidence that shares no word with its question is closer than the first.
_RELATED_CLOSENESS, _RELATED_SHARE = 0.38, 0.45
#: About one unrelated short fact in a hundred is closer than this.
_LOOSE_CLOSENESS = 0.57
#: A record is also related if its neighbours, a hop or its speaker add this much to its score.
_RELATED_SUPPORT = 1.0
_SUPPORTS = {"neighbours", "hop", "speaker", "summary"}


@dataclass(frozen=True, slots=True)
class Effort:
    """How many records to take from each dataset by each means, and how far to follow entities."""

    candidates: int
    neighboured: int
    seeds: int
    hops: int


#: On the evaluation sets, 50 candidates with 16 neighboured found no more than this, and took longer.
FAST = Effort(candidates=32, neighboured=12, seeds=3, hops=1)
DEEP = Effort(candidates=150, neighboured=32, seeds=3, hops=2)
_PER_SEED = 20


@dataclass(frozen=True)
class Evidence:
    """Every candidate's features, and what they come to under some weights."""

    comparison: Comparison
    features: Features
    weights: Mapping[str, float]

    @cached_property
    def parts(self) -> Parts:
        """What each signal adds to each candidate's score."""
        signals, names, starts = _by_signal(tuple(self.features))
        weights = np.array([self.weights.get(name, 0) for name in names], np.float64)[:, None]
        table = np.add.reduceat(weights * np.array([self.features[name] for name in names]), starts)
        if "hop" in signals and (hop := table[signals.index("hop")]).any():
            unhopped = table[[signal != "hop" for signal in signals]].sum(axis=0)
            best = int(unhopped.argmax())
            # A record reached from the best hit stays behind that hit.
            room = unhopped[best] + hop[best] - unhopped
            np.minimum(hop, room - 1e-3 * (np.arange(len(room)) != best), out=hop)
        return Parts(signals, table)

    @cached_property
    def scores(self) -> Floats:
        return self.parts.total()

    @cached_property
    def related(self) -> Flags:
        """Which candidates have anything to do with the question."""
        c = self.comparison
        least = max(_RELATED_CLOSENESS, _RELATED_SHARE * c.closeness.max())
        related = (c.coverage > 0) | (c.pool.closeness > least)
        related &= bool(c.question.words)
        related |= c.pool.having(c.question.days or c.question.months) > 0
        if related.any():
            related |= self.parts.most_of(_SUPPORTS) > _RELATED_SUPPORT
        return np.asarray(related)

    @cached_property
    def only_resembles(self) -> Flags:
        """Which candidates have nothing but a loose closeness to tie them to the question, the closest aside."""
        c = self.comparison
        alone = (c.coverage == 0) & (c.pool.having(c.question.months) == 0) & (self.features["hop.completes"] == 0)
        alone &= c.closeness < min(_LOOSE_CLOSENESS, c.closeness.max())
        return np.asarray(alone & (self.parts.most_of(_SUPPORTS - {"hop"}) <= _RELATED_SUPPORT))


@cache
def _by_signal(features: tuple[str, ...]) -> tuple[tuple[str, ...], list[str], list[int]]:
    """The signals, their features with each signal's together, and where each signal's start."""
    groups: dict[str, list[str]] = {}
    for name in features:
        groups.setdefault(name.partition(".")[0], []).append(name)
    return tuple(groups), [*chain(*groups.values())], [0, *accumulate(map(len, groups.values()))][:-1]


def _best(scores: Floats, count: int) -> list[int]:
    return list((-scores).argsort(kind="stable")[:count].tolist())


def _seeds(evidence: Evidence, count: int) -> dict[int, float]:
    """The best hits and their worth. A chat turn is none: it is continued by its neighbours, not by its names."""
    scores, pool = evidence.scores, evidence.comparison.pool
    best = [index for index in _best(scores, count) if not pool.is_message[index] and evidence.related[index]]
    return {index: float(np.exp((scores[index] - scores.max()) / 2)) for index in best}


def search(
    gatherer: Gatherer, question: Question, effort: Effort, limit: int, weights: Mapping[str, float]
) -> Evidence | None:
    """None if the selection has no candidate at all."""
    corpus, count = gatherer.corpus, max(effort.candidates, limit)
    gatherer.look_up(question.terms)
    # Entities, titles and dates mostly repeat what the words say, so they count for half.
    wanted = {term: corpus.rarity(term) / 2 for term in question.terms if term in corpus.having}
    gatherer.by_terms(wanted | {word: corpus.rarity(word) for word in question.words}, count)
    gatherer.by_meaning(count)
    if not gatherer.load():
        return None
    c = Comparison(question, gatherer.pool(), corpus)
    evidence = Evidence(c, own_features(c), weights)
    gatherer.beside(c.pool, list({*_best(evidence.scores, effort.neighboured), *_best(c.direct, effort.neighboured)}))

    seeds: dict[int, float] = {}
    for hop in range(effort.hops):
        fresh = {
            seed: worth / 2**hop for seed, worth in _seeds(evidence, effort.seeds + hop).items() if seed not in seeds
        }
        if hop and not fresh:
            break
        seeds |= fresh
        gatherer.look_up(term for seed in fresh for term in bridges(c.pool, seed, question.terms))
        for seed in fresh:
            gatherer.by_terms(leads(c, seed), _PER_SEED)
        if gatherer.load():
            c = Comparison(question, gatherer.pool(), corpus)
        evidence = Evidence(c, own_features(c) | context_features(c) | hop_features(c, seeds), weights)
    return evidence


def baseline(gatherer: Gatherer, question: Question, limit: int, signal: str) -> Evidence | None:
    """A ranking by "keywords" or by "meaning" alone."""
    corpus = gatherer.corpus
    if signal == "keywords":
        gatherer.look_up(question.words)
        gatherer.by_terms({word: corpus.rarity(word) for word in question.words}, max(limit, DEEP.candidates))
    else:
        gatherer.by_meaning(limit)
    if not gatherer.load():
        return None
    c = Comparison(question, gatherer.pool(), corpus, by_speaker=False)
    return Evidence(c, {signal: c.bm25 if signal == "keywords" else c.closeness}, {signal: 1.0})
