"""What a question asks for, read once.

An LLM's reading of a question that has several parts.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from itertools import repeat
from typing import Self

from reverie._models.llm.tasks import SPLIT, quoted
from reverie._runtime import Asker, fall_back
from reverie._text.dates import MONTHS, Period, periods
from reverie._text.redaction.redact import redact
from reverie._text.terms import (
    STOP_WORDS,
    Sort,
    canonical,
    day_terms,
    entities,
    is_identifier,
    month_terms,
    term_id,
    terms,
    token_terms,
    tokens,
)
from reverie.errors import ModelError

#: A longer question is searched by its first and last this many distinct terms.
_MOST_TERMS = 64
_MOST_PERIODS = 4
_MOST_PARTS = 4
_LONGEST_TITLE = 8
_ASKS_WHEN = re.compile(
    r"\b(?:when (?:did|was|is|were|will|do|does|has|have)|how long|(?:what|which) (?:day|date|month|year))\b"
)
_ASKS_ASSISTANT = re.compile(
    r"\b(?:you|assistant) (?:had |have |previously )?(?:\w\w+[^e]ed|said|told|gave|wrote|made|sent)\b"
    r"|\b(?:did|have|has) (?:you|the assistant)\b|\byour (?:\w+ )?(?:answer|advice|suggestion|recommendation)"
)
_BROAD = re.compile(
    r"\b(?:summar|overview|recap|overall|in general|main (?:topic|theme|point)|what do (?:you|we) know(?! about))"
)
_CALENDAR = re.compile(rf"\d{{4}}|{'|'.join(month[:3] for month in MONTHS)}", re.IGNORECASE)
_CLAUSE_BREAK = re.compile(r"[?;.!]\s+|,? (?:and|or|versus|compared to|that|which|whose|where) ")


@dataclass(frozen=True, slots=True)
class Question:
    """The lists of numbers are term ids. `titles` has every phrase that could be one."""

    text: str
    #: The text without its relative dates.
    subject: str
    now: datetime
    words: list[int]
    #: Each entity's id, and the way the question wrote it.
    entities: dict[int, str]
    identifiers: list[int]
    titles: list[int]
    periods: list[Period]
    days: list[int]
    months: list[int]
    terms: set[int]
    asks_when: bool
    is_broad: bool
    #: It is about what the assistant said, where most questions are about what the user did.
    asks_assistant: bool

    @classmethod
    def read(cls, text: str, now: datetime) -> Self:
        when = periods(text, now.date())[:_MOST_PERIODS]
        subject = text
        for period in when:  # A record's "yesterday" is another day than the question's, so the word must not match.
            subject = subject if _CALENDAR.search(period.words) else subject.replace(period.words, " ")
        only_time = bool(when) and not any(map(token_terms, tokens(subject)))
        every = [] if only_time else list(terms(subject))
        words = list(dict.fromkeys(every[:_MOST_TERMS] + every[-_MOST_TERMS:]))
        named = {term_id(name, Sort.ENTITY): written for name, written in list(entities(text).items())[:_MOST_TERMS]}
        titles = _phrases(canonical(text).split()[:_MOST_TERMS])
        days = [term for period in when for term in day_terms(period)]
        months = [term for period in when for term in month_terms(period)]
        return cls(
            text=text,
            subject=" ".join(subject.split()) if when and every else text,
            now=now,
            words=words,
            entities=named,
            identifiers=[term for term, written in named.items() if is_identifier(written)],
            titles=titles,
            periods=when,
            days=days,
            months=months,
            terms={*words, *named, *titles, *days, *months},
            is_broad=bool(_BROAD.search(text.lower())),
            asks_when=bool(_ASKS_WHEN.search(text.lower())),
            asks_assistant=bool(_ASKS_ASSISTANT.search(text.lower())),
        )

    def parts(self) -> list[str]:
        """Its clauses, if it has several that could be searched for by themselves."""
        clauses = [clause for clause in _CLAUSE_BREAK.split(self.text) if len(terms(clause)) >= 2]
        return clauses[:_MOST_PARTS] if len(clauses) > 1 else []


def _phrases(words: list[str]) -> list[int]:
    phrases = []
    for start in range(len(words)):
        phrase, says_something = "", False
        for word in words[start : start + _LONGEST_TITLE]:
            phrase = f"{phrase} {word}" if phrase else word
            if says_something := says_something or word not in STOP_WORDS:
                phrases.append(phrase)
    return list(map(term_id, phrases, repeat(Sort.TITLE)))


_MOST_LLM_PARTS, _LONGEST_PART, _READ_LENGTH, _REPLY_TOKENS = 4, 300, 2_000, 200


def split(llm: Asker, question: Question) -> list[str]:
    """Those of its parts that share a word with the question, or else the question's own clauses."""
    try:
        reply = llm.ask(SPLIT, quoted(("Question:", redact(question.text)[0][:_READ_LENGTH])), _REPLY_TOKENS)
    except ModelError as error:
        fall_back(error, "the question was split by rule")
        return question.parts()
    parts = [part for part in reply.questions if len(part) <= _LONGEST_PART and terms(part).keys() & question.words]
    return list(dict.fromkeys(parts))[:_MOST_LLM_PARTS] or question.parts()
