"""`POST /v1/ROUTE`: one request from its JSON to its result's.

Reading a request's body, within the limits on its size and nesting.

Results and errors as HTTP responses.
"""

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any

import numpy as np
from anyio import to_thread
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from reverie import Memory
from reverie._protocol import base
from reverie._protocol.base import Once
from reverie._protocol.wire import codec, routes
from reverie._types.warnings import collected_warnings
from reverie.errors import InvalidInput, ReverieError, TooLarge, Unauthenticated
from reverie.server._settings import MAX_DEPTH, Settings

_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


async def chunks(request: Request, limit: int) -> AsyncGenerator[bytes, None]:
    """A declared length is refused before anything is read, and any other as soon as it passes the limit."""
    refusal = TooLarge(f"the body is larger than this server's limit of {limit:,} bytes; send less at a time")
    if int(request.headers.get("Content-Length", 0)) > limit:
        raise refusal
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise InvalidInput("the body must not be compressed")
    size = 0
    try:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > limit:
                raise refusal
            yield chunk
    except ClientDisconnect:
        raise InvalidInput("the connection closed before the body was complete") from None


async def read(request: Request, limit: int) -> bytes:
    return b"".join([chunk async for chunk in chunks(request, limit)])


def check_nesting(body: bytes) -> None:
    """Counts brackets outside strings, so that a parser never has to recurse to find out."""
    if b"\0" in body:  # Python's parser would take it for UTF-16, in which the count would be wrong.
        raise InvalidInput("the body is not valid JSON in UTF-8")
    if body.count(b"[") + body.count(b"{") <= MAX_DEPTH:
        return
    outside = b"".join(body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    steps = np.frombuffer(outside.translate(_STEPS, _NOT_BRACKETS), np.int8)
    if steps.cumsum(dtype=np.int32).max(initial=0) > MAX_DEPTH:
        raise InvalidInput(f"the body is nested more than {MAX_DEPTH} levels deep")


JSON = "application/json"
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def json_response(body: bytes, warnings: Sequence[str] = ()) -> Response:
    headers = {codec.WARNINGS_HEADER: codec.encode_warnings([*warnings])} if warnings else {}
    return Response(body, headers=_HEADERS | headers, media_type=JSON)


def refusal(error: ReverieError, status: int | None = None, headers: Mapping[str, str] | None = None) -> Response:
    own = {"WWW-Authenticate": "Bearer"} if isinstance(error, Unauthenticated) else {}
    if error.retryable:
        own["Retry-After"] = str(getattr(error, "retry_after", 1))
    return Response(
        codec.encode_error(error), status or codec.status_of(error), {**_HEADERS, **own, **(headers or {})}, JSON
    )


def once(key: str, request: base.Request[Any]) -> Once:
    try:
        return Once.of(key=key, request=request)
    except InvalidInput as error:
        raise InvalidInput(f"the {codec.IDEMPOTENCY_HEADER} header: {error}") from None


async def carry_out(cls: type[base.Request[Any]], memory: Memory, request: Request, settings: Settings) -> Response:
    body = await read(request, settings.max_body_bytes)
    key = request.headers.get(codec.IDEMPOTENCY_HEADER)

    def work() -> Response:
        check_nesting(body)
        asked = codec.decode_request(cls, body)
        if key is not None and routes.changes_store(cls):
            asked = once(key, asked)
        with collected_warnings() as warnings:
            result = memory._handle.send(asked)
        return json_response(codec.encode_result(cls, result), warnings)

    return await to_thread.run_sync(work)
