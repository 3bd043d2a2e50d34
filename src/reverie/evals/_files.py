"""Read JSON Lines files, and add the file name and line number to error messages."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from reverie import InvalidInput, ReverieError
from reverie._types.files import json_lines, open_file

T = TypeVar("T")

_NOTE_INDEX = re.compile(r"notes\[(\d+)\]:?")


def read_lines(path: str | os.PathLike[str], parse: Callable[[Any, str], T]) -> Iterator[T]:
    """Yield `parse(value, place)` for each line of a plain or gzipped file. `place` is "FILE, line N"."""
    file = Path(path)
    with open_file(file) as stream:
        for number, value in json_lines(stream, str(file)):
            with errors_at(place := f"{file}, line {number}"):
                parsed = parse(value, place)
            yield parsed


def require_object(value: object, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InvalidInput(f"{what} must be a JSON object, not {value!r:.40}")
    return value


@contextmanager
def errors_at(place: str) -> Iterator[None]:
    """Prefix the message of any `ReverieError` from the block with `place`, such as a file and line."""
    try:
        yield
    except ReverieError as error:
        error.args = (f"{place}: {error}",)
        raise


@contextmanager
def note_errors_at(place: Callable[[int], str]) -> Iterator[None]:
    """Replace "notes[index]" in an error from `remember_many` with `place(index)`."""
    try:
        yield
    except ReverieError as error:
        message = str(error)
        if found := _NOTE_INDEX.match(message):
            raise type(error)(f"{place(int(found[1]))}:{message[found.end() :]}") from error
        raise
