"""Recall@k of Reverie's ranking, beside keywords alone and vectors alone."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from statistics import fmean, median
from time import perf_counter
from typing import Literal, get_args

from reverie import Found, InvalidInput, Memory
from reverie.evals._figures import auroc, calibration_error
from reverie.evals._setup import Loaded, loaded, patiently
from reverie.evals.answers import Answers, Judge
from reverie.evals.sets import Question, Store

Method = Literal["hybrid", "keywords", "vectors"]
METHODS: tuple[Method, ...] = get_args(Method)
Depth = Literal["fast", "auto", "deep"]

#: A question that has nothing to do with the store should get less confidence than this.
DOUBT = 0.3

#: For each method and each k, the share of the evidence that was in the first k results.
Recall = dict[Method, dict[int, float]]


@dataclass(frozen=True, slots=True)
class Score:
    """Mean recall over some questions."""

    questions: int
    recall: Recall


@dataclass(frozen=True, slots=True)
class Report:
    """`unanswerable` counts the questions with no evidence, which are in no score and are misses for confidence."""

    stores: int
    items: int
    unanswerable: int
    overall: Score
    groups: dict[str, Score]
    calibration_error: float
    #: None unless there were both hits and misses.
    auroc: float | None
    median_ms: float
    foreign_questions: int
    #: The share of them that got a confidence under `DOUBT`.
    foreign_doubted: float | None
    #: None unless answers were asked for.
    answers: Answers | None


def steps(store: Store) -> int:
    """What `evaluate` advances by over this store: one for each item and each question."""
    return len(store.items) + len(store.questions)


def evaluate(
    memory: Memory,
    stores: Iterable[Store],
    *,
    cutoffs: Sequence[int] = (5, 10),
    k: int | None = None,
    depth: Depth = "auto",
    foreign: Sequence[Question] = (),
    answers: bool = False,
    advance: Callable[[int], object] = lambda _: None,
) -> Report:
    """Score each store in a dataset of its own, which is erased afterwards.

    Confidence is judged on the first `k` results, by default the largest cutoff. Each store is also asked as many of
    the `foreign` questions as it has of its own, taken in turn. With `answers`, the LLM answers and is judged.
    """
    if not cutoffs or min(cutoffs) < 1 or (k is not None and k < 1):
        raise InvalidInput("cutoffs must hold at least one k, and each must be 1 or more")
    trial, strangers = _Trial(cutoffs, k or max(cutoffs), depth), cycle(foreign)
    judge = Judge(memory) if answers else None
    count = items = 0
    for store in stores:
        count += 1
        items += len(store.items)
        with loaded(memory, store, advance=advance) as written:
            for question in store.questions:
                trial.ask(written, question)
                if foreign:
                    trial.ask_foreign(written, next(strangers))
                if judge:
                    judge.ask(written.memory, question, k or max(cutoffs), depth)
                advance(1)
    return trial.report(count, items, judge.report() if judge else None)


class _Trial:
    """Asks questions and keeps what came of them."""

    def __init__(self, cutoffs: Sequence[int], k: int, depth: Depth) -> None:
        self._cutoffs, self._k, self._depth = cutoffs, k, depth
        self._groups: dict[str, list[Recall]] = defaultdict(list)
        self._outcomes: list[tuple[float, bool]] = []
        self._seconds: list[float] = []
        self._foreign: list[float] = []

    def ask(self, store: Loaded, question: Question) -> None:
        started = perf_counter()
        judged = self._recall(store, question, self._k)
        self._seconds.append(perf_counter() - started)
        self._outcomes.append((judged.confidence, bool(question.evidence & store.items_in(judged))))
        if not question.evidence:
            return
        recall: Recall = {}
        limit = max(self._cutoffs)
        for method in METHODS:
            found = judged if (method, limit) == ("hybrid", self._k) else self._recall(store, question, limit, method)
            recall[method] = {
                k: len(question.evidence & store.items_in(judged if (method, k) == ("hybrid", self._k) else found[:k]))
                / len(question.evidence)
                for k in self._cutoffs
            }
        self._groups[question.group].append(recall)

    def ask_foreign(self, store: Loaded, question: Question) -> None:
        self._foreign.append(self._recall(store, question, self._k).confidence)

    def _recall(self, store: Loaded, question: Question, limit: int, method: Method = "hybrid") -> Found:
        return patiently(
            lambda: store.memory.recall(question.text, now=question.at, limit=limit, method=method, depth=self._depth)
        )

    def report(self, stores: int, items: int, answers: Answers | None) -> Report:
        if not self._groups:
            raise InvalidInput("the set has no question with evidence, so there is nothing to score")
        scored = [recall for group in self._groups.values() for recall in group]
        return Report(
            stores=stores,
            items=items,
            unanswerable=len(self._outcomes) - len(scored),
            overall=_mean(scored, self._cutoffs),
            groups={name: _mean(self._groups[name], self._cutoffs) for name in sorted(self._groups)},
            calibration_error=calibration_error(self._outcomes),
            auroc=auroc(self._outcomes),
            median_ms=1000 * median(self._seconds),
            foreign_questions=len(self._foreign),
            foreign_doubted=fmean(confidence < DOUBT for confidence in self._foreign) if self._foreign else None,
            answers=answers,
        )


def _mean(recalls: list[Recall], cutoffs: Sequence[int]) -> Score:
    means = {method: {k: fmean(recall[method][k] for recall in recalls) for k in cutoffs} for method in METHODS}
    return Score(len(recalls), means)
