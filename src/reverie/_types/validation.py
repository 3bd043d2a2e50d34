"""Validators and size limits for texts, names, times, scopes, metadata and filters."""

import json
import math
import re
from collections.abc import Callable, Mapping, Set
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args
from uuid import UUID

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetPydanticSchema,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
)

from reverie._types.records import Lens

MAX_TEXT = 2_000_000
MAX_QUESTION = 100_000
MAX_LABEL = 2_000
#: Names and scopes are indexed, and PostgreSQL cannot index an entry of over 2,700 bytes.
MAX_NAME = 256
MAX_SCOPE = 512
MAX_METADATA_BYTES = 1_000_000
MAX_METADATA_DEPTH = 32
MAX_STATE_BYTES = 100_000_000
MAX_MESSAGE_BYTES = 20_000_000
MAX_ITEMS = 1_000
MAX_CONDITIONS = 100
MAX_BATCH = 100_000
MAX_LIMIT = 10_000

UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f]")
_UNFILTERABLE = re.compile(r'["\\\x00-\x1f]')

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
DURATION = re.compile(rf"(\d+(?:\.\d+)?) ?([{''.join(_UNITS)}])")
DURATIONS = "a duration such as 90s, 15m, 12h, 30d or 2w"

#: The validation context of a value that came as JSON, which has no tuples, durations or dataclasses.
FROM_JSON = "json"

_TIMEDELTA = TypeAdapter(timedelta, config={"defer_build": True})

T = TypeVar("T")
Scalar = str | int | float | bool | None
Operator = Literal["$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$in"]


class Condition(NamedTuple):
    """One test on metadata. The operand is JSON text, so that `true` and `1` are not equal."""

    path: tuple[str, ...]
    operator: Operator
    operand: str


def _check_storable(text: str) -> str:
    if found := UNSTORABLE.search(text):
        what = "a NUL character" if found[0] == "\0" else "a lone surrogate"
        raise ValueError(f"holds {what} at position {found.start()}, which cannot be stored; remove or replace it")
    return text


def cleaned(text: str) -> str:
    """Replace the characters that cannot be stored. Use it for text that must not be refused, like a tool's output."""
    return UNSTORABLE.sub("\ufffd", text)


def json_text(value: object, default: Callable[[Any], object] | None = None) -> str:
    """Return compact JSON that UTF-8 and both databases can hold: a NUL or a lone surrogate is written as an escape."""
    text = json.dumps(value, default=default, ensure_ascii=False, separators=(",", ":"))
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _string(limit: int) -> PlainValidator:
    """Return a validator for a string that is not blank, can be stored, and has at most `limit` characters."""

    def check(value: object) -> str:
        if not isinstance(value, str):
            raise ValueError(f"must be a string, not {type(value).__name__}")
        if len(value) > limit:
            raise ValueError(f"has {len(value):,} characters; the limit is {limit:,}")
        if not value or value.isspace():
            raise ValueError("is blank")
        return _check_storable(str.__str__(value))

    return PlainValidator(check, json_schema_input_type=str)


def _check_name(name: str) -> str:
    if name != name.strip() or _CONTROL.search(name):
        raise ValueError(f"{name!r} has control characters or surrounding spaces")
    return name


def _check_user(name: str) -> str:
    if "/" in name:
        raise ValueError(f"{name!r} has a '/', which is kept for owner/dataset")
    return _check_name(name)


def _check_dataset(name: str) -> str:
    parts = name.split("/")
    if len(parts) > 2 or not all(parts):
        raise ValueError(f"{name!r} must be a name without '/', or owner/name")
    return "/".join(map(_check_name, parts))


def _normalise_scope(path: str) -> str:
    """Drop doubled and trailing slashes. A path with no leading slash stays relative to the handle's scope."""
    segments = [_check_name(segment) for segment in path.split("/") if segment]
    if {".", ".."} & set(segments):
        raise ValueError(f"{path!r} may not hold '.' or '..' segments")
    return ("/" if path.startswith("/") else "") + "/".join(segments)


