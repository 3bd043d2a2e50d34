"""`POST /v1/ingest`: files from a client's own bytes. A file's name is only ever a label."""

import hashlib
import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any, cast

from anyio import to_thread
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response

from reverie import Ingested, Memory
from reverie._client.ingest.paths import source_name
from reverie._protocol.ingest import StreamOptions, Upload
from reverie._protocol.wire import codec
from reverie._types.warnings import collected_warnings
from reverie.errors import InvalidInput
from reverie.server import _routes
from reverie.server._routes import json_response, once
from reverie.server._settings import Settings

MAX_FILES = 100
#: A larger upload waits in a temporary file that has no name.
_IN_MEMORY_BYTES = 1_000_000


#: These are taken as they stand. Any other option's value is JSON.
TEXTS = frozenset(StreamOptions.model_fields) - {
    *("verified", "confidence", "importance", "categories", "metadata", "private", "pinned")
}


class _Nameless:
    """`ingest` looks at the path of a stream that has one."""

    def __init__(self, file: IO[bytes]) -> None:
        self.read = file.read


def _options(fields: Sequence[tuple[str, str]]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name, text in fields:
        if name in given:
            raise InvalidInput(f"{name!r:.60} is given twice")
        given[name] = text if name in TEXTS or name not in StreamOptions.model_fields else _value(name, text)
    upload = StreamOptions.from_json(given)
    return {name: getattr(upload, name) for name in upload.model_fields_set}


def _value(name: str, text: str) -> Any:
    _routes.check_nesting(text.encode(errors="replace"))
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
    if not files:
        raise InvalidInput("there is no file in this upload; send one as the part 'file'")
    if len(files) > 1 and options.keys() & {"name", "source"}:
        raise InvalidInput("name and source are for one file; upload the others separately")
    named = [(_options([("name", name)] if name else []) | {**options}, file) for name, file in files]

    def ingest() -> Ingested:
        return Ingested([memory.ingest(cast(IO[bytes], _Nameless(file)), **own).files[0] for own, file in named])

    with collected_warnings() as warnings:
        if key is None:
            return json_response(codec.dumps(ingest()), warnings)
        identity = tuple((StreamOptions.of(**own), _hash(file)) for own, file in named)
        report = memory._handle.send(once(key, Upload(files=identity).carried_out_by(ingest)))
    # An erasure takes the names out of a kept reply. The retry has brought them again.
    sources = (source_name(own.get("source") or own.get("name") or "stream") for own, _ in named)
    report = Ingested(
        [replace(file, source=file.source or own) for file, own in zip(report.files, sources, strict=True)]
    )
    return json_response(codec.dumps(report), warnings)


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except MultiPartException as error:
        raise InvalidInput(f"the form cannot be read: {error.message}") from None
    except (FormParserError, UnicodeError, LookupError):
        raise InvalidInput("the body is not valid multipart/form-data") from None


async def upload(memory: Memory, request: Request, settings: Settings) -> Response:
    memory._handle.caller.require_writable()  # Before a file is taken in for nothing.
    fields, chunks = request.query_params.multi_items(), _routes.chunks(request, settings.max_upload_bytes)
    key = request.headers.get(codec.IDEMPOTENCY_HEADER)
    kind = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if kind != "multipart/form-data":
        options = _options(fields)
        if not options.keys() & {"name", "source"}:
            raise InvalidInput("the body is the file itself, so give its name, as in ?name=notes.md, or send a form")
        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
            async for chunk in chunks:
                await to_thread.run_sync(file.write, chunk)
            file.seek(0)
            return await to_thread.run_sync(_ingest, memory, [(None, file)], options, key)
    with _parsing():
        form = await MultiPartParser(request.headers, chunks, max_files=MAX_FILES).parse()
    try:
        fields += [(name, part) for name, part in form.multi_items() if isinstance(part, str)]
        parts = [(name, part) for name, part in form.multi_items() if isinstance(part, UploadFile)]
        if others := [name for name, _ in parts if name != "file"]:
            raise InvalidInput(f"unknown part {others[0]!r:.60}; send each file as 'file'")
        files = [(part.filename, part.file) for _, part in parts]
        return await to_thread.run_sync(_ingest, memory, files, _options(fields), key)
    finally:
        await form.close()
