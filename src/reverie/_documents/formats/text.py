"""Plain text, in paragraphs."""

from collections.abc import Iterator

from reverie._documents.charset import text_stream
from reverie._documents.model import Block, Document
from reverie._documents.paragraphs import Paragraph, numbered_lines


def read(document: Document) -> Iterator[Block]:
    paragraph = Paragraph()
    for number, line in numbered_lines(text_stream(document)):
        yield from paragraph.add(number, line) if line else paragraph.end()
    yield from paragraph.end()
