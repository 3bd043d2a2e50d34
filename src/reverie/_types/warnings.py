"""Warnings for the caller of an operation, who may be in this process or a client of a server."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from reverie.errors import ReverieWarning

_collected: ContextVar[list[str] | None] = ContextVar("reverie_warnings", default=None)


def warn(message: str) -> None:
    """Issue a `ReverieWarning`, or add `message` to the list of the enclosing `collected_warnings`."""
    if (messages := _collected.get()) is None:
        warnings.warn(message, ReverieWarning, stacklevel=2)
    else:
        messages.append(message)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Collect the warnings of the current call in a list. Unlike `warnings.catch_warnings`, it is thread-safe."""
    token = _collected.set(messages := list[str]())
    try:
        yield messages
    finally:
        _collected.reset(token)
