"""Queries on datasets: listing them, locking several at once, and tracking the notes copied to them from sessions."""

from collections.abc import Collection, Iterable, Iterator

from sqlalchemy import func, select

from reverie._store.backend import Clause, DatasetRow, Transaction
from reverie._store.records import Stored
from reverie._store.schema import datasets, promotions, records

#: The columns of `datasets` that can be recomputed from other tables.
COUNTERS = ("records", "length", "private_records", "private_length", "unembedded", "vectors")


def matching(tx: Transaction, test: Clause, limit: int | None = None) -> list[DatasetRow]:
    """Return the datasets and sessions that match `test`, oldest first."""
    return [DatasetRow(*row) for row in tx.rows(select(datasets).where(test).order_by(datasets.c.id).limit(limit))]


def in_lock_order(found: Iterable[DatasetRow]) -> list[DatasetRow]:
    """Sort datasets into the order in which every writer locks them, which prevents deadlocks."""
    return sorted(found, key=lambda one: (one.owner, one.name, one.is_session))


def lock_each(tx: Transaction, found: Iterable[DatasetRow]) -> Iterator[DatasetRow]:
    """Lock and yield the datasets one by one, in lock order, skipping any that has been dropped."""
    return filter(None, map(tx.lock, in_lock_order(found)))


def adjust_private_counts(tx: Transaction, dataset: DatasetRow, seqs: Collection[int], *, sign: int = 1) -> None:
    """Add the records `seqs` to a locked dataset's totals of private records, or subtract them with `sign=-1`."""
    these = records.c.dataset_id == dataset.id, tx.dialect.one_of(records.c.seq, "seqs")
    [length] = tx.column(select(func.sum(records.c.length)).where(*these), seqs=list(seqs))
    dataset.private_records += sign * len(seqs)
    dataset.private_length += sign * (length or 0)
    tx.save_dataset(dataset)


def promoted_notes(tx: Transaction, session: DatasetRow, target: DatasetRow) -> set[tuple[int, bool]]:
    """Return the `seq` of each note that was copied from `session` to `target`, and whether it was verified then."""
    c = promotions.c
    query = select(c.seq, c.verified).where(c.dataset_id == session.id, c.target == target.id)
    return set(map(tuple, tx.rows(query)))


def add_promotions(tx: Transaction, notes: Iterable[tuple[Stored, int | None]], target: DatasetRow) -> None:
    """Record that session notes were copied to `target`. `notes` holds (note, its copy's number or None if merged)."""
    tx.insert(promotions, [(note.dataset.id, target.id, note.seq, note.record.verified, copy) for note, copy in notes])
