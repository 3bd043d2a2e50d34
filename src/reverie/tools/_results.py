"""The types that the tools return, and the functions that fit a result into a token budget."""

import json
from collections.abc import Callable, Mapping
from typing import NotRequired, TypeVar

from typing_extensions import TypedDict  # pydantic cannot read typing's before Python 3.12.

from reverie._text.excerpts import excerpt
from reverie._text.quoting import sanitise
from reverie._text.tokens import estimate_tokens
from reverie._types.records import Match, Origin, Outcome, Record

R = TypeVar("R", bound=Mapping[str, object])

#: Two or three sentences. Each record gets this much room before a further record is included.
_PREFERRED_CHARACTERS = 240
_MIN_CHARACTERS = 20
_LABEL_CHARACTERS = 160
#: An upper bound on the characters in a token, as `estimate_tokens` counts them.
CHARACTERS_PER_TOKEN = 8
#: The most conflicts, and the most outdated parts, that are shown for one match.
_MAX_LISTED = 3


class ConflictingRecord(TypedDict):
    id: str
    text: str
    at: str


class ShownRecord(TypedDict):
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
    conflicts: NotRequired[list[ConflictingRecord]]
    no_longer_true: NotRequired[list[str]]


class Remembered(TypedDict):
    id: str
    outcome: Outcome
    note: str
    related: list[ShownRecord]
    cut: bool


class Recalled(TypedDict):
    note: str
    matches: list[ShownRecord]
    confidence: float
    gaps: list[str]
    cut: bool


class Profiled(TypedDict):
    profile: str


class Prompted(TypedDict):
    context: str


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


def to_json(result: Mapping[str, object]) -> str:
    return json.dumps(result, ensure_ascii=False, separators=(",", ":"))


def count_as_json(text: str) -> int:
    return estimate_tokens(json.dumps(text, ensure_ascii=False)[1:-1])


def shorten(text: str, characters: int, question: str = "") -> str:
    """Cut `text` to the `characters` most relevant to `question`, and escape it for use in a prompt."""
    return sanitise(excerpt(text, question, characters))


def show_record(record: Record, characters: int, question: str = "") -> ShownRecord:
    """Return the fields of `record` that a model needs, with its text shortened to `characters`."""

    def label(text: str) -> str:
        return shorten(text, min(characters, _LABEL_CHARACTERS))

    text = shorten(record.text, characters, question)
    result = ShownRecord(id=record.id, text=text, at=record.at.date().isoformat(), origin=record.origin)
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
    if record.written_scope != "/":
        result["scope"] = label(record.written_scope)
    if record.key:
        result["key"] = label(record.key)
    if record.status != "current":
        result["status"] = record.status
    if isinstance(record, Match) and record.conflicts:
        result["conflicts"] = [
            {"id": one.id, "text": label(one.text), "at": one.at.date().isoformat()}
            for one in record.conflicts[:_MAX_LISTED]
        ]
    if isinstance(record, Match) and record.outdated:
        result["no_longer_true"] = [label(part) for part in record.outdated[:_MAX_LISTED]]
    return result


def fit_to_budget(build: Callable[[int, int], R], items: int, max_tokens: int) -> R:
    """Return `build(count, characters)` with as many items, and then as much text, as fit in `max_tokens`."""

    def fits(count: int, characters: int) -> bool:
        return estimate_tokens(to_json(build(count, characters))) <= max_tokens

    count = _largest(lambda count: fits(count, _PREFERRED_CHARACTERS), 0, items)
    minimum = _PREFERRED_CHARACTERS if count else _MIN_CHARACTERS
    if items and not count and fits(1, minimum):
        count = 1
    characters = _largest(lambda size: fits(count, size), minimum, max_tokens * CHARACTERS_PER_TOKEN)
    return build(count, characters)


def _largest(fits: Callable[[int], bool], low: int, high: int) -> int:
    """Binary-search for the largest number up to `high` that `fits`, or return `low` if none is found.

    Token cost does not rise strictly with length, so a result above `low` is always one that was tested.
    """
    if fits(high):
        return high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low
