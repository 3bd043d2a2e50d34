"""Locks sessions for writing, extends their deadlines as they are used, and erases those that have expired."""

from datetime import timedelta

from reverie._protocol.base import Caller
from reverie._runtime import Runtime
from reverie._store import datasets, erase, schema, sessions
from reverie._store.backend import DatasetRow, Transaction

#: A recall renews a session only when this share of its idle time has passed, so that most recalls write nothing.
_RENEW_AFTER = 0.01


def lock(tx: Transaction, owner: str, name: str) -> DatasetRow:
    """Lock a session, creating it if it is missing or has expired. The caller must set its deadline."""
    session = tx.lock_or_create(owner, name, is_session=True)
    if session.is_expired(tx.now):
        erase.drop_dataset(tx, session)
        session = tx.lock_or_create(owner, name, is_session=True)
    return session


def open_for_writing(tx: Transaction, owner: str, name: str, idle: timedelta | None, *, is_history: bool) -> DatasetRow:
    """Lock a session and restart its idle timer. `idle` is the caller's default timeout for sessions."""
    session = lock(tx, owner, name)
    if is_history:
        sessions.start_history(tx, session)
    sessions.set_lifetime(session, idle, own=False)
    sessions.restart_lifetime(tx, session)
    return session


def mark_as_conversation(tx: Transaction, session: DatasetRow, idle: timedelta | None) -> None:
    """Mark a locked session as a conversation, which never expires unless it has an idle timeout, such as `idle`."""
    sessions.start_history(tx, session)
    sessions.set_lifetime(session, idle, own=True)
    sessions.restart_lifetime(tx, session)
    tx.save_dataset(session)


def renew(runtime: Runtime, caller: Caller, session: DatasetRow, now: int, idle: timedelta | None = None) -> None:
    """Postpone the expiry of `session` after a read. `idle` is the timeout that it was opened with, if any.

    A read can lengthen the timeout, but never shortens it, and never makes a permanent conversation expire.
    """

    def longest_lifetime(row: DatasetRow) -> int:
        offered = idle if idle is not None or row.idle_is_own else caller.session_idle
        return max(sessions.lifetime(row), sessions.micros(offered or timedelta(0)))

    def is_due(row: DatasetRow) -> bool:
        return row.idle_until is not None and now + longest_lifetime(row) * (1 - _RENEW_AFTER) > row.idle_until

    if caller.read_only or not is_due(session):
        return
    with runtime.store.write() as tx:
        if (locked := tx.lock(session)) and is_due(locked):
            if (longest := longest_lifetime(locked)) > sessions.lifetime(locked):
                locked.idle, locked.idle_is_own = longest, idle is not None
            locked.idle_until = tx.now + longest
            tx.save_dataset(locked)


def erase_expired(tx: Transaction, owner: str | None = None) -> int:
    """Erase the expired sessions of `owner`, or of everyone if it is None, and return how many."""
    c, count = schema.datasets.c, 0
    expired = c.idle_until <= tx.now
    for session in datasets.matching(tx, expired if owner is None else expired & (c.owner == owner)):
        if (locked := tx.lock(session)) and locked.is_expired(tx.now):
            erase.drop_dataset(tx, locked)
            count += 1
    return count
