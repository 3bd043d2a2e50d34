"""Parsing the `url` of a store: a file, a PostgreSQL database or a server.

No error message quotes a URL, since it may hold a password.
"""

import os
import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Literal
from urllib.parse import urlsplit

from reverie.errors import InvalidInput, Unauthenticated

_QUOTES = "\"'`‘’“”"
_SERVER = re.compile(r"https?://", re.IGNORECASE)
_POSTGRES = re.compile(r"postgres(ql)?(\+psycopg)?://", re.IGNORECASE)
_SCHEME = re.compile(r"([\w+]{2,30})://")
_KNOWN_SCHEME = r"(?:postgres(?:ql)?|psql|pg|https?|jdbc|mysql|mariadb|mssql|mongodb|rediss?|sqlite3?|file)(?:\+\w+)?"

#: Signs of a URL or a password, which are refused in any path. `Path` turns a URL's two slashes into one.
_NEVER_A_PATH = re.compile(
    rf"""\w\w:// | (?:^|[/\\]){_KNOWN_SCHEME}:[/\\] | (?:^|[\s;&?,/\\{{"'])(?:pg)?(?:password|passwd|pwd)["']?\s*[=:]
    | [\x00-\x1f]""",
    re.IGNORECASE | re.VERBOSE,
)
#: A path that starts like this cannot be a connection string, whatever else it holds.
_PLAINLY_A_PATH = re.compile(r"/(?!/)|\.\.?[/\\]|~|[A-Za-z]:[/\\]|\\\\")
#: Signs of a mistyped URL, a connection string, an unexpanded variable, or stray quotes or spaces.
_MISTAKE = re.compile(
    rf"""^[\s{_QUOTES}<{{\[\ufeff] | [\s{_QUOTES}>]$ | ^{_KNOWN_SCHEME}: | ^(?:postgres(?:ql)?|https?);?// | :.*@
    | ^(?:host|hostaddr|port|dbname|user|service|server|database|(?:export\s+)?\w*(?:url|uri|dsn))\s*=
    | ^\$[{{(A-Za-z_] | ^%\w+% | ^(?:none|null|undefined)$""",
    re.IGNORECASE | re.VERBOSE,
)
#: A text such as "db:5432/app" or "sslmode=require", which is refused unless it ends like a database file.
_SUSPECT = re.compile(r"^[\w .+@-]{2,}[:=]|^//")
_DATABASE_FILE = re.compile(r"\.(?:db|sqlite3?)$", re.IGNORECASE)

_ADVICE = "give a file's path, postgresql://USER:PASSWORD@HOST:PORT/DATABASE or a server's http(s):// address"

#: Long enough for a large batch or a slow LLM.
DEFAULT_TIMEOUT_SECONDS = 300.0
_LONGEST_TIMEOUT_SECONDS = 86_400


@dataclass(frozen=True, slots=True)
class Location:
    """The kind of store that a URL names, and its path or address."""

    kind: Literal["default", "temporary", "file", "postgres", "server"]
    address: str = field(default="", repr=False)


def locate(url: object = None) -> Location:
    """Parse `url` into a store's location. For None, use REVERIE_URL, or the default store if that is empty."""
    name = "url"
    if url is None:
        name, url = "REVERIE_URL", os.environ.get("REVERIE_URL")
        if not url:
            return Location("default")
    text = os.fspath(url) if isinstance(url, os.PathLike) else url
    if not isinstance(text, str) or not text.strip():
        given = "empty" if isinstance(text, str) else type(text).__name__
        raise InvalidInput(f"{name} must be a file's path or a database's URL, not {given}")
    if _SERVER.match(unquoted := _unquoted(text)):
        return Location("server", unquoted)
    if _POSTGRES.match(unquoted) and "\0" not in unquoted:  # libpq would stop reading there.
        return Location("postgres", unquoted)
    path = text.removeprefix("sqlite:///")
    if path == ":memory:":
        return Location("temporary")
    if scheme := _SCHEME.match(path):
        raise InvalidInput(f"cannot open a {scheme[1]}:// URL; {_ADVICE}")
    if not path or _NEVER_A_PATH.search(path):
        raise InvalidInput(f"{name} is neither a path nor a URL that Reverie can open; {_ADVICE}")
    is_suspect = _MISTAKE.search(path) or (_SUSPECT.search(path) and not _DATABASE_FILE.search(path))
    if is_suspect and not _PLAINLY_A_PATH.match(path):
        raise InvalidInput(
            f"{name} looks like a connection string or a setting, or has quotes or spaces around it; {_ADVICE}, "
            "or start it with ./ if it is a file's name"
        )
    return Location("file", path)


def _unquoted(text: str) -> str:
    """Remove the spaces and the pair of quotes that an environment file or a paste leaves around a URL."""
    text = text.lstrip("\ufeff").strip()
    return text[1:-1].strip() if text[:1] in _QUOTES and text[-1:] in _QUOTES else text


def server_url(url: object = None) -> str | None:
    """Return the server URL in `url`, which defaults to REVERIE_URL. Return None if it does not name a server."""
    location = locate(url)
    return location.address if location.kind == "server" else None


@dataclass(frozen=True, slots=True)
class Address:
    """A server's URL, with the API key and the timeout to use for it."""

    url: str
    key: str = field(repr=False)
    timeout: float

    @classmethod
    def of(cls, url: str, key: object, timeout: object) -> "Address":
        return cls(_check_url(url), _choose_key(key), _choose_timeout(timeout))

    @property
    def is_this_machine(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        try:
            return ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"


def _check_url(url: str) -> str:
    """Validate a server's URL, and return it without a trailing slash or /v1."""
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


def _choose_key(key: object) -> str:
    given = os.environ.get("REVERIE_API_KEY", "") if key is None else key
    if not isinstance(given, str):
        raise InvalidInput(f"api_key must be a string, not {type(given).__name__}")
    if not (given := given.strip()):
        raise Unauthenticated("a server needs an API key: pass api_key (--api-key) or set REVERIE_API_KEY")
    if not re.fullmatch(r"[!-~]+", given):
        raise InvalidInput("the API key holds a space or a character that no key has; copy it again")
    return given


def _choose_timeout(timeout: object) -> float:
    seconds = (os.environ.get("REVERIE_TIMEOUT") or DEFAULT_TIMEOUT_SECONDS) if timeout is None else timeout
    if timeout is None and re.fullmatch(r"[0-9]+(\.[0-9]+)?", str(seconds)):
        seconds = float(seconds)  # type: ignore[arg-type]
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= _LONGEST_TIMEOUT_SECONDS:
        raise InvalidInput(f"timeout must be a number of seconds above zero and up to a day, not {seconds!r:.60}")
    return seconds
