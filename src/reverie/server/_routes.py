"""`POST /v1/ROUTE`: one request from its JSON to its result's."""

from typing import Any

from anyio import to_thread
from starlette.requests import Request
from starlette.responses import Response

from reverie import Memory
from reverie._protocol import base
from reverie._protocol.once import Once
from reverie._protocol.wire import codec, routes
from reverie._types.warnings import collected_warnings
from reverie.errors import InvalidInput
from reverie.server import bodies, replies
from reverie.server._settings import Settings


def once(key: str, request: base.Request[Any]) -> Once:
    try:
        return Once.of(key=key, request=request)
    except InvalidInput as error:
        raise InvalidInput(f"the {codec.IDEMPOTENCY_HEADER} header: {error}") from None


async def carry_out(cls: type[base.Request[Any]], memory: Memory, request: Request, settings: Settings) -> Response:
    body = await bodies.read(request, settings.max_body_bytes)
    key = request.headers.get(codec.IDEMPOTENCY_HEADER)

    def work() -> Response:
        bodies.check_nesting(body)
        asked = codec.decode_request(cls, body)
        if key is not None and routes.changes_store(cls):
            asked = once(key, asked)
        with collected_warnings() as warnings:
            result = memory._handle.send(asked)
        return replies.result(codec.encode_result(cls, result), warnings)

    return await to_thread.run_sync(work)
