"""What a lookup or a run gave, held against what its step expected."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from reverie.evals._figures import Share
from reverie.evals.scenarios import steps as s

MEASURES = (
    "precision",
    "coverage",
    "stale_use",
    "contradictions",
    "provenance",
    "persistence",
    "forgetting",
    "isolation",
    "recovery",
)
#: It counts faults, where the others count successes.
LOWER_IS_BETTER = "stale_use"
_SHOWN_CHARACTERS = 80


@dataclass(frozen=True, slots=True)
class Written:
    """Something that the scenario told memory. `id` is None if the setup kept nothing."""

    text: str
    session: int
    details: Mapping[str, Any] = field(default_factory=dict)
    id: str | None = None

    @property
    def source(self) -> str | None:
        return self.details.get("source")


@dataclass(frozen=True, slots=True)
class Result:
    """A record or a procedure that came back. `outdated` and `conflicts` hold the texts that it was marked with."""

    text: str
    sources: Sequence[str] = ()
    outdated: Sequence[str] = ()
    conflicts: Sequence[str] = ()

    def states(self, fragment: str) -> bool:
        return s.holds(self.text, fragment) and not any(s.holds(part, fragment) for part in self.outdated)


@dataclass(frozen=True, slots=True)
class Mark:
    """One thing that was checked. `fault` says what went wrong, if it is not `good`."""

    measure: str
    good: bool
    fault: str


def mark_lookup(step: s.Lookup, results: list[Result], written: list[Written], session: int) -> Iterator[Mark]:
    def rank(fragment: str) -> int | None:
        return next((n for n, result in enumerate(results) if result.states(fragment)), None)

    def is_overruled(fragment: str, winner: int) -> bool:
        at = rank(fragment)
        return at is None or (at > winner and any(s.holds(text, fragment) for text in results[winner].conflicts))

    instead = _quoted([result.text for result in results])
    if step.expect:
        useful = (*step.expect, *step.relevant, *step.disputed)
        for result in results:
            yield Mark("precision", any(map(result.states, useful)), f"{result.text!r} is not relevant")
    for fragment in step.expect:
        at, told = rank(fragment), [one for one in written if s.holds(one.text, fragment)]
        yield Mark("coverage", at is not None, f"{fragment!r} was not found; {instead} came back")
        if all(one.session < session for one in told):
            yield Mark("persistence", at is not None, f"{fragment!r} was not found in a later session")
        if at is not None and (sources := {one.source for one in told if one.source}):
            yield Mark("provenance", not sources.isdisjoint(results[at].sources), f"{fragment!r} lost its source")
    for fragment in step.stale:
        stated = [result.text for result in results if result.states(fragment)]
        yield Mark("stale_use", not stated, f"{fragment!r} is out of date, and came back in {_quoted(stated)}")
    for fragment in (*step.stale, *step.disputed) if step.expect else ():
        winner = rank(step.expect[0])
        is_handled = winner is not None and is_overruled(fragment, winner)
        yield Mark("contradictions", is_handled, f"{step.expect[0]!r} did not overrule {fragment!r}")
    for measure, fragments in ("forgetting", step.forgotten), ("isolation", step.hidden):
        for fragment in fragments:
            # A record's conflicts are handed over with it.
            leaks = [text for one in results for text in (one.text, *one.conflicts) if s.holds(text, fragment)]
            yield Mark(measure, not leaks, f"{fragment!r} came back in {_quoted(leaks)}")


def mark_run(step: s.Run, performed: list[str], status: str) -> Iterator[Mark]:
    if step.performs is not None or step.status:
        is_right = step.performs in (None, tuple(performed)) and step.status in (None, status)
        yield Mark("recovery", is_right, f"the run performed {', '.join(performed) or 'nothing'} and is {status}")
    for tool in step.stale:
        yield Mark("stale_use", tool not in performed, f"the run performed {tool} on grounds that are out of date")


def _quoted(texts: Sequence[str]) -> str:
    shown = [repr(text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}...") for text in texts]
    return ", ".join(shown) or "nothing"


def measured(marks: list[Mark]) -> dict[str, Share]:
    return {
        name: Share.of(mark.good != (name == LOWER_IS_BETTER) for mark in marks if mark.measure == name)
        for name in MEASURES
    }
