"""`POST /v1/ingest`: ingest uploaded files. A file's name is only a label, and is never used as a path."""

import hashlib
import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import IO, Any, cast

from anyio import to_thread
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response

from reverie import Ingested, InvalidInput, Memory
from reverie._client.ingest.paths import source_name
from reverie._protocol.ingest import StreamOptions, Upload
from reverie._protocol.wire import codec
from reverie._types.warnings import collected_warnings
from reverie.server._http import check_nesting, json_response, stream_body, with_idempotency_key
from reverie.server._settings import Settings

_MAX_FILES = 100
#: A larger upload is spooled to an anonymous temporary file.
_IN_MEMORY_BYTES = 1_000_000
#: The options whose values are JSON. The values of the others are plain text.
JSON_OPTIONS = ("verified", "confidence", "importance", "categories", "metadata", "private", "pinned")


async def upload(memory: Memory, request: Request, settings: Settings) -> Response:
    """Receive the files of a multipart form, or the one file that is the body, and ingest them."""
    memory._handle.caller.require_writable()  # Fail before the upload is received.
    fields, chunks = request.query_params.multi_items(), stream_body(request, settings.max_upload_bytes)
    key = request.headers.get(codec.IDEMPOTENCY_HEADER)
    kind = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if kind != "multipart/form-data":
        options = _parse_options(fields)
        if not options.keys() & {"name", "source"}:
            raise InvalidInput("the body is the file itself, so give its name, as in ?name=notes.md, or send a form")
        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
            async for chunk in chunks:
                await to_thread.run_sync(file.write, chunk)
            file.seek(0)
            return await to_thread.run_sync(_ingest, memory, [(None, file)], options, key)
    try:
        form = await MultiPartParser(request.headers, chunks, max_files=_MAX_FILES).parse()
    except MultiPartException as error:
        raise InvalidInput(f"the form cannot be read: {error.message}") from None
    except (FormParserError, UnicodeError, LookupError):
        raise InvalidInput("the body is not valid multipart/form-data") from None
    try:
        fields += [(name, part) for name, part in form.multi_items() if isinstance(part, str)]
        parts = [(name, part) for name, part in form.multi_items() if isinstance(part, UploadFile)]
        if others := [name for name, _ in parts if name != "file"]:
            raise InvalidInput(f"unknown part {others[0]!r:.60}; send each file as 'file'")
        files = [(part.filename, part.file) for _, part in parts]
        return await to_thread.run_sync(_ingest, memory, files, _parse_options(fields), key)
    finally:
        await form.close()


def _parse_options(fields: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """Validate query parameters and form fields, and return them as keywords for `Memory.ingest`."""
    options: dict[str, Any] = {}
    for name, text in fields:
        if name in options:
            raise InvalidInput(f"{name!r:.60} is given twice")
        options[name] = _parse_json(name, text) if name in JSON_OPTIONS else text
    parsed = StreamOptions.from_json(options)
    return {name: getattr(parsed, name) for name in parsed.model_fields_set}


def _parse_json(name: str, text: str) -> Any:
    check_nesting(text.encode(errors="replace"))
    try:
        return json.loads(text)
    except ValueError:
        raise InvalidInput(f'{name} must be JSON, such as true, 0.5 or ["a"]') from None


def _hash(file: IO[bytes]) -> str:
    digest = hashlib.file_digest(cast(Any, file), "sha256").hexdigest()
    file.seek(0)
    return digest


def _ingest(
    memory: Memory, files: Sequence[tuple[str | None, IO[bytes]]], options: Mapping[str, Any], key: str | None
) -> Response:
    """Ingest `(name, stream)` pairs and return the report. A repeated idempotency `key` returns the first report."""
    if not files:
        raise InvalidInput("there is no file in this upload; send one as the part 'file'")
    if len(files) > 1 and options.keys() & {"name", "source"}:
        raise InvalidInput("name and source are for one file; upload the others separately")
    named = [(_parse_options([("name", name)] if name else []) | {**options}, file) for name, file in files]

    def ingest() -> Ingested:
        # A stream with only `read` keeps `Memory.ingest` from looking up the path of a temporary file.
        streams = [(given, cast(IO[bytes], SimpleNamespace(read=file.read))) for given, file in named]
        return Ingested([memory.ingest(stream, **given).files[0] for given, stream in streams])

    with collected_warnings() as warnings:
        if key is None:
            return json_response(codec.dumps(ingest()), warnings)
        identity = tuple((StreamOptions.of(**given), _hash(file)) for given, file in named)
        report = memory._handle.send(with_idempotency_key(key, Upload(files=identity).with_ingest(ingest)))
    # An erasure removes the file names from the saved reply, so they are filled in from this request.
    sources = (source_name(given.get("source") or given.get("name") or "stream") for given, _ in named)
    restored = [replace(file, source=file.source or name) for file, name in zip(report.files, sources, strict=True)]
    return json_response(codec.dumps(Ingested(restored)), warnings)
