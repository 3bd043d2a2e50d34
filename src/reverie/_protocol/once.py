"""A write that may be sent again without being made again."""

from typing import Any

from reverie._protocol.base import Request
from reverie._types import validation as v


class Once(Request[Any]):
    """Its result is `request`'s, from the first time that this user sent it with this key."""

    key: v.Name
    request: object
