"""Reverie carries on when a model fails. What it then gives must not be scored as the real thing."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from reverie import ModelError, ReverieWarning


@contextmanager
def in_full() -> Iterator[None]:
    """Raise `ModelError` where a call would warn that it did less than it promises."""
    with warnings.catch_warnings(action="error", category=ReverieWarning):
        try:
            yield
        except ReverieWarning as warning:
            raise ModelError(f"nothing was scored, because memory is not working in full: {warning}") from warning
