"""A step's error: classifying it for retries, encoding it for the journal, and decoding it for a replay.

Errors are classified by class name, because those of httpx, requests and the LLM SDKs do not derive from the built-in
ones. A journal is untrusted, so decoding uses only classes that are already imported and runs none of their
constructors: an instance is created empty and given its attributes.
"""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from math import isfinite
from pathlib import Path
from types import MemberDescriptorType, SimpleNamespace
from typing import Any
from uuid import UUID

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from reverie._client.runs import fingerprints, serialise
from reverie._types.classes import find_own_class
from reverie.errors import InvalidInput, StepFailed

#: Errors that mean that the request was never sent.
_UNSENT = re.compile(
    r"\A(?:ConnectionRefusedError|gaierror|ConnectError|ConnectTimeout(?:Error)?|PoolTimeout|ClientConnectorError)\Z"
)
#: Errors that mean that the request may have arrived, but its response did not.
_UNANSWERED = re.compile(
    r"Timeout|TimedOut|DeadlineExceeded|Disconnect|Connection(?:Error|Closed|Lost|Reset)|NetworkError|ProtocolError"
    r"|IncompleteRead|ChunkedEncodingError|PayloadError|SSLEOFError|CancelledError|OutcomeUnknown"
)
#: Clients raise these for any failure of the network, so only the cause tells which it was.
_WRAPPERS = frozenset({"ConnectionError", "APIConnectionError", "APITimeoutError", "URLError", "MaxRetryError"})
#: Too many requests, and overloaded. 503 is left out, since a proxy may return it for a request that it passed on.
_REFUSAL_STATUSES = (429, 529)
_MAX_MESSAGE_LENGTH = 4_000

#: The key of a dict that encodes a value which JSON has no type for.
_TAG = "$reverie"
#: `datetime` comes before `date`, its base.
_SCALARS: dict[str, type] = {kind.__name__: kind for kind in (datetime, date, time, timedelta, Decimal, UUID, Path)}
_COLLECTIONS: dict[str, type] = {kind.__name__: kind for kind in (tuple, set, frozenset)}
#: Limits on the objects that are stored with an error, since it may refer to half of the program.
_MAX_OBJECTS = 1_000
_MAX_DEPTH = 25
#: `obj` is the whole object that an `AttributeError` came from, and `__cause__` implies `__suppress_context__`.
_SKIPPED_SLOTS = frozenset({"obj", "__suppress_context__", "__weakref__", "__dict__"})

RetryOn = type[BaseException] | tuple[type[BaseException], ...] | Callable[[Exception], bool]


@dataclass(frozen=True, slots=True)
class Failure:
    """What an error says about whether the step had its effect, and whether to retry."""

    #: The request was refused before anything was done. The step may have had other effects before it.
    refused: bool
    #: The request may have taken effect despite the error.
    in_doubt: bool
    #: Another try may work.
    temporary: bool
    #: The doubt comes only from a server's response, such as HTTP 503, which a handler may want to read.
    answered: bool


def classify(error: Exception, handled: BaseException | None) -> Failure:
    """Return whether a step's `error` is temporary and may have had an effect, ignoring the earlier error `handled`."""
    chain = _chain(error, handled)
    refusals = [link for link in chain if _has_class_name(link, _UNSENT) or _http_status(link) in _REFUSAL_STATUSES]
    ignored = set(_WRAPPERS) if refusals else set()
    if any("Timeout" in type(link).__name__ for link in refusals):  # These only ended the wait to connect.
        ignored |= {"TimeoutError", "CancelledError"}
    others = [link for link in chain if link not in refusals and type(link).__name__ not in ignored]
    in_doubt = any(map(_is_unanswered, others))
    refused = not in_doubt and error not in others
    retryable = _attribute(error, "retryable")
    temporary = retryable if isinstance(retryable, bool) else refused or in_doubt
    answered = in_doubt and not any(_has_class_name(link, _UNANSWERED) and not _http_status(link) for link in others)
    return Failure(refused, in_doubt, temporary, answered)


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")[:_MAX_MESSAGE_LENGTH]


def _chain(error: BaseException, handled: BaseException | None) -> list[BaseException]:
    """Return `error` and every error that it wraps or groups, other than `handled`."""
    chain, seen = [error], {id(error), id(handled)}
    for link in chain:
        members = link.exceptions if isinstance(link, BaseExceptionGroup) else ()
        for inner in (link.__cause__, link.__context__, _attribute(link, "reason"), *link.args, *members):
            if isinstance(inner, BaseException) and id(inner) not in seen:
                seen.add(id(inner))
                chain.append(inner)
    return chain


