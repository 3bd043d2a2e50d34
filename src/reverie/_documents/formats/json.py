"""A file of one JSON value."""

import json
from collections.abc import Iterator

from reverie._documents import trees
from reverie._documents.charset import text_stream
from reverie._documents.limits import MAX_NESTING
from reverie._documents.model import Document, Place, Unreadable
from reverie._types.lines import json_value

TOO_DEEP = f"the JSON is nested more than {MAX_NESTING} levels deep"


def read(document: Document) -> Iterator[trees.Item]:
    text = text_stream(document).read().rstrip("\x1a")
    if not text.strip():
        return
    try:
        value = json_value(text)
    except ValueError as error:
        cause = error.__cause__
        if isinstance(error.__context__, RecursionError):
            raise Unreadable("too_large", TOO_DEEP) from error
        if not isinstance(cause, json.JSONDecodeError):
            raise Unreadable("damaged", str(error)) from error
        if cause.msg != "Extra data" or "\n" in text[: cause.pos].strip() or cause.colno > 1:
            raise Unreadable("damaged", f"line {cause.lineno} is {error}") from error
        from reverie._documents.formats import jsonl  # JSON Lines is often saved as .json.

        yield from jsonl.read(document)
        return
    if trees.is_too_deep(value):
        raise Unreadable("too_large", TOO_DEEP)
    yield from trees.items(value, Place())
