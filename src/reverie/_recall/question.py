"""Parsing a question: its search terms and dates, the speakers that it names, and its clauses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import islice, repeat
from typing import Self

from reverie._models.llm.tasks import SPLIT, quote_sections
from reverie._runtime import MeteredLLM, warn_fallback
from reverie._store import keywords
from reverie._store.selection import Search, Selection
from reverie._text.dates import MONTHS, Period, periods
from reverie._text.redaction.redact import redact
from reverie._text.terms import (
    STOP_WORDS,
    TermKind,
    canonical_name,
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
_MAX_TERMS = 64
_MAX_PERIODS = 4
_MAX_TITLE_WORDS = 8
_MAX_CLAUSES, _MAX_CLAUSE_LENGTH = 4, 300
_LLM_QUESTION_LENGTH, _LLM_REPLY_TOKENS = 2_000, 200
#: Only this many of a question's names are tried as speakers, since each takes a query.
_MAX_SPEAKER_NAMES = 3
#: A name is a speaker's if that person said this share of the latest records that have the name.
_LATEST_RECORDS, _SPOKEN_SHARE = 16, 0.25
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
    """A parsed question. Every number in it is the id of a search term."""

    text: str
    #: The text without its relative dates.
    subject: str
    now: datetime
    words: list[int]
    #: Each entity's id, and the way the question wrote it.
    entities: dict[int, str]
    identifiers: list[int]
    #: Every phrase that could be the title of a record.
    titles: list[int]
    periods: list[Period]
    days: list[int]
    months: list[int]
    terms: set[int]
    asks_when: bool
    is_broad: bool
    #: Whether the question is about what the assistant said. Most are about what the user did.
    asks_assistant: bool

    @classmethod
    def parse(cls, text: str, now: datetime) -> Self:
        when = periods(text, now.date())[:_MAX_PERIODS]
        subject = text
        for period in when:  # A record's "yesterday" is another day than the question's, so the word must not match.
            subject = subject if _CALENDAR.search(period.words) else subject.replace(period.words, " ")
        only_time = bool(when) and not any(map(token_terms, tokens(subject)))
        all_words = [] if only_time else list(terms(subject))
        words = list(dict.fromkeys(all_words[:_MAX_TERMS] + all_words[-_MAX_TERMS:]))
        named = {term_id(name, TermKind.ENTITY): written for name, written in list(entities(text).items())[:_MAX_TERMS]}
        titles = _title_terms(canonical_name(text).split()[:_MAX_TERMS])
        days = [term for period in when for term in day_terms(period)]
        months = [term for period in when for term in month_terms(period)]
        return cls(
            text=text,
            subject=" ".join(subject.split()) if when and all_words else text,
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

    def clauses(self) -> list[str]:
        """Return the clauses that can be searched for separately, or nothing unless there are several."""
        clauses = [clause for clause in _CLAUSE_BREAK.split(self.text) if len(terms(clause)) >= 2]
        return clauses[:_MAX_CLAUSES] if len(clauses) > 1 else []


def _title_terms(words: list[str]) -> list[int]:
    """Return a title term for each run of `words` that is not all stop words."""
    phrases = []
    for start in range(len(words)):
        phrase, has_content = "", False
        for word in words[start : start + _MAX_TITLE_WORDS]:
            phrase = f"{phrase} {word}" if phrase else word
            if has_content := has_content or word not in STOP_WORDS:
                phrases.append(phrase)
    return list(map(term_id, phrases, repeat(TermKind.TITLE)))


def split_with_llm(llm: MeteredLLM, question: Question) -> list[str]:
    """Ask the LLM to split `question` into sub-questions. Split it by rule if none of them shares a word with it."""
    prompt = quote_sections(("Question:", redact(question.text)[0][:_LLM_QUESTION_LENGTH]))
    try:
        parts = llm.ask(SPLIT, prompt, _LLM_REPLY_TOKENS).questions
    except ModelError as error:
        warn_fallback(error, "the question was split by rule")
        return question.clauses()
    usable = [part for part in parts if len(part) <= _MAX_CLAUSE_LENGTH and terms(part).keys() & question.words]
    return list(dict.fromkeys(usable))[:_MAX_CLAUSES] or question.clauses()


@lru_cache(maxsize=1024)
def name_terms(name: str) -> frozenset[int]:
    return frozenset(terms(name))


def find_speakers(question: Question, searches: Sequence[Search], readable: Selection) -> list[str]:
    """Return the names in `question` that belong to speakers in the datasets searched, as the question wrote them."""

    def is_speaker(name: str) -> bool:
        if not (wanted := name_terms(name)):
            return False
        latest = [
            speaker
            for search in searches
            for speaker in keywords.latest_speakers(search, readable, min(wanted), _LATEST_RECORDS)
        ]
        spoken = sum(wanted <= name_terms(speaker) for speaker in latest if speaker)
        return spoken > 0 and spoken >= _SPOKEN_SHARE * len(latest)

    return list(filter(is_speaker, islice(question.entities.values(), _MAX_SPEAKER_NAMES)))


def add_first_person(text: str, speakers: Sequence[str]) -> list[str]:
    """Return `text` and, if it names any of `speakers`, its first-person form: "my dog" for "Ana's dog".

    People call themselves "I", so a vector of their name mostly finds other people greeting them. The original is
    kept because the first-person form alone would miss facts that others told about the speaker.
    """
    reworded = text
    for name in sorted(speakers, key=len, reverse=True):
        reworded = re.sub(rf"(?<!\w){re.escape(name)}(['’]s)?(?!\w)", lambda found: "my" if found[1] else "I", reworded)
    return list(dict.fromkeys([text, reworded]))
