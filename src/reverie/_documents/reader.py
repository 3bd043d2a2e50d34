"""Reads a document: detects its format, parses it, redacts it and splits it into the parts to store."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from json import loads
from pathlib import PurePath
from typing import IO, cast

from reverie._documents import model
from reverie._documents.charset import open_text
from reverie._documents.formats import csv, docx, epub, html, json, markdown, pdf, pptx, text, xlsx
from reverie._documents.messages import Transcript
from reverie._documents.model import MB, Document, Flaw, Item, Part, Unreadable, check_size, extension
from reverie._documents.passages import to_parts
from reverie._documents.redaction import Redactor

_CODE_EXTENSIONS = """py pyi js jsx mjs cjs ts tsx go rs java kt kts scala cs swift c h cc cpp cxx hpp hh m rb php
    sh bash zsh ps1 lua pl r sql dart ex exs"""
#: Each format's parser and file extensions.
_FORMATS: dict[str, tuple[Callable[[Document], Iterator[Item]], str]] = {
    "text": (text.read, "txt text log rst adoc org tex yaml yml toml ini cfg conf xml css srt vtt"),
    "code": (text.read_code, _CODE_EXTENSIONS),
    "markdown": (markdown.read, "md markdown mdx mdown"),
    "csv": (csv.read, "csv tsv tab psv"),
    "json": (json.read, "json geojson"),
    "jsonl": (json.read_lines, "jsonl ndjson"),
    "html": (html.read, "html htm xhtml"),
    "epub": (epub.read, "epub"),
    "pdf": (pdf.read, "pdf"),
    "docx": (docx.read, "docx"),
    "pptx": (pptx.read, "pptx"),
    "xlsx": (xlsx.read, "xlsx xlsm"),
}
_FORMAT_BY_EXTENSION = {suffix: name for name, (_, suffixes) in _FORMATS.items() for suffix in suffixes.split()}
_STREAMED_FORMATS = {"text", "markdown", "code", "csv", "jsonl"}

_IMAGE = "it is an image; run OCR on it first"
_MEDIA = "it is audio or video; transcribe it first"
_ARCHIVE = "it is an archive; unpack it first"
_OFFICE = "it is in an office format that is not read; save it as .docx, .xlsx or .pptx"
_REFUSALS = {
    _IMAGE: "png jpg jpeg gif webp bmp tif tiff ico heic avif svg psd",
    _MEDIA: "mp3 wav flac ogg m4a aac opus mp4 mov avi mkv webm",
    _ARCHIVE: "zip tar tgz bz2 xz zst 7z rar jar whl",
    "it is in Word's old format; save it as .docx": "doc",
    "it is in Excel's old or binary format; save it as .xlsx": "xls xlsb",
    "it is in PowerPoint's old format; save it as .pptx": "ppt",
    _OFFICE: "odt ods odp rtf pages numbers",
}
_UNSUPPORTED = {suffix: advice for advice, suffixes in _REFUSALS.items() for suffix in suffixes.split()}
#: File signatures. The filetype and puremagic libraries take a CSV file that starts with "BMW" or "ID3" for media.
_SIGNATURES = {
    _IMAGE: rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP",
    _MEDIA: rb"ID3[\2-\4]|OggS\0|fLaC\0|RIFF....(?:WAVE|AVI )|\0...ftyp|\x1aE\xdf\xa3",
    _ARCHIVE: rb"7z\xbc\xaf|Rar!\x1a|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x1f\x8b|.{257}ustar[\0 ]",
    _OFFICE: rb"\xd0\xcf\x11\xe0|\{\\rtf",
    "it is a SQLite database, such as a backup of a store": rb"SQLite format 3\0",
}
#: The first line of a store's export, after any byte-order mark.
_EXPORT_HEADER = rb'[^{]{0,4}\{(?=[^{}]*"type": ?"header")(?=[^{}]*"format": ?"reverie")'
#: The member that identifies each zip-based format.
_ZIP_MEMBERS = {
    "word/document.xml": "docx",
    "ppt/presentation.xml": "pptx",
    "xl/workbook.xml": "xlsx",
    "META-INF/container.xml": "epub",
}
#: The parsers of these formats validate the content themselves, so the extension is trusted.
_BINARY_FORMATS = {"pdf", *_ZIP_MEMBERS.values()}
#: Characters that are read to guess the format of text with no known extension.
_SAMPLE_SIZE = 64 * 1024


def read(document: Document, redactor: Redactor | None = None) -> Iterator[Part | Flaw]:
    """Yield the passages and messages of `document` in order, and a `Flaw` for each piece that cannot be read.

    Raises `Unreadable` if the file is refused or holds no text. `redactor` removes credentials before splitting.
    """
    document, size = _gunzip(document)
    if not size:
        raise Unreadable("empty", "it is empty")
    check_size(size, model.MAX_STREAMED_FILE)
    format = _detect_format(document)
    if format not in _STREAMED_FORMATS:
        check_size(size, model.MAX_WHOLE_FILE)
    document.stream.seek(0)
    parse, _ = _FORMATS[format]
    items = parse(document)
    if redactor:
        items = redactor.clean(items, document.name, format)
    parts = to_parts(items, PurePath(document.name).stem)
    if (first := next(parts, None)) is None:
        raise Unreadable("empty", "it holds no text")
    yield first
    yield from parts


def read_messages(messages: Iterable[object], redactor: Redactor | None = None) -> Iterator[Part | Flaw]:
    """Yield the parts of chat `messages`, which are dicts or SDK objects. `place.row` is a message's number."""
    items = Transcript().read_all(messages)
    return to_parts(redactor.clean(items) if redactor else items, None)


