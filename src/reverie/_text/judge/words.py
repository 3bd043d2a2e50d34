"""A text as a sequence of classified words, with each number, time and date read as one."""

import re
from collections.abc import Iterator
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

from reverie._text.dates import MONTHS, WEEKDAYS
from reverie._text.judge import vocabulary
from reverie._text.judge.vocabulary import IRREGULAR_PASTS, MULTIPLES, NUMBERS, ORDINALS, PHRASES, key
from reverie._text.terms import fold, stem

_TOKEN = re.compile(
    r"[ap]\.m\.|(?:[A-Z]\.)+|(?:Dr|Mrs?|Ms|St)\.|[-/.]?\w+(?:(?:[-./:@'+]|(?<=\d),(?=\d{3}))\w+)*[+#]*|\S"
)
_NUMBER = re.compile(r"-?\d{1,15}(?:,\d{3}){0,4}(?:\.\d+)*")
_CLOCK = re.compile(r"\d\d?:\d\d")
_NUMERIC_DATE = re.compile(r"\d{4}-\d\d-\d\d\S*|\d\d?/\d\d?/\d{2,4}")
_YEAR = re.compile(r"(?:1[5-9]|20)\d\d")
_ORDINAL = re.compile(r"(\d+)(?:st|nd|rd|th)")
_WITH_UNIT = re.compile(r"(\d[\d.,:]*|[a-z]+(?=-))-?([A-Za-z]+)")
_CLITICS = {"n't": "not", "'re": "are", "'ve": "have", "'ll": "will", "'d": "would"}
_PHRASE_STARTS = frozenset(phrase[0] for phrase in PHRASES)
_LONGEST_PHRASE = max(map(len, PHRASES))
_HALVES_OF_DAY = {"am": 0, "a.m.": 0, "pm": 12, "p.m.": 12}


class Kind(IntEnum):
    """Those up to `DATE` are content, and the rest are grammar."""

    WORD = auto()
    NAME = auto()
    #: An identifier, version, path or address.
    CODE = auto()
    NUMBER = auto()
    TIME = auto()
    WEEKDAY = auto()
    DATE = auto()
    ARTICLE = auto()
    POSSESSIVE = auto()
    PREPOSITION = auto()
    AUXILIARY = auto()
    NEGATION = auto()
    CONJUNCTION = auto()
    PUNCTUATION = auto()


FIGURES = frozenset({Kind.NUMBER, Kind.TIME, Kind.WEEKDAY, Kind.DATE})
LABELS = frozenset({Kind.CODE, Kind.NUMBER})
_GRAMMAR = {
    word: kind
    for kind, members in {
        Kind.ARTICLE: vocabulary.ARTICLES,
        Kind.POSSESSIVE: {"'s"},
        Kind.PREPOSITION: vocabulary.PREPOSITIONS,
        Kind.AUXILIARY: vocabulary.AUXILIARIES,
        Kind.NEGATION: vocabulary.NEGATIONS,
        Kind.CONJUNCTION: vocabulary.CONJUNCTIONS | {"&"},
        Kind.PUNCTUATION: set(".,;:!?()—–-"),
    }.items()
    for word in members
}


class Word(NamedTuple):
    """`text` is in lower case, and `key` is what the word is compared by."""

    text: str
    key: str
    kind: Kind
    capital: bool = False

    @property
    def is_content(self) -> bool:
        return self.kind <= Kind.DATE

    @property
    def is_past(self) -> bool:
        regular = self.text.endswith("ed") and not self.text.endswith(("need", "feed", "speed")) and len(self.text) > 3
        return self.kind is not Kind.NAME and (regular or self.text in IRREGULAR_PASTS)


Words = tuple[Word, ...]


def content(words: Words) -> frozenset[str]:
    return frozenset(word.key for word in words if word.kind <= Kind.DATE)


def read(text: str) -> Words:
    """The words of a text, without its last full stop."""
    pieces = _plain(
        [piece for token in _TOKEN.findall(text.replace("’", "'").rstrip(" .!")) for piece in _split(token)]
    )
    words: list[Word] = []
    for index, piece in enumerate(pieces):
        word = _word(piece)
        if word.kind is Kind.NAME and (not words or words[-1].text in ".:!"):
            word = _opening(piece, "".join(pieces[index + 1 : index + 2]))
        elif word.kind is Kind.NAME and len(piece) > 2 and words[-1].text in MONTHS and not piece.isupper():
            words[-1] = words[-1]._replace(kind=Kind.NAME, capital=True)  # "August Strindberg"
        if words and (words[-1].kind in FIGURES or word.kind in FIGURES):
            _join(words, word)
        else:
            words.append(word)
    return tuple(words)


@lru_cache(maxsize=20_000)
def _split(token: str) -> tuple[str, ...]:
    """Apart from its clitic or its unit."""
    lower = token.lower()
    if token in ('"', "'", "“", "”", "‘"):
        return ()
    if (lower,) in PHRASES:
        return (token,)
    if lower.endswith("'s"):
        return token[:-2], "'s"
    for clitic, full in _CLITICS.items():
        if lower.endswith(clitic) and lower != clitic:
            return token.removesuffix(clitic), full
    if (found := _WITH_UNIT.fullmatch(token)) and (found[1][0].isdigit() or found[1] in NUMBERS):
        unit = found[2].lower()
        if unit in _HALVES_OF_DAY or (key(unit) in vocabulary.UNITS and len(found[2].strip("GHS")) > 0):
            return found[1], unit
    return (token,)


