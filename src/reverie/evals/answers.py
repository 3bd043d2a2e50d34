"""Reverie's answers to a set's questions, judged by the LLM against the set's own."""

import json
import warnings
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from reverie import Answer, InvalidInput, Memory, ModelError, ReverieWarning
from reverie.evals._figures import Share
from reverie.evals._setup import outage, patiently
from reverie.evals.sets import Question

#: A model that fails one question in three does so ten times in a row about once in 90,000. A spent limit always does.
_MOST_FAILURES_IN_A_ROW = 10


class Verdict(BaseModel):
    correct: bool


@dataclass(frozen=True, slots=True)
class Answers:
    """`correct` is over the questions that have evidence and an answer, and `declined` over those with no evidence."""

    llm: str
    correct: Share
    by_group: dict[str, Share]
    declined: Share
    #: The questions that have evidence, and no answer to judge by.
    unjudged: int
    #: The questions for which the LLM gave no usable answer or verdict. They count as wrong.
    failed: int


class Judge:
    """Asks for answers and keeps the verdicts. The LLM that answers is never shown the set's answer."""

    def __init__(self, memory: Memory) -> None:
        if (llm := memory.stats().llm) is None:
            raise InvalidInput("judging answers needs an LLM; set REVERIE_LLM or pass --llm")
        self._llm = llm
        self._rules = Path(__file__).with_name("judge.txt").read_text(encoding="utf-8").strip()
        self._groups: dict[str, list[bool]] = defaultdict(list)
        self._declined: list[bool] = []
        self._unjudged = self._usable = self._in_a_row = 0
        self._failures: list[ModelError] = []

    def ask(self, memory: Memory, question: Question, limit: int, depth: Literal["fast", "auto", "deep"]) -> None:
        if question.evidence and question.answer is None:
            self._unjudged += 1
            return
        try:
            answer = patiently(lambda: memory.answer(question.text, now=question.at, limit=limit, depth=depth))
            is_right = self._is_right(memory, question, answer)
        except ModelError as error:
            self._failures.append(error)
            self._in_a_row += 1
            if outage(error) or self._in_a_row == _MOST_FAILURES_IN_A_ROW:
                raise
            is_right = False
        else:
            if answer.llm:  # One that was declined without a call says nothing about the LLM.
                self._usable, self._in_a_row = self._usable + 1, 0
        (self._groups[question.group] if question.evidence else self._declined).append(is_right)

    def _is_right(self, memory: Memory, question: Question, answer: Answer) -> bool:
        if not (question.evidence and answer.known):
            return not (question.evidence or answer.known)
        case = json.dumps(
            {"question": question.text, "reference": question.answer, "answer": answer.text}, ensure_ascii=False
        )
        verdict: Verdict = patiently(lambda: memory.llm(case, system=self._rules, output=Verdict, context=False))
        return verdict.correct

    def report(self) -> Answers:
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
