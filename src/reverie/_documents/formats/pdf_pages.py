"""What PDFium finds in a PDF: its title, its outline, and where each run of text stands on its page."""

import ctypes
import math
import re
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from reverie._documents.formats.superscripts import raised
from reverie._documents.model import Place, Unreadable
from reverie._documents.sections import Heading
from reverie._types import forks

#: Several times the longest manuals.
MAX_PAGES = 20_000
#: In font sizes. Even in justified text, words are closer than this.
CELL_GAP = 1.0
#: In font sizes, the least height of a superscript.
_RISE = 0.25
UNKNOWN = "\ufffd"
_BOLD = re.compile(rb"bold|black|demi|-medi$|cmbx", re.IGNORECASE)
#: A page that is this much one picture may be a scan.
_COVERED = 0.8
#: With more shapes than a border or a few rules take, a page without text is not blank.
_FEW_SHAPES = 20

# PDFium must not run in two threads at once, even for different files.
_LOCK = threading.Lock()


@dataclass(slots=True)
class Run:
    """Text on one line, with no gap in it wider than a space."""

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
    covered: bool = False
    problem: str | None = None


def load(content: bytes) -> tuple[str, list[Heading], list[Page]]:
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
            outline = list(_outline(pdf, None, 0, set()))
            return pdf.get_metadata_value("Title"), outline, [_page(pdf, index) for index in range(len(pdf))]


def _outline(pdf: Any, parent: Any, level: int, seen: set[int]) -> Iterator[Heading]:
    """The library's own walk logs a warning for an outline that loops."""
    from pypdfium2 import PdfBookmark, raw

    mark = raw.FPDFBookmark_GetFirstChild(pdf, parent)
    while mark and (address := ctypes.addressof(mark.contents)) not in seen:
        seen.add(address)
        entry = PdfBookmark(mark, pdf, level)
        target, text = entry.get_dest(), " ".join(entry.get_title().split())
        if text and target and (index := target.get_index()) is not None:
            yield Heading(level, text, Place(page=index + 1))
        yield from _outline(pdf, mark, level + 1, seen)
        mark = raw.FPDFBookmark_GetNextSibling(pdf, mark)


def _page(pdf: Any, index: int) -> Page:
    from pypdfium2 import PdfiumError, raw

    found = Page(index + 1)
    try:
        if pdf.get_formtype():  # What was typed into a form is not yet part of its page.
            with closing(pdf[index]) as page:
                raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        with closing(pdf[index]) as page, closing(page.get_textpage()) as text:
            found.runs = _runs(text.raw)
            pictures = [picture.get_bounds() for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
            area = sum((right - left) * (top - bottom) for left, bottom, right, top in pictures)
            found.covered = area > _COVERED * math.prod(page.get_size())
            if not found.runs and (pictures or raw.FPDFPage_CountObjects(page) > _FEW_SHAPES):
                found.problem = "the page is a scan or a picture, and needs OCR"
    except PdfiumError:
        found.problem = "the page is damaged"
    return found


def _runs(text: Any) -> list[Run]:
    from pypdfium2 import raw

    count = raw.FPDFText_CountChars(text)
    box, matrix, x, y = raw.FS_RECTF(), raw.FS_MATRIX(), ctypes.c_double(), ctypes.c_double()
    font = ctypes.create_string_buffer(256)
    # Positions are measured along most of the text, which on a turned page does not run left to right.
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
            character = UNKNOWN
        raw.FPDFText_GetLooseCharBox(text, index, box)
        left, right = sorted((box.left * cos + box.bottom * sin, box.right * cos + box.top * sin))
        if run and max(left - run.right, run.left - right) < CELL_GAP * run.size:
            if character.isdigit() and raw.FPDFText_GetCharOrigin(text, index, x, y):
                rise = (y.value * cos - x.value * sin - run.baseline) / run.size
                character = raised(character) if _RISE < rise < 2.5 * _RISE and not space else character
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
