"""The public API over HTTP. docs/server.md describes it."""

from reverie import MissingExtra

try:
    import fastapi  # noqa: F401
    import prometheus_client  # noqa: F401
    import uvicorn  # noqa: F401
except ImportError as error:
    raise MissingExtra.of("server", "The server") from error

from reverie.server._app import create_app
from reverie.server._serve import listen, log_to_stderr, serve
from reverie.server._settings import Settings

__all__ = ["Settings", "create_app", "listen", "log_to_stderr", "serve"]
