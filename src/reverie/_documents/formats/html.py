"""Parses web pages, leaving out scripts, styles and navigation. Nothing that a page refers to is fetched.

The tree is read directly. Converters to Markdown, such as markdownify, lose merged cells and turn 10³ into 103.
"""

import re
from collections.abc import Iterable, Iterator

from reverie._documents.charset import open_text
from reverie._documents.formats import Element, add_heading_paths, guard_parser, require_text, to_superscript
from reverie._documents.model import Block, Document, Heading, Item, Piece, Place, Title, Unreadable, too_deep_error
from reverie._documents.tables import MAX_SPAN, Cell, parse_span, read_grid

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_BLOCK_TAGS = re.compile(
    "address|article|aside|blockquote|body|caption|center|d[dlt]|details|div|fieldset|figcaption|figure|footer|form"
    "|h[1-6r]|header|legend|li|main|[ou]l|p|pre|section|summary|t[dhr]|table"
)
_SKIPPED_TAGS = re.compile("head|title|script|style|noscript|template|svg|canvas|iframe|nav|select|rt|rp|annotation")
_NAVIGATION_ROLES = {"navigation", "banner", "contentinfo", "search", "menu", "menubar", "doc-pagebreak"}
_HIDDEN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
#: XHTML may close any element in its opening tag, and an HTML parser would leave it open.
_SELF_CLOSED = re.compile(r"<(?!br\b)([a-z][a-z0-9]*)(\s[^<>]*)?/>")


def read(document: Document) -> Iterator[Item]:
    """Yield the page's title, and then its paragraphs and table rows, each under its headings."""
    with guard_parser(document, "HTML", "lxml"):
        page = parse(document)
        if title := " ".join(page.findtext("head/title", "").split()):
            yield Title(title)
        yield from require_text(add_heading_paths(read_body(page)), "it is empty, or is drawn by scripts or pictures")


def parse(document: Document) -> Element:
    from lxml import etree

    parser = etree.HTMLParser(encoding="utf-8", no_network=True, remove_comments=True, remove_pis=True)
    # An embedded image can exceed libxml2's limit on the length of an attribute.
    text = re.sub(r";base64,[A-Za-z0-9+/=]{1000,}", "", open_text(document).read())
    page = etree.fromstring(_SELF_CLOSED.sub(r"<\1\2></\1>", text).encode() + b"<p></p>", parser)
    for error in parser.error_log.filter_from_fatals():
        if "depth" in error.message:
            raise too_deep_error()
        raise Unreadable("damaged", f"the page cannot be read past line {error.line}")
    return page


def read_body(page: Element) -> Iterator[Piece]:
    """Yield the headings, paragraphs and rows of `page`, or of its `<main>` if any. Strips boilerplate in place."""
    from lxml import etree

    for element in [element for element in page.iter(etree.Element) if _is_boilerplate(element)]:
        element.clear(keep_tail=True)
    mains = [main for main in page.iterfind(".//main") if _one_line(main)]
    # What follows a stray </html> is parsed into a second root.
    for root in mains if len(mains) == 1 else (page, *page.itersiblings()):
        yield from _read_element(root)


def _is_boilerplate(element: Element) -> bool:
    """Return whether `element` is a script, a style, navigation, a control or hidden."""
    if element.tag in ("html", "body"):  # These are often hidden until a script has run.
        return False
    if element.tag in ("header", "footer") and next(element.iterancestors("article", "main", "section"), None) is None:
        return element.find(".//h1") is None and element.find(".//a") is not None
    if element.tag == "a" and element.get("href", "").startswith("#"):  # A heading's link to itself.
        return (element.text or "").strip() in ("#", "¶", "§")
    return bool(
        _SKIPPED_TAGS.fullmatch(str(element.tag))
        or (element.tag == "button" and next(element.iterancestors(*_HEADINGS), None) is None)
        or element.get("role") in _NAVIGATION_ROLES
        or element.get("hidden") not in (None, "until-found")
        or _HIDDEN.search(element.get("style", ""))
    )


