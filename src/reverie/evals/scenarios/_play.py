"""Play one scenario on a real store, with all the features of memory or with some switched off."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from uuid import NAMESPACE_OID, uuid4, uuid5

from reverie import Conflict, InvalidInput, Match, Memory, NotFound, Procedure, Record, ReplayMismatch
from reverie.evals._files import errors_at
from reverie.evals._harness import fail_on_warnings
from reverie.evals.scenarios import _steps as s
from reverie.evals.scenarios._checks import Check, Result, Written, check_lookup, check_run
from reverie.testing import Clock

#: A correction that is written as a new note keeps all of the old note's details except these.
_TIME_FIELDS = ("at", "expires")


@dataclass(frozen=True, slots=True)
class Setup:
    """Which features of memory are switched on while a scenario is played. Scoring is the same in every setup."""

    #: If false, nothing is written.
    notes: bool = True
    #: If false, notes and journals last for one session.
    long_term: bool = True
    #: If false, a lookup gets the newest records.
    ranking: bool = True
    #: If false, notes are passages with no key, and a correction is one more of them.
    consolidation: bool = True
    #: If false, a note is written with no source.
    sources: bool = True
    #: If false, nothing is erased and nothing expires.
    forgetting: bool = True
    #: If false, everyone acts as one user.
    permissions: bool = True
    #: If false, `improve` is not called, so no procedure is learned.
    learning: bool = True
    #: If false, each entry into a run starts a new one.
    journal: bool = True
    #: If false, an approval is tied to no records.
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


def setup_without(feature: str) -> Setup:
    return replace(FULL, **{feature: False})


class _Crash(Exception):
    """Raised to interrupt a run at a step's `crash_before`."""


