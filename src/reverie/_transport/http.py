"""Carries out requests on a server."""

from collections.abc import Mapping
from typing import TypeVar, cast

from reverie._protocol.admin import WhoAmI
from reverie._protocol.base import Caller, Request
from reverie._protocol.transfer import IsStoreFile
from reverie._protocol.wire import codec
from reverie._protocol.wire.routes import NAMES, NOT_SERVED, changes_store
from reverie._transport.delivery import Courier
from reverie._transport.handle import Handle
from reverie._transport.paging import halves
from reverie._types.address import Address
from reverie.errors import InvalidInput, PermissionDenied, StoreError, TooLarge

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
