"""Running an app on a socket until the process is told to stop."""

import logging
import signal
import socket
import threading

import uvicorn
from starlette.types import ASGIApp

from reverie.errors import InvalidInput
from reverie.server._middleware import log, where

LOOPBACK = "127.0.0.1"
#: Longer than the minute after which most load balancers drop an idle connection, so that they close it first.
_KEEP_ALIVE_SECONDS = 75


def listen(host: str = LOOPBACK, port: int = 0) -> tuple[socket.socket, str]:
    """A socket that already takes connections, and its URL. Port 0 is any free one."""
    is_six = ":" in host
    try:
        if not host.strip():  # To a socket, that means every interface.
            raise OSError("the address is blank")
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if is_six else socket.AF_INET, backlog=2048
        )
    except (OSError, OverflowError, TypeError) as error:
        raise InvalidInput(
            f"cannot listen on {host!r}, port {port}: {error}; choose another --host or --port"
        ) from error
    # Connections inherit this. Without it, each reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{f'[{host}]' if is_six else host}:{listener.getsockname()[1]}"


class _Discreet(logging.Formatter):
    """Other libraries' messages may quote a request, so only their source is kept."""

    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info[1] if record.exc_info else None
        if record.name == log.name:
            message = record.getMessage()
        elif error:
            message = f"{record.name}: {where(error)}"
        elif record.name == "py.warnings":  # Where it was raised, and its class.
            message = ": ".join(record.getMessage().split(": ", 2)[:2])
        elif record.name.startswith("uvicorn"):  # Its messages are fixed texts, once their arguments are left out.
            message = f"{record.name}: {record.msg}"
        else:
            message = f"{record.name}:{record.lineno} reported a problem"
        return f"{self.formatTime(record)} {record.levelname} {message}"


def log_to_stderr(*, requests: bool = True) -> None:
    """Set up the process's logging, for a program that is nothing but this server."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Discreet())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO if requests else logging.WARNING)


def serve(app: ASGIApp, listener: socket.socket, *, grace_seconds: int = 30) -> None:
    """Serve until SIGTERM or SIGINT. Then take no more connections, finish what is under way, and return."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=grace_seconds,
    )
    server = uvicorn.Server(config)
    # Uvicorn raises the signal again once it has stopped, which would end the process before the store is closed.
    stops = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {stop: signal.signal(stop, lambda *_: setattr(server, "should_exit", True)) for stop in stops}
    try:
        with listener:
            server.run([listener])
    finally:
        for stop, handler in previous.items():
            signal.signal(stop, handler)
