"""Serving one client over standard input and output."""

import os
from collections.abc import Callable
from typing import Any, TextIO, Unpack

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server

from reverie import Memory
from reverie._protocol.options import ToolOptions
from reverie.mcp._server import build_server


def serve_stdio(open_memory: Callable[[], Memory], **options: Unpack[ToolOptions]) -> None:
    """Serve until the input ends. From here to the end of the process, all that is printed goes to standard error."""
    server = build_server(lambda _: memory, **options)
    # The SDK diverts descriptor 1 only while it serves, which misses a print as the store opens or a flush at exit.
    with os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n") as wire:
        os.dup2(2, 1)
        with open_memory() as memory:
            anyio.run(_serve, server, wire)


async def _serve(server: Server[Any], wire: TextIO) -> None:
    async with stdio_server(stdout=anyio.wrap_file(wire)) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
