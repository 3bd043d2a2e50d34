"""Joins and splits a parser's blocks into passages, and cleans every part so that it can be stored."""

import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from reverie._documents.model import Block, Flaw, Item, Part, Place, Row, Title
from reverie._types.validation import MAX_LABEL, MAX_NAME, MAX_TEXT, cleaned

#: Characters in a passage's body. The maximum is about what a small embedding model reads at once.
MAX_PASSAGE = 1_500
_MIN_PASSAGE = 800
#: Past the minimum length, a passage ends after this many more characters on average.
_STRIDE = 600
#: Half of a fenced code block is of little use, so one may be longer than other passages.
_MAX_FENCE = 2 * MAX_PASSAGE
MAX_HEADING = 200
#: Where a long text is cut, best first: after a paragraph, a sentence, a line, a word.
_BOUNDARIES = [
    re.compile(boundary)
    for boundary in (r"\n[ \t]*\n", r"""[.!?…]["'”’)]?(?:[ \t]*\n|[ \t]+)|[。！？][」』”）]?""", r"\n", r"[ \t]+")
]
#: A saved log keeps its terminal colours, and their last letter would become part of the next word.
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*[mK]")

#: The separator from the previous segment, a text that is short enough for a passage, and its place.
_Segment = tuple[str, str, Place]


def to_parts(items: Iterable[Item], title: str | None) -> Iterator[Part | Flaw]:
    """Join and split a parser's `items` into passages to store. `title` is the default for the document's title."""
    title = _clean_label(title, MAX_LABEL)
    for section, group in groupby(items, _section_key):
        if section:
            for passage in _join_blocks(item for item in group if isinstance(item, Block)):
                yield from _make_storable(passage, title)
            continue
        for item in group:
            if isinstance(item, Title):
                title = _clean_label(item.text, MAX_LABEL) or title
            elif isinstance(item, Row):
                yield from _make_storable(_format_row(item), title)
            elif isinstance(item, Block):
                for passage in _join_blocks([replace(item, place=replace(item.place, line=None))]):
                    yield from _make_storable(replace(passage, place=item.place), title)
            elif isinstance(item, Part):
                yield from _make_storable(item, title)
            elif isinstance(item, Flaw):
                yield item


def is_cut_point(text: str, stride: int) -> bool:
    """Return whether to cut after `text`, which happens once in `stride` characters on average.

    Only a hash of `text` decides, so an edit does not move the cuts that follow it.
    """
    return zlib.crc32(text.encode(errors="replace")) % stride < len(text)


def _section_key(item: object) -> tuple[object, ...] | None:
    """Return a key that is equal for blocks that may share a passage, or None for an item that is never joined."""
    if not isinstance(item, Block) or item.is_one_line:
        return None
    return item.place.headings, item.place.page, item.place.slide, item.place.sheet


def _join_blocks(blocks: Iterable[Block]) -> Iterator[Part]:
    """Join the blocks of one section into passages of at most `MAX_PASSAGE` characters."""
    pending: list[_Segment] = []
    size = 0
    for block in blocks:
        for gap, text, place in _split_block(block):
            if pending and size + len(gap) + len(text.rstrip()) > MAX_PASSAGE:
                yield _build_passage(pending)
                pending, size = [], 0
            size += len(text) + (len(gap) if pending else 0)
            pending.append((gap, text, place))
            if size >= _MIN_PASSAGE and is_cut_point(text, _STRIDE):
                yield _build_passage(pending)
                pending, size = [], 0
    if pending:
        yield _build_passage(pending)


def _split_block(block: Block) -> Iterator[_Segment]:
    """Yield `block` in segments that each fit in a passage, with their own line numbers."""
    whole, place = block.text.rstrip(), block.place
    fenced = whole.lstrip().startswith(("```", "~~~")) and len(whole) <= _MAX_FENCE
    texts = [whole] if fenced else list(_split_text(whole, MAX_PASSAGE))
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


def _split_text(text: str, limit: int, level: int = 0) -> Iterator[str]:
    """Split `text` into pieces of at most `limit` characters, trying each of `_BOUNDARIES` from index `level` on."""
    if len(text) <= limit:
        yield text
    elif level == len(_BOUNDARIES):
        yield from (text[start : start + limit] for start in range(0, len(text), limit))
    else:
        start = 0
        for boundary in _BOUNDARIES[level].finditer(text):
            # Words are grouped a few at a time: one by one costs ten times as much, for no better cut.
            if level < len(_BOUNDARIES) - 1 or boundary.end() - start > limit // 20:
                yield from _split_text(text[start : boundary.end()], limit, level + 1)
                start = boundary.end()
        yield from _split_text(text[start:], limit, level + 1)


def _build_passage(segments: list[_Segment]) -> Part:
    """Join `segments` into a passage that starts with their heading path."""
    first, last = segments[0][2], segments[-1][2]
    body = "".join(gap + text for gap, text, _ in segments).strip("\n").rstrip()
    path = " > ".join(_clean_headings(first.headings))
    return Part(text=f"{path}\n\n{body}" if path else body, place=replace(first, last_line=last.last_line or last.line))


def _format_row(row: Row) -> Part:
    """Return `row` as a passage with a "column: value" line for each filled cell."""
    lines = []
    for index, (column, cell) in enumerate(row.cells, 1):
        if value := " ".join(cell.split()):
            name = (_clean_label(column, MAX_HEADING) or "").rstrip(": ").replace(": ", " - ") or f"column {index}"
            lines.append(f"{name}: {value}")
    return Part(text="\n".join(lines), place=row.place, shape="row")


def _make_storable(part: Part, title: str | None) -> Iterator[Part]:
    """Yield `part` with its text and labels cleaned, split if it is too long to store, or nothing if it is blank."""
    text = plain_text(part.text)
    part = replace(
        part,
        text=text,
        title=_clean_label(part.title, MAX_LABEL) or title,
        speaker=_clean_label(part.speaker, MAX_NAME),
        conversation=_clean_label(part.conversation, MAX_NAME),
        place=replace(part.place, headings=_clean_headings(part.place.headings)) if part.place.headings else part.place,
    )
    if len(text) > MAX_TEXT:
        yield from (replace(part, text=cut.text, shape=None) for cut in _join_blocks([Block(text)]))
    elif text.strip():
        yield part


def plain_text(text: str) -> str:
    """Return `text` without terminal colour codes and characters that cannot be stored."""
    return cleaned(_COLOUR_CODE.sub("", text).replace("\0", ""))


def _clean_label(text: str | None, limit: int) -> str | None:
    """Return `text` as one line of at most `limit` characters, or None if it is blank."""
    return " ".join(plain_text(text).split())[:limit].rstrip() or None if text else None


def _clean_headings(headings: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(None, (_clean_label(heading, MAX_HEADING) for heading in headings)))
