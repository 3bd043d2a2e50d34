"""Markdown, by its headings. It is read a line at a time, since a full parser holds the whole file."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from reverie._documents import tables
from reverie._documents.decoding import text_stream
from reverie._documents.paragraphs import Paragraph, numbered_lines
from reverie._documents.parts import Block, Document, Place, Row, Title

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.{0,199})")
_UNDERLINE = re.compile(r" {0,3}(?:=+|-{2,})")
_BREAK = re.compile(r" {0,3}([-*_])(?: *\1){2,}+")
_NOT_A_HEADING = re.compile(r"\s*(?:[-*+>|]|\d+[.)])\s| {4}|.{201}")
_FENCE = re.compile(r"\s*+(?:[-*+] +|\d+[.)] +)?(`{3,}+(?!.*`)|~{3,})")
_TABLE_RULE = re.compile(r"\s*+\|?+ *+:?-++:? *+(?:\| *+:?-++:? *+)*+\|?")
_BAR = re.compile(r"(?<!\\)\|")
_LINK = re.compile(r"!?\[([^\]]*)\]\([^)]*\)")
_FIELD = re.compile(r"([\w-]+) *[:=] *(.*)")
#: Front matter, and a title after it, are looked for in this many lines.
_OPENING = 200

Line = tuple[int, str]


def read(document: Document) -> Iterator[Title | Block | Row]:
    lines = numbered_lines(text_stream(document))
    opening = list(islice(lines, _OPENING))
    matter = _front_matter(opening)
    body = opening[len(matter) :]
    fields = matter[1:-1]
    titles = [found[2].strip("\"'") for _, line in fields if (found := _FIELD.match(line)) and found[1] == "title"]
    if title := next((title for title in titles if title.strip(">|-")), None) or _first_heading(body):
        yield Title(title)
    if fields:
        yield Block("\n".join(line for _, line in fields), Place(line=fields[0][0], last_line=fields[-1][0]))
    yield from _Reader().read(chain(body, lines))


def _front_matter(lines: list[Line]) -> list[Line]:
    if len(lines) > 2 and lines[0][1] in ("---", "+++") and _FIELD.match(lines[1][1]):
        for index, (_, line) in enumerate(lines[1:], 2):
            if line in (lines[0][1], "..."):
                return lines[:index]
    return []


def _first_heading(lines: list[Line]) -> str | None:
    reader = _Reader()
    for _ in reader.read(iter(lines)):
        pass
    return reader.title


def _plain(heading: str) -> str:
    heading = re.sub(r"\s+#+$|\s*\{#[\w-]+\}$", "", heading)
    return _LINK.sub(r"\1", heading).replace("**", "").replace("`", "").strip()


def _cells(line: str) -> list[str]:
    cells = _BAR.split(line.strip().removeprefix("|"))
    return [cell.strip().replace("\\|", "|") for cell in (cells if cells[-1] else cells[:-1])]


class _Reader:
    def __init__(self) -> None:
        #: The first heading, if it is of the top level.
        self.title: str | None = None
        self._paragraph = Paragraph()
        self._outline: list[tuple[int, str]] = []
        self._fence = ""
        self._columns: list[str] = []
        #: The last heading, while nothing has come under it.
        self._bare: Block | None = None

    def read(self, lines: Iterator[Line]) -> Iterator[Block | Row]:
        for number, line in lines:
            for item in self._fenced(number, line) if self._fence else self._line(number, line):
                self._bare = None
                yield item
        for block in self._paragraph.end():
            self._bare = None
            yield block
        if self._bare:
            yield self._bare

    def _fenced(self, number: int, line: str) -> Iterator[Block]:
        yield from self._paragraph.add(number, line)
        if line.lstrip().startswith(self._fence) and not line.lstrip().strip(self._fence[0]):
            self._fence = ""
            yield from self._paragraph.end()

    def _line(self, number: int, line: str) -> Iterator[Block | Row]:
        paragraph, heading = self._paragraph, _HEADING.fullmatch(line)
        if self._columns and "|" in line and not heading:
            place = Place(headings=paragraph.headings, line=number, last_line=number)
            yield Row(tables.named(self._columns, _cells(line)), place)
            return
        self._columns = []
        above = paragraph.lines[-1][1] if paragraph.lines else ""
        if heading:
            yield from paragraph.end()
            yield from self._heading(len(heading[1]), heading[2], number)
        elif len(paragraph.lines) == 1 and _UNDERLINE.fullmatch(line) and not _NOT_A_HEADING.match(above):
            paragraph.take()
            yield from self._heading(1 if "=" in line else 2, above, number - 1)
        elif "|" in above and "|" in line and _TABLE_RULE.fullmatch(line):
            paragraph.lines.pop()
            yield from paragraph.end()
            self._columns = tables.column_names([_plain(cell) for cell in _cells(above)])
        elif not line or _BREAK.fullmatch(line):
            yield from paragraph.end()
        else:
            if fence := _FENCE.match(line):
                self._fence = fence[1]
                yield from paragraph.end()
            yield from paragraph.add(number, line)

    def _heading(self, level: int, text: str, number: int) -> Iterator[Block]:
        text = _plain(text)
        if level == 1 and not self._outline:
            self.title = text
        # A heading with nothing under it is in no passage's path, so it is kept as text.
        if self._bare and level <= self._outline[-1][0]:
            yield self._bare
        self._outline = [entry for entry in self._outline if entry[0] < level]
        place = Place(headings=tuple(name for _, name in self._outline), line=number, last_line=number)
        self._outline.append((level, text))
        self._bare = Block(text, place)
        self._paragraph.headings = (*place.headings, text)
