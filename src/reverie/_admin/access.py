"""Operations on grants, users, groups and API keys. Nothing is cached, so a revocation holds at once everywhere."""

import hashlib
import re
import secrets
from collections.abc import Callable, Iterable
from typing import Any

from reverie._protocol import access as a
from reverie._protocol.access import RIGHTS, ApiKey, Grant
from reverie._protocol.base import ADMIN, Caller, Request
from reverie._runtime import Runtime
from reverie._store import access, principals
from reverie._store.backend import DatasetRow, Transaction
from reverie._types.records import Right
from reverie.errors import Conflict, InvalidInput, NotFound, PermissionDenied

_KEY_FORMAT = re.compile(r"rvk_(?P<id>[0-9a-f]{12})_[0-9a-f]{64}")


def grant(runtime: Runtime, caller: Caller, request: a.GrantRights) -> Grant:
    grantee = request.grantee
    with runtime.store.write() as tx:
        dataset = _lock_for_sharing(tx, caller, request.dataset, create=caller.is_admin)
        _require_can_share(tx, caller, dataset, request.rights)
        if _needs_no_grant(tx, dataset, grantee):
            return Grant(grantee=grantee, is_group=False, dataset=dataset.name, owner=dataset.owner, rights=[*RIGHTS])
        if grantee == caller.user and not access.controls(caller, dataset.owner):
            # It would turn a right that is held through a group into one that outlasts the membership.
            raise PermissionDenied("you cannot grant rights to yourself")
        principals.add_principal(tx, grantee, is_group=False)
        principals.add_grant(tx, dataset, grantee, request.rights)
        return principals.grants_on(tx, dataset, grantee)[0]


def revoke(runtime: Runtime, caller: Caller, request: a.RevokeRights) -> list[Right]:
    with runtime.store.write() as tx:
        dataset = _lock_for_sharing(tx, caller, request.dataset, create=False)
        given = [right for one in principals.grants_on(tx, dataset, request.grantee) for right in one.rights]
        unwanted = request.rights or given
        _require_can_share(tx, caller, dataset, unwanted)
        if _needs_no_grant(tx, dataset, request.grantee):
            raise InvalidInput(f"{request.grantee!r} owns the dataset or the store, and always has every right")
        taken = [right for right in given if right in unwanted]
        principals.remove_grant(tx, dataset, request.grantee, taken)
        return taken


def list_grants(runtime: Runtime, caller: Caller, request: a.ListGrants) -> list[Grant]:
    with runtime.store.read() as tx:
        dataset = access.require_dataset(tx, caller, request.dataset, "share", any_owner=True)
        return principals.grants_on(tx, dataset) if dataset else []


def list_users(runtime: Runtime, caller: Caller, request: a.ListUsers) -> list[str]:
    caller.require_store_owner("managing users and groups")
    with runtime.store.read() as tx:
        return principals.users(tx)


def list_groups(runtime: Runtime, caller: Caller, request: a.ListGroups) -> dict[str, list[str]]:
    caller.require_store_owner("managing users and groups")
    with runtime.store.read() as tx:
        return principals.groups(tx)


def add_member(runtime: Runtime, caller: Caller, request: a.AddMember) -> None:
    caller.require_store_owner("managing users and groups")
    group, user = request.group, request.user
    if user == ADMIN:
        raise InvalidInput(f"{ADMIN!r} always has every right, and joins no group")
    with runtime.store.write(exclusive=True) as tx:
        if principals.is_user(tx, group):
            raise Conflict(f"{group!r} is a user, so it cannot be a group; start a group before granting to its name")
        principals.add_principal(tx, group, is_group=True)
        if principals.is_group(tx, user):
            raise InvalidInput(f"{user!r} is a group, and a group holds only users")
        principals.add_principal(tx, user, is_group=False)
        principals.add_member(tx, group, user)
        principals.note_all_shared(tx, user)


