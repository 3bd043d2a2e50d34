"""The rows of `datasets`: finding, creating and locking them.

Each dataset's write policy, and which session notes it has been given.
"""

from collections.abc import Collection, Iterable

from sqlalchemy import func, select

from reverie._store.backend import DatasetRow, Test, Transaction
from reverie._store.records import Stored
from reverie._store.schema import datasets, promotions, records

COUNTERS = ("records", "length", "private_records", "private_length", "unembedded", "vectors")


def matching(tx: Transaction, test: Test, limit: int | None = None) -> list[DatasetRow]:
    return [DatasetRow(*row) for row in tx.rows(select(datasets).where(test).order_by(datasets.c.id).limit(limit))]


def in_lock_order(found: Iterable[DatasetRow]) -> list[DatasetRow]:
    """Sort datasets into the one order that writers lock them in, so that no two wait for each other."""
    return sorted(found, key=lambda one: (one.owner, one.name, one.is_session))


def count_private(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Add records of a locked dataset that have just become private to its counters, and save them."""
    these = records.c.dataset_id == dataset.id, tx.dialect.one_of(records.c.seq, "seqs")
    dataset.private_records += len(seqs)
    dataset.private_length += tx.column(select(func.sum(records.c.length)).where(*these), seqs=list(seqs))[0] or 0
    tx.save_dataset(dataset)


def promoted(tx: Transaction, session: DatasetRow, target: DatasetRow) -> set[tuple[int, bool]]:
    """The session's notes that were copied to the target, and whether each was verified at the time."""
    c = promotions.c
    return {
        tuple(row)
        for row in tx.rows(select(c.seq, c.verified).where(c.dataset_id == session.id, c.target == target.id))
    }


def note_promoted(tx: Transaction, notes: Iterable[tuple[Stored, int | None]], target: DatasetRow) -> None:
    """Note that these were promoted, each with the `seq` of its copy, if one was made."""
    tx.insert(promotions, [(note.dataset.id, target.id, note.seq, note.record.verified, copy) for note, copy in notes])
