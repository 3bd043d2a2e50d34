"""The transport that sends requests to a Reverie server, with retries for outages and rate limits."""

import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from time import sleep
from typing import Any, cast
from uuid import uuid4

import httpx2

from reverie import errors
from reverie._protocol.admin import IsStoreFile, WhoAmI
from reverie._protocol.base import Caller, R, Request
from reverie._protocol.ingest import Put
from reverie._protocol.transfer import Load
from reverie._protocol.wire import codec
from reverie._protocol.wire.routes import NAMES, NOT_SERVED, PREFIX, changes_store
from reverie._transport.handle import Handle
from reverie._types import forks
from reverie._types.urls import Address
from reverie._types.warnings import warn

_CONNECT_SECONDS = 5.0
#: Below the 5 seconds after which uvicorn, by default, closes an idle connection.
_IDLE_SECONDS = 3.0
#: The pause before each retry. Together they outlast a load balancer's switch to another server.
_RETRY_SECONDS = (0.05, 0.25, 1.0, 2.0)
#: What a proxy says when the server behind it is down or slow.
_GATEWAY_STATUSES = frozenset({502, 503, 504})
#: Requests that can be split when they are too large, with the field that holds their items. Their results add up.
#: A caller's own batch is not here, since it is stored all or none.
_ITEMS: dict[type[Request[Any]], str] = {Put: "passages", Load: "lines"}


def connect(address: Address, caller: Caller, server_options: Mapping[str, object]) -> Handle:
    """Connect to a server and return a handle. It acts as the user in `caller`, if set, or else as the API key's user.

    A bad key fails here. So does any value in `server_options` other than None, since only the server can set those.
    """
    if given := [name for name, value in server_options.items() if value is not None]:
        names = " and ".join(given)
        raise errors.InvalidInput(f"{names} cannot be set by a client; the server at {address.url} has its own")
    remote = HttpTransport(address)
    try:
        me = remote.execute(caller if "user" in caller.model_fields_set else None, WhoAmI())
    except BaseException:
        remote.close()
        raise
    return Handle(remote, caller.model_copy(update={"user": me.user, "read_only": me.read_only or caller.read_only}))


class HttpTransport:
    """Carries out requests on a server."""

    def __init__(self, address: Address) -> None:
        self._url = address.url
        self._connection = _Connection(address)

    def execute(self, caller: Caller | None, request: Request[R]) -> R:
        if caller and request.writes:
            caller.require_writable()
        if isinstance(request, IsStoreFile):
            return cast(R, False)
        if reason := NOT_SERVED.get(type(request)):
            raise errors.PermissionDenied(f"this cannot be done over HTTP: {reason}")
        try:
            return self._send(caller, request)
        except errors.TooLarge:
            if not (parts := _halves(request)):
                raise
        first, second = (self.execute(caller, part) for part in parts)
        return cast(R, first + second)

    def _send(self, caller: Caller | None, request: Request[R]) -> R:
        cls, view = type(request), codec.encode_view(caller) if caller else None
        reply = self._connection.post(NAMES[cls], codec.encode_request(request), view, changes=changes_store(cls))
        try:
            return codec.decode_result(cls, reply)
        except (ValueError, TypeError) as error:
            advice = "check the URL, and that both run the same release"
            raise errors.StoreError(f"{self._url} did not answer as a Reverie server would; {advice}") from error

    def close(self) -> None:
        self._connection.close()

    def __str__(self) -> str:
        return self._url


def _halves(request: Request[Any]) -> list[Request[Any]]:
    """Split a bulk `request` into two with half of the items each. Return an empty list if it cannot be split."""
    if (field := _ITEMS.get(type(request))) is None or len(items := getattr(request, field)) < 2:
        return []
    middle = len(items) // 2
    return [request.model_copy(update={field: half}) for half in (items[:middle], items[middle:])]


@dataclass
class _FailedTry(Exception):
    """One HTTP request that failed. `wait` is the number of seconds that a rate limit asks for."""

    failure: errors.ReverieError
    #: Whether the server may have carried out the request anyway.
    may_be_done: bool
    wait: float = 0


