"""Connections to the server, and what its failures mean."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import errors, pq
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from reverie._store.postgres.connection import Address
from reverie._types import forks
from reverie.errors import StoreError, StoreUnavailable

Session = psycopg.Connection[tuple[Any, ...]]

#: For a lock or a pooled connection. Long enough to wait out another writer's largest batch.
BUSY_SECONDS = 120

#: SQLSTATE prefixes: a broken connection, a deadlock, too many connections, a lock timeout, a shutdown or a cancel.
_PASSING = ("08", "40", "53300", "55P03", "57", "25P03")
_FULL_OR_RESTARTING = ("too many", "connection slots", "no more connections", "system is", "refused", "closed the")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def connect(address: Address) -> Session:
    """A connection with no state of its own: nothing is prepared, and transactions are begun by hand."""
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
        lasting = not any(words in reason for words in _FULL_OR_RESTARTING)
        raise (StoreError if lasting else StoreUnavailable)(f"cannot connect to {address.shown}: {reason}") from error


def _open(address: Address) -> Session:
    with forks.postponed:
        session = psycopg.connect(address.conninfo, autocommit=True, prepare_threshold=None)
        forks.in_child(session, _let_go)
    return session


def _let_go(session: Session) -> None:
    """Give up a forked child's copy of the socket, without a word to the server.

    While the copy was open, the server would keep a killed parent's transaction, and its locks, alive.
    """
    if not session.closed:
        with open(os.devnull, "rb") as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), session.fileno(), inheritable=False)  # libpq still owns the number.


def _reason(error: BaseException) -> str:
    """The first line only: the server's detail lines can quote a row."""
    return " ".join(str(error).partition("\n")[0].split())


@contextmanager
def translated(address: Address) -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        raise _explain(address.shown, error.orig or error) from error.orig
    except psycopg.Error as error:
        raise _explain(address.shown, error) from error
    except PoolTimeout as error:
        message = f"all connections to {address.shown} were busy for {BUSY_SECONDS} seconds; raise ?pool_size="
        raise StoreUnavailable(message) from error


def _explain(store: str, error: BaseException) -> StoreError:
    state, reason = getattr(error, "sqlstate", None), _reason(error)
    if state.startswith(_PASSING) if state else isinstance(error, psycopg.OperationalError):
        return StoreUnavailable(f"{store} is busy or out of reach ({reason}); try again")
    match error:
        case errors.DiskFull():
            return StoreError(f"the disk that holds {store} is full; nothing was written")
        case errors.ReadOnlySqlTransaction():
            return StoreError(f"{store} is read-only ({reason}); use the primary, or open it with read_only=True")
        case errors.InsufficientPrivilege():
            return StoreError(f"cannot use {store} ({reason}); grant this role the right, or use the schema's owner")
    return StoreError(f"{store}: {reason}")
