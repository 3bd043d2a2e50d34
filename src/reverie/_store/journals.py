"""Journals: ordered logs of entries, used for runs, threads of checkpoints and session histories.

Lock the dataset before changing a journal. Entries are appended or removed, and only an erasure rewrites one.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from sqlalchemy import func, select, true

from reverie._store import removals
from reverie._store.backend import Clause, DatasetRow, Transaction
from reverie._store.schema import OWN_PAYLOAD, copies, entries, journals, payloads
from reverie._text import checkpoint_copies, record_copies
from reverie._types.validation import json_text

JournalKind = Literal["run", "checkpoints", "conversation"]

_journal, _entry = journals.c, entries.c


@dataclass(slots=True)
class Journal:
    """An ordered log that holds one run, one thread of checkpoints or one chat history. A row of `schema.journals`."""

    dataset_id: int
    journal: int
    kind: JournalKind
    name: str
    author: str
    scope: str
    status: str
    parent: str | None
    created_at: int
    updated_at: int
    lease: str | None = None
    lease_until: int | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    """One entry of a journal. `at` is in microseconds, and `body` is parsed JSON."""

    position: int
    kind: str
    label: str
    author: str
    at: int
    body: Any


def matching(
    tx: Transaction, dataset: DatasetRow, test: Clause | None = None, limit: int | None = None
) -> list[Journal]:
    """Return a dataset's journals that match `test`, oldest first."""
    query = select(journals).where(_journal.dataset_id == dataset.id, true() if test is None else test)
    return [Journal(*row) for row in tx.rows(query.order_by(_journal.journal).limit(limit))]


def find_journal(tx: Transaction, dataset: DatasetRow, kind: JournalKind, name: str) -> Journal | None:
    return next(iter(matching(tx, dataset, (_journal.kind == kind) & (_journal.name == name))), None)


def create(
    tx: Transaction,
    dataset: DatasetRow,
    kind: JournalKind,
    name: str,
    *,
    author: str,
    scope: str,
    parent: str | None = None,
) -> Journal:
    [last] = tx.column(select(func.max(_journal.journal)).where(_journal.dataset_id == dataset.id))
    journal = Journal(dataset.id, (last or 0) + 1, kind, name, author, scope, "", parent, tx.now, tx.now)
    tx.run(journals.insert().values(asdict(journal)))
    return journal


def save(tx: Transaction, journal: Journal) -> None:
    """Write a journal's row back, with `updated_at` set to now."""
    journal.updated_at = tx.now
    tx.run(journals.update().where(row_of(journal)).values(asdict(journal)))


def erase(tx: Transaction, journal: Journal) -> None:
    """Erase a journal and its entries, leaving a tombstone so that loading an old export cannot bring it back."""
    tx.erased = True
    removals.add_journal(tx, journal.dataset_id, journal.kind, journal.name, journal.created_at)
    remove_entries(tx, journal)
    tx.run(copies.delete().where(copies.c.dataset_id == journal.dataset_id, copies.c.journal == journal.journal))
    tx.run(journals.delete().where(row_of(journal)))


def append_entry(tx: Transaction, journal: Journal, kind: str, label: str, author: str, body: object) -> Entry:
    """Append an entry. Keep user text in `body`: SQLite erases a body at once, but a label only by compacting."""
    [last] = tx.column(select(func.max(_entry.position)).where(entries_of(journal)))
    entry = Entry((last or 0) + 1, kind, label, author, tx.now, body)
    insert_entries(tx, journal, [entry])
    return entry


def insert_entries(tx: Transaction, journal: Journal, new: Sequence[Entry]) -> None:
    """Insert entries with the positions and times that they already have."""
    key, bodies = (journal.dataset_id, journal.journal), [entry.body for entry in new]
    numbered = enumerate(new, _insert_payloads(tx, journal, bodies))
    tx.insert(entries, [(*key, e.position, e.kind, e.label, e.author, e.at, serial) for serial, e in numbered])
    _index_copies(tx, journal, bodies)


def read_entries(
    tx: Transaction,
    journal: Journal,
    test: Clause | None = None,
    *,
    newest_first: bool = False,
    limit: int | None = None,
) -> list[Entry]:
    query = select(_entry.position, _entry.kind, _entry.label, _entry.author, _entry.at, payloads.c.text)
    query = query.join(payloads, OWN_PAYLOAD).where(entries_of(journal, test))
    rows = tx.rows(query.order_by(_entry.position.desc() if newest_first else _entry.position).limit(limit))
    return [Entry(position, kind, label, by, at, json.loads(text)) for position, kind, label, by, at, text in rows]


def rewrite_entry(tx: Transaction, journal: Journal, position: int, body: object) -> None:
    """Replace the body of the entry at `position`, and destroy the old body."""
    test = _entry.position == position
    serial = _insert_payloads(tx, journal, [body])
    _erase_payloads(tx, journal, test)
    tx.run(entries.update().where(entries_of(journal, test)).values(payload=serial))


def remove_entries(tx: Transaction, journal: Journal, test: Clause | None = None) -> int:
    """Erase the entries that match `test`, or all entries, and return how many there were."""
    _erase_payloads(tx, journal, test)
    return tx.run(entries.delete().where(entries_of(journal, test))).rowcount


def row_of(journal: Journal) -> Clause:
    return (_journal.dataset_id == journal.dataset_id) & (_journal.journal == journal.journal)


def entries_of(journal: Journal, test: Clause | None = None) -> Clause:
    """Return a SQL condition that matches the entries of `journal`, or only those that also pass `test`."""
    own = (_entry.dataset_id == journal.dataset_id) & (_entry.journal == journal.journal)
    return own if test is None else own & test


def _insert_payloads(tx: Transaction, journal: Journal, bodies: Iterable[object]) -> int:
    """Store `bodies` under consecutive serial numbers, and return the first number."""
    [last] = tx.column(select(func.max(payloads.c.serial)).where(payloads.c.dataset_id == journal.dataset_id))
    first = (last or 0) + 1
    tx.insert(payloads, [(journal.dataset_id, serial, json_text(body)) for serial, body in enumerate(bodies, first)])
    return first


def _erase_payloads(tx: Transaction, journal: Journal, test: Clause | None) -> None:
    theirs = payloads.c.serial.in_(select(_entry.payload).where(entries_of(journal, test)))
    tx.backend.erase_text(tx, payloads, (payloads.c.dataset_id == journal.dataset_id) & theirs)


def _index_copies(tx: Transaction, journal: Journal, bodies: Iterable[object]) -> None:
    """Note which records are quoted in the entry `bodies`, so that erasing a record can find its copies."""
    marks = {"run": record_copies.marks_of, "checkpoints": checkpoint_copies.marks_of}.get(journal.kind)
    if marks and (ids := {id for body in bodies for id in marks(body)}):
        own = (copies.c.dataset_id == journal.dataset_id) & (copies.c.journal == journal.journal)
        new = ids.difference(tx.column(select(copies.c.record).where(own)))
        tx.insert(copies, [(journal.dataset_id, journal.journal, id) for id in sorted(new)])
