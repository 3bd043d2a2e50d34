"""Ranks records by trust. An agent's record may dispute a pinned or more trusted one, but never changes it."""

from collections.abc import Sequence

from reverie._store.backend import Transaction
from reverie._store.records import Stored
from reverie._types.records import AUTHORITY, Record
from reverie._write import derived, subjects


def defers(record: Record, other: Record) -> bool:
    """Return whether `record` is an agent's and must give way to `other`, which is pinned or more trusted."""
    return record.origin == "agent" and (other.pinned or AUTHORITY[other.origin] > AUTHORITY[record.origin])


def may_supersede(newer: Record, older: Record) -> bool:
    """Return whether `newer`, whose text updates `older`, is allowed to supersede it automatically.

    It is not if it is less trusted or expires sooner, if `older` is pinned, or if their subjects may differ.
    """
    if subjects.may_differ_in_subject(newer, older) or subjects.may_differ_in_group(newer, older):
        return False
    expires_sooner = newer.expires is not None and (older.expires is None or older.expires > newer.expires)
    return AUTHORITY[newer.origin] >= AUTHORITY[older.origin] and not expires_sooner and not older.pinned


def precedence(stored: Stored) -> tuple[object, ...]:
    """Return a sort key for the sides of a dispute. The more trusted side, and then the newer, sorts last."""
    record = stored.record
    # A pinned record of a weak origin ranks just above an agent's, so that an agent cannot outrank a pin.
    pinned_below_user = record.pinned and AUTHORITY[record.origin] < AUTHORITY["user"]
    rank = AUTHORITY["agent" if pinned_below_user else record.origin]
    return rank, pinned_below_user, stored.last_stated, stored.seq


def with_source_texts(tx: Transaction, stored: Stored) -> list[Record]:
    """Return the record and the current texts that it was extracted from, which may be pinned when it is not."""
    return [stored.record, *(text.record for text in derived.roots(tx, stored) if text.record.status == "current")]


def any_defers(ours: Sequence[Record], theirs: Sequence[Record]) -> bool:
    return any(defers(record, other) for record in ours for other in theirs)


def either_defers(tx: Transaction, one: Stored, other: Stored) -> bool:
    """Return whether one record is an agent's and the other is pinned or more trusted, counting their source texts."""
    ours, theirs = with_source_texts(tx, one), with_source_texts(tx, other)
    return any_defers(ours, theirs) or any_defers(theirs, ours)
