"""`memory.access`: grants, users, groups and API keys."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence

from reverie._client.signatures import awaited, public
from reverie._protocol import access as a
from reverie._protocol import access as k
from reverie._protocol.access import ApiKey, Grant
from reverie._protocol.base import OMITTED
from reverie._transport.handle import Handle
from reverie._types.records import Right


class Access:
    """Grants, users and groups, from `memory.access`."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @property
    def keys(self) -> Keys:
        """The API keys that a server on this store accepts."""
        return Keys(self._handle)

    @public
    def grant(self, grantee: str, dataset: str, rights: Right | Sequence[Right]) -> Grant:
        """Give a user or a group rights on a dataset, and return all that it now has. A new name becomes a user."""
        return self._handle.send(a.GrantRights.of(grantee=grantee, dataset=dataset, rights=rights))

    @public
    def revoke(self, grantee: str, dataset: str, rights: Right | Sequence[Right] = OMITTED) -> list[Right]:
        """Take away these rights, or all, and return those that were taken. Rights held through a group stay."""
        return self._handle.send(a.RevokeRights.of(grantee=grantee, dataset=dataset, rights=rights))

    @public
    def grants(self, dataset: str | None = None) -> list[Grant]:
        """List the grants on a dataset. Its owner has every right, and is not listed."""
        return self._handle.send(a.ListGrants.of(dataset=dataset))

    @public
    def users(self) -> list[str]:
        """List everyone but "admin" who owns a dataset or session, has a grant, or is in a group."""
        return self._handle.send(a.ListUsers())

    @public
    def groups(self) -> dict[str, list[str]]:
        """Return each group's members."""
        return self._handle.send(a.ListGroups())

    @public
    def add_member(self, group: str, user: str) -> None:
        """Put a user in a group. Either is created if its name is new."""
        self._handle.send(a.AddMember.of(group=group, user=user))

    @public
    def remove_member(self, group: str, user: str) -> None:
        """Take a user out of a group. The group keeps its grants, even when it is empty."""
        self._handle.send(a.RemoveMember.of(group=group, user=user))

    @public
    def remove_group(self, group: str) -> None:
        """Remove a group and its grants."""
        self._handle.send(a.RemoveGroup.of(group=group))


class Keys:
    """A server's API keys, from `memory.access.keys`. Only the store's owner may see or change them."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @public
    def create(self, user: str, *, name: str | None = None, read_only: bool = False) -> str:
        """Make a key that acts as `user`, and return its secret, which cannot be shown again.

        Args:
            name, read_only: A label for the key, and whether it is refused every change.
        """
        return self._handle.send(k.CreateKey.of(user=user, name=name, read_only=read_only))

    @public
    def list(self, user: str | None = None) -> builtins.list[ApiKey]:
        """List the keys of one user or of all, oldest first."""
        return self._handle.send(k.ListKeys.of(user=user))

    @public
    def revoke(self, id: str) -> ApiKey:
        """Revoke a key, given its id or its secret. Every server refuses it at once."""
        return self._handle.send(k.RevokeKey.of(id=id))

    @public
    def verify(self, secret: str) -> ApiKey | None:
        """Return the key with this secret, or None if it is unknown or revoked."""
        return self._handle.send(k.VerifyKey.of(secret=secret))


class AsyncKeys:
    """`Keys` for asyncio, with the same methods, awaited."""

    def __init__(self, open: Callable[[], Keys]) -> None:
        self._open = open

    create = awaited(Keys.create)
    list = awaited(Keys.list)
    revoke = awaited(Keys.revoke)
    verify = awaited(Keys.verify)


class AsyncAccess:
    """`Access` for asyncio, with the same methods, awaited."""

    def __init__(self, open: Callable[[], Access]) -> None:
        self._open = open

    @property
    def keys(self) -> AsyncKeys:
        """The API keys that a server on this store accepts."""
        return AsyncKeys(lambda: self._open().keys)

    grant = awaited(Access.grant)
    revoke = awaited(Access.revoke)
    grants = awaited(Access.grants)
    users = awaited(Access.users)
    groups = awaited(Access.groups)
    add_member = awaited(Access.add_member)
    remove_member = awaited(Access.remove_member)
    remove_group = awaited(Access.remove_group)
