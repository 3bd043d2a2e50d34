"""The plain values that calls return.

How one reader weighs what is relevant, what is recent and what is important.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import PurePath
from typing import Any, Literal

from reverie.errors import InvalidInput

Kind = Literal["fact", "decision", "lesson", "message", "passage", "trace", "episode", "procedure", "summary"]
Origin = Literal["record", "user", "tool", "agent", "model"]
#: A "scheduled" version is dated ahead, and waits for the one before it to end.
Status = Literal["current", "superseded", "expired", "scheduled"]
#: A caller "replaces" a record, and consolidation "supersedes" or "disputes" one. A record "derives" from its source.
LinkKind = Literal["replaces", "supersedes", "disputes", "derives"]
Outcome = Literal["added", "duplicate", "replaced", "disputed"]
Right = Literal["read", "write", "delete", "share"]
JobStatus = Literal["pending", "running", "parked", "failed"]

#: Kinds that state something, so that saying them twice adds nothing. The others are kept as they came.
CONSOLIDATED: frozenset[Kind] = frozenset({"fact", "decision", "lesson"})
AUTHORITY: dict[Origin, int] = {"record": 3, "user": 2, "tool": 2, "agent": 1, "model": 0}


def describe_place(place: Mapping[str, Any]) -> str:
    """Where in a document a text is, such as "Install > Linux, lines 4-9"."""
    parts = [f"{name} {place[name]}" for name in ("page", "slide", "sheet") if place.get(name)]
    if (headings := place.get("headings")) and isinstance(headings, list):
        parts.append(" > ".join(map(str, headings)))
    if row := place.get("row"):
        parts.append(f"row {row}")
    elif line := place.get("line"):
        last = place.get("last_line") or line
        parts.append(f"line {line}" if last == line else f"lines {line}-{last}")
    return ", ".join(parts)


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """One stored thing. It is in a dataset or in a session, never both."""

    id: str
    text: str
    kind: Kind
    status: Status
    dataset: str | None
    session: str | None
    owner: str
    author: str
    scope: str
    key: str | None
    at: datetime
    recorded_at: datetime
    until: datetime | None
    expires: datetime | None
    source: str | None
    sources: list[str]
    origin: Origin
    verified: bool
    confidence: float
    importance: float
    categories: list[str]
    metadata: dict[str, Any]
    private: bool
    pinned: bool
    speaker: str | None
    thread: str | None
    title: str | None
    #: Helpful votes less unhelpful ones.
    feedback: int = 0
    #: Made by Reverie from other records, and erased with them.
    derived: bool = False
    #: Set when `scope` was inferred: the scope that it was written to, which `scope` is within.
    given_scope: str | None = None
    #: Which of "categories" and "importance" were inferred.
    inferred: list[str] = field(default_factory=list)

    @property
    def home(self) -> str:
        """The scope that the caller gave. Repeats and updates are found only within one."""
        return self.given_scope or self.scope

    @property
    def citation(self) -> str | None:
        """Where to look it up, such as "report.pdf, page 3". For a record that is not from a document, its source."""
        if not (self.source and self.thread and self.kind in ("passage", "message")):
            return self.source
        path = PurePath(self.source)
        name = path.name if path.is_absolute() else self.source
        return ", ".join(filter(None, (name, describe_place(self.metadata))))

    @property
    def is_extracted(self) -> bool:
        """Whether it is a fact that was read from a longer text, which is shown in its place."""
        return self.derived and self.kind in CONSOLIDATED


@dataclass(frozen=True, slots=True, kw_only=True)
class Match(Record):
    """A recalled record. `reasons` holds what each signal added to `score`."""

    score: float
    reasons: dict[str, float]
    #: The part of a long text that bears on the question, or all of a short one.
    excerpt: str
    #: The facts that dispute it. They are among the matches too, unless the limit parts them.
    conflicts: list[Record] = field(default_factory=list)
    #: The statements in its text that have since been superseded.
    outdated: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Dispute:
    """Two current facts that may not both be true. `first` is the more authoritative, or else the newer."""

    first: Record
    second: Record


@dataclass(frozen=True, slots=True)
class Saved:
    """What one write did. `related` holds the records that it repeats, replaced or disputes."""

    id: str
    outcome: Outcome
    related: list[Record] = field(default_factory=list)
    #: The kinds of credential that were taken out of the note.
    redacted: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Page:
    """Part of a listing. `after` continues it, and is None on the last page."""

    records: list[Record]
    after: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Lineage:
    """The records that one was made from, those made from it, and the current ones that dispute it."""

    sources: list[Record]
    derived: list[Record]
    conflicts: list[Record]


@dataclass(frozen=True, slots=True)
class Identity:
    """Who a handle acts as. On a server, its key decides."""

    user: str
    read_only: bool


@dataclass(frozen=True, slots=True)
class Dataset:
    """A dataset, with the number of current records that the caller can see in it."""

    name: str
    owner: str
    records: int
    created_at: datetime
    #: What this handle may do there.
    rights: list[Right]


@dataclass(frozen=True, slots=True)
class Tree:
    """A scope and those below it. `records` counts the current records in it and its children."""

    scope: str
    records: int
    children: list["Tree"]

    def __str__(self) -> str:
        return "\n".join(self._lines(0))

    def _lines(self, depth: int) -> Iterator[str]:
        yield f"{'  ' * depth}{self.scope} ({self.records})"
        for child in self.children:
            yield from child._lines(depth + 1)


@dataclass(frozen=True, slots=True, kw_only=True)
class Stats:
    """Counts over all that the caller can see. Only the store's owner is told its size and LLM spending."""

    datasets: int
    sessions: int
    records: int
    current: int
    superseded: int
    expired: int
    kinds: dict[str, int]
    unembedded: int
    embedder: str | None
    size: int | None
    format: int
    #: The handle's LLM, and the store's calls to any.
    llm: str | None
    llm_calls: int | None
    llm_tokens: int | None
    #: The unfinished jobs, by status.
    jobs: dict[str, int]


