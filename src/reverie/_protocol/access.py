"""The requests of `memory.access`, and the rights that they are about.

The requests of `memory.access.keys`.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from reverie._protocol.base import Request
from reverie._types import validation as v
from reverie._types.records import Right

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


class GrantRights(Request[Grant]):
    writes = True
    grantee: v.UserName
    dataset: v.DatasetName
    rights: v.Some[Right]


class RevokeRights(Request[list[Right]]):
    writes = True
    never_none = ("rights",)
    grantee: v.UserName
    dataset: v.DatasetName
    #: Without it, all that the grantee has is taken.
    rights: v.Some[Right] | None = None


class ListGrants(Request[list[Grant]]):
    dataset: v.DatasetName | None = None


class ListUsers(Request[list[str]]):
    pass


class ListGroups(Request[dict[str, list[str]]]):
    pass


class AddMember(Request[None]):
    writes = True
    group: v.UserName
    user: v.UserName


class RemoveMember(Request[None]):
    writes = True
    group: v.UserName
    user: v.UserName


class RemoveGroup(Request[None]):
    writes = True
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
    created_at: datetime


class CreateKey(Request[str]):
    writes = True
    never_none = ("read_only",)
    user: v.UserName
    name: v.Name | None = None
    read_only: bool = False


class ListKeys(Request[list[ApiKey]]):
    user: v.UserName | None = None


class RevokeKey(Request[ApiKey]):
    writes = True
    #: The key's id, or the whole key.
    id: v.Name


class VerifyKey(Request[ApiKey | None]):
    secret: v.Name
