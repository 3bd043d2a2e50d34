"""How likely it is that a recall found the answer, and which parts of the question nothing supports."""

import math
from collections.abc import Mapping

import numpy as np

from reverie._recall.candidates import Pool
from reverie._recall.question import Question
from reverie._recall.signals import ScoredPool, Weights
from reverie._text.terms import day_terms, month_terms, terms, token_terms, tokens

#: From this confidence, a plain word that no candidate has is assumed to be matched by meaning, and is not a gap.
_NO_WORD_GAPS_CONFIDENCE = 0.97
#: The more records, the likelier a chance resemblance. The weights were fitted on stores of up to this size.
_LARGEST_FITTED_STORE = 3_000
#: Scales the confidence when no entity in the question is known. The evaluation sets have too few such cases to fit it.
_ALL_ENTITIES_UNKNOWN = 0.4
_QUESTION_FILLER = terms(
    "many much long often kind type sort thing tell know remember recall please say said name happen go went"
)


def estimate(scored: ScoredPool, limit: int, weights: Weights) -> float:
    """Return the probability that memory holds the answer and that it is among the top `limit` results."""
    if not scored.is_related.any():
        return 0.0
    inputs = model_inputs(scored, limit)
    penalty = _ALL_ENTITIES_UNKNOWN if inputs["unknown_entities"] == 1 else 1
    return _logistic(weights.on_topic, inputs) * _logistic(weights.found, inputs) * penalty


def _logistic(weights: Mapping[str, float], inputs: Mapping[str, float]) -> float:
    return 0.5 + 0.5 * math.tanh(sum(weight * inputs[name] for name, weight in weights.items()) / 2)


def model_inputs(scored: ScoredPool, limit: int) -> dict[str, float]:
    """Return the features from which a recall's confidence is estimated. They ignore recency, importance and votes."""
    c, scores = scored.comparison, scored.totals
    order = np.argsort(-scores, kind="stable")
    top, shown = order[:5], order[:limit]
    softmax = np.exp(scores - scores.max())
    softmax /= softmax.sum()
    entities = list(c.question.entities.values())
    unknown = sum(not _occur_together(c.pool, list(terms(name))) for name in entities)
    # With no vectors, the words have to stand in for the meaning.
    closeness = 0.4 + 0.6 * c.coverage if np.isnan(c.pool.closeness).all() else np.minimum(c.closeness, 1.3)
    coverage, known = c.coverage, float(c.has.any(axis=0) @ c.shares)
    has_entity = c.pool.has_any([*c.question.entities, *c.question.titles])
    has_date = c.pool.has_any(c.question.days or c.question.months)
    if has_date.any():  # The right date is as good a match as the right words, if the rest of the question fits.
        vague = _QUESTION_FILLER.keys() | {term for period in c.question.periods for term in terms(period.words)}
        rest = c.shares * [word not in vague for word in c.words]
        by_date = has_date * (c.has @ rest / rest.sum() if rest.any() else 1)
        closeness, coverage = np.maximum(closeness, 0.9 * by_date), np.maximum(coverage, by_date)
        known, has_entity = max(known, by_date.max()), np.maximum(has_entity, by_date)
    return {
        "constant": 1.0,
        "closeness": float(closeness[top].max()),
        "close_and_covering": float((closeness * coverage)[top].max()),
        "rare_words": math.log1p((c.has[top] @ c.corpus.rarities(c.words)).max() / c.corpus.rarity_of_unique_term),
        "known_words": known,
        "known_entity": float(has_entity[top].max()),
        "unknown_entities": unknown / max(len(entities), 1),
        "unknown_date": float(bool(c.question.periods) and not c.pool.has_any(c.question.months).any()),
        "names_a_speaker": float(bool(c.speakers)),
        "size": math.log10(min(c.corpus.records, _LARGEST_FITTED_STORE)),
        "chat": float(c.pool.is_message[top].mean()),
        "shown_belief": float(softmax[shown].sum()),
    }


def from_reranker(best_logit: float) -> float:
    """Convert the reranker's highest score into a lower bound for the recall's confidence."""
    return 0.4 + 0.4 * math.tanh((best_logit + 1.5) / 2)


def find_gaps(question: Question, pool: Pool | None, confidence: float) -> list[str]:
    """Return the dates, entities and words of `question` that no candidate has.

    The dataset's term counts are not used, since they could reveal records that the caller may not read.
    """
    gaps, covered = [], set(_QUESTION_FILLER)
    for period in question.periods:
        covered.update(terms(period.words))
        if not (pool and pool.present(day_terms(period) or month_terms(period))):
            gaps.append(period.words)
    for name in question.entities.values():
        if not covered.issuperset(name_terms := terms(name)):
            covered.update(name_terms)
            if not (pool and _occur_together(pool, list(name_terms))):
                gaps.append(name)
    if confidence < _NO_WORD_GAPS_CONFIDENCE:
        present = set(pool.present(question.words) if pool else ())
        for word in tokens(question.text):
            word_terms = set(token_terms(word)).intersection(question.words)
            if word_terms - covered and not word_terms & present:
                gaps.append(word)
    return list(dict.fromkeys(gaps))


def _occur_together(pool: Pool, wanted: list[int]) -> bool:
    """Return whether one candidate has all of the `wanted` terms."""
    return bool(pool.present(wanted) == wanted and (len(wanted) == 1 or pool.counts(wanted).all(axis=1).any()))
