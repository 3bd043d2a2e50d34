"""A session's chat history and its lifetime.

The history is a journal with one entry for each message, labelled with the id of the message's record. Unless a
lifetime is set, a session with a history never expires, and one without expires after a week of disuse.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import func, or_, select

from reverie._store import journals
from reverie._store import schema as s
from reverie._store.backend import DAY, Clause, DatasetRow, Transaction, from_micros
from reverie._store.journals import Entry, Journal
from reverie._store.selection import Selection

_entry = s.entries.c
#: The lifetime of a session that has no history and was given no lifetime.
_DEFAULT_IDLE = 7 * DAY


def _journal(tx: Transaction, session: DatasetRow) -> Journal | None:
    return journals.find_journal(tx, session, "conversation", "messages")


def has_history(tx: Transaction, session: DatasetRow) -> bool:
    return _journal(tx, session) is not None


def start_history(tx: Transaction, session: DatasetRow) -> Journal:
    """Return the journal of the session's history, creating it if needed."""
    return _journal(tx, session) or journals.create(
        tx, session, "conversation", "messages", author=session.owner, scope="/"
    )


def append_messages(tx: Transaction, session: DatasetRow, ids: Sequence[str], messages: Sequence[object]) -> None:
    """Append `messages` to the history. `ids` are the ids of their records."""
    journal = start_history(tx, session)
    for id, message in zip(ids, messages, strict=True):
        journals.append_entry(tx, journal, "message", id, session.owner, message)


def read_messages(tx: Transaction, session: DatasetRow, selection: Selection) -> list[Entry]:
    """Return a session's chat messages in order, leaving out those whose records fail `selection`."""
    seen = select(s.records.c.id).where(s.records.c.dataset_id == session.id, selection.test(tx.dialect))
    journal = _journal(tx, session)
    return journals.read_entries(tx, journal, (_entry.kind == "message") & _entry.label.in_(seen)) if journal else []


def overlapping(tx: Transaction, journal: Journal, others: Sequence[Entry]) -> dict[int, str]:
    """Find the entries of `journal` that share a position or a label with `others`. Return {position: label}."""
    shared = _entry.position.in_([one.position for one in others]) | _entry.label.in_([one.label for one in others])
    return dict(tx.rows(select(_entry.position, _entry.label).where(journals.entries_of(journal, shared))))


def get_summary(tx: Transaction, session: DatasetRow, scope: str) -> Entry | None:
    """Return the stored summary of the chat messages that are visible in `scope`, or None."""
    journal = _journal(tx, session)
    found = journals.read_entries(tx, journal, (_entry.kind == "digest") & (_entry.label == scope)) if journal else []
    return found[0] if found else None


def put_summary(tx: Transaction, session: DatasetRow, scope: str, body: object) -> None:
    """Replace the stored summary of the chat messages that are visible in `scope`."""
    journal = start_history(tx, session)
    journals.remove_entries(tx, journal, (_entry.kind == "digest") & (_entry.label == scope))
    journals.append_entry(tx, journal, "digest", scope, session.owner, body)


def count_records(tx: Transaction, session: DatasetRow, selection: Selection) -> tuple[int, int]:
    """Count a session's records that pass `selection`, as (chat messages, other records)."""
    own = select(_entry.label).where(_entry.dataset_id == session.id, _entry.kind == "message")
    query = select(func.count().filter(s.records.c.id.in_(own)), func.count()).select_from(s.records)
    [(messages, total)] = tx.rows(query.where(s.records.c.dataset_id == session.id, selection.test(tx.dialect)))
    return messages, total - messages


def micros(idle: timedelta) -> int:
    return idle // timedelta(microseconds=1)


def not_expired(now: int) -> Clause:
    """Return a SQL condition that matches the datasets and sessions that have not expired by `now`."""
    deadline = s.datasets.c.idle_until
    return or_(deadline.is_(None), deadline > now)


def deadline(session: DatasetRow) -> datetime | None:
    """Return when a session expires, or None if it never does."""
    return None if session.idle_until is None else from_micros(session.idle_until)


def lifetime(session: DatasetRow) -> int:
    """Return a session's idle timeout in microseconds, or the default if none was set."""
    return _DEFAULT_IDLE if session.idle is None else session.idle


def set_lifetime(session: DatasetRow, idle: timedelta | None, *, own: bool) -> None:
    """Set a session's idle timeout to `idle`. A default (`own=False`) never overrides an explicit timeout."""
    if idle is not None and (own or not session.idle_is_own):
        session.idle, session.idle_is_own = micros(idle), own


def restart_lifetime(tx: Transaction, session: DatasetRow) -> None:
    """Restart a locked session's idle timer. The caller must save the row."""
    is_kept = session.idle is None and has_history(tx, session)
    session.idle_until = None if is_kept else tx.now + lifetime(session)
