"""Finding the copies of records in a checkpoint's state or attachment, and replacing them.

A value that holds any is stored in an envelope, which lists them as a run's entry does.
"""

from collections.abc import Collection
from typing import Any, TypeGuard

from reverie._text import record_copies
from reverie._text.langgraph_blobs import map_encoded

VALUE = "$checkpoint"


def is_envelope(body: object) -> TypeGuard[dict[str, Any]]:
    return isinstance(body, dict) and body.keys() == {VALUE, "copies"}


def wrap(value: Any, marks: record_copies.Marks) -> Any:
    """Return the body to store. A value that looks like an envelope gets one too."""
    return {VALUE: value, "copies": marks} if marks or is_envelope(value) else value


def unwrap(body: Any) -> Any:
    return body[VALUE] if is_envelope(body) else body


def marks_of(body: object) -> record_copies.Marks:
    return record_copies.marks_of(body) if is_envelope(body) else {}


def searchable(value: Any) -> list[Any]:
    """Return a value with its encoded parts replaced by the texts that they hold."""
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    return [map_encoded(value, collect, keep=False), texts]


def without(body: Any, ids: Collection[str], marker: str) -> Any:
    """Return a stored body with a marker for each text or dict that holds one of these records."""
    if not any(id in ids for id in marks_of(body)):
        return body
    replace = record_copies.replacer(marks_of(body), ids, marker)
    kept = record_copies.without("", {"copies": body["copies"]}, ids, marker)["copies"]
    return wrap(replace(map_encoded(body[VALUE], replace)), kept)
