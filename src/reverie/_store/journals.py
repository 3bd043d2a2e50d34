"""The rows of `journals`: runs and threads of checkpoints. Whoever changes one holds its dataset's lock.

A journal's entries. One is followed by another, or removed. Only an erasure rewrites one.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal

from sqlalchemy import func, select, true

from reverie._store import removals
from reverie._store.backend import DatasetRow, Test, Transaction
from reverie._store.schema import copies, entries, journals, payloads
from reverie._text import checkpoint_copies
from reverie._text.record_copies import marks_of
from reverie._types.validation import json_text

_entry = entries.c
_OWN_PAYLOAD = (payloads.c.dataset_id == _entry.dataset_id) & (payloads.c.serial == _entry.payload)


@dataclass(frozen=True, slots=True)
class Entry:
    position: int
    kind: str
    label: str
    author: str
    at: int
    body: Any


def _among(journal: "Journal", test: Test | None) -> Test:
    return (
        (_entry.dataset_id == journal.dataset_id)
        & (_entry.journal == journal.journal)
        & (true() if test is None else test)
    )


def append_entry(tx: Transaction, journal: "Journal", kind: str, label: str, author: str, body: object) -> Entry:
    """Add an entry whose body is JSON. SQLite can erase a body at once, and a label only by compacting."""
    dataset = journal.dataset_id
    serial = _store(tx, dataset, body)
    [position] = tx.column(select(func.coalesce(func.max(_entry.position), 0) + 1).where(_among(journal, None)))
    tx.insert(entries, [(dataset, journal.journal, position, kind, label, author, tx.now, serial)])
    index_copies(tx, journal, [body])
    return Entry(position, kind, label, author, tx.now, body)


def _store(tx: Transaction, dataset: int, body: object) -> int:
    serial: int = tx.column(
        select(func.coalesce(func.max(payloads.c.serial), 0) + 1).where(payloads.c.dataset_id == dataset)
    )[0]
    tx.insert(payloads, [(dataset, serial, json_text(body))])
    return serial


def index_copies(tx: Transaction, journal: "Journal", bodies: Iterable[object]) -> None:
    """Make a run or a thread findable from each record that these bodies of its entries hold a copy of."""
    marks = {"run": marks_of, "checkpoints": checkpoint_copies.marks_of}.get(journal.kind)
    if marks and (ids := {id for body in bodies for id in marks(body)}):
        own = (copies.c.dataset_id == journal.dataset_id) & (copies.c.journal == journal.journal)
        new = ids.difference(tx.column(select(copies.c.record).where(own)))
        tx.insert(copies, [(journal.dataset_id, journal.journal, id) for id in sorted(new)])


def rewrite_entry(tx: Transaction, journal: "Journal", position: int, body: object) -> None:
    """Give an entry another body, and destroy the one that it had."""
    own = _among(journal, _entry.position == position)
    serial = _store(tx, journal.dataset_id, body)
    old = payloads.c.serial.in_(select(_entry.payload).where(own))
    tx.backend.erase_text(tx, payloads, (payloads.c.dataset_id == journal.dataset_id) & old)
    tx.run(entries.update().where(own).values(payload=serial))


def read_entries(
    tx: Transaction,
    journal: "Journal",
    test: Test | None = None,
    *,
    newest_first: bool = False,
    limit: int | None = None,
) -> list[Entry]:
    query = select(_entry.position, _entry.kind, _entry.label, _entry.author, _entry.at, payloads.c.text).join(
        payloads, _OWN_PAYLOAD
    )
    query = query.where(_among(journal, test)).order_by(_entry.position.desc() if newest_first else _entry.position)
    found = tx.rows(query.limit(limit))
    return [
        Entry(position, kind, label, author, at, json.loads(text)) for position, kind, label, author, at, text in found
    ]


def remove_entries(tx: Transaction, journal: "Journal", test: Test | None = None) -> int:
    """Remove the entries that pass the test, or all, and return how many."""
    theirs = payloads.c.serial.in_(select(_entry.payload).where(_among(journal, test)))
    tx.backend.erase_text(tx, payloads, (payloads.c.dataset_id == journal.dataset_id) & theirs)
    return tx.run(entries.delete().where(_among(journal, test))).rowcount


JournalKind = Literal["run", "checkpoints", "conversation"]

_c = journals.c


@dataclass(slots=True)
class Journal:
    """The fields are `schema.journals`' columns."""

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


def matching(tx: Transaction, dataset: DatasetRow, test: Test | None = None, limit: int | None = None) -> list[Journal]:
    """A dataset's journals, oldest first."""
    query = select(journals).where(_c.dataset_id == dataset.id, true() if test is None else test)
    return [Journal(*row) for row in tx.rows(query.order_by(_c.journal).limit(limit))]


def named(tx: Transaction, dataset: DatasetRow, kind: JournalKind, name: str) -> Journal | None:
    return next(iter(matching(tx, dataset, (_c.kind == kind) & (_c.name == name))), None)


def create(
    tx: Transaction,
    dataset: DatasetRow,
    kind: JournalKind,
    name: str,
    *,
    author: str,
    scope: str,
    status: str = "",
    parent: str | None = None,
) -> Journal:
    [last] = tx.column(select(func.max(_c.journal)).where(_c.dataset_id == dataset.id))
    journal = Journal(dataset.id, (last or 0) + 1, kind, name, author, scope, status, parent, tx.now, tx.now)
    tx.run(journals.insert().values(asdict(journal)))
    return journal


def _is(journal: Journal) -> Test:
    return (_c.dataset_id == journal.dataset_id) & (_c.journal == journal.journal)


def save(tx: Transaction, journal: Journal) -> None:
    journal.updated_at = tx.now
    tx.run(journals.update().where(_is(journal)).values(asdict(journal)))


def erase(tx: Transaction, journal: Journal) -> None:
    tx.erased = True
    removals.add_journal(tx, journal.dataset_id, journal.kind, journal.name, journal.created_at)
    remove_entries(tx, journal)
    tx.run(copies.delete().where(copies.c.dataset_id == journal.dataset_id, copies.c.journal == journal.journal))
    tx.run(journals.delete().where(_is(journal)))
