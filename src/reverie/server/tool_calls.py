"""`POST /mcp`: the tools over streamable HTTP, for the key's user. Each request stands alone."""

from typing import Any, cast

from anyio import to_thread
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from reverie import Memory
from reverie.server import bodies
from reverie.server.admitting import Admission
from reverie.server.settings import Settings


def _memory_for(context: Any) -> Memory:
    return cast(Memory, context.request.state.memory)


class ToolCalls:
    def __init__(self, admission: Admission, settings: Settings) -> None:
        self._admission, self._limit = admission, settings.max_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        request.state.memory = await self._admission.admit(request)
        body = await bodies.read(request, self._limit)
        await to_thread.run_sync(bodies.check_nesting, body)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        sessions = await to_thread.run_sync(self._sessions)
        async with sessions.run():
            await sessions.handle_request(scope, again, send)

    def _sessions(self) -> Any:
        """One for each request, so that the app needs no lifespan and can be mounted in another."""
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager  # It takes a second to import.

        from reverie.mcp import build_server

        server = build_server(_memory_for)
        return StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=self._limit
        )
