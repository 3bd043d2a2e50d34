"""Tombstones for what was erased or revoked, so that loading an old export or ingesting again does not restore it.

A tombstone, or "mark", is a 64-bit hash of the thing's identity. No text or name is stored.
"""

from collections.abc import Collection, Iterable
from typing import Protocol

from sqlalchemy import select

from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction, label_id
from reverie._types.validation import json_text

#: How many of a dropped dataset's ids are read at a time, which bounds the memory that they take.
_GROUP = 10_000

_removal = s.removals.c


class Place(Protocol):
    """A dataset or a session, either in the store or in an export file."""

    @property
    def owner(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def is_session(self) -> bool: ...


def _mark(*parts: object) -> int:
    """Hash `parts` to a negative number. Positive hashes are reserved for passages, so that an export can list them."""
    return label_id(json_text(parts)) | -(2**63)


def of_place(place: Place) -> int:
    """Return the tombstone hash that records the erasure of a dataset or a session."""
    return _mark("place", place.is_session, place.owner, place.name)


def of_record(place: Place, id: str) -> int:
    return _mark("record", place.is_session, place.owner, place.name, id)


def of_journal(place: Place, kind: str, name: str, created_at: int) -> int:
    """Return the tombstone hash that records the full or partial erasure of a run or a thread of checkpoints."""
    return _mark("journal", place.owner, place.name, kind, name, created_at)


def of_passage(anchor: str, text: str, turn: int | None) -> int:
    """Return the tombstone hash of an erased passage. `anchor` is the id of a record in the same document."""
    return ~_mark("passage", anchor, text, turn)


def of_passages(tx: Transaction, after: int, size: int) -> list[int]:
    """Return the next `size` tombstone hashes of erased passages, in order. Pass `after=0` for the first page."""
    return list(tx.column(select(_removal.mark).where(_removal.mark > after).order_by(_removal.mark).limit(size)))


def of_principal(name: str) -> int:
    return _mark("principal", name)


def of_member(group: str, user: str) -> int:
    return _mark("member", group, user)


def add_marks(tx: Transaction, marks: Iterable[int], *, reset: bool = False) -> None:
    """Store the tombstone hashes `marks`. With `reset`, the data's owner may still load it back from an export."""
    if rows := [(mark, reset) for mark in sorted(set(marks))]:
        tx.run(s.removals.delete().where(tx.dialect.one_of(_removal.mark, "marks")), marks=[mark for mark, _ in rows])
        tx.insert(s.removals, rows)


def add_dataset(tx: Transaction, dataset: DatasetRow, *, reset: bool) -> None:
    """Store tombstones for a dataset or session that is about to be dropped, and for all that is in it."""
    if dataset.is_expired(tx.now):  # An export includes a session's deadline, so expiry needs no tombstones.
        return
    j, r = s.journals.c, s.records.c
    journals = tx.rows(select(j.kind, j.name, j.created_at).where(j.dataset_id == dataset.id))
    add_marks(tx, [of_place(dataset), *(of_journal(dataset, *row) for row in journals)], reset=reset)
    for start in range(1, dataset.last_seq + 1, _GROUP):
        ids = tx.column(select(r.id).where(r.dataset_id == dataset.id, r.seq.between(start, start + _GROUP - 1)))
        add_marks(tx, (of_record(dataset, id) for id in ids), reset=reset)


def add_journal(tx: Transaction, dataset_id: int, kind: str, name: str, created_at: int) -> None:
    [row] = tx.rows(select(s.datasets).where(s.datasets.c.id == dataset_id))
    add_marks(tx, [of_journal(DatasetRow(*row), kind, name, created_at)])


def stored_marks(tx: Transaction, marks: Collection[int], *, resets: bool = True) -> set[int]:
    """Return which of the tombstone hashes `marks` are stored. With `resets=False`, skip those from a full reset."""
    query = select(_removal.mark).where(tx.dialect.one_of(_removal.mark, "marks"))
    return set(tx.column(query if resets else query.where(~_removal.reset), marks=list(marks))) if marks else set()
