"""Parses CSV and TSV, with whichever delimiter the file uses. Rows are numbered as a spreadsheet shows them."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain, count, islice

from reverie._documents.charset import bounded_lines, open_text
from reverie._documents.model import Block, Document, Flaw, Place, Row, Unreadable, extension
from reverie._documents.tables import are_names, read_rows

#: Characters in a row: thirty times what a spreadsheet allows in a cell.
MAX_ROW = 1_000_000
#: In order of preference for a tie. Commas come last, since they also turn up in prose and in decimals.
_DELIMITERS = "\t;|,"
_SAMPLE_LINES = 50
#: A table that was copied from a chat comes inside a Markdown fence.
_FENCE = re.compile(r"```\w*")
#: The most lines that are parsed again after unclosed quotes. Without a bound, a file of them takes quadratic time.
_MAX_REREAD = 2_000_000
#: Excel's first line that names the delimiter.
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


def read(document: Document) -> Iterator[Row | Block | Flaw]:
    """Yield the table's rows, any title above its header, and a `Flaw` for each row that cannot be parsed."""
    # This limit applies to the whole process, so it is never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW))
    lines = bounded_lines(open_text(document), MAX_ROW)
    head = list(islice(lines, _SAMPLE_LINES))
    if head and (declared := _SEP_LINE.fullmatch(head[0] or "")):
        delimiter, head = declared[1], head[1:]
    else:
        default = "\t" if extension(document.name) == "tsv" else ","
        delimiter = _detect_delimiter([line for line in head if line], default)
    if delimiter == "," and _starts_with_title([(line or "").strip() for line in head]):
        title = (head[0] or "").rstrip(", \n")
        head[0] = f'"{title}"\n'
    flaws: deque[Flaw] = deque()
    records = _parse_rows(_LineSource(chain(head, lines)), delimiter, flaws)
    unfenced = ((number, cells) for number, cells in records if len(cells) != 1 or not _FENCE.fullmatch(cells[0]))
    for item in read_rows(unfenced, Place()):
        while flaws and (flaws[0].place.row or 0) < (item.place.row or 0):
            yield flaws.popleft()
        yield item
    yield from flaws


def is_table(lines: list[str]) -> bool:
    """Return whether `lines` are clearly CSV: three or more rows, all as wide as a header of short names."""
    lines = [line + "\n" for line in lines[:_SAMPLE_LINES]]
    delimiter = _detect_delimiter(lines, ",")
    found = _parse_sample(lines, delimiter)
    if len(found) < 3 or len({len(cells) for cells in found}) > 1 or len(found[0]) < 2:
        return False
    if ", " in lines[0]:
        return False
    return all(re.fullmatch(r"\S+(?: \S+){0,3}", name) and not name.endswith(".") for name in found[0])


def _starts_with_title(lines: list[str]) -> bool:
    """Return whether the first line is a title such as `Sales, March`, whose commas are punctuation."""
    filled = [line for line in lines[1:] if line.strip(",")]
    if len(filled) < 2 or '"' in lines[0] or not re.fullmatch(r"[^,]+(?:, [^,]+)+,*", lines[0]):
        return False
    header = filled[0]
    is_apart = lines[1] != header and lines[lines.index(header) + 1] == filled[1]
    is_narrower = lines[0].count(", ") < header.count(",")
    return ", " not in header and are_names(header.split(",")) and (is_apart or is_narrower)


def _parse_sample(lines: list[str], delimiter: str) -> list[list[str]]:
    records = _parse_rows(_LineSource(iter(lines)), delimiter, deque())
    return [cells for _, cells in records if any(map(str.strip, cells))]


def _detect_delimiter(lines: list[str], default: str) -> str:
    """Return the delimiter that splits the most `lines` into the same number of cells, or else `default`.

    `csv.Sniffer` fails on a title above the header, on ragged rows and on decimal commas, and can take quadratic time.
    """

    def score(delimiter: str) -> tuple[int, bool, int]:
        found = _parse_sample(lines, delimiter)
        widths = Counter(len(cells) for cells in found if len(cells) > 1)
        width, rows = max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))
        # A character that few rows have is part of their values.
        if delimiter != default and rows <= len(found) / 3:
            return 0, False, 0
        return rows, delimiter == "\t", width - (delimiter == ",")

    best = max(_DELIMITERS, key=score)
    return best if score(best)[0] else default


class _LineSource(Iterator[str]):
    """Feeds lines to `csv.reader`, and can replay the lines that a row with an unclosed quote consumed."""

    def __init__(self, lines: Iterator[str | None]) -> None:
        self._lines = lines
        self._returned: deque[str | None] = deque()
        self._size = self._reread = 0
        self.taken: list[str | None] = []

    def __next__(self) -> str:
        line = self._returned.popleft() if self._returned else next(self._lines)
        self._size = (self._size if self.taken else 0) + len(line or "")
        self.taken.append(line)
        if line is None or self._size > MAX_ROW + 1:
            raise csv.Error
        return line

    def put_back(self) -> None:
        """Queue all but the first line of the failed row to be parsed again."""
        self._reread += len(self.taken) - 1
        if self._reread > _MAX_REREAD:
            raise Unreadable("damaged", "too many of its quotes are never closed; export it again as CSV")
        self._returned.extendleft(reversed(self.taken[1:]))


def _parse_rows(source: _LineSource, delimiter: str, flaws: deque[Flaw]) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's number and cells. A row that cannot be parsed is added to `flaws` instead."""
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True)
    for number in count(1):
        source.taken.clear()
        try:
            yield number, next(reader)
        except StopIteration:
            return
        except csv.Error:
            source.put_back()
            if (line := source.taken[0]) is None:
                flaws.append(Flaw(f"the row is longer than {MAX_ROW:,} characters", Place(row=number)))
            elif line.count('"') % 2 and delimiter != "\t":
                flaws.append(Flaw("a quote is opened and not closed where its cell ends", Place(row=number)))
            elif delimiter == "\t":  # Most programs write TSV with no quoting, so the quote is part of the text.
                yield number, line.split("\t")
            else:
                yield number, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
