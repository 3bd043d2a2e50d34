"""What every request passes through: Host and Origin checks, authentication, rate limits, logs and metrics."""

import ipaddress
import logging
import math
import re
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from anyio import to_thread
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reverie import Memory, PermissionDenied, RateLimited, ReverieError, StoreError, Unauthenticated
from reverie._protocol.base import OMITTED, Caller, View
from reverie._protocol.wire import codec
from reverie._transport.handle import Handle
from reverie._types.validation import MAX_NAME
from reverie.server._http import error_response
from reverie.server._settings import BURST_SECONDS, Settings

log = logging.getLogger("reverie.server")

_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d+)?")
_DURATION_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class RequestMiddleware:
    """ASGI middleware that checks Host and Origin, turns errors into responses, and records logs and metrics.

    Only a known path, a status and a key's id are recorded, never text that the client chose.
    """

    def __init__(self, app: ASGIApp, settings: Settings, registry: CollectorRegistry, paths: frozenset[str]) -> None:
        self._app, self._settings, self._paths = app, settings, paths
        self._count = Counter("reverie_requests", "Requests answered.", ["route", "status"], registry=registry)
        self._seconds = Histogram(
            "reverie_request_seconds", "Time to answer.", ["route"], buckets=_DURATION_BUCKETS, registry=registry
        )
        self._active = Gauge("reverie_requests_in_flight", "Requests under way.", registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        route = scope["path"] if scope["path"] in self._paths else "other"
        state = scope.setdefault("state", {})
        started, status = time.perf_counter(), 0

        async def send_and_note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            with self._active.track_inprogress():
                _check_host_and_origin(Headers(scope=scope), self._settings)
                await self._app(scope, receive, send_and_note_status)
        except Exception as error:  # noqa: BLE001 (it is logged here, since uvicorn would log its message)
            response = error_response(client_error(error))
            if not status:
                await response(scope, receive, send_and_note_status)
        finally:
            seconds = time.perf_counter() - started
            self._count.labels(route, status).inc()
            self._seconds.labels(route).observe(seconds)
            log.info("%s %d %.0f ms key=%s", route, status, seconds * 1000, state.get("key", "-"))


def _is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _check_host_and_origin(headers: Headers, settings: Settings) -> None:
    """Refuse a request whose Host or Origin is not allowed.

    This stops DNS rebinding. That attack needs a host name, so any IP address is allowed as a Host.
    """
    host = headers.get("Host", "").lower()
    name = (found["ipv6"] or found["name"]) if (found := _HOST.fullmatch(host)) else ""
    if name not in ("localhost", *settings.hosts) and not _is_ip_address(name):
        raise PermissionDenied("this server does not answer to that Host; name it with --allow-host")
    origin = headers.get("Origin")
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}", *settings.origins):
        raise PermissionDenied("pages of that Origin may not call this server; name it with --allow-origin")


def describe_failure(error: BaseException) -> str:
    """Return the class, database code and stack of `error` and its causes, but no message: it may quote a memory."""
    code = getattr(error, "sqlstate", None) or getattr(error, "sqlite_errorname", "")
    frames = traceback.extract_tb(error.__traceback__)[::-1]
    stack = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    cause = f"{describe_failure(error.__cause__)}; which caused " if error.__cause__ else ""
    return f"{cause}{type(error).__name__}{code and f' ({code})'} at {stack}"


def client_error(error: Exception) -> ReverieError:
    """Return a version of `error` that is safe to show a client. Store errors and bugs are logged and reworded."""
    if isinstance(error, ReverieError) and (not isinstance(error, StoreError) or error.code == "rate_limited"):
        return error
    log.error("%s", describe_failure(error))
    if isinstance(error, StoreError):
        return type(error)(f"{(type(error).__doc__ or '').strip()} 'reverie doctor' on the server says more.")
    return ReverieError("the server failed unexpectedly; its log says where")


class _Throttled(RateLimited):
    retry_after: int


class Throttle:
    """A rate limiter with a token bucket for each key. It is used only from the event loop, so it needs no lock."""

    def __init__(self, rate: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate, self._clock = rate, clock
        self._capacity = max(rate * BURST_SECONDS, 1)
        self._buckets: dict[str, tuple[float, float]] = {}

    def take(self, key: str) -> None:
        """Count one request for `key`, or raise `RateLimited`."""
        if not self._rate:
            return
        now = self._clock()
        tokens, updated = self._buckets.get(key, (self._capacity, now))
        tokens = min(tokens + (now - updated) * self._rate, self._capacity)
        if tokens < 1:
            wait = math.ceil((1 - tokens) / self._rate)
            error = _Throttled(f"this key may make {self._rate:g} requests a second; try again in {wait} s")
            error.retry_after = wait
            raise error
        self._buckets[key] = tokens - 1, now


class Authenticator:
    """Checks the bearer token and the rate limit of each request."""

    def __init__(self, memory: Memory, settings: Settings) -> None:
        self._memory, self._user_for_token = memory, settings.authenticate
        self._throttle, self._llm_for_readers = Throttle(settings.rate), settings.llm_for_readers

    async def authenticate(self, request: Request) -> Memory:
        """Return a handle that is limited to the request's key and view header. The body is not read."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise Unauthenticated("this needs an API key, sent as 'Authorization: Bearer KEY'; see 'reverie keys'")
        key, caller = await to_thread.run_sync(self._identify, token)
        request.state.key = key or "-"
        self._throttle.take(key or f"/{caller.user}")
        view = self._memory.view()
        view._handle = Handle(view._handle.transport, codec.decode_view(request.headers.get(codec.VIEW_HEADER), caller))
        return view

    def _identify(self, token: str) -> tuple[str | None, Caller]:
        """Return (API key id, caller) for a bearer `token`. The id is None if `Settings.authenticate` accepted it."""
        server = self._memory._handle.caller
        if self._user_for_token and (user := self._user_for_token(token)) is not None:
            return None, server.narrowed(View.of(user=user))
        may_be_stored_key = server.owns_store and len(token) <= MAX_NAME and token.isprintable()
        if not may_be_stored_key or (key := self._memory.access.keys.verify(token)) is None:
            raise Unauthenticated("this API key is not known, or was revoked")
        caller = server.narrowed(View.of(user=key.user, read_only=key.read_only or OMITTED))
        return key.id, caller.model_copy(update={"uses_llm": self._llm_for_readers or not key.read_only})
