"""How long a session may be idle: as long as it was given, or else for ever with a history and a week without."""

from datetime import datetime, timedelta

from sqlalchemy import or_

from reverie._store import schema, sessions
from reverie._store.backend import DatasetRow, Test, Transaction

#: The lifetime of a session that holds only notes and was given none.
NOTES_IDLE = 7 * schema.DAY


def micros(idle: timedelta) -> int:
    return idle // timedelta(microseconds=1)


def live(now: int) -> Test:
    """Return the condition on `datasets` for those that have not expired."""
    deadline = schema.datasets.c.idle_until
    return or_(deadline.is_(None), deadline > now)


def deadline(session: DatasetRow) -> datetime | None:
    return None if session.idle_until is None else schema.instant(session.idle_until)


def span(session: DatasetRow) -> int:
    """Return the lifetime, in microseconds, of a session that expires."""
    return NOTES_IDLE if session.idle is None else session.idle


def give(session: DatasetRow, idle: timedelta | None, *, own: bool) -> None:
    """Set the lifetime, if `idle` is one. A handle's default does not replace one that is the session's `own`."""
    if idle is not None and (own or not session.idle_is_own):
        session.idle, session.idle_is_own = micros(idle), own


def restart(tx: Transaction, session: DatasetRow) -> None:
    """Count a locked session's idle time from now. The caller saves the row."""
    is_kept = session.idle is None and sessions.exists(tx, session)
    session.idle_until = None if is_kept else tx.now + span(session)
