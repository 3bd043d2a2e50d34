"""Connecting to PostgreSQL: parsing the URL, translating errors, and learning the outcome of an interrupted commit.

Each write commits together with a receipt row. If the connection breaks during the commit, the writer tries to insert a
void receipt with the same id. That insert waits for a commit in progress, finds the receipt if the write committed, and
otherwise makes sure that it never will.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote
from uuid import UUID

import psycopg
from psycopg import ProgrammingError, errors, pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from reverie._types import forks
from reverie.errors import InvalidInput, OutcomeUnknown, StoreError, StoreUnavailable

#: libpq would wait for minutes, or for ever, on a server that has vanished. With these it waits about a minute.
_LIBPQ_DEFAULTS = {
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
#: A raw psycopg connection. It has nothing to do with Reverie's sessions.
Session = psycopg.Connection[tuple[Any, ...]]

#: How long to wait for a lock or a pooled connection. It is long enough for another writer's largest batch.
BUSY_SECONDS = 120

#: SQLSTATE prefixes: a broken connection, a deadlock, too many connections, a lock timeout, a shutdown or a cancel.
_TRANSIENT_STATES = ("08", "40", "53300", "55P03", "57", "25P03")
_FULL_OR_RESTARTING = ("too many", "connection slots", "no more connections", "system is", "refused", "closed the")
#: How long a writer keeps trying to learn whether it committed. A restart or a managed failover usually takes less.
SETTLE_SECONDS = 60.0
#: One write in this many clears out old receipts.
_SWEEP_EVERY = 1024

RECEIPT_COLUMNS = "id uuid PRIMARY KEY, void boolean NOT NULL, at timestamptz NOT NULL DEFAULT clock_timestamp()"
SWEEP_RECEIPTS = """
    DELETE FROM receipts WHERE id = ANY (ARRAY(
        SELECT id FROM receipts WHERE NOT void AND at < now() - interval '1 hour' FOR UPDATE SKIP LOCKED
    ))
"""


@dataclass(frozen=True, slots=True)
class Address:
    """A parsed PostgreSQL URL."""

    #: The connection string for libpq, including the password.
    conninfo: str = field(repr=False)
    #: The URL for messages, without the password.
    shown: str
    schema: str
    pool_size: int


def parse(url: str) -> Address:
    """Parse a PostgreSQL URL, including Reverie's options `schema` and `pool_size`. Errors never show the password."""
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
        parsed = conninfo_to_dict(f"postgresql://{place}?{'&'.join(others)}")
        given = {name: str(value) for name, value in parsed.items()}
    except (ProgrammingError, UnicodeError):
        given = None  # libpq's message quotes the URL, so its error is not even kept as the context of ours.
    if given is None or any(re.search(r"[=;]", given.get(name, "")) for name in ("user", "host", "dbname")):
        raise InvalidInput(_MALFORMED)
    # An unencoded password spills into the host, port or database name, which messages would then show.
    is_split = place.count("@") > 1 or "@" in place.partition("/")[2] or ":" in given.get("user", "")
    if is_split or not re.fullmatch(r"[\d,]*", given.get("port", "")):
        raise InvalidInput(_MALFORMED)
    if not re.fullmatch(r"(?!pg_)[A-Za-z_][A-Za-z0-9_-]{0,62}", own["schema"]):
        raise InvalidInput("schema= must be up to 63 letters, digits, '_' or '-', starting with a letter and not 'pg_'")
    if not re.fullmatch(r"[1-9][0-9]{0,3}", own["pool_size"]):
        raise InvalidInput("pool_size= must be a whole number from 1 to 9999")

    defaults = _LIBPQ_DEFAULTS | {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or _CONNECT_SECONDS}
    conninfo = make_conninfo("", **defaults | given | {"client_encoding": "UTF8"})
    return Address(conninfo, _shown(given, own["schema"]), own["schema"], int(own["pool_size"]))


