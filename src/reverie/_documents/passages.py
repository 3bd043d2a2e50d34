"""Blocks joined and cut into passages, and every part made fit to store."""

import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from reverie._documents.model import Block, Flaw, Part, Place, Row, Title
from reverie._types.validation import MAX_LABEL, MAX_NAME, MAX_TEXT, cleaned

#: Characters in a passage's body. The longest is about what a small embedding model reads at once.
LONGEST = 1_500
_SHORTEST = 800
#: Past the shortest length, a passage ends after this many more characters on average.
_STRIDE = 600
#: A fenced piece of code is of little use in halves, so it may run over.
_LONGEST_FENCE = 2 * LONGEST
_LONGEST_HEADING = 200
#: Where a long text is cut, best first: after a paragraph, a sentence, a line, a word.
_BOUNDS = [
    re.compile(bound)
    for bound in (r"\n[ \t]*\n", r"""[.!?…]["'”’)]?(?:[ \t]*\n|[ \t]+)|[。！？][」』”）]?""", r"\n", r"[ \t]+")
]
#: A saved log keeps its terminal colours, and their last letter would become part of the next word.
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")

#: A piece of text, what parts it from the piece before, and where it is.
Piece = tuple[str, str, Place]


def parts(items: Iterable[Title | Block | Row | Part | Flaw], title: str | None) -> Iterator[Part | Flaw]:
    """The parts that a format's items make. `title` stands in if there is no Title among them."""
    title = _label(title, MAX_LABEL)
    for section, group in groupby(items, _section):
        if section:
            for passage in _passages(item for item in group if isinstance(item, Block)):
                yield from _storable(passage, title)
            continue
        for item in group:
            if isinstance(item, Title):
                title = _label(item.text, MAX_LABEL) or title
            elif isinstance(item, Row):
                yield from _storable(_row(item), title)
            elif isinstance(item, Block):
                for passage in _passages([replace(item, place=replace(item.place, line=None))]):
                    yield from _storable(replace(passage, place=item.place), title)
            elif isinstance(item, Part):
                yield from _storable(item, title)
            elif isinstance(item, Flaw):
                yield item


def is_anchor(text: str, stride: int) -> bool:
    """Whether to cut after this text. The text alone decides, so an edit does not move the cuts that follow it."""
    return zlib.crc32(text.encode(errors="replace")) % stride < len(text)


def heading_path(headings: Iterable[str]) -> str:
    return " > ".join(_headings(headings))


def _section(item: object) -> tuple[object, ...] | None:
    if not isinstance(item, Block) or item.is_one_line:
        return None
    return item.place.headings, item.place.page, item.place.slide, item.place.sheet


def _passages(blocks: Iterable[Block]) -> Iterator[Part]:
    held: list[Piece] = []
    size = 0
    for block in blocks:
        for gap, text, place in _pieces(block):
            if held and size + len(gap) + len(text.rstrip()) > LONGEST:
                yield _passage(held)
                held, size = [], 0
            size += len(text) + (len(gap) if held else 0)
            held.append((gap, text, place))
            if size >= _SHORTEST and is_anchor(text, _STRIDE):
                yield _passage(held)
                held, size = [], 0
    if held:
        yield _passage(held)


def _pieces(block: Block) -> Iterator[Piece]:
    whole, place = block.text.rstrip(), block.place
    fenced = whole.lstrip().startswith(("```", "~~~")) and len(whole) <= _LONGEST_FENCE
    texts = [whole] if fenced else list(_cut(whole, LONGEST))
    gap, line, started = "\n\n", place.line, False
    for text in texts:
        if body := text.strip():
            if line is not None and len(texts) > 1:
                first = line + text[: text.index(body[0])].count("\n")
                place = replace(place, line=first, last_line=first + body.count("\n"))
            yield gap, text, place
            gap, started = "", True
        elif started:
            gap = (gap + text)[-2:]
        if line is not None:
            line += text.count("\n")


def _cut(text: str, limit: int, level: int = 0) -> Iterator[str]:
    """Pieces within the limit that add up to the text."""
    if len(text) <= limit:
        yield text
    elif level == len(_BOUNDS):
        yield from (text[start : start + limit] for start in range(0, len(text), limit))
    else:
        start = 0
        for bound in _BOUNDS[level].finditer(text):
            # Words are taken a few at a time: one by one costs ten times as much, for no better cut.
            if level < len(_BOUNDS) - 1 or bound.end() - start > limit // 20:
                yield from _cut(text[start : bound.end()], limit, level + 1)
                start = bound.end()
        yield from _cut(text[start:], limit, level + 1)


def _passage(pieces: list[Piece]) -> Part:
    first, last = pieces[0][2], pieces[-1][2]
    body = "".join(gap + text for gap, text, _ in pieces).strip("\n").rstrip()
    path = heading_path(first.headings)
    return Part(text=f"{path}\n\n{body}" if path else body, place=replace(first, last_line=last.last_line or last.line))


def _row(row: Row) -> Part:
    lines = []
    for index, (column, cell) in enumerate(row.cells, 1):
        if value := " ".join(cell.split()):
            name = (_label(column, _LONGEST_HEADING) or "").rstrip(": ").replace(": ", " - ") or f"column {index}"
            lines.append(f"{name}: {value}")
    return Part(text="\n".join(lines), place=row.place, shape="row")


def _storable(part: Part, title: str | None) -> Iterator[Part]:
    text = plain_text(part.text)
    part = replace(
        part,
        text=text,
        title=_label(part.title, MAX_LABEL) or title,
        speaker=_label(part.speaker, MAX_NAME),
        conversation=_label(part.conversation, MAX_NAME),
        place=replace(part.place, headings=_headings(part.place.headings)) if part.place.headings else part.place,
    )
    if len(text) > MAX_TEXT:
        yield from (replace(part, text=cut.text, shape=None) for cut in _passages([Block(text, Place())]))
    elif text.strip():
        yield part


def plain_text(text: str) -> str:
    """Return the text without colour codes and characters that cannot be stored."""
    return cleaned(_COLOUR.sub("", text).replace("\0", ""))


def _label(text: str | None, limit: int) -> str | None:
    return " ".join(plain_text(text).split())[:limit].rstrip() or None if text else None


def _headings(headings: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(None, (_label(heading, _LONGEST_HEADING) for heading in headings)))
