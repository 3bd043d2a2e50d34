"""Extracts the entities and relations from a JSON record or a table row."""

import re
from collections.abc import Iterator
from typing import Any

from reverie._text.dates import MONTHS, WEEKDAYS
from reverie._text.facts import value_as_text
from reverie._text.graph.names import Mention, Triple, mention, mention_with_hint, role_type, shape_type
from reverie._text.terms import STOP_WORDS, listed, terms

#: The fields that can identify an object, best first.
_NAME_FIELDS = ("name", "full_name", "title", "issue", "subject")
_ID_FIELDS = ("id", "key", "sku", "approach", "goal", "label", "path", "file", "email")
_TYPE_FIELDS = ("type", "kind")
#: These fields hold a state or a remark, even if capitalised. As entities, their values would link unrelated records.
_REMARK_FIELDS = listed(
    """status state priority severity type kind description note notes comment comments reason cause summary text
    content message body date time at price amount total cost size unit currency gender"""
)
_NOT_NAMES = listed("yes no true false none null n/a na unknown tbd ok") | {*MONTHS, *WEEKDAYS}
_PARTICLES = listed("of the and for & de del la le du da van von der bin al")
_FIGURE = re.compile(r"(?:[A-Z]{3} |[^\w\s]{0,2})\d[\d\W]*(?:[A-Za-z]{1,3}|T[\d:.+Z-]+)?|[A-Z][a-z]+\.? \d\d?,? \d{4}")
_NUMBERED = re.compile(r"\w+(?<!row)(?<!line)(?<!serial)_(?:id|number|no)|order|invoice|ticket|issue")
_EXTENSION = re.compile(r"\.[A-Za-z]{3,6}\Z")
_PLURAL = re.compile(r"(?:(?<=ss|ch|sh)|(?<=x))es\Z|s\Z")
_CELL = re.compile(r"(.{1,100}?): (.*)")
_LONGEST_LABEL = 200
_MOST_NAME_WORDS = 6
#: Only the innermost keys make a predicate, so that a deep record costs no more than a flat one.
_MOST_KEYS = 4


def statements(record: dict[str, Any] | list[Any], title: str | None, is_row: bool) -> Iterator[Mention | Triple]:
    """Yield the entities and relations in `record`. Each object is the subject of the relations in its fields.

    If no field names the record, `title` is its subject. If there is no title either, only entities are yielded.
    """
    waiting: list[tuple[Any, Mention | None, tuple[str, ...]]] = [(record, None, ())]
    while waiting:
        value, owner, keys = waiting.pop()
        predicate = "_".join(keys)
        if isinstance(value, list):
            waiting += [(item, owner, keys) for item in reversed(value)]
        elif isinstance(value, dict):
            fields = [(_snake_case(key) or "value", member) for key, member in value.items()]
            if found := _subject(fields, keys[-1] if keys else "", title or "", is_row):
                subject, used = found
                yield Triple(owner, predicate, subject) if owner else subject
                owner, keys, fields = subject, (), [field for field in fields if field[0] not in used]
            elif value is record and title and not is_row:
                owner = mention(title, "record")
            waiting += [(member, owner, (*keys, key)[-_MOST_KEYS:]) for key, member in reversed(fields)]
        elif text := value_as_text(value):
            target = _entity_or_value(text, keys[-1] if keys else "")
            if owner:
                yield Triple(owner, predicate, target)
            elif isinstance(target, Mention):
                yield target


def cells(row: str) -> dict[str, Any]:
    """Parse a `row` of "column: value" lines into a dict. A line with no column continues the cell above it."""
    lines: dict[str, list[str]] = {}
    cell: list[str] = []
    for line in row.splitlines():
        if found := _CELL.match(line):
            cell = lines.setdefault(found[1], [])
        cell.append(found[2] if found else line)
    return {column: "\n".join(value) for column, value in lines.items()}


def _snake_case(key: str) -> str:
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z][a-z]|ID\b)", " ", key[:_LONGEST_LABEL])
    return re.sub(r"[\s!-/:-@\[-`{-~]+", "_", spaced.lower()).strip("_")


