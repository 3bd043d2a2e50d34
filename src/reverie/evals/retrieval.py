"""Measure recall@k on a labelled set, beside keyword-only and vector-only search, and grade the LLM's answers."""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from statistics import fmean, median
from time import perf_counter
from typing import Literal, get_args

from pydantic import BaseModel

from reverie import Answer, Found, InvalidInput, Match, Memory, ModelError, ReverieWarning
from reverie.evals._figures import Share, auroc, calibration_error, mean
from reverie.evals._harness import Advance, call_with_retries, find_outage, temporary_dataset, write_items
from reverie.evals.sets import Question, Store

Method = Literal["hybrid", "keywords", "vectors"]
_METHODS: tuple[Method, ...] = get_args(Method)
Depth = Literal["fast", "auto", "deep"]

#: A foreign question, which is about a different store, should get a confidence below this.
LOW_CONFIDENCE = 0.3
#: A model that fails one question in three fails ten in a row about once in 90,000. An exhausted LLM limit always does.
_MAX_FAILURES_IN_A_ROW = 10

#: For each method and each k, the share of the evidence that was in the first k results.
Recall = dict[Method, dict[int, float]]


@dataclass(frozen=True, slots=True)
class Score:
    """The mean recall of a group of questions."""

    questions: int
    recall: Recall


@dataclass(frozen=True, slots=True)
class Answers:
    """How well the LLM answered a set's questions from memory, as graded by the same LLM."""

    llm: str
    #: Over the questions that have both evidence and a reference answer.
    correct: Share
    by_group: dict[str, Share]
    #: The questions with no evidence that were rightly answered with "not known".
    declined: Share
    #: The questions that have evidence, but no reference answer.
    unjudged: int
    #: The questions for which the LLM gave no usable answer or verdict. They count as wrong.
    failed: int


@dataclass(frozen=True, slots=True)
class Report:
    """The result of `evaluate`. docs/evaluation.md defines each field."""

    stores: int
    items: int
    #: The questions with no evidence. They are left out of recall, and are misses for `calibration_error` and `auroc`.
    unanswerable: int
    overall: Score
    groups: dict[str, Score]
    calibration_error: float
    #: None unless there were both hits and misses.
    auroc: float | None
    median_ms: float
    foreign_questions: int
    #: The share of the foreign questions that got a confidence below `LOW_CONFIDENCE`.
    foreign_doubted: float | None
    #: None unless answers were asked for.
    answers: Answers | None


def count_steps(store: Store) -> int:
    """Return the number of progress steps that `evaluate` takes for `store`: one for each item and each question."""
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
    advance: Advance = lambda _: None,
) -> Report:
    """Write each store to a temporary dataset, ask its questions, and return the scores.

    Args:
        cutoffs: The values of k to report recall at.
        k: The number of results that confidence and answers are judged on. Default: the largest cutoff.
        foreign: Questions about other stores. One of them, in turn, is asked for each of the store's own.
        answers: Also have the LLM answer each question, and grade the answer.
    """
    if not cutoffs or min(cutoffs) < 1 or (k is not None and k < 1):
        raise InvalidInput("cutoffs must hold at least one k, and each must be 1 or more")
    k = k or max(cutoffs)
    scorer, foreign_cycle = _Scorer(cutoffs, k, depth), cycle(foreign)
    judge = _Judge(memory) if answers else None
    count = items = 0
    for store in stores:
        count += 1
        items += len(store.items)
        with temporary_dataset(memory) as view:
            item_ids = write_items(view, store.items, store.place, advance)
            for question in store.questions:
                scorer.ask(view, item_ids, question)
                if foreign:
                    scorer.ask_foreign(view, next(foreign_cycle))
                if judge:
                    judge.ask(view, question, k, depth)
                advance(1)
    return scorer.report(count, items, judge.report() if judge else None)


