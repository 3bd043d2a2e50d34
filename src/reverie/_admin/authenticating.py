"""Operations on API keys. Nothing here is cached, so a revocation holds at once on every server."""

import hashlib
import re
import secrets
from collections.abc import Callable
from typing import Any

from reverie._protocol import keys as k
from reverie._protocol.base import Caller, Request
from reverie._protocol.keys import ApiKey
from reverie._runtime import Runtime
from reverie._store import api_keys, store_principals
from reverie.errors import InvalidInput, NotFound

_KEY = re.compile(r"rvk_(?P<id>[0-9a-f]{12})_[0-9a-f]{64}")


def _digest(secret: str) -> bytes:
    """A key holds 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).digest()


def create(runtime: Runtime, caller: Caller, request: k.CreateKey) -> str:
    caller.require_store_owner("managing keys")
    id = secrets.token_hex(6)
    secret = f"rvk_{id}_{secrets.token_hex(32)}"
    with runtime.store.write(exclusive=True) as tx:
        if store_principals.is_group(tx, request.user):
            raise InvalidInput(f"{request.user!r} is a group, and a key belongs to one user")
        store_principals.add(tx, request.user, is_group=False)
        api_keys.add(tx, id, _digest(secret), request.user, request.name, request.read_only)
    return secret


def list_keys(runtime: Runtime, caller: Caller, request: k.ListKeys) -> list[ApiKey]:
    caller.require_store_owner("managing keys")
    with runtime.store.read() as tx:
        return api_keys.listed(tx, request.user)


def revoke(runtime: Runtime, caller: Caller, request: k.RevokeKey) -> ApiKey:
    caller.require_store_owner("managing keys")
    whole = _KEY.fullmatch(request.id)
    id = whole["id"] if whole else request.id
    with runtime.store.write() as tx:
        if (key := api_keys.with_id(tx, id)) is None:
            raise NotFound("there is no key with that id; list the keys to see theirs")  # It may be a mistyped secret.
        api_keys.remove(tx, id)
    return key


def verify(runtime: Runtime, caller: Caller, request: k.VerifyKey) -> ApiKey | None:
    caller.require_store_owner("managing keys")
    if not (whole := _KEY.fullmatch(request.secret)):
        return None
    with runtime.store.read() as tx:
        return api_keys.with_digest(tx, whole["id"], _digest(request.secret))


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    k.CreateKey: create,
    k.ListKeys: list_keys,
    k.RevokeKey: revoke,
    k.VerifyKey: verify,
}
