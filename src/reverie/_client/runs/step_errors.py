"""A step's error as JSON, and the same error again for the handlers of a replay.

A journal may come from anywhere. It can name only classes that are already imported, and none of their constructors is
run: an instance is made empty and given its attributes.

What a step's error says about its effect, and about trying again.

Classes are known by name, because those of httpx, requests and the LLM SDKs do not derive from the built-in ones.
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
from reverie.errors import InvalidInput, StepFailed

#: The request never left, or its connection was never made.
_UNSENT = re.compile(
    r"\A(?:ConnectionRefusedError|gaierror|ConnectError|ConnectTimeout(?:Error)?|PoolTimeout|ClientConnectorError)\Z"
)
#: The request may have arrived, and its answer did not.
_UNANSWERED = re.compile(
    r"Timeout|TimedOut|DeadlineExceeded|Disconnect|Connection(?:Error|Closed|Lost|Reset)|NetworkError|ProtocolError"
    r"|IncompleteRead|ChunkedEncodingError|PayloadError|SSLEOFError|CancelledError|OutcomeUnknown"
)
#: Clients raise these for any failure of the network, so only the cause tells which it was.
_WRAPPERS = frozenset({"ConnectionError", "APIConnectionError", "APITimeoutError", "URLError", "MaxRetryError"})
#: Too many requests, and overloaded. A proxy also answers 503 for a request that it had passed on.
_TURNED_AWAY = (429, 529)
_MESSAGE_LENGTH = 4_000

RetryOn = type[BaseException] | tuple[type[BaseException], ...] | Callable[[Exception], bool]


@dataclass(frozen=True, slots=True)
class Failure:
    #: The request was refused before anything was done. The step may have had other effects before it.
    refused: bool
    #: The request may have been carried out, though its caller was told of an error.
    in_doubt: bool
    #: Another try may work.
    temporary: bool
    #: The only doubt is a server's own answer, such as HTTP 503, which a handler may want to read.
    answered: bool


def classify(error: Exception, handled: BaseException | None) -> Failure:
    """Judge an error with all that it wraps. `handled` was being handled when the step began, and is no part of it."""
    chain = _chain(error, handled)
    refusals = [link for link in chain if _is_named(link, _UNSENT) or _status(link) in _TURNED_AWAY]
    excused = set(_WRAPPERS) if refusals else set()
    if any("Timeout" in type(link).__name__ for link in refusals):  # These are what ended the wait to connect.
        excused |= {"TimeoutError", "CancelledError"}
    others = [link for link in chain if link not in refusals and type(link).__name__ not in excused]
    in_doubt = any(map(_is_unanswered, others))
    refused = not in_doubt and error not in others
    retryable = _attribute(error, "retryable")
    temporary = retryable if isinstance(retryable, bool) else refused or in_doubt
    answered = in_doubt and not any(_is_named(link, _UNANSWERED) and not _status(link) for link in others)
    return Failure(refused, in_doubt, temporary, answered)


def matches(error: Exception, retry_on: RetryOn) -> bool:
    return isinstance(error, retry_on) if isinstance(retry_on, type | tuple) else retry_on(error)


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")[:_MESSAGE_LENGTH]


def _chain(error: BaseException, handled: BaseException | None) -> list[BaseException]:
    chain, seen = [error], {id(error), id(handled)}
    for link in chain:
        members = link.exceptions if isinstance(link, BaseExceptionGroup) else ()
        for inner in (link.__cause__, link.__context__, _attribute(link, "reason"), *link.args, *members):
            if isinstance(inner, BaseException) and id(inner) not in seen:
                seen.add(id(inner))
                chain.append(inner)
    return chain


def _is_named(error: BaseException, names: re.Pattern[str]) -> bool:
    return any(names.search(kind.__name__) for kind in type(error).__mro__)


def _is_unanswered(error: BaseException) -> bool:
    status = _status(error)
    return status == 408 or 500 <= status < 600 or _is_named(error, _UNANSWERED)


def _status(error: BaseException) -> int:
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


#: Marks a dict that stands for a value which JSON does not have.
_TAG = "$reverie"
#: `datetime` comes before `date`, its base.
_SCALARS: dict[str, type] = {kind.__name__: kind for kind in (datetime, date, time, timedelta, Decimal, UUID, Path)}
_COLLECTIONS: dict[str, type] = {kind.__name__: kind for kind in (tuple, set, frozenset)}
#: Bounds on the other objects that are kept, since an error may refer to half of the program.
_MAX_OBJECTS = 1_000
_MAX_DEPTH = 25
#: What an `AttributeError` was looked up on, and what `__cause__` implies.
_SKIPPED_SLOTS = frozenset({"obj", "__suppress_context__", "__weakref__", "__dict__"})


def recorded(error: Exception) -> dict[str, Any]:
    """Return an error's classes, arguments, attributes and cause."""
    return _Encoder().error(error)