@dataclass(frozen=True, slots=True)
class Job:
    """LLM work on the record `id`. It is "parked" by the spending limit, and "failed" once out of attempts."""

    id: str
    dataset: str
    owner: str
    status: JobStatus
    attempts: int
    #: When it may next be taken, if that can happen with nobody's help.
    due: datetime | None
    error: str | None


@dataclass(frozen=True, slots=True)
class Progress:
    """How many records a piece of long work has done, and how many are left."""

    done: int
    remaining: int


@dataclass(frozen=True, slots=True)
class Lens:
    """Only the ratios of the three weights matter. `half_life` is a duration, or a number of days.

    Recency and importance reorder records that bear on the question. They never lift one that does not.
    """

    relevance: float = 1.0
    recency: float = 0.02
    importance: float = 0.8
    half_life: timedelta | float = timedelta(days=30)

    def __post_init__(self) -> None:
        for name in ("relevance", "recency", "importance"):
            if not _is_amount(weight := getattr(self, name)):
                raise InvalidInput(f"a lens's {name} must be a finite number, zero or more, not {weight!r}")
        if not (self.relevance or self.recency or self.importance):
            raise InvalidInput("a lens needs at least one weight above zero")
        if not (isinstance(self.half_life, timedelta) or _is_amount(self.half_life)) or self.half_life_days <= 0:
            raise InvalidInput(f"half_life must be a positive duration or number of days, not {self.half_life!r}")

    @property
    def half_life_days(self) -> float:
        return self.half_life / timedelta(days=1) if isinstance(self.half_life, timedelta) else self.half_life

    @staticmethod
    def named(name: str) -> "Lens":
        """One of the presets: "default", "relevance", "planner" or "executor"."""
        if name not in PRESETS:
            raise InvalidInput(f"{name!r} is not one of the presets {', '.join(PRESETS)}")
        return PRESETS[name]


def _is_amount(value: object) -> bool:
    return (
        isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e300 and math.isfinite(value)
    )


PRESETS = {
    "default": Lens(),
    "relevance": Lens(1, 0, 0),
    "planner": Lens(1, 0, 1.5, timedelta(days=180)),
    "executor": Lens(1, 1, 0.1, timedelta(days=7)),
}
