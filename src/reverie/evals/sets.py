"""Read retrieval sets: items to store, and questions about them. docs/evaluation.md describes the format."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from reverie import InvalidInput, ReverieWarning
from reverie._protocol.write import Details
from reverie.evals._files import read_lines, require_object

# `dataset`, `session` and `replaces` are left out: they would reach beyond the dataset that is being measured.
_NOTE_FIELDS = {"text", "key", *Details.model_fields}


@dataclass(frozen=True, slots=True)
class Item:
    """One text to store. `note` holds the arguments of `remember`, and `id` is what questions cite as evidence."""

    id: str
    note: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Question:
    """A question, with the ids of the items that answer it in `evidence`, which is empty if none does.

    Memory is shown only `text` and `at`. The other fields are for scoring.
    """

    text: str
    at: datetime | None
    group: str
    evidence: frozenset[str]
    answer: object
    #: The items that once answered it, and no longer do.
    stale: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Store:
    """One line of a set: items to write in order, and questions about them. `place` is its file and line."""

    id: str
    place: str
    items: list[Item]
    questions: list[Question]
    #: The words that the speaker's profile should hold, and the outdated ones that it should not.
    profile_has: tuple[str, ...] = ()
    profile_lacks: tuple[str, ...] = ()


def read_set(path: str | os.PathLike[str]) -> Iterator[Store]:
    """Yield the stores of a plain or gzipped JSON Lines file. A bad line raises `InvalidInput` with its number."""
    warned: set[str] = set()

    def parse(value: Any, place: str) -> Store:
        store = _parse_store(value, place)
        if unknown := {name for item in value["items"] for name in item} - _NOTE_FIELDS - {"id"} - warned:
            warned.update(unknown)
            names = ", ".join(map(repr, sorted(unknown)))
            warnings.warn(f"{place}: these fields of items are ignored: {names}", ReverieWarning, stacklevel=3)
        return store

    return read_lines(path, parse)


def _parse_store(value: object, place: str) -> Store:
    fields = require_object(value, "a store")
    items = [_parse_item(item, f"item {n}") for n, item in enumerate(_require_list(fields, "items", "the store"), 1)]
    ids = Counter(item.id for item in items)
    if repeated := [id for id, count in ids.items() if count > 1]:
        raise InvalidInput(f"more than one item has the id {repeated[0]!r}")
    asked = enumerate(_require_list(fields, "questions", "the store"), 1)
    questions = [_parse_question(question, f"question {n}") for n, question in asked]
    for n, question in enumerate(questions, 1):
        if unknown_ids := sorted(id for id in question.evidence if id not in ids):
            raise InvalidInput(f"question {n} has the evidence {unknown_ids[0]!r}, which is no item's id")
        if unknown_ids := sorted(id for id in question.stale if id not in ids):
            raise InvalidInput(f"question {n} has the stale turn {unknown_ids[0]!r}, which is no item's id")
    profile = require_object(fields.get("profile") or {}, "the profile")
    words = (_optional_labels(profile, name, "the profile") for name in ("has", "not"))
    name, line_number = fields.get("id"), place.rpartition(" ")[2]
    return Store(line_number if name is None else _parse_label(name, "the store's id"), place, items, questions, *words)


def _parse_item(value: object, what: str) -> Item:
    fields = require_object(value, what)
    _require_text(fields, what)
    note = {name: field for name, field in fields.items() if name in _NOTE_FIELDS}
    return Item(_parse_label(fields.get("id"), f"the id of {what}"), note)


def _parse_question(value: object, what: str) -> Question:
    fields = require_object(value, what)
    group = fields.get("group")
    return Question(
        text=_require_text(fields, what),
        at=_parse_time(fields.get("at"), what),
        group="ungrouped" if group is None else _parse_label(group, f"the group of {what}"),
        evidence=frozenset(
            _parse_label(id, f"the evidence of {what}") for id in _require_list(fields, "evidence", what)
        ),
        answer=fields.get("answer"),
        stale=frozenset(_optional_labels(fields, "stale", what)),
    )


def _optional_labels(fields: dict[str, Any], name: str, what: str) -> tuple[str, ...]:
    given = [] if fields.get(name) is None else _require_list(fields, name, what)
    return tuple(_parse_label(one, f"each of the {name!r} of {what}") for one in given)


def _require_list(fields: dict[str, Any], name: str, what: str) -> list[object]:
    if not isinstance(value := fields.get(name), list):
        raise InvalidInput(f"{what} needs a list called {name!r}")
    return value


def _require_text(fields: dict[str, Any], what: str) -> str:
    if not isinstance(text := fields.get("text"), str) or not text.strip():
        raise InvalidInput(f"{what} needs a 'text' that is not blank")
    return text


def _parse_label(value: object, what: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InvalidInput(f"{what} must be a string or a whole number, not {value!r:.40}")
    return str(value)


def _parse_time(value: Any, what: str) -> datetime | None:
    try:
        return None if value is None else datetime.fromisoformat(value)
    except (TypeError, ValueError):
        raise InvalidInput(f"the 'at' of {what} must be an ISO 8601 time, not {value!r:.40}") from None
