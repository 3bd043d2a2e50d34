"""An item as a record, and any record as an item.

The namespace is the scope, the key is the key, the value is the metadata, and the text is what can be searched.

LangGraph's filters on values, and its patterns for namespaces.
"""

import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote

from langgraph.store.base import MatchCondition, PutOp, SearchItem, get_text_at_path

from reverie import InvalidInput, Match, Record

#: The metadata that is not the value's: "created_at", "ttl" in minutes, "indexed", and the "field" that is the text.
OWN = "_langgraph"
#: A value that says one thing under such a name is that text, with no label.
TEXT_FIELDS = ("text", "content", "memory", "fact", "data")

_NOT_FOR_A_SEGMENT = re.compile(r"[%/\x00-\x1f\x7f-\x9f]|^\s|\s$")


def scope_of(namespace: Sequence[str]) -> str | None:
    """Relative to the handle's scope."""
    return "/".join(_NOT_FOR_A_SEGMENT.sub(lambda found: quote(found[0], safe=""), one) for one in namespace) or None


def namespace_of(scope: str, root: str) -> tuple[str, ...]:
    return tuple(unquote(segment) for segment in scope.removeprefix(root).split("/") if segment)


def _leaves(value: object, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _leaves(inner, f"{path} {name}".lstrip())
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _leaves(inner, path)
    elif value is not None and str(value).strip():
        yield path, value


def _text(value: Mapping[str, Any], paths: Sequence[str] | None) -> str:
    if paths and "$" not in paths:
        return "\n".join(text for path in paths for text in get_text_at_path(value, path))
    leaves = list(_leaves(value, ""))
    texts = [(path, leaf) for path, leaf in leaves if isinstance(leaf, str)]
    if len(texts) == 1 and texts[0][0] in TEXT_FIELDS:
        return texts[0][1]
    return "\n".join(f"{path}: {leaf}" for path, leaf in leaves)


def note_of(op: PutOp, fields: Sequence[str] | None) -> tuple[str, dict[str, Any]]:
    """The text and the metadata of a put. An item that is not to be searched has only its key for a text."""
    if not isinstance(op.value, Mapping):
        raise InvalidInput(f"an item's value must be a dict, not {type(op.value).__name__}")
    if OWN in op.value:
        raise InvalidInput(f"the field {OWN!r} is kept for the store's own use; rename it")
    text = "" if op.index is False else _text(op.value, op.index or fields)
    if not text.strip():
        return op.key, {**op.value, OWN: {"indexed": False, "ttl": op.ttl}}
    # Held once, so that a correction through `Memory.update` shows in the value too.
    field = next((name for name in TEXT_FIELDS if op.value.get(name) == text), None)
    return text, {**op.value, **({field: None} if field else {}), OWN: {"field": field, "ttl": op.ttl}}


def own(record: Record) -> dict[str, Any]:
    found = record.metadata.get(OWN)
    return found if isinstance(found, dict) else {}


def value_of(record: Record) -> dict[str, Any]:
    value = {name: inner for name, inner in record.metadata.items() if name != OWN}
    field = own(record).get("field") if own(record) else "text"
    return {**value, field: record.text} if field else value


def created_at(record: Record) -> datetime:
    return datetime.fromisoformat(first) if (first := own(record).get("created_at")) else record.recorded_at


def item_of(record: Record, root: str) -> SearchItem:
    return SearchItem(
        namespace=namespace_of(record.scope, root),
        key=record.key or record.id,
        value=value_of(record),
        created_at=created_at(record),
        updated_at=record.recorded_at,
        score=record.score if isinstance(record, Match) else None,
    )


_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ("$eq", "$ne", *_ORDERINGS)
_PLAIN_NAME = re.compile(r"[\w -]+")


def _is_operators(wanted: object) -> bool:
    return isinstance(wanted, Mapping) and any(str(name).startswith("$") for name in wanted)


def check(wanted: object) -> None:
    """Refuse an unknown operator, even if there is no item to try it on."""
    for name, inner in wanted.items() if isinstance(wanted, Mapping) else ():
        if _is_operators(wanted) and name not in _OPERATORS:
            raise InvalidInput(f"the filter's {name!r} is not one of {', '.join(_OPERATORS)}")
        check(None if _is_operators(wanted) else inner)


def _holds(value: Any, name: str, operand: Any) -> bool:
    if name not in _ORDERINGS:
        return bool(value == operand) == (name == "$eq")
    comparable = any(isinstance(value, kind) and isinstance(operand, kind) for kind in (str, int | float))
    return comparable and _ORDERINGS[name](value, operand)


def passes(value: Any, wanted: Any) -> bool:
    if _is_operators(wanted):
        return all(_holds(value, name, operand) for name, operand in wanted.items())
    if isinstance(wanted, Mapping):
        return isinstance(value, Mapping) and all(passes(value.get(name), inner) for name, inner in wanted.items())
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(passes, value, wanted))
    return bool(value == wanted)


def narrowing(wanted: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The part of a filter that `where` can apply before a search is cut. `passes` still has the last word."""
    where: dict[str, Any] = {}
    for name, inner in wanted.items():
        if not _PLAIN_NAME.fullmatch(name) or (not prefix and name in TEXT_FIELDS):
            continue
        if isinstance(inner, Mapping) and not _is_operators(inner):
            where |= narrowing(inner, f"{prefix}{name}.")
            continue
        tests = inner if isinstance(inner, Mapping) else {"$eq": inner}
        if simple := {test: operand for test, operand in tests.items() if _is_simple(test, operand)}:
            where[prefix + name] = simple
    return where


def _is_simple(test: str, operand: object) -> bool:
    return test not in _ORDERINGS if isinstance(operand, bool) else isinstance(operand, str | int | float)


def fits(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    size = len(condition.path)
    part = namespace[:size] if condition.match_type == "prefix" else namespace[len(namespace) - size :]
    return size <= len(namespace) and all(want in ("*", has) for want, has in zip(condition.path, part, strict=True))
