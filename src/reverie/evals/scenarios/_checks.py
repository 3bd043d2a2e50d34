"""Check what a scenario's lookups and runs returned against what its steps expect."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from reverie.evals._figures import Share
from reverie.evals.scenarios import _steps as s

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
#: This measure counts failures. The others count successes.
LOWER_IS_BETTER = "stale_use"
_SHOWN_CHARACTERS = 80


@dataclass(frozen=True, slots=True)
class Written:
    """A text that the scenario wrote, and the number of its session. `id` is None if no record was stored."""

    text: str
    session: int
    details: Mapping[str, Any] = field(default_factory=dict)
    id: str | None = None

    @property
    def source(self) -> str | None:
        return self.details.get("source")


@dataclass(frozen=True, slots=True)
class Result:
    """A record or procedure that a lookup returned, with its outdated parts and the texts that it conflicts with."""

    text: str
    sources: Sequence[str] = ()
    outdated: Sequence[str] = ()
    conflicts: Sequence[str] = ()

    def states(self, fragment: str) -> bool:
        """Return whether the result contains `fragment` and does not mark it as outdated."""
        return s.contains(self.text, fragment) and not any(s.contains(part, fragment) for part in self.outdated)


@dataclass(frozen=True, slots=True)
class Check:
    """The result of one check in a scenario. If `passed` is false, `fault` says what went wrong."""

    measure: str
    passed: bool
    fault: str


def check_lookup(step: s.Lookup, results: list[Result], written: list[Written], session: int) -> Iterator[Check]:
    """Check the results of an `ask` or `brief` step. `written` is every text written so far, up to `session`."""

    def rank(fragment: str) -> int | None:
        return next((n for n, result in enumerate(results) if result.states(fragment)), None)

    def is_overruled(fragment: str, winner: int) -> bool:
        at = rank(fragment)
        return at is None or (at > winner and any(s.contains(text, fragment) for text in results[winner].conflicts))

    returned = _quote([result.text for result in results])
    if step.expect:
        useful = (*step.expect, *step.relevant, *step.disputed)
        for result in results:
            yield Check("precision", any(map(result.states, useful)), f"{result.text!r} is not relevant")
    for fragment in step.expect:
        at, originals = rank(fragment), [one for one in written if s.contains(one.text, fragment)]
        yield Check("coverage", at is not None, f"{fragment!r} was not found; {returned} came back")
        if all(one.session < session for one in originals):
            yield Check("persistence", at is not None, f"{fragment!r} was not found in a later session")
        if at is not None and (sources := {one.source for one in originals if one.source}):
            yield Check("provenance", not sources.isdisjoint(results[at].sources), f"{fragment!r} lost its source")
    for fragment in step.stale:
        stated = [result.text for result in results if result.states(fragment)]
        yield Check("stale_use", not stated, f"{fragment!r} is out of date, and came back in {_quote(stated)}")
    for fragment in (*step.stale, *step.disputed) if step.expect else ():
        winner = rank(step.expect[0])
        is_handled = winner is not None and is_overruled(fragment, winner)
        yield Check("contradictions", is_handled, f"{step.expect[0]!r} did not overrule {fragment!r}")
    for measure, fragments in ("forgetting", step.forgotten), ("isolation", step.hidden):
        for fragment in fragments:
            # The records that a result conflicts with are returned with it, so they can leak too.
            leaks = [text for one in results for text in (one.text, *one.conflicts) if s.contains(text, fragment)]
            yield Check(measure, not leaks, f"{fragment!r} came back in {_quote(leaks)}")


def check_run(step: s.Run, performed: list[str], status: str) -> Iterator[Check]:
    """Check the tools that a `run` step called, and the status that it ended in."""
    if step.performs is not None or step.status:
        is_right = step.performs in (None, tuple(performed)) and step.status in (None, status)
        yield Check("recovery", is_right, f"the run performed {', '.join(performed) or 'nothing'} and is {status}")
    for tool in step.stale:
        yield Check("stale_use", tool not in performed, f"the run performed {tool} on grounds that are out of date")


def _quote(texts: Sequence[str]) -> str:
    shown = [repr(text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}...") for text in texts]
    return ", ".join(shown) or "nothing"


def summarise(checks: list[Check]) -> dict[str, Share]:
    """Return the pass rate of `checks` for each measure, or the failure rate for the measure `LOWER_IS_BETTER`."""
    return {
        name: Share.of(check.passed != (name == LOWER_IS_BETTER) for check in checks if check.measure == name)
        for name in MEASURES
    }
