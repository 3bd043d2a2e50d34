"""Encoding and decoding of requests, results, errors, views and warnings as JSON bodies and headers."""

import dataclasses
import json
import math
from datetime import datetime, timedelta
from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter

from reverie import errors as e
from reverie._protocol.base import OMITTED, Caller, R, Request, StrictModel, View
from reverie._protocol.recall import Ask, Recall
from reverie._protocol.write import Note, Remember, SetPolicy
from reverie._types import validation as v
from reverie.errors import InvalidInput

Q = TypeVar("Q", bound=Request[Any])

VIEW_HEADER = "Reverie-View"
WARNINGS_HEADER = "Reverie-Warnings"
IDEMPOTENCY_HEADER = "Idempotency-Key"

#: Proxies refuse replies whose headers pass 4 kB.
_WARNINGS_BYTES = 3_000
_WARNING_CHARACTERS = 450

#: An error class that is not listed has the status of its nearest parent.
_STATUSES: dict[type, int] = {
    e.InvalidInput: 400,
    e.Unauthenticated: 401,
    e.PermissionDenied: 403,
    e.NotFound: 404,
    e.Conflict: 409,
    e.Rejected: 409,
    e.StepFailed: 409,
    e.TooLarge: 413,
    e.Refused: 422,
    # Neither the request nor the server is at fault: a model or a package that it depends on failed or is missing.
    e.ModelError: 424,
    e.MissingExtra: 424,
    e.RateLimited: 429,
    e.ReverieError: 500,
    e.StoreUnavailable: 503,
    e.OutcomeUnknown: 503,
}
CODES = {cls.code: cls for cls in vars(e).values() if isinstance(cls, type) and issubclass(cls, e.ReverieError)}
ERROR_SCHEMA = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {
            "type": "object",
            "required": ["code", "message"],
            "properties": {"code": {"type": "string", "enum": list(CODES)}, "message": {"type": "string"}},
        }
    },
}


def dumps(value: object) -> bytes:
    """Encode `value` as UTF-8 JSON. A lone surrogate, which UTF-8 cannot hold, is written as a JSON escape."""
    try:
        text = json.dumps(value, default=_to_json_type, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except InvalidInput:
        raise
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput(f"this cannot be sent as JSON: {error}") from None
    return text.encode(errors="backslashreplace")


def _to_json_type(value: object) -> object:
    """Convert a value that `json.dumps` cannot write. Pydantic's own encoder would turn bytes or NaN into text."""
    if isinstance(value, StrictModel):  # Only the options that were given, which an update depends on.
        return {name: item for name, item in value if name in value.model_fields_set or name == "type"}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, timedelta):
        seconds = f"{value.seconds}.{value.microseconds:06}".rstrip("0").rstrip(".")
        return f"P{value.days}D" + (f"T{seconds}S" if seconds != "0" else "")
    if isinstance(value, frozenset):
        return sorted(value)
    raise InvalidInput(f"a {type(value).__name__} is not JSON, so it cannot be sent to a server")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"numbers must be finite, not {text:.30}")
    return number


