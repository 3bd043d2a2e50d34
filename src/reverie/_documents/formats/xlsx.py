"""Excel workbooks, a row at a time. A formula gives the value that was saved with it."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from typing import IO, Any

from reverie._documents import grids
from reverie._documents.formats.archive import Archive, too_deep
from reverie._documents.formats.cell_values import shown
from reverie._documents.grids import MAX_SPAN, Cell
from reverie._documents.libraries import parsing
from reverie._documents.model import Block, Document, Flaw, Place, Row, Title, Unreadable
from reverie._documents.sections import with_text

#: Excel's own limit. openpyxl makes up every row before a numbered one, however high the number.
MAX_ROWS = 1 << 20
#: Enough rows that setting the warning filter for them costs nothing.
_BATCH = 200

_Merges = dict[tuple[int, int], tuple[int, int]]


def read(document: Document) -> Iterator[Title | Block | Row | Flaw]:
    # openpyxl refuses XML entities when defusedxml is installed.
    with parsing(document, "XLSX", "openpyxl", "lxml", "defusedxml"):
        archive = Archive(document.stream)
        if title := archive.title():
            yield title
        yield from with_text(_sheets(archive, document.stream), "its sheets are empty")


def _sheets(archive: Archive, stream: IO[bytes]) -> Iterator[Block | Row | Flaw]:
    from openpyxl import load_workbook

    name, root = archive.main("workbook")
    parts = archive.links(name, "/worksheet")
    with _quietly():
        book = load_workbook(stream, read_only=True, data_only=True, keep_links=False)
    with closing(book):
        for sheet in root.iterfind("sheets/sheet"):
            if part := parts.get(sheet.get("rid", "")):
                place = Place(sheet=sheet.attrib["name"])
                with archive.open(part) as source:
                    merges, unsaved = _survey(source)
                yield from grids.rows(_cells(book[sheet.attrib["name"]], merges), place)
                if unsaved:
                    message = f"formulas have no saved value ({len(unsaved)} rows): save the file in a spreadsheet"
                    yield Flaw(message, replace(place, row=min(unsaved)))


def _survey(source: IO[bytes]) -> tuple[_Merges, set[int]]:
    """A sheet's merged cells and the rows of its uncalculated formulas, neither of which openpyxl streams."""
    from lxml import etree
    from openpyxl.worksheet.cell_range import CellRange

    merges: _Merges = {}
    unsaved: set[int] = set()
    row = 0
    try:
        for _, element in etree.iterparse(source, tag=("{*}row", "{*}mergeCell"), resolve_entities=False):
            if reference := element.get("ref"):
                area = CellRange(reference)
                merges[area.min_row, area.min_col] = min(area.size["columns"], MAX_SPAN), area.size["rows"]
            else:
                row = int(float(element.get("r", row + 1)))
                if row > MAX_ROWS:
                    raise Unreadable("too_large", f"a sheet has over the limit of {MAX_ROWS:,} rows")
                if any(not cell.findtext("{*}v") and cell.get("t") != "str" for cell in element.iterfind("*[{*}f]")):
                    unsaved.add(row)
            element.clear()
            if (previous := element.getprevious()) is not None and (parent := element.getparent()) is not None:
                parent.remove(previous)
    except etree.XMLSyntaxError as error:
        if "depth" in error.msg:
            raise too_deep() from error
        raise
    return merges, unsaved


def _cells(sheet: Any, merges: _Merges) -> Iterator[tuple[int, list[Cell]]]:
    sheet.reset_dimensions()  # Many programs write a wrong size, which would cut rows off.
    rows = enumerate(sheet.iter_rows(), 1)
    while True:
        with _quietly():
            batch = list(islice(rows, _BATCH))
        if not batch:
            return
        for number, row in batch:
            # Formatting a whole row makes it 16,384 cells wide.
            width = max((cell.column for cell in row if cell.value is not None), default=0)
            cells = [
                Cell(shown(cell.value, cell.number_format or ""), *merges.get((number, column), ()))
                for column, cell in enumerate(row[:width], 1)
            ]
            yield number, cells


@contextmanager
def _quietly() -> Iterator[None]:
    """openpyxl warns of styles and extensions that it would lose on saving."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")
        yield
