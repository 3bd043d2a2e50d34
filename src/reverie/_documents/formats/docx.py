"""Parses Word documents, as they read with every tracked change accepted.

The XML is read directly, since python-docx skips equations, text boxes, footnotes, content controls and insertions.
"""

import re
from collections.abc import Iterator

from reverie._documents.formats import Element, add_heading_paths, guard_parser, require_text, to_superscript
from reverie._documents.formats.archive import Archive
from reverie._documents.formats.pptx import read_graphic
from reverie._documents.model import Block, Document, Flaw, Heading, Item, Piece, Place, Row, Title
from reverie._documents.tables import Cell, parse_span, read_grid

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
#: Elements that are not part of a paragraph's text: properties, deletions, pronunciation guides and text boxes.
_SKIPPED_TAGS = {"pPr", "rPr", "del", "moveFrom", "rt", "txbxContent"}
_NOTES = ("footnote", "endnote")


def read(document: Document) -> Iterator[Item]:
    """Yield the document's title, and then its paragraphs and table rows, each under its headings."""
    with guard_parser(document, "DOCX", "lxml", "openpyxl"):
        word = _WordFile(Archive(document.stream))
        if title := word.title():
            yield title
        yield from require_text(add_heading_paths(word.read_content(word.root)), "it is empty or holds only pictures")


