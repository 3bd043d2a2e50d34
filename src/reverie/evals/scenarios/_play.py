"""One scenario, carried out on a real store with one setup.

What a lookup or a run gave, held against what its step expected.

The kinds of memory that are compared: all of it, less of it, and none.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import NAMESPACE_OID, uuid4, uuid5

from reverie import Conflict, InvalidInput, Match, Memory, NotFound, Procedure, Record, ReplayMismatch
from reverie._protocol.learning import SECTIONS
from reverie.evals._figures import Share
from reverie.evals.scenarios import _files as s
from reverie.testing import Clock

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


@dataclass(frozen=True, slots=True)
class Setup:
    """Each switch changes the calls that are made. None of them reaches the scoring."""

    #: Off, nothing is written.
    notes: bool = True
    #: Off, notes and journals last for one session.
    long_term: bool = True
    #: Off, a lookup gets the newest records.
    ranking: bool = True
    #: Off, notes are passages with no key, and a correction is one more of them.
    consolidation: bool = True
    #: Off, a note is written with no source.
    sources: bool = True
    #: Off, nothing is erased and nothing expires.
    forgetting: bool = True
    #: Off, everyone acts as one user.
    permissions: bool = True
    #: Off, `improve` is not called, so no procedure is learned.
    learning: bool = True
    #: Off, each entry into a run starts a new one.
    journal: bool = True
    #: Off, an approval is tied to no records.
    evidence: bool = True


FULL = Setup()
BASELINES = {"none": Setup(notes=False, long_term=False, journal=False), "session": Setup(long_term=False)}

#: Each feature, and the measures that should get worse without it.
FEATURES = {
    "ranking": ("precision", "coverage"),
    "consolidation": ("stale_use", "contradictions"),
    "sources": ("provenance",),
    "long_term": ("persistence",),
    "forgetting": ("forgetting",),
    "permissions": ("isolation",),
    "learning": ("coverage",),
    "journal": ("recovery",),
    "evidence": ("stale_use",),
}


def without(feature: str) -> Setup:
    return replace(FULL, **{feature: False})


#: A correction that has to be written as a new note keeps the old one's scope, privacy and all else but these.
_TIMES = ("at", "expires")


class _Crash(Exception):
    """Ends a run's block where a scenario says that it breaks off."""


