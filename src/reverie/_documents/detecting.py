"""Which format a document is in, by its name or else by its content."""

import json
import re
import zipfile
from pathlib import PurePath

from reverie._documents.charset import text_stream
from reverie._documents.model import Document, Unreadable

_CODE = """py pyi js jsx mjs cjs ts tsx go rs java kt kts scala cs swift c h cc cpp cxx hpp hh m rb php sh bash zsh ps1
    lua pl r sql dart ex exs"""
#: The module in formats/ that reads each extension.
_EXTENSIONS = {
    "text": "txt text log rst adoc org tex yaml yml toml ini cfg conf xml css srt vtt",
    "markdown": "md markdown mdx mdown",
    "code": _CODE,
    "json": "json geojson",
    "jsonl": "jsonl ndjson",
    "csv": "csv tsv tab psv",
    "pdf": "pdf",
    "docx": "docx",
    "pptx": "pptx",
    "xlsx": "xlsx xlsm",
    "html": "html htm xhtml",
    "epub": "epub",
}
_FORMATS = {extension: name for name, extensions in _EXTENSIONS.items() for extension in extensions.split()}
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
_UNSUPPORTED = {extension: why for why, extensions in _REFUSALS.items() for extension in extensions.split()}
_MAGIC = {
    _IMAGE: rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP",
    _MEDIA: rb"ID3[\2-\4]|OggS\0|fLaC\0|RIFF....(?:WAVE|AVI )|\0...ftyp|\x1aE\xdf\xa3",
    _ARCHIVE: rb"7z\xbc\xaf|Rar!\x1a|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x1f\x8b|.{257}ustar[\0 ]",
    _OFFICE: rb"\xd0\xcf\x11\xe0|\{\\rtf",
    "it is a SQLite database, such as a backup of a store": rb"SQLite format 3\0",
}
#: An export's first line, after any byte-order mark.
_EXPORT = rb'[^{]{0,4}\{(?=[^{}]*"type": ?"header")(?=[^{}]*"format": ?"reverie")'
_MEMBERS = {
    "word/document.xml": "docx",
    "ppt/presentation.xml": "pptx",
    "xl/workbook.xml": "xlsx",
    "META-INF/container.xml": "epub",
}
#: Formats that check their own content, and are not text.
_PACKED = {"pdf", *_MEMBERS.values()}
_SAMPLE = 64 * 1024


def extension(name: str) -> str:
    return PurePath(name).suffix.lower().removeprefix(".")


def format_of(document: Document) -> str:
    suffix = extension(document.name)
    if suffix in _UNSUPPORTED:
        raise Unreadable("unsupported", _UNSUPPORTED[suffix])
    named = _FORMATS.get(suffix)
    if named in _PACKED:
        return named
    document.stream.seek(0)
    head = document.stream.read(512)
    if head.startswith(b"%PDF-"):
        return "pdf"
    if head.startswith((b"PK\3\4", b"PK\5\6")):
        return _zipped(document)
    if re.match(_EXPORT, head.replace(b"\0", b"")):  # PowerShell redirects output as UTF-16.
        raise Unreadable("export", "it is an export of a store and may hold private records; use load to read it")
    for why, magic in _MAGIC.items():
        if re.match(magic, head, re.DOTALL):
            raise Unreadable("unsupported", why)
    return named or _sniffed(document)


def _zipped(document: Document) -> str:
    try:
        with zipfile.ZipFile(document.stream) as archive:
            names = set(archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise Unreadable("damaged", f"it is a damaged or cut-off zip file: {error}") from error
    for member, name in _MEMBERS.items():
        if member in names:
            return name
    raise Unreadable("unsupported", _ARCHIVE)


def _sniffed(document: Document) -> str:
    sample = text_stream(document).read(_SAMPLE)
    cut, sample = len(sample) == _SAMPLE, sample.strip()
    lines = sample.split("\n")
    if sample.startswith(("{", "[")):
        if len(lines) > 1 and _is_json(lines[0]):
            return "jsonl"
        if _is_json(sample) or (cut and re.match(r'[\[\s]*(?:\{\s*)?"', sample)):
            return "json"
    if re.match(r"(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)\b", sample, re.IGNORECASE):
        return "html"
    if not sample.startswith("#!") and re.search(r"\A---\n\w+:|\A# \S|^#{2,6} \S|^```", sample, re.MULTILINE):
        return "markdown"
    from reverie._documents.formats.csv import is_table

    return "csv" if is_table(lines[:-1] if cut else lines) else "text"


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
