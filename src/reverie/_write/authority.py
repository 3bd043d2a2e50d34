"""An agent's word gives way to a stronger record: it may dispute one, and can change nothing else about it."""

from collections.abc import Sequence
from datetime import datetime

from reverie._store.backend import Transaction
from reverie._store.records import Stored
from reverie._types.records import AUTHORITY, Record
from reverie._write import derived


def is_agents(record: Record) -> bool:
    return record.origin == "agent"


def defers(record: Record, other: Record) -> bool:
    return is_agents(record) and (other.pinned or AUTHORITY[other.origin] > AUTHORITY[record.origin])


def last_said(stored: Stored) -> datetime:
    return stored.affirmed or stored.record.at


def precedence(stored: Stored) -> tuple[object, ...]:
    """Sorts the side of a dispute that should be read first, the more authoritative and then the newer, last."""
    record = stored.record
    pinned_below_user = record.pinned and AUTHORITY[record.origin] < AUTHORITY["user"]  # An agent cannot outrank a pin.
    return AUTHORITY["agent" if pinned_below_user else record.origin], pinned_below_user, last_said(stored), stored.seq


def voices(tx: Transaction, stored: Stored) -> list[Record]:
    """A fact and the texts that say it, whose pins and origins it may lack."""
    return [stored.record, *(text.record for text in derived.roots(tx, stored) if text.record.status == "current")]


def any_defers(ours: Sequence[Record], theirs: Sequence[Record]) -> bool:
    return any(defers(record, other) for record in ours for other in theirs)


def either_defers(tx: Transaction, one: Stored, other: Stored) -> bool:
    ours, theirs = voices(tx, one), voices(tx, other)
    return any_defers(ours, theirs) or any_defers(theirs, ours)
