"""Ways from a Python value to the JSON that a journal keeps."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from reverie._types.records import Record
from reverie._types.runs import Noted
from reverie._types.validation import json_text
from reverie.errors import InvalidInput

MAX_DEPTH = 100
MAX_CHARACTERS = 20_000_000

SCALARS = (date, time, timedelta, Decimal, Enum, PurePath, UUID)

#: Gives what to keep in place of a value that is not JSON, or raises ValueError to refuse it.
StandIn = Callable[[object], object]


def exact(value: object, name: str) -> Any:
    """A copy of a value that JSON holds without loss. An error names the part that it does not."""
    return _sized(_copy(value, name, _refuse, 0), name)


def converted(value: object, name: str) -> Any:
    """As `exact`, but models and dataclasses become dicts, and times, paths and the like become text."""
    return _sized(_copy(value, name, _convert, 0), name)


def described(value: object, name: str) -> Any:
    """An account of a value that is the same in every process. Of a client or another object it keeps the type."""
    return _copy(value, name, _describe, 0)


def shown(value: object, name: str) -> Any:
    """As `described`, but without the digests of bytes, against which a reader could test guesses."""
    return _copy(value, name, _show, 0)


def has_id(value: object) -> bool:
    return isinstance(value, Record | Noted)


def _sized(value: Any, name: str) -> Any:
    try:
        text = json_text(value)
    except ValueError as error:
        raise InvalidInput(f"{name} cannot be stored: {error}") from None
    if len(text) > MAX_CHARACTERS:
        raise InvalidInput(f"{name} has {len(text):,} characters as JSON; the limit is {MAX_CHARACTERS:,}")
    return json.loads(text)


def _refuse(value: object) -> object:
    raise ValueError(f"is {value}" if isinstance(value, float) else f"is of the type {type(value).__name__}")


def _convert(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return to_jsonable_python(value) if isinstance(value, SCALARS) else _refuse(value)


def _show(value: object) -> object:
    return f"<{len(value)} bytes>" if isinstance(value, bytes | bytearray) else _describe(value)


def _describe(value: object) -> object:
    if isinstance(value, Record | Noted):
        return value.id
    if isinstance(value, float):
        return str(value)
    if isinstance(value, bytes | bytearray):
        return f"<bytes {hashlib.blake2b(value, digest_size=12).hexdigest()}>"
    # Reverie's own values, such as a briefing, change as records are forgotten.
    if not type(value).__module__.startswith("reverie."):
        with suppress(InvalidInput):  # It is not plain data.
            return _copy(value, "", _convert, 0)
    return _convert(value) if isinstance(value, (*SCALARS, set, frozenset)) else f"<{type(value).__name__}>"


def _copy(value: object, path: str, stand_in: StandIn, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise InvalidInput(f"{path:.80}... holds itself, or is nested more than {MAX_DEPTH} levels deep")
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list | tuple):
        return [_copy(item, f"{path}[{index}]", stand_in, depth + 1) for index, item in enumerate(value)]
    if isinstance(value, Mapping):
        return {
            _key(key, path, stand_in): _copy(item, f"{path}[{key!r}]", stand_in, depth + 1)
            for key, item in list(value.items())
        }
    try:
        replacement = stand_in(value)
    except ValueError as error:
        raise InvalidInput(f"{path} {error}, which cannot be stored as JSON") from None
    return _copy(replacement, path, stand_in, depth + 1)


def _key(key: object, path: str, stand_in: StandIn) -> str:
    if stand_in is _refuse and not isinstance(key, str):
        raise InvalidInput(f"{path} has the key {key!r:.60}; keys must be strings")
    plain = _copy(key, f"a key of {path}", stand_in, 0)
    return plain if isinstance(plain, str) else json.dumps(plain)