def _plain(pieces: list[str]) -> list[str]:
    """With set phrases rewritten, and a currency sign after its amount like any other unit."""
    plain: list[str] = []
    index = 0
    while index < len(pieces):
        piece, length = pieces[index], 1
        rewritten = [piece]
        first = piece.lower() if index == 0 or pieces[index - 1] == "." else piece
        if piece in "$€£¥" and index + 1 < len(pieces):
            rewritten, length = [pieces[index + 1], piece], 2
        elif first in _PHRASE_STARTS or piece == "I'm":
            for phrase in _phrases(first.lower(), pieces[index + 1 : index + _LONGEST_PHRASE]):
                rewritten, length = PHRASES[phrase], len(phrase)
            if rewritten == ["used-to"] and plain and plain[-1] in vocabulary.AUXILIARIES:  # "is used to open"
                rewritten = ["used", "to"]
            if piece == "up" and any(word.endswith("ed") for word in plain):
                rewritten, length = [piece], 1  # "turned it up to 9" sets no maximum.
        plain += rewritten
        index += length
    return plain


def _phrases(first: str, following: list[str]) -> Iterator[tuple[str, ...]]:
    starts = ((first, *following[:length]) for length in range(len(following) + 1))
    return (phrase for phrase in starts if phrase in PHRASES)


@lru_cache(maxsize=50_000)
def _word(piece: str) -> Word:
    text = fold(piece)
    capital = piece != piece.lower()
    if text.removesuffix("s") in WEEKDAYS:
        return Word(text, text.removesuffix("s"), Kind.WEEKDAY)
    if capital and text in MONTHS:
        return Word(text, text, Kind.DATE)
    if figure := _figure(text, capital):
        return figure
    if not text.replace("-", "").replace("'", "").rstrip(".").isalpha() and len(text) > 1 and text != "'s":
        return Word(text, text, Kind.CODE)
    if capital and text != "i":
        return Word(text, key(text) if key(text) in vocabulary.UNITS else stem(text), Kind.NAME, capital=True)
    kind = _GRAMMAR.get(text, Kind.WORD)
    return Word(text, key(text) if kind in (Kind.WORD, Kind.AUXILIARY) else text, kind)


def _figure(text: str, capital: bool) -> Word | None:
    if text in NUMBERS and not capital:
        return Word(text, str(NUMBERS[text]), Kind.NUMBER)
    if text in ORDINALS and text != "second" and not capital:
        return Word(text, f"{ORDINALS[text]}th", Kind.NUMBER)
    if _NUMBER.fullmatch(text):
        return Word(text, text.replace(",", ""), Kind.NUMBER)
    if ordinal := _ORDINAL.fullmatch(text):
        return Word(text, f"{ordinal[1]}th", Kind.NUMBER)
    if _CLOCK.fullmatch(text):
        return Word(text, text.zfill(5), Kind.TIME)
    return Word(text, text, Kind.DATE) if _NUMERIC_DATE.fullmatch(text) else None


def _opening(piece: str, following: str) -> Word:
    """The first word of a sentence, whose capital says nothing."""
    lowered = _word(piece.lower())
    if lowered.text == "will" or (len(piece) > 1 and not piece[1:].islower()):
        return _word(piece)
    if not lowered.is_content:
        return lowered
    is_verb = lowered.is_past and lowered.key in vocabulary.VERBS
    starts_a_name = (
        following[:1].isupper() and following != "I" and not is_verb and lowered.text not in vocabulary.HEDGES
    )
    return _word(piece) if starts_a_name else lowered._replace(capital=True)


def _join(words: list[Word], word: Word) -> None:
    """Add a word, or make it one with the figure before it."""
    last = words[-1]
    day = last.key.removesuffix("th")
    if word.text in _HALVES_OF_DAY and (last.kind is Kind.TIME or last.key.isdecimal()):
        hour, _, minute = last.key.partition(":")
        clock = f"{int(hour) % 12 + _HALVES_OF_DAY[word.text]:02}:{minute or '00'}"
        words[-1] = Word(clock, clock, Kind.TIME)
    elif word.text == "o'clock" and last.key.isdecimal():
        words[-1] = Word(last.text, f"{int(last.key):02}:00", Kind.TIME)
    elif word.text in MULTIPLES and last.key.isdecimal():
        words[-1] = Word(last.text, str(int(last.key) * MULTIPLES[word.text]), Kind.NUMBER)
    elif word.key in MONTHS and word.kind is Kind.DATE and (day.isdecimal() or last.text == "of"):
        _join_day(words, word)
    elif last.kind is Kind.DATE and word.kind is Kind.NUMBER:
        number = word.key.removesuffix("th")
        date = f"{last.key} {number}" if _YEAR.fullmatch(number) else f"{number} {last.key}"
        words[-1] = Word(date, date, Kind.DATE)
    elif last.text in ("in", "since", "until") and _YEAR.fullmatch(word.text):
        words.append(word._replace(kind=Kind.DATE))
    else:
        words.append(word)


def _join_day(words: list[Word], month: Word) -> None:
    """As in "3 May" and "the 3rd of May"."""
    start = len(words) - (2 if words[-1].text == "of" else 1)
    if start < 0 or words[start].kind is not Kind.NUMBER:
        words.append(month)
        return
    date = f"{words[start].key.removesuffix('th')} {month.key}"
    if start and words[start - 1].text == "the":
        start -= 1
    words[start:] = [Word(date, date, Kind.DATE)]