def _has_class_name(error: BaseException, names: re.Pattern[str]) -> bool:
    return any(names.search(kind.__name__) for kind in type(error).__mro__)


def _is_unanswered(error: BaseException) -> bool:
    status = _http_status(error)
    return status == 408 or 500 <= status < 600 or _has_class_name(error, _UNANSWERED)


def _http_status(error: BaseException) -> int:
    """Return the HTTP status that an error carries, or 0."""
    for holder in (error, _attribute(error, "response")):
        for name in ("status_code", "status", "http_status", "code"):
            if isinstance(status := _attribute(holder, name), int) and 400 <= status < 600:
                return status
    return 0


def _attribute(holder: object, name: str) -> object:
    with suppress(Exception):  # Some are properties that raise when they were never set.
        return getattr(holder, name)
    return None


def encode(error: Exception) -> dict[str, Any]:
    """Return an error's classes, arguments, attributes and cause as JSON."""
    return _Encoder().error(error)


def decode(name: str, body: dict[str, Any]) -> BaseException:
    """Rebuild the error of the step `name` from its journal entry `body`. Return `StepFailed` if that is unreadable."""
    with suppress(Exception):  # An imported journal can hold anything here, but the step has failed either way.
        return _decode_error(body["error"])
    return StepFailed(f"the step {name!r} failed: {body['reason']}")


def _tagged(kind: str, content: object) -> dict[str, Any]:
    return {_TAG: kind, "content": content}


def _class_path(kind: type) -> list[str]:
    return [kind.__module__, kind.__qualname__]


def _slots(kind: type) -> dict[str, MemberDescriptorType]:
    """Return the attributes that are not in an instance's `__dict__`, such as `OSError.filename`."""
    members = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
    return {n: m for n, m in members.items() if isinstance(m, MemberDescriptorType) and n not in _SKIPPED_SLOTS}


def _attributes(value: object) -> dict[str, Any]:
    slots = {name: item for name in _slots(type(value)) if (item := getattr(value, name, None)) is not None}
    return {**getattr(value, "__dict__", {}), **slots}


class _Encoder:
    """Encodes one error as JSON. Cycles, clients, functions and whatever exceeds the size limits become None."""

    def __init__(self) -> None:
        self._in_progress: set[int] = set()
        self._objects = 0

    def error(self, error: BaseException) -> dict[str, Any]:
        self._in_progress.add(id(error))
        stored: dict[str, Any] = {"classes": list(map(_class_path, type(error).__mro__))}
        if known := serialise.split_library_object(error):
            stored["whole"] = _tagged(known[0], self._part(known[1], None))
        else:
            stored["attributes"] = {name: self._part(item, None) for name, item in _attributes(error).items()}
        stored["args"] = self._part(list(error.args), [summary(error).partition(": ")[2]])
        stored["cause"] = self._part(error.__cause__, None)
        self._in_progress.discard(id(error))
        return stored

    def _part(self, value: Any, fallback: object) -> Any:
        """Encode one part of an error. Return `fallback` if it is too large, so that the entry is still written."""
        with suppress(InvalidInput):
            return serialise.to_exact_json(self.value(value), "error")
        return fallback

    def value(self, value: object) -> Any:
        if isinstance(value, Enum):
            return _tagged("enum", [_class_path(type(value)), value.name])
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float):
            return value if isfinite(value) else _tagged("float", str(value))
        if isinstance(value, bytes | bytearray):  # As text, so that redaction can read it.
            return _tagged("bytes", value.decode(errors="surrogateescape"))
        for name, kind in _SCALARS.items():
            if isinstance(value, kind):
                return _tagged(name, to_jsonable_python(value))
        if id(value) in self._in_progress or len(self._in_progress) > _MAX_DEPTH:
            return None
        self._in_progress.add(id(value))
        try:
            return self._composite(value)
        finally:
            self._in_progress.discard(id(value))

    def _composite(self, value: object) -> Any:
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            if _TAG not in value and all(isinstance(key, str) for key in value):
                return {key: self.value(item) for key, item in value.items()}
            return _tagged("dict", [[self.value(key), self.value(item)] for key, item in value.items()])
        for name, kind in _COLLECTIONS.items():
            if isinstance(value, kind):
                return _tagged(name, self.value(list(value)))  # type: ignore[call-overload]
        self._objects += 1
        if self._objects > _MAX_OBJECTS:
            return None
        if isinstance(value, BaseException):
            return _tagged("error", self.error(value))
        if known := serialise.split_library_object(value):
            return _tagged(known[0], self.value(known[1]))
        if callable(value) or fingerprints.is_client(value) or isinstance(value, type(sys)):
            return None
        fields = dict(value) if isinstance(value, BaseModel) else _attributes(value)
        return _tagged("object", {"class": _class_path(type(value)), "attributes": self.value(fields)})


