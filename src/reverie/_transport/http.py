"""Carries out requests on a server.

Gets one request to a server and its reply back, through lost connections, restarts and rate limits.

Halving a page that is too large for a server. Only pages: a caller's own batch is all or none.
"""

import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from time import sleep
from typing import Any, TypeVar, cast
from uuid import uuid4

import httpx2

from reverie._protocol.admin import WhoAmI
from reverie._protocol.base import Caller, Request
from reverie._protocol.ingest import Put
from reverie._protocol.transfer import IsStoreFile, Load
from reverie._protocol.wire import codec
from reverie._protocol.wire.codec import decode_error
from reverie._protocol.wire.routes import NAMES, NOT_SERVED, PREFIX, changes_store
from reverie._transport.handle import Handle
from reverie._types import forks
from reverie._types.urls import Address
from reverie._types.warnings import warn
from reverie.errors import (
    InvalidInput,
    OutcomeUnknown,
    PermissionDenied,
    RateLimited,
    ReverieError,
    StoreError,
    StoreUnavailable,
    TooLarge,
    Unauthenticated,
)

_CONNECT_SECONDS = 5.0
#: Below the 5 seconds after which uvicorn, by default, closes an idle connection.
_IDLE_SECONDS = 3.0
#: Before each new try. Together they outlast a balancer's move to another server.
_PAUSES = (0.05, 0.25, 1.0, 2.0)
#: What a proxy says when the server behind it is down or slow.
_GATEWAY_STATUSES = frozenset({502, 503, 504})


@dataclass
class _Missed(Exception):
    """One try that brought no result. `wait` is the number of seconds that a rate limit asks for."""

    failure: ReverieError
    may_be_done: bool
    wait: float = 0


class Courier:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._clients: dict[int, httpx2.Client] = {}
        self._opening = forks.Lock()
        self._closed = False

    def post(self, route: str, body: bytes, view: str | None, *, changes: bool) -> bytes:
        """Every try of a request that `changes` the store has one idempotency key, so it is done once at most."""
        headers = {codec.VIEW_HEADER: view} if view else {}
        if changes:
            headers[codec.IDEMPOTENCY_HEADER] = uuid4().hex
        pauses, patience, may_be_done = list(_PAUSES), self._address.timeout, False
        while True:
            try:
                return self._try(route, body, headers)
            except _Missed as missed:
                failure, wait = missed.failure, missed.wait
                may_be_done |= missed.may_be_done
            if isinstance(failure.__cause__, httpx2.TimeoutException):
                del pauses[:-1]  # It has waited long already.
            if wait and (patience := patience - wait) >= 0:
                sleep(wait)
            elif not wait and isinstance(failure, StoreUnavailable) and pauses:
                sleep(pauses.pop(0))
            elif changes and may_be_done and isinstance(failure, StoreUnavailable | Unauthenticated):
                raise OutcomeUnknown(f"{failure}; the change may or may not have been made") from failure
            else:
                raise failure

    def _try(self, route: str, body: bytes, headers: Mapping[str, str]) -> bytes:
        url = self._address.url
        try:
            reply = self._client().post(f"{url}{PREFIX}{route}", content=body, headers=headers)
        except httpx2.InvalidURL as error:
            raise InvalidInput(f"cannot use the server's URL: {error}") from None
        except httpx2.RequestError as error:
            failure = StoreUnavailable(f"no reply from {url}: {str(error) or type(error).__name__}")
            failure.__cause__ = error
            raise _Missed(failure, not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)) from None
        for message in codec.decode_warnings(reply.headers.get(codec.WARNINGS_HEADER)):
            warn(message)
        if reply.status_code == 200:
            return reply.content
        if (own := decode_error(reply.content)) is None:
            raise _Missed(self._foreign(reply), reply.status_code in _GATEWAY_STATUSES)
        raise _Missed(own, may_be_done=False, wait=_retry_after(reply) if isinstance(own, RateLimited) else 0)

    def _foreign(self, reply: httpx2.Response) -> ReverieError:
        """For a reply that is not Reverie's. Its body is not shown, since it may echo the key."""
        said = f"{self._address.url} answered {reply.status_code}"
        if reply.status_code == 413:
            return TooLarge(f"{said}: the request is too large for a proxy in front of the server")
        if reply.status_code in _GATEWAY_STATUSES or reply.status_code == 429:
            return StoreUnavailable(f"{said}: a proxy could not pass the request on")
        if reply.is_redirect:
            return StoreError(f"{said}, a redirect, which is never followed with a key; give the final URL")
        return StoreError(f"{said}, and not as a Reverie server would; check the URL")

    def _client(self) -> httpx2.Client:
        """One for each process, since a forked child that shared its parent's sockets would read its replies."""
        if self._closed:
            raise StoreError(f"the handle on {self._address.url} is closed")
        if (process := os.getpid()) not in self._clients:
            with self._opening:
                if process not in self._clients:
                    self._clients[process] = _connect(self._address)
        return self._clients[process]

    def close(self) -> None:
        self._closed = True
        if client := self._clients.get(os.getpid()):
            client.close()


