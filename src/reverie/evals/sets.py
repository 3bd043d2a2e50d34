"""The reader of retrieval sets. docs/evaluation.md describes the format."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from reverie import InvalidInput, ReverieWarning
from reverie._protocol.write import Details
from reverie._types.files import json_lines, open_file

UNGROUPED = "ungrouped"

# `dataset`, `session` and `replaces` are left out: they would reach beyond the dataset that is being measured.
_NOTE_FIELDS = {"text", "key", *Details.model_fields}


@dataclass(frozen=True, slots=True)
class Item:
    """Something to remember. `note` is what `remember_many` takes, and does not hold the id."""

    id: str
    note: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Question:
    """Only `text` and `at` may be shown to what is measured. With no evidence, it cannot be answered."""

    text: str
    at: datetime | None
    group: str
    evidence: frozenset[str]
    answer: object


@dataclass(frozen=True, slots=True)
class Store:
    """Items to write, in order, and questions about them. `place` names its file and line."""

    id: str
    place: str
    items: list[Item]
    questions: list[Question]


def read_set(path: str | os.PathLike[str]) -> Iterator[Store]:
    """The stores of a plain or gzipped set, one at a time. A bad line raises `InvalidInput` with its number."""
    file = Path(path)
    ignored: set[str] = set()
    with open_file(file) as stream:
        for number, value in json_lines(stream, str(file)):
            place = f"{file}, line {number}"
            try:
                store = _store(value, number, place)
            except InvalidInput as error:
                raise InvalidInput(f"{place}: {error}") from None
            unknown = {name for item in value["items"] for name in item} - _NOTE_FIELDS - {"id"} - ignored
            if unknown:
                ignored |= unknown
                names = ", ".join(map(repr, sorted(unknown)))
                warnings.warn(f"{place}: these fields of items are ignored: {names}", ReverieWarning, stacklevel=2)
            yield store


def _store(value: object, number: int, place: str) -> Store:
    fields = _object(value, "a store")
    items = [_item(item, f"item {n}") for n, item in enumerate(_list(fields, "items", "the store"), 1)]
    ids = Counter(item.id for item in items)
    if repeated := [id for id, count in ids.items() if count > 1]:
        raise InvalidInput(f"more than one item has the id {repeated[0]!r}")
    asked = enumerate(_list(fields, "questions", "the store"), 1)
    questions = [_question(question, f"question {n}") for n, question in asked]
    for n, question in enumerate(questions, 1):
        if unknown_ids := sorted(id for id in question.evidence if id not in ids):
            raise InvalidInput(f"question {n} has the evidence {unknown_ids[0]!r}, which is no item's id")
    name = fields.get("id")
    return Store(str(number) if name is None else _label(name, "the store's id"), place, items, questions)


def _item(value: object, what: str) -> Item:
    fields = _object(value, what)
    _text(fields, what)
    note = {name: field for name, field in fields.items() if name in _NOTE_FIELDS}
    return Item(_label(fields.get("id"), f"the id of {what}"), note)


def _question(value: object, what: str) -> Question:
    fields = _object(value, what)
    group = fields.get("group")
    return Question(
        text=_text(fields, what),
        at=_time(fields.get("at"), what),
        group=UNGROUPED if group is None else _label(group, f"the group of {what}"),
        evidence=frozenset(_label(id, f"the evidence of {what}") for id in _list(fields, "evidence", what)),
        answer=fields.get("answer"),
    )


def _object(value: object, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InvalidInput(f"{what} must be a JSON object, not {value!r:.40}")
    return value


def _list(fields: dict[str, Any], name: str, what: str) -> list[object]:
    if not isinstance(value := fields.get(name), list):
        raise InvalidInput(f"{what} needs a list called {name!r}")
    return value


def _text(fields: dict[str, Any], what: str) -> str:
    if not isinstance(text := fields.get("text"), str) or not text.strip():
        raise InvalidInput(f"{what} needs a 'text' that is not blank")
    return text


def _label(value: object, what: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InvalidInput(f"{what} must be a string or a whole number, not {value!r:.40}")
    return str(value)


def _time(value: Any, what: str) -> datetime | None:
    try:
        return None if value is None else datetime.fromisoformat(value)
    except (TypeError, ValueError):
        raise InvalidInput(f"the 'at' of {what} must be an ISO 8601 time, not {value!r:.40}") from None
