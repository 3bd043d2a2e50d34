"""The server's settings and fixed limits."""

import re
from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator, Field

from reverie._protocol.base import StrictModel
from reverie._types import validation as v

#: The deepest nesting of a JSON body. A run's state may have 100 levels, and the request around it adds more.
MAX_DEPTH = 128
#: A key that has been idle may send this many seconds' requests at once.
BURST_SECONDS = 10

_Positive = Annotated[int, Field(ge=1)]


def _check_host(name: str) -> str:
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise ValueError(f"{name!r} must be a host's name with no scheme, port or wildcard, such as memory.example")
    return name.lower()


def _check_origin(origin: str) -> str:
    if not re.fullmatch(r"https?://[\w.:\[\]-]+", origin, re.ASCII):
        raise ValueError(f"{origin!r} must be a scheme and a host with no path, such as https://app.example")
    return origin.lower()


class Settings(StrictModel):
    """The options of `create_app`. Build them with `Settings.of(...)`, which raises `InvalidInput` for a bad value."""

    #: The allowed values of the Host header, apart from localhost and IP addresses.
    hosts: v.Many[Annotated[str, AfterValidator(_check_host)]] = ()
    #: Other origins whose web pages may call the server.
    origins: v.Many[Annotated[str, AfterValidator(_check_origin)]] = ()
    max_body_bytes: _Positive = 32_000_000
    max_upload_bytes: _Positive = 100_000_000
    #: Requests a second for each key, on this server. Zero means no limit.
    rate: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 200
    #: Whether read-only keys may spend the LLM's budget, which the writers' background jobs share.
    llm_for_readers: bool = False
    #: A function that returns the user of a bearer token, or None to try the stored keys.
    authenticate: Callable[[str], str | None] | None = None
    #: A function that returns a bearer token for the code in an explorer's sign-in link, or None if it is invalid.
    redeem: Callable[[str], str | None] | None = None