def _connect(address: Address) -> httpx2.Client:
    limits = httpx2.Limits(max_connections=None, keepalive_expiry=_IDLE_SECONDS)
    # Loading the system's certificates takes longer than most calls, so plain HTTP gets a context that trusts none.
    verify = address.url.lower().startswith("https:") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx2.Client(
        headers={"Authorization": f"Bearer {address.key}", "Content-Type": "application/json"},
        timeout=httpx2.Timeout(address.timeout, connect=min(_CONNECT_SECONDS, address.timeout)),
        follow_redirects=False,
        limits=limits,
        verify=verify,
        # A transport of its own keeps HTTP_PROXY from taking the key off this machine.
        transport=httpx2.HTTPTransport(verify, limits=limits) if address.is_this_machine else None,
    )


def _retry_after(reply: httpx2.Response) -> float:
    seconds = reply.headers.get("Retry-After", "")
    return max(float(seconds), _PAUSES[0]) if seconds.isdecimal() else 0


#: The field that holds each one's items. Their results add up.
_ITEMS: dict[type[Request[Any]], str] = {Put: "passages", Load: "lines"}


def halves(request: Request[Any]) -> list[Request[Any]]:
    """Two requests that together do what this one does, or none."""
    if (field := _ITEMS.get(type(request))) is None or len(items := getattr(request, field)) < 2:
        return []
    middle = len(items) // 2
    return [request.model_copy(update={field: half}) for half in (items[:middle], items[middle:])]


R = TypeVar("R")


def connect(address: Address, caller: Caller, servers_own: Mapping[str, object]) -> Handle:
    """A handle that acts as the user that the caller names, or else as its key's. A bad key fails here."""
    if given := [name for name, value in servers_own.items() if value is not None]:
        raise InvalidInput(f"{' and '.join(given)} cannot be set by a client; the server at {address.url} has its own")
    remote = Remote(address)
    try:
        me = remote.execute(caller if "user" in caller.model_fields_set else None, WhoAmI())
    except BaseException:
        remote.close()
        raise
    return Handle(remote, caller.model_copy(update={"user": me.user, "read_only": me.read_only or caller.read_only}))


class Remote:
    def __init__(self, address: Address) -> None:
        self._url = address.url
        self._courier = Courier(address)

    def execute(self, caller: Caller | None, request: Request[R]) -> R:
        if caller and request.writes:
            caller.require_writable()
        if isinstance(request, IsStoreFile):
            return cast(R, False)
        if reason := NOT_SERVED.get(type(request)):
            raise PermissionDenied(f"this cannot be done over HTTP: {reason}")
        try:
            return self._send(caller, request)
        except TooLarge:
            if not (parts := halves(request)):
                raise
        first, second = (self.execute(caller, part) for part in parts)
        return cast(R, first + second)

    def _send(self, caller: Caller | None, request: Request[R]) -> R:
        cls, view = type(request), codec.encode_view(caller) if caller else None
        reply = self._courier.post(NAMES[cls], codec.encode_request(request), view, changes=changes_store(cls))
        try:
            return codec.decode_result(cls, reply)
        except (ValueError, TypeError) as error:
            advice = "check the URL, and that both run the same release"
            raise StoreError(f"{self._url} did not answer as a Reverie server would; {advice}") from error

    def close(self) -> None:
        self._courier.close()

    def __str__(self) -> str:
        return self._url