def remove_member(runtime: Runtime, caller: Caller, request: a.RemoveMember) -> None:
    caller.require_store_owner("managing users and groups")
    with runtime.store.write(exclusive=True) as tx:
        _require_group(tx, request.group)
        if not principals.remove_member(tx, request.group, request.user):
            raise NotFound(f"{request.user!r} is not in the group {request.group!r}")


def remove_group(runtime: Runtime, caller: Caller, request: a.RemoveGroup) -> None:
    caller.require_store_owner("managing users and groups")
    with runtime.store.write(exclusive=True) as tx:
        _require_group(tx, request.group)
        principals.remove_principal(tx, request.group)


def create_key(runtime: Runtime, caller: Caller, request: a.CreateKey) -> str:
    caller.require_store_owner("managing keys")
    id = secrets.token_hex(6)
    secret = f"rvk_{id}_{secrets.token_hex(32)}"
    with runtime.store.write(exclusive=True) as tx:
        if principals.is_group(tx, request.user):
            raise InvalidInput(f"{request.user!r} is a group, and a key belongs to one user")
        principals.add_principal(tx, request.user, is_group=False)
        principals.add_key(tx, id, _digest(secret), request.user, request.name, request.read_only)
    return secret


def list_keys(runtime: Runtime, caller: Caller, request: a.ListKeys) -> list[ApiKey]:
    caller.require_store_owner("managing keys")
    with runtime.store.read() as tx:
        return principals.list_keys(tx, request.user)


def revoke_key(runtime: Runtime, caller: Caller, request: a.RevokeKey) -> ApiKey:
    caller.require_store_owner("managing keys")
    match = _KEY_FORMAT.fullmatch(request.id)
    id = match["id"] if match else request.id
    with runtime.store.write() as tx:
        if (key := principals.key_with_id(tx, id)) is None:
            # The id is not quoted, since it may be a mistyped secret.
            raise NotFound("there is no key with that id; list the keys to see theirs")
        principals.remove_key(tx, id)
    return key


def verify_key(runtime: Runtime, caller: Caller, request: a.VerifyKey) -> ApiKey | None:
    caller.require_store_owner("managing keys")
    if not (match := _KEY_FORMAT.fullmatch(request.secret)):
        return None
    with runtime.store.read() as tx:
        return principals.key_with_digest(tx, match["id"], _digest(request.secret))


def _lock_for_sharing(tx: Transaction, caller: Caller, name: str, *, create: bool) -> DatasetRow:
    """Lock the dataset `name`, if the caller has the right to share it. With `create`, create it if it is missing."""
    if caller.scope != "/":
        raise PermissionDenied(f"a grant covers a whole dataset, and this view is limited to {caller.scope!r}")
    if (found := access.find_dataset(tx, caller, name, "share")) and (locked := tx.lock(found)):
        return locked
    if create and not found:
        return access.lock_for_writing(tx, caller, *access.write_target(tx, caller, name))
    raise access.no_dataset(tx, caller, name)


def _require_can_share(tx: Transaction, caller: Caller, dataset: DatasetRow, rights: Iterable[Right]) -> None:
    """Raise `PermissionDenied` unless the caller holds the share right and each of `rights`."""
    access.check_rights(tx, caller, dataset, *principals.sorted_rights(["share", *rights]))


def _needs_no_grant(tx: Transaction, dataset: DatasetRow, grantee: str) -> bool:
    return grantee in (ADMIN, dataset.owner) and not principals.is_group(tx, grantee)


def _require_group(tx: Transaction, name: str) -> None:
    if not principals.is_group(tx, name):
        raise NotFound(f"there is no group {name!r}")


def _digest(secret: str) -> bytes:
    """Hash an API key for storage. A key holds 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).digest()


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    a.GrantRights: grant,
    a.RevokeRights: revoke,
    a.ListGrants: list_grants,
    a.ListUsers: list_users,
    a.ListGroups: list_groups,
    a.AddMember: add_member,
    a.RemoveMember: remove_member,
    a.RemoveGroup: remove_group,
    a.CreateKey: create_key,
    a.ListKeys: list_keys,
    a.RevokeKey: revoke_key,
    a.VerifyKey: verify_key,
}
