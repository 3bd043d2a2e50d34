"""How likely it is that the results hold what was asked for, and which parts of the question nothing supports."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from reverie._recall.question import Question
from reverie._recall.rank import Weights
from reverie._recall.search import Evidence
from reverie._text.terms import day_terms, month_terms, terms, token_terms, tokens

#: Above this, plain words that nothing repeats are taken to have been matched by their meaning.
_SURE = 0.97
#: The more records, the likelier a chance resemblance. The fit has seen no larger store than this.
_LARGEST_FITTED = 3_000
#: A question about things that are all unknown can still resemble one about others. The sets have too few to fit this.
_ALL_NAMES_UNKNOWN = 0.4
_ASKING_WORDS = terms(
    "many much long often kind type sort thing tell know remember recall please say said name happen go went"
)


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
    coverage, known = c.coverage, float(c.has.any(axis=0) @ c.shares)
    anchored = c.pool.having([*c.question.entities, *c.question.titles])
    dated = c.pool.having(c.question.days or c.question.months)
    if dated.any():  # The right date is as good a match as the right words, if the rest of the question fits.
        vague = _ASKING_WORDS.keys() | {term for period in c.question.periods for term in terms(period.words)}
        rest = c.shares * [word not in vague for word in c.words]
        by_date = dated * (c.has @ rest / rest.sum() if rest.any() else 1)
        closeness, coverage = np.maximum(closeness, 0.9 * by_date), np.maximum(coverage, by_date)
        known, anchored = max(known, by_date.max()), np.maximum(anchored, by_date)
    return {
        "constant": 1.0,
        "closeness": float(closeness[top].max()),
        "close_and_covering": float((closeness * coverage)[top].max()),
        "rare_words": math.log1p((c.has[top] @ c.corpus.rarities(c.words)).max() / c.corpus.rarest),
        "known_words": known,
        "known_entity": float(anchored[top].max()),
        "unknown_entities": unsupported / max(len(entities), 1),
        "unknown_date": float(bool(c.question.periods) and not c.pool.having(c.question.months).any()),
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
    named_in_vain = _ALL_NAMES_UNKNOWN if found["unknown_entities"] == 1 else 1
    return probability(weights.on_topic, found) * probability(weights.found, found) * named_in_vain


def vouched(verdict: float) -> float:
    """The least confidence that a cross-encoder's best verdict warrants. It can tell a loose rewording."""
    return 0.4 + 0.4 * math.tanh((verdict + 1.5) / 2)


def _supported(evidence: Evidence | None, wanted: list[int], *, by_any: bool = False) -> bool:
    if evidence is None:
        return False
    pool = evidence.comparison.pool
    held = pool.held(wanted)
    return bool(held if by_any else held == wanted and (len(held) == 1 or pool.counts(held).all(axis=1).any()))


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
