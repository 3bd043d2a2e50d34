"""Parses PDF files: PDFium gives each character's position, and the lines, paragraphs and tables are rebuilt here.

There is no OCR. The layout is ours because pdfminer.six and pdf-oxide separate a form's labels from their values,
and pdfplumber runs words together and reverses Arabic.
"""

import ctypes
import math
import re
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import Any

from reverie._documents.formats import add_heading_paths, guard_parser, require_text, to_superscript
from reverie._documents.model import Block, Document, Flaw, Heading, Item, Piece, Place, Row, Title, Unreadable
from reverie._documents.tables import read_rows
from reverie._types import forks

#: A scanned page may have fewer characters of real text than this, such as a scanner's stamp or a page number.
_MAX_STAMP = 40
#: A run is dropped if more than this share of its characters is unknown. Formulas have a few such characters.
_MAX_UNKNOWN_SHARE = 0.3
#: Bytes that may follow the end-of-file marker, since some servers append to a file.
_MAX_TRAILER = 4096
#: Titles that programs fill in by default, such as a file's name.
_DEFAULT_TITLE = re.compile(
    r"|untitled.*|\(?anonymous\)?|microsoft \w+ - .*|powerpoint presentation|.*\.[a-z]{3,4}", re.I
)
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\xad": "-"})

#: The most pages that are read: several times as many as the longest manuals have.
MAX_PAGES = 20_000
#: A gap of this many font sizes separates two cells. Even in justified text, words are closer.
_CELL_GAP = 1.0
#: A superscript is at least this many font sizes above the baseline.
_MIN_RISE = 0.25
_UNKNOWN = "\ufffd"
_BOLD = re.compile(rb"bold|black|demi|-medi$|cmbx", re.IGNORECASE)
#: A page may be a scan if pictures cover this share of it.
_IMAGE_SHARE = 0.8
#: A page with no text is blank if it has at most this many shapes, enough for a border or a few rules.
_MAX_BLANK_SHAPES = 20

# PDFium must not run in two threads at once, even for different files.
_LOCK = threading.Lock()

#: A line of prose has at least this many characters. Labels and most values are shorter.
_MIN_PROSE = 28
#: Line spacing in font sizes: single spacing is 1.2, and double spacing is up to 2.4.
_SINGLE_SPACING, _DOUBLE_SPACING = 1.2, 2.5
#: Lines that are this many times the page's usual spacing apart are in different paragraphs.
_PARAGRAPH_GAP = 1.25
_LIST_MARKER = re.compile(r"[•◦▪‣*–-]\s|\(?\d{1,2}[.)]\s|\(?[a-z]\)\s")
_SECTION_NUMBER = re.compile(r"\d{1,2}(\.\d{1,2})*")
#: Prefixes that are also words, but join the next word without a hyphen.
_PREFIXES = {"back", "counter", "over", "under", "with"}
#: Endings such as "ment" and "ically" are shorter than this.
_LONG_WORD = 7
#: Chinese and Japanese lines are joined without a space.
_UNSPACED = re.compile(r"[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]{2}")
_HYPHENATED = re.compile(r"\b\w+-\n\w+")  # A word that is split across two lines.
_WORD = re.compile(r"\w+(?:-\w+)*")


