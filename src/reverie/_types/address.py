"""Which server a handle speaks to, with which key, and how long it waits."""

import os
import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from reverie._types.urls import locate
from reverie.errors import InvalidInput, Unauthenticated

#: Long enough for a large batch or a slow LLM.
DEFAULT_TIMEOUT_SECONDS = 300.0
_LONGEST_TIMEOUT_SECONDS = 86_400


def server_url(url: object = None) -> str | None:
    """The URL, or else REVERIE_URL, if it is a server's and not a store's."""
    location = locate(url)
    return location.address if location.kind == "server" else None


@dataclass(frozen=True, slots=True)
class Address:
    url: str
    key: str = field(repr=False)
    timeout: float

    @classmethod
    def of(cls, url: str, key: object, timeout: object) -> "Address":
        return cls(_url(url), _key(key), _timeout(timeout))

    @property
    def is_this_machine(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"


def _url(url: str) -> str:
    """It is not quoted in these errors, since it may hold a secret."""
    if re.search(r"[@?#]", url):
        raise InvalidInput("a server's URL takes no password, query or fragment; give the key as api_key")
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0 and url.isprintable() and " " not in url:
            parts.hostname.encode("idna")
            return url.rstrip("/").removesuffix("/v1")
    except ValueError:
        pass
    raise InvalidInput("a server's URL must be like https://HOST or http://HOST:PORT")


def _key(key: object) -> str:
    given = os.environ.get("REVERIE_API_KEY", "") if key is None else key
    if not isinstance(given, str):
        raise InvalidInput(f"api_key must be a string, not {type(given).__name__}")
    if not (given := given.strip()):
        raise Unauthenticated("a server needs an API key: pass api_key (--api-key) or set REVERIE_API_KEY")
    if not re.fullmatch(r"[!-~]+", given):
        raise InvalidInput("the API key holds a space or a character that no key has; copy it again")
    return given


def _timeout(timeout: object) -> float:
    seconds = (os.environ.get("REVERIE_TIMEOUT") or DEFAULT_TIMEOUT_SECONDS) if timeout is None else timeout
    if timeout is None and re.fullmatch(r"[0-9]+(\.[0-9]+)?", str(seconds)):
        seconds = float(seconds)  # type: ignore[arg-type]
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= _LONGEST_TIMEOUT_SECONDS:
        raise InvalidInput(f"timeout must be a number of seconds above zero and up to a day, not {seconds!r:.60}")
    return seconds
