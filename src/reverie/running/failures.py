"""Which of a step's failures are worth another try, and how one is raised again in a replay."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from reverie.errors import InvalidInput, StepFailed
from reverie.running import storable
from reverie.values import cleaned

#: By name, because those of httpx, requests and the LLM SDKs do not derive from the built-in ones.
_TEMPORARY = frozenset(
    {"TimeoutError", "ConnectionError", "Timeout", "TimeoutException", "NetworkError", "APIConnectionError"}
)
_TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504, 529)
_MESSAGE_LENGTH = 4_000

RetryOn = type[BaseException] | tuple[type[BaseException], ...] | Callable[[Exception], bool]


def is_temporary(error: Exception, retry_on: RetryOn | None) -> bool:
    if isinstance(retry_on, type | tuple):
        return isinstance(error, retry_on)
    if retry_on:
        return retry_on(error)
    if isinstance(retryable := getattr(error, "retryable", None), bool):
        return retryable
    status = getattr(error, "status_code", None) or getattr(getattr(error, "response", None), "status_code", None)
    return status in _TEMPORARY_STATUSES or any(kind.__name__ in _TEMPORARY for kind in type(error).__mro__)


def summary(error: BaseException) -> str:
    return cleaned(f"{type(error).__name__}: {error}".removesuffix(": ")[:_MESSAGE_LENGTH])


def recorded(error: Exception) -> dict[str, Any]:
    """An error's class and its bases, with those of its arguments and attributes that are JSON."""
    kept: dict[str, Any] = {"args": [summary(error).partition(": ")[2]], "attributes": {}}
    with suppress(InvalidInput):
        path = getattr(error, "filename", None) if isinstance(error, OSError) else None  # It is left out of `args`.
        kept["args"] = storable.exact([*error.args, path] if path else error.args, "args")
    for name, value in vars(error).items():
        with suppress(InvalidInput):
            kept["attributes"][name] = storable.exact(value, name)
    return kept | {"classes": [[kind.__module__, kind.__qualname__] for kind in type(error).__mro__]}


def revived(name: str, body: dict[str, Any]) -> Exception:
    """An error that the code's `except` clauses take for the first. Nothing is imported, and no `__init__` is run."""
    kept = body.get("error") or {"classes": []}
    for module, qualified in kept["classes"]:
        kind = _loaded(module, qualified)
        if isinstance(kind, type) and issubclass(kind, Exception) and kind is not Exception:
            with suppress(TypeError, AttributeError):
                error = kind.__new__(kind, *kept["args"])
                error.args = error.args or tuple(kept["args"])
                vars(error).update(kept["attributes"])
                str(error)  # It may need an attribute that could not be kept.
                return error
    return StepFailed(f"the step {name!r} failed: {body['reason']}")


def _loaded(module: str, qualified: str) -> object:
    if "<locals>" in qualified:  # A class that was defined in a function is found through its bases.
        kinds: list[type] = [Exception]
        for kind in kinds:
            kinds += type.__subclasses__(kind)
        same = [kind for kind in kinds if (kind.__module__, kind.__qualname__) == (module, qualified)]
        return same[-1] if same else None
    found: object = sys.modules.get(module)
    for part in qualified.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found
