"""Requests about rights, groups and API keys, and their results."""

from dataclasses import dataclass
from typing import get_args

from reverie._protocol.base import Request, WriteRequest
from reverie._types import validation as v
from reverie._types.records import Right, UtcTime

RIGHTS: tuple[Right, ...] = get_args(Right)


@dataclass(frozen=True, slots=True, kw_only=True)
class Grant:
    """The rights of one user or group on one dataset.

    Attributes:
        grantee, is_group, rights: Who has the rights, whether that is a group, and the rights.
        dataset, owner: The dataset and its owner.
    """

    grantee: str
    is_group: bool
    dataset: str
    owner: str
    rights: list[Right]


class GrantRights(WriteRequest[Grant]):
    """Give a user or a group rights on a dataset."""

    grantee: v.UserName
    dataset: v.DatasetName
    rights: v.Some[Right]


class RevokeRights(WriteRequest[list[Right]]):
    """Take away a user's or a group's rights on a dataset."""

    never_none = ("rights",)
    grantee: v.UserName
    dataset: v.DatasetName
    #: If this is left out, all of the grantee's rights are revoked.
    rights: v.Some[Right] | None = None


class ListGrants(Request[list[Grant]]):
    """List who has been given which rights."""

    dataset: v.DatasetName | None = None


class ListUsers(Request[list[str]]):
    """List the users of the store."""


class ListGroups(Request[dict[str, list[str]]]):
    """List each group with its members."""


class AddMember(WriteRequest[None]):
    """Add a user to a group."""

    group: v.UserName
    user: v.UserName


class RemoveMember(WriteRequest[None]):
    """Remove a user from a group."""

    group: v.UserName
    user: v.UserName


class RemoveGroup(WriteRequest[None]):
    """Delete a group."""

    group: v.UserName


@dataclass(frozen=True, slots=True, kw_only=True)
class ApiKey:
    """A server's API key, without its secret.

    Attributes:
        id, name, created_at: Its id, its label, and when it was made.
        user, read_only: Who it acts as, and whether it is refused every change.
    """

    id: str
    user: str
    name: str | None
    read_only: bool
    created_at: UtcTime


class CreateKey(WriteRequest[str]):
    """Create an API key for a user, and return its secret."""

    never_none = ("read_only",)
    user: v.UserName
    name: v.Name | None = None
    read_only: bool = False


class ListKeys(Request[list[ApiKey]]):
    """List API keys, without their secrets."""

    user: v.UserName | None = None


class RevokeKey(WriteRequest[ApiKey]):
    """Revoke an API key."""

    #: The key's id, or the whole key.
    id: v.Name


class VerifyKey(Request[ApiKey | None]):
    """Return the API key that `secret` belongs to, or None."""

    secret: v.Name
