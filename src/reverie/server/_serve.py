"""Running the app with uvicorn: the listening socket, logging and shutdown."""

import logging
import signal
import socket
import threading

import uvicorn
from starlette.types import ASGIApp

from reverie import InvalidInput
from reverie.server._middleware import describe_failure, log

_LOOPBACK = "127.0.0.1"
#: Longer than the minute after which most load balancers drop an idle connection, so that they close it first.
_KEEP_ALIVE_SECONDS = 75


def listen(host: str = _LOOPBACK, port: int = 0) -> tuple[socket.socket, str]:
    """Return a socket that listens on `host` and `port`, and its URL. Port 0 picks a free port."""
    family, url_host = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        if not host.strip():  # A blank host would listen on every interface.
            raise OSError("the address is blank")
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        raise InvalidInput(
            f"cannot listen on {host!r}, port {port}: {error}; choose another --host or --port"
        ) from error
    # Connections inherit this. Without it, each reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{url_host}:{listener.getsockname()[1]}"


class _RedactingFormatter(logging.Formatter):
    """A log formatter that reduces other libraries' messages to where they came from, as they may quote a request."""

    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info[1] if record.exc_info else None
        if record.name == log.name:
            message = record.getMessage()
        elif error:
            message = f"{record.name}: {describe_failure(error)}"
        elif record.name == "py.warnings":  # Keep only the warning's location and class.
            message = ": ".join(record.getMessage().split(": ", 2)[:2])
        elif record.name.startswith("uvicorn"):  # Without their arguments, its messages are fixed texts.
            message = f"{record.name}: {record.msg}"
        else:
            message = f"{record.name}:{record.lineno} reported a problem"
        return f"{self.formatTime(record)} {record.levelname} {message}"


def log_to_stderr(*, requests: bool = True) -> None:
    """Replace the whole process's logging with a log on standard error, with a line for each request if `requests`."""
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO if requests else logging.WARNING)


def serve(app: ASGIApp, listener: socket.socket, *, grace_seconds: int = 30) -> None:
    """Serve `app` on `listener` until SIGTERM or SIGINT, then wait up to `grace_seconds` for open requests."""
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