class Play:
    """Its datasets and sessions have names of their own, so many plays can share a store."""

    def __init__(self, memory: Memory, clock: Clock, setup: Setup, scenario: s.Scenario) -> None:
        self._memory, self._clock, self._setup = memory, clock, setup
        self._dataset = f"eval-{uuid4().hex}"
        # A run leaves an episode in its dataset, which a setup with no long-term memory must not find.
        self._journals = self._dataset if setup.long_term else f"{self._dataset}-runs"
        self._sessions = 0
        self._written: list[Written] = []
        self._notes: list[Written] = []
        self._runs: dict[str, str] = {}
        self._cited: set[tuple[str, str | None]] = set()
        clock.set(scenario.start)
        users = {self._user(step) for step in scenario.steps} - {memory.whoami().user}
        for dataset in {self._dataset, self._journals}:
            memory.policy(dataset, redact=True)  # Makes the dataset, which must exist to be shared.
            for user in users:
                memory.access.grant(user, dataset, ["read", "write", "delete"])

    def take(self, step: s.Step) -> Iterator[Mark]:
        memory = self._memory.view(user=self._user(step), dataset=self._dataset)
        match step:
            case s.Remember():
                self._remember(memory, step.remember, step.details)
            case s.Wait():
                self._wait(step)
            case s.Correct():
                self._correct(memory, step)
            case s.Forget() if self._setup.forgetting and (record := self._reach(memory, self._note(step.forget))):
                memory.forget(record.id)
            case s.Episode():
                self._episode(memory, step)
            case s.Improve() if self._setup.learning and self._setup.long_term:
                memory.improve()
            case s.Ask() | s.Brief():
                # A write goes through without its vectors if the model fails, and an LLM reviews it later.
                self._memory.flush()
                results = [_result(memory, found) for found in self._look_up(memory, step)]
                yield from mark_lookup(step, results, self._written, self._sessions)
            case s.Run():
                try:
                    yield from mark_run(step, *self._run(step))
                except ReplayMismatch:
                    raise InvalidInput("a run that is resumed must keep its tools and its approval_before") from None
            case s.Approve():
                runs = self._journal_view(step).runs
                for pending in runs.get(self._runs[step.approve]).waiting:
                    with suppress(Conflict):  # The evidence has changed, so the run goes on waiting.
                        runs.approve(pending.run, pending.name, number=pending.number)

    def _user(self, step: s.Step) -> str:
        return step.user if self._setup.permissions else "everyone"

    @property
    def _session(self) -> str | None:
        return None if self._setup.long_term else f"{self._dataset}-{self._sessions}"

    def _wait(self, step: s.Wait) -> None:
        try:
            self._clock.advance(step.wait)
        except OverflowError:
            raise InvalidInput("the wait goes past the end of the calendar") from None
        self._sessions += 1

    def _note(self, fragment: str) -> Written:
        return next(note for note in reversed(self._notes) if s.holds(note.text, fragment))

    def _remember(self, memory: Memory, text: str, details: dict[str, Any]) -> None:
        setup, given = self._setup, dict(details)
        if not setup.consolidation:
            given |= {"kind": "passage", "key": None}
        if not setup.sources:
            given["source"] = None
        if not setup.forgetting:
            given["expires"] = None
        id = memory.remember(text, session=self._session, **given).id if setup.notes else None
        self._keep(Written(text, self._sessions, details, id))

    def _keep(self, note: Written) -> None:
        self._notes.append(note)
        self._written.append(note)

    def _reach(self, memory: Memory, note: Written) -> Record | None:
        """A note's record, unless it was not kept, is erased, or is in a session that is over or is another user's."""
        with suppress(NotFound):
            if note.id and (record := memory.get(note.id)).session == self._session:
                return record
        return None

    def _correct(self, memory: Memory, step: s.Correct) -> None:
        note = self._note(step.correct)
        source, record = step.source or note.source, self._reach(memory, note)
        details = {name: value for name, value in note.details.items() if name not in _TIMES} | {"source": source}
        if record and record.status == "current" and self._setup.consolidation:
            saved = memory.update(record.id, step.text, source=source if self._setup.sources else None)
            self._keep(Written(step.text, self._sessions, details, saved.id))
        else:
            self._remember(memory, step.text, details)

    def _episode(self, memory: Memory, step: s.Episode) -> None:
        text = "\n".join([step.episode, *step.tools, step.outcome or ""])
        self._written.append(Written(text, self._sessions))
        if self._setup.long_term:
            calls = [{"tool": tool} for tool in step.tools]
            memory.record_episode(step.episode, calls, success=step.success, outcome=step.outcome)
        elif self._setup.notes:
            memory.remember(text, kind="episode", session=self._session)

    def _look_up(self, memory: Memory, step: s.Ask | s.Brief) -> list[Record | Procedure]:
        kinds = step.kinds if isinstance(step, s.Ask) else None
        if not self._setup.ranking:
            return [*memory.browse(scope=step.scope, kinds=kinds, limit=step.limit).records]
        if isinstance(step, s.Brief) and self._setup.long_term:
            briefing = memory.briefing(step.brief, scope=step.scope, limit=step.limit)
            # An episode is dated history, and tells of an old way of working without advising it.
            return [found for part in SECTIONS if part != "episodes" for found in getattr(briefing, part)]
        question = step.ask if isinstance(step, s.Ask) else step.brief
        return [*memory.recall(question, session=self._session, scope=step.scope, kinds=kinds, limit=step.limit)]

    def _journal_view(self, step: s.Step) -> Memory:
        return self._memory.view(user=self._user(step), dataset=self._journals)

    def _run(self, step: s.Run) -> tuple[list[str], str]:
        """Enter a run, and return the tools that were really called and the status that it was left in."""
        memory, performed = self._journal_view(step), list[str]()
        life = uuid4().hex if not self._setup.journal else 0 if self._setup.long_term else self._sessions
        id = self._runs[step.run] = uuid5(NAMESPACE_OID, f"{step.run}@{life}").hex
        self._written.append(Written("\n".join([step.run, *step.tools]), self._sessions))
        with suppress(_Crash), memory.run(id, step.run, briefing=False) as run:
            for tool in step.tools:
                if tool == step.crash_before:
                    raise _Crash
                if tool == step.approval_before:
                    run.approval(tool, evidence=self._evidence(memory, id, step))
                run.step(tool, performed.append, tool)
            run.finish()
        return performed, memory.runs.get(id).status

    def _evidence(self, memory: Memory, run: str, step: s.Run) -> list[str]:
        """A run goes on citing a note that has been erased since, but cannot begin to."""
        notes = [self._note(fragment) for fragment in step.evidence if self._setup.evidence]
        self._cited |= {(run, note.id) for note in notes if self._reach(memory, note)}
        return [note.id for note in notes if note.id and (run, note.id) in self._cited]


def _result(memory: Memory, found: Record | Procedure) -> Result:
    if isinstance(found, Procedure):
        return Result("\n".join([found.name, *map(str, found.steps)]))
    origins = memory.lineage(found.id).sources if found.derived else []
    sources = [source for record in (found, *origins) for source in record.sources]
    if isinstance(found, Match):
        return Result(found.text, sources, found.outdated, [rival.text for rival in found.conflicts])
    return Result(found.text, sources)