def revived(name: str, body: dict[str, Any]) -> BaseException:
    """Return an error that the code's `except` clauses take for the first, from the entry that ended a step."""
    with suppress(Exception):  # A loaded journal can hold anything here, and the step has failed all the same.
        return _error(body["error"])
    return StepFailed(f"the step {name!r} failed: {body['reason']}")


def _tagged(kind: str, content: object) -> dict[str, Any]:
    return {_TAG: kind, "content": content}


def _path(kind: type) -> list[str]:
    return [kind.__module__, kind.__qualname__]


def _slots(kind: type) -> dict[str, MemberDescriptorType]:
    """Return the attributes that are not in an instance's `__dict__`, such as `OSError.filename`."""
    members = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
    return {n: m for n, m in members.items() if isinstance(m, MemberDescriptorType) and n not in _SKIPPED_SLOTS}


def _attributes(value: object) -> dict[str, Any]:
    slots = {name: item for name in _slots(type(value)) if (item := getattr(value, name, None)) is not None}
    return {**getattr(value, "__dict__", {}), **slots}


class _Encoder:
    def __init__(self) -> None:
        self._open: set[int] = set()
        self._objects = 0

    def error(self, error: BaseException) -> dict[str, Any]:
        self._open.add(id(error))
        kept: dict[str, Any] = {"classes": list(map(_path, type(error).__mro__))}
        if known := serialise.taken_apart(error):
            kept["whole"] = _tagged(known[0], self._part(known[1], None))
        else:
            kept["attributes"] = {name: self._part(item, None) for name, item in _attributes(error).items()}
        kept["args"] = self._part(list(error.args), [summary(error).partition(": ")[2]])
        kept["cause"] = self._part(error.__cause__, None)
        self._open.discard(id(error))
        return kept

    def _part(self, value: Any, fallback: object) -> Any:
        """Encode one part of an error. One that is too large must not cost the step its entry."""
        with suppress(InvalidInput):
            return serialise.exact(self.value(value), "error")
        return fallback

    def value(self, value: object) -> Any:
        if isinstance(value, Enum):
            return _tagged("enum", [_path(type(value)), value.name])
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float):
            return value if isfinite(value) else _tagged("float", str(value))
        if isinstance(value, bytes | bytearray):  # As text, so that redaction can read it.
            return _tagged("bytes", value.decode(errors="surrogateescape"))
        for name, kind in _SCALARS.items():
            if isinstance(value, kind):
                return _tagged(name, to_jsonable_python(value))
        if id(value) in self._open or len(self._open) > _MAX_DEPTH:
            return None
        self._open.add(id(value))
        try:
            return self._composite(value)
        finally:
            self._open.discard(id(value))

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
        if known := serialise.taken_apart(value):
            return _tagged(known[0], self.value(known[1]))
        if callable(value) or fingerprints.is_client(value) or isinstance(value, type(sys)):
            return None
        fields = dict(value) if isinstance(value, BaseModel) else _attributes(value)
        return _tagged("object", {"class": _path(type(value)), "attributes": self.value(fields)})


def _error(kept: dict[str, Any]) -> BaseException:
    error = _decoded(kept["whole"], "") if kept.get("whole") else _rebuilt(kept)
    if not isinstance(error, Exception):
        raise TypeError("not an error")
    error.__cause__ = _decoded(kept.get("cause"), "")
    return error


