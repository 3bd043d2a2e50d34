"""Values that are typed as text: durations, times and JSON objects."""

import re
from datetime import datetime, timedelta
from typing import Any

import typer

from reverie.lines import json_value

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DURATION = re.compile(rf"(\d+(?:\.\d+)?) ?([{''.join(_UNITS)}])")
_EXAMPLES = "a duration such as 90s, 15m, 12h, 30d or 2w"


class UsageError(typer.TyperException):
    """The options do not make sense together."""

    exit_code = 2


def duration(text: str) -> timedelta:
    if not (found := _DURATION.fullmatch(text)):
        raise typer.BadParameter(f"{text!r} is not {_EXAMPLES}")
    try:
        return timedelta(**{_UNITS[found[2]]: float(found[1])})
    except OverflowError:
        raise typer.BadParameter(f"{text!r} is too long a time") from None


def time_or_duration(text: str) -> datetime | timedelta:
    if _DURATION.fullmatch(text):
        return duration(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is neither an ISO 8601 time such as 2031-03-02 nor {_EXAMPLES}") from None


def json_object(text: str) -> dict[str, Any]:
    example = """write a JSON object, such as '{"team": "billing"}'"""
    try:
        value = json_value(text)
    except ValueError as error:
        raise typer.BadParameter(f"{error}; {example}") from None
    if not isinstance(value, dict):
        raise typer.BadParameter(example)
    return value
