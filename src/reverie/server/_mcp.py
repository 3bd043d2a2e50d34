"""`POST /mcp`: the tools over stateless streamable HTTP, acting as the API key's user."""

from typing import Any, TypeVar

from anyio import to_thread
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from reverie import Memory
from reverie._protocol import base
from reverie._transport.handle import Handle, Transport
from reverie.server._http import check_nesting, read_body
from reverie.server._middleware import Authenticator, client_error
from reverie.server._settings import Settings

R = TypeVar("R")


class _SafeErrorTransport:
    """A transport that removes internal details from errors before the tools copy them into their replies."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def execute(self, caller: base.Caller, request: base.Request[R]) -> R:
        try:
            return self._transport.execute(caller, request)
        except Exception as error:  # noqa: BLE001 (raised again, in a form that a client may see)
            raise client_error(error) from None

    def close(self) -> None:
        """Do nothing: the app does not own the store."""


class MCPEndpoint:
    """An ASGI app that authenticates a request, checks its body's limits, and hands it to the MCP SDK."""

    def __init__(self, authenticator: Authenticator, settings: Settings) -> None:
        self._authenticator, self._limit = authenticator, settings.max_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        memory = await self._authenticator.authenticate(request)
        memory._handle = Handle(_SafeErrorTransport(memory._handle.transport), memory._handle.caller)
        body = await read_body(request, self._limit)
        await to_thread.run_sync(check_nesting, body)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay_body() -> Message:
            return unread.pop() if unread else await receive()

        manager = await to_thread.run_sync(self._session_manager, memory)
        async with manager.run():
            await manager.handle_request(scope, replay_body, send)

    def _session_manager(self, memory: Memory) -> Any:
        """Return a new manager for one request, so that the app needs no lifespan and can be mounted in another."""
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager  # It takes a second to import.

        from reverie.mcp import build_server

        server = build_server(lambda _: memory)
        return StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=self._limit
        )
