"""Values that are typed as text: durations, times and JSON objects."""

from datetime import datetime, timedelta
from typing import Any

import typer

from reverie._types import validation as v
from reverie._types.lines import json_value


class UsageError(typer.TyperException):
    """The options do not make sense together."""

    exit_code = 2


def duration(text: str) -> timedelta:
    try:
        return v.duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def time_or_duration(text: str) -> datetime | timedelta:
    if v.DURATION.fullmatch(text):
        return duration(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is neither an ISO 8601 time such as 2031-03-02 nor {v.DURATIONS}") from None


def json_object(text: str) -> dict[str, Any]:
    example = """write a JSON object, such as '{"team": "billing"}'"""
    try:
        value = json_value(text)
    except ValueError as error:
        raise typer.BadParameter(f"{error}; {example}") from None
    if not isinstance(value, dict):
        raise typer.BadParameter(example)
    return value
