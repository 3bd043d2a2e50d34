"""`memory.access`: who else may use a dataset."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence

from reverie._protocol import access as a
from reverie._protocol import access as k
from reverie._protocol.access import ApiKey, Grant
from reverie._protocol.base import OMITTED
from reverie._transport.handle import Handle, awaited, public
from reverie._types.records import Right


class Access:
    """Grants, users and groups, as far as one handle may see and change them."""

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
        """Take these rights away, or all of them, and return those taken. What a user has through a group stays."""
        return self._handle.send(a.RevokeRights.of(grantee=grantee, dataset=dataset, rights=rights))

    @public
    def grants(self, dataset: str | None = None) -> list[Grant]:
        """Who has been given what on a dataset. Its owner has every right and is not listed."""
        return self._handle.send(a.ListGrants.of(dataset=dataset))

    @public
    def users(self) -> list[str]:
        """All who own a dataset or a session, were granted a right or were put in a group, apart from `admin`."""
        return self._handle.send(a.ListUsers())

    @public
    def groups(self) -> dict[str, list[str]]:
        """Each group's members."""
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
        """Remove a group and all that was granted to it."""
        self._handle.send(a.RemoveGroup.of(group=group))


class Keys:
    """API keys. Only the store's owner may see or change them."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @public
    def create(self, user: str, *, name: str | None = None, read_only: bool = False) -> str:
        """Make a key that acts as this user, and return it. Only a hash is stored, so it cannot be shown again."""
        return self._handle.send(k.CreateKey.of(user=user, name=name, read_only=read_only))

    @public
    def list(self, user: str | None = None) -> builtins.list[ApiKey]:
        """The keys of one user or of all, oldest first."""
        return self._handle.send(k.ListKeys.of(user=user))

    @public
    def revoke(self, id: str) -> ApiKey:
        """End a key, given by its id or whole. Every server refuses it from the next request on."""
        return self._handle.send(k.RevokeKey.of(id=id))

    @public
    def verify(self, secret: str) -> ApiKey | None:
        """The key that this is, or None if it is none or was revoked."""
        return self._handle.send(k.VerifyKey.of(secret=secret))


class AsyncKeys:
    """`Keys`' methods, awaited."""

    def __init__(self, open: Callable[[], Keys]) -> None:
        self._open = open

    create = awaited(Keys.create)
    list = awaited(Keys.list)
    revoke = awaited(Keys.revoke)
    verify = awaited(Keys.verify)


class AsyncAccess:
    """`Access`'s methods, awaited. `open` may have to open the store, so it too is called on a thread."""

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
