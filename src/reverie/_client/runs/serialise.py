"""Ways from a Python value to the JSON that a journal keeps.

The responses and errors of well-known libraries, taken apart and made again by those libraries' own constructors.
"""

import dataclasses
import hashlib
import importlib
import io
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

from pydantic import BaseModel, ValidationError
from pydantic_core import PydanticCustomError, to_jsonable_python

from reverie._text.redaction.redact import redact, redact_json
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


_HTTPX = ("httpx", "httpx2")
#: A request's credentials are like a step's arguments, and are not stored.
_CREDENTIAL_HEADERS = frozenset({"authorization", "proxy-authorization", "cookie"})


def taken_apart(value: Any) -> tuple[str, dict[str, Any]] | None:
    """Return the kind of a value and its parts, or None if it is of no kind that is known here."""
    if isinstance(value, ValidationError):
        errors = value.errors(include_url=False, include_context=False)
        return "pydantic.ValidationError", {"title": value.title, "errors": errors}
    for base in type(value).__mro__:
        package = base.__module__.partition(".")[0]
        kind = f"{package}.{base.__name__}"
        if (parts := _httpx_parts(value, base.__name__) if package in _HTTPX else _parts(value, kind)) is not None:
            return kind, parts
    return None


def _httpx_parts(value: Any, name: str) -> dict[str, Any] | None:
    match name:
        case "URL":
            return {"url": str(value)}
        case "Headers":
            return {"headers": value.raw}
        case "Request":
            return _request(value.method, value.url, value.headers.multi_items(), _if_set(value, "content"))
        case "Response":
            known = {name: value.extensions.get(name) for name in ("reason_phrase", "http_version")}
            parts = {name: _if_set(value, name) for name in ("status_code", "content", "request", "elapsed", "history")}
            extensions = {name: item for name, item in known.items() if item}
            return parts | {"headers": value.headers.raw, "extensions": extensions, "encoding": value.encoding}
    return None


def _parts(value: Any, kind: str) -> dict[str, Any] | None:
    match kind:
        case "requests.PreparedRequest":
            return _request(value.method, value.url, list((value.headers or {}).items()), value.body)
        case "requests.Response":
            names = ("status_code", "content", "url", "reason", "encoding", "request", "elapsed", "history")
            return {name: _if_set(value, name) for name in names} | {"headers": dict(value.headers)}
        case "urllib.HTTPError":
            parts = {"url": value.filename, "code": value.code, "msg": value.msg, "content": _read_and_keep(value)}
            return parts | {"headers": list(value.headers.items()) if value.headers else []}
    return None


def _if_set(value: object, name: str) -> Any:
    with suppress(RuntimeError, OSError):  # A stream that was never read, or a response that has no request.
        return getattr(value, name)
    return None


def _read_and_keep(error: Any) -> bytes:
    """Read the body of urllib's error, which can be read only once, and leave it for the handler to read as well."""
    from http.client import HTTPException

    content = b""
    with suppress(OSError, ValueError, HTTPException):
        content = error.fp.read() if error.fp else b""
    fresh = put_together("urllib.HTTPError", {"url": "", "code": 0, "msg": "", "headers": [], "content": content})
    vars(error).update({name: vars(fresh)[name] for name in ("fp", "file", "_closer")})
    return content


def _request(method: str, url: object, headers: list[tuple[str, str]], content: object) -> dict[str, Any]:
    def header(name: str, text: str) -> str:
        return "[REDACTED:header]" if name.lower() in _CREDENTIAL_HEADERS else redact_json({name: text})[0][name]

    if isinstance(content, bytes):
        content = redact(content.decode(errors="surrogateescape"))[0].encode(errors="surrogateescape")
    else:
        content = redact(content)[0] if isinstance(content, str) else None
    shown = [(name, header(name, text)) for name, text in headers]
    return {"method": method, "url": str(url), "headers": shown, "content": content}


def put_together(kind: str, parts: dict[str, Any]) -> Any:
    """Make a value again from what `taken_apart` returned."""
    package, _, name = kind.partition(".")
    if package in _HTTPX:
        return _httpx_value(importlib.import_module(package), name, parts)
    if package == "requests":
        return _requests_value(importlib.import_module(package), name, parts)
    if package == "urllib":
        from http.client import HTTPMessage
        from urllib.error import HTTPError

        headers = HTTPMessage()
        for header, text in parts["headers"]:
            headers[header] = text
        return HTTPError(parts["url"], parts["code"], parts["msg"], headers, io.BytesIO(parts["content"]))
    errors = [one | {"type": PydanticCustomError(one["type"], one["msg"])} for one in parts["errors"]]
    return ValidationError.from_exception_data(parts["title"], errors)


def _httpx_value(httpx: Any, name: str, parts: dict[str, Any]) -> Any:
    if name == "URL":
        return httpx.URL(parts["url"])
    headers = httpx.Headers(parts["headers"])
    if name == "Headers":
        return headers
    if name == "Request":
        value = httpx.Request(parts["method"], parts["url"], content=parts["content"])
    else:
        given = {part: parts[part] for part in ("content", "request", "extensions", "history")}
        value = httpx.Response(parts["status_code"], **given)
        value.encoding = parts["encoding"]
        if parts["elapsed"] is not None:
            value.elapsed = parts["elapsed"]
    value.headers = headers  # Only now, or a body that is decompressed already would be decompressed again.
    return value


def _requests_value(requests: Any, name: str, parts: dict[str, Any]) -> Any:
    if name == "Response":
        value = requests.Response()
        value.raw = io.BytesIO(parts["content"] or b"")
        names: tuple[str, ...] = ("status_code", "url", "reason", "encoding", "request", "elapsed", "history")
    else:
        value = requests.PreparedRequest()
        value.body, names = parts["content"], ("method", "url")
    vars(value).update({part: parts[part] for part in names})
    value.headers = requests.structures.CaseInsensitiveDict(parts["headers"])
    return value
