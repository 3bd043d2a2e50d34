"""The way in: a document or a list of chat messages, as the parts to store."""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import PurePath
from typing import IO, cast

from reverie._documents import limits, passages
from reverie._documents.detecting import extension, format_of
from reverie._documents.model import Document, Flaw, Part, Unreadable
from reverie._documents.redaction import Redactor

_STREAMED = {"text", "markdown", "code", "csv", "jsonl"}


def read(document: Document, redactor: Redactor | None = None) -> Iterator[Part | Flaw]:
    """The document's parts in order, read as they are asked for. Raises `Unreadable` if it has none to give."""
    document, size = _unpacked(document)
    if not size:
        raise Unreadable("empty", "it is empty")
    limits.check_size(size, limits.MAX_STREAMED_FILE)
    name = format_of(document)
    if name not in _STREAMED:
        limits.check_size(size, limits.MAX_WHOLE_FILE)
    document.stream.seek(0)
    items = import_module(f"reverie._documents.formats.{name}").read(document)
    if redactor:
        items = redactor.clean(items, document.name, name)
    found = passages.parts(items, PurePath(document.name).stem)
    if (first := next(found, None)) is None:
        raise Unreadable("empty", "it holds no text")
    yield first
    yield from found


def read_messages(messages: Iterable[object], redactor: Redactor | None = None) -> Iterator[Part | Flaw]:
    """A part for each chat message, which is a dict or an SDK's object. `place.row` is its number in the list."""
    from reverie._documents.transcripts import Transcript

    items = Transcript().read_all(messages)
    return passages.parts(redactor.clean(items) if redactor else items, None)


def _unpacked(document: Document) -> tuple[Document, int]:
    """The document without any gzip around it, and its size in bytes."""
    stream = document.stream
    name = document.name[:-3] if extension(document.name) == "gz" else document.name
    stream.seek(0)
    if stream.read(2) != b"\x1f\x8b":
        return replace(document, name=name), stream.seek(0, io.SEEK_END)
    stream.seek(0)
    unpacked, size = gzip.GzipFile(fileobj=stream, mode="rb"), 0
    try:
        # The size in a gzip file's trailer wraps around and may be false, so it is counted.
        while chunk := unpacked.read(limits.MB):
            size += len(chunk)
            if size > limits.MAX_UNPACKED:
                raise Unreadable(
                    "too_large",
                    f"it unpacks to over the limit of {limits.MAX_UNPACKED // limits.MB} MB; unpack it first",
                )
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Unreadable("damaged", f"it is a damaged or cut-off gzip file: {error}") from error
    return replace(document, stream=cast(IO[bytes], unpacked), name=name), size
