"""Tells whoever made a call that it worked with less than was promised, though they may be on another machine."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from reverie.errors import ReverieWarning

_collected: ContextVar[list[str] | None] = ContextVar("reverie_warnings", default=None)


def warn(message: str) -> None:
    if (messages := _collected.get()) is None:
        warnings.warn(message, ReverieWarning, stacklevel=2)
    else:
        messages.append(message)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Keep this call's warnings for its caller. Unlike `warnings.catch_warnings`, it leaves other threads' alone."""
    token = _collected.set(messages := list[str]())
    try:
        yield messages
    finally:
        _collected.reset(token)
