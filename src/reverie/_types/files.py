"""File helpers: path checks, atomic writes, and reading text and JSON Lines from a file or a pipe."""

import codecs
import gzip
import io
import json
import os
import re
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from reverie.errors import InvalidInput

_GZIP = b"\x1f\x8b"
# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNDECODED = re.compile("[\udc80-\udcff]")


def as_path(file: object) -> Path:
    """Return `file` as a `Path` with `~` expanded, or raise `InvalidInput` if it is not a path."""
    name = os.fspath(file) if isinstance(file, os.PathLike) else file
    if not isinstance(name, str) or not name.strip() or "\0" in name:
        raise InvalidInput(f"{file!r:.80} is not a file's path")
    return Path(os.path.expanduser(name))  # noqa: PTH111 - Path.expanduser raises for a name such as "~draft".


@contextmanager
def atomic_write(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Write `path` atomically: yield a temporary file that only its owner can read, and rename it on success."""
    path = Path(os.path.realpath(path))
    if path.is_dir():
        raise InvalidInput(f"{path} is a folder; name a file in it")
    if path.exists() and not overwrite:
        raise _already_exists_error(path)
    descriptor, name = tempfile.mkstemp(prefix=".reverie-", suffix=".partial", dir=path.parent)
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as handle:
            yield draft
            os.fsync(handle)
        if not overwrite:
            try:
                path.touch(mode=0o600, exist_ok=False)  # Claims the name before another process can.
            except FileExistsError:
                raise _already_exists_error(path) from None
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _already_exists_error(path: Path) -> InvalidInput:
    return InvalidInput(f"{path} already exists; choose another name, or pass overwrite=True (--overwrite)")


def open_file(path: Path) -> IO[bytes]:
    """Open `path` to read bytes, or raise `InvalidInput` with the cause."""
    try:
        return path.open("rb")
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from error


def text_lines(stream: IO[bytes], name: str) -> Iterator[str]:
    """Yield the lines of `stream`, which may be gzipped, with every line ending as a newline.

    The text must be UTF-8, or UTF-16 or UTF-32 with a byte-order mark. Unlike a document's, its encoding is never
    guessed: notes and exports must be stored exactly, and a pipe cannot be read twice. Errors call the stream `name`.
    """
    encoding = "utf-8"
    try:
        start = _PeekableStream(stream)
        if start.head.startswith(_GZIP):
            start = _PeekableStream(gzip.GzipFile(fileobj=io.BufferedReader(start)))
        encoding = next((codec for mark, codec in _BYTE_ORDER_MARKS.items() if start.head.startswith(mark)), encoding)
        # Decoding runs ahead of the lines, so bad bytes are escaped here and reported with their line number.
        with io.TextIOWrapper(io.BufferedReader(start), encoding, errors="surrogateescape") as text:
            for number, line in enumerate(text, 1):
                if "\0" in line:
                    raise InvalidInput(
                        f"{name}, line {number}: holds a NUL byte, so it is binary or UTF-16 with no byte-order mark;"
                        " save it as UTF-8"
                    )
                if _UNDECODED.search(line):
                    raise InvalidInput(f"{name}, line {number}: is not valid {encoding.upper()}; save it as UTF-8")
                # Files that were joined end to end have a byte-order mark at each join.
                yield line.lstrip("\ufeff")
    except UnicodeError as error:
        raise InvalidInput(f"{name} is not valid {encoding.upper()}; save it as UTF-8") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInput(f"{name} is a damaged or cut-off gzip file: {error}") from error
    except OSError as error:
        raise InvalidInput(f"cannot read {name}: {error.strerror}") from error


def json_lines(stream: IO[bytes], name: str) -> Iterator[tuple[int, Any]]:
    """Yield the line number and the parsed value of each line of JSON Lines in `stream` that is not blank."""
    for number, line in enumerate(text_lines(stream, name), 1):
        if line.strip():
            try:
                value = parse_json(line.rstrip())
            except ValueError as error:
                raise InvalidInput(f"{name}, line {number}: {error}; each line must be one JSON value") from error
            yield number, value


def parse_json(text: str) -> Any:
    """Parse `text` as JSON. Raise `ValueError` with the cause if it is invalid or repeats a key."""
    try:
        return json.loads(text, object_pairs_hook=_reject_duplicate_keys)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON at column {error.colno} ({error.msg.removesuffix(' at')})") from error
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is given twice")
    return found


class _PeekableStream(io.RawIOBase):
    """Wraps a stream, even a pipe, and shows its first bytes as `head`. Closing it leaves the source open."""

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
