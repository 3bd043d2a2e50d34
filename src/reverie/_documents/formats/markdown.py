"""Parses Markdown. markdown-it finds the headings and code fences, and passages keep the text as it was typed."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from markdown_it import MarkdownIt

from reverie._documents.charset import open_text
from reverie._documents.formats import add_heading_paths
from reverie._documents.formats.text import Paragraph, numbered_lines
from reverie._documents.model import Block, Document, Heading, Item, Piece, Place, Row, Title
from reverie._documents.passages import MAX_HEADING
from reverie._documents.tables import column_names, name_cells

#: Only some block rules are on. The HTML rule would swallow a heading on the line after a tag, the quotation rule can
#: take quadratic time, and the table rule pads short rows, so that 100 KB of text can take 800 MB.
_PARSER = MarkdownIt("zero").enable(["code", "fence", "heading", "hr", "lheading", "list"]).disable("inline")
#: Characters parsed at a time, so that memory does not grow with the file.
_WINDOW = 100_000
#: Front matter, and a title after it, are looked for in this many lines.
_OPENING_LINES = 200
_FIELD = re.compile(r"([\w-]+) *[:=] *(.*)")
#: The line under a table's header, such as "|---|--:|".
_TABLE_RULE = re.compile(r"\s*+\|?+ *+:?-++:? *+(?:\| *+:?-++:? *+)*+\|?")
_CELL_SEPARATOR = re.compile(r"(?<!\\)\|")
_LINK = re.compile(r"!?\[([^\]]*)\]\([^)]*\)")

Line = tuple[int, str]


def read(document: Document) -> Iterator[Item]:
    """Yield the title, the front matter, and then the paragraphs and table rows, each under its headings."""
    lines = numbered_lines(open_text(document))
    opening = list(islice(lines, _OPENING_LINES))
    front_matter = _front_matter(opening)
    body = opening[len(front_matter) :]
    fields = front_matter[1:-1]
    titles = [found[2].strip("\"'") for _, line in fields if (found := _FIELD.match(line)) and found[1] == "title"]
    if title := next((title for title in titles if title.strip(">|-")), None) or _first_heading(body):
        yield Title(title)
    if fields:
        yield Block("\n".join(line for _, line in fields), Place(line=fields[0][0], last_line=fields[-1][0]))
    yield from add_heading_paths(_read_body(chain(body, lines)))


def _front_matter(lines: list[Line]) -> list[Line]:
    """Return the lines of the YAML or TOML front matter, with its delimiters, or an empty list."""
    if len(lines) > 2 and lines[0][1] in ("---", "+++") and _FIELD.match(lines[1][1]):
        for index, (_, line) in enumerate(lines[1:], 2):
            if line in (lines[0][1], "..."):
                return lines[:index]
    return []


def _first_heading(lines: list[Line]) -> str | None:
    """Return the text of the first heading in `lines`, if it is a level 1 heading."""
    first = next((piece for piece in _read_body(iter(lines)) if isinstance(piece, Heading)), None)
    return first.text if first and first.level == 1 else None


def _read_body(lines: Iterator[Line]) -> Iterator[Piece]:
    """Yield the headings, paragraphs, code blocks and table rows in `lines`."""
    paragraph = Paragraph()
    columns: list[str] = []
    previous_role = "text"
    for (number, line), role in _with_roles(lines):
        if role != "code" and not (line and role == previous_role == "text"):
            yield from paragraph.flush()
        previous_role = role
        has_cells = role == "text" and "|" in line
        columns = columns if has_cells else []
        if columns:
            yield Row(name_cells(columns, _split_cells(line)), Place(line=number, last_line=number))
        elif has_cells and paragraph.lines and "|" in paragraph.lines[-1][1] and _TABLE_RULE.fullmatch(line):
            _, header = paragraph.lines.pop()
            columns = column_names([_strip_markup(cell) for cell in _split_cells(header)])
            yield from paragraph.flush()
        elif role in ("text", "fence", "code"):
            yield from paragraph.add(number, line)
        elif role != "markup":
            yield Heading(int(role[1]), _strip_markup(line), Place(line=number, last_line=number))
    yield from paragraph.flush()


def _with_roles(lines: Iterator[Line]) -> Iterator[tuple[Line, str]]:
    """Yield each line with its Markdown role, such as "text", "code" or "h1", parsing a batch of lines at a time."""
    carried: list[Line] = []
    done = 0
    while True:
        fresh = list(_next_window(lines))
        window = carried + fresh
        roles, (start, end) = _find_roles([line for _, line in window])
        # The last block may go on in the next window, so it waits, unless it fills this one.
        waits = bool(fresh) and start > done
        yield from islice(zip(window, roles, strict=True), done, start if waits else None)
        if not fresh:
            return
        # A block's first line says what it is, and the lines at its end say whether it is still open.
        carried = window[start:] if waits else window[start : start + 1] + window[max(end - 1, start + 1) : end + 1]
        done = 0 if waits else len(carried)


def _next_window(lines: Iterable[Line]) -> Iterator[Line]:
    """Yield about `_WINDOW` characters of `lines`, and leave the rest unread."""
    size = 0
    for line in lines:
        yield line
        size += len(line[1]) + 1
        if size > _WINDOW:
            return


def _find_roles(lines: list[str]) -> tuple[list[str], tuple[int, int]]:
    """Return the role of each line, and the range of lines that the last top-level block covers.

    A role is "text", "fence" (the opening line), "code", "markup" (no text), or "h1" to "h6".
    """
    roles, last_block = ["text"] * len(lines), (0, 0)
    for token in _PARSER.parse("\n".join(lines)):
        if not token.map:
            continue
        start, end = token.map
        if token.level == 0:
            last_block = start, end
        if token.type == "fence":
            roles[start:end] = ["fence"] + ["code"] * (end - start - 1)
        elif token.type == "hr":
            roles[start] = "markup"
        elif token.type == "heading_open" and _is_section_heading(lines[start:end], is_nested=token.level > 0):
            roles[start:end] = [token.tag] + ["markup"] * (end - start - 1)
        elif token.type == "heading_open" and token.markup == "-":  # The dashes are meant as a horizontal rule.
            roles[end - 1] = "markup"
    return roles, last_block


def _is_section_heading(lines: list[str], *, is_nested: bool) -> bool:
    """Return whether a Markdown heading starts a section: it is one short line, and opens no list item or quote."""
    text = lines[0].lstrip()
    if text.startswith(">") or (is_nested and not text.startswith("#")):
        return False
    return len(lines) <= 2 and 0 < len(text.lstrip("# ")) <= MAX_HEADING


def _strip_markup(heading: str) -> str:
    """Return `heading` without its hash marks, anchor, link targets, bold and code marks."""
    heading = re.sub(r"^\s*#+\s|\s+#+$|\s*\{#[\w-]+\}$", "", heading)
    return _LINK.sub(r"\1", heading).replace("**", "").replace("`", "").strip()


def _split_cells(line: str) -> list[str]:
    """Return the cells of a table row, with escaped bars unescaped."""
    cells = _CELL_SEPARATOR.split(line.strip().removeprefix("|"))
    return [cell.strip().replace("\\|", "|") for cell in (cells if cells[-1] else cells[:-1])]
