"""What every request passes through: the Host and Origin checks, one shape for errors, the log and the metrics.

Who is asking, and whether they have asked too often.
"""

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

from reverie import Memory
from reverie._protocol.base import OMITTED, Caller, View
from reverie._protocol.wire import codec
from reverie._transport.handle import Handle
from reverie._types.validation import MAX_NAME
from reverie.errors import PermissionDenied, RateLimited, ReverieError, StoreError, Unauthenticated
from reverie.server import _routes
from reverie.server._settings import BURST_SECONDS, Settings

log = logging.getLogger("reverie.server")

_HOST = re.compile(r"(?:\[(?P<six>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d+)?")
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _check_sender(headers: Headers, settings: Settings) -> None:
    """Another site can point its own name at this server, but cannot make a browser call that name an address."""
    host = headers.get("Host", "").lower()
    name = (found["six"] or found["name"]) if (found := _HOST.fullmatch(host)) else ""
    if name not in ("localhost", *settings.hosts) and not _is_address(name):
        raise PermissionDenied("this server does not answer to that Host; name it with --allow-host")
    origin = headers.get("Origin")
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}", *settings.origins):
        raise PermissionDenied("pages of that Origin may not call this server; name it with --allow-origin")


def where(error: BaseException) -> str:
    """The class, database code and call stack of an error and its causes. A message may quote a memory."""
    code = getattr(error, "sqlstate", None) or getattr(error, "sqlite_errorname", "")
    frames = traceback.extract_tb(error.__traceback__)[::-1]
    stack = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    cause = f"{where(error.__cause__)}; which caused " if error.__cause__ else ""
    return f"{cause}{type(error).__name__}{code and f' ({code})'} at {stack}"


class Gate:
    """Labels and log lines hold only what the server chose: a route's own name, a status, a code and a key's id."""

    def __init__(self, app: ASGIApp, settings: Settings, registry: CollectorRegistry, paths: frozenset[str]) -> None:
        self._app, self._settings, self._paths = app, settings, paths
        self._count = Counter("reverie_requests", "Requests answered.", ["route", "status"], registry=registry)
        self._seconds = Histogram(
            "reverie_request_seconds", "Time to answer.", ["route"], buckets=_SECONDS, registry=registry
        )
        self._active = Gauge("reverie_requests_in_flight", "Requests under way.", registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        route = scope["path"] if scope["path"] in self._paths else "other"
        state = scope.setdefault("state", {})
        started, status = time.perf_counter(), 0

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            with self._active.track_inprogress():
                _check_sender(Headers(scope=scope), self._settings)
                await self._app(scope, receive, noting)
        except Exception as error:  # noqa: BLE001 (it is logged here, since uvicorn would log its message)
            refusal = _routes.refusal(public(error))
            if not status:
                await refusal(scope, receive, noting)
        finally:
            seconds = time.perf_counter() - started
            self._count.labels(route, status).inc()
            self._seconds.labels(route).observe(seconds)
            log.info("%s %d %.0f ms key=%s", route, status, seconds * 1000, state.get("key", "-"))
        return None


def public(error: Exception) -> ReverieError:
    """What a client is told. A store's own errors name its file or its database's address."""
    if isinstance(error, ReverieError) and (not isinstance(error, StoreError) or error.code == "rate_limited"):
        return error
    log.error("%s", where(error))
    if isinstance(error, StoreError):
        return type(error)(f"{(type(error).__doc__ or '').strip()} 'reverie doctor' on the server says more.")
    return ReverieError("the server failed unexpectedly; its log says where")


class _Throttled(RateLimited):
    retry_after: int


class Throttle:
    """A token bucket for each key. It is used only from the event loop, so it needs no lock."""

    def __init__(self, rate: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate, self._clock = rate, clock
        self._capacity = max(rate * BURST_SECONDS, 1)
        self._buckets: dict[str, tuple[float, float]] = {}

    def take(self, key: str) -> None:
        if not self._rate:
            return
        now = self._clock()
        left, then = self._buckets.get(key, (self._capacity, now))
        left = min(left + (now - then) * self._rate, self._capacity)
        if left < 1:
            wait = math.ceil((1 - left) / self._rate)
            error = _Throttled(f"this key may make {self._rate:g} requests a second; try again in {wait} s")
            error.retry_after = wait
            raise error
        self._buckets[key] = left - 1, now


class Admission:
    def __init__(self, memory: Memory, settings: Settings) -> None:
        self._memory, self._authenticate = memory, settings.authenticate
        self._throttle, self._llm_for_readers = Throttle(settings.rate), settings.llm_for_readers

    async def admit(self, request: Request) -> Memory:
        """A handle that reaches as far as the request's key and view allow. The body is not read."""
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise Unauthenticated("this needs an API key, sent as 'Authorization: Bearer KEY'; see 'reverie keys'")
        key, holder = await to_thread.run_sync(self._holder, token)
        request.state.key = key or "-"
        self._throttle.take(key or f"/{holder.user}")
        view = self._memory.view()
        view._handle = Handle(view._handle.transport, codec.decode_view(request.headers.get(codec.VIEW_HEADER), holder))
        return view

    def _holder(self, token: str) -> tuple[str | None, Caller]:
        """The id of the stored key, if it is one, and its holder."""
        own = self._memory._handle.caller
        if self._authenticate and (user := self._authenticate(token)) is not None:
            return None, own.narrowed(View.of(user=user))
        is_possible = own.owns_store and len(token) <= MAX_NAME and token.isprintable()
        if not is_possible or (key := self._memory.access.keys.verify(token)) is None:
            raise Unauthenticated("this API key is not known, or was revoked")
        holder = own.narrowed(View.of(user=key.user, read_only=key.read_only or OMITTED))
        return key.id, holder.model_copy(update={"uses_llm": self._llm_for_readers or not key.read_only})
