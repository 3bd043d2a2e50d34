"""One parser for each file format, and the helpers that several of them share.

No parser goes through a converter to Markdown, which would lose the pages, slides and rows that passages cite.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeAlias

from reverie._documents.model import MAX_WHOLE_FILE, Block, Document, Flaw, Heading, Piece, Row, Unreadable, check_size
from reverie.errors import MissingExtra, ReverieError

if TYPE_CHECKING:  # lxml is optional.
    from lxml.etree import _Element

Element: TypeAlias = "_Element"

_SUPERSCRIPTS = str.maketrans("0123456789-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻")


@contextmanager
def guard_parser(document: Document, kind: str, *libraries: str) -> Iterator[None]:
    """Check that `libraries` are installed and `document` is not too large. Raise parser errors as `Unreadable`.

    `kind` is the format's name in error messages.
    """
    if not all(map(find_spec, libraries)):
        raise MissingExtra.of("documents", f"Reading {kind}")
    size = document.stream.seek(0, os.SEEK_END)
    document.stream.seek(0)
    if not size:
        raise Unreadable("empty", "it is empty")
    check_size(size, MAX_WHOLE_FILE)
    try:
        yield
    except (ReverieError, MemoryError):
        raise
    except Exception as error:
        cause = type(error).__name__  # Its message may quote the file.
        raise Unreadable("damaged", f"it is damaged, cut off or not {kind} ({cause})") from error


def add_heading_paths(pieces: Iterable[Piece]) -> Iterator[Block | Row | Flaw]:
    """Yield `pieces`, each with the path of headings that it is under. The headings themselves are dropped.

    A heading with nothing under it would be in no path, so it is yielded as a `Block`.
    """
    path: list[Heading] = []
    empty_section: Block | None = None
    for piece in pieces:
        if isinstance(piece, Heading):
            if empty_section and piece.level <= path[-1].level:
                yield empty_section
            path = [above for above in path if above.level < piece.level]
            empty_section = Block(piece.text, replace(piece.place, headings=tuple(above.text for above in path)))
            path.append(piece)
        else:
            empty_section = None
            headings = (*(above.text for above in path), *piece.place.headings)
            yield replace(piece, place=replace(piece.place, headings=headings))
    if empty_section:
        yield empty_section


def require_text(pieces: Iterable[Block | Row | Flaw], explanation: str) -> Iterator[Block | Row | Flaw]:
    """Yield `pieces`, or raise `Unreadable` if none has text, giving the first parse error or `explanation`."""
    rest = iter(pieces)
    flaws: list[Flaw] = []
    for piece in rest:
        if not isinstance(piece, Flaw):
            yield from (*flaws, piece)
            yield from rest
            return
        flaws.append(piece)
    raise Unreadable("no_text", f"it has no text: {flaws[0].message if flaws else explanation}")


def to_superscript(text: str) -> str:
    """Return `text` in superscript characters if it is a whole number, so that 10³ is not stored as 103."""
    return text.translate(_SUPERSCRIPTS) if text.strip().lstrip("-−").isdecimal() else text
