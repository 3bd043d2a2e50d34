"""What the tools return, and how it is made to fit a budget of tokens."""

import json
from collections.abc import Callable, Mapping
from typing import NotRequired, TypeVar

from typing_extensions import TypedDict  # pydantic cannot read typing's before Python 3.12.

from reverie._text.excerpts import excerpt
from reverie._text.quoting import inert
from reverie._text.tokens import estimate_tokens
from reverie._types.records import Match, Origin, Outcome, Record

R = TypeVar("R", bound=Mapping[str, object])

#: A text is given two or three sentences before a further record is given any.
_FAIR_CHARACTERS = 240
_LEAST_CHARACTERS = 20
_LABEL_CHARACTERS = 160
#: No text averages more characters to a token by the estimate.
CHARACTERS_PER_TOKEN = 8
MOST_NOTES = 3


class Rival(TypedDict):
    id: str
    text: str


class Shown(TypedDict):
    id: str
    text: str
    at: str
    origin: Origin
    shortened: NotRequired[bool]
    title: NotRequired[str]
    expires: NotRequired[str]
    source: NotRequired[str]
    speaker: NotRequired[str]
    scope: NotRequired[str]
    key: NotRequired[str]
    status: NotRequired[str]
    conflicts: NotRequired[list[Rival]]
    no_longer_true: NotRequired[list[str]]


class Remembered(TypedDict):
    id: str
    outcome: Outcome
    note: str
    related: list[Shown]
    cut: bool


class Recalled(TypedDict):
    note: str
    matches: list[Shown]
    confidence: float
    gaps: list[str]
    cut: bool


class Resolved(TypedDict):
    kept: list[str]
    superseded: list[str]
    note: NotRequired[str]


class Forgotten(TypedDict):
    erased: int
    note: NotRequired[str]


class Recorded(TypedDict):
    id: str
    note: str


class Suggestion(TypedDict):
    id: str
    text: str
    successes: int
    failures: int


class Suggested(TypedDict):
    note: str
    procedures: list[Suggestion]
    cut: bool


def as_text(result: Mapping[str, object]) -> str:
    return json.dumps(result, ensure_ascii=False, separators=(",", ":"))


def brief(text: str, characters: int, question: str = "") -> str:
    return inert(excerpt(text, question, characters))


def shown(record: Record, characters: int, question: str = "") -> Shown:
    def label(text: str) -> str:
        return brief(text, min(characters, _LABEL_CHARACTERS))

    text = brief(record.text, characters, question)
    result = Shown(id=record.id, text=text, at=record.at.date().isoformat(), origin=record.origin)
    if len(record.text) > characters:
        result["shortened"] = True
    if record.title:
        result["title"] = label(record.title)
    if record.expires:
        result["expires"] = record.expires.isoformat(timespec="seconds")
    if record.citation:
        result["source"] = label(record.citation)
    if record.speaker:
        result["speaker"] = label(record.speaker)
    if record.home != "/":
        result["scope"] = label(record.home)
    if record.key:
        result["key"] = label(record.key)
    if record.status != "current":
        result["status"] = record.status
    if isinstance(record, Match) and record.conflicts:
        result["conflicts"] = [Rival(id=one.id, text=label(one.text)) for one in record.conflicts[:MOST_NOTES]]
    if isinstance(record, Match) and record.outdated:
        result["no_longer_true"] = [label(part) for part in record.outdated[:MOST_NOTES]]
    return result


def fitted(build: Callable[[int, int], R], items: int, max_tokens: int) -> R:
    """The fullest `build(count, characters)` within the budget: as many of the items as fit, then as much of each."""

    def fits(count: int, characters: int) -> bool:
        return estimate_tokens(as_text(build(count, characters))) <= max_tokens

    count = _most(lambda count: fits(count, _FAIR_CHARACTERS), 0, items)
    least = _FAIR_CHARACTERS if count else _LEAST_CHARACTERS
    if items and not count and fits(1, least):
        count = 1
    return build(count, _most(lambda characters: fits(count, characters), least, max_tokens * CHARACTERS_PER_TOKEN))


def _most(holds: Callable[[int], bool], low: int, high: int) -> int:
    """Cost does not rise strictly with length, so this returns only `low` or a number that was seen to hold."""
    if holds(high):
        return high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
