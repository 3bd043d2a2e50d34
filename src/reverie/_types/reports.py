"""What moving, checking and ingesting report."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args


@dataclass(frozen=True, slots=True)
class Loaded:
    """What a load did. Each record is counted in `added`, `existing`, `ignored`, `erased` or `refused`."""

    added: int = 0
    #: Records that the store already had. They are left as they are.
    existing: int = 0
    #: Lines that do not apply here: an expired session's, another user's session's, or access rules.
    ignored: int = 0
    #: Added records that met a current record with the same key or text, and now share its history.
    merged: int = 0
    #: Added records that the file gave to someone else, and that are now the caller's.
    reassigned: int = 0
    #: Runs and threads of checkpoints that were added.
    journals: int = 0
    #: Those whose name the store already had. One gains only the entries that continue it.
    existing_journals: int = 0
    #: Records, runs and threads that were left out because they have been erased from this store.
    erased: int = 0
    #: Records that were left out because the dataset's write policy does not take them.
    refused: int = 0
    #: Records that lost a credential in the load, and lines of journals that lost one in the export.
    redacted: int = 0

    def __add__(self, other: "Loaded") -> "Loaded":
        return Loaded(*(getattr(self, one.name) + getattr(other, one.name) for one in fields(self)))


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


FileOutcome = Literal["added", "updated", "moved", "unchanged", "skipped", "failed", "missing", "pruned"]


@dataclass(frozen=True, slots=True)
class Problem:
    """A part of a file that could not be read. `where` is its `place` in words, such as "line 7"."""

    message: str
    where: str
    place: dict[str, Any]


@dataclass(frozen=True, slots=True)
class IngestedFile:
    """What became of one file. `reason` is a stable code for what `message` says."""

    source: str
    outcome: FileOutcome
    reason: str | None = None
    message: str | None = None
    #: How many passages it has, how many of those were written now, and how many old ones were superseded.
    passages: int = 0
    added: int = 0
    retired: int = 0
    #: The first hundred of `flaw_count`.
    flaws: list[Problem] = field(default_factory=list)
    flaw_count: int = 0
    #: The kinds of credential that were taken out of it.
    redacted: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Ingested:
    """What an ingest did, file by file."""

    files: list[IngestedFile]

    @property
    def ok(self) -> bool:
        """Whether no file failed, in whole or in part."""
        return not any(file.outcome == "failed" or file.flaw_count for file in self.files)

    @property
    def counts(self) -> dict[str, int]:
        """The number of files with each outcome."""
        return {outcome: sum(file.outcome == outcome for file in self.files) for outcome in get_args(FileOutcome)}

    @property
    def summary(self) -> str:
        outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in self.counts.items() if count)
        added, retired, flaws = (
            sum(getattr(f, name) for f in self.files) for name in ("added", "retired", "flaw_count")
        )
        changes = f"{_counted(added, 'passage')} written" + (f", {retired:,} retired" if retired else "")
        return f"{outcomes or 'no files'}; {changes}" + (f"; {_counted(flaws, 'flaw')}" if flaws else "")

    def lines(self) -> Iterator[tuple[str, str]]:
        """A label and a text for each thing to tell. An unchanged file is only counted."""
        for file in self.files:
            if file.outcome != "unchanged":
                size = _counted(file.retired if file.outcome == "pruned" else file.passages, "passage")
                redacted = f" (redacted: {', '.join(file.redacted)})" if file.redacted else ""
                yield file.outcome, f"{file.source}: {file.message or size}{redacted}"
            for flaw in file.flaws:
                yield "flaw", f"{', '.join(filter(None, (file.source, flaw.where)))}: {flaw.message}"
            if more := file.flaw_count - len(file.flaws):
                yield "flaw", f"{file.source}: and {more:,} more"

    def __str__(self) -> str:
        return "\n".join([*(f"{label:<8}{line}" for label, line in self.lines()), self.summary])


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
