"""A journal's entries. One is never changed: it is followed by another, or removed."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sqlalchemy import func, select, true

from reverie.store.backend import Test, Transaction
from reverie.store.schema import entries, payloads, to_json

if TYPE_CHECKING:
    from reverie.store.journals import Journal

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
    [serial] = tx.column(
        select(func.coalesce(func.max(payloads.c.serial), 0) + 1).where(payloads.c.dataset_id == dataset)
    )
    [position] = tx.column(select(func.coalesce(func.max(_c.position), 0) + 1).where(_among(journal, None)))
    tx.insert(payloads, [(dataset, serial, to_json(body))])
    tx.insert(entries, [(dataset, journal.journal, position, kind, label, author, tx.now, serial)])
    return Entry(position, kind, label, author, tx.now, body)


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
