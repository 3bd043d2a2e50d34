"""Markdown. markdown-it finds the headings, fences and tables, and passages keep the text as it was typed."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from markdown_it import MarkdownIt

from reverie._documents import tables
from reverie._documents.charset import text_stream
from reverie._documents.model import Block, Document, Flaw, Place, Row, Title
from reverie._documents.paragraphs import Paragraph, numbered_lines
from reverie._documents.sections import Heading, Piece, under_headings

#: Block rules only. That for HTML is left out, since it would swallow a heading on the line after a tag.
_RULES = ["blockquote", "code", "fence", "heading", "hr", "lheading", "list", "table"]
_PARSER = MarkdownIt("zero").enable(_RULES).disable("inline")
#: Characters parsed at a time, so that memory does not grow with the file.
_WINDOW = 100_000
#: A longer heading is read as text, since a heading path would cut it off.
_LONGEST_HEADING = 200
#: Front matter, and a title after it, are looked for in this many lines.
_OPENING = 200
_FIELD = re.compile(r"([\w-]+) *[:=] *(.*)")
_BAR = re.compile(r"(?<!\\)\|")
_LINK = re.compile(r"!?\[([^\]]*)\]\([^)]*\)")

Line = tuple[int, str]


def read(document: Document) -> Iterator[Title | Block | Row | Flaw]:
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
    yield from under_headings(_pieces(chain(body, lines)))


def _front_matter(lines: list[Line]) -> list[Line]:
    if len(lines) > 2 and lines[0][1] in ("---", "+++") and _FIELD.match(lines[1][1]):
        for index, (_, line) in enumerate(lines[1:], 2):
            if line in (lines[0][1], "..."):
                return lines[:index]
    return []


def _first_heading(lines: list[Line]) -> str | None:
    first = next((piece for piece in _pieces(iter(lines)) if isinstance(piece, Heading)), None)
    return first.text if first and first.level == 1 else None


def _pieces(lines: Iterator[Line]) -> Iterator[Piece]:
    paragraph = Paragraph()
    columns: list[str] = []
    previous = "text"
    for (number, line), role in _with_roles(lines):
        continues = role == "code" or (role == previous == "text" and line)
        previous = role
        if not continues:
            yield from paragraph.end()
        if role in ("text", "fence", "code"):
            yield from paragraph.add(number, line)
        elif role == "header":
            columns = tables.column_names([_plain(cell) for cell in _cells(line)])
        elif role == "row":
            yield Row(tables.named(columns, _cells(line)), Place(line=number, last_line=number))
        elif role != "markup":
            yield Heading(int(role[1]), _plain(line), Place(line=number, last_line=number))
    yield from paragraph.end()


def _with_roles(lines: Iterator[Line]) -> Iterator[tuple[Line, str]]:
    """Yield each line with its role, parsing one window of lines at a time."""
    carried: list[Line] = []
    done = 0
    while True:
        fresh = list(_take(lines))
        window = carried + fresh
        roles, (start, end) = _parse([line for _, line in window])
        # The last block may go on in the next window, so it waits, unless it fills this one.
        waits = bool(fresh) and start > done
        yield from islice(zip(window, roles, strict=True), done, start if waits else None)
        if not fresh:
            return
        # A block's first two lines say what it is, and the lines at its end say whether it is still open.
        carried = window[start:] if waits else window[start : start + 2] + window[max(end - 1, start + 2) : end + 1]
        done = 0 if waits else len(carried)


def _take(lines: Iterable[Line]) -> Iterator[Line]:
    size = 0
    for line in lines:
        yield line
        size += len(line[1]) + 1
        if size > _WINDOW:
            return


def _parse(lines: list[str]) -> tuple[list[str], tuple[int, int]]:
    """Return the role of each line, and the range of lines that the last top-level block covers.

    A role is "text", "fence" (the opening line), "code", "header", "row", "markup" (no text), or "h1" to "h6".
    """
    roles, last_block = ["text"] * len(lines), (0, 0)
    for token in _PARSER.parse("\n".join(lines)):
        if not token.map:
            continue
        start, end = token.map
        first = lines[start].lstrip()
        if token.level == 0:
            last_block = start, end
        if first.startswith(">"):  # A quotation stays whole, whatever it holds.
            continue
        if token.type == "fence":
            roles[start:end] = ["fence"] + ["code"] * (end - start - 1)
        elif token.type == "table_open":
            roles[start:end] = ["header", "markup"] + ["row"] * (end - start - 2)
        elif token.type == "hr":
            roles[start] = "markup"
        elif token.type == "heading_open":
            opens_list_item = token.level > 0 and not first.startswith("#")
            is_short = end - start <= 2 and 0 < len(first.lstrip("# ")) <= _LONGEST_HEADING
            if is_short and not opens_list_item:
                roles[start:end] = [token.tag] + ["markup"] * (end - start - 1)
    return roles, last_block


def _plain(heading: str) -> str:
    heading = re.sub(r"^\s*#+\s|\s+#+$|\s*\{#[\w-]+\}$", "", heading)
    return _LINK.sub(r"\1", heading).replace("**", "").replace("`", "").strip()


def _cells(line: str) -> list[str]:
    cells = _BAR.split(line.strip().removeprefix("|"))
    return [cell.strip().replace("\\|", "|") for cell in (cells if cells[-1] else cells[:-1])]