@dataclass(slots=True)
class Run:
    """A stretch of text on one line, with no gap wider than a space."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    bold: bool


@dataclass(slots=True)
class Page:
    number: int
    runs: list[Run] = field(default_factory=list)
    #: Whether a picture fills the page.
    is_image: bool = False
    #: Why some or all of the page cannot be read.
    problem: str | None = None


#: A line's cells, from left to right.
Line = list[Run]


def read(document: Document) -> Iterator[Item]:
    """Yield the PDF's title, and then each page's paragraphs and table rows, under the headings of its outline."""
    with guard_parser(document, "PDF", "pypdfium2"):
        content = document.stream.read()
        # PDFium would silently read what it can of a truncated file.
        if b"%%EOF" not in content.rstrip(b"\0 \r\n")[-_MAX_TRAILER:]:
            raise Unreadable("damaged", "it is cut off or is not PDF")
        title, outline, pages = _load(content)
        not_blank = [page for page in pages if page.runs or page.problem]
        are_scans = (page.is_image and sum(len(run.text) for run in page.runs) < _MAX_STAMP for page in not_blank)
        if not_blank and all(are_scans):
            raise Unreadable("no_text", "it is a scan with no text, and needs OCR")
        if not _DEFAULT_TITLE.fullmatch(title := " ".join(title.split())):
            yield Title(title)
        yield from require_text(add_heading_paths(_read_pages(pages, outline)), "its pages are blank")


def _read_pages(pages: list[Page], outline: list[Heading]) -> Iterator[Piece]:
    """Yield the content of `pages`, with each heading of `outline` at the line where it is printed."""
    for page in pages:
        _drop_unmapped_text(page)
    text = "\n".join(run.text for page in pages for run in page.runs)
    words = set(_WORD.findall(_HYPHENATED.sub(" ", text).lower()))
    headings = defaultdict(list)
    for heading in outline:
        headings[heading.place.page].append(heading)
    for page in pages:
        place, lines = Place(page=page.number), _group_lines(page.runs)
        for heading in headings[page.number] if lines else ():
            if (at := _find_heading(heading, lines)) is not None:
                yield from _read_lines(lines[:at], words, place)
                lines = lines[at + 1 :]
            yield heading
        yield from _read_lines(lines, words, place)
        if page.problem:
            yield Flaw(page.problem, place)


def _drop_unmapped_text(page: Page) -> None:
    """Expand ligatures in `page`, and drop text whose font does not say which characters it draws."""
    kept = []
    for run in page.runs:
        # Word draws its bullets from a font of symbols.
        run.text = re.sub(f"^{_UNKNOWN}(?= |$)", "•", run.text.translate(_LIGATURES))
        if run.text.count(_UNKNOWN) <= _MAX_UNKNOWN_SHARE * len(run.text):
            kept.append(run)
        elif run.text.count(_UNKNOWN) > 3 or len(page.runs) == 1:  # More than a symbol or two.
            page.problem = "the page has text in a font with no Unicode map, and needs OCR"
    page.runs = kept if any(run.text != "•" for run in kept) else []


def _find_heading(heading: Heading, lines: list[Line]) -> int | None:
    """Return the index of the line that prints `heading`, with or without a section number, or None."""
    wanted = re.sub(r"\W", "", heading.text.lower())
    for at, line in enumerate(lines):
        text = re.sub(r"\W", "", "".join(cell.text for cell in line).lower())
        if wanted in (text, text.lstrip("0123456789")):
            return at
    return None


def _load(content: bytes) -> tuple[str, list[Heading], list[Page]]:
    """Return the title, the outline and the pages of the PDF in `content`."""
    import pypdfium2 as pdfium

    with forks.postponed, _LOCK:
        try:
            pdf = pdfium.PdfDocument(content)
        except pdfium.PdfiumError as error:
            if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
                raise Unreadable("encrypted", "it is encrypted: save a copy without its password") from error
            raise
        with closing(pdf):
            if len(pdf) > MAX_PAGES:
                raise Unreadable("too_large", f"it has over the limit of {MAX_PAGES:,} pages")
            outline = list(_load_outline(pdf, None, 0, set()))
            return pdf.get_metadata_value("Title"), outline, [_load_page(pdf, index) for index in range(len(pdf))]


def _load_outline(pdf: Any, parent: Any, level: int, seen: set[int]) -> Iterator[Heading]:
    """Yield the bookmarks under `parent` as headings. pypdfium2's own walk logs a warning if the outline loops."""
    from pypdfium2 import PdfBookmark, raw

    mark = raw.FPDFBookmark_GetFirstChild(pdf, parent)
    while mark and (address := ctypes.addressof(mark.contents)) not in seen:
        seen.add(address)
        entry = PdfBookmark(mark, pdf, level)
        target, text = entry.get_dest(), " ".join(entry.get_title().split())
        if text and target and (index := target.get_index()) is not None:
            yield Heading(level, text, Place(page=index + 1))
        yield from _load_outline(pdf, mark, level + 1, seen)
        mark = raw.FPDFBookmark_GetNextSibling(pdf, mark)


