"""CSV and TSV, with whichever delimiter the file uses. Rows are numbered as a spreadsheet shows them."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain, islice

from reverie._documents import limits, tables
from reverie._documents.charset import bounded_lines, text_stream
from reverie._documents.detecting import extension
from reverie._documents.model import Block, Document, Flaw, Place, Row, Unreadable

#: In order of preference for a tie. Commas come last, since they also turn up in prose and in decimals.
_DELIMITERS = "\t;|,"
_SNIFFED_LINES = 50
#: A table that was copied from a chat comes inside a Markdown fence.
_FENCE = re.compile(r"```\w*")
#: Lines read again, in all, after unclosed quotes. Without a bound, a file full of them takes quadratic time.
_MOST_REREAD = 2_000_000
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


def read(document: Document) -> Iterator[Row | Block | Flaw]:
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW))
    lines = bounded_lines(text_stream(document), limits.MAX_ROW)
    head = list(islice(lines, _SNIFFED_LINES))
    if head and (declared := _DECLARED.fullmatch(head[0] or "")):
        delimiter, head = declared[1], head[1:]
    else:
        delimiter = _delimiter([line for line in head if line], "\t" if extension(document.name) == "tsv" else ",")
    if delimiter == "," and _opens_with_phrase([(line or "").strip() for line in head]):
        title = (head[0] or "").rstrip(", \n")
        head[0] = f'"{title}"\n'
    flaws: deque[Flaw] = deque()
    records = _records(_Feed(chain(head, lines)), delimiter, flaws)
    unfenced = ((number, cells) for number, cells in records if len(cells) != 1 or not _FENCE.fullmatch(cells[0]))
    for item in tables.rows(unfenced, Place()):
        while flaws and (flaws[0].place.row or 0) < (item.place.row or 0):
            yield flaws.popleft()
        yield item
    yield from flaws


def is_table(lines: list[str]) -> bool:
    """Whether text with no name is surely a table: a few rows, all as wide as a header of short names."""
    lines = [line + "\n" for line in lines[:_SNIFFED_LINES]]
    delimiter = _delimiter(lines, ",")
    found = _sampled(lines, delimiter)
    if len(found) < 3 or len({len(cells) for cells in found}) > 1 or len(found[0]) < 2:
        return False
    if ", " in lines[0]:
        return False
    return all(re.fullmatch(r"\S+(?: \S+){0,3}", name) and not name.endswith(".") for name in found[0])


def _opens_with_phrase(lines: list[str]) -> bool:
    """Whether the first line is a title such as `Sales, March`, whose commas are punctuation."""
    filled = [line for line in lines[1:] if line.strip(",")]
    if len(filled) < 2 or '"' in lines[0] or not re.fullmatch(r"[^,]+(?:, [^,]+)+,*", lines[0]):
        return False
    header = filled[0]
    is_apart = lines[1] != header and lines[lines.index(header) + 1] == filled[1]
    is_narrower = lines[0].count(", ") < header.count(",")
    return ", " not in header and tables.are_names(header.split(",")) and (is_apart or is_narrower)


def _sampled(lines: list[str], delimiter: str) -> list[list[str]]:
    records = _records(_Feed(iter(lines)), delimiter, deque())
    return [cells for _, cells in records if any(map(str.strip, cells))]


def _delimiter(lines: list[str], usual: str) -> str:
    """The one that cuts the most rows into the same number of cells."""

    def fit(delimiter: str) -> tuple[int, bool, int]:
        found = _sampled(lines, delimiter)
        widths = Counter(len(cells) for cells in found if len(cells) > 1)
        width, count = max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))
        # A mark that few rows have is part of their values.
        if delimiter != usual and count <= len(found) / 3:
            return 0, False, 0
        return count, delimiter == "\t", width - (delimiter == ",")

    best = max(_DELIMITERS, key=fit)
    return best if fit(best)[0] else usual


class _Feed:
    """Lines for the parser, which can be put back when a quote that is never closed has swallowed them."""

    def __init__(self, lines: Iterator[str | None]) -> None:
        self._lines = lines
        self._again: deque[str | None] = deque()
        self._size = self._reread = 0
        self.taken: list[str | None] = []

    def __iter__(self) -> "_Feed":
        return self

    def __next__(self) -> str:
        line = self._again.popleft() if self._again else next(self._lines)
        self._size = (self._size if self.taken else 0) + len(line or "")
        self.taken.append(line)
        if line is None or self._size > limits.MAX_ROW + 1:
            raise csv.Error
        return line

    def put_back(self) -> None:
        self._reread += len(self.taken) - 1
        if self._reread > _MOST_REREAD:
            raise Unreadable("damaged", "too many of its quotes are never closed; export it again as CSV")
        self._again.extendleft(reversed(self.taken[1:]))


def _records(feed: _Feed, delimiter: str, flaws: deque[Flaw]) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(feed, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True)
    number = 0
    while True:
        number += 1
        feed.taken.clear()
        try:
            yield number, next(reader)
        except StopIteration:
            return
        except csv.Error:
            feed.put_back()
            if (line := feed.taken[0]) is None:
                flaws.append(Flaw(f"the row is longer than {limits.MAX_ROW:,} characters", Place(row=number)))
            elif line.count('"') % 2 and delimiter != "\t":
                flaws.append(Flaw("a quote is opened and not closed where its cell ends", Place(row=number)))
            elif delimiter == "\t":  # Most programs write TSV with no quoting, so the quote is part of the text.
                yield number, line.split("\t")
            else:
                yield number, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
