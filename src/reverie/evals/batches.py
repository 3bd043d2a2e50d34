"""Writing notes that came from a file, so that an error names the place in the file."""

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