def _decode_error(stored: dict[str, Any]) -> BaseException:
    error = _decode_value(stored["whole"], "") if stored.get("whole") else _rebuild_error(stored)
    if not isinstance(error, Exception):
        raise TypeError("not an error")
    error.__cause__ = _decode_value(stored.get("cause"), "")
    return error


def _rebuild_error(stored: dict[str, Any]) -> Exception | None:
    """Rebuild the `stored` error as its most specific class that is already imported and accepts its attributes."""
    for module, qualified in stored["classes"]:
        kind = _find_class(module, qualified)
        if isinstance(kind, type) and issubclass(kind, Exception) and not hasattr(kind, "__del__"):
            if kind is Exception and stored["classes"][0] != _class_path(Exception):
                break
            package = module.partition(".")[0]
            args = _decode_value(stored["args"], package)
            with suppress(TypeError, AttributeError):
                error: Exception = _built_in_base(kind).__new__(kind, *args)
                error.args = error.args or tuple(args)
                _set_attributes(error, _decode_value(stored["attributes"], package))
                str(error)  # It may need an attribute that could not be kept.
                return error
    return None


def _built_in_base(kind: Any) -> Any:
    """Return the built-in base class of `kind`, whose `__new__` can create an instance without running user code."""
    return kind if kind.__module__ == "builtins" else _built_in_base(kind.__base__)


def _set_attributes(instance: object, attributes: dict[str, Any]) -> None:
    slots = _slots(type(instance))
    for name, item in attributes.items():
        if name in slots:
            with suppress(AttributeError):  # A read-only slot was already set from the arguments.
                slots[name].__set__(instance, item)
        else:
            vars(instance)[name] = item


def _decode_value(value: Any, package: str) -> Any:
    """Decode a value that `_Encoder.value` returned. `package` is the top-level package of the error that holds it."""
    if isinstance(value, list):
        return [_decode_value(item, package) for item in value]
    if not isinstance(value, dict):
        return value
    if _TAG not in value:
        return {key: _decode_value(item, package) for key, item in value.items()}
    kind = value[_TAG]
    if kind == "error":
        with suppress(TypeError):
            return _decode_error(value["content"])
        return None
    content = _decode_value(value["content"], package)
    match kind:
        case "float":
            return float(content)
        case "bytes":
            return content.encode(errors="surrogateescape")
        case "dict":
            return dict(content)
        case "enum":
            found = _find_class(*content[0])
            return found.__members__.get(content[1]) if isinstance(found, type) and issubclass(found, Enum) else None
        case "object":
            return _rebuild_object(_find_class(*content["class"]), content["attributes"], package)
    if kind in _SCALARS:
        return TypeAdapter(_SCALARS[kind]).validate_python(content)
    return _COLLECTIONS[kind](content) if kind in _COLLECTIONS else serialise.rebuild_library_object(kind, content)


def _rebuild_object(kind: Any, attributes: dict[str, Any], package: str) -> object:
    """Return a `kind` with `attributes` if it is a data class or comes from `package`, or else a `SimpleNamespace`."""
    is_inert = isinstance(kind, type) and not {"__del__", "__call__"} & {n for b in kind.__mro__ for n in vars(b)}
    if is_inert and (own_package := kind.__module__.partition(".")[0]) not in sys.stdlib_module_names:
        with suppress(TypeError):
            if issubclass(kind, BaseModel):
                model = object.__new__(kind)
                empty: dict[str, Any] = {"__pydantic_extra__": {}, "__pydantic_private__": None}
                _set_attributes(model, attributes | empty | {"__pydantic_fields_set__": set(attributes)})
                return model
            if own_package == package or fingerprints.declares_fields(kind):
                _set_attributes(instance := object.__new__(kind), attributes)
                return instance
    return SimpleNamespace(**attributes)


def _find_class(module: str, qualified: str) -> object:
    """Return the already imported class with this module and qualified name, or None."""
    if "<locals>" in qualified:  # A class that was defined in a function is found through its bases.
        kinds: list[type] = [object]
        seen: set[int] = set()
        for kind in kinds:
            subclasses: list[type] = type.__subclasses__(kind)
            kinds += [one for one in subclasses if id(one) not in seen]
            seen.update(map(id, subclasses))
        same = [kind for kind in kinds if kind.__qualname__ == qualified and kind.__module__ == module]
        return same[-1] if same else None
    found: object = sys.modules.get(module)
    for part in qualified.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return find_own_class(module, qualified) if found is None else found
