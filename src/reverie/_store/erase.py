"""Erases records, or a whole dataset, from every table."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Column, delete, select

from reverie._store import claims, copies, datasets, journals, keywords, removals, runs
from reverie._store import schema as s
from reverie._store.backend import Clause, DatasetRow, Transaction, batched

#: How many records are erased at a time, which bounds the memory that their terms take.
_GROUP = 2_000


def mark_erased(tx: Transaction) -> None:
    """Flag the transaction as erasing data, so that what lingers in the database's files is cleared on commit."""
    tx.erased = True


def erase_records(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Erase the records `seqs` of a locked dataset, and the copies of them in runs and checkpoints."""
    ids = []
    for group in batched(sorted(seqs), _GROUP):
        ids += _erase_group(tx, dataset, group)
    tx.save_dataset(dataset)
    copies.erase_copies(tx, ids)


def drop_dataset(tx: Transaction, dataset: DatasetRow, *, reset: bool = False) -> None:
    """Erase a locked dataset or session and its contents. With `reset`, its owner may reload it from an export."""
    mark_erased(tx)
    removals.add_dataset(tx, dataset, reset=reset)
    if not dataset.is_session:  # A call that recalls from a session leaves its trace there.
        erase_traces(tx, dataset)
    copies.erase_copies_of_dataset(tx, dataset)
    for table in s.metadata.tables.values():
        if table in s.ERASABLE:
            tx.backend.erase_text(tx, table, table.c.dataset_id == dataset.id)
        elif "dataset_id" in table.c:
            tx.run(table.delete().where(table.c.dataset_id == dataset.id))
    tx.run(s.datasets.delete().where(s.datasets.c.id == dataset.id))


def drop_run_sessions(tx: Transaction, names: Iterable[str]) -> None:
    """Erase the sessions called `names`, which hold the notes of runs, whichever users own them."""
    for name in sorted(names):
        for session in runs.lock_sessions(tx, name):
            drop_dataset(tx, session)


def erase_traces(tx: Transaction, dataset: DatasetRow, seqs: Collection[int] | None = None) -> None:
    """Erase, from every dataset, the traces of calls that were given the records `seqs` (None for all)."""
    traces = copies.traces_of(tx, dataset, seqs)
    if own := traces.pop(dataset.id, None):
        erase_records(tx, dataset, own)
    others = datasets.matching(tx, s.datasets.c.id.in_(traces)) if traces else []
    for other in datasets.lock_each(tx, others):
        erase_records(tx, other, traces[other.id])


def _erase_group(tx: Transaction, dataset: DatasetRow, seqs: Sequence[int]) -> list[str]:
    """Erase one batch of records, update the dataset's counters, and return the records' ids."""
    mark_erased(tx)
    c = s.records.c
    query = select(c.seq, c.id, s.contents.c.terms, c.length, c.embedded, c.private_to)
    query = query.join(s.contents, s.OWN_CONTENTS)
    rows = tx.rows(query.where(s.IN_DATASET, tx.dialect.one_of(c.seq, "seqs")), dataset=dataset.id, seqs=seqs)
    keywords.unindex(tx, dataset, [row.seq for row in rows], [np.frombuffer(row.terms, s.TERM) for row in rows])
    removals.add_marks(tx, (removals.of_record(dataset, row.id) for row in rows))
    dataset.records -= len(rows)
    dataset.length -= sum(row.length for row in rows)
    dataset.private_records -= sum(row.private_to is not None for row in rows)
    dataset.private_length -= sum(row.length for row in rows if row.private_to is not None)
    dataset.unembedded -= sum(not row.embedded for row in rows)
    if dataset.is_session:
        _erase_messages(tx, dataset, [row.id for row in rows])

    def listed(column: Column[Any]) -> Clause:
        return (column.table.c.dataset_id == dataset.id) & tx.dialect.one_of(column, "seqs")

    claims.remove(tx, dataset, seqs)
    dataset.vectors -= tx.run(s.vectors.delete().where(listed(s.vectors.c.seq)), seqs=seqs).rowcount
    for column in s.links.c.source, s.links.c.target, s.jobs.c.seq, s.quotations.c.seq, s.repeat_days.c.seq, c.seq:
        tx.run(delete(column.table).where(listed(column)), seqs=seqs)
    tx.backend.erase_text(tx, s.contents, listed(s.contents.c.seq), seqs=seqs)
    return [row.id for row in rows]


def _erase_messages(tx: Transaction, session: DatasetRow, ids: list[str]) -> None:
    """Erase from a session's chat history the messages stored as the records `ids`, and the history's summaries."""
    c = s.entries.c
    originals = (c.kind == "message") & c.label.in_(ids)
    for journal in journals.matching(tx, session):
        if journals.read_entries(tx, journal, originals, limit=1):
            journals.remove_entries(tx, journal, originals | (c.kind == "digest"))