class _Connection:
    """Posts requests to one server."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._clients: dict[int, httpx2.Client] = {}
        self._opening = forks.Lock()
        self._closed = False

    def post(self, route: str, body: bytes, view: str | None, *, changes: bool) -> bytes:
        """Post `body` to `route`, retrying where that can help, and return the body of the reply.

        If the request `changes` the store, all tries share one idempotency key, so that it takes effect at most once.
        """
        headers = {codec.VIEW_HEADER: view} if view else {}
        if changes:
            headers[codec.IDEMPOTENCY_HEADER] = uuid4().hex
        pauses, seconds_left, may_be_done = list(_RETRY_SECONDS), self._address.timeout, False
        while True:
            try:
                return self._try(route, body, headers)
            except _FailedTry as failed:
                failure, wait = failed.failure, failed.wait
                may_be_done |= failed.may_be_done
            if isinstance(failure.__cause__, httpx2.TimeoutException):
                del pauses[:-1]  # It has waited long already.
            if wait and (seconds_left := seconds_left - wait) >= 0:
                sleep(wait)
            elif not wait and isinstance(failure, errors.StoreUnavailable) and pauses:
                sleep(pauses.pop(0))
            elif changes and may_be_done and isinstance(failure, errors.StoreUnavailable | errors.Unauthenticated):
                raise errors.OutcomeUnknown(f"{failure}; the change may or may not have been made") from failure
            else:
                raise failure

    def _try(self, route: str, body: bytes, headers: Mapping[str, str]) -> bytes:
        url = self._address.url
        try:
            reply = self._client().post(f"{url}{PREFIX}{route}", content=body, headers=headers)
        except httpx2.InvalidURL as error:
            raise errors.InvalidInput(f"cannot use the server's URL: {error}") from None
        except httpx2.RequestError as error:
            failure = errors.StoreUnavailable(f"no reply from {url}: {str(error) or type(error).__name__}")
            failure.__cause__ = error
            raise _FailedTry(failure, not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)) from None
        for message in codec.decode_warnings(reply.headers.get(codec.WARNINGS_HEADER)):
            warn(message)
        if reply.status_code == 200:
            return reply.content
        if (own := codec.decode_error(reply.content)) is None:
            raise _FailedTry(self._proxy_error(reply), reply.status_code in _GATEWAY_STATUSES)
        raise _FailedTry(own, may_be_done=False, wait=_retry_after(reply) if isinstance(own, errors.RateLimited) else 0)

    def _proxy_error(self, reply: httpx2.Response) -> errors.ReverieError:
        """Return the error for a response from a proxy or another server. Omit its body, which may echo the key."""
        said = f"{self._address.url} answered {reply.status_code}"
        if reply.status_code == 413:
            return errors.TooLarge(f"{said}: the request is too large for a proxy in front of the server")
        if reply.status_code in _GATEWAY_STATUSES or reply.status_code == 429:
            return errors.StoreUnavailable(f"{said}: a proxy could not pass the request on")
        if reply.is_redirect:
            return errors.StoreError(f"{said}, a redirect, which is never followed with a key; give the final URL")
        return errors.StoreError(f"{said}, and not as a Reverie server would; check the URL")

    def _client(self) -> httpx2.Client:
        """Return this process's HTTP client. A forked child gets its own, so that it never reads a parent's reply."""
        if self._closed:
            raise errors.StoreError(f"the handle on {self._address.url} is closed")
        if (process := os.getpid()) not in self._clients:
            with self._opening:
                if process not in self._clients:
                    self._clients[process] = _http_client(self._address)
        return self._clients[process]

    def close(self) -> None:
        self._closed = True
        if client := self._clients.get(os.getpid()):
            client.close()


def _http_client(address: Address) -> httpx2.Client:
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
    return max(float(seconds), _RETRY_SECONDS[0]) if seconds.isdecimal() else 0
