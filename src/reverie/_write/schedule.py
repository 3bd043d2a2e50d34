"""Versions that are dated ahead. Each waits for its date, so that it does not answer in place of today's."""

from collections.abc import Collection
from datetime import timedelta

from reverie._store import links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection

_WAITING = Selection(None, "/", status="scheduled", today=True)
#: A time that is ahead by less may be a local time that was read as UTC, or come from a fast clock.
_SKEW = timedelta(days=1)


def is_still_to_come(tx: Transaction, stored: Stored) -> bool:
    """Return whether a record is a plan for later, which a note with no date of its own must leave in place."""
    ahead = stored.record.at - tx.time
    return ahead > _SKEW or (
        ahead > timedelta(0) and bool(records.with_seqs(tx, stored.dataset, _WAITING, [stored.seq]))
    )


def hold_back(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Mark as scheduled those of these records that start later and follow a version that has already begun."""
    for stored in records.with_seqs(tx, dataset, UNRESTRICTED, seqs) if seqs else ():
        if stored.record.at > tx.time:
            earlier = links.follow(tx, dataset, [stored.seq], "earlier", links.HISTORY)
            spans = ((old.record.at, old.record.until) for old in records.with_seqs(tx, dataset, UNRESTRICTED, earlier))
            if any(start <= tx.time and (end is None or end > tx.time) for start, end in spans):
                links.change(tx, stored, scheduled=True)
