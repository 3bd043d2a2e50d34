"""Following rare entities from the best hits to records that the question does not resemble."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from reverie._recall.pool import Pool
from reverie._recall.signals import Comparison, Features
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
