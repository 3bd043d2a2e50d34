"""Records, and the other plain values that the core calls return."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from reverie.errors import InvalidInput

#: A time as a caller gives it. A text is ISO 8601, and a time with no zone is UTC.
Time = datetime | date | str
#: A time in a result. When it is read from a server's reply, it gets `datetime.UTC` and not Pydantic's own time zone.
UtcTime = Annotated[datetime, AfterValidator(lambda time: time.astimezone(UTC))]
Kind = Literal["fact", "decision", "lesson", "message", "passage", "trace", "episode", "procedure", "summary"]
Origin = Literal["record", "user", "tool", "agent", "model"]
#: A "scheduled" version is dated ahead, and waits for the one before it to end.
Status = Literal["current", "superseded", "expired", "scheduled"]
#: A caller "replaces" a record, and consolidation "supersedes" or "disputes" one. A record "derives" from its source.
LinkKind = Literal["replaces", "supersedes", "disputes", "derives"]
Outcome = Literal["added", "duplicate", "replaced", "disputed"]
Right = Literal["read", "write", "delete", "share"]
JobStatus = Literal["pending", "running", "parked", "failed"]

#: The kinds whose repeats are merged and whose updates supersede. Records of other kinds are stored as they are.
CONSOLIDATED: frozenset[Kind] = frozenset({"fact", "decision", "lesson"})
#: The rank of each origin. A higher one is trusted more.
AUTHORITY: dict[Origin, int] = {"record": 3, "user": 2, "tool": 2, "agent": 1, "model": 0}


def describe_place(place: Mapping[str, Any]) -> str:
    """Describe a location in a document in words, such as "Install > Linux, lines 4-9"."""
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
    """One stored text with its details. It is in a dataset or in a session, never both.

    Attributes:
        id, text: Its id and its text. Each version of a record has its own id.
        status: Whether it is true now. A "scheduled" version is dated ahead, and waits for the one before it to end.
        owner, author: The user who owns its dataset or session, and the user who wrote it.
        recorded_at, until: When it was written, and when it was superseded or expires.
        sources: Every source that it was written with, since a repeat adds its own.
        feedback: Helpful votes less unhelpful ones.
        derived: Whether Reverie made it from other records. If so, it is erased with them.
        inferred: Which of "categories" and "importance" were inferred.
        given_scope: If `scope` was inferred, the wider scope that it was written to.
        dataset, session, scope, kind, key, at, expires, source, origin, verified, pinned, confidence, importance,
            categories, metadata, private, speaker, thread, title: As for `Memory.remember`.
    """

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
    at: UtcTime
    recorded_at: UtcTime
    until: UtcTime | None
    expires: UtcTime | None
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
    feedback: int = 0
    derived: bool = False
    given_scope: str | None = None
    inferred: list[str] = field(default_factory=list)

    @property
    def written_scope(self) -> str:
        """The scope that the writer gave. Duplicates and updates are looked for only there."""
        return self.given_scope or self.scope

    @property
    def citation(self) -> str | None:
        """Where the text came from: a location such as "report.pdf, page 3" for a document, or else `source`."""
        if not (self.source and self.thread and self.kind in ("passage", "message")):
            return self.source
        path = PurePath(self.source)
        name = path.name if path.is_absolute() else self.source
        return ", ".join(filter(None, (name, describe_place(self.metadata))))

    @property
    def is_extracted(self) -> bool:
        """Whether the record is a fact that was extracted from a longer text."""
        return self.derived and self.kind in CONSOLIDATED


@dataclass(frozen=True, slots=True, kw_only=True)
class Match(Record):
    """A recalled `Record`, with its score.

    Attributes:
        score, reasons: Its score, and what each signal added to that. Scores do not compare across questions.
        excerpt: The part of a long text that is relevant to the question, or all of a short one.
        conflicts: The records that dispute it, and the later messages that changed or may have changed it. Most are
            among the matches too.
        outdated: The parts of its text that no longer hold.
    """

    score: float
    reasons: dict[str, float]
    excerpt: str
    conflicts: list[Record] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Dispute:
    """Two current facts or passages that may not both be true.

    Attributes:
        first, second: The more authoritative one, or else the newer one, and the other.
    """

    first: Record
    second: Record


@dataclass(frozen=True, slots=True)
class Saved:
    """What one write did.

    Attributes:
        id, outcome: The record's id, and whether it was added, was a duplicate, or replaced or disputed others.
        related: The records that it repeats, replaced or disputes.
        redacted: The kinds of credential that were taken out of it.
    """

    id: str
    outcome: Outcome
    related: list[Record] = field(default_factory=list)
    redacted: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Page:
    """One page of a listing.

    Attributes:
        records, after: Its records, and what to pass as `after` for the next page. That is None on the last page.
    """

    records: list[Record]
    after: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Lineage:
    """The records that are linked to one record.

    Attributes:
        sources, derived, conflicts: Those it was made from, those made from it, and the current ones that dispute it.
    """

    sources: list[Record]
    derived: list[Record]
    conflicts: list[Record]


@dataclass(frozen=True, slots=True)
class Identity:
    """Who a handle acts as. On a server, the API key decides.

    Attributes:
        user, read_only: The user's name, and whether every change is refused.
    """

    user: str
    read_only: bool


@dataclass(frozen=True, slots=True)
class Dataset:
    """A named set of records.

    Attributes:
        name, owner, created_at: Its name, the user who owns it, and when it was created.
        records, rights: The number of current records that this handle can read there, and what it may do there.
    """

    name: str
    owner: str
    records: int
    created_at: UtcTime
    rights: list[Right]


@dataclass(frozen=True, slots=True)
class Tree:
    """A scope and those below it. Printing it gives an outline.

    Attributes:
        scope, records, children: The scope, the number of current records in and below it, and the trees below it.
    """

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
    """Counts over all that a handle can read.

    Attributes:
        datasets, sessions, records: How many there are of each.
        current, superseded, expired, kinds, unembedded: The records by status, by kind, and with no vector yet.
        embedder, llm, format: The names of the embedder and the handle's LLM, and the version of the store's format.
        size, llm_calls, llm_tokens: The store's size in bytes and its LLM spending. Only its owner is told these.
        jobs: The number of unfinished jobs, by status.
    """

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
    llm: str | None
    llm_calls: int | None
    llm_tokens: int | None
    jobs: dict[str, int]


@dataclass(frozen=True, slots=True)
class Job:
    """Unfinished LLM work on one record.

    Attributes:
        id, dataset, owner: The record's id, its dataset, and the dataset's owner.
        status: "pending", "running", "parked" by the spending limit, or "failed" once it is out of attempts.
        attempts, error, due: How often it was tried, its last error, and when it will next be tried, if it will be.
    """

    id: str
    dataset: str
    owner: str
    status: JobStatus
    attempts: int
    due: UtcTime | None
    error: str | None


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a long call has got.

    Attributes:
        done, remaining: How much is done, and how much is left.
    """

    done: int
    remaining: int


@dataclass(frozen=True, slots=True)
class Lens:
    """How a recall weighs its matches. Recency and importance only reorder the records that are relevant.

    Attributes:
        relevance, recency, importance: The weights. Only their ratios matter.
        half_life: The age at which a record's recency is halved: a duration, or a number of days.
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
        """The half-life as a number of days."""
        return self.half_life / timedelta(days=1) if isinstance(self.half_life, timedelta) else self.half_life

    @staticmethod
    def named(name: str) -> "Lens":
        """Return a preset: "default", "relevance", "planner" or "executor"."""
        if name not in PRESETS:
            raise InvalidInput(f"{name!r} is not one of the presets {', '.join(PRESETS)}")
        return PRESETS[name]


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e300


PRESETS = {
    "default": Lens(),
    "relevance": Lens(1, 0, 0),
    "planner": Lens(1, 0, 1.5, timedelta(days=180)),
    "executor": Lens(1, 1, 0.1, timedelta(days=7)),
}
