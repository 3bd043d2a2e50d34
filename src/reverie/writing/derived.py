"""What becomes of derived records when their sources end or are erased.

A fact lives while any of its sources does. Anything else mixes its sources, so it goes with the first of them.
"""

from collections.abc import Collection
from datetime import datetime

from reverie.records import CONSOLIDATED
from reverie.store import relations, rows, versions
from reverie.store.backend import DatasetRow, Transaction
from reverie.store.rows import UNRESTRICTED, Stored
from reverie.store.selection import Selection

_CURRENT = Selection(None, "/", status="current")


def _left_without(tx: Transaction, dataset: DatasetRow, gone: Collection[int], living: Selection) -> list[Stored]:
    """The derived records that cannot do without these."""
    sources = relations.derived_from(tx, dataset, gone)
    if not sources:
        return []
    others = {seq for own in sources.values() for seq in own} - set(gone)
    alive = {stored.seq for stored in rows.with_seqs(tx, dataset, living, others)}
    return [
        stored
        for stored in rows.with_seqs(tx, dataset, living, sources)
        if stored.record.derived and not (stored.record.kind in CONSOLIDATED and sources[stored.seq] & alive)
    ]


def erased_with(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> set[int]:
    """All that must go with these records, however indirectly it was derived."""
    gone = set(seqs)
    while more := {stored.seq for stored in _left_without(tx, dataset, gone, UNRESTRICTED)} - gone:
        gone |= more
    return gone - set(seqs)


def end_with(tx: Transaction, source: Stored, at: datetime) -> None:
    """Supersede what was derived from a record that has just been superseded."""
    for stored in _left_without(tx, source.dataset, [source.seq], _CURRENT):
        versions.change(tx, stored, superseded=True, until=max(stored.record.at, at), slot=None)
        end_with(tx, stored, at)
