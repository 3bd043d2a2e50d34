"""What a server takes, and from whom."""

import re
from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator, Field

from reverie._protocol.base import Checked
from reverie._types import validation as v

#: A run's state may have 100 levels, and this leaves room for the request around it.
MAX_DEPTH = 128
#: A key that has been idle may send this many seconds' requests at once.
BURST_SECONDS = 10

_Positive = Annotated[int, Field(ge=1)]


def _host(name: str) -> str:
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise ValueError(f"{name!r} must be a host's name with no scheme, port or wildcard, such as memory.example")
    return name.lower()


def _origin(origin: str) -> str:
    if not re.fullmatch(r"https?://[\w.:\[\]-]+", origin, re.ASCII):
        raise ValueError(f"{origin!r} must be a scheme and a host with no path, such as https://app.example")
    return origin.lower()


class Settings(Checked):
    """`Settings.of(...)` reports a wrong value as `InvalidInput`."""

    #: The names that the server is reached by, apart from localhost and plain addresses.
    hosts: v.Many[Annotated[str, AfterValidator(_host)]] = ()
    #: Web pages of other origins that may call it.
    origins: v.Many[Annotated[str, AfterValidator(_origin)]] = ()
    max_body_bytes: _Positive = 32_000_000
    max_upload_bytes: _Positive = 100_000_000
    #: Requests a second for each key, on this server. Zero means no limit.
    rate: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 200
    #: Whether read-only keys may spend the LLM's budget, which the writers' background jobs share.
    llm_for_readers: bool = False
    #: Asked first about each bearer token. It returns the token's user, or None to leave it to the stored keys.
    authenticate: Callable[[str], str | None] | None = None
    #: Trades the code of an explorer's sign-in link for a bearer token, or for None if it is no good.
    redeem: Callable[[str], str | None] | None = None