class Player:
    """Plays the steps of one scenario. It has its own datasets and sessions, so that many players can share a store."""

    def __init__(self, memory: Memory, clock: Clock, setup: Setup, scenario: s.Scenario) -> None:
        self._memory, self._clock, self._setup, self._scenario = memory, clock, setup, scenario
        self._dataset = f"eval-{uuid4().hex}"
        # A run leaves an episode in its dataset, which a setup with no long-term memory must not find.
        self._journals = self._dataset if setup.long_term else f"{self._dataset}-runs"
        self._sessions = 0
        self._notes: list[Written] = []
        self._episodes_and_runs: list[Written] = []
        self._runs: dict[str, str] = {}
        self._cited: set[tuple[str, str | None]] = set()
        clock.set(scenario.start)
        users = {self._user(step) for step in scenario.steps} - {memory.whoami().user}
        for dataset in {self._dataset, self._journals}:
            memory.policy(dataset, redact=True)  # Makes the dataset, which must exist to be shared.
            for user in users:
                memory.access.grant(user, dataset, ["read", "write", "delete"])

    def play(self) -> Iterator[tuple[int, Check]]:
        """Carry out the steps, and yield each check of an expectation with the number of its step."""
        for number, step in enumerate(self._scenario.steps, 1):
            with errors_at(f"{self._scenario.place}, step {number}"), fail_on_warnings():
                checks = list(self._play_step(step))
            yield from ((number, check) for check in checks)

    def _play_step(self, step: s.Step) -> Iterator[Check]:
        memory = self._memory.view(user=self._user(step), dataset=self._dataset)
        match step:
            case s.Remember():
                self._remember(memory, step.remember, step.details)
            case s.Wait():
                self._wait(step)
            case s.Correct():
                self._correct(memory, step)
            case s.Forget() if self._setup.forgetting:
                if record := self._find_record(memory, self._find_note(step.forget)):
                    memory.forget(record.id)
            case s.Episode():
                self._episode(memory, step)
            case s.Improve() if self._setup.learning and self._setup.long_term:
                memory.improve()
            case s.Ask() | s.Brief():
                # Finish deferred work first: vectors that failed to embed, and the LLM's review of each write.
                self._memory.flush()
                results = [_to_result(memory, found) for found in self._look_up(memory, step)]
                yield from check_lookup(step, results, self._notes + self._episodes_and_runs, self._sessions)
            case s.Run():
                try:
                    yield from check_run(step, *self._run(step))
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

    def _find_note(self, fragment: str) -> Written:
        return next(note for note in reversed(self._notes) if s.contains(note.text, fragment))

    def _remember(self, memory: Memory, text: str, details: dict[str, Any]) -> None:
        setup, given = self._setup, dict(details)
        if not setup.consolidation:
            given |= {"kind": "passage", "key": None}
        if not setup.sources:
            given["source"] = None
        if not setup.forgetting:
            given["expires"] = None
        id = memory.remember(text, session=self._session, **given).id if setup.notes else None
        self._notes.append(Written(text, self._sessions, details, id))

    def _find_record(self, memory: Memory, note: Written) -> Record | None:
        """Return the note's record, or None if it was not stored, is erased, or is not in the current session."""
        with suppress(NotFound):
            if note.id and (record := memory.get(note.id)).session == self._session:
                return record
        return None

    def _correct(self, memory: Memory, step: s.Correct) -> None:
        note = self._find_note(step.correct)
        source, record = step.source or note.source, self._find_record(memory, note)
        details = {name: value for name, value in note.details.items() if name not in _TIME_FIELDS} | {"source": source}
        if record and record.status == "current" and self._setup.consolidation:
            saved = memory.update(record.id, step.text, source=source if self._setup.sources else None)
            self._notes.append(Written(step.text, self._sessions, details, saved.id))
        else:
            self._remember(memory, step.text, details)

    def _episode(self, memory: Memory, step: s.Episode) -> None:
        text = "\n".join([step.episode, *step.tools, step.outcome or ""])
        self._episodes_and_runs.append(Written(text, self._sessions))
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
            # Episodes are left out: they report an old way of working without recommending it.
            return [*briefing.pinned, *briefing.lessons, *briefing.due, *briefing.facts, *briefing.procedures]
        question = step.ask if isinstance(step, s.Ask) else step.brief
        return [*memory.recall(question, session=self._session, scope=step.scope, kinds=kinds, limit=step.limit)]

    def _journal_view(self, step: s.Step) -> Memory:
        return self._memory.view(user=self._user(step), dataset=self._journals)

    def _run(self, step: s.Run) -> tuple[list[str], str]:
        """Start or resume a run. Return the tools that were called and not replayed, and the run's status."""
        memory, performed = self._journal_view(step), list[str]()
        # A run is resumed only while its id stays the same: for ever, for one session, or never.
        lifetime = 0 if self._setup.long_term else self._sessions
        generation = lifetime if self._setup.journal else uuid4().hex
        id = self._runs[step.run] = uuid5(NAMESPACE_OID, f"{step.run}@{generation}").hex
        self._episodes_and_runs.append(Written("\n".join([step.run, *step.tools]), self._sessions))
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
        """Return the ids of the notes that an approval cites. An erased note counts only if the run cited it before."""
        notes = [self._find_note(fragment) for fragment in step.evidence if self._setup.evidence]
        self._cited |= {(run, note.id) for note in notes if self._find_record(memory, note)}
        return [note.id for note in notes if note.id and (run, note.id) in self._cited]


def _to_result(memory: Memory, found: Record | Procedure) -> Result:
    """Convert a record or procedure to a `Result`. A derived record also gets the sources of the records behind it."""
    if isinstance(found, Procedure):
        return Result("\n".join([found.name, *map(str, found.steps)]))
    origins = memory.lineage(found.id).sources if found.derived else []
    sources = [source for record in (found, *origins) for source in record.sources]
    if isinstance(found, Match):
        return Result(found.text, sources, found.outdated, [other.text for other in found.conflicts])
    return Result(found.text, sources)
