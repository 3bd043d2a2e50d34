"""Who is asking, and whether they have asked too often."""

import math
import time
from collections.abc import Callable

from anyio import to_thread
from starlette.requests import Request

from reverie import Memory
from reverie._protocol.base import OMITTED, Caller, View
from reverie._protocol.wire import codec
from reverie._transport.handle import Handle
from reverie._types.validation import MAX_NAME
from reverie.errors import RateLimited, Unauthenticated
from reverie.server._settings import BURST_SECONDS, Settings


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