def moment(value: object) -> datetime:
    """Convert a datetime, a date or ISO 8601 text to an aware time in UTC. A time with no zone is taken as UTC."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise ValueError(f"{value!r:.80} is not an ISO 8601 date, such as 2031-03-02T09:30Z") from None
    if not isinstance(value, date):
        raise ValueError(f"must be a datetime or ISO 8601 text, not {type(value).__name__}")
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day, tzinfo=UTC)
    try:
        return value.replace(tzinfo=UTC) if value.utcoffset() is None else value.astimezone(UTC)
    except OverflowError:
        raise ValueError(f"{value} is outside the years 1 to 9999 in UTC") from None


def duration(text: str) -> timedelta:
    """Parse a duration such as "90s" or "30d"."""
    if not (found := DURATION.fullmatch(text)):
        raise ValueError(f"{text!r} is not {DURATIONS}")
    try:
        return timedelta(**{_UNITS[found[2]]: float(found[1])})
    except OverflowError:
        raise ValueError(f"{text!r} is too long a time") from None


def _check_span(value: timedelta) -> timedelta:
    if not timedelta(0) <= value <= timedelta(days=365_000):
        raise ValueError("must be a duration between zero and a thousand years")
    return value


def _parse_json_duration(value: object, info: ValidationInfo) -> object:
    """Parse an ISO 8601 duration that came as JSON. Return any other value unchanged."""
    if not (info.context == FROM_JSON and isinstance(value, str) and value.startswith("P")):
        return value
    try:
        return _TIMEDELTA.validate_python(value)
    except ValidationError:
        raise ValueError(f"{value!r:.60} is not an ISO 8601 duration, such as P30D or PT90M") from None


def _moment_or_span(value: object, info: ValidationInfo) -> datetime | timedelta:
    value = _parse_json_duration(value, info)
    return _check_span(value) if isinstance(value, timedelta) else moment(value)


def _copy_json(value: object, check: Callable[[str], str], path: str = "", depth: int = 0) -> Any:
    """Return a copy of the value made only of JSON's own types, with each string passed through `check`."""
    if depth > MAX_METADATA_DEPTH:
        raise ValueError(f"is nested more than {MAX_METADATA_DEPTH} levels deep")
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise ValueError(f"has the key {key!r}; keys must be strings")
        return {check(key): _copy_json(item, check, f"{path}.{key}", depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_copy_json(item, check, f"{path}[{index}]", depth + 1) for index, item in enumerate(value)]
    if isinstance(value, str):
        return check(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"holds {value} at {path[1:]!r}; numbers must be finite, not NaN or infinity")
    if value is None or isinstance(value, int | float):
        return value
    raise ValueError(f"holds a {type(value).__name__} at {path[1:]!r}, which is not JSON")


def _within_size(value: T, limit: int) -> T:
    """Return `value`, or raise `ValueError` if it takes more than `limit` bytes as JSON."""
    if (size := len(json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace"))) > limit:
        raise ValueError(f"takes {size:,} bytes as JSON; the limit is {limit:,}")
    return value


def _json_object(
    value: object, limit: int = MAX_METADATA_BYTES, check: Callable[[str], str] = _check_storable
) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"must be a dict, not {type(value).__name__}")
    copy: dict[str, Any] = _copy_json(value, check)
    return _within_size(copy, limit)


def _chat_message(value: object) -> dict[str, Any]:
    return _json_object(value, MAX_MESSAGE_BYTES, check=str.__str__)


def _copy_state(value: object) -> Any:
    return _within_size(_copy_json(value, str.__str__, ".state"), MAX_STATE_BYTES)


def _check_storable_json(value: T) -> T:
    """Return the JSON `value` without copying it, or raise `ValueError` if a string in it cannot be stored."""
    text = json.dumps(value, ensure_ascii=False)
    if UNSTORABLE.search(text) or "\\u0000" in text.replace("\\\\", ""):
        raise ValueError("holds a NUL character or a lone surrogate, which cannot be stored")
    return value


def conditions(where: Mapping[str, Any]) -> tuple[Condition, ...]:
    """Parse a `where` filter into the conditions that must all hold."""
    found = []
    for path, wanted in where.items():
        segments = tuple(path.split("."))
        if not all(segments) or _UNFILTERABLE.search(path):
            raise ValueError(f"{path!r} is not a dotted path of keys without quotes or backslashes")
        if wanted == {}:
            raise ValueError(f"{path!r} has no operator")
        tests: dict[Operator, Any] = wanted if isinstance(wanted, dict) else {"$eq": wanted}
        for operator, operand in tests.items():
            _check_operand(path, operator, operand)
            found.append(Condition(segments, operator, json.dumps(operand)))
    if len(found) > MAX_CONDITIONS:
        raise ValueError(f"has {len(found):,} conditions; the limit is {MAX_CONDITIONS}")
    return tuple(found)


def _check_operand(path: str, operator: str, operand: object) -> None:
    if operator not in get_args(Operator):
        known = ", ".join(get_args(Operator))
        raise ValueError(f"{operator!r} is not one of {known}; reach nested keys as '{path}.{operator}'")
    if operator == "$in":
        if not isinstance(operand, list) or not all(isinstance(item, Scalar) for item in operand):
            raise ValueError(f"$in for {path!r} takes a list of strings, numbers, booleans or None")
    elif operator in ("$eq", "$ne"):
        if not isinstance(operand, Scalar):
            raise ValueError(f"{path!r} can only be compared with a string, a number, a boolean or None")
    elif isinstance(operand, bool) or not isinstance(operand, str | int | float):
        raise ValueError(f"{operator} for {path!r} takes a number or a string")
    for item in operand if isinstance(operand, list) else [operand]:
        if isinstance(item, int) and abs(item) >= 2**63:
            raise ValueError(f"{path!r} is compared with a whole number past 64 bits")


def _check_where(where: dict[str, Any]) -> dict[str, Any]:
    conditions(where)
    return where


def _parse_lens(value: object, info: ValidationInfo) -> object:
    if info.context == FROM_JSON and isinstance(value, dict):
        return {name: _parse_json_duration(item, info) for name, item in value.items()}
    if not isinstance(value, Lens | str):
        raise ValueError(f"must be a Lens or a preset's name, not {type(value).__name__}")
    return Lens.named(value) if isinstance(value, str) else value


def _as_tuple(value: object) -> object:
    """Convert a list to a tuple, and wrap a single string in a tuple so that it is not split into characters."""
    if isinstance(value, str | UUID):
        return (value,)
    if isinstance(value, list | tuple | Set):
        return tuple(value)
    raise ValueError(f"must be a string or a list of strings, not {type(value).__name__}")


def _not_empty(items: tuple[T, ...]) -> tuple[T, ...]:
    if not items:
        raise ValueError("is empty; leave it out or name at least one")
    return items


#: Pydantic's own `Strict(False)` cannot be applied to a dataclass.
_NOT_STRICT = GetPydanticSchema(lambda hint, handler: {**handler.resolve_ref_schema(handler(hint)), "strict": False})

Text = Annotated[str, _string(MAX_TEXT)]
Question = Annotated[str, _string(MAX_QUESTION)]
Label = Annotated[str, _string(MAX_LABEL)]
Name = Annotated[str, _string(MAX_NAME)]
Id = Annotated[Name, BeforeValidator(lambda value: str(value) if isinstance(value, UUID) else value)]
UserName = Annotated[Name, AfterValidator(_check_user)]
DatasetName = Annotated[Name, AfterValidator(_check_dataset)]
Scope = Annotated[str, _string(MAX_SCOPE), AfterValidator(_normalise_scope)]
Moment = Annotated[datetime, PlainValidator(moment, json_schema_input_type=datetime)]
Span = Annotated[timedelta, BeforeValidator(_parse_json_duration), AfterValidator(_check_span)]
MomentOrSpan = Annotated[
    datetime | timedelta, PlainValidator(_moment_or_span, json_schema_input_type=datetime | timedelta)
]
Fraction = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
AnyLens = Annotated[Lens, _NOT_STRICT, BeforeValidator(_parse_lens, json_schema_input_type=Lens | str)]
Limit = Annotated[int, Field(ge=1, le=MAX_LIMIT)]
#: A whole number from zero that fits a 64-bit column.
Natural = Annotated[int, Field(ge=0, lt=2**63)]
Metadata = Annotated[dict[str, Any], PlainValidator(_json_object, json_schema_input_type=dict[str, Any])]
ChatMessage = Annotated[dict[str, Any], PlainValidator(_chat_message, json_schema_input_type=dict[str, Any])]
State = Annotated[Any, PlainValidator(_copy_state)]
Storable = Annotated[T, AfterValidator(_check_storable_json)]
Where = Annotated[Metadata, AfterValidator(_check_where)]
#: Accepts the form that JSON gives a value: a list for a tuple, or a dict for a dataclass. Its parts stay strict.
OrJson = Annotated[T, _NOT_STRICT]
Items = OrJson[tuple[T, ...]]
#: A bounded list, which may be given as one string. `Some` must not be empty.
Many = Annotated[tuple[T, ...], Field(max_length=MAX_ITEMS), BeforeValidator(_as_tuple)]
Some = Annotated[Many[T], AfterValidator(_not_empty)]