class _WordFile:
    """An open Word document, with its styles, notes and list numbering."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.part, self.root = archive.main_part("document")
        self.styles = {style.get("styleId"): style for style in self._linked_elements("styles", "style")}
        self.notes = {
            (kind, note.get("id")): note for kind in _NOTES for note in self._linked_elements(f"{kind}s", kind)
        }
        lists = {kind.get("abstractNumId"): kind for kind in self._linked_elements("numbering", "abstractNum")}
        self.levels = {
            (used.get("numId"), level.get("ilvl")): level
            for used in self._linked_elements("numbering", "num")
            for level in lists.get(_val(used, "abstractNumId"), used).findall("lvl")
        }
        #: For each list, the latest number at each depth.
        self.counts: dict[str, dict[str, int]] = {}

    def title(self) -> Title | None:
        """Return the first paragraph in the Title style, or else the title in the file's properties."""
        titles = (_paragraph_text(p).strip() for p in self.root.iter("p") if self._style_name(p) == "title")
        text = next(filter(None, titles), None)
        return Title(text) if text else self.archive.title()

    def read_content(self, parent: Element) -> Iterator[Piece]:
        """Yield the headings, paragraphs and table rows inside `parent`."""
        for element in _find_outermost(parent, "p", "tbl", "altChunk"):
            if element.tag == "p":
                yield from self._read_paragraph(element)
            elif element.tag == "tbl":
                yield from self._read_table(element)
            else:
                yield Flaw("an embedded document is not read: save the file in Word to merge it", Place())

    def _linked_elements(self, kind: str, tag: str) -> list[Element]:
        return [element for root in self.archive.linked_xml(self.part, kind) for element in root.findall(tag)]

    def _read_paragraph(self, paragraph: Element) -> Iterator[Piece]:
        """Yield `paragraph` as a heading or a block, followed by its text boxes, notes, charts and diagrams."""
        style = self._style_name(paragraph)
        if (text := _paragraph_text(paragraph).strip()) and not re.fullmatch(r"toc \d", style):
            named = re.fullmatch(r"heading ([1-9])", style)
            outline = self._property(paragraph, "outlineLvl")
            if named or outline in set("012345678"):
                yield Heading(int(named[1]) if named else int(outline) + 1, " ".join(text.split()))
            else:
                yield Block(self._list_marker(paragraph) + text)
        for element in _find_outermost(paragraph, "txbxContent", "footnoteReference", "endnoteReference"):
            if element.tag == "txbxContent":
                yield from self.read_content(element)
                continue
            kind = str(element.tag).removesuffix("Reference")
            if (note := self.notes.pop((kind, element.get("id")), None)) is not None and (text := self._one_line(note)):
                yield Block(f"{kind.title()}: {text}")
        for data in _find_outermost(paragraph, "graphicData"):
            yield from read_graphic(self.archive, self.part, data, Place())

    def _read_table(self, table: Element) -> Iterator[Piece]:
        rows = [row for row in _find_outermost(table, "tr") if row.find("trPr/del") is None]
        # A table of one row or one column is only a frame around text.
        if len(rows) == 1 or all(len(list(_find_outermost(row, "tc"))) == 1 for row in rows):
            for row in rows:
                yield from self.read_content(row)
            return
        grid: list[list[Cell]] = []
        above: dict[int, Cell] = {}
        for row in rows:
            skipped = _val(row, "trPr/gridBefore")
            cells = [Cell() for _ in range(0 if skipped in ("", "0") else parse_span(skipped))]
            for element in _find_outermost(row, "tc"):
                cell = Cell(self._one_line(element), parse_span(_val(element, "tcPr/gridSpan")))
                merge = element.find("tcPr/vMerge")
                if merge is not None and merge.get("val") != "restart" and len(cells) in above:
                    above[len(cells)].rows += 1
                else:
                    above[len(cells)] = cell
                cells += [cell, *(Cell() for _ in range(cell.columns - 1))]
            grid.append(cells)
        yield from read_grid(enumerate(grid, 1), Place())

    def _one_line(self, parent: Element) -> str:
        """Return all the text inside `parent`, such as a cell or a footnote, as one line."""
        texts = (
            "; ".join(map(": ".join, piece.cells)) if isinstance(piece, Row) else piece.text
            for piece in self.read_content(parent)
            if not isinstance(piece, Flaw)
        )
        return " ".join(" ".join(texts).split())

    def _list_marker(self, paragraph: Element) -> str:
        """Return the "- " or "1.2. " prefix of a list item and advance the numbering, or "" for other paragraphs."""
        number, depth = self._property(paragraph, "numPr/numId"), self._property(paragraph, "numPr/ilvl") or "0"
        if (level := self.levels.get((number, depth))) is None:
            return ""
        counts = self.counts[number] = {at: n for at, n in self.counts.get(number, {}).items() if at <= depth}
        counts[depth] = counts[depth] + 1 if depth in counts else int(_val(level, "start") or 1)
        if _val(level, "numFmt") in ("bullet", "none"):
            return "- "
        return ".".join(str(counts[at]) for at in sorted(counts)) + ". "

    def _style_name(self, paragraph: Element) -> str:
        """Return the name of the paragraph's style. Unlike its id, a built-in style's name is always English."""
        key = _val(paragraph, "pPr/pStyle")
        return (_val(self.styles[key], "name") if key in self.styles else key).lower()

    def _property(self, paragraph: Element, path: str) -> str:
        """Return the paragraph's property at `path`, or else the one that it inherits from its style."""
        value, key, seen = _val(paragraph, f"pPr/{path}"), _val(paragraph, "pPr/pStyle"), set()
        while not value and key in self.styles and key not in seen:
            seen.add(key)
            value, key = _val(self.styles[key], f"pPr/{path}"), _val(self.styles[key], "basedOn")
        return value


def _find_outermost(parent: Element, *tags: str) -> Iterator[Element]:
    """Yield the outermost elements in `parent` with one of `tags`, looking inside links and content controls."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif len(child) and child.tag not in _SKIPPED_TAGS and not _is_hidden(child):
            yield from _find_outermost(child, *tags)


def _is_hidden(element: Element) -> bool:
    """Return whether `element` is hidden text, or the placeholder of a field that is not filled in."""
    switch = element.find("rPr/vanish" if element.tag == "r" else "sdtPr/showingPlcHdr")
    return switch is not None and switch.get("val") not in ("0", "false", "off")


def _paragraph_text(paragraph: Element) -> str:
    return "".join(map(_run_text, _find_outermost(paragraph, "t", *_CHARACTERS)))


def _run_text(element: Element) -> str:
    text = _CHARACTERS.get(str(element.tag), element.text or "")
    return to_superscript(text) if _val(element, "../rPr/vertAlign") == "superscript" else text


def _val(element: Element, path: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get("val", "")
