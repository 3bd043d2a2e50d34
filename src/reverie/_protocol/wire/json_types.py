"""Between typed values and JSON's own types.

Pydantic's JSON mode is not used, because it cannot carry a lone surrogate and reads a strict field that has a
validator as if it came from Python. Here JSON becomes the arguments that a caller in Python would have given, so it
passes the same checks and fails with the same words.
"""

import dataclasses
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from reverie._protocol.base import Checked
from reverie.errors import InvalidInput

Reader = Callable[[Any], Any]


def plain(value: object) -> object:
    """`json.dumps`'s default. A request holds only the options that were given, which an update depends on."""
    if isinstance(value, Checked):
        return {name: item for name, item in value if name in value.model_fields_set or _is_tag(value, name)}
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


def _is_tag(value: Checked, name: str) -> bool:
    return name == "type" and _tag(type(value)) is not None


def _tag(model: type[Checked]) -> str | None:
    """What tells one line of an export from the other kinds."""
    field = model.model_fields.get("type")
    return field.default if field and isinstance(field.default, str) else None


def read(hint: Any, value: Any, *, trusted: bool) -> Any:
    """The value of this type that some JSON stands for.

    A reply is `trusted`: it is not checked, and the fields that a later release may add are passed over. In a request,
    what does not fit is left as it is for the request's own checks to describe.
    """
    return _reader(hint, trusted)(value)


@cache
def _reader(hint: Any, trusted: bool) -> Reader:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _reader(parts[0], trusted)
    if origin in (Union, UnionType):
        return _one_of([part for part in parts if part is not NoneType], trusted)
    if origin is dict:
        item = _reader(parts[1], trusted)
        return lambda value: {key: item(one) for key, one in value.items()} if isinstance(value, dict) else value
    if origin is tuple and ... not in parts:
        items = [_reader(part, trusted) for part in parts]
        return lambda value: (
            tuple(item(one) for item, one in zip(items, value, strict=True))
            if isinstance(value, list) and len(value) == len(items)
            else value
        )
    if origin in (list, tuple, frozenset):
        return lambda value: origin(_each(_reader(parts[0], trusted), value)) if isinstance(value, list) else value
    if hint is datetime and trusted:
        return lambda value: datetime.fromisoformat(value) if isinstance(value, str) else value
    if hint is timedelta:
        return _duration
    if _is_object(hint):
        return lambda value: _object(hint, value, trusted) if isinstance(value, dict) else value
    return lambda value: value


def _is_object(hint: Any) -> bool:
    return isinstance(hint, type) and (issubclass(hint, Checked) or dataclasses.is_dataclass(hint))


def _duration(value: Any) -> Any:
    if not (isinstance(value, str) and value.startswith("P")):
        return value
    try:
        return _adapter(timedelta).validate_python(value)
    except ValidationError:
        raise InvalidInput(f"{value!r:.60} is not an ISO 8601 duration, such as P30D or PT90M") from None


def _one_of(options: list[Any], trusted: bool) -> Reader:
    objects = [option for option in options if _is_object(option)]
    if len(objects) > 1:
        return lambda value: _object(_chosen(objects, value), value, trusted) if isinstance(value, dict) else value
    readers = [_reader(option, trusted) for option in options]

    def first(value: Any) -> Any:
        return next((found for reader in readers if (found := reader(value)) is not value), value)

    return first


def _chosen(options: list[Any], value: dict[str, Any]) -> Any:
    """A line of an export by its tag, or else the class with the most fields that are all there."""
    if issubclass(options[0], Checked):
        for option in options:
            if _tag(option) == value.get("type"):
                return option
        raise InvalidInput(f"type must be one of {', '.join(str(_tag(option)) for option in options)}")
    return max(options, key=lambda option: (_hints(option).keys() <= value.keys(), len(_hints(option))))


def _each(reader: Reader, values: list[Any]) -> list[Any]:
    return [_at(f"[{index}]", reader, value) for index, value in enumerate(values)]


def _at(place: str, reader: Reader, value: Any) -> Any:
    try:
        return reader(value)
    except InvalidInput as error:
        raise InvalidInput(f"{place}{'' if str(error).startswith('[') else ': '}{error}") from None


def _object(cls: Any, given: Mapping[str, Any], trusted: bool) -> Any:
    readers = _readers(cls, trusted)
    fields = {name: _at(name, readers[name], value) for name, value in given.items() if name in readers}
    if issubclass(cls, Checked):
        return cls.of(**(fields if trusted else {**given, **fields}))
    if not trusted:
        _check(cls, {**given, **fields})
    return cls(**fields)


def _check(cls: Any, fields: Mapping[str, Any]) -> None:
    """A dataclass does not check what it is given."""
    hints = _hints(cls)
    for name, value in fields.items():
        if name not in hints:
            raise InvalidInput(f"unknown option {name!r:.60}")
        try:
            _adapter(hints[name]).validate_python(value, strict=True)
        except ValidationError as error:
            raise InvalidInput(f"{name} {error.errors()[0]['msg'].removeprefix('Input ')}") from None
    for field in dataclasses.fields(cls):
        if field.name not in fields and field.default is field.default_factory is dataclasses.MISSING:
            raise InvalidInput(f"{field.name} is missing")


@cache
def _readers(cls: Any, trusted: bool) -> dict[str, Reader]:
    return {name: _reader(hint, trusted) for name, hint in _hints(cls).items()}


@cache
def _hints(cls: Any) -> dict[str, Any]:
    if issubclass(cls, Checked):
        cls.model_rebuild()
        return {name: field.annotation for name, field in cls.model_fields.items()}
    return get_type_hints(cls)


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint)
