"""The heading path, as a reader moves through a document."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from reverie._documents.model import Block, Flaw, Place, Row, Unreadable


@dataclass(frozen=True, slots=True)
class Heading:
    level: int
    text: str
    place: Place = field(default_factory=Place)


Piece = Heading | Block | Row | Flaw


def under_headings(pieces: Iterable[Piece]) -> Iterator[Block | Row | Flaw]:
    """Puts each piece under the headings before it. A heading with nothing under it is kept as text."""
    path: list[Heading] = []
    bare: Block | None = None
    for piece in pieces:
        if isinstance(piece, Heading):
            if bare and piece.level <= path[-1].level:
                yield bare
            path = [above for above in path if above.level < piece.level]
            bare = Block(piece.text, replace(piece.place, headings=tuple(above.text for above in path)))
            path.append(piece)
        else:
            bare = None
            headings = (*(above.text for above in path), *piece.place.headings)
            yield replace(piece, place=replace(piece.place, headings=headings))
    if bare:
        yield bare


def with_text(pieces: Iterable[Block | Row | Flaw], otherwise: str) -> Iterator[Block | Row | Flaw]:
    """Refuses a document that turns out to hold no text."""
    rest = iter(pieces)
    flaws: list[Flaw] = []
    for piece in rest:
        if not isinstance(piece, Flaw):
            yield from (*flaws, piece)
            yield from rest
            return
        flaws.append(piece)
    raise Unreadable("no_text", f"it has no text: {flaws[0].message if flaws else otherwise}")