def _load_page(pdf: Any, index: int) -> Page:
    from pypdfium2 import PdfiumError, raw

    found = Page(index + 1)
    try:
        if pdf.get_formtype():  # What was typed into a form is not yet part of its page.
            with closing(pdf[index]) as page:
                raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        with closing(pdf[index]) as page, closing(page.get_textpage()) as text:
            found.runs = _extract_runs(text.raw)
            pictures = [picture.get_bounds() for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
            area = sum((right - left) * (top - bottom) for left, bottom, right, top in pictures)
            found.is_image = area > _IMAGE_SHARE * math.prod(page.get_size())
            if not found.runs and (pictures or raw.FPDFPage_CountObjects(page) > _MAX_BLANK_SHAPES):
                found.problem = "the page is a scan or a picture, and needs OCR"
    except PdfiumError:
        found.problem = "the page is damaged"
    return found


def _extract_runs(text: Any) -> list[Run]:
    """Group the characters of a PDFium text page into runs, in the order in which they are drawn."""
    from pypdfium2 import raw

    count = raw.FPDFText_CountChars(text)
    box, matrix, x, y = raw.FS_RECTF(), raw.FS_MATRIX(), ctypes.c_double(), ctypes.c_double()
    font = ctypes.create_string_buffer(256)
    # Positions are measured along the text's main direction, which on a rotated page is not left to right.
    samples = (index for index in range(0, count, count // 15 + 1) if not raw.FPDFText_IsGenerated(text, index))
    angles = [math.atan2(matrix.b, matrix.a) for index in samples if raw.FPDFText_GetMatrix(text, index, matrix)]
    angle = max(angles, key=angles.count, default=0.0)
    cos, sin = math.cos(angle), math.sin(angle)
    runs: list[Run] = []
    run: Run | None = None
    space = ""
    for index in range(count):
        character = chr(min(raw.FPDFText_GetUnicode(text, index), 0x10FFFF))
        unmapped = raw.FPDFText_HasUnicodeMapError(text, index) == 1
        if character.isspace() and (character == " " or not unmapped):
            run, space = None if character in "\r\n" else run, " "
            continue
        hyphen = character in "\x02\ufffe" and raw.FPDFText_IsHyphen(text, index) == 1
        if hyphen:
            character = "-"
        elif unmapped or unicodedata.category(character) in ("Cc", "Co"):
            character = _UNKNOWN
        raw.FPDFText_GetLooseCharBox(text, index, box)
        left, right = sorted((box.left * cos + box.bottom * sin, box.right * cos + box.top * sin))
        if run and max(left - run.right, run.left - right) < _CELL_GAP * run.size:
            if character.isdigit() and raw.FPDFText_GetCharOrigin(text, index, x, y):
                rise = (y.value * cos - x.value * sin - run.baseline) / run.size
                character = to_superscript(character) if _MIN_RISE < rise < 2.5 * _MIN_RISE and not space else character
            run.text += space + character
            run.left, run.right = min(run.left, left), max(run.right, right)
        else:
            raw.FPDFText_GetMatrix(text, index, matrix)
            raw.FPDFText_GetCharOrigin(text, index, x, y)
            raw.FPDFText_GetFontInfo(text, index, font, len(font), None)
            size = abs(raw.FPDFText_GetFontSize(text, index)) * math.hypot(matrix.c, matrix.d)
            size = max(size, (right - left) / 2, 1)
            run = Run(character, left, right, y.value * cos - x.value * sin, size, bool(_BOLD.search(font.value)))
            runs.append(run)
        run, space = None if hyphen else run, ""
    for run in runs:  # PDFium gives a character beyond U+FFFF in two halves.
        run.text = run.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return runs


def _group_lines(runs: list[Run]) -> list[Line]:
    """Group `runs` into lines, from the top down. Columns of prose keep their drawing order, which is reading order."""
    if not _has_columns(runs):
        runs = sorted(runs, key=lambda run: -run.baseline)
    groups: list[Line] = []
    for run in runs:
        if groups and abs((first := groups[-1][0]).baseline - run.baseline) < max(first.size, run.size) / 2:
            groups[-1].append(run)
        else:
            groups.append([run])
    return [_merge_into_cells(line) for line in groups]


def _read_lines(lines: list[Line], words: set[str], place: Place) -> Iterator[Block | Row]:
    """Yield `lines` as paragraphs and table rows. `words` is the document's vocabulary."""
    text: list[Line] = []
    for _, group in groupby(lines, len):
        rows = list(group)
        if _is_table(rows):
            yield from _join_paragraphs(text, words, place)
            yield from read_rows(enumerate(([cell.text for cell in line] for line in rows), 1), place)
            text = []
        else:
            text += rows
    yield from _join_paragraphs(text, words, place)


def _has_columns(runs: list[Run]) -> bool:
    """Return whether at least three lines of prose have another line of prose beside them."""
    prose = [run for run in runs if len(run.text) >= _MIN_PROSE]
    margin = min((run.right for run in prose), default=0)
    by_height = sorted(prose, key=lambda run: run.baseline)
    beside = (
        b.baseline - a.baseline < a.size and max(a.left, b.left) > max(margin, min(a.right, b.right))
        for a, b in pairwise(by_height)
    )
    return sum(beside) >= 3


def _merge_into_cells(line: Line) -> Line:
    """Sort a line's runs from left to right, and merge those that are close together into cells."""
    first, *rest = sorted(line, key=lambda run: run.left)
    cells = [first]
    for run in rest:
        last = cells[-1]
        gap = (run.left - last.right) / last.size
        marker = len(line) == 2 and (
            _LIST_MARKER.fullmatch(f"{last.text} ") or (last.bold and _SECTION_NUMBER.fullmatch(last.text))
        )
        if gap < _CELL_GAP or marker:
            text = last.text + " " * (abs(gap) > 0.15) + run.text
            cells[-1] = replace(max(last, run, key=lambda part: part.size), text=text, left=last.left, right=run.right)
        else:
            cells.append(run)
    return cells


def _is_table(rows: list[Line]) -> bool:
    """Return whether `rows` are clearly a table: a header of three or more names, with full rows aligned under it."""
    header, *body = rows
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


def _join_paragraphs(lines: list[Line], words: set[str], place: Place) -> Iterator[Block]:
    """Join `lines` into paragraphs, going by their spacing."""
    if not lines:
        return
    steps = [(above[0].baseline - line[0].baseline) / line[0].size for above, line in pairwise(lines)]
    near = sorted(step for step in steps if 0 < step < _DOUBLE_SPACING)
    usual = max(near[len(near) // 3], _SINGLE_SPACING) if near else _SINGLE_SPACING
    text = _line_text(lines[0])
    for at, step in enumerate(steps):
        above, line = lines[at : at + 2]
        following = _line_text(line)
        if _is_wrapped(above, line, lines[max(at - 2, 0) : at + 3]) and (
            0 < step < usual * _PARAGRAPH_GAP or (step < 0 and following[0].islower())
        ):
            text = _unwrap(text, following, words)
        elif 0 < step < usual * _PARAGRAPH_GAP or (above[-1].text.endswith(":") and step > 0):
            text += f"\n{following}"
        else:
            yield Block(text, place)
            text = following
    yield Block(text, place)


def _is_wrapped(above: Line, line: Line, around: list[Line]) -> bool:
    """Return whether `line` continues the line `above` after a word wrap. The lines `around` give the right margin."""
    if len(above) > 1 or len(line) > 1 or _LIST_MARKER.match(line[0].text):
        return False
    last, run = above[0], line[0]
    if re.search(r"\w-$", last.text):
        return True
    if re.match(r"[A-Z][\w ]{0,24}: ", run.text) or abs(last.size - run.size) > last.size / 5:
        return False
    margin = max(other[-1].right for other in around if other[0].left <= last.right)
    word = (run.right - run.left) * (len(run.text.split()[0]) + 2) / len(run.text)
    return len(last.text) >= _MIN_PROSE and (last.right + word > margin or run.text[0].islower())


def _unwrap(text: str, following: str, words: set[str]) -> str:
    """Append the wrapped line `following` to `text`, and remove a hyphen that only the line break needed."""
    head, tail = re.search(r"(\w+)-$", text[-80:]), re.match(r"\w+", following)
    if not (head and tail):
        return text + ("" if _UNSPACED.match(text[-1] + following[0]) else " ") + following
    start, end = head[1].lower(), tail[0].lower()
    # The document's vocabulary tells a compound's own hyphen from one that was added at a line break.
    two_words = (
        len(start) > 3 and start in words and start not in _PREFIXES and (end in words or len(end) >= _LONG_WORD)
    )
    compound = f"{start}-{end}" in words or two_words or not (start.isalpha() and following[0].islower())
    return text + following if compound and start + end not in words else text[:-1] + following


def _line_text(line: Line) -> str:
    """Join the cells of `line` into text, with ": " after a bold label and " | " between other cells."""
    text = line[0].text
    for before, cell in pairwise(line):
        text += " " if before.text.endswith(":") else ": " if before.bold and not cell.bold else " | "
        text += cell.text
    return text
