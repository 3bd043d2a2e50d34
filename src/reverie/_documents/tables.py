"""Turns a table's cells into rows with named columns: finds the header, if there is one, and resolves merged cells."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest

from reverie._documents.model import Block, Place, Row

#: The header is looked for among this many rows that are not blank.
_LOOKAHEAD = 30
#: A longer cell is a sentence, not a column's name.
_MAX_COLUMN_NAME = 200
_NUMBER = re.compile(r"[-+(]?[$€£¥]?\d[\d.,:/ TZ+-]*[%)€]?")
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d){0,2}")
_ADDRESS = re.compile(r"\S+@\S+\.\w+|https?://\S+")

#: HTML's own limit on a cell's span. It keeps a few bytes from describing a vast table.
MAX_SPAN = 1000


def read_rows(numbered: Iterable[tuple[int, Sequence[str]]], place: Place) -> Iterator[Row | Block]:
    """Find the header among the `numbered` rows, and yield a `Row` with named cells for each row of data.

    Each row above the header, such as a title, is yielded as a `Block`. `place.row` is set to the row's number.
    """
    tidied = ((number, [" ".join(cell.split()) for cell in cells]) for number, cells in numbered)
    filled = ((number, cells) for number, cells in tidied if any(cells))
    head = list(islice(filled, _LOOKAHEAD))
    if not head:
        return
    titles = int(_starts_with_wide_title(head))
    start = titles + _find_first_row([cells for _, cells in head[titles:]])
    header = head[start][1] if _is_header(head[start][1], [cells for _, cells in head[start + 1 :]]) else []
    # A header with nothing under it is kept as text, since it is the table's only content.
    above = start + 1 if header and len(head) == start + 1 else start
    for number, cells in head[:above]:
        yield Block(" | ".join(filter(None, cells)), replace(place, row=number))
    margin = min(next(index for index, cell in enumerate(cells) if cell) for _, cells in head[start:])
    names = column_names(header, margin)
    for number, cells in chain(head[start + bool(header) :], filled):
        if cells != header:  # Printed reports and joined files repeat the header.
            yield Row(name_cells(names, cells, margin), replace(place, row=number))


def column_names(header: Sequence[str], margin: int = 0) -> list[str]:
    """Return a unique name for each cell of `header`. `margin` is the number of empty columns left of the table."""
    names: dict[str, None] = {}
    seen: Counter[str] = Counter()
    for index, cell in enumerate(header):
        name = base = cell or _default_name(index, margin)
        while name in names:
            seen[base] += 1
            name = f"{base} {seen[base] + 1}"
        names[name] = None
    return list(names)


def name_cells(names: Sequence[str], cells: Sequence[str], margin: int = 0) -> tuple[tuple[str, str], ...]:
    """Pair each filled cell with its column's name. Cells past the end of `names` get a default name."""
    return tuple(
        (names[index] if index < len(names) else _default_name(index, margin), cell)
        for index, cell in enumerate(cells)
        if cell
    )


def _default_name(index: int, margin: int) -> str:
    return f"column {index + 1 - margin}" if index >= margin else f"margin {index + 1}"


def are_names(cells: list[str]) -> bool:
    """Return whether `cells` could be a header that names every column."""
    return all(cells) and not any(map(_value_type, cells))


def _starts_with_wide_title(head: list[tuple[int, list[str]]]) -> bool:
    """Return whether the first row is a title of several cells, with a blank row between it and the real header."""
    if len(head) < 3:
        return False
    (first, title), (second, header), (third, _) = head[:3]
    if second == first + 1 or third > second + 1 or not are_names(header) or not any(title[:1]):
        return False
    columns = zip(*(cells for _, cells in head[2:]), strict=False)
    return sum(map(bool, title)) < len(header) or any(all(map(_value_type, column)) for column in columns)


def _find_first_row(head: list[list[str]]) -> int:
    """Return the index of the first row that is about as wide as the table. Titles and notes fill a cell or two."""
    widths = [sum(map(bool, cells)) for cells in head]
    wide = [width for width in widths if width > 1]
    if not wide or (len(wide) == 1 and len(widths) > 3 and widths[-1] == 1):
        return 0
    usual = max(Counter(wide).items(), key=lambda item: (item[1], item[0]))[0]
    for index, (cells, width) in enumerate(zip(head, widths, strict=True)):
        filled = list(filter(None, cells))
        if filled[0].endswith(":") and not filled[-1].endswith(":") and width == 2 and index < len(head) - 2:
            continue  # A note such as "Printed:", with its value.
        if width >= usual:
            return index
        # A header may leave columns unnamed, but then no fuller header lies between it and the data.
        below = [any(map(_value_type, row)) for row in head[index + 1 :]]
        fuller = len(below) > 1 and widths[index + 1] >= usual and not below[0] and any(below)
        if width > 1 and width >= usual / 2 and not fuller and not any(map(_value_type, cells)):
            return index
    return 0


