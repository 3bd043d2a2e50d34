"""What `url` means: a server, a PostgreSQL database or a file. No error quotes it, since it may hold a password."""

import os
import re
from dataclasses import dataclass, field
from typing import Literal

from reverie.errors import InvalidInput

_QUOTES = "\"'`‘’“”"
_SERVER = re.compile(r"https?://", re.IGNORECASE)
_POSTGRES = re.compile(r"postgres(ql)?(\+psycopg)?://", re.IGNORECASE)
_SCHEME = re.compile(r"([\w+]{2,30})://")
_KNOWN = r"(?:postgres(?:ql)?|psql|pg|https?|jdbc|mysql|mariadb|mssql|mongodb|rediss?|sqlite3?|file)(?:\+\w+)?"

#: No one means these as part of a file's name. `Path` turns a URL's two slashes into one.
_NEVER_A_PATH = re.compile(
    rf"""\w\w:// | (?:^|[/\\]){_KNOWN}:[/\\] | (?:^|[\s;&?,/\\{{"'])(?:pg)?(?:password|passwd|pwd)["']?\s*[=:]
    | [\x00-\x1f]""",
    re.IGNORECASE | re.VERBOSE,
)
#: A path that starts like this cannot be a connection string, whatever else it holds.
_PLAINLY_A_PATH = re.compile(r"/(?!/)|\.\.?[/\\]|~|[A-Za-z]:[/\\]|\\\\")
_MISTAKE = re.compile(
    rf"""^[\s{_QUOTES}<{{\[\ufeff] | [\s{_QUOTES}>]$ | ^{_KNOWN}: | ^(?:postgres(?:ql)?|https?);?// | :.*@
    | ^(?:host|hostaddr|port|dbname|user|service|server|database|(?:export\s+)?\w*(?:url|uri|dsn))\s*=
    | ^\$[{{(A-Za-z_] | ^%\w+% | ^(?:none|null|undefined)$""",
    re.IGNORECASE | re.VERBOSE,
)
#: Such as "db:5432/app" or "sslmode=require", unless it ends like a database file.
_SUSPECT = re.compile(r"^[\w .+@-]{2,}[:=]|^//")
_DATABASE_FILE = re.compile(r"\.(?:db|sqlite3?)$", re.IGNORECASE)

_ADVICE = "give a file's path, postgresql://USER:PASSWORD@HOST:PORT/DATABASE or a server's http(s):// address"


@dataclass(frozen=True, slots=True)
class Location:
    kind: Literal["default", "temporary", "file", "postgres", "server"]
    address: str = field(default="", repr=False)


def locate(url: object = None) -> Location:
    """Return the location that `url` names or, if it is None, that REVERIE_URL does. An empty variable is not set."""
    name = "url"
    if url is None:
        name, url = "REVERIE_URL", os.environ.get("REVERIE_URL")
        if not url:
            return Location("default")
    text = os.fspath(url) if isinstance(url, os.PathLike) else url
    if not isinstance(text, str) or not text.strip():
        given = "empty" if isinstance(text, str) else type(text).__name__
        raise InvalidInput(f"{name} must be a file's path or a database's URL, not {given}")
    if _SERVER.match(bare := _unquoted(text)):
        return Location("server", bare)
    if _POSTGRES.match(bare) and "\0" not in bare:  # libpq would stop reading there.
        return Location("postgres", bare)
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
