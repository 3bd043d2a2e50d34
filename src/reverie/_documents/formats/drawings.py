"""The text boxes, tables, charts and diagrams that Office documents share."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from reverie._documents import grids
from reverie._documents.formats.archive import Archive
from reverie._documents.formats.cell_values import shown_number
from reverie._documents.grids import Cell, span
from reverie._documents.model import Block, Place, Row

if TYPE_CHECKING:
    from lxml.etree import _Element as Element


def text_of(body: "Element") -> str:
    lines = ("".join("\n" if run.tag == "br" else run.text or "" for run in p.iter("t", "br")) for p in body.iter("p"))
    return "\n".join(filter(None, map(str.strip, lines)))


def graphic(archive: Archive, part: str, data: "Element", place: Place) -> Iterator[Block | Row]:
    """Reads a `graphicData` element of `part`."""
    for child in data:
        if child.tag == "tbl":
            grid = ([_cell(cell) for cell in row.findall("tc")] for row in child.findall("tr"))
            yield from grids.rows(enumerate(grid, 1), place)
        elif child.tag == "chart":
            yield from _chart(archive.xml(archive.links(part)[child.attrib["rid"]]), place)
        elif child.tag == "relIds" and (text := text_of(archive.xml(archive.links(part)[child.attrib["rdm"]]))):
            yield Block(text, place)


def _cell(cell: "Element") -> Cell:
    if {cell.get("hMerge"), cell.get("vMerge")} & {"1", "true"}:
        return Cell()
    return Cell(" ".join(text_of(cell).split()), span(cell.get("gridSpan")), span(cell.get("rowSpan")))


def _chart(chart: "Element", place: Place) -> Iterator[Block]:
    """One text, with a line for each series: a chart's figures mean little apart."""
    lines = [text for title in chart.iter("title") if (text := text_of(title))]
    for series in chart.iter("ser"):
        labels, values = _points(series, "cat", "xVal"), _points(series, "val", "yVal")
        points = "; ".join(f"{labels[at]}: {value}" if at in labels else value for at, value in values.items())
        name = series.findtext("tx//v")
        lines.append(f"{name} - {points}" if name else points)
    if any(lines):
        yield Block("Chart: " + "\n".join(lines), place)


def _points(series: "Element", *tags: str) -> dict[str, str]:
    points: dict[str, str] = {}
    for source in series.iterchildren(*tags):
        code = source.findtext(".//formatCode")
        for point in source.iter("pt"):
            value = point.findtext("v", "")
            points.setdefault(point.get("idx", ""), shown_number(value, code) if code else value)
    return points
