"""Converting Python values to the JSON that a journal stores, including well-known libraries' responses and errors."""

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

_MAX_DEPTH = 100
_MAX_CHARACTERS = 20_000_000

SCALARS = (date, time, timedelta, Decimal, Enum, PurePath, UUID)

_HTTPX = ("httpx", "httpx2")
#: Like the credentials in a step's arguments, these are never stored.
_CREDENTIAL_HEADERS = frozenset({"authorization", "proxy-authorization", "cookie"})

#: Returns what to store in place of a value that is not JSON, or raises ValueError to refuse it.
_Fallback = Callable[[object], object]


def to_exact_json(value: object, name: str) -> Any:
    """Return a JSON copy of `value`. Raise `InvalidInput` if any part is not JSON, calling the value `name`."""
    return _check_size(_copy(value, name, _refuse, 0), name)


def to_json(value: object, name: str) -> Any:
    """Return a JSON copy of `value`, with models and dataclasses as dicts, and times, paths and the like as strings."""
    return _check_size(_copy(value, name, _convert, 0), name)


def for_hashing(value: object) -> Any:
    """Return a JSON description of a step's argument that is the same in every process, to be hashed.

    A record is described by its id, and an object that is not plain data, such as a client, by its class name.
    """
    return _copy(value, "arguments", _describe, 0)


def for_display(value: object) -> Any:
    """Return a step's argument as readable JSON. Bytes show only a length, since a hash would let guesses be tested."""
    return _copy(value, "arguments", _show, 0)


def _check_size(value: Any, name: str) -> Any:
    """Return `value` after a round trip through JSON. Raise `InvalidInput` if it is too large to store."""
    try:
        text = json_text(value)
    except ValueError as error:
        raise InvalidInput(f"{name} cannot be stored: {error}") from None
    if len(text) > _MAX_CHARACTERS:
        raise InvalidInput(f"{name} has {len(text):,} characters as JSON; the limit is {_MAX_CHARACTERS:,}")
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


def _copy(value: object, path: str, fallback: _Fallback, depth: int) -> Any:
    """Copy `value` recursively, calling `fallback` on each part that is not JSON. `path` is for error messages."""
    if depth > _MAX_DEPTH:
        raise InvalidInput(f"{path:.80}... holds itself, or is nested more than {_MAX_DEPTH} levels deep")
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list | tuple):
        return [_copy(item, f"{path}[{index}]", fallback, depth + 1) for index, item in enumerate(value)]
    if isinstance(value, Mapping):
        return {
            _key(key, path, fallback): _copy(item, f"{path}[{key!r}]", fallback, depth + 1)
            for key, item in list(value.items())
        }
    try:
        replacement = fallback(value)
    except ValueError as error:
        raise InvalidInput(f"{path} {error}, which cannot be stored as JSON") from None
    return _copy(replacement, path, fallback, depth + 1)


def _key(key: object, path: str, fallback: _Fallback) -> str:
    if fallback is _refuse and not isinstance(key, str):
        raise InvalidInput(f"{path} has the key {key!r:.60}; keys must be strings")
    plain = _copy(key, f"a key of {path}", fallback, 0)
    return plain if isinstance(plain, str) else json.dumps(plain)


def split_library_object(value: Any) -> tuple[str, dict[str, Any]] | None:
    """Return the kind and constructor arguments of an httpx, requests, urllib or pydantic object, or else None."""
    if isinstance(value, ValidationError):
        errors = value.errors(include_url=False, include_context=False)
        return "pydantic.ValidationError", {"title": value.title, "errors": errors}
    for base in type(value).__mro__:
        package = base.__module__.partition(".")[0]
        library = "httpx" if package in _HTTPX else package
        if parts := _http_parts(value, f"{library}.{base.__name__}"):
            return f"{package}.{base.__name__}", parts
    return None


def _http_parts(value: Any, kind: str) -> dict[str, Any] | None:
    match kind:
        case "httpx.URL":
            return {"url": str(value)}
        case "httpx.Headers":
            return {"headers": value.raw}
        case "httpx.Request":
            return _request_parts(value.method, value.url, value.headers.multi_items(), _if_set(value, "content"))
        case "httpx.Response":
            known = {name: value.extensions.get(name) for name in ("reason_phrase", "http_version")}
            parts = {name: _if_set(value, name) for name in ("status_code", "content", "request", "elapsed", "history")}
            extensions = {name: item for name, item in known.items() if item}
            return parts | {"headers": value.headers.raw, "extensions": extensions, "encoding": value.encoding}
        case "requests.PreparedRequest":
            return _request_parts(value.method, value.url, list((value.headers or {}).items()), value.body)
        case "requests.Response":
            names = ("status_code", "content", "url", "reason", "encoding", "request", "elapsed", "history")
            return {name: _if_set(value, name) for name in names} | {"headers": dict(value.headers)}
        case "urllib.HTTPError":
            parts = {"url": value.filename, "code": value.code, "msg": value.msg, "content": _peek_body(value)}
            return parts | {"headers": list(value.headers.items()) if value.headers else []}
    return None


def _if_set(value: object, name: str) -> Any:
    with suppress(RuntimeError, OSError):  # A stream that was never read, or a response that has no request.
        return getattr(value, name)
    return None


def _peek_body(error: Any) -> bytes:
    """Return the body of a urllib error, and replace its stream so that the handler can still read the body."""
    from http.client import HTTPException, HTTPMessage
    from urllib.error import HTTPError

    content = b""
    with suppress(OSError, ValueError, HTTPException):
        content = error.fp.read() if error.fp else b""
    fresh = HTTPError("", 0, "", HTTPMessage(), io.BytesIO(content))
    vars(error).update({name: vars(fresh)[name] for name in ("fp", "file", "_closer")})
    return content


def _request_parts(method: str, url: object, headers: list[tuple[str, str]], content: object) -> dict[str, Any]:
    """Return the parts of an HTTP request, with the credentials in its headers and body redacted."""

    def header(name: str, text: str) -> str:
        return "[REDACTED:header]" if name.lower() in _CREDENTIAL_HEADERS else redact_json({name: text})[0][name]

    if isinstance(content, bytes):
        content = redact(content.decode(errors="surrogateescape"))[0].encode(errors="surrogateescape")
    else:
        content = redact(content)[0] if isinstance(content, str) else None
    redacted = [(name, header(name, text)) for name, text in headers]
    return {"method": method, "url": str(url), "headers": redacted, "content": content}


def rebuild_library_object(kind: str, parts: dict[str, Any]) -> Any:
    """Rebuild a library's object from the `kind` and `parts` that `split_library_object` returned."""
    package, _, name = kind.partition(".")
    if package in _HTTPX:
        return _rebuild_httpx(importlib.import_module(package), name, parts)
    if package == "requests":
        return _rebuild_requests(importlib.import_module(package), name, parts)
    if package == "urllib":
        from http.client import HTTPMessage
        from urllib.error import HTTPError

        headers = HTTPMessage()
        for header, text in parts["headers"]:
            headers[header] = text
        return HTTPError(parts["url"], parts["code"], parts["msg"], headers, io.BytesIO(parts["content"]))
    errors = [one | {"type": PydanticCustomError(one["type"], one["msg"])} for one in parts["errors"]]
    return ValidationError.from_exception_data(parts["title"], errors)


def _rebuild_httpx(httpx: Any, name: str, parts: dict[str, Any]) -> Any:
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
    value.headers = headers  # Set last, or the body, which is already decompressed, would be decompressed again.
    return value


def _rebuild_requests(requests: Any, name: str, parts: dict[str, Any]) -> Any:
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
