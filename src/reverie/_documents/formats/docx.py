"""Word documents, as they read with every tracked change accepted.

The XML is read directly, since python-docx passes over text boxes, footnotes, content controls and insertions.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from reverie._documents import grids
from reverie._documents.formats.archive import Archive
from reverie._documents.formats.drawings import graphic
from reverie._documents.formats.superscripts import raised
from reverie._documents.grids import Cell, span
from reverie._documents.libraries import parsing
from reverie._documents.model import Block, Document, Flaw, Place, Row, Title
from reverie._documents.sections import Heading, Piece, under_headings, with_text

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
#: Not part of a paragraph's own text: its settings, what was deleted, a pronunciation guide and a text box.
_APART = {"pPr", "rPr", "del", "moveFrom", "rt", "txbxContent"}
_NOTES = ("footnote", "endnote")


def read(document: Document) -> Iterator[Title | Block | Row | Flaw]:
    with parsing(document, "DOCX", "lxml", "openpyxl"):
        word = _Word(Archive(document.stream))
        if title := word.title():
            yield title
        yield from with_text(under_headings(word.pieces(word.root)), "it is empty or holds only pictures")


class _Word:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.part, self.root = archive.main("document")
        self.styles = {style.get("styleId"): style for style in self._linked("styles", "style")}
        self.notes = {(kind, note.get("id")): note for kind in _NOTES for note in self._linked(f"{kind}s", kind)}
        lists = {kind.get("abstractNumId"): kind for kind in self._linked("numbering", "abstractNum")}
        self.levels = {
            (used.get("numId"), level.get("ilvl")): level
            for used in self._linked("numbering", "num")
            for level in lists.get(_value(used, "abstractNumId"), used).findall("lvl")
        }
        self.counts: dict[str, dict[str, int]] = {}

    def title(self) -> Title | None:
        titles = (_text(p).strip() for p in self.root.iter("p") if self._style_name(p) == "title")
        text = next(filter(None, titles), None)
        return Title(text) if text else self.archive.title()

    def pieces(self, parent: "Element") -> Iterator[Piece]:
        for element in _within(parent, "p", "tbl", "altChunk"):
            if element.tag == "p":
                yield from self._paragraph(element)
            elif element.tag == "tbl":
                yield from self._table(element)
            else:
                yield Flaw("an embedded document is not read: save the file in Word to merge it", Place())

    def _linked(self, kind: str, tag: str) -> list["Element"]:
        return [element for root in self.archive.linked(self.part, kind) for element in root.findall(tag)]

    def _paragraph(self, paragraph: "Element") -> Iterator[Piece]:
        style = self._style_name(paragraph)
        if (text := _text(paragraph).strip()) and not re.fullmatch(r"toc \d", style):
            named = re.fullmatch(r"heading ([1-9])", style)
            outline = self._setting(paragraph, "outlineLvl")
            if named or outline in set("012345678"):
                yield Heading(int(named[1]) if named else int(outline) + 1, " ".join(text.split()))
            else:
                yield Block(self._marker(paragraph) + text, Place())
        for element in _within(paragraph, "txbxContent", "footnoteReference", "endnoteReference"):
            if element.tag == "txbxContent":
                yield from self.pieces(element)
                continue
            kind = str(element.tag).removesuffix("Reference")
            if (note := self.notes.pop((kind, element.get("id")), None)) is not None and (text := self._flat(note)):
                yield Block(f"{kind.title()}: {text}", Place())
        for data in _within(paragraph, "graphicData"):
            yield from graphic(self.archive, self.part, data, Place())

    def _table(self, table: "Element") -> Iterator[Piece]:
        rows = [row for row in _within(table, "tr") if row.find("trPr/del") is None]
        if len(rows) == 1 or all(len(list(_within(row, "tc"))) == 1 for row in rows):  # A frame around text.
            for row in rows:
                yield from self.pieces(row)
            return
        grid: list[list[Cell]] = []
        above: dict[int, Cell] = {}
        for row in rows:
            skipped = _value(row, "trPr/gridBefore")
            cells = [Cell() for _ in range(0 if skipped in ("", "0") else span(skipped))]
            for element in _within(row, "tc"):
                cell = Cell(self._flat(element), span(_value(element, "tcPr/gridSpan")))
                merge = element.find("tcPr/vMerge")
                if merge is not None and merge.get("val") != "restart" and len(cells) in above:
                    above[len(cells)].down += 1
                else:
                    above[len(cells)] = cell
                cells += [cell, *(Cell() for _ in range(cell.across - 1))]
            grid.append(cells)
        yield from grids.rows(enumerate(grid, 1), Place())

    def _flat(self, parent: "Element") -> str:
        texts = (
            "; ".join(map(": ".join, piece.cells)) if isinstance(piece, Row) else piece.text
            for piece in self.pieces(parent)
            if not isinstance(piece, Flaw)
        )
        return " ".join(" ".join(texts).split())

    def _marker(self, paragraph: "Element") -> str:
        """What stands before a list's item. Every kind of numbering is given in digits."""
        number, depth = self._setting(paragraph, "numPr/numId"), self._setting(paragraph, "numPr/ilvl") or "0"
        if (level := self.levels.get((number, depth))) is None:
            return ""
        counts = self.counts[number] = {at: n for at, n in self.counts.get(number, {}).items() if at <= depth}
        counts[depth] = counts[depth] + 1 if depth in counts else int(_value(level, "start") or 1)
        if _value(level, "numFmt") in ("bullet", "none"):
            return "- "
        return ".".join(str(counts[at]) for at in sorted(counts)) + ". "

    def _style_name(self, paragraph: "Element") -> str:
        """A built-in style's id is translated, but its name is English in every language."""
        key = _value(paragraph, "pPr/pStyle")
        return (_value(self.styles[key], "name") if key in self.styles else key).lower()

    def _setting(self, paragraph: "Element", path: str) -> str:
        """A paragraph's own setting, or else the one that its style inherits."""
        value, key, seen = _value(paragraph, f"pPr/{path}"), _value(paragraph, "pPr/pStyle"), set()
        while not value and key in self.styles and key not in seen:
            seen.add(key)
            value, key = _value(self.styles[key], f"pPr/{path}"), _value(self.styles[key], "basedOn")
        return value


def _within(parent: "Element", *tags: str) -> Iterator["Element"]:
    """The outermost elements with these tags, through wrappers such as links and content controls."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif len(child) and child.tag not in _APART and not _unseen(child):
            yield from _within(child, *tags)


def _unseen(element: "Element") -> bool:
    """Hidden text, or the prompt in a field that nobody has filled in."""
    switch = element.find("rPr/vanish" if element.tag == "r" else "sdtPr/showingPlcHdr")
    return switch is not None and switch.get("val") not in ("0", "false", "off")


def _text(paragraph: "Element") -> str:
    return "".join(map(_characters, _within(paragraph, "t", *_CHARACTERS)))


def _characters(element: "Element") -> str:
    text = _CHARACTERS.get(str(element.tag), element.text or "")
    return raised(text) if _value(element, "../rPr/vertAlign") == "superscript" else text


def _value(element: "Element", path: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get("val", "")
