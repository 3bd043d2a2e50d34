"""Tables with merged cells, made into plain rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

from reverie._documents import tables
from reverie._documents.model import Block, Place, Row

#: HTML's own limit on a cell's span. It keeps a few bytes from describing a vast table.
MAX_SPAN = 1000


@dataclass(slots=True)
class Cell:
    text: str = ""
    across: int = 1
    down: int = 1


def span(attribute: str | None) -> int:
    digits = (attribute or "").strip()[:9]
    return min(max(int(digits), 1), MAX_SPAN) if digits.isdecimal() else 1


def rows(grid: Iterable[tuple[int, Sequence[Cell]]], place: Place) -> Iterator[Row | Block]:
    """Reads numbered rows in which an empty cell stands at every position that a merged one covers."""
    return tables.rows(_unmerged(grid), place)


def _unmerged(grid: Iterable[tuple[int, Sequence[Cell]]]) -> Iterator[tuple[int, list[str]]]:
    """Repeats a merged value down its rows, and joins a header of two tiers into one."""
    hanging: dict[int, tuple[int, str]] = {}
    tier: tuple[int, list[str]] | None = None
    before_header = True
    waiting = iter(grid)
    while row := next(waiting, None):
        number, cells = row
        texts = [cell.text for cell in cells]
        hanging = {column: held for column, held in hanging.items() if number < held[0]}
        for column, (_, text) in hanging.items() if any(texts) else ():
            texts += [""] * (column + 1 - len(texts))
            texts[column] = texts[column] or text
        hanging |= {column: (number + cell.down, cell.text) for column, cell in enumerate(cells) if cell.down > 1}
        if tier:
            texts = [" ".join(dict.fromkeys(filter(None, pair))) for pair in zip_longest(tier[1], texts)]
            tier = None
        elif before_header and sum(map(bool, texts)) > 1:
            before_header = False
            for column, cell in enumerate(cells):
                if cell.across > 1:
                    texts[column : column + cell.across] = [cell.text] * cell.across
            below = list(islice(waiting, 2))
            waiting = chain(below, waiting)
            if any(cell.across > 1 for cell in cells) and (hanging or not texts[0] or _is_upper_tier(texts, below)):
                tier = number, texts
                continue
        yield number, texts
    if tier:
        yield tier


def _is_upper_tier(texts: list[str], below: list[tuple[int, Sequence[Cell]]]) -> bool:
    """The next row names every column too, and only the one after it has figures."""
    names, values = ([cell.text for cell in cells] for _, cells in (*below, (0, ()), (0, ()))[:2])
    is_header = len(names) >= len(texts) and tables.are_names(texts) and tables.are_names(names)
    return is_header and not tables.are_names([value for value in values if value])
