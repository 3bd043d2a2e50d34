"""The types that the parsers take and return, and the size limits that they share.

A format's parser takes a `Document` and yields `Title`, `Block` and `Row` items, which `passages` turns into `Part`s.
"""

from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath
from typing import IO, Literal

from reverie._types.records import Origin
from reverie.errors import InvalidInput

MB = 1024 * 1024
#: Bytes of a format that is streamed. Memory does not grow with the file, so this only catches a disk image or a dump.
MAX_STREAMED_FILE = 2048 * MB
#: Bytes of a format whose parser holds the whole file in memory, at several times its size.
MAX_WHOLE_FILE = 100 * MB
#: Bytes that a gzip or zip file may unpack to.
MAX_UNPACKED = 500 * MB
#: Levels of XML or HTML. libxml2 stops at this depth.
MAX_XML_DEPTH = 256

Reason = Literal["empty", "binary", "unsupported", "export", "no_text", "encrypted", "damaged", "too_large"]


class Unreadable(InvalidInput):
    """A whole file cannot be read. The message says why, without the file's name."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Document:
    """A file to parse. `stream` must be seekable, and `name` gives the format and the default title."""

    stream: IO[bytes]
    name: str
    #: The encoding of a text format. None means that it is detected.
    encoding: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Place:
    """The location of a text in its document. Numbers start at 1, as in an editor or a spreadsheet."""

    headings: tuple[str, ...] = ()
    page: int | None = None
    slide: int | None = None
    sheet: str | None = None
    row: int | None = None
    line: int | None = None
    last_line: int | None = None


@dataclass(frozen=True, slots=True)
class Title:
    """The title that a document gives itself. A parser yields it first, or not at all."""

    text: str


@dataclass(frozen=True, slots=True)
class Heading:
    """A section's heading. A lower `level` is a larger section."""

    level: int
    text: str
    place: Place = Place()


@dataclass(frozen=True, slots=True)
class Block:
    """A paragraph, a list or a piece of code. Consecutive blocks under one heading are joined into passages."""

    text: str
    place: Place = Place()
    #: True for a value from one line of JSON Lines. It is never joined to others, and its newlines are not the file's.
    is_one_line: bool = False


@dataclass(frozen=True, slots=True)
class Row:
    """A table's row, as (column name, value) pairs. It becomes one passage."""

    cells: tuple[tuple[str, str], ...]
    place: Place


@dataclass(frozen=True, slots=True, kw_only=True)
class Part:
    """A finished passage or chat message, which is stored as one record."""

    text: str
    place: Place = Place()
    kind: Literal["passage", "message"] = "passage"
    title: str | None = None
    #: A "row" has a line of "column: value" for each cell, and a "json" text is one JSON value.
    shape: Literal["row", "json"] | None = None
    speaker: str | None = None
    origin: Origin | None = None
    at: datetime | None = None
    #: Identifies the message's conversation, in a file that holds several.
    conversation: str | None = None


@dataclass(frozen=True, slots=True)
class Flaw:
    """A piece of a file that cannot be read, such as one broken line. The rest of the file is still stored."""

    message: str
    place: Place


#: What a format's parser yields.
Item = Title | Block | Row | Part | Flaw
#: What a parser finds in a document's body, before each piece is given its heading path.
Piece = Heading | Block | Row | Flaw


def extension(name: str) -> str:
    """Return the extension of the file `name`, in lower case and without its dot."""
    return PurePath(name).suffix.lower().removeprefix(".")


def check_size(size: int, limit: int) -> None:
    """Raise `Unreadable` if a file of `size` bytes is larger than `limit`."""
    if size > limit:
        raise Unreadable(
            "too_large", f"it has {size:,} bytes, and the limit for its format is {limit // MB:,} MB; split it up"
        )


def too_deep_error() -> Unreadable:
    return Unreadable("too_large", f"it is nested deeper than the limit of {MAX_XML_DEPTH} levels")
