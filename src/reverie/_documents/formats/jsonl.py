"""JSON Lines: a record, a message or a whole conversation on each line."""

import io
from collections.abc import Iterator
from dataclasses import replace

from reverie._documents import limits, trees
from reverie._documents.charset import bounded_lines, text_stream
from reverie._documents.formats import json
from reverie._documents.messages import is_message
from reverie._documents.model import Block, Document, Flaw, Place
from reverie._documents.transcripts import Transcript
from reverie._types.lines import json_value


def read(document: Document) -> Iterator[trees.Item]:
    if text_stream(document).readline(80).strip() in ("[", "{"):  # One indented value, under the wrong extension.
        limits.check_size(document.stream.seek(0, io.SEEK_END), limits.MAX_WHOLE_FILE)
        yield from json.read(document)
        return
    transcript = Transcript()
    for number, line in enumerate(bounded_lines(text_stream(document), limits.MAX_LINE), 1):
        place = Place(line=number, last_line=number)
        if line is None:
            yield Flaw(f"the line is longer than {limits.MAX_LINE:,} characters", place)
        elif line.strip():
            yield from _line(line, place, transcript)


def _line(line: str, place: Place, transcript: Transcript) -> Iterator[trees.Item]:
    try:
        value = json_value(line.rstrip())
    except ValueError as error:
        yield Flaw(str(error), place)
        return
    if trees.is_too_deep(value):
        yield Flaw(json.TOO_DEEP, place)
    elif is_message(value):
        yield from transcript.read(value, place)
    else:
        for item in trees.items(value, place):
            yield replace(item, is_one_line=True) if isinstance(item, Block) else item
