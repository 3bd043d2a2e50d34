"""`memory.access`: grants, users, groups and API keys."""

from __future__ import annotations

import builtins
from collections.abc import Sequence

from reverie._client.signatures import AsyncWrapper, awaited, public_methods
from reverie._protocol import access
from reverie._protocol.access import ApiKey, Grant
from reverie._protocol.base import OMITTED
from reverie._transport.handle import Handle
from reverie._types.records import Right


@public_methods
class Access:
    """Grants, users and groups, from `memory.access`."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @property
    def keys(self) -> Keys:
        """The API keys that a server on this store accepts."""
        return Keys(self._handle)

    def grant(self, grantee: str, dataset: str, rights: Right | Sequence[Right]) -> Grant:
        """Give a user or a group rights on a dataset, and return their full grant. An unknown name becomes a user."""
        return self._handle.send(access.GrantRights.of(grantee=grantee, dataset=dataset, rights=rights))

    def revoke(self, grantee: str, dataset: str, rights: Right | Sequence[Right] = OMITTED) -> list[Right]:
        """Revoke the given `rights`, or all, and return the rights removed. Rights held through a group stay."""
        return self._handle.send(access.RevokeRights.of(grantee=grantee, dataset=dataset, rights=rights))

    def grants(self, dataset: str | None = None) -> list[Grant]:
        """List the grants on a dataset. Its owner has every right, and is not listed."""
        return self._handle.send(access.ListGrants.of(dataset=dataset))

    def users(self) -> list[str]:
        """List everyone but "admin" who owns a dataset or session, has a grant, or is in a group."""
        return self._handle.send(access.ListUsers())

    def groups(self) -> dict[str, list[str]]:
        """Return each group's members."""
        return self._handle.send(access.ListGroups())

    def add_member(self, group: str, user: str) -> None:
        """Add a user to a group, creating the user or the group if needed."""
        self._handle.send(access.AddMember.of(group=group, user=user))

    def remove_member(self, group: str, user: str) -> None:
        """Take a user out of a group. The group keeps its grants, even when it is empty."""
        self._handle.send(access.RemoveMember.of(group=group, user=user))

    def remove_group(self, group: str) -> None:
        """Remove a group and its grants."""
        self._handle.send(access.RemoveGroup.of(group=group))


@public_methods
class Keys:
    """A server's API keys, from `memory.access.keys`. Only the store's owner may see or change them."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def create(self, user: str, *, name: str | None = None, read_only: bool = False) -> str:
        """Make a key that acts as `user`, and return its secret, which cannot be shown again.

        Args:
            name, read_only: A label for the key, and whether it can only read.
        """
        return self._handle.send(access.CreateKey.of(user=user, name=name, read_only=read_only))

    def list(self, user: str | None = None) -> builtins.list[ApiKey]:
        """List the API keys of `user`, or of all users, oldest first."""
        return self._handle.send(access.ListKeys.of(user=user))

    def revoke(self, id: str) -> ApiKey:
        """Revoke a key, given its id or its secret. Every server refuses it at once."""
        return self._handle.send(access.RevokeKey.of(id=id))

    def verify(self, secret: str) -> ApiKey | None:
        """Return the key with this secret, or None if it is unknown or revoked."""
        return self._handle.send(access.VerifyKey.of(secret=secret))


class AsyncKeys(AsyncWrapper[Keys]):
    """`Keys` for asyncio, with the same methods, awaited."""

    create = awaited(Keys.create)
    list = awaited(Keys.list)
    revoke = awaited(Keys.revoke)
    verify = awaited(Keys.verify)


class AsyncAccess(AsyncWrapper[Access]):
    """`Access` for asyncio, with the same methods, awaited."""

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