def _value_type(cell: str) -> str | None:
    """Return "prose", "number" or "address" if `cell` looks like data, or None if it could be a column's name."""
    if len(cell) > _MAX_COLUMN_NAME:
        return "prose"
    return "number" if _NUMBER.fullmatch(cell) else "address" if _ADDRESS.fullmatch(cell) else None


def _is_header(cells: list[str], below: list[list[str]]) -> bool:
    """Return whether `cells` is the header of the rows `below`.

    Most tables have a header, so the row counts as data only if a cell has the same value type as cells under it.
    """
    for index, cell in enumerate(cells):
        column = [row[index] for row in below if index < len(row) and row[index]]
        if (kind := _value_type(cell)) and (not below or kind in map(_value_type, column)):
            period = _YEAR.fullmatch(cell) and not all(map(_YEAR.fullmatch, column))
            if not period and not _is_numbered_header(cells) and not _is_numbered_header(cells[1:]):
                return False
    return True


def _is_numbered_header(cells: list[str]) -> bool:
    """Return whether `cells` are 1, 2, 3 and so on, as in a header of weeks or questions."""
    return len(cells) > 2 and cells == [str(number) for number in range(1, len(cells) + 1)]


@dataclass(slots=True)
class Cell:
    """A table cell, and the numbers of columns and rows that it spans."""

    text: str = ""
    columns: int = 1
    rows: int = 1


def parse_span(attribute: str | None) -> int:
    """Return a column or row span from its XML or HTML `attribute`, between 1 and `MAX_SPAN`."""
    digits = (attribute or "").strip()[:9]
    return min(max(int(digits), 1), MAX_SPAN) if digits.isdecimal() else 1


def read_grid(grid: Iterable[tuple[int, Sequence[Cell]]], place: Place) -> Iterator[Row | Block]:
    """Yield the rows of a table with merged cells as `read_rows` does. Positions covered by a merge must be empty."""
    return read_rows(_unmerge(grid), place)


def _unmerge(grid: Iterable[tuple[int, Sequence[Cell]]]) -> Iterator[tuple[int, list[str]]]:
    """Yield plain rows: repeat a merged value in each row that it spans, and join a two-tier header into one row."""
    # For each column under a cell that spans rows: the first row past the span, and the text.
    spans: dict[int, tuple[int, str]] = {}
    tier: tuple[int, list[str]] | None = None  # The upper row of a two-tier header.
    before_header = True
    remaining = iter(grid)
    while row := next(remaining, None):
        number, cells = row
        texts = [cell.text for cell in cells]
        spans = {column: span for column, span in spans.items() if number < span[0]}
        for column, (_, text) in spans.items() if any(texts) else ():
            texts += [""] * (column + 1 - len(texts))
            texts[column] = texts[column] or text
        spans |= {column: (number + cell.rows, cell.text) for column, cell in enumerate(cells) if cell.rows > 1}
        if tier:
            texts = [" ".join(dict.fromkeys(filter(None, pair))) for pair in zip_longest(tier[1], texts)]
            tier = None
        elif before_header and sum(map(bool, texts)) > 1:
            before_header = False
            for column, cell in enumerate(cells):
                if cell.columns > 1:
                    texts[column : column + cell.columns] = [cell.text] * cell.columns
            below = list(islice(remaining, 2))
            remaining = chain(below, remaining)
            if any(cell.columns > 1 for cell in cells) and (spans or not texts[0] or _is_upper_tier(texts, below)):
                tier = number, texts
                continue
        yield number, texts
    if tier:
        yield tier


def _is_upper_tier(texts: list[str], below: list[tuple[int, Sequence[Cell]]]) -> bool:
    """Return whether `texts` is the first row of a two-row header, judging by the rows `below`."""
    names, values = ([cell.text for cell in cells] for _, cells in (*below, (0, ()), (0, ()))[:2])
    is_header = len(names) >= len(texts) and are_names(texts) and are_names(names)
    return is_header and not are_names([value for value in values if value])
