"""A journal's entries. One is followed by another, or removed. Only an erasure rewrites one."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sqlalchemy import func, select, true

from reverie._store.backend import Test, Transaction
from reverie._store.schema import copies, entries, payloads, to_json
from reverie._text import checkpoint_copies
from reverie._text.record_copies import marks_of

if TYPE_CHECKING:
    from reverie._store.journals import Journal

_c = entries.c
_OWN_PAYLOAD = (payloads.c.dataset_id == _c.dataset_id) & (payloads.c.serial == _c.payload)


@dataclass(frozen=True, slots=True)
class Entry:
    position: int
    kind: str
    label: str
    author: str
    at: int
    body: Any


def _among(journal: "Journal", test: Test | None) -> Test:
    return (_c.dataset_id == journal.dataset_id) & (_c.journal == journal.journal) & (true() if test is None else test)


def append(tx: Transaction, journal: "Journal", kind: str, label: str, author: str, body: object) -> Entry:
    """Add an entry whose body is JSON. SQLite can erase a body at once, and a label only by compacting."""
    dataset = journal.dataset_id
    serial = _store(tx, dataset, body)
    [position] = tx.column(select(func.coalesce(func.max(_c.position), 0) + 1).where(_among(journal, None)))
    tx.insert(entries, [(dataset, journal.journal, position, kind, label, author, tx.now, serial)])
    index_copies(tx, journal, [body])
    return Entry(position, kind, label, author, tx.now, body)


def _store(tx: Transaction, dataset: int, body: object) -> int:
    serial: int = tx.column(
        select(func.coalesce(func.max(payloads.c.serial), 0) + 1).where(payloads.c.dataset_id == dataset)
    )[0]
    tx.insert(payloads, [(dataset, serial, to_json(body))])
    return serial


def index_copies(tx: Transaction, journal: "Journal", bodies: Iterable[object]) -> None:
    """Make a run or a thread findable from each record that these bodies of its entries hold a copy of."""
    marks = {"run": marks_of, "checkpoints": checkpoint_copies.marks_of}.get(journal.kind)
    if marks and (ids := {id for body in bodies for id in marks(body)}):
        own = (copies.c.dataset_id == journal.dataset_id) & (copies.c.journal == journal.journal)
        new = ids.difference(tx.column(select(copies.c.record).where(own)))
        tx.insert(copies, [(journal.dataset_id, journal.journal, id) for id in sorted(new)])


def rewrite(tx: Transaction, journal: "Journal", position: int, body: object) -> None:
    """Give an entry another body, and destroy the one that it had."""
    own = _among(journal, _c.position == position)
    serial = _store(tx, journal.dataset_id, body)
    old = payloads.c.serial.in_(select(_c.payload).where(own))
    tx.backend.erase_text(tx, payloads, (payloads.c.dataset_id == journal.dataset_id) & old)
    tx.run(entries.update().where(own).values(payload=serial))


def read(
    tx: Transaction,
    journal: "Journal",
    test: Test | None = None,
    *,
    newest_first: bool = False,
    limit: int | None = None,
) -> list[Entry]:
    query = select(_c.position, _c.kind, _c.label, _c.author, _c.at, payloads.c.text).join(payloads, _OWN_PAYLOAD)
    query = query.where(_among(journal, test)).order_by(_c.position.desc() if newest_first else _c.position)
    found = tx.rows(query.limit(limit))
    return [
        Entry(position, kind, label, author, at, json.loads(text)) for position, kind, label, author, at, text in found
    ]


def remove(tx: Transaction, journal: "Journal", test: Test | None = None) -> int:
    """Remove the entries that pass the test, or all, and return how many."""
    theirs = payloads.c.serial.in_(select(_c.payload).where(_among(journal, test)))
    tx.backend.erase_text(tx, payloads, (payloads.c.dataset_id == journal.dataset_id) & theirs)
    return tx.run(entries.delete().where(_among(journal, test))).rowcount
