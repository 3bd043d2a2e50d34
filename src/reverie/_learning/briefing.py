"""Briefings: the records and procedures that an agent should know before it plans for a goal."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from reverie._learning import lessons, suggest
from reverie._protocol.agent import reserved_conditions
from reverie._protocol.base import Caller, Request, within
from reverie._protocol.learning import SECTIONS, Brief, Briefing, Critique, FindProcedures, Rebrief
from reverie._protocol.recall import Recall
from reverie._recall import results
from reverie._recall.recall import recall
from reverie._runtime import Runtime
from reverie._store import access, links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._types.records import Kind, Match
from reverie._types.validation import conditions, moment

_FACT_KINDS: tuple[Kind, ...] = ("fact", "decision", "message", "passage", "summary")
#: A briefing has at most this many episodes, and as many procedures. They are long, and more than a few add little.
_MAX_EXAMPLES = 3


def brief(runtime: Runtime, caller: Caller, request: Brief) -> Briefing:
    goal, scope = request.goal, caller.scope_for(request.scope)
    with runtime.store.read() as tx:
        if (dataset := access.require_dataset(tx, caller, request.dataset, "read")) is None:
            return Briefing(goal=goal)
        current = Search(tx, dataset, _current(caller))
        pinned = _as_matches(current, goal, _pinned(tx, caller, dataset, scope))
        due = _as_matches(current, goal, _due(tx, caller, dataset, scope))
        feedback = _as_matches(current, goal, _feedback(tx, caller, dataset, request.run) if request.run else [])
    included = {match.id for match in (*pinned, *due, *feedback)}

    def recalled(kinds: Sequence[Kind], limit: int) -> list[Match]:
        question = Recall.of(question=goal, datasets=request.dataset, scope=scope, kinds=kinds, limit=limit)
        found = recall(runtime, caller, question, runners_up=len(included))
        return [match for match in found if match.id not in included][:limit]

    wanted = FindProcedures.of(
        goal=goal, limit=_MAX_EXAMPLES, tools=request.tools, scope=scope, dataset=request.dataset
    )
    return Briefing(
        goal=goal,
        pinned=pinned,
        lessons=[*feedback, *recalled(["lesson"], request.limit)],
        due=due,
        facts=recalled(_FACT_KINDS, request.limit),
        procedures=suggest.suggest_procedures(runtime, caller, wanted),
        episodes=recalled(["episode"], _MAX_EXAMPLES),
    )


def rebrief(runtime: Runtime, caller: Caller, request: Rebrief) -> Briefing:
    """Rebuild an earlier briefing from its record ids, with the current version of each record."""
    ids, goal = request.ids, request.ids["goal"]
    with runtime.store.read() as tx:
        if (dataset := access.require_dataset(tx, caller, request.dataset, "read")) is None:
            return Briefing(goal=goal)
        current = Search(tx, dataset, _current(caller))
        sections = {
            name: _as_matches(current, goal, [stored for id in ids[name] for stored in _current_versions(current, id)])
            for name in SECTIONS
            if name != "procedures"
        }
    procedures = suggest.with_ids(runtime, caller, request.dataset, ids["procedures"])
    return Briefing(goal=goal, procedures=procedures, **sections)


def _current(caller: Caller, **narrowing: Any) -> Selection:
    return Selection.of(caller, status="current", withheld=reserved_conditions(), **narrowing)


def _current_versions(current: Search, id: str) -> list[Stored]:
    """Return the record `id` if it is still current, or else the current records that replaced it."""
    tx, dataset = current.tx, current.dataset
    if (stored := records.with_id(tx, dataset, current.selection.unfiltered(), id)) is None:
        return []
    if stored.record.status == "current":
        return [stored]
    later = links.follow_versions(tx, dataset, [stored.seq], "later", links.HISTORY)
    return records.with_seqs(tx, dataset, current.selection, later)


def _as_matches(current: Search, goal: str, records: Sequence[Stored]) -> list[Match]:
    """Convert `records` to the `Match` objects that recall returns, with their conflicts and outdated facts noted."""
    hits = results.load_hits(current, records)
    ranked = [(hits[stored.seq], dict[str, float]()) for stored in records if stored.seq in hits]
    return results.build_matches(goal, ranked, sum(1 + len(hit.conflicts) for hit, _ in ranked))


def _pinned(tx: Transaction, caller: Caller, dataset: DatasetRow, scope: str) -> list[Stored]:
    """Return the pinned records that are within `scope`, or were written to a scope that contains it."""
    every = suggest.latest(tx, dataset, _current(caller, pinned=True))
    return [one for one in every if within(one.record.scope, scope) or within(scope, one.record.written_scope)]


def _feedback(tx: Transaction, caller: Caller, dataset: DatasetRow, run: str) -> list[Stored]:
    """Return the critiques of a run, newest first."""
    on_the_run = conditions({**lessons.CRITIQUES, "run": run})
    selection = _current(caller, kinds=("lesson", "trace"), where=on_the_run)
    return suggest.latest(tx, dataset, selection)[::-1]


def _due(tx: Transaction, caller: Caller, dataset: DatasetRow, scope: str) -> list[Stored]:
    """Return the decisions in `scope` whose `revisit` time has passed, the longest overdue first."""
    selection = _current(caller, kinds=("decision",), where=conditions({"revisit": {"$gt": ""}}))
    due = []
    for stored in suggest.latest(tx, dataset, selection):
        # Times are compared here and not in SQL, since ISO texts with different offsets do not sort.
        with suppress(ValueError):  # The value is free text, and "after the launch" names no time.
            if within(stored.record.scope, scope) and (when := moment(stored.record.metadata["revisit"])) <= tx.time:
                due.append((when, stored))
    return [stored for _, stored in sorted(due, key=lambda pair: pair[0])]


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    Brief: brief,
    Rebrief: rebrief,
    Critique: lessons.critique,
}
