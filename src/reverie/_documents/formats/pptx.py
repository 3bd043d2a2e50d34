"""Parses PowerPoint decks, a slide at a time.

The XML is read directly, since python-pptx reads no SmartArt, and cannot read the charts that Word embeds.
"""

from collections.abc import Iterator

from reverie._documents.formats import Element, guard_parser, require_text
from reverie._documents.formats.archive import Archive
from reverie._documents.formats.xlsx import format_saved_number
from reverie._documents.model import Block, Document, Item, Place, Row, Title
from reverie._documents.tables import Cell, parse_span, read_grid

#: Placeholders that repeat on every slide: its date, number, header and footer.
_REPEATED = {"dt", "sldNum", "hdr", "ftr"}


def read(document: Document) -> Iterator[Item]:
    """Yield the deck's title, and then the content of each slide."""
    with guard_parser(document, "PPTX", "lxml", "openpyxl"):
        archive = Archive(document.stream)
        name, deck = archive.main_part("presentation")
        links = archive.links(name)
        slides = [links[slide.attrib["rid"]] for slide in deck.iterfind("sldIdLst/sldId")]
        cover = _placeholder_text(archive.xml(slides[0]), "ctrTitle") if slides else ""
        if title := Title(cover) if cover else archive.title():
            yield title
        pieces = (piece for number, part in enumerate(slides, 1) for piece in _read_slide(archive, part, number))
        yield from require_text(pieces, "its slides are empty or hold only pictures")


def _read_slide(archive: Archive, part: str, number: int) -> list[Block | Row]:
    """Return the texts, tables, charts and speaker notes of the slide `part`, under the slide's title."""
    slide = archive.xml(part)
    heading = _placeholder_text(slide, "title", "ctrTitle")
    place = Place(headings=(heading,) if heading else (), slide=number)
    pieces: list[Block | Row] = []
    for shape in slide.iter("sp", "graphicData"):
        if shape.tag == "graphicData":
            pieces += read_graphic(archive, part, shape, place)
        elif _placeholder_type(shape) not in {"title", "ctrTitle", *_REPEATED} and (text := _shape_text(shape)):
            pieces.append(Block(text, place))
    for notes in archive.linked_xml(part, "notesSlide"):
        texts = (_shape_text(shape) for shape in notes.iter("sp") if _placeholder_type(shape) not in _REPEATED)
        pieces += (Block(f"Notes: {text}", place) for text in texts if text)
    return [Block(heading, place)] if heading and not pieces else pieces


def _placeholder_text(slide: Element, *types: str) -> str:
    """Return the text of the slide's placeholders of the given `types`, as one line."""
    texts = (_shape_text(shape) for shape in slide.iter("sp") if _placeholder_type(shape) in types)
    return " ".join(" ".join(texts).split())


def _placeholder_type(shape: Element) -> str | None:
    placeholder = shape.find("nvSpPr/nvPr/ph")
    return None if placeholder is None else placeholder.get("type")


def _shape_text(body: Element) -> str:
    lines = ("".join("\n" if run.tag == "br" else run.text or "" for run in p.iter("t", "br")) for p in body.iter("p"))
    return "\n".join(filter(None, map(str.strip, lines)))


def read_graphic(archive: Archive, part: str, data: Element, place: Place) -> Iterator[Block | Row]:
    """Yield the table, chart or SmartArt in `data`, a `graphicData` element of `part`. Word uses these too."""
    for child in data:
        if child.tag == "tbl":
            grid = ([_read_cell(cell) for cell in row.findall("tc")] for row in child.findall("tr"))
            yield from read_grid(enumerate(grid, 1), place)
        elif child.tag == "chart":
            yield from _read_chart(archive.xml(archive.links(part)[child.attrib["rid"]]), place)
        elif child.tag == "relIds" and (text := _shape_text(archive.xml(archive.links(part)[child.attrib["rdm"]]))):
            yield Block(text, place)


def _read_cell(cell: Element) -> Cell:
    if {cell.get("hMerge"), cell.get("vMerge")} & {"1", "true"}:
        return Cell()
    return Cell(" ".join(_shape_text(cell).split()), parse_span(cell.get("gridSpan")), parse_span(cell.get("rowSpan")))


def _read_chart(chart: Element, place: Place) -> Iterator[Block]:
    """Yield `chart` as one text block with a line for each data series, since its numbers mean little if split up."""
    lines = [text for title in chart.iter("title") if (text := _shape_text(title))]
    for series in chart.iter("ser"):
        labels, values = _series_points(series, "cat", "xVal"), _series_points(series, "val", "yVal")
        points = "; ".join(f"{labels[at]}: {value}" if at in labels else value for at, value in values.items())
        name = series.findtext("tx//v")
        lines.append(f"{name} - {points}" if name else points)
    if any(lines):
        yield Block("Chart: " + "\n".join(lines), place)


def _series_points(series: Element, *tags: str) -> dict[str, str]:
    """Return the labels or values under `tags` in a chart's `series`, by their index."""
    points: dict[str, str] = {}
    for source in series.iterchildren(*tags):
        code = source.findtext(".//formatCode")
        for point in source.iter("pt"):
            value = point.findtext("v", "")
            points.setdefault(point.get("idx", ""), format_saved_number(value, code) if code else value)
    return points
