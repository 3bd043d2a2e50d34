"""What has been erased or revoked, so that loading an older export, or ingesting a file again, does not undo it.

Each removal is kept as a mark: a 64-bit hash of what identifies the thing there. No text or name is stored.
"""

from collections.abc import Collection, Iterable
from typing import Protocol

from sqlalchemy import select

from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction, label_id
from reverie._types.validation import json_text

#: A dropped dataset's ids are read this many at a time, which bounds the memory that they take.
_GROUP = 10_000

_c = s.removals.c


class Place(Protocol):
    """A dataset or a session, in the store or in a file."""

    @property
    def owner(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def is_session(self) -> bool: ...


def _mark(*parts: object) -> int:
    """Return a negative number. The others are the marks of passages, which an export has to tell apart."""
    return label_id(json_text(parts)) | -(2**63)


def of_place(place: Place) -> int:
    return _mark("place", place.is_session, place.owner, place.name)


def of_record(place: Place, id: str) -> int:
    return _mark("record", place.is_session, place.owner, place.name, id)


def of_journal(place: Place, kind: str, name: str, created_at: int) -> int:
    """Return the mark of a run or a thread of checkpoints that was erased, in whole or in part."""
    return _mark("journal", place.owner, place.name, kind, name, created_at)


def of_passage(anchor: str, text: str, turn: int | None) -> int:
    """Return the mark of a text in the document that has a record with the id `anchor`."""
    return ~_mark("passage", anchor, text, turn)


def of_passages(tx: Transaction, after: int, size: int) -> list[int]:
    """Return the next stored marks of passages, in order, starting from `after=0`."""
    return list(tx.column(select(_c.mark).where(_c.mark > after).order_by(_c.mark).limit(size)))


def of_principal(name: str) -> int:
    return _mark("principal", name)


def of_member(group: str, user: str) -> int:
    return _mark("member", group, user)


def add(tx: Transaction, marks: Iterable[int], *, reset: bool = False) -> None:
    """Store marks. `reset` says that their owner erased everything that they had, and so may load it again."""
    if rows := [(mark, reset) for mark in sorted(set(marks))]:
        tx.run(s.removals.delete().where(tx.dialect.one_of(_c.mark, "marks")), marks=[mark for mark, _ in rows])
        tx.insert(s.removals, rows)


def add_dataset(tx: Transaction, dataset: DatasetRow, *, reset: bool) -> None:
    """Mark a dataset or a session that is about to be dropped, and all that is in it."""
    if dataset.lapsed(tx.now):  # An export holds a session's deadline, so its expiry needs no marks.
        return
    j, r = s.journals.c, s.records.c
    journals = tx.rows(select(j.kind, j.name, j.created_at).where(j.dataset_id == dataset.id))
    add(tx, [of_place(dataset), *(of_journal(dataset, *row) for row in journals)], reset=reset)
    for start in range(1, dataset.last_seq + 1, _GROUP):
        ids = tx.column(select(r.id).where(r.dataset_id == dataset.id, r.seq.between(start, start + _GROUP - 1)))
        add(tx, (of_record(dataset, id) for id in ids), reset=reset)


def add_journal(tx: Transaction, dataset_id: int, kind: str, name: str, created_at: int) -> None:
    [row] = tx.rows(select(s.datasets).where(s.datasets.c.id == dataset_id))
    add(tx, [of_journal(DatasetRow(*row), kind, name, created_at)])


def among(tx: Transaction, marks: Collection[int], *, resets: bool = True) -> set[int]:
    """Return those of the marks that are stored. Without `resets`, those of a reset do not count."""
    query = select(_c.mark).where(tx.dialect.one_of(_c.mark, "marks"))
    return set(tx.column(query if resets else query.where(~_c.reset), marks=list(marks))) if marks else set()
