"""LangGraph's filters on values, and its patterns for namespaces."""

import operator
import re
from collections.abc import Mapping
from typing import Any

from langgraph.store.base import MatchCondition

from reverie import InvalidInput
from reverie.integrations.langgraph._items import TEXT_FIELDS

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
