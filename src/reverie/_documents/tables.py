"""Rows of cells as rows with named columns, wherever the header is and whether or not there is one."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from reverie._documents.model import Block, Place, Row

#: The header is looked for among this many rows that are not blank.
_LOOKAHEAD = 30
#: A longer cell is a sentence, not a column's name.
_LONGEST_NAME = 200
_FIGURE = re.compile(r"[-+(]?[$€£¥]?\d[\d.,:/ TZ+-]*[%)€]?")
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d){0,2}")
_ADDRESS = re.compile(r"\S+@\S+\.\w+|https?://\S+")

Cells = list[str]


def rows(numbered: Iterable[tuple[int, Sequence[str]]], place: Place) -> Iterator[Row | Block]:
    """A Row for each row of data, and a Block for each row above the header. Each has its number as `place.row`."""
    tidied = ((number, [" ".join(cell.split()) for cell in cells]) for number, cells in numbered)
    filled = ((number, cells) for number, cells in tidied if any(cells))
    head = list(islice(filled, _LOOKAHEAD))
    if not head:
        return
    titles = int(_opens_with_title(head))
    start = titles + _start([cells for _, cells in head[titles:]])
    header = head[start][1] if _is_header(head[start][1], [cells for _, cells in head[start + 1 :]]) else []
    # A header with nothing under it is all that the table says.
    above = start + 1 if header and len(head) == start + 1 else start
    for number, cells in head[:above]:
        yield Block(" | ".join(filter(None, cells)), replace(place, row=number))
    margin = min(next(index for index, cell in enumerate(cells) if cell) for _, cells in head[start:])
    names = column_names(header, margin)
    for number, cells in chain(head[start + bool(header) :], filled):
        if cells != header:  # Printed reports and joined files repeat it.
            yield Row(named(names, cells, margin), replace(place, row=number))


def column_names(header: Sequence[str], margin: int = 0) -> list[str]:
    """A different name for each column. `margin` is the number of empty columns to the left of the table."""
    names: dict[str, None] = {}
    seen: Counter[str] = Counter()
    for index, cell in enumerate(header):
        name = base = cell or _unnamed(index, margin)
        while name in names:
            seen[base] += 1
            name = f"{base} {seen[base] + 1}"
        names[name] = None
    return list(names)


def named(names: Sequence[str], cells: Sequence[str], margin: int = 0) -> tuple[tuple[str, str], ...]:
    return tuple(
        (names[index] if index < len(names) else _unnamed(index, margin), cell)
        for index, cell in enumerate(cells)
        if cell
    )


def _unnamed(index: int, margin: int) -> str:
    return f"column {index + 1 - margin}" if index >= margin else f"margin {index + 1}"


def are_names(cells: Cells) -> bool:
    """Whether the row could be a header that names every column."""
    return all(cells) and not any(map(_kind, cells))


def _opens_with_title(head: list[tuple[int, Cells]]) -> bool:
    """A title of several cells is as wide as a header, but a blank row parts it from the real one."""
    if len(head) < 3:
        return False
    (first, title), (second, header), (third, _) = head[:3]
    if second == first + 1 or third > second + 1 or not are_names(header) or not any(title[:1]):
        return False
    columns = zip(*(cells for _, cells in head[2:]), strict=False)
    return sum(map(bool, title)) < len(header) or any(all(map(_kind, column)) for column in columns)


def _start(head: list[Cells]) -> int:
    """The first row that is about as wide as the table. Titles and notes above it fill a cell or two."""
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
        # A header may leave columns unnamed, but then no fuller header comes between it and the figures.
        below = [any(map(_kind, row)) for row in head[index + 1 :]]
        fuller = len(below) > 1 and widths[index + 1] >= usual and not below[0] and any(below)
        if width > 1 and width >= usual / 2 and not fuller and not any(map(_kind, cells)):
            return index
    return 0


def _kind(cell: str) -> str | None:
    """What sort of value the cell holds, if it does not look like a name."""
    if len(cell) > _LONGEST_NAME:
        return "prose"
    return "figure" if _FIGURE.fullmatch(cell) else "address" if _ADDRESS.fullmatch(cell) else None


def _is_header(cells: Cells, below: list[Cells]) -> bool:
    """Most tables have one, so a row is data only if it holds a value of the kind that its column goes on with."""
    for index, cell in enumerate(cells):
        column = [row[index] for row in below if index < len(row) and row[index]]
        if (kind := _kind(cell)) and (not below or kind in map(_kind, column)):
            period = _YEAR.fullmatch(cell) and not all(map(_YEAR.fullmatch, column))
            if not period and not _counts_up(cells) and not _counts_up(cells[1:]):
                return False
    return True


def _counts_up(cells: Cells) -> bool:
    """Columns named 1, 2, 3, as for weeks or questions."""
    return len(cells) > 2 and cells == [str(number) for number in range(1, len(cells) + 1)]
