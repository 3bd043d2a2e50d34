"""The tools as a Model Context Protocol server. docs/mcp.md describes it."""

from reverie.errors import MissingExtra

try:
    from mcp.server import ServerRequestContext  # noqa: F401 (only version 2 of the SDK has it)
except ImportError as error:
    raise MissingExtra.of("mcp", "The MCP server") from error

from reverie.mcp._server import build_server, serve_stdio

__all__ = ["build_server", "serve_stdio"]
