"""Parses Excel workbooks, a row at a time. A formula gives the value that was saved with it."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext
from itertools import islice
from typing import IO, Any

from reverie._documents.formats import guard_parser, require_text
from reverie._documents.formats.archive import Archive
from reverie._documents.model import Block, Document, Flaw, Item, Place, Row, Unreadable, too_deep_error
from reverie._documents.tables import MAX_SPAN, Cell, read_grid

#: Excel's own limit. openpyxl generates every empty row before a numbered one, however high the number.
MAX_ROWS = 1 << 20
#: Rows read at a time: enough that setting the warning filter for each batch costs nothing.
_BATCH = 200

#: The columns and rows that each merged cell spans, by its row and column.
_Merges = dict[tuple[int, int], tuple[int, int]]

#: The tokens of a number format, and those of them that are literal text or directives.
_FORMAT_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|[0#?][0#?,.]*|\.[0#?]+|.')
_FORMAT_LITERAL = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')


def read(document: Document) -> Iterator[Item]:
    """Yield the workbook's title, and then the rows of each sheet."""
    # openpyxl refuses XML entities when defusedxml is installed.
    with guard_parser(document, "XLSX", "openpyxl", "lxml", "defusedxml"):
        archive = Archive(document.stream)
        if title := archive.title():
            yield title
        yield from require_text(_read_sheets(archive, document.stream), "its sheets are empty")


def _read_sheets(archive: Archive, stream: IO[bytes]) -> Iterator[Block | Row | Flaw]:
    from openpyxl import load_workbook

    name, root = archive.main_part("workbook")
    parts = archive.links(name, "/worksheet")
    with _ignore_warnings():
        book = load_workbook(stream, read_only=True, data_only=True, keep_links=False)
    with closing(book):
        for sheet in root.iterfind("sheets/sheet"):
            if part := parts.get(sheet.get("rid", "")):
                place = Place(sheet=sheet.attrib["name"])
                with archive.open(part) as source:
                    merges, unsaved = _scan_sheet(source)
                yield from read_grid(_read_cells(book[sheet.attrib["name"]], merges), place)
                if unsaved:
                    message = f"formulas have no saved value ({len(unsaved)} rows): save the file in a spreadsheet"
                    yield Flaw(message, replace(place, row=min(unsaved)))


def _scan_sheet(source: IO[bytes]) -> tuple[_Merges, set[int]]:
    """Return a sheet's merged cells and the rows with uncalculated formulas, which openpyxl omits when streaming."""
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
            raise too_deep_error() from error
        raise
    return merges, unsaved


def _read_cells(sheet: Any, merges: _Merges) -> Iterator[tuple[int, list[Cell]]]:
    sheet.reset_dimensions()  # Many programs write a wrong size, which would cut rows off.
    rows = enumerate(sheet.iter_rows(), 1)
    while True:
        with _ignore_warnings():
            batch = list(islice(rows, _BATCH))
        if not batch:
            return
        for number, row in batch:
            # Formatting a whole row makes it 16,384 cells wide.
            width = max((cell.column for cell in row if cell.value is not None), default=0)
            cells = [
                Cell(format_value(cell.value, cell.number_format or ""), *merges.get((number, column), ()))
                for column, cell in enumerate(row[:width], 1)
            ]
            yield number, cells


@contextmanager
def _ignore_warnings() -> Iterator[None]:
    """Silence openpyxl's warnings about styles and extensions that it would lose if it saved the file."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")
        yield


def format_value(value: object, code: str) -> str:
    """Return a cell's `value` as Excel shows it in the number format `code`, but with dates in ISO 8601."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            return _format_number(value, code)
        case datetime() if value.time() == time() or "h" not in _FORMAT_LITERAL.sub("", code).lower():
            return value.date().isoformat()
        case datetime():
            return f"{value.date()} {format_value(value.time(), code)}"
        case time():
            return value.isoformat("seconds" if value.second else "minutes")
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value).strip()


def format_saved_number(text: str, code: str) -> str:
    """Format `text`, a number as it is saved in XML, in the number format `code`. A date is a count of days."""
    from openpyxl.styles.numbers import is_date_format
    from openpyxl.utils.datetime import from_excel

    try:
        return format_value(from_excel(float(text)) if is_date_format(code) else float(text), code)
    except (ValueError, OverflowError):
        return text


def _format_number(value: float, code: str) -> str:
    """Apply the number format `code` to `value`, so that 0.125 reads as 12.5% and a postcode keeps its zeros.

    openpyxl does not apply formats, and xlsx2html's formatter drops minus signs and needs 36 MB of locale data.
    """
    # Spreadsheets show 15 digits, which hides the error in 0.1 + 0.2.
    plain = str(value) if isinstance(value, int) else f"{value:.15g}"
    sections = code.split(";")
    negative = value < 0 and len(sections) > 1
    section = sections[negative]
    tokens = _FORMAT_TOKEN.findall(section)
    patterns = [token for token in tokens if re.match(r"\.?[0#?]", token)]
    # Exponents, fractions, conditions and scaled numbers are clearer unformatted.
    directives = _FORMAT_LITERAL.sub("", section)
    if not patterns or re.search(r"[eE][+-]|/|,(?![0#?])", directives) or re.search(r"\[[<>=]", code):
        return plain
    number = abs(Decimal(plain)) * (100 if "%" in tokens else 1)
    if len(patterns) == 1:
        digits = [_format_digits(number, patterns[0])]
    else:  # A mask, as for a telephone number.
        whole = str(number).zfill(width := len("".join(patterns)))
        if not whole.isdecimal() or len(whole) > width:
            return plain
        rest = iter(whole)
        digits = ["".join(next(rest) for _ in pattern) for pattern in patterns]
    text = "".join(digits.pop(0) if token in patterns else _literal_text(token) for token in tokens).strip()
    # A format that marks negative numbers by colour alone still needs a sign.
    return f"-{text}" if value < 0 and not (negative and re.search(r"[-(]", text)) else text


def _format_digits(number: Decimal, pattern: str) -> str:
    """Round and pad `number` to a digit `pattern` such as `#,##0.00`."""
    before, _, after = pattern.partition(".")
    with localcontext(rounding=ROUND_HALF_UP):
        whole, _, fraction = f"{number:{',' * (',' in before)}.{len(after)}f}".partition(".")
    fraction = fraction.rstrip("0").ljust(after.count("0"), "0")
    return whole.zfill(before.count("0")) + (f".{fraction}" if fraction else "")


def _literal_text(token: str) -> str:
    """Return the text that a format's `token` shows, such as a currency sign. A colour or padding shows nothing."""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    return "" if token[0] in "[_*" else token.strip('"').removeprefix("\\")
