"""What a step's error says about its effect, and about trying again.

Classes are known by name, because those of httpx, requests and the LLM SDKs do not derive from the built-in ones.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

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