def _read_element(element: Element) -> Iterator[Piece]:
    if element.tag in _HEADINGS:
        if text := _one_line(element):
            yield Heading(int(str(element.tag)[1]), text)
    elif element.tag == "pre":
        if (text := "".join(_preformatted_text(element)).strip("\n")).strip():
            yield Block(text)
    elif element.tag == "table" and _is_data_table(element):
        yield from (Block(text) for text in map(_one_line, element.findall("caption")) if text)
        yield from read_grid(enumerate(_table_grid(element), 1), Place())
    elif element.tag in ("ul", "ol") and next(element.iter("pre", "table", *_HEADINGS), None) is None:
        if text := "\n".join(_list_lines(element)):
            yield Block(text)
    else:
        yield from _read_paragraphs(_inline_runs(element))


def _inline_runs(element: Element) -> Iterator["str | Element"]:
    """Yield the runs of inline text in `element`, and the block elements between them, in order."""
    yield re.sub(r"\s+", " ", element.text or "")
    for child in element:
        if _BLOCK_TAGS.fullmatch(str(child.tag)):
            yield child
        elif child.tag == "br":
            yield "\n"
        elif child.tag == "sup":
            yield to_superscript(_one_line(child))
        else:
            yield from _inline_runs(child)
        yield re.sub(r"\s+", " ", child.tail or "")


def _read_paragraphs(content: Iterable["str | Element"]) -> Iterator[Piece]:
    """Join consecutive runs of text in `content` into paragraphs, and read each element between them."""
    runs: list[str] = []
    for item in (*content, None):
        if isinstance(item, str):
            runs.append(item)
            continue
        lines = (" ".join(line.split()) for line in "".join(runs).replace("\u200b", "").split("\n"))
        if text := "\n".join(filter(None, lines)):
            yield Block(text)
        runs = []
        if item is not None:
            yield from _read_element(item)


def _one_line(element: Element) -> str:
    runs = [item if isinstance(item, str) else f" {_one_line(item)} " for item in _inline_runs(element)]
    return " ".join("".join(runs).replace("\u200b", "").split())


def _preformatted_text(element: Element) -> Iterator[str]:
    yield "\n" if element.tag == "br" else element.text or ""
    for child in element:
        yield from _preformatted_text(child)
        yield child.tail or ""


def _list_lines(listing: Element) -> Iterator[str]:
    """Yield the lines of a `<ul>` or `<ol>`, with bullets or numbers, and with nested lines indented."""
    start = listing.get("start", "")
    number = int(start) if start.isdecimal() else 1
    for item in _inline_runs(listing):
        found = _read_paragraphs([item])
        lines = [line for piece in found if isinstance(piece, Block) for line in piece.text.split("\n")]
        if lines and not isinstance(item, str) and item.tag == "li":
            yield f"{number}. {lines.pop(0)}" if listing.tag == "ol" else f"- {lines.pop(0)}"
            number += 1
        yield from (f"  {line}" for line in lines)


def _table_rows(table: Element) -> list[list[Element]]:
    return [list(row.iterchildren("td", "th")) for row in table.iter("tr")]


def _is_data_table(table: Element) -> bool:
    """Return whether `table` holds data. Older pages and emails use tables for layout."""
    rows = _table_rows(table)
    if table.get("role") == "presentation" or table.find(".//table") is not None or len(rows) < 2:
        return False
    prose = any(next(cell.iter("pre", *_HEADINGS), None) is not None for cell in table.iter("td"))
    return max(map(len, rows)) > 1 and not prose


def _table_grid(table: Element) -> Iterator[list[Cell]]:
    """Yield the rows of `table`, with an empty cell for each further position that a merged cell covers."""
    covered_until: dict[int, int] = {}
    for number, row in enumerate(_table_rows(table)):
        cells: list[Cell] = []
        for element in row:
            while covered_until.get(len(cells), 0) > number:
                cells.append(Cell())
            across = parse_span(element.get("colspan")) if len(cells) < MAX_SPAN else 1
            cell = Cell(_one_line(element), across, parse_span(element.get("rowspan")))
            covered_until |= dict.fromkeys(range(len(cells), len(cells) + across), number + cell.rows)
            cells.append(cell)
            cells += (Cell() for _ in range(across - 1))
        yield cells
