"""PowerPoint decks, a slide at a time. The XML is read directly, since python-pptx sees no SmartArt or slide show."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from reverie._documents.formats.archive import Archive
from reverie._documents.formats.drawings import graphic, text_of
from reverie._documents.libraries import parsing
from reverie._documents.model import Block, Document, Flaw, Place, Row, Title
from reverie._documents.sections import with_text

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

#: Placeholders that repeat on every slide: its date, number, header and footer.
_FURNITURE = {"dt", "sldNum", "hdr", "ftr"}


def read(document: Document) -> Iterator[Title | Block | Row | Flaw]:
    with parsing(document, "PPTX", "lxml", "openpyxl"):
        archive = Archive(document.stream)
        name, deck = archive.main("presentation")
        links = archive.links(name)
        slides = [links[slide.attrib["rid"]] for slide in deck.iterfind("sldIdLst/sldId")]
        cover = _heading(archive.xml(slides[0]), "ctrTitle") if slides else ""
        if title := Title(cover) if cover else archive.title():
            yield title
        pieces = (piece for number, part in enumerate(slides, 1) for piece in _slide(archive, part, number))
        yield from with_text(pieces, "its slides are empty or hold only pictures")


def _slide(archive: Archive, part: str, number: int) -> list[Block | Row]:
    slide = archive.xml(part)
    heading = _heading(slide, "title", "ctrTitle")
    place = Place(headings=(heading,) if heading else (), slide=number)
    pieces: list[Block | Row] = []
    for shape in slide.iter("sp", "graphicData"):
        if shape.tag == "graphicData":
            pieces += graphic(archive, part, shape, place)
        elif _role(shape) not in {"title", "ctrTitle", *_FURNITURE} and (text := text_of(shape)):
            pieces.append(Block(text, place))
    for notes in archive.linked(part, "notesSlide"):
        texts = (text_of(shape) for shape in notes.iter("sp") if _role(shape) not in _FURNITURE)
        pieces += (Block(f"Notes: {text}", place) for text in texts if text)
    return [Block(heading, place)] if heading and not pieces else pieces


def _heading(slide: "Element", *roles: str) -> str:
    return " ".join(word for shape in slide.iter("sp") if _role(shape) in roles for word in text_of(shape).split())


def _role(shape: "Element") -> str | None:
    placeholder = shape.find("nvSpPr/nvPr/ph")
    return None if placeholder is None else placeholder.get("type")
