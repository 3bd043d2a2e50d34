"""What moving and checking a store report."""

from dataclasses import dataclass, fields
from typing import Literal


@dataclass(frozen=True, slots=True)
class Loaded:
    """What a load did. Each record of the file is counted in `added`, `existing` or `ignored`."""

    added: int = 0
    #: Records that the store already had. They are left as they are.
    existing: int = 0
    #: Lines that do not apply here: an expired session's, another user's session's, or access rules.
    ignored: int = 0
    #: Added records that met a current record with the same key or text, and now share its history.
    merged: int = 0
    #: Added records that the file gave to someone else, and that are now the caller's.
    reassigned: int = 0

    def __add__(self, other: "Loaded") -> "Loaded":
        return Loaded(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))


@dataclass(frozen=True, slots=True)
class Check:
    """One thing that `doctor` looked at. Unless it is "ok", `advice` says what to do."""

    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    advice: str | None = None


@dataclass(frozen=True, slots=True)
class Health:
    """`ok` is false if any check failed. A warning is work that is waiting, not damage."""

    ok: bool
    checks: list[Check]