def _rebuilt(kept: dict[str, Any]) -> Exception | None:
    """Return an instance of the nearest class that is imported and can do with what was kept."""
    for module, qualified in kept["classes"]:
        kind = _loaded(module, qualified)
        if isinstance(kind, type) and issubclass(kind, Exception) and not hasattr(kind, "__del__"):
            if kind is Exception and kept["classes"][0] != _path(Exception):
                break
            package = module.partition(".")[0]
            args = _decoded(kept["args"], package)
            with suppress(TypeError, AttributeError):
                error: Exception = _built_in_base(kind).__new__(kind, *args)
                error.args = error.args or tuple(args)
                _fill(error, _decoded(kept["attributes"], package))
                str(error)  # It may need an attribute that could not be kept.
                return error
    return None


def _built_in_base(kind: Any) -> Any:
    """Return the built-in class that lays out `kind`'s instances. Of several bases, only that one can make them."""
    return kind if kind.__module__ == "builtins" else _built_in_base(kind.__base__)


def _fill(instance: object, attributes: dict[str, Any]) -> None:
    slots = _slots(type(instance))
    for name, item in attributes.items():
        if name in slots:
            with suppress(AttributeError):  # A read-only one was set from the arguments.
                slots[name].__set__(instance, item)
        else:
            vars(instance)[name] = item


def _decoded(value: Any, package: str) -> Any:
    if isinstance(value, list):
        return [_decoded(item, package) for item in value]
    if not isinstance(value, dict):
        return value
    if _TAG not in value:
        return {key: _decoded(item, package) for key, item in value.items()}
    kind = value[_TAG]
    if kind == "error":
        with suppress(TypeError):
            return _error(value["content"])
        return None
    content = _decoded(value["content"], package)
    match kind:
        case "float":
            return float(content)
        case "bytes":
            return content.encode(errors="surrogateescape")
        case "dict":
            return dict(content)
        case "enum":
            found = _loaded(*content[0])
            return found.__members__.get(content[1]) if isinstance(found, type) and issubclass(found, Enum) else None
        case "object":
            return _object(_loaded(*content["class"]), content["attributes"], package)
    if kind in _SCALARS:
        return TypeAdapter(_SCALARS[kind]).validate_python(content)
    return _COLLECTIONS[kind](content) if kind in _COLLECTIONS else serialise.put_together(kind, content)


def _object(kind: Any, attributes: dict[str, Any], package: str) -> object:
    """Return an instance of a class of data, or of the error's own package. Any other has only its attributes."""
    is_inert = isinstance(kind, type) and not {"__del__", "__call__"} & {n for b in kind.__mro__ for n in vars(b)}
    if is_inert and (home := kind.__module__.partition(".")[0]) not in sys.stdlib_module_names:
        with suppress(TypeError):
            if issubclass(kind, BaseModel):
                model = object.__new__(kind)
                empty: dict[str, Any] = {"__pydantic_extra__": {}, "__pydantic_private__": None}
                _fill(model, attributes | empty | {"__pydantic_fields_set__": set(attributes)})
                return model
            if home == package or fingerprints.is_declared(kind):
                _fill(instance := object.__new__(kind), attributes)
                return instance
    return SimpleNamespace(**attributes)


def _loaded(module: str, qualified: str) -> object:
    if "<locals>" in qualified:  # A class that was defined in a function is found through its bases.
        kinds: list[type] = [object]
        seen: set[int] = set()
        for kind in kinds:
            subclasses: list[type] = type.__subclasses__(kind)
            kinds += [one for one in subclasses if id(one) not in seen]
            seen.update(map(id, subclasses))
        same = [kind for kind in kinds if kind.__qualname__ == qualified and kind.__module__ == module]
        return same[-1] if same else None
    found = _look_up(module, qualified)
    return _find_moved_class(qualified) if found is None and module.startswith("reverie.") else found


def _find_moved_class(name: str) -> type | None:
    """Return Reverie's own imported class called `name`, whose module may have moved since the journal was written.

    Public modules are searched first, since a private class may have the same name as a public one.
    """
    modules = [module for module in list(sys.modules) if module.partition(".")[0] == "reverie"]
    for module in sorted(modules, key=lambda module: ("._" in module, module)):
        found = _look_up(module, name)
        if isinstance(found, type) and found.__module__.startswith("reverie."):
            return found
    return None


def _look_up(module: str, qualified: str) -> object:
    found: object = sys.modules.get(module)
    for part in qualified.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found
