"""Which records an agent may not change, and which are a person's."""

from collections.abc import Iterable

from reverie._types.records import AUTHORITY, Origin, Record
from reverie.errors import PermissionDenied


def is_persons(record: Record) -> bool:
    """Return whether more than an agent's word stands behind a record."""
    return AUTHORITY[record.origin] > AUTHORITY["agent"] or record.pinned or record.verified


def protection(record: Record, protect: Origin) -> str | None:
    """Return why tools may not change a record, or None if they may."""
    if AUTHORITY[record.origin] >= AUTHORITY[protect]:
        return f"has the origin {record.origin!r} and is protected from tools"
    return "is pinned and is protected from tools" if record.pinned and record.status == "current" else None


def refuse_protected(records: Iterable[Record], protect: Origin, act: str = "change") -> None:
    for record in records:
        if reason := protection(record, protect):
            raise PermissionDenied(
                f"this would {act} the record {record.id}, which {reason}; if it is wrong, tell the user"
            )
