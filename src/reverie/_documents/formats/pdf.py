"""PDF files, a page at a time, under the headings of their outline. There is no OCR."""

import re
from collections import defaultdict
from collections.abc import Iterator

from reverie._documents.formats import pdf_layout
from reverie._documents.formats.pdf_layout import Line
from reverie._documents.formats.pdf_pages import UNKNOWN, Page, load
from reverie._documents.libraries import parsing
from reverie._documents.model import Block, Document, Flaw, Place, Row, Title, Unreadable
from reverie._documents.sections import Heading, Piece, under_headings, with_text

#: A scanner's stamp or a page number has fewer characters than this.
_STAMP = 40
#: Formulas leave a few characters unknown. Past this share, the text itself is.
_GARBLED = 0.3
#: How far from the end the closing mark may be, since some servers append to a file.
_TAIL = 4096
#: Programs fill the title in with a file's name, or with nothing of use.
_NO_TITLE = re.compile(r"|untitled.*|\(?anonymous\)?|microsoft \w+ - .*|powerpoint presentation|.*\.[a-z]{3,4}", re.I)
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\xad": "-"})


def read(document: Document) -> Iterator[Title | Block | Row | Flaw]:
    with parsing(document, "PDF", "pypdfium2"):
        content = document.stream.read()
        # PDFium would show what it can of half a file, and not say so.
        if b"%%EOF" not in content.rstrip(b"\0 \r\n")[-_TAIL:]:
            raise Unreadable("damaged", "it is cut off or is not PDF")
        title, outline, pages = load(content)
        inked = [page for page in pages if page.runs or page.problem]
        if inked and all(page.covered and sum(len(run.text) for run in page.runs) < _STAMP for page in inked):
            raise Unreadable("no_text", "it is a scan with no text, and needs OCR")
        if not _NO_TITLE.fullmatch(title := " ".join(title.split())):
            yield Title(title)
        yield from with_text(under_headings(_pieces(pages, outline)), "its pages are blank")


def _pieces(pages: list[Page], outline: list[Heading]) -> Iterator[Piece]:
    for page in pages:
        _clean(page)
    words = pdf_layout.vocabulary(run for page in pages for run in page.runs)
    headings = defaultdict(list)
    for heading in outline:
        headings[heading.place.page].append(heading)
    for page in pages:
        place, lines = Place(page=page.number), pdf_layout.lines(page.runs)
        for heading in headings[page.number] if lines else ():
            if (at := _find(heading, lines)) is not None:
                yield from pdf_layout.pieces(lines[:at], words, place)
                lines = lines[at + 1 :]
            yield heading
        yield from pdf_layout.pieces(lines, words, place)
        if page.problem:
            yield Flaw(page.problem, place)


def _clean(page: Page) -> None:
    """Drops text in fonts that do not say which characters they draw."""
    kept = []
    for run in page.runs:
        # Word draws its bullets from a font of symbols.
        run.text = re.sub(f"^{UNKNOWN}(?= |$)", "•", run.text.translate(_LIGATURES))
        if run.text.count(UNKNOWN) <= _GARBLED * len(run.text):
            kept.append(run)
        elif run.text.count(UNKNOWN) > 3 or len(page.runs) == 1:  # More than a symbol or two.
            page.problem = "the page has text in a font with no Unicode map, and needs OCR"
    page.runs = kept if any(run.text != "•" for run in kept) else []


def _find(heading: Heading, lines: list[Line]) -> int | None:
    """The line that is this heading, with or without its number."""
    wanted = re.sub(r"\W", "", heading.text.lower())
    for at, line in enumerate(lines):
        text = re.sub(r"\W", "", "".join(cell.text for cell in line).lower())
        if wanted in (text, text.lstrip("0123456789")):
            return at
    return None