def connect(address: Address) -> Session:
    """Open a connection in autocommit mode with no prepared statements, so that it keeps no state on the server."""
    try:
        return _open(address)
    except psycopg.OperationalError as error:
        if isinstance(error, errors.ConnectionTimeout) or pq.PGconn.ping(address.conninfo.encode()) != pq.Ping.OK:
            raise StoreUnavailable(f"cannot reach {address.shown}: {_reason(error)}") from error
    try:
        return _open(address)  # It may have come up just now.
    except psycopg.OperationalError as error:
        # libpq gives no SQLSTATE for a refused connection, so only the words tell a full server from a wrong password.
        reason = _reason(error)
        kind = StoreUnavailable if any(words in reason for words in _FULL_OR_RESTARTING) else StoreError
        raise kind(f"cannot connect to {address.shown}: {reason}") from error


@contextmanager
def translated(address: Address) -> Iterator[None]:
    """Convert the errors of psycopg and SQLAlchemy to `StoreError`, or to `StoreUnavailable` if a retry may work."""
    try:
        yield
    except DBAPIError as error:
        raise _explain(address.shown, error.orig or error) from error.orig
    except psycopg.Error as error:
        raise _explain(address.shown, error) from error
    except PoolTimeout as error:
        message = f"all connections to {address.shown} were busy for {BUSY_SECONDS} seconds; raise ?pool_size="
        raise StoreUnavailable(message) from error


def commit(session: Session, receipt: UUID) -> None:
    """Commit the open transaction with a `receipt` row, which proves the commit if the connection then breaks."""
    sweep = "" if receipt.int % _SWEEP_EVERY else f"{SWEEP_RECEIPTS};"
    session.execute(f"{sweep} INSERT INTO receipts VALUES ('{receipt}', false); COMMIT")


def was_committed(address: Address, receipt: UUID) -> bool:
    """Return whether the write identified by `receipt` committed. Raise `OutcomeUnknown` if the server is down."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while True:
        try:
            return _check_receipt(address, receipt)
        except StoreError as error:
            if not isinstance(error, StoreUnavailable) or time.monotonic() >= deadline:
                raise OutcomeUnknown(
                    f"the connection to {address.shown} broke during a commit, and the server could not be asked how "
                    f"it ended ({error}); check whether the change is there before repeating it"
                ) from error
            time.sleep(0.2)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _shown(given: dict[str, str], schema: str) -> str:
    user = f"{given['user']}@" if "user" in given else ""
    port = f":{given['port']}" if "port" in given else ""
    option = "" if schema == "reverie" else f"?schema={schema}"
    return f"postgresql://{user}{given.get('host', '')}{port}/{given.get('dbname', '')}{option}"


def _open(address: Address) -> Session:
    with forks.postponed:
        session = psycopg.connect(address.conninfo, autocommit=True, prepare_threshold=None)
        forks.in_child(session, _abandon_socket)
    return session


def _abandon_socket(session: Session) -> None:
    """Close a forked child's copy of the socket without telling the server.

    While the copy stayed open, the server would keep a killed parent's transaction and its locks alive.
    """
    if not session.closed:
        with open(os.devnull, "rb") as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), session.fileno(), inheritable=False)  # libpq still owns the number.


def _reason(error: BaseException) -> str:
    """Return only the first line of an error's message, because the server's detail lines can quote a row."""
    return " ".join(str(error).partition("\n")[0].split())


def _explain(store: str, error: BaseException) -> StoreError:
    state, reason = getattr(error, "sqlstate", None), _reason(error)
    if state.startswith(_TRANSIENT_STATES) if state else isinstance(error, psycopg.OperationalError):
        return StoreUnavailable(f"{store} is busy or out of reach ({reason}); try again")
    match error:
        case errors.DiskFull():
            return StoreError(f"the disk that holds {store} is full; nothing was written")
        case errors.ReadOnlySqlTransaction():
            return StoreError(f"{store} is read-only ({reason}); use the primary, or open it with read_only=True")
        case errors.InsufficientPrivilege():
            return StoreError(f"cannot use {store} ({reason}); grant this role the right, or use the schema's owner")
    return StoreError(f"{store}: {reason}")


def _check_receipt(address: Address, receipt: UUID) -> bool:
    table = f"{quoted(address.schema)}.receipts"
    with translated(address), connect(address) as session:
        session.execute("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '5s'")
        session.execute(f"INSERT INTO {table} VALUES (%s, true) ON CONFLICT DO NOTHING", [receipt])
        return session.execute(f"SELECT FROM {table} WHERE id = %s AND NOT void", [receipt]).rowcount == 1
