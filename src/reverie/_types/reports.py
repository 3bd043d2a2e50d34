"""The reports that `load`, `doctor` and `ingest` return."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args


@dataclass(frozen=True, slots=True)
class Loaded:
    """What a load did. Each record is counted in `added`, `existing`, `ignored`, `erased` or `refused`.

    Attributes:
        added, existing: The records that were added, and those that the store already had and left as they were.
        ignored: The lines that do not apply here: those of an expired or another user's session, and access rules.
        erased: The records, runs and threads that were left out because they have been erased from this store.
        refused: The records that the dataset's write policy did not take.
        merged: The added records that joined the history of a current one with the same key or text.
        reassigned: The added records that were someone else's in the file, and are now yours.
        journals, existing_journals: The runs and threads of checkpoints that were added, and those that the store
            already had, which gain only the entries that continue them.
        redacted: The records that lost a credential in the load, and the journal lines that lost one in the export.
    """

    added: int = 0
    existing: int = 0
    ignored: int = 0
    merged: int = 0
    reassigned: int = 0
    journals: int = 0
    existing_journals: int = 0
    erased: int = 0
    refused: int = 0
    redacted: int = 0

    def __add__(self, other: "Loaded") -> "Loaded":
        return Loaded(*(getattr(self, one.name) + getattr(other, one.name) for one in fields(self)))


@dataclass(frozen=True, slots=True)
class Check:
    """One of the checks that `doctor` makes.

    Attributes:
        name, status, detail, advice: What was checked, "ok", "warning" or "failed", what was found, and what to do.
    """

    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    advice: str | None = None


@dataclass(frozen=True, slots=True)
class Health:
    """The result of `doctor`.

    Attributes:
        ok, checks: Whether no check failed, and each `Check`. A warning means work that is waiting, not damage.
    """

    ok: bool
    checks: list[Check]


FileOutcome = Literal["added", "updated", "moved", "unchanged", "skipped", "failed", "missing", "pruned"]


@dataclass(frozen=True, slots=True)
class Problem:
    """A part of a file that could not be read.

    Attributes:
        message, place, where: What went wrong, its place as a dict, and that place in words, such as "line 7".
    """

    message: str
    where: str
    place: dict[str, Any]


@dataclass(frozen=True, slots=True)
class IngestedFile:
    """What an ingest did with one file.

    Attributes:
        source, outcome: The name that it is stored under, and what became of it, such as "added" or "skipped".
        reason, message: Why, as a stable code and in words.
        passages, added, retired: How many passages it has, how many were written, and how many were superseded.
        flaws, flaw_count: A `Problem` for each of the first hundred unreadable parts, and how many there are in all.
        redacted: The kinds of credential that were taken out of it.
    """

    source: str
    outcome: FileOutcome
    reason: str | None = None
    message: str | None = None
    passages: int = 0
    added: int = 0
    retired: int = 0
    flaws: list[Problem] = field(default_factory=list)
    flaw_count: int = 0
    redacted: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Ingested:
    """What an ingest did. Printing it gives a report.

    Attributes:
        files: An `IngestedFile` for each file.
    """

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
        """The counts of files and passages, in one line."""
        outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in self.counts.items() if count)
        added, retired = sum(file.added for file in self.files), sum(file.retired for file in self.files)
        flaws = sum(file.flaw_count for file in self.files)
        changes = f"{_pluralise(added, 'passage')} written" + (f", {retired:,} retired" if retired else "")
        return f"{outcomes or 'no files'}; {changes}" + (f"; {_pluralise(flaws, 'flaw')}" if flaws else "")

    def lines(self) -> Iterator[tuple[str, str]]:
        """Yield a label and a text for each line of the report. An unchanged file has none."""
        for file in self.files:
            if file.outcome != "unchanged":
                size = _pluralise(file.retired if file.outcome == "pruned" else file.passages, "passage")
                redacted = f" (redacted: {', '.join(file.redacted)})" if file.redacted else ""
                yield file.outcome, f"{file.source}: {file.message or size}{redacted}"
            for flaw in file.flaws:
                yield "flaw", f"{', '.join(filter(None, (file.source, flaw.where)))}: {flaw.message}"
            if more := file.flaw_count - len(file.flaws):
                yield "flaw", f"{file.source}: and {more:,} more"

    def __str__(self) -> str:
        return "\n".join([*(f"{label:<8}{line}" for label, line in self.lines()), self.summary])


def _pluralise(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
