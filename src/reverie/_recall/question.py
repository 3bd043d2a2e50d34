"""Parsing a question: its search terms and dates, the speakers that it names, and its clauses."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from itertools import islice, repeat

from reverie._models.llm.tasks import SPLIT, quote_sections
from reverie._runtime import MeteredLLM, warn_fallback
from reverie._store import keywords
from reverie._store.selection import Search, Selection
from reverie._text import terms
from reverie._text.dates import MONTHS, periods
from reverie._text.redaction.redact import redact
from reverie.errors import ModelError

#: A longer question is searched by its first and last this many distinct terms.
_MAX_TERMS = 64
_MAX_PERIODS = 4
_MAX_TITLE_WORDS = 8
_MAX_CLAUSES, _MAX_CLAUSE_LENGTH = 4, 300
_LLM_QUESTION_LENGTH, _LLM_REPLY_TOKENS = 2_000, 200
#: Only this many of a question's names are tried as speakers, since each takes a query.
_MAX_SPEAKER_NAMES = 3
#: A name counts as a speaker's if that person spoke at least this share of the latest records that have the name.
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


class Question:
    """A question parsed into search term ids: its words, entities and dates. Dates are relative to `now`."""

    def __init__(self, text: str, now: datetime) -> None:
        self.text, self.now = text, now
        self.periods = periods(text, now.date())[:_MAX_PERIODS]
        subject = text
        for period in self.periods:
            # A record's "yesterday" is another day than the question's, so the word must not match.
            subject = subject if _CALENDAR.search(period.words) else subject.replace(period.words, " ")
        only_time = bool(self.periods) and not any(map(terms.token_terms, terms.tokens(subject)))
        all_words = [] if only_time else list(terms.terms(subject))
        #: The text without its relative dates.
        self.subject = " ".join(subject.split()) if self.periods and all_words else text
        self.words = list(dict.fromkeys(all_words[:_MAX_TERMS] + all_words[-_MAX_TERMS:]))

        names = islice(terms.entities(text).items(), _MAX_TERMS)
        #: Each entity's id, and the way the question wrote it.
        self.entities = {terms.term_id(name, terms.TermKind.ENTITY): written for name, written in names}
        self.identifiers = [term for term, written in self.entities.items() if terms.is_identifier(written)]
        #: Every phrase that could be the title of a record.
        self.titles = _title_terms(terms.canonical_name(text).split()[:_MAX_TERMS])
        self.days = [term for period in self.periods for term in terms.day_terms(period)]
        self.months = [term for period in self.periods for term in terms.month_terms(period)]
        self.terms = {*self.words, *self.entities, *self.titles, *self.days, *self.months}

        self.is_broad = bool(_BROAD.search(text.lower()))
        self.asks_when = bool(_ASKS_WHEN.search(text.lower()))
        #: Whether the question is about what the assistant said. Most are about what the user did.
        self.asks_assistant = bool(_ASKS_ASSISTANT.search(text.lower()))

    def clauses(self) -> list[str]:
        """Split the question into clauses to search for separately. Return an empty list if it has only one."""
        clauses = [clause for clause in _CLAUSE_BREAK.split(self.text) if len(terms.terms(clause)) >= 2]
        return clauses[:_MAX_CLAUSES] if len(clauses) > 1 else []


def _title_terms(words: list[str]) -> list[int]:
    """Return the search terms that would match a record whose title is any phrase in `words`."""
    phrases = []
    for start in range(len(words)):
        phrase, has_content = "", False
        for word in words[start : start + _MAX_TITLE_WORDS]:
            phrase = f"{phrase} {word}" if phrase else word
            if has_content := has_content or word not in terms.STOP_WORDS:
                phrases.append(phrase)
    return list(map(terms.term_id, phrases, repeat(terms.TermKind.TITLE)))


def split_with_llm(llm: MeteredLLM, question: Question) -> list[str]:
    """Ask the LLM to split `question` into sub-questions. Fall back on rules if it fails or its reply is unrelated."""
    prompt = quote_sections(("Question:", redact(question.text)[0][:_LLM_QUESTION_LENGTH]))
    try:
        parts = llm.ask(SPLIT, prompt, _LLM_REPLY_TOKENS).questions
    except ModelError as error:
        warn_fallback(error, "the question was split by rule")
        return question.clauses()
    usable = [part for part in parts if len(part) <= _MAX_CLAUSE_LENGTH and terms.terms(part).keys() & question.words]
    return list(dict.fromkeys(usable))[:_MAX_CLAUSES] or question.clauses()


@lru_cache(maxsize=1024)
def name_terms(name: str) -> frozenset[int]:
    return frozenset(terms.terms(name))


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
