"""The requests of `memory.access.keys`."""

from dataclasses import dataclass
from datetime import datetime

from reverie._protocol.base import Request
from reverie._types import validation as v


@dataclass(frozen=True, slots=True, kw_only=True)
class ApiKey:
    """What is known of a key. Its secret is not: only a hash is stored."""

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
