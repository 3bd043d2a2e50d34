"""Reverie carries on when a model fails. What it then gives must not be scored as the real thing."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from reverie import ModelError, ReverieWarning
from reverie.llms import LLMUnavailable

T = TypeVar("T")

#: Seconds before each further try. Together they outlast a rate limit that is counted by the minute.
_PAUSES = 2, 10, 50
_LONGEST_PAUSE = 120


@contextmanager
def in_full() -> Iterator[None]:
    """Raise `ModelError` where a call would warn that it did less than it promises."""
    with warnings.catch_warnings(action="error", category=ReverieWarning):
        try:
            yield
        except ReverieWarning as warning:
            raise ModelError(f"nothing was scored, because memory is not working in full: {warning}") from warning


def patiently(call: Callable[[], T]) -> T:
    """Make the call `in_full`, waiting out an LLM that is busy: thousands of paid calls may have gone before."""
    for usual in _PAUSES:
        try:
            with in_full():
                return call()
        except ModelError as error:
            if (busy := outage(error)) is None:
                raise
            pause = usual if busy.retry_after is None else min(busy.retry_after, _LONGEST_PAUSE)
            warnings.warn(f"{busy}; trying again in {pause:g} s", ReverieWarning, stacklevel=2)
            time.sleep(pause)
    with in_full():
        return call()


def outage(error: BaseException | None) -> LLMUnavailable | None:
    """The LLM's failure to answer at all, if that is what led to the error."""
    while error is not None and not isinstance(error, LLMUnavailable):
        error = error.__cause__ or error.__context__
    return error
