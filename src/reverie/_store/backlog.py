"""Records that still need their vectors."""

from typing import Any

from sqlalchemy import Select, func, not_, select

from reverie._store import datasets, records
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Test, Transaction, Vector
from reverie._store.insert import add_vectors
from reverie._store.selection import IN_DATASET, Selection

_WAITING = select(s.records.c.seq).where(IN_DATASET, not_(s.records.c.embedded))


def _waiting_in(tx: Transaction, among: Test, reach: Selection, *columns: Any) -> Select[Any]:
    places = select(s.datasets.c.id).where(among, s.datasets.c.unembedded > 0)
    c = s.records.c
    return select(*columns).where(c.dataset_id.in_(places), not_(c.embedded), reach.test(tx.dialect))


def count(tx: Transaction, among: Test, reach: Selection = records.UNRESTRICTED) -> int:
    return int(tx.column(_waiting_in(tx, among, reach, func.count(s.records.c.seq)))[0])


def waiting(tx: Transaction, among: Test, reach: Selection, limit: int) -> list[records.Stored]:
    """Up to `limit` of those within `reach`, all in one of these datasets."""
    for id in tx.column(_waiting_in(tx, among, reach, s.records.c.dataset_id).limit(1)):
        [dataset] = datasets.matching(tx, s.datasets.c.id == id)
        seqs = tx.column(_WAITING.where(reach.test(tx.dialect)).limit(limit), dataset=id)
        return records.with_seqs(tx, dataset, records.UNRESTRICTED, seqs)
    return []


def fill(tx: Transaction, dataset: DatasetRow, windows: dict[int, Vector]) -> None:
    """Store vectors, except for records that were erased or embedded by someone else in the meantime."""
    if (locked := datasets.lock(tx, dataset)) is None:
        return
    listed = tx.dialect.one_of(s.records.c.seq, "seqs")
    seqs = sorted(tx.column(_WAITING.where(listed), dataset=locked.id, seqs=list(windows)))
    add_vectors(tx, locked, {seq: windows[seq] for seq in seqs})
    tx.run(s.records.update().where(IN_DATASET, listed).values(embedded=True), dataset=locked.id, seqs=seqs)
    locked.unembedded -= len(seqs)
    datasets.save(tx, locked)


def restart(tx: Transaction) -> None:
    """Drop every vector in the store, so that every record is waiting."""
    c = s.datasets.c
    tx.run(s.vectors.delete())
    tx.run(s.records.update().values(embedded=False))
    tx.run(s.datasets.update().values(unembedded=c.records, vectors=0, vector_epoch=c.vector_epoch + 1))
