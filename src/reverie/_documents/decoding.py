"""A document's bytes as text, whatever encoding and line ends it was saved with."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO

from reverie._documents.charsets import legacy_encoding
from reverie._documents.parts import Document, Unreadable
from reverie._types.lines import marked_encoding
from reverie.errors import InvalidInput

_CHUNK = 64 * 1024
#: Control characters other than those of layout, terminal colours and DOS's end of file.
_CONTROL = re.compile("[\0-\x06\x0e-\x19\x1c-\x1f]")
#: Random bytes hold 9% of them. Text may hold a stray one.
_MOST_CONTROLS = 0.02
#: Prose has a space or a line end in every six bytes. Chinese in UTF-16 has such a byte by chance in every fifty.
_FEWEST_SPACES = 0.08
_UNDECODED = re.compile("[\udc80-\udcff]")
_WIDE = re.compile("[^\0-\x7f\udc80-\udcff]")
_STRAYS = "reverie.cp1252"


class _Text(io.TextIOWrapper):
    """Leaves the document's stream open, since that belongs to the caller."""

    def close(self) -> None:
        pass


def text_stream(document: Document) -> IO[str]:
    """The text from its start, decoded as it is read, with every line end made a newline."""
    stream = document.stream
    encoding, errors = (_checked(stream, document.encoding), "strict") if document.encoding else _detected(stream)
    stream.seek(0)
    return _Text(stream, "utf-8-sig" if encoding == "utf-8" else encoding, errors)


def bounded_lines(text: IO[str], limit: int) -> Iterator[str | None]:
    """Each line, or None in place of one that is longer than the limit."""
    while line := text.readline(limit + 1):
        if len(line) <= limit or line.endswith("\n"):
            # Files that were joined end to end have a byte-order mark at each join, and DOS ends one with Ctrl-Z.
            yield line.lstrip("\ufeff").rstrip("\x1a")
            continue
        while line and not line.endswith("\n"):
            line = text.readline(_CHUNK)
        yield None


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    stream.seek(0)
    while chunk := stream.read(_CHUNK):
        yield chunk


def _checked(stream: IO[bytes], encoding: str) -> str:
    """The encoding's usual name, once all of the stream is known to be in it."""
    try:
        "a".encode(encoding)
    except LookupError:
        raise InvalidInput(f"{encoding!r} is not a known text encoding; try utf-8, cp1252 or cp932") from None
    try:
        for _ in codecs.iterdecode(_chunks(stream), encoding):
            pass
    except UnicodeError as error:
        raise Unreadable("damaged", f"it is not valid {encoding} throughout; name its encoding") from error
    return codecs.lookup(encoding).name


def _detected(stream: IO[bytes]) -> tuple[str, str]:
    head = next(_chunks(stream), b"")
    wide = marked_encoding(head) or _unmarked_utf16(head)
    start = head.decode(wide or "latin-1", "ignore").rstrip("\0") or head.decode("latin-1").strip("\xff\xfe")
    if len(_CONTROL.findall(start)) > _MOST_CONTROLS * len(start):
        raise Unreadable("binary", "it is a binary file, not text")
    if wide:
        return _checked(stream, wide), "strict"
    if head.startswith(codecs.BOM_UTF8) or _is_mostly_utf8(stream):
        codecs.register_error(_STRAYS, _as_cp1252)
        return "utf-8", _STRAYS
    if encoding := legacy_encoding(_foreign_lines(stream)):
        return _checked(stream, encoding), "strict"
    raise Unreadable(
        "binary", "it is not text in any encoding that could be detected; if it is text, name its encoding"
    )


def _unmarked_utf16(head: bytes) -> str | None:
    """In UTF-16, spaces, digits and line ends have a zero byte, always on the same side."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) <= max(2 * min(even, odd), len(head) // 200):
        return None
    encoding = "utf-16-le" if odd > even else "utf-16-be"
    text = head.decode(encoding, "replace")[:-1]
    if "\ufffd" in text:
        return None
    if max(even, odd) > len(text) / 2:
        return encoding
    # In 8-bit text a stray NUL may stand beside a space, but most of its spaces have none.
    wide, narrow = sum(map(text.count, " \n\r")), sum(map(head[:-2].count, b" \n\r"))
    is_narrow = narrow >= 2 * wide and (narrow > len(head) * _FEWEST_SPACES or head.isascii())
    return encoding if wide and not is_narrow else None


def _is_mostly_utf8(stream: IO[bytes]) -> bool:
    """Other encodings spell few valid sequences by chance, so as many good as bad means UTF-8 with stray bytes."""
    good = bad = 0
    for text in codecs.iterdecode(_chunks(stream), "utf-8", "surrogateescape"):
        if not text.isascii():
            good += _WIDE.subn("", text)[1]
            bad += _UNDECODED.subn("", text)[1]
    return good >= bad


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


def _foreign_lines(stream: IO[bytes]) -> bytes:
    """A sample of the lines that are not ASCII, however late in the file they come."""
    sample = bytearray()
    stream.seek(0)
    while len(sample) < _CHUNK and (chunk := stream.read(_CHUNK) + stream.readline(_CHUNK)):
        sample += b"".join(line + b"\n" for line in chunk.splitlines() if not line.isascii())
    if len(sample) > _CHUNK:
        # No encoding uses a space or a line end inside a character.
        del sample[max(sample.rfind(b" ", 0, -1), sample.rfind(b"\n", 0, -1), 0) or len(sample) :]
    return bytes(sample)
