"""Text to search terms. One analyzer serves records and questions on every database.

The names, identifiers and paths that a text mentions, found by their shape.

Everything about a record that the keyword index holds: its words, entities, title, dates and manner.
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
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
#: `\w` leaves out combining marks, and would cut Hebrew, Arabic and Indic words at each vowel.
_MARKS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0df3"
_WORD = rf"(?:[^\W_{_UNSPACED}]|[{_MARKS}])+"
_TOKEN = re.compile(rf"[{_UNSPACED}]+|{_WORD}(?:(?:[-./:@'\\]|_+){_WORD})*(?:\+\+|#)?")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_JOINERS = re.compile(r"[-./:@'\\_]+")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[A-Za-z]{2})(?=\d)|(?<=\d)(?=[A-Za-z]{2})")
_CLITIC = re.compile(r"'(?:s|re|ve|ll|d|m)$", re.IGNORECASE)
_ACCENTS = re.compile("[\u0300-\u036f]")

_stemmer = Stemmer.Stemmer("english", 0)
_stemming = forks.Lock()  # A stemmer has state.


def tokens(text: str) -> list[str]:
    """The words and identifiers of a text, as they are written."""
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).replace("’", "'"))


def fold(word: str) -> str:
    """A word without its case and accents."""
    return word.lower() if word.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFD", word.casefold()))


def stem(word: str) -> str:
    with _stemming:
        return str(_stemmer.stemWord(fold(word)))


class Sort(IntEnum):
    """What a term stands for. It is kept in the lowest two bits of the term's id."""

    WORD = 0
    ENTITY = 1
    TITLE = 2
    MARK = 3


def term_id(term: str, sort: Sort = Sort.WORD) -> int:
    """A term's signed 32-bit hash. Only hashes are indexed, so no word of an erased text can stay in an index."""
    return (zlib.crc32(term.encode()) & ~3 | sort) - 2**31


def _is_stop_word(word: str) -> bool:
    is_acronym = word in ("IT", "US", "WHO")
    return word.lower() in STOP_WORDS and not is_acronym


def _terms(token: str) -> Iterator[str]:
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


@lru_cache(maxsize=100_000)
def token_terms(token: str) -> tuple[int, ...]:
    """The terms of one token: none for a stop word; for an identifier, the whole and its parts."""
    return tuple(map(term_id, _terms(token)))


def terms(text: str) -> Counter[int]:
    """How often each term occurs. Stop words count only in a text that has nothing else."""
    words = tokens(text)
    return Counter([term for word in words for term in token_terms(word)] or map(term_id, map(fold, words)))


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


def canonical(name: str) -> str:
    """One spelling for "The Acme", "ACME" and "Acme's"."""
    words = _LETTERS.findall(fold(_POSSESSIVE.sub("", name)))
    return " ".join(words[1:] if len(words) > 1 and words[0] in ("the", "a", "an") else words)


def title_name(title: str) -> str:
    """What other texts would call the subject of "Mercury (planet)"."""
    return canonical(_QUALIFIER.sub("", html.unescape(title)) or title)


def is_identifier(entity: str) -> bool:
    """Whether it is a code, a path or an address, for which nearly the same is something else."""
    return " " not in entity and bool(re.search(r"[\d_/:@]|\w\w\.\w", entity)) and any(map(str.isalpha, entity))


def _trimmed(name: str) -> str:
    """Without the ordinary words that a sentence's capital drew in, as in "Does Acme" or "Paris I"."""
    words = _POSSESSIVE.sub("", name).split(" ")
    while words and words[0].lower() in _NOT_NAMES:
        del words[0]
    while words and words[-1] == "I":
        del words[-1]
    return " ".join(words)


def _names(text: str) -> Iterator[str]:
    for run in _NAME.findall(text):
        yield _trimmed(run)
        parts = _CONNECTORS.split(run)  # "Bank of Ireland" is one name, but "Ana and Ben" is two.
        if len(parts) > 1:
            yield from map(_trimmed, parts)


def entities(text: str) -> dict[str, str]:
    """Each entity's canonical name, with the way the text first wrote it."""
    compounds = (found for found in _COMPOUND.findall(text) if any(map(str.isalpha, found)))
    found: dict[str, str] = {}
    for written in dict.fromkeys([*compounds, *_names(text)]):
        if len(name := canonical(written)) > 1:
            found.setdefault(name, written)
    return found


ASKS = term_id("ends with a question", Sort.MARK)
ONLY_ASKS = term_id("is only a question", Sort.MARK)
DATED = term_id("names a time", Sort.MARK)

#: A longer period is indexed by its months alone.
_MOST_DAYS = 15
_MOST_MONTHS = 13
_STATES = re.compile(r"[.。]\s|\w+ \w+ \w+!")
_ASKS = re.compile(r"[?？]\s*(?:\[[^\[\]]*\]\s*)?$")
_DURATION = re.compile(r"\b(?:days|weeks|months|years|recently)\b")


def day_terms(period: Period) -> list[int]:
    days = range(period.first, period.last + 1)
    return [term_id(f"day {day}", Sort.MARK) for day in days] if len(days) <= _MOST_DAYS else []


def month_terms(period: Period) -> list[int]:
    first, last = (day.year * 12 + day.month for day in map(date.fromordinal, (period.first, period.last)))
    return [term_id(f"month {month}", Sort.MARK) for month in range(first, last + 1)[-_MOST_MONTHS:]]


def _marks(text: str, said: date) -> Iterator[int]:
    named = periods(text, said)
    for period in {(period.first, period.last) for period in named} | {(said.toordinal(), said.toordinal())}:
        yield from day_terms(Period(*period, ""))
        yield from month_terms(Period(*period, ""))
    if named or _DURATION.search(text):
        yield DATED
    if _ASKS.search(text[-400:]):
        yield ASKS
        if not _STATES.search(text):
            yield ONLY_ASKS


def traits(text: str, *, title: str | None, speaker: str | None, said: date) -> Counter[int]:
    """A record's terms, with how often each occurs."""
    found = terms(" ".join(part for part in (title, speaker, text) if part))
    found.update({term_id(name, Sort.ENTITY) for name in entities(f"{title}.\n{text}" if title else text)})
    found.update(set(_marks(text, said)))
    if title:
        found[term_id(title_name(title), Sort.TITLE)] = 1
    return found
