"""A session's messages as they came. Each is an entry that is labelled with its record's id, and erased with it.

How long a session may be idle: as long as it was given, or else for ever with a history and a week without.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import func, or_, select

from reverie._store import journals
from reverie._store import schema as s
from reverie._store.backend import DAY, DatasetRow, Test, Transaction, instant
from reverie._store.journals import Entry, Journal
from reverie._store.selection import Selection

_c = s.entries.c


def _journal(tx: Transaction, session: DatasetRow) -> Journal | None:
    return journals.named(tx, session, "conversation", "messages")


def has_history(tx: Transaction, session: DatasetRow) -> bool:
    return _journal(tx, session) is not None


def start_history(tx: Transaction, session: DatasetRow) -> Journal:
    """Return the session's history, which is created if there is none."""
    return _journal(tx, session) or journals.create(
        tx, session, "conversation", "messages", author=session.owner, scope="/"
    )


def append_messages(tx: Transaction, session: DatasetRow, ids: Sequence[str], messages: Sequence[object]) -> None:
    journal = start_history(tx, session)
    for id, message in zip(ids, messages, strict=True):
        journals.append_entry(tx, journal, "message", id, session.owner, message)


def read_messages(tx: Transaction, session: DatasetRow, selection: Selection) -> list[Entry]:
    """Those whose records are selected, in order."""
    seen = select(s.records.c.id).where(s.records.c.dataset_id == session.id, selection.test(tx.dialect))
    journal = _journal(tx, session)
    return journals.read_entries(tx, journal, (_c.kind == "message") & _c.label.in_(seen)) if journal else []


def overlapping(tx: Transaction, journal: Journal, others: Sequence[Entry]) -> dict[int, str]:
    """Return the labels, by position, of a history's entries that share a label or a position with one of `others`."""
    own = _c.dataset_id == journal.dataset_id, _c.journal == journal.journal
    shared = _c.position.in_([one.position for one in others]) | _c.label.in_([one.label for one in others])
    return {row.position: row.label for row in tx.rows(select(_c.position, _c.label).where(*own, shared))}


def digest(tx: Transaction, session: DatasetRow, scope: str) -> Entry | None:
    """Each scope has its own, since a view of one sees only some of the messages."""
    journal = _journal(tx, session)
    return (
        next(iter(journals.read_entries(tx, journal, (_c.kind == "digest") & (_c.label == scope))), None)
        if journal
        else None
    )


def put_digest(tx: Transaction, session: DatasetRow, scope: str, body: object) -> None:
    journal = start_history(tx, session)
    journals.remove_entries(tx, journal, (_c.kind == "digest") & (_c.label == scope))
    journals.append_entry(tx, journal, "digest", scope, session.owner, body)


def sizes(tx: Transaction, session: DatasetRow, selection: Selection) -> tuple[int, int]:
    """How many of the selected records are messages of its history, and how many are not."""
    own = select(_c.label).where(_c.dataset_id == session.id, _c.kind == "message")
    query = select(func.count().filter(s.records.c.id.in_(own)), func.count()).select_from(s.records)
    [(messages, total)] = tx.rows(query.where(s.records.c.dataset_id == session.id, selection.test(tx.dialect)))
    return messages, total - messages


#: The lifetime of a session that holds only notes and was given none.
NOTES_IDLE = 7 * DAY


def micros(idle: timedelta) -> int:
    return idle // timedelta(microseconds=1)


def live(now: int) -> Test:
    """Return the condition on `datasets` for those that have not expired."""
    deadline = s.datasets.c.idle_until
    return or_(deadline.is_(None), deadline > now)


def deadline(session: DatasetRow) -> datetime | None:
    return None if session.idle_until is None else instant(session.idle_until)


def lifetime(session: DatasetRow) -> int:
    """Return the lifetime, in microseconds, of a session that expires."""
    return NOTES_IDLE if session.idle is None else session.idle


def set_lifetime(session: DatasetRow, idle: timedelta | None, *, own: bool) -> None:
    """Set the lifetime, if `idle` is one. A handle's default does not replace one that is the session's `own`."""
    if idle is not None and (own or not session.idle_is_own):
        session.idle, session.idle_is_own = micros(idle), own


def restart_lifetime(tx: Transaction, session: DatasetRow) -> None:
    """Count a locked session's idle time from now. The caller saves the row."""
    is_kept = session.idle is None and has_history(tx, session)
    session.idle_until = None if is_kept else tx.now + lifetime(session)
