"""Reading request bodies within the server's limits, and building JSON responses."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any

import numpy as np
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from reverie import InvalidInput, ReverieError, TooLarge, Unauthenticated
from reverie._protocol import base
from reverie._protocol.wire import codec
from reverie.server._settings import MAX_DEPTH

JSON = "application/json"
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
#: Turns an opening bracket into 1 and a closing one into -1, as signed bytes.
_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


async def stream_body(request: Request, limit: int) -> AsyncGenerator[bytes, None]:
    """Yield the body's chunks. Raise `TooLarge` as soon as its declared or actual size exceeds `limit` bytes."""
    too_large = TooLarge(f"the body is larger than this server's limit of {limit:,} bytes; send less at a time")
    if int(request.headers.get("Content-Length", 0)) > limit:
        raise too_large
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise InvalidInput("the body must not be compressed")
    size = 0
    try:
        async for chunk in request.stream():
            if (size := size + len(chunk)) > limit:
                raise too_large
            yield chunk
    except ClientDisconnect:
        raise InvalidInput("the connection closed before the body was complete") from None


async def read_body(request: Request, limit: int) -> bytes:
    return b"".join([chunk async for chunk in stream_body(request, limit)])


def check_nesting(body: bytes) -> None:
    """Refuse JSON that is nested too deeply. Brackets outside strings are counted, so no parser has to recurse."""
    if b"\0" in body:  # Python's parser would take it for UTF-16, in which the count would be wrong.
        raise InvalidInput("the body is not valid JSON in UTF-8")
    if body.count(b"[") + body.count(b"{") <= MAX_DEPTH:
        return
    outside = b"".join(body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    steps = np.frombuffer(outside.translate(_DEPTH_CHANGES, _NOT_BRACKETS), np.int8)
    if steps.cumsum(dtype=np.int32).max(initial=0) > MAX_DEPTH:
        raise InvalidInput(f"the body is nested more than {MAX_DEPTH} levels deep")


def json_response(body: bytes, warnings: Sequence[str] = ()) -> Response:
    headers = {codec.WARNINGS_HEADER: codec.encode_warnings([*warnings])} if warnings else {}
    return Response(body, headers=_HEADERS | headers, media_type=JSON)


def error_response(
    error: ReverieError, status: int | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    extra = {"WWW-Authenticate": "Bearer"} if isinstance(error, Unauthenticated) else {}
    if error.retryable:
        extra["Retry-After"] = str(getattr(error, "retry_after", 1))
    return Response(
        codec.encode_error(error), status or codec.status_of(error), {**_HEADERS, **extra, **(headers or {})}, JSON
    )


def with_idempotency_key(key: str, request: base.Request[Any]) -> base.Idempotent:
    """Wrap `request` so that a repeat with the same `key` returns the first result and writes nothing."""
    try:
        return base.Idempotent.of(key=key, request=request)
    except InvalidInput as error:
        raise InvalidInput(f"the {codec.IDEMPOTENCY_HEADER} header: {error}") from None
