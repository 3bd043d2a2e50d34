"""How likely it is that the results hold what was asked for, and which parts of the question nothing supports."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from reverie.recall.question import Question
from reverie.recall.searching import Evidence
from reverie.recall.weights import Weights
from reverie.text.terms import terms, token_terms, tokens
from reverie.text.traits import day_terms, month_terms

#: Above this, plain words that nothing repeats are taken to have been matched by their meaning.
_SURE = 0.9
#: The more records, the likelier a chance resemblance. The fit has seen no larger store than this.
_LARGEST_FITTED = 3_000
_ASKING_WORDS = terms("many much long often kind type sort thing tell know remember recall please say said name happen")


def clues(evidence: Evidence, limit: int) -> dict[str, float]:
    """What the confidence rests on. Recency, importance and votes are not among it."""
    c, scores = evidence.comparison, evidence.scores
    order = np.argsort(-scores, kind="stable")
    top, shown = order[:5], order[:limit]
    belief = np.exp(scores - scores.max())
    belief /= belief.sum()
    entities = list(c.question.entities.values())
    unsupported = sum(not _supported(evidence, list(terms(name))) for name in entities)
    # With no vectors, the words have to stand in for the meaning.
    closeness = 0.4 + 0.6 * c.coverage if np.isnan(c.pool.closeness).all() else np.minimum(c.closeness, 1.3)
    return {
        "constant": 1.0,
        "closeness": float(closeness[top].max()),
        "close_and_covering": float((closeness * c.coverage)[top].max()),
        "rare_words": math.log1p((c.has[top] @ c.corpus.rarities(c.words)).max() / c.corpus.rarest),
        "known_words": float(c.has.any(axis=0) @ c.shares),
        "known_entity": float(c.having([*c.question.entities, *c.question.titles])[top].max()),
        "unknown_entities": unsupported / max(len(entities), 1),
        "names_a_speaker": float(bool(c.speakers)),
        "size": math.log10(min(c.corpus.records, _LARGEST_FITTED)),
        "chat": float(c.pool.is_message[top].mean()),
        "shown_belief": float(belief[shown].sum()),
    }


def probability(weights: Mapping[str, float], clues: Mapping[str, float]) -> float:
    return 0.5 + 0.5 * math.tanh(sum(weight * clues[name] for name, weight in weights.items()) / 2)


def confidence(evidence: Evidence, limit: int, weights: Weights) -> float:
    """That the store speaks of the subject at all, and then that the right record is among those shown."""
    if not evidence.related.any():
        return 0.0
    found = clues(evidence, limit)
    return probability(weights.on_topic, found) * probability(weights.found, found)


def _supported(evidence: Evidence | None, wanted: list[int], *, by_any: bool = False) -> bool:
    if evidence is None:
        return False
    has = evidence.comparison.pool.counts(list(set(wanted))) > 0
    return bool(has.any() if by_any else has.all(axis=1).any())


def gaps(question: Question, evidence: Evidence | None, confidence: float) -> list[str]:
    """Judged by the candidates, which the caller may read, and never by the dataset's term counts."""
    return list(dict.fromkeys(_gaps(question, evidence, confidence)))


def _gaps(question: Question, evidence: Evidence | None, confidence: float) -> Iterator[str]:
    covered = set(_ASKING_WORDS)
    for period in question.periods:
        covered.update(terms(period.words))
        if not _supported(evidence, day_terms(period) or month_terms(period), by_any=True):
            yield period.words
    for name in question.entities.values():
        if not covered.issuperset(own := terms(name)):
            covered.update(own)
            if not _supported(evidence, list(own)):
                yield name
    if confidence < _SURE:
        had = set(evidence.comparison.pool.held(question.words)) if evidence else set()
        for word in tokens(question.text):
            own_words = set(token_terms(word)).intersection(question.words)
            if own_words - covered and not own_words & had:
                yield word
