"""Turns text into the terms of the keyword index: hashes of its words, entities, title and dates.

Records and questions go through the same functions on every database. Terms are stored, so they must not change.
"""

import html
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator
from datetime import date
from enum import IntEnum
from functools import lru_cache

import Stemmer

from reverie._text.dates import MONTHS, WEEKDAYS, Period, periods
from reverie._types import forks

STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are as at be because been before being both but by can could did do does
    doing each for from had has have having he her here hers herself him himself his how i if in into is it its itself
    just me more most my myself no nor not of on once only or other our ours ourselves out over own same she should so
    some such than that the their theirs them themselves then there these they this those through to too until up us
    very was we were what when where which while who whom whose why will with would you your yours yourself
    can't couldn't didn't doesn't don't hadn't hasn't haven't isn't shouldn't wasn't weren't won't wouldn't aren't
    """.split()  # noqa: SIM905
)

#: Scripts without spaces between words (Thai, Lao, Burmese, Khmer, kana, Han), and Hangul, which joins particles on.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
#: `\w` leaves out combining marks, and would cut Hebrew, Arabic and Indic words at each vowel.
_COMBINING_MARKS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0df3"
_WORD = rf"(?:[^\W_{UNSPACED}]|[{_COMBINING_MARKS}])+"
_TOKEN = re.compile(rf"[{UNSPACED}]+|{_WORD}(?:(?:[-./:@'\\]|_+){_WORD})*(?:\+\+|#)?")
_IS_UNSPACED = re.compile(f"[{UNSPACED}]")
_JOINERS = re.compile(r"[-./:@'\\_]+")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[A-Za-z]{2})(?=\d)|(?<=\d)(?=[A-Za-z]{2})")
_CLITIC = re.compile(r"'(?:s|re|ve|ll|d|m)$", re.IGNORECASE)
_ACCENTS = re.compile("[\u0300-\u036f]")

_stemmer = Stemmer.Stemmer("english", 0)
_stemming = forks.Lock()  # The stemmer is not thread-safe.

_CAPITAL = "[A-ZÀ-ÖØ-ÞĀ-ĮİĲ-ŽΑ-ΩА-ЯЁ]"
_NAME_WORD = rf"(?:{_CAPITAL}\.|{_CAPITAL}\w*(?:['’&-]\w+)*)"
_CONNECTOR = r" (?:(?:of|the|and|for|in|on|de|del|la|le|du|da|van|von|der|&) ){1,2}"
_NAME = re.compile(rf"(?<![\w./-]){_NAME_WORD}(?:(?: |{_CONNECTOR}){_NAME_WORD}){{0,7}}(?: \d{{1,4}}(?![\w.:,]\w))?")
_CONNECTORS = re.compile(_CONNECTOR)
_COMPOUND = re.compile(r"(?<![\w./:@-])\w+(?:[-./:@]\w+)+|\b[a-z]+(?:_|[A-Z])\w+")
_POSSESSIVE = re.compile(r"['’](?:s|m|d|ll|re|ve)\b")
_QUALIFIER = re.compile(r"\s*\([^()]*\)\s*$")
_LETTERS = re.compile(r"\w+")
_NOT_NAMES = STOP_WORDS | {*MONTHS, *WEEKDAYS, "yes", "hi", "hey", "hello", "oh", "wow", "thanks", "please", "okay"}

#: A longer period is indexed by its months alone.
_MOST_DAYS = 15
_MOST_MONTHS = 13
_STATEMENT = re.compile(r"[.。]\s|\w+ \w+ \w+!")
_QUESTION_END = re.compile(r"[?？]\s*(?:\[[^\[\]]*\]\s*)?$")
_DURATION = re.compile(r"\b(?:days|weeks|months|years|recently)\b")


class TermKind(IntEnum):
    """The kind of a term, stored in the lowest two bits of its id. A `MARK` is a date or a flag."""

    WORD = 0
    ENTITY = 1
    TITLE = 2
    MARK = 3


def term_id(term: str, kind: TermKind = TermKind.WORD) -> int:
    """Return the signed 32-bit hash of `term`. The index stores only hashes, so it keeps no word of an erased text."""
    return (zlib.crc32(term.encode()) & ~3 | kind) - 2**31


ENDS_WITH_QUESTION = term_id("ends with a question", TermKind.MARK)
IS_ONLY_QUESTION = term_id("is only a question", TermKind.MARK)
MENTIONS_TIME = term_id("names a time", TermKind.MARK)


def index_terms(text: str, *, title: str | None, speaker: str | None, said: date) -> Counter[int]:
    """Return the counts of the search terms to index for a record: its words, entities, dates, flags and title."""
    found = terms(" ".join(part for part in (title, speaker, text) if part))
    found.update({term_id(name, TermKind.ENTITY) for name in entities(f"{title}.\n{text}" if title else text)})
    found.update(set(_date_and_question_terms(text, said)))
    if title:
        name = _QUALIFIER.sub("", html.unescape(title)) or title  # "Mercury" for "Mercury (planet)"
        found[term_id(canonical_name(name), TermKind.TITLE)] = 1
    return found


def terms(text: str) -> Counter[int]:
    """Count the word terms in `text`, by id. Stop words count only if the text has no other words."""
    words = tokens(text)
    return Counter([term for word in words for term in token_terms(word)] or map(term_id, map(fold, words)))


def tokens(text: str) -> list[str]:
    """Return the words and identifiers in `text`, keeping their case and inflection."""
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).replace("’", "'"))


@lru_cache(maxsize=100_000)
def token_terms(token: str) -> tuple[int, ...]:
    """Return the term ids of `token`: none for a stop word, and for an identifier both the whole and its parts."""
    return tuple(map(term_id, _term_strings(token)))


def listed(words: str) -> frozenset[str]:
    """Return the set of the space-separated `words`."""
    return frozenset(words.split())


def fold(word: str) -> str:
    """Return `word` in lower case and without accents."""
    return word.lower() if word.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFD", word.casefold()))


def stem(word: str) -> str:
    with _stemming:
        return str(_stemmer.stemWord(fold(word)))


def _is_stop_word(word: str) -> bool:
    is_acronym = word in ("IT", "US", "WHO")
    return word.lower() in STOP_WORDS and not is_acronym


def _term_strings(token: str) -> Iterator[str]:
    """Yield the terms of `token` before hashing: stems, or characters and their pairs in a script without spaces."""
    if _IS_UNSPACED.match(token):
        yield from (token[index : index + 2] for index in range(len(token) - 1))
        yield from (letter for letter in token if letter >= "\u3400" or len(token) == 1)
        return
    token = _CLITIC.sub("", token)
    if _is_stop_word(token):
        return
    parts = [part for word in _JOINERS.split(token) for part in _CAMEL.split(word)]
    if len(parts) > 1:
        yield stem(token) if token.isalpha() else fold(token)
        if "/" in token:  # So that `refresh.py` finds `auth/refresh.py`.
            yield from (fold(segment) for segment in token.split("/") if _JOINERS.search(segment))
    yield from (stem(part) for part in parts if not _is_stop_word(part))


def canonical_name(name: str) -> str:
    """Return the normal form of a name, which is the same for "The Acme", "ACME" and "Acme's"."""
    words = _LETTERS.findall(fold(_POSSESSIVE.sub("", name)))
    return " ".join(words[1:] if len(words) > 1 and words[0] in ("the", "a", "an") else words)


def is_identifier(entity: str) -> bool:
    """Return whether `entity` is a code, a path or an address, which must match exactly and not approximately."""
    return " " not in entity and bool(re.search(r"[\d_/:@]|\w\w\.\w", entity)) and any(map(str.isalpha, entity))


def _trim_name(name: str) -> str:
    """Strip capitalised ordinary words from the ends of `name`, such as "Does" in "Does Acme"."""
    words = _POSSESSIVE.sub("", name).split(" ")
    while words and words[0].lower() in _NOT_NAMES:
        del words[0]
    while words and words[-1] == "I":
        del words[-1]
    return " ".join(words)


def _names(text: str) -> Iterator[str]:
    for run in _NAME.findall(text):
        yield _trim_name(run)
        parts = _CONNECTORS.split(run)  # "Bank of Ireland" is one name, but "Ana and Ben" is two.
        if len(parts) > 1:
            yield from map(_trim_name, parts)


def entities(text: str) -> dict[str, str]:
    """Map the canonical form of each name, identifier and path in `text` to its first spelling there."""
    compounds = (found for found in _COMPOUND.findall(text) if any(map(str.isalpha, found)))
    found: dict[str, str] = {}
    for written in dict.fromkeys([*compounds, *_names(text)]):
        if len(name := canonical_name(written)) > 1:
            found.setdefault(name, written)
    return found


def day_terms(period: Period) -> list[int]:
    """Return a term id for each day in `period`, or none if the period is too long to index by day."""
    days = range(period.first, period.last + 1)
    return [term_id(f"day {day}", TermKind.MARK) for day in days] if len(days) <= _MOST_DAYS else []


def month_terms(period: Period) -> list[int]:
    """Return a search term id for each month in `period`. A very long period gives only its latest months."""
    first, last = (day.year * 12 + day.month for day in map(date.fromordinal, (period.first, period.last)))
    return [term_id(f"month {month}", TermKind.MARK) for month in range(first, last + 1)[-_MOST_MONTHS:]]


def _date_and_question_terms(text: str, said: date) -> Iterator[int]:
    named = periods(text, said)
    for days in {(period.first, period.last) for period in named} | {(said.toordinal(), said.toordinal())}:
        yield from day_terms(Period(*days, ""))
        yield from month_terms(Period(*days, ""))
    if named or _DURATION.search(text):
        yield MENTIONS_TIME
    if _QUESTION_END.search(text[-400:]):
        yield ENDS_WITH_QUESTION
        if not _STATEMENT.search(text):
            yield IS_ONLY_QUESTION
