"""Decodes a document's bytes to text, in the encoding that was named or else the one that is detected."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO

from reverie._documents.model import Document, Unreadable
from reverie.errors import InvalidInput

_CHUNK = 64 * 1024
#: The encoding is detected from blocks of this many bytes. The first is where HTML and XML declare theirs.
_BLOCK = 4096
#: Bytes that chardet is given. It is no multiple of a block, so that chardet can tell that the sample is cut off.
_SAMPLE = 65_001
#: chardet holds all encodings equally likely, but cp1252 is by far the commonest and Mac Roman is rare. These weights
#: were tuned on 419 generated files, and the other Mac encodings only took correct guesses away.
_WEIGHTS = {"cp1252": 1.25, "mac-roman": 0.8}
_NEVER_GUESSED = ("mac-cyrillic", "mac-greek", "mac-iceland", "mac-latin2", "mac-turkish")
_STRAY_BYTES = "reverie.cp1252"
#: A long run of ASCII. Only its ends are sampled, since much English makes a few Russian or Japanese words score as
#: Latin. Of five lengths from 10 to 100 bytes at each end, 40 misread the fewest generated files. A "<" ends the run,
#: which keeps a charset tag whole, and bytes are dropped in pairs, which keeps UTF-16 aligned.
_ASCII_RUN = re.compile(rb"([\t-\r -;=-~]{40})(?:[\t-\r -;=-~]{2})+([\t-\r -;=-~]{40})")
#: Terminal colours, bells, backspaces and DOS's end-of-file mark. chardet takes a file with many of them for binary.
_TERMINAL_CODES = re.compile(rb"\x1b(?=[\[\]]|\(B\x1b\[)|[\x07\x08\x1a]")
#: In a file of ASCII bytes, these may mean UTF-16, ISO 2022 or binary data.
_CONTROL = re.compile("[\0-\x08\x0e-\x1f\x7f]")
#: A symbol such as £ or ° between ASCII characters. It shows no language, but misleads chardet.
_LONE_SYMBOL = re.compile("(?<![^\t-~])[€£¥¢°µ²½¼¾±×§©®™«»‘’“”–—…•·\xa0]{1,2}(?![^\t-~])".encode("cp1252"))


class _UnclosedText(io.TextIOWrapper):
    """A text wrapper that leaves its stream open, since the stream belongs to the caller."""

    def close(self) -> None:
        pass


def open_text(document: Document) -> IO[str]:
    """Return the document's text from its start, decoded as it is read, with every line ending as a newline."""
    stream = document.stream
    if not document.encoding and _is_utf8(stream):
        codecs.register_error(_STRAY_BYTES, _decode_as_cp1252)
        encoding, errors = "utf-8", _STRAY_BYTES
    else:
        encoding, errors = _validate_encoding(stream, document.encoding or _detect_encoding(stream)), "strict"
    stream.seek(0)
    return _UnclosedText(stream, "utf-8-sig" if encoding == "utf-8" else encoding, errors)


def bounded_lines(text: IO[str], limit: int) -> Iterator[str | None]:
    """Yield each line of `text`, or None in place of a line that has more than `limit` characters."""
    while line := text.readline(limit + 1):
        if len(line) <= limit or line.endswith("\n"):
            # Files that were joined end to end have a byte-order mark at each join, and DOS ends one with Ctrl-Z.
            yield line.lstrip("\ufeff").rstrip("\x1a")
            continue
        while line and not line.endswith("\n"):
            line = text.readline(_CHUNK)
        yield None


def _chunks(stream: IO[bytes], size: int = _CHUNK) -> Iterator[bytes]:
    stream.seek(0)
    while chunk := stream.read(size):
        yield chunk


def _validate_encoding(stream: IO[bytes], encoding: str) -> str:
    """Return Python's name for `encoding`, after checking that it decodes the whole of `stream`."""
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


def _is_utf8(stream: IO[bytes]) -> bool:
    """Return whether `stream` is plain ASCII text, or at least half of its other characters are valid UTF-8.

    chardet is slow to load, and it rules out UTF-8 at the first invalid byte, which would garble a whole log.
    """
    beyond_ascii, invalid, has_controls = 0, 0, False
    for text in codecs.iterdecode(_chunks(stream), "utf-8", "replace"):
        beyond_ascii += len(text) - len(text.encode("ascii", "ignore"))
        invalid += text.count("\ufffd")
        has_controls = has_controls or bool(_CONTROL.search(text))
    return invalid <= beyond_ascii / 2 if beyond_ascii else not has_controls


def _decode_as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


def _detect_encoding(stream: IO[bytes]) -> str:
    """Return the encoding that chardet finds likeliest for `stream`, or raise `Unreadable` if it is not text."""
    from chardet import EncodingEra, detect_all

    eras = EncodingEra.MODERN_WEB | EncodingEra.LEGACY_ISO | EncodingEra.LEGACY_MAC
    guesses = detect_all(
        _sample(stream),
        ignore_threshold=True,
        encoding_era=eras,
        exclude_encodings=_NEVER_GUESSED,
        max_bytes=_SAMPLE,
        prefer_superset=True,
        compat_names=False,
    )
    best = max(guesses, key=lambda guess: guess["confidence"] * _WEIGHTS.get(guess["encoding"] or "", 1))
    if best["encoding"] is None:
        raise Unreadable("binary", "it is a binary file; if it is text, name its encoding")
    return best["encoding"]


def _sample(stream: IO[bytes]) -> bytes:
    """Return a sample of `stream` for detecting its encoding: the start, and later blocks with non-ASCII bytes."""
    # Plain ASCII is not shortened, or a few stray control characters would be enough of it to look binary.
    is_ascii = all(chunk.isascii() for chunk in _chunks(stream))
    sample = b""
    for index, block in enumerate(_chunks(stream, _BLOCK)):
        if index == 0 or not block.isascii():
            block = _TERMINAL_CODES.sub(b" ", block)
            sample += block if is_ascii else _ASCII_RUN.sub(rb"\1\2", block)
        if len(sample) > _SAMPLE:
            break
    return _LONE_SYMBOL.sub(b" ", sample)
