"""Reading a request's body, within the limits on its size and nesting."""

from collections.abc import AsyncGenerator

import numpy as np
from starlette.requests import ClientDisconnect, Request

from reverie.errors import InvalidInput, TooLarge
from reverie.server._settings import MAX_DEPTH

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
