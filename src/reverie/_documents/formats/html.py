"""Web pages, without their scripts, styles and navigation. Nothing that a page refers to is fetched."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from reverie._documents import grids
from reverie._documents.charset import text_stream
from reverie._documents.formats.archive import too_deep
from reverie._documents.formats.superscripts import raised
from reverie._documents.grids import MAX_SPAN, Cell, span
from reverie._documents.libraries import parsing
from reverie._documents.model import Block, Document, Flaw, Place, Row, Title, Unreadable
from reverie._documents.sections import Heading, Piece, under_headings, with_text

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = re.compile(
    "address|article|aside|blockquote|body|caption|center|d[dlt]|details|div|fieldset|figcaption|figure|footer|form"
    "|h[1-6r]|header|legend|li|main|[ou]l|p|pre|section|summary|t[dhr]|table"
)
_NOT_TEXT = re.compile("head|title|script|style|noscript|template|svg|canvas|iframe|nav|select|rt|rp|annotation")
_NAVIGATION = {"navigation", "banner", "contentinfo", "search", "menu", "menubar", "doc-pagebreak"}
_HIDDEN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
#: XHTML may close any element in its opening tag, and an HTML parser would leave it open.
_SELF_CLOSED = re.compile(r"<(?!br\b)([a-z][a-z0-9]*)(\s[^<>]*)?/>")


def read(document: Document) -> Iterator[Title | Block | Row | Flaw]:
    with parsing(document, "HTML", "lxml"):
        page = parse(document)
        if title := " ".join(page.findtext("head/title", "").split()):
            yield Title(title)
        yield from with_text(under_headings(pieces(page)), "it is empty, or is drawn by scripts or pictures")


def parse(document: Document) -> "Element":
    from lxml import etree

    parser = etree.HTMLParser(encoding="utf-8", no_network=True, remove_comments=True, remove_pis=True)
    # A picture that is saved in the page can pass libxml2's limit on one value.
    text = re.sub(r";base64,[A-Za-z0-9+/=]{1000,}", "", text_stream(document).read())
    page = etree.fromstring(_SELF_CLOSED.sub(r"<\1\2></\1>", text).encode() + b"<p></p>", parser)
    for error in parser.error_log.filter_from_fatals():
        if "depth" in error.message:
            raise too_deep()
        raise Unreadable("damaged", f"the page cannot be read past line {error.line}")
    return page


def pieces(page: "Element") -> Iterator[Piece]:
    from lxml import etree

    for element in [element for element in page.iter(etree.Element) if _is_boilerplate(element)]:
        element.clear(keep_tail=True)
    mains = [main for main in page.iterfind(".//main") if _flat(main)]
    # What follows a stray </html> is parsed into a second root.
    for root in mains if len(mains) == 1 else (page, *page.itersiblings()):
        yield from _blocks(root)


def _is_boilerplate(element: "Element") -> bool:
    if element.tag in ("html", "body"):  # Often hidden until a script has run.
        return False
    if element.tag in ("header", "footer") and next(element.iterancestors("article", "main", "section"), None) is None:
        return element.find(".//h1") is None and element.find(".//a") is not None
    if element.tag == "a" and element.get("href", "").startswith("#"):  # A heading's link to itself.
        return (element.text or "").strip() in ("#", "¶", "§")
    return bool(
        _NOT_TEXT.fullmatch(str(element.tag))
        or (element.tag == "button" and next(element.iterancestors(*_HEADINGS), None) is None)
        or element.get("role") in _NAVIGATION
        or element.get("hidden") not in (None, "until-found")
        or _HIDDEN.search(element.get("style", ""))
    )


def _blocks(element: "Element") -> Iterator[Piece]:
    if element.tag in _HEADINGS:
        if text := _flat(element):
            yield Heading(int(str(element.tag)[1]), text)
    elif element.tag == "pre":
        if (text := "".join(_verbatim(element)).strip("\n")).strip():
            yield Block(text, Place())
    elif element.tag == "table" and _holds_data(element):
        yield from (Block(text, Place()) for text in map(_flat, element.findall("caption")) if text)
        yield from grids.rows(enumerate(_grid(element), 1), Place())
    elif element.tag in ("ul", "ol") and next(element.iter("pre", "table", *_HEADINGS), None) is None:
        if text := "\n".join(_items(element)):
            yield Block(text, Place())
    else:
        yield from _paragraphs(_flow(element))


def _flow(element: "Element") -> Iterator["str | Element"]:
    """An element's runs of text, and the blocks between them."""
    yield re.sub(r"\s+", " ", element.text or "")
    for child in element:
        if _BLOCKS.fullmatch(str(child.tag)):
            yield child
        elif child.tag == "br":
            yield "\n"
        elif child.tag == "sup":
            yield raised(_flat(child))
        else:
            yield from _flow(child)
        yield re.sub(r"\s+", " ", child.tail or "")


def _paragraphs(flow: Iterable["str | Element"]) -> Iterator[Piece]:
    runs: list[str] = []
    for item in (*flow, None):
        if isinstance(item, str):
            runs.append(item)
            continue
        lines = (" ".join(line.split()) for line in "".join(runs).replace("\u200b", "").split("\n"))
        if text := "\n".join(filter(None, lines)):
            yield Block(text, Place())
        runs = []
        if item is not None:
            yield from _blocks(item)


def _flat(element: "Element") -> str:
    runs = [item if isinstance(item, str) else f" {_flat(item)} " for item in _flow(element)]
    return " ".join("".join(runs).replace("\u200b", "").split())


def _verbatim(element: "Element") -> Iterator[str]:
    yield "\n" if element.tag == "br" else element.text or ""
    for child in element:
        yield from _verbatim(child)
        yield child.tail or ""


def _items(listing: "Element") -> Iterator[str]:
    start = listing.get("start", "")
    number = int(start) if start.isdecimal() else 1
    for item in _flow(listing):
        found = _paragraphs([item])
        lines = [line for piece in found if isinstance(piece, Block) for line in piece.text.split("\n")]
        if lines and not isinstance(item, str) and item.tag == "li":
            yield f"{number}. {lines.pop(0)}" if listing.tag == "ol" else f"- {lines.pop(0)}"
            number += 1
        yield from (f"  {line}" for line in lines)


def _rows(table: "Element") -> list[list["Element"]]:
    return [list(row.iterchildren("td", "th")) for row in table.iter("tr")]


def _holds_data(table: "Element") -> bool:
    """Older pages and emails use tables to lay text out."""
    rows = _rows(table)
    if table.get("role") == "presentation" or table.find(".//table") is not None or len(rows) < 2:
        return False
    prose = any(next(cell.iter("pre", *_HEADINGS), None) is not None for cell in table.iter("td"))
    return max(map(len, rows)) > 1 and not prose


def _grid(table: "Element") -> Iterator[list[Cell]]:
    covered_until: dict[int, int] = {}
    for number, row in enumerate(_rows(table)):
        cells: list[Cell] = []
        for element in row:
            while covered_until.get(len(cells), 0) > number:
                cells.append(Cell())
            across = span(element.get("colspan")) if len(cells) < MAX_SPAN else 1
            cell = Cell(_flat(element), across, span(element.get("rowspan")))
            covered_until |= dict.fromkeys(range(len(cells), len(cells) + across), number + cell.down)
            cells.append(cell)
            cells += (Cell() for _ in range(across - 1))
        yield cells
