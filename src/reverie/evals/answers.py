"""Reverie's answers to a set's questions, judged by the LLM against the set's own."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from reverie import InvalidInput, Memory
from reverie.evals.fallbacks import in_full
from reverie.evals.sets import Question
from reverie.evals.shares import Share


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


class Judge:
    """Asks for answers and keeps the verdicts. The LLM that answers is never shown the set's answer."""

    def __init__(self, memory: Memory) -> None:
        if (llm := memory.stats().llm) is None:
            raise InvalidInput("judging answers needs an LLM; set REVERIE_LLM or pass --llm")
        self._llm = llm
        self._rules = Path(__file__).with_name("judge.txt").read_text(encoding="utf-8").strip()
        self._groups: dict[str, list[bool]] = defaultdict(list)
        self._declined: list[bool] = []
        self._unjudged = 0

    def ask(self, memory: Memory, question: Question, limit: int, depth: Literal["fast", "auto", "deep"]) -> None:
        if question.evidence and question.answer is None:
            self._unjudged += 1
            return
        with in_full():
            answer = memory.answer(question.text, now=question.at, limit=limit, depth=depth)
        if question.evidence:
            self._groups[question.group].append(answer.known and self._agrees(memory, question, answer.text))
        else:
            self._declined.append(not answer.known)

    def _agrees(self, memory: Memory, question: Question, answer: str) -> bool:
        case = json.dumps(
            {"question": question.text, "reference": question.answer, "answer": answer}, ensure_ascii=False
        )
        verdict: Verdict = memory.llm(case, system=self._rules, output=Verdict, context=False)
        return verdict.correct

    def report(self) -> Answers:
        return Answers(
            llm=self._llm,
            correct=Share.of(verdict for group in self._groups.values() for verdict in group),
            by_group={name: Share.of(self._groups[name]) for name in sorted(self._groups)},
            declined=Share.of(self._declined),
            unjudged=self._unjudged,
        )
