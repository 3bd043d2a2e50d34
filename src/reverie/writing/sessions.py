"""A session lives while it is used."""

from datetime import timedelta

from reverie.requests import Caller
from reverie.runtime import Runtime
from reverie.store import datasets, erasure, schema
from reverie.store.backend import DatasetRow, Transaction

#: A recall renews a session only when this share of its idle time has passed, so that most recalls write nothing.
_RENEW_AFTER = 0.01


def _deadline(now: int, idle: timedelta) -> int:
    return now + idle // timedelta(microseconds=1)


def lock(tx: Transaction, owner: str, name: str) -> DatasetRow:
    """A session that has expired starts again, empty. The caller sets its deadline."""
    session = datasets.lock_or_create(tx, owner, name, is_session=True)
    if session.lapsed(tx.now):
        erasure.drop(tx, session)
        session = datasets.lock_or_create(tx, owner, name, is_session=True)
    return session


def open_for_writing(tx: Transaction, owner: str, name: str, idle: timedelta) -> DatasetRow:
    session = lock(tx, owner, name)
    session.idle_until = _deadline(tx.now, idle)
    return session


def renew(runtime: Runtime, caller: Caller, session: DatasetRow, now: int) -> None:
    if caller.read_only or _deadline(now, caller.session_idle * (1 - _RENEW_AFTER)) <= (session.idle_until or 0):
        return
    with runtime.store.write() as tx:
        if locked := datasets.lock(tx, session):
            locked.idle_until = _deadline(tx.now, caller.session_idle)
            datasets.save(tx, locked)


def erase_expired(tx: Transaction, owner: str | None = None) -> int:
    """Erase one user's expired sessions, or everyone's, and return how many."""
    c, count = schema.datasets.c, 0
    expired = c.idle_until <= tx.now
    for session in datasets.matching(tx, expired if owner is None else expired & (c.owner == owner)):
        if (locked := datasets.lock(tx, session)) and locked.lapsed(tx.now):
            erasure.drop(tx, locked)
            count += 1
    return count
