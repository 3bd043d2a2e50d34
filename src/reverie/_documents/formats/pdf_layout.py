"""Runs of text on a page, put back into lines, paragraphs and tables."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, pairwise

from reverie._documents import tables
from reverie._documents.formats.pdf_pages import CELL_GAP, Run
from reverie._documents.model import Block, Place, Row

#: A line's cells, from left to right.
Line = list[Run]

#: Characters in a line of running text. Labels and most values are shorter.
_PROSE = 28
#: In font sizes: the usual step from line to line is 1.2, and a double-spaced one is up to 2.4.
_SINGLE, _DOUBLE = 1.2, 2.5
#: A step this much longer than the page's usual one parts two paragraphs.
_PARTED = 1.25
_ITEM = re.compile(r"[•◦▪‣*–-]\s|\(?\d{1,2}[.)]\s|\(?[a-z]\)\s")
_SECTION = re.compile(r"\d{1,2}(\.\d{1,2})*")
#: These are words too, but they join the next one without a hyphen.
_PREFIXES = {"back", "counter", "over", "under", "with"}
#: Endings such as "ment" and "ically" are shorter than this.
_LONG_WORD = 7
_UNSPACED = re.compile(r"[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]{2}")
_WORD = re.compile(r"\w+(?:-\w+)*")


def lines(runs: list[Run]) -> list[Line]:
    """Columns of prose are drawn in reading order. Anything else may not be, so it is read from the top down."""
    if not _in_columns(runs):
        runs = sorted(runs, key=lambda run: -run.baseline)
    level: list[Line] = []
    for run in runs:
        if level and abs((first := level[-1][0]).baseline - run.baseline) < max(first.size, run.size) / 2:
            level[-1].append(run)
        else:
            level.append([run])
    return [_cells(line) for line in level]


def vocabulary(runs: Iterable[Run]) -> set[str]:
    """A document's words, without those that a line's end breaks."""
    return set(_WORD.findall(re.sub(r"\b\w+-\n\w+", " ", "\n".join(run.text for run in runs)).lower()))


def pieces(page: list[Line], words: set[str], place: Place) -> Iterator[Block | Row]:
    text: list[Line] = []
    for _, group in groupby(page, len):
        alike = list(group)
        if _is_table(alike):
            yield from _paragraphs(text, words, place)
            yield from tables.rows(enumerate(([cell.text for cell in line] for line in alike), 1), place)
            text = []
        else:
            text += alike
    yield from _paragraphs(text, words, place)


def _in_columns(runs: list[Run]) -> bool:
    prose = [run for run in runs if len(run.text) >= _PROSE]
    margin = min((run.right for run in prose), default=0)
    by_height = sorted(prose, key=lambda run: run.baseline)
    beside = (
        b.baseline - a.baseline < a.size and max(a.left, b.left) > max(margin, min(a.right, b.right))
        for a, b in pairwise(by_height)
    )
    return sum(beside) >= 3


def _cells(line: Line) -> Line:
    first, *rest = sorted(line, key=lambda run: run.left)
    cells = [first]
    for run in rest:
        last = cells[-1]
        gap = (run.left - last.right) / last.size
        marker = len(line) == 2 and (_ITEM.fullmatch(f"{last.text} ") or (last.bold and _SECTION.fullmatch(last.text)))
        if gap < CELL_GAP or marker:
            text = last.text + " " * (abs(gap) > 0.15) + run.text
            cells[-1] = replace(max(last, run, key=lambda part: part.size), text=text, left=last.left, right=run.right)
        else:
            cells.append(run)
    return cells


def _is_table(alike: list[Line]) -> bool:
    """Only a plain table is certain enough: full rows of three or more cells, each under a name."""
    header, *body = alike
    if len(header) < 3 or len(body) < 2 or len({cell.bold for cell in header}) > 1:
        return False
    if any(cell.text.endswith(":") or re.search(r"\b\d", cell.text) for cell in header):
        return False
    edges = list(pairwise(header))
    return all(
        cell.right <= following.left and name.right <= after.left
        for line in body
        for (name, following), (cell, after) in zip(edges, pairwise(line), strict=True)
    )


def _paragraphs(page: list[Line], words: set[str], place: Place) -> Iterator[Block]:
    if not page:
        return
    steps = [(above[0].baseline - line[0].baseline) / line[0].size for above, line in pairwise(page)]
    near = sorted(step for step in steps if 0 < step < _DOUBLE)
    usual = max(near[len(near) // 3], _SINGLE) if near else _SINGLE
    text = _spelled(page[0])
    for at, step in enumerate(steps):
        above, line = page[at : at + 2]
        following = _spelled(line)
        if _wraps(above, line, page[max(at - 2, 0) : at + 3]) and (
            0 < step < usual * _PARTED or (step < 0 and following[0].islower())
        ):
            text = _rejoined(text, following, words)
        elif 0 < step < usual * _PARTED or (above[-1].text.endswith(":") and step > 0):
            text += f"\n{following}"
        else:
            yield Block(text, place)
            text = following
    yield Block(text, place)


def _wraps(above: Line, line: Line, around: list[Line]) -> bool:
    """Whether `above` ends only because the next word did not fit."""
    if len(above) > 1 or len(line) > 1 or _ITEM.match(line[0].text):
        return False
    last, run = above[0], line[0]
    if re.search(r"\w-$", last.text):
        return True
    if re.match(r"[A-Z][\w ]{0,24}: ", run.text) or abs(last.size - run.size) > last.size / 5:
        return False
    margin = max(other[-1].right for other in around if other[0].left <= last.right)
    word = (run.right - run.left) * (len(run.text.split()[0]) + 2) / len(run.text)
    return len(last.text) >= _PROSE and (last.right + word > margin or run.text[0].islower())


def _rejoined(text: str, following: str, words: set[str]) -> str:
    head, tail = re.search(r"(\w+)-$", text[-80:]), re.match(r"\w+", following)
    if not (head and tail):
        return text + ("" if _UNSPACED.match(text[-1] + following[0]) else " ") + following
    start, end = head[1].lower(), tail[0].lower()
    # The document's other words tell a compound's own hyphen from one that the line's end added.
    two_words = (
        len(start) > 3 and start in words and start not in _PREFIXES and (end in words or len(end) >= _LONG_WORD)
    )
    compound = f"{start}-{end}" in words or two_words or not (start.isalpha() and following[0].islower())
    return text + following if compound and start + end not in words else text[:-1] + following


def _spelled(line: Line) -> str:
    text = line[0].text
    for before, cell in pairwise(line):
        text += " " if before.text.endswith(":") else ": " if before.bold and not cell.bold else " | "
        text += cell.text
    return text
