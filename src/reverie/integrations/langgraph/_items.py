"""Converting between LangGraph's store items and records, and evaluating LangGraph's filters.

An item's namespace is the record's scope, and its value the metadata. The record's text is what can be searched.
"""

import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote

from langgraph.store.base import MatchCondition, PutOp, SearchItem, get_text_at_path

from reverie import InvalidInput, Match, Record

#: The metadata key for the store's own data: "created_at", "ttl" in minutes, "indexed", and the text's "field".
STORE_FIELD = "_langgraph"
#: If a value's only string is in one of these fields, it becomes the record's text with no "field: " label.
_TEXT_FIELDS = ("text", "content", "memory", "fact", "data")

_UNSAFE_IN_SCOPE = re.compile(r"[%/\x00-\x1f\x7f-\x9f]|^\s|\s$")
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ("$eq", "$ne", *_ORDERINGS)
_PLAIN_NAME = re.compile(r"[\w -]+")


def scope_of(namespace: Sequence[str]) -> str | None:
    """Return the scope of `namespace`, relative to the handle's scope, or None for the empty namespace."""
    return "/".join(_UNSAFE_IN_SCOPE.sub(lambda found: quote(found[0], safe=""), one) for one in namespace) or None


def namespace_of(scope: str, root: str) -> tuple[str, ...]:
    return tuple(unquote(segment) for segment in scope.removeprefix(root).split("/") if segment)


def _leaves(value: object, path: str) -> Iterator[tuple[str, object]]:
    """Yield each non-blank scalar in a JSON `value`, with the keys that lead to it joined by spaces."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _leaves(inner, f"{path} {name}".lstrip())
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _leaves(inner, path)
    elif value is not None and str(value).strip():
        yield path, value


def _searchable_text(value: Mapping[str, Any], paths: Sequence[str] | None) -> str:
    """Return the text at `paths` in `value` or, with no paths, all of `value` as labelled lines."""
    if paths and "$" not in paths:
        return "\n".join(text for path in paths for text in get_text_at_path(value, path))
    leaves = list(_leaves(value, ""))
    texts = [(path, leaf) for path, leaf in leaves if isinstance(leaf, str)]
    if len(texts) == 1 and texts[0][0] in _TEXT_FIELDS:
        return texts[0][1]
    return "\n".join(f"{path}: {leaf}" for path, leaf in leaves)


def note_of(op: PutOp, fields: Sequence[str] | None) -> tuple[str, dict[str, Any]]:
    """Return the text and the metadata to store for a put. An item that is not indexed gets its key as its text."""
    if not isinstance(op.value, Mapping):
        raise InvalidInput(f"an item's value must be a dict, not {type(op.value).__name__}")
    if STORE_FIELD in op.value:
        raise InvalidInput(f"the field {STORE_FIELD!r} is kept for the store's own use; rename it")
    text = "" if op.index is False else _searchable_text(op.value, op.index or fields)
    if not text.strip():
        return op.key, {**op.value, STORE_FIELD: {"indexed": False, "ttl": op.ttl}}
    # The text is not repeated in the metadata, so that a correction through `Memory.update` changes the value too.
    field = next((name for name in _TEXT_FIELDS if op.value.get(name) == text), None)
    return text, {**op.value, **({field: None} if field else {}), STORE_FIELD: {"field": field, "ttl": op.ttl}}


def store_fields(record: Record) -> dict[str, Any]:
    """Return the bookkeeping that `ReverieStore` keeps in a record's metadata, or an empty dict if there is none."""
    found = record.metadata.get(STORE_FIELD)
    return found if isinstance(found, dict) else {}


def value_of(record: Record) -> dict[str, Any]:
    """Rebuild an item's value from `record`. A record that LangGraph did not write has its text under "text"."""
    value = {name: inner for name, inner in record.metadata.items() if name != STORE_FIELD}
    field = store_fields(record).get("field") if store_fields(record) else "text"
    return {**value, field: record.text} if field else value


def created_at(record: Record) -> datetime:
    created = store_fields(record).get("created_at")
    return datetime.fromisoformat(created) if created else record.recorded_at


def item_of(record: Record, root: str) -> SearchItem:
    return SearchItem(
        namespace=namespace_of(record.scope, root),
        key=record.key or record.id,
        value=value_of(record),
        created_at=created_at(record),
        updated_at=record.recorded_at,
        score=record.score if isinstance(record, Match) else None,
    )


def _has_operators(wanted: object) -> bool:
    return isinstance(wanted, Mapping) and any(str(name).startswith("$") for name in wanted)


def check_filter(wanted: object) -> None:
    """Raise `InvalidInput` if the filter `wanted` has an unknown operator, even if there is no item to test."""
    for name, inner in wanted.items() if isinstance(wanted, Mapping) else ():
        if not _has_operators(wanted):
            check_filter(inner)
        elif name not in _OPERATORS:
            raise InvalidInput(f"the filter's {name!r} is not one of {', '.join(_OPERATORS)}")


def _compare(value: Any, name: str, operand: Any) -> bool:
    if name not in _ORDERINGS:
        return bool(value == operand) == (name == "$eq")
    comparable = any(isinstance(value, kind) and isinstance(operand, kind) for kind in (str, int | float))
    return comparable and _ORDERINGS[name](value, operand)


def matches_filter(value: Any, wanted: Any) -> bool:
    if _has_operators(wanted):
        return all(_compare(value, name, operand) for name, operand in wanted.items())
    if isinstance(wanted, Mapping):
        return isinstance(value, Mapping) and all(
            matches_filter(value.get(name), inner) for name, inner in wanted.items()
        )
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(matches_filter, value, wanted))
    return bool(value == wanted)


def to_where(wanted: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the part of the filter `wanted` that the store can apply. `matches_filter` must still check results."""
    where: dict[str, Any] = {}
    for name, inner in wanted.items():
        if not _PLAIN_NAME.fullmatch(name) or (not prefix and name in _TEXT_FIELDS):
            continue
        if isinstance(inner, Mapping) and not _has_operators(inner):
            where |= to_where(inner, f"{prefix}{name}.")
            continue
        tests = inner if isinstance(inner, Mapping) else {"$eq": inner}
        if simple := {test: operand for test, operand in tests.items() if _where_supports(test, operand)}:
            where[prefix + name] = simple
    return where


def _where_supports(test: str, operand: object) -> bool:
    return test not in _ORDERINGS if isinstance(operand, bool) else isinstance(operand, str | int | float)


def matches_namespace(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    size = len(condition.path)
    part = namespace[:size] if condition.match_type == "prefix" else namespace[len(namespace) - size :]
    return size <= len(namespace) and all(want in ("*", has) for want, has in zip(condition.path, part, strict=True))
