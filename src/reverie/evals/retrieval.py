"""Recall@k of Reverie's ranking, beside keywords alone and vectors alone."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, get_args

from reverie import Found, InvalidInput, Memory, ModelError, ReverieWarning
from reverie.evals.loading import Loaded, loaded
from reverie.evals.sets import Question, Store

Method = Literal["hybrid", "keywords", "vectors"]
METHODS: tuple[Method, ...] = get_args(Method)

#: For each method and each k, the share of the evidence that was in the first k results.
Recall = dict[Method, dict[int, float]]


@dataclass(frozen=True, slots=True)
class Score:
    """Mean recall over some questions."""

    questions: int
    recall: Recall


@dataclass(frozen=True, slots=True)
class Report:
    """`unanswerable` counts the questions with no evidence, which are in no score."""

    stores: int
    items: int
    unanswerable: int
    overall: Score
    groups: dict[str, Score]


def steps(store: Store) -> int:
    """What `evaluate` advances by over this store: one for each item and each question."""
    return len(store.items) + len(store.questions)


def evaluate(
    memory: Memory,
    stores: Iterable[Store],
    *,
    cutoffs: Sequence[int] = (5, 10),
    advance: Callable[[int], object] = lambda _: None,
) -> Report:
    """Score each store in a dataset of its own, which is erased afterwards."""
    if not cutoffs or min(cutoffs) < 1:
        raise InvalidInput("cutoffs must hold at least one k, and each must be 1 or more")
    groups: dict[str, list[Recall]] = defaultdict(list)
    count = items = unanswerable = 0
    for store in stores:
        count += 1
        items += len(store.items)
        with loaded(memory, store, advance=advance) as written:
            for question in store.questions:
                if question.evidence:
                    groups[question.group].append(_ask(written, question, cutoffs))
                else:
                    unanswerable += 1
                advance(1)
    if not groups:
        raise InvalidInput("the set has no question with evidence, so there is nothing to score")
    overall = _mean([recall for group in groups.values() for recall in group], cutoffs)
    return Report(count, items, unanswerable, overall, {name: _mean(groups[name], cutoffs) for name in sorted(groups)})


def _ask(store: Loaded, question: Question, cutoffs: Sequence[int]) -> Recall:
    recall: Recall = {}
    for method in METHODS:
        found = _recall(store.memory, question, max(cutoffs), method)
        recall[method] = {
            k: len(question.evidence & store.items_in(found[:k])) / len(question.evidence) for k in cutoffs
        }
    return recall


def _recall(memory: Memory, question: Question, limit: int, method: Method) -> Found:
    # Recall falls back on keywords if the model fails, and that must not be scored as the real thing.
    with warnings.catch_warnings(action="error", category=ReverieWarning):
        try:
            return memory.recall(question.text, now=question.at, limit=limit, method=method)
        except ReverieWarning as warning:
            raise ModelError(f"nothing was scored, because recall is not working in full: {warning}") from warning


def _mean(recalls: list[Recall], cutoffs: Sequence[int]) -> Score:
    means = {method: {k: fmean(recall[method][k] for recall in recalls) for k in cutoffs} for method in METHODS}
    return Score(len(recalls), means)
