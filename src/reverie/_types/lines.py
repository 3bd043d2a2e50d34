"""Text and JSON Lines from a stream of bytes, however it was saved: gzipped, with a byte-order mark, with CRLF."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from reverie.errors import InvalidInput

_GZIP = b"\x1f\x8b"
# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNDECODED = re.compile("[\udc80-\udcff]")


def open_file(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from error


def marked_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, if the bytes start with its byte-order mark."""
    return next((encoding for mark, encoding in _MARKS.items() if head.startswith(mark)), None)


def text_lines(stream: IO[bytes], name: str) -> Iterator[str]:
    """Each line, with any line ending made a newline. `name` is what errors call the stream."""
    encoding = "utf-8"
    try:
        start = _Peeked(stream)
        if start.head.startswith(_GZIP):
            start = _Peeked(gzip.GzipFile(fileobj=io.BufferedReader(start)))
        encoding = marked_encoding(start.head) or encoding
        # Decoding runs ahead of the lines, so bad bytes are let through and caught on their own line.
        with io.TextIOWrapper(io.BufferedReader(start), encoding, errors="surrogateescape") as text:
            for number, line in enumerate(text, 1):
                if "\0" in line:
                    raise InvalidInput(
                        f"{name}, line {number}: holds a NUL byte, so it is binary or UTF-16 with no byte-order mark;"
                        " save it as UTF-8"
                    )
                if _UNDECODED.search(line):
                    raise InvalidInput(f"{name}, line {number}: is not valid {encoding.upper()}; save it as UTF-8")
                # Files that were joined end to end have a mark at each join.
                yield line.lstrip("\ufeff")
    except UnicodeError as error:
        raise InvalidInput(f"{name} is not valid {encoding.upper()}; save it as UTF-8") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInput(f"{name} is a damaged or cut-off gzip file: {error}") from error
    except OSError as error:
        raise InvalidInput(f"cannot read {name}: {error.strerror}") from error


def json_lines(stream: IO[bytes], name: str) -> Iterator[tuple[int, Any]]:
    """The number and the value of each line that is not blank."""
    for number, line in enumerate(text_lines(stream, name), 1):
        if line.strip():
            try:
                value = json_value(line.rstrip())
            except ValueError as error:
                raise InvalidInput(f"{name}, line {number}: {error}; each line must be one JSON value") from error
            yield number, value


def json_value(text: str) -> Any:
    """Parse JSON, refusing a key that is given twice. A `ValueError` says what is wrong."""
    try:
        return json.loads(text, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON at column {error.colno} ({error.msg.removesuffix(' at')})") from error
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is given twice")
    return found


class _Peeked(io.RawIOBase):
    """A stream whose first bytes can be looked at, even if it is a pipe. Closing it leaves the source open."""

    def __init__(self, source: IO[bytes] | gzip.GzipFile) -> None:
        self._source = source
        self.head = self._unread = source.read(len(codecs.BOM_UTF32))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread[: len(buffer)] or self._source.read(len(buffer))
        self._unread = self._unread[len(data) :]
        buffer[: len(data)] = data
        return len(data)
