"""Keeping a trace from those who cannot read what its call was given, since a model may have reworded that."""

from collections.abc import Collection
from dataclasses import replace
from posixpath import commonpath

from reverie._store import copies, datasets, links, records, transfer
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import UNRESTRICTED
from reverie._types.records import Record


def restricted(tx: Transaction, dataset: DatasetRow, new: Record) -> Record:
    """Return a new trace with no more readers than the records that it used. Any other record is returned as it is."""
    if not (ids := copies.quoted_by(new)):
        return new
    seqs = transfer.numbers(tx, dataset, ids).values()
    used = [stored.record for stored in records.with_seqs(tx, dataset, UNRESTRICTED, seqs)]
    # Another dataset has its own grants, which can change. A session has only its user.
    is_from_elsewhere = len(used) < len(ids) and not dataset.is_session
    # Views go by the given scope, so the trace keeps its place and only a view that covers all of these sees it.
    home = commonpath([new.home, *(record.home for record in used)])
    return replace(
        new,
        private=new.private or is_from_elsewhere or any(record.private for record in used),
        given_scope=new.given_scope if home == new.home else home,
    )


def hide(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Make the traces that used these records of a locked dataset, or used such a trace, private to their authors."""
    waiting = [(dataset, seqs)]
    while waiting:
        traces = copies.traces_of(tx, *waiting.pop(), of_traces=True)
        homes = datasets.matching(tx, s.datasets.c.id.in_(traces) & ~s.datasets.c.is_session) if traces else []
        for home in datasets.in_lock_order(homes):
            locked = dataset if home.id == dataset.id else tx.lock(home)
            if locked and (hidden := _make_private(tx, locked, traces[home.id])):
                waiting.append((locked, hidden))


def _make_private(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> list[int]:
    """Make those of the traces that are shared private to their authors, and return them."""
    shared = [stored for stored in records.with_seqs(tx, dataset, UNRESTRICTED, seqs) if stored.private_to is None]
    for stored in shared:
        links.change_records(tx, stored, private_to=stored.record.author, slot=None)
    if hidden := [stored.seq for stored in shared]:
        datasets.count_private(tx, dataset, hidden)
    return hidden