class _Scorer:
    """Runs the recalls for questions, and collects their scores, confidences and times."""

    def __init__(self, cutoffs: Sequence[int], k: int, depth: Depth) -> None:
        self._cutoffs, self._k, self._depth = cutoffs, k, depth
        self._groups: dict[str, list[Recall]] = defaultdict(list)
        self._outcomes: list[tuple[float, bool]] = []
        self._seconds: list[float] = []
        self._foreign: list[float] = []

    def ask(self, memory: Memory, item_ids: Mapping[str, set[str]], question: Question) -> None:
        """Score `question` with each search method. `item_ids` maps each record id to the ids of its items."""

        def evidence_in(matches: Iterable[Match]) -> frozenset[str]:
            return question.evidence & {item for match in matches for item in item_ids[match.id]}

        started = perf_counter()
        timed = self._recall(memory, question, self._k)
        self._seconds.append(perf_counter() - started)
        self._outcomes.append((timed.confidence, bool(evidence_in(timed))))
        if not question.evidence:
            return
        recall: Recall = {}
        limit = max(self._cutoffs)
        for method in _METHODS:
            found = timed if (method, limit) == ("hybrid", self._k) else self._recall(memory, question, limit, method)
            first = {k: timed if (method, k) == ("hybrid", self._k) else found[:k] for k in self._cutoffs}
            recall[method] = {k: len(evidence_in(matches)) / len(question.evidence) for k, matches in first.items()}
        self._groups[question.group].append(recall)

    def ask_foreign(self, memory: Memory, question: Question) -> None:
        self._foreign.append(self._recall(memory, question, self._k).confidence)

    def _recall(self, memory: Memory, question: Question, limit: int, method: Method = "hybrid") -> Found:
        return call_with_retries(
            lambda: memory.recall(question.text, now=question.at, limit=limit, method=method, depth=self._depth)
        )

    def report(self, stores: int, items: int, answers: Answers | None) -> Report:
        if not self._groups:
            raise InvalidInput("the set has no question with evidence, so there is nothing to score")
        scored = [recall for group in self._groups.values() for recall in group]
        return Report(
            stores=stores,
            items=items,
            unanswerable=len(self._outcomes) - len(scored),
            overall=_mean_score(scored, self._cutoffs),
            groups={name: _mean_score(self._groups[name], self._cutoffs) for name in sorted(self._groups)},
            calibration_error=calibration_error(self._outcomes),
            auroc=auroc(self._outcomes),
            median_ms=1000 * median(self._seconds),
            foreign_questions=len(self._foreign),
            foreign_doubted=mean([confidence < LOW_CONFIDENCE for confidence in self._foreign]),
            answers=answers,
        )


def _mean_score(recalls: list[Recall], cutoffs: Sequence[int]) -> Score:
    means = {method: {k: fmean(recall[method][k] for recall in recalls) for k in cutoffs} for method in _METHODS}
    return Score(len(recalls), means)


class Verdict(BaseModel):
    correct: bool


class _Judge:
    """Has the LLM answer questions, and grades each answer. The answering call never sees the reference answer."""

    def __init__(self, memory: Memory) -> None:
        if (llm := memory.stats().llm) is None:
            raise InvalidInput("judging answers needs an LLM; set REVERIE_LLM or pass --llm")
        self._llm = llm
        self._instructions = Path(__file__).with_name("judge.txt").read_text(encoding="utf-8").strip()
        self._groups: dict[str, list[bool]] = defaultdict(list)
        self._declined: list[bool] = []
        self._unjudged = self._usable = self._in_a_row = 0
        self._failures: list[ModelError] = []

    def ask(self, memory: Memory, question: Question, limit: int, depth: Depth) -> None:
        """Answer and grade one question. A `ModelError` counts as a wrong answer, unless the LLM keeps failing."""
        if question.evidence and question.answer is None:
            self._unjudged += 1
            return
        try:
            answer = call_with_retries(lambda: memory.answer(question.text, now=question.at, limit=limit, depth=depth))
            is_right = self._is_right(memory, question, answer)
        except ModelError as error:
            self._failures.append(error)
            self._in_a_row += 1
            if find_outage(error) or self._in_a_row == _MAX_FAILURES_IN_A_ROW:
                raise
            is_right = False
        else:
            if answer.llm:  # A question that was declined with no LLM call does not show that the LLM works.
                self._usable, self._in_a_row = self._usable + 1, 0
        (self._groups[question.group] if question.evidence else self._declined).append(is_right)

    def _is_right(self, memory: Memory, question: Question, answer: Answer) -> bool:
        """Grade `answer`. A question with no evidence must be declined, and one with evidence must not be."""
        if not (question.evidence and answer.known):
            return not (question.evidence or answer.known)
        case = {"question": question.text, "reference": question.answer, "answer": answer.text}
        prompt = json.dumps(case, ensure_ascii=False)
        verdict: Verdict = call_with_retries(
            lambda: memory.llm(prompt, system=self._instructions, output=Verdict, context=False)
        )
        return verdict.correct

    def report(self) -> Answers:
        """Return the totals. Warn if the LLM failed on some questions, and raise if it failed on all."""
        if self._failures:
            last = self._failures[-1]
            if not self._usable:
                raise last
            message = f"the LLM failed on {len(self._failures):,} of the questions, which count as wrong; the last time"
            warnings.warn(f"{message}: {last.__cause__ or last}", ReverieWarning, stacklevel=2)
        return Answers(
            llm=self._llm,
            correct=Share.of(verdict for group in self._groups.values() for verdict in group),
            by_group={name: Share.of(self._groups[name]) for name in sorted(self._groups)},
            declined=Share.of(self._declined),
            unjudged=self._unjudged,
            failed=len(self._failures),
        )