def _parse_object(text: bytes | str, what: str) -> dict[str, Any]:
    """Parse `text` as a JSON object. `what` names it in the error message."""
    try:
        value = json.loads(text, parse_float=_finite, parse_constant=_finite) if text.strip() else {}
    except RecursionError:
        raise InvalidInput(f"{what} is nested too deeply") from None
    except ValueError as error:
        raise InvalidInput(f"{what} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InvalidInput(f"{what} must be a JSON object")
    return value


def _refuse_code(request: Q) -> Q:
    """Return `request`, or raise `InvalidInput` if it sets a write check, which is Python code."""
    if isinstance(request, SetPolicy) and request.check is not None:
        raise InvalidInput("a policy's check is code in the server's process, so a client can neither set nor drop it")
    return request


def encode_request(request: Request[Any]) -> bytes:
    return dumps(_refuse_code(request))


def decode_request(cls: type[Q], body: bytes) -> Q:
    """Parse and validate a request body. An empty body means `{}`.

    As a shorthand, the body of `remember` may be a single note, and that of `answer` may be the fields of a recall.
    """
    fields = _parse_object(body, "the body")
    if issubclass(cls, Remember):
        if "notes" not in fields:
            return cls(notes=(Note.from_json(fields),))
        if isinstance(notes := fields["notes"], list) and len(notes) > v.MAX_BATCH:
            raise InvalidInput(f"the limit for one batch is {v.MAX_BATCH:,} notes; split it")
    if issubclass(cls, Ask) and "recall" not in fields:
        return cls(recall=Recall.from_json(fields))
    return _refuse_code(cls.from_json(fields))


@cache
def result_type(cls: type[Request[Any]]) -> Any:
    """Return the type `R` of the result of a `Request[R]`."""
    arguments = (getattr(base, "__pydantic_generic_metadata__", {}).get("args") for base in cls.__mro__)
    return next(filter(None, arguments))[0]


def encode_result(cls: type[Request[R]], result: R) -> bytes:
    return dumps(result)


@cache
def _result_adapter(cls: type[Request[Any]]) -> TypeAdapter[Any]:
    return TypeAdapter(result_type(cls))


def decode_result(cls: type[Request[R]], body: bytes) -> R:
    """Parse the reply to a request of class `cls`, ignoring fields that a later release may add."""
    # Pydantic's own JSON parser refuses the lone surrogates that chat messages and states may hold.
    return cast(R, _result_adapter(cls).validate_python(json.loads(body), extra="ignore", context=v.FROM_JSON))


def _header(value: object) -> str:
    """Return JSON in printable ASCII, which any header can hold."""
    return json.dumps(value, default=_to_json_type, separators=(",", ":")).replace("\x7f", "\\u007f")


def encode_view(caller: Caller) -> str:
    """Return the header that tells a server the user and the restrictions of `caller`. Defaults are left out."""
    fields = {name: value for name, value in caller if value != Caller.model_fields[name].default}
    return _header({"user": caller.user, **fields})


def decode_view(header: str | None, holder: Caller) -> Caller:
    """Return `holder`, the caller that the API key identifies, with the restrictions in the view `header` added."""
    if header is None:
        return holder
    if not header.strip():
        raise InvalidInput(f"the {VIEW_HEADER} header is blank; give it a JSON object, or leave it out")
    fields = _parse_object(header, f"the {VIEW_HEADER} header")
    try:
        asked = Caller.from_json(fields)
    except InvalidInput as error:
        raise InvalidInput(f"the {VIEW_HEADER} header: {error}") from None
    given = {name: getattr(asked, name) for name in asked.model_fields_set}
    if "uses_llm" in given:  # Only the server may set it.
        raise InvalidInput(f"the {VIEW_HEADER} header: unknown option 'uses_llm'")
    dataset = holder.dataset_for(given.get("dataset"))
    view = View.of(
        dataset=dataset if asked.confined else OMITTED,
        scope=given.get("scope", OMITTED),
        user=given.get("user", OMITTED),
        lens=asked.lens,
        read_only=asked.read_only or OMITTED,
    )
    idle = given.get("session_idle", holder.session_idle)
    return holder.narrowed(view).model_copy(update={"dataset": dataset, "session_idle": idle})


def encode_warnings(messages: list[str]) -> str:
    """Return the warnings header: as many messages as fit, and a count of the rest."""
    distinct = list(dict.fromkeys(message[:_WARNING_CHARACTERS] for message in messages))
    for kept in range(len(distinct)):
        if len(json.dumps(distinct[: kept + 1])) > _WARNINGS_BYTES:
            return _header([*distinct[:kept], f"the server had {len(distinct) - kept:,} more warnings"])
    return _header(distinct)


def decode_warnings(header: str | None) -> list[str]:
    try:
        return [str(message) for message in json.loads(header or "[]")]
    except (ValueError, TypeError):
        return [f"the server's warnings cannot be read: {header!r:.200}"]


def status_of(error: e.ReverieError | type[e.ReverieError]) -> int:
    """Return the HTTP status for an error or an error class."""
    cls = error if isinstance(error, type) else type(error)
    return next(_STATUSES[parent] for parent in cls.__mro__ if parent in _STATUSES)


def encode_error(error: e.ReverieError) -> bytes:
    """Encode an error as `{"error": {"code": ..., "message": ...}}`."""
    return dumps({"error": {"code": error.code, "message": str(error)}})


def decode_error(body: bytes) -> e.ReverieError | None:
    """Return the error that a server raised, or None if `body` is not Reverie's, such as a proxy's error page."""
    try:
        error = json.loads(body)["error"]
        return CODES.get(error["code"], e.ReverieError)(error["message"])
    except (ValueError, LookupError, TypeError):
        return None
