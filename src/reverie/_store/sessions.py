"""A session's messages as they came. Each is an entry that is labelled with its record's id, and erased with it."""

from collections.abc import Sequence

from sqlalchemy import func, select

from reverie._store import entries, journals
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.entries import Entry
from reverie._store.journals import Journal
from reverie._store.selection import Selection

_c = s.entries.c


def _journal(tx: Transaction, session: DatasetRow) -> Journal | None:
    return journals.named(tx, session, "conversation", "messages")


def exists(tx: Transaction, session: DatasetRow) -> bool:
    return _journal(tx, session) is not None


def start(tx: Transaction, session: DatasetRow) -> Journal:
    """Return the session's history, which is created if there is none."""
    return _journal(tx, session) or journals.create(
        tx, session, "conversation", "messages", author=session.owner, scope="/"
    )


def append(tx: Transaction, session: DatasetRow, ids: Sequence[str], messages: Sequence[object]) -> None:
    journal = start(tx, session)
    for id, message in zip(ids, messages, strict=True):
        entries.append(tx, journal, "message", id, session.owner, message)


def read(tx: Transaction, session: DatasetRow, selection: Selection) -> list[Entry]:
    """Those whose records are selected, in order."""
    seen = select(s.records.c.id).where(s.records.c.dataset_id == session.id, selection.test(tx.dialect))
    journal = _journal(tx, session)
    return entries.read(tx, journal, (_c.kind == "message") & _c.label.in_(seen)) if journal else []


def overlapping(tx: Transaction, journal: Journal, others: Sequence[Entry]) -> dict[int, str]:
    """Return the labels, by position, of a history's entries that share a label or a position with one of `others`."""
    own = _c.dataset_id == journal.dataset_id, _c.journal == journal.journal
    shared = _c.position.in_([one.position for one in others]) | _c.label.in_([one.label for one in others])
    return {row.position: row.label for row in tx.rows(select(_c.position, _c.label).where(*own, shared))}


def digest(tx: Transaction, session: DatasetRow, scope: str) -> Entry | None:
    """Each scope has its own, since a view of one sees only some of the messages."""
    journal = _journal(tx, session)
    return next(iter(entries.read(tx, journal, (_c.kind == "digest") & (_c.label == scope))), None) if journal else None


def put_digest(tx: Transaction, session: DatasetRow, scope: str, body: object) -> None:
    journal = start(tx, session)
    entries.remove(tx, journal, (_c.kind == "digest") & (_c.label == scope))
    entries.append(tx, journal, "digest", scope, session.owner, body)


def sizes(tx: Transaction, session: DatasetRow, selection: Selection) -> tuple[int, int]:
    """How many of the selected records are messages of its history, and how many are not."""
    own = select(_c.label).where(_c.dataset_id == session.id, _c.kind == "message")
    query = select(func.count().filter(s.records.c.id.in_(own)), func.count()).select_from(s.records)
    [(messages, total)] = tx.rows(query.where(s.records.c.dataset_id == session.id, selection.test(tx.dialect)))
    return messages, total - messages
