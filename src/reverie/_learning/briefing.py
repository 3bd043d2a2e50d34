"""Gathering what an agent should know before it plans."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

from reverie._learning import lessons, suggest
from reverie._protocol.agent import withheld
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

_FACTS: tuple[Kind, ...] = ("fact", "decision", "message", "passage", "summary")
#: Episodes and procedures are long, and more than a few of them add little.
_EXAMPLES = 3


def brief(runtime: Runtime, caller: Caller, request: Brief) -> Briefing:
    goal, scope = request.goal, caller.scope_for(request.scope)
    with runtime.store.read() as tx:
        if (dataset := access.require(tx, caller, request.dataset, "read")) is None:
            return Briefing(goal=goal)
        current = Search(tx, dataset, _current(caller))
        pinned = _shown(current, goal, _pinned(tx, caller, dataset, scope))
        due = _shown(current, goal, _due(tx, caller, dataset, scope))
        feedback = _shown(current, goal, _feedback(tx, caller, dataset, request.run) if request.run else [])
    placed = {match.id for match in (*pinned, *due, *feedback)}

    def recalled(kinds: Sequence[Kind], limit: int) -> list[Match]:
        question = Recall.of(question=goal, datasets=request.dataset, scope=scope, kinds=kinds, limit=limit)
        found = recall(runtime, caller, question, runners_up=len(placed))
        return [match for match in found if match.id not in placed][:limit]

    wanted = FindProcedures.of(goal=goal, limit=_EXAMPLES, tools=request.tools, scope=scope, dataset=request.dataset)
    return Briefing(
        goal=goal,
        pinned=pinned,
        lessons=[*feedback, *recalled(["lesson"], request.limit)],
        due=due,
        facts=recalled(_FACTS, request.limit),
        procedures=suggest.offer(runtime, caller, wanted),
        episodes=recalled(["episode"], _EXAMPLES),
    )


def rebrief(runtime: Runtime, caller: Caller, request: Rebrief) -> Briefing:
    ids, goal = request.ids, request.ids["goal"]
    with runtime.store.read() as tx:
        if (dataset := access.require(tx, caller, request.dataset, "read")) is None:
            return Briefing(goal=goal)
        current = Search(tx, dataset, _current(caller))
        sections = {
            name: _shown(current, goal, [stored for id in ids[name] for stored in _as_it_stands(current, id)])
            for name in SECTIONS
            if name != "procedures"
        }
    procedures = suggest.with_ids(runtime, caller, request.dataset, ids["procedures"])
    return Briefing(goal=goal, procedures=procedures, **sections)


def _current(caller: Caller, **narrowing: Any) -> Selection:
    return Selection.of(caller, status="current", withheld=withheld(), **narrowing)


def _as_it_stands(current: Search, id: str) -> list[Stored]:
    """The record if it still holds, or else whatever has taken its place."""
    tx, dataset = current.tx, current.dataset
    if (stored := records.with_id(tx, dataset, current.selection.unfiltered(), id)) is None:
        return []
    if stored.record.status == "current":
        return [stored]
    later = links.follow(tx, dataset, [stored.seq], "later", links.HISTORY)
    return records.with_seqs(tx, dataset, current.selection, later)


def _shown(current: Search, goal: str, records: Sequence[Stored]) -> list[Match]:
    """The records as a recall would give them, with their disputes and outdated parts marked."""
    hits = results.hits(current, records)
    ranked = [(hits[stored.seq], dict[str, float]()) for stored in records if stored.seq in hits]
    return results.matches(goal, ranked, sum(1 + len(hit.rivals) for hit, _ in ranked))


def _pinned(tx: Transaction, caller: Caller, dataset: DatasetRow, scope: str) -> list[Stored]:
    """Those in the scope, and those that were pinned for a scope that it is part of."""
    every = suggest.latest(tx, dataset, _current(caller, pinned=True))
    return [one for one in every if within(one.record.scope, scope) or within(scope, one.record.home)]


def _feedback(tx: Transaction, caller: Caller, dataset: DatasetRow, run: str) -> list[Stored]:
    on_the_run = conditions({**lessons.CRITIQUES, "run": run})
    selection = _current(caller, kinds=("lesson", "trace"), where=on_the_run)
    return suggest.latest(tx, dataset, selection)[::-1]


def _due(tx: Transaction, caller: Caller, dataset: DatasetRow, scope: str) -> list[Stored]:
    """The longest overdue first. Times are compared here, since ISO texts with different offsets do not sort."""
    dated = conditions({"revisit": {"$gt": ""}})
    selection = _current(caller, kinds=("decision",), where=dated)
    decisions = [one for one in suggest.latest(tx, dataset, selection) if within(one.record.scope, scope)]
    return [stored for when, stored in sorted(_revisits(decisions), key=lambda pair: pair[0]) if when <= tx.time]


def _revisits(decisions: Iterable[Stored]) -> Iterable[tuple[datetime, Stored]]:
    for stored in decisions:
        try:
            yield moment(stored.record.metadata["revisit"]), stored
        except ValueError:  # Metadata is free, and "after the launch" names no time.
            continue


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    Brief: brief,
    Rebrief: rebrief,
    Critique: lessons.critique,
}
