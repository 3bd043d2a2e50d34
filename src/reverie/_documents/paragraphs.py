"""Lines of text gathered into blocks, in constant memory however long a line or a paragraph is."""

from collections.abc import Iterator
from typing import IO

from reverie._documents.model import Block, Place
from reverie._documents.passages import is_anchor

#: A line is read, and a paragraph is handed on, in pieces of about this many characters: many passages' worth.
_PIECE = 50_000


def numbered_lines(text: IO[str]) -> Iterator[tuple[int, str]]:
    """Each line without its end. A very long one comes in pieces, cut between words, that share its number."""
    number, carried = 1, ""
    while line := carried + text.readline(_PIECE):
        carried = ""
        if len(line) >= _PIECE and not line.endswith("\n") and (space := line.rfind(" ", -_PIECE // 2)) > 0:
            line, carried = line[:space], line[space + 1 :]
        yield number, line.lstrip("\ufeff").rstrip().rstrip("\x1a")
        number += line.endswith("\n")


class Paragraph:
    """The lines gathered so far, under `headings`."""

    def __init__(self) -> None:
        self.headings: tuple[str, ...] = ()
        self.lines: list[tuple[int, str]] = []
        self._size = 0

    def add(self, number: int, line: str) -> Iterator[Block]:
        if self.lines and self.lines[-1][0] == number:
            yield from self.end()
        if line or self.lines:
            self.lines.append((number, line))
            self._size += len(line) + 1
        if self._size > 4 * _PIECE or (self._size > _PIECE // 5 and is_anchor(line, _PIECE)):
            yield from self.end()

    def take(self) -> list[tuple[int, str]]:
        lines, self.lines, self._size = self.lines, [], 0
        return lines

    def end(self) -> Iterator[Block]:
        lines = self.take()
        if text := "\n".join(line for _, line in lines).rstrip():
            first = lines[0][0]
            yield Block(text, Place(headings=self.headings, line=first, last_line=first + text.count("\n")))
