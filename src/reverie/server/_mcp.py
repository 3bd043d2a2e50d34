"""`POST /mcp`: the tools over streamable HTTP, for the key's user. Each request stands alone."""

from typing import Any, TypeVar, cast

from anyio import to_thread
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from reverie import Memory
from reverie._protocol import base
from reverie._transport.handle import Handle, Transport
from reverie.server._middleware import Admission, public
from reverie.server._routes import check_nesting, read
from reverie.server._settings import Settings

R = TypeVar("R")


class _Screened:
    """A tool puts an error into its reply, so the error never reaches the gate that would log and reword it."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def execute(self, caller: base.Caller, request: base.Request[R]) -> R:
        try:
            return self._transport.execute(caller, request)
        except Exception as error:  # noqa: BLE001 (it is raised again, as a client may see it)
            raise public(error) from None

    def close(self) -> None:
        """The store is not the app's to close."""


def _memory_for(context: Any) -> Memory:
    return cast(Memory, context.request.state.memory)


class ToolCalls:
    def __init__(self, admission: Admission, settings: Settings) -> None:
        self._admission, self._limit = admission, settings.max_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        request.state.memory = memory = await self._admission.admit(request)
        memory._handle = Handle(_Screened(memory._handle.transport), memory._handle.caller)
        body = await read(request, self._limit)
        await to_thread.run_sync(check_nesting, body)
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