def _gunzip(document: Document) -> tuple[Document, int]:
    """Return `document` with any gzip compression removed, and its uncompressed size in bytes."""
    stream = document.stream
    name = document.name[:-3] if extension(document.name) == "gz" else document.name
    stream.seek(0)
    if stream.read(2) != b"\x1f\x8b":
        return replace(document, name=name), stream.seek(0, io.SEEK_END)
    stream.seek(0)
    unpacked, size = gzip.GzipFile(fileobj=stream, mode="rb"), 0
    try:
        # The size in a gzip file's trailer wraps around and may be false, so it is counted.
        while chunk := unpacked.read(MB):
            size += len(chunk)
            if size > model.MAX_UNPACKED:
                limit = model.MAX_UNPACKED // MB
                raise Unreadable("too_large", f"it unpacks to over the limit of {limit} MB; unpack it first")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Unreadable("damaged", f"it is a damaged or cut-off gzip file: {error}") from error
    return replace(document, stream=cast(IO[bytes], unpacked), name=name), size


def _detect_format(document: Document) -> str:
    """Return the document's format, from its extension or else its content. Refuse a format that has no parser."""
    suffix = extension(document.name)
    if suffix in _UNSUPPORTED:
        raise Unreadable("unsupported", _UNSUPPORTED[suffix])
    named = _FORMAT_BY_EXTENSION.get(suffix)
    if named in _BINARY_FORMATS:
        return named
    document.stream.seek(0)
    head = document.stream.read(512)
    if head.startswith(b"%PDF-"):
        return "pdf"
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return _detect_zip_format(document)
    if re.match(_EXPORT_HEADER, head.replace(b"\0", b"")):  # PowerShell redirects output as UTF-16.
        raise Unreadable("export", "it is an export of a store and may hold private records; use load to read it")
    for advice, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            raise Unreadable("unsupported", advice)
    return named or _guess_text_format(document)


def _detect_zip_format(document: Document) -> str:
    try:
        with zipfile.ZipFile(document.stream) as archive:
            names = set(archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise Unreadable("damaged", f"it is a damaged or cut-off zip file: {error}") from error
    for member, name in _ZIP_MEMBERS.items():
        if member in names:
            return name
    raise Unreadable("unsupported", _ARCHIVE)


def _guess_text_format(document: Document) -> str:
    """Return the format that the start of the document's text looks like, or "text" if it is like none."""
    sample = open_text(document).read(_SAMPLE_SIZE)
    is_cut, sample = len(sample) == _SAMPLE_SIZE, sample.strip()
    lines = sample.split("\n")
    if sample.startswith(("{", "[")):
        if len(lines) > 1 and _is_json(lines[0]):
            return "jsonl"
        if _is_json(sample) or (is_cut and re.match(r'[\[\s]*(?:\{\s*)?"', sample)):
            return "json"
    if re.match(r"(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)\b", sample, re.IGNORECASE):
        return "html"
    if not sample.startswith("#!") and re.search(r"\A---\n\w+:|\A# \S|^#{2,6} \S|^```", sample, re.MULTILINE):
        return "markdown"
    return "csv" if csv.is_table(lines[:-1] if is_cut else lines) else "text"


def _is_json(text: str) -> bool:
    try:
        loads(text)
    except (ValueError, RecursionError):
        return False
    return True
