"""Errors that name the place in a file that they came from."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from reverie import ReverieError

_POSITION = re.compile(r"notes\[(\d+)\]:?")


@contextmanager
def located(place: Callable[[int], str]) -> Iterator[None]:
    """Where an error from `remember_many` names a note by its index, put `place(index)` instead."""
    try:
        yield
    except ReverieError as error:
        message = str(error)
        if position := _POSITION.match(message):
            raise type(error)(f"{place(int(position[1]))}:{message[position.end() :]}") from error
        raise


@contextmanager
def placed(place: str) -> Iterator[None]:
    """Begin any error's message with the place in the file that it came from."""
    try:
        yield
    except ReverieError as error:
        error.args = (f"{place}: {error}",)
        raise
