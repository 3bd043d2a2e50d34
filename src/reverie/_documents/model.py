"""What a reader is given, and what it gives back."""

from dataclasses import dataclass
from datetime import datetime
from typing import IO, Literal

from reverie._types.records import Origin
from reverie.errors import InvalidInput

Reason = Literal["empty", "binary", "unsupported", "export", "no_text", "encrypted", "damaged", "too_large"]


class Unreadable(InvalidInput):
    """A whole file cannot be read. The message says why, without the file's name."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Document:
    """A seekable stream, and the file name that gives its format and, failing any other, its title."""

    stream: IO[bytes]
    name: str
    #: Overrides detection, for a text format.
    encoding: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Place:
    """Where in its document a text is. Numbers start at 1, as a person would count in the open file."""

    headings: tuple[str, ...] = ()
    page: int | None = None
    slide: int | None = None
    sheet: str | None = None
    row: int | None = None
    line: int | None = None
    last_line: int | None = None


@dataclass(frozen=True, slots=True)
class Block:
    """A paragraph, a list or a piece of code. Neighbours under one heading are joined into passages."""

    text: str
    place: Place
    #: It is a value on one line of its file, so it is joined to no other, and its newlines are not the file's.
    is_one_line: bool = False


@dataclass(frozen=True, slots=True)
class Row:
    """A table's row as pairs of a column's name and a value. It becomes one passage."""

    cells: tuple[tuple[str, str], ...]
    place: Place


@dataclass(frozen=True, slots=True)
class Title:
    """The document's own title. It comes before all else, if at all."""

    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Part:
    """What becomes one record."""

    text: str
    place: Place = Place()
    kind: Literal["passage", "message"] = "passage"
    title: str | None = None
    #: A "row" has a line of "column: value" for each cell, and a "json" text is one JSON value.
    shape: Literal["row", "json"] | None = None
    speaker: str | None = None
    origin: Origin | None = None
    at: datetime | None = None
    #: Tells apart the conversations in one file.
    conversation: str | None = None


@dataclass(frozen=True, slots=True)
class Flaw:
    """A part of a file that cannot be read, such as one broken line. The rest still can."""

    message: str
    place: Place
