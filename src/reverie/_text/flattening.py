"""A JSON record as statements: one for each value, named by its keys and by the thing that it belongs to."""

import json
import re
from collections.abc import Iterator
from typing import Any

#: The fields that say which thing an object is, the most telling first.
_IDENTIFYING = ("name", "title", "issue", "subject", "id", "key", "approach", "goal", "label", "email", "sku")
_LONGEST_LABEL = 100
_LONGEST_LIST = 8
_LONGEST_LIST_CHARACTERS = 200
#: Only the innermost keys name a value, so that a deep record costs no more than a flat one.
_MOST_KEYS = 6
#: JSON can spell a NUL or a lone surrogate, which no text may hold. The group is for escapes that only look like them.
_UNSTORABLE = re.compile(r"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\u(?:0000|d[89a-f]\w\w)", re.IGNORECASE)


def parsed(text: str) -> dict[str, Any] | list[Any] | None:
    """The object or array that the text is, if it is one. Numbers stay as they were written."""
    text = text.strip()
    if text[:1] + text[-1:] not in ("{}", "[]"):
        return None
    text = _UNSTORABLE.sub(lambda found: found[1] or ("" if found[0] == r"\u0000" else "\ufffd"), text)
    try:
        value: dict[str, Any] | list[Any] = json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return None
    return value


def leaves(record: dict[str, Any] | list[Any]) -> Iterator[tuple[str, str]]:
    """Each value's name and text, in the record's order. An item of a bare list has no name."""
    waiting: list[tuple[Any, tuple[str, ...], str]] = [(record, (), "")]
    while waiting:
        value, keys, owner = waiting.pop()
        if isinstance(value, dict):
            field = _identifying_field(value)
            label = _written(value[field]) if field else ""
            inner = f"{label} ({owner[:_LONGEST_LABEL]})" if label and owner else label or owner
            for key, member in reversed(value.items()):
                waiting.append((member, (*keys, _spoken(key))[-_MOST_KEYS:], owner if key == field else inner))
        elif isinstance(value, list) and not (keys and _is_short(value)):
            for number, member in reversed(list(enumerate(value, 1))):
                # Without a number, the fields of nameless objects would read as rival values of one thing.
                is_nameless = isinstance(member, dict) and len(value) > 1 and not _identifying_field(member)
                waiting.append((member, (*(keys or ("item",)), str(number)) if is_nameless else keys, owner))
        elif written := _written(value):
            yield " ".join([*keys, f'of "{owner}"' if " " in owner else f"of {owner}"] if owner else keys), written


def _identifying_field(value: dict[str, Any]) -> str | None:
    usable = {
        key.lower(): key
        for key, member in value.items()
        if isinstance(member, str) and 0 < len(member) <= _LONGEST_LABEL
    }
    suffixed = (key for key in usable.values() if key.endswith(("_name", "_id", "Name", "Id")))
    return next((usable[name] for name in _IDENTIFYING if name in usable), next(suffixed, None))


def _is_short(items: list[Any]) -> bool:
    is_flat = len(items) <= _LONGEST_LIST and not any(isinstance(item, dict | list) for item in items)
    return is_flat and len(_written(items)) <= _LONGEST_LIST_CHARACTERS


def _spoken(key: str) -> str:
    spaced = re.sub(r"(?<=[a-z]{2})[A-Z](?=[a-z])", lambda found: f" {found[0].lower()}", key[:_LONGEST_LABEL])
    return spaced.replace("_", " ").strip()


def _written(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(filter(None, map(_written, value)))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value).strip()
