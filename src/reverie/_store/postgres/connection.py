"""What a PostgreSQL URL says. Nothing here repeats the URL itself, which may hold a password."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from reverie.errors import InvalidInput

#: libpq would wait for minutes, or for ever, on a server that has vanished. With these it is about a minute.
_DEFAULTS = {
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "fallback_application_name": "reverie",
}
_CONNECT_SECONDS = "10"
_MALFORMED = (
    "the PostgreSQL URL is malformed or has an unknown option; write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
    ", with any of @ / ? # % in the password percent-encoded"
)


@dataclass(frozen=True, slots=True)
class Address:
    #: For libpq, with the password.
    conninfo: str = field(repr=False)
    #: For people, without it.
    shown: str
    schema: str
    pool_size: int


def parse(url: str) -> Address:
    """Take out Reverie's own options, `schema` and `pool_size`. The others are libpq's."""
    place, _, query = url.partition("://")[2].partition("?")
    own, others = {"schema": "reverie", "pool_size": "10"}, []
    for option in filter(None, query.split("&")):
        name, _, value = option.partition("=")
        if name in own:
            own[name] = unquote(value)
        else:
            others.append(option)
    given: dict[str, str] | None
    try:
        given = {
            name: str(value) for name, value in conninfo_to_dict(f"postgresql://{place}?{'&'.join(others)}").items()
        }
    except (ProgrammingError, UnicodeError):
        given = None  # libpq's message quotes the URL, so its error is not even kept as the context of ours.
    if given is None or any(re.search(r"[=;]", given.get(name, "")) for name in ("user", "host", "dbname")):
        raise InvalidInput(_MALFORMED)
    # Part of a password that was not encoded ends up in one of these, from where messages would show it.
    is_split = place.count("@") > 1 or "@" in place.partition("/")[2] or ":" in given.get("user", "")
    if is_split or not re.fullmatch(r"[\d,]*", given.get("port", "")):
        raise InvalidInput(_MALFORMED)
    if not re.fullmatch(r"(?!pg_)[A-Za-z_][A-Za-z0-9_-]{0,62}", own["schema"]):
        raise InvalidInput("schema= must be up to 63 letters, digits, '_' or '-', starting with a letter and not 'pg_'")
    if not re.fullmatch(r"[1-9][0-9]{0,3}", own["pool_size"]):
        raise InvalidInput("pool_size= must be a whole number from 1 to 9999")

    defaults = _DEFAULTS | {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or _CONNECT_SECONDS}
    conninfo = make_conninfo("", **defaults | given | {"client_encoding": "UTF8"})
    return Address(conninfo, _shown(given, own["schema"]), own["schema"], int(own["pool_size"]))


def _shown(given: dict[str, str], schema: str) -> str:
    user = f"{given['user']}@" if "user" in given else ""
    port = f":{given['port']}" if "port" in given else ""
    option = "" if schema == "reverie" else f"?schema={schema}"
    return f"postgresql://{user}{given.get('host', '')}{port}/{given.get('dbname', '')}{option}"