def _subject(fields: list[tuple[str, Any]], role: str, title: str, is_row: bool) -> tuple[Mention, set[str]] | None:
    """Return the entity that a JSON object or table row describes and the keys that name it, or None."""
    labels = {
        key: value.strip()
        for key, value in fields
        if isinstance(value, str) and len(value) <= _LONGEST_LABEL and any(map(str.isalnum, value))
    }
    if {"first_name", "last_name"} <= labels.keys() and "name" not in labels:
        return mention(f"{labels['first_name']} {labels['last_name']}", "person"), {"first_name", "last_name"}
    field = _identifying_field(labels, is_row, is_titled=bool(title) and not role)
    if field is None:
        return None
    name, noun = labels[field], re.sub(r"_?(?:name|id|number|no)\Z", "", field)
    type_field = next((key for key in _TYPE_FIELDS if key in labels), None)
    type = _snake_case(labels[type_field]) if type_field else None
    if name.isdigit() and field not in _NAME_FIELDS:  # Prefix the number, so that order 7 and customer 7 differ.
        prefix = noun or type or _singular(role or _snake_case(_EXTENSION.sub("", title))) or field
        return mention(f"{prefix} {name}".replace("_", " "), type or "record"), {field, type_field or field}
    guess = role_type(noun) or role_type(role) or "record"
    return mention(name, type) if type else mention_with_hint(name, guess), {field, type_field or field}


def _singular(plural: str) -> str:
    """Return the singular of `plural`, or `plural` itself if a keyword search for the singular would not find it."""
    singular = plural if plural.endswith(("ss", "us", "is")) else _PLURAL.sub("", re.sub(r"ies\Z", "y", plural))
    return singular if terms(singular).keys() <= terms(plural).keys() else plural


def _identifying_field(labels: dict[str, str], is_row: bool, *, is_titled: bool) -> str | None:
    """Return the key in `labels` whose value best names the object, or None."""
    worded = [key for key, value in labels.items() if not _FIGURE.fullmatch(value)]
    first = next(iter(labels), "")
    # A titled record that mentions a region or an owner in a later field is still about its title.
    with_role = [key for key in worded if role_type(key) and (key == first or not is_titled)]
    # A row's first column names the row itself, while a later "customer_name" names something else.
    candidates = [
        *(key for key in _NAME_FIELDS if key in worded),
        *([first] if is_row and first in worded and _is_name(labels[first], first) and first[-2:] != "id" else []),
        *(key for key in _ID_FIELDS if key in worded),
        *([first] if _NUMBERED.fullmatch(first) and f"{first.rpartition('_')[0]}_name" not in worded else []),
        *(key for key in worded if key.endswith("_name")),
        *(key for key in worded if key.endswith("_id")),
        *(key for key in worded if (is_row or key in with_role) and _is_name(labels[key], key)),
        *(key for key in labels if key == "id" or key.endswith("_id")),
        *(key for key in worded if is_row and key not in _REMARK_FIELDS),
    ]
    return next(iter(candidates), None)


def _is_name(text: str, key: str) -> bool:
    words = text.split(maxsplit=_MOST_NAME_WORDS)
    if len(text) > _LONGEST_LABEL or len(words) > _MOST_NAME_WORDS or key.rpartition("_")[2] in _REMARK_FIELDS:
        return False
    if not any(map(str.isalpha, text)) or _FIGURE.fullmatch(text) or text.lower() in _NOT_NAMES:
        return False
    if text.lower() in STOP_WORDS and not text.isupper():
        return False
    if len(words) == 1 and (shape_type(text) or not text.islower() or role_type(key) or "/" in text):
        return not text.endswith(("。", "!", "?"))
    return not text[0].islower() and all(not word[0].islower() or word in _PARTICLES for word in words)


def _entity_or_value(text: str, key: str) -> Mention | str:
    if text.isdigit() and key.endswith("_id") and len(text) <= _LONGEST_LABEL:
        return mention(f"{key.removesuffix('_id')} {text}".replace("_", " "), "record")
    return mention_with_hint(text, role_type(key)) if _is_name(text, key) else text
