"""What a run has done, and what it is waiting for."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, TypeVar

from reverie.errors import Conflict
from reverie.ledger import REQUESTS, Call, Ledger
from reverie.requests import Caller
from reverie.requests import runs as r
from reverie.run_records import Event, Intervention, Pending, RunCheckpoint, RunInfo, RunStep, StepStatus
from reverie.runs import evidence, stored
from reverie.runs.stored import StoredRun
from reverie.runtime import Runtime
from reverie.store.schema import instant
from reverie.warning import warn

T = TypeVar("T")

_STEP_STATUS: dict[str | None, StepStatus] = {"done": "done", "failed": "failed", "paused": "paused", "rerun": "paused"}
_ASKED = ("action", "reason", "evidence", "question", "options")


def get(runtime: Runtime, caller: Caller, request: r.GetRun) -> RunInfo:
    with runtime.store.read() as tx:
        return describe(stored.find(tx, caller, request), caller)


def list_runs(runtime: Runtime, caller: Caller, request: r.ListRuns) -> list[RunInfo]:
    with runtime.store.read() as tx:
        newest = reversed(stored.visible(tx, caller, request.dataset))
        chosen = [run for run in newest if request.status is None or run.status in request.status]
        return list(islice(_of_each(chosen, lambda run: describe(run, caller)), request.limit))


def list_waiting(runtime: Runtime, caller: Caller, request: r.ListWaiting) -> list[Pending]:
    with runtime.store.read() as tx:
        runs = stored.visible(tx, caller, request.dataset)
        found = _of_each(runs, lambda run: [_pending(run, call, caller) for call in _awaited(run)])
        return sorted((one for of_run in found for one in of_run), key=lambda one: one.since)


def _of_each(runs: Iterable[StoredRun], report: Callable[[StoredRun], T]) -> Iterator[T]:
    """One damaged run must not hide the others."""
    for run in runs:
        try:
            yield report(run)
        except Conflict as damage:
            warn(str(damage))


def list_checkpoints(runtime: Runtime, caller: Caller, request: r.ListRunCheckpoints) -> list[RunCheckpoint]:
    with runtime.store.read() as tx:
        events = stored.find(tx, caller, request).checkpoints()
    return [RunCheckpoint(event.position, event.body["name"], event.at, event.body["state"]) for event in events]


def awaited_by(run: StoredRun) -> list[tuple[StoredRun, Call]]:
    """The calls of a run and its descendants that cannot go on without a person."""
    return [(member, call) for member in run.family() for call in _awaited(member)]


def _awaited(run: StoredRun) -> list[Call]:
    if run.is_over:
        return []
    return [call for call in run.ledger.of_kind("step", *REQUESTS) if _needs_person(run, call)]


def _needs_person(run: StoredRun, call: Call) -> bool:
    if call.closed is None:
        return call.kind in REQUESTS or (_status(run, call) == "unknown" and not call.repeatable)
    # An ancestor that has not failed got past the error, and so does not wait for the step.
    return call.blocking and all(member.status == "failed" and not member.is_over for member in run.lineage())


def _status(run: StoredRun, step: Call) -> StepStatus:
    is_under_way = step.closed is None and run.is_leased and step.opened.position > run.ledger.abandoned_before
    return "running" if is_under_way else _STEP_STATUS.get(step.outcome, "unknown")


def _pending(run: StoredRun, call: Call, caller: Caller) -> Pending:
    body = call.opened.body
    if call.kind == "step":
        reason = f"outcome unknown after {call.error}" if call.error else "outcome unknown"
        details = {"action": body["args"], "reason": reason, "idempotency_key": call.opened.key}
    else:
        details = {name: body["asked"][name] for name in _ASKED if name in body["asked"]}
        unreadable = [id for id in details.get("evidence", ()) if evidence.standing(run.tx, caller, id) == "missing"]
        details |= {"voided": body["voided"], "unreadable": unreadable}
    named: dict[str, Any] = {"kind": call.kind, "name": call.name, **details}
    return Pending(run=run.journal.name, number=call.opened.position, since=call.opened.at, **named)


def steps(run: StoredRun) -> list[RunStep]:
    return [
        RunStep(
            name=call.name,
            args=call.opened.body["args"],
            status=_status(run, call),
            result=call.closed.body["value"] if call.closed else None,
            error=call.error,
            attempts=call.attempts,
            cost=call.cost,
            started_at=call.first.at,
            ended_at=call.closed.at if call.closed else None,
            idempotency_key=call.opened.key,
        )
        for call in run.ledger.of_kind("step")
    ]


def followed(ledger: Ledger, ending: Mapping[str, Any]) -> list[str]:
    declared = [call.opened.body["procedure"] for call in ledger.of_kind("follow")]
    return list(dict.fromkeys([*declared, *ending.get("followed", ())]))


def _intervention(event: Event) -> Intervention:
    body = event.body
    kind: Any = {"settled": "settled", "cancel": "cancelled"}.get(event.kind) or body["outcome"]
    return Intervention(kind=kind, name=body.get("name"), by=event.author, at=event.at, reason=body["reason"])


def describe(run: StoredRun, caller: Caller) -> RunInfo:
    journal, ledger = run.journal, run.ledger
    ending = ledger.ending.body if ledger.ending else {}
    checkpoint = run.checkpoints(last=1)
    return RunInfo(
        id=journal.name,
        dataset=run.dataset.name,
        scope=journal.scope,
        author=journal.author,
        goal=ledger.goal,
        status=run.status,
        finished=run.is_over,
        outcome=ending.get("outcome"),
        reason=None if run.status == "ready" else ledger.reason,
        agent=ledger.agents[-1],
        parent=journal.parent,
        children=[child.journal.name for child in run.children()],
        session=run.session,
        episode=ending.get("record"),
        state=checkpoint[0].body["state"] if checkpoint else ledger.start["state"],
        steps=steps(run),
        waiting=[_pending(member, call, caller) for member, call in awaited_by(run)],
        interventions=[_intervention(event) for event in ledger.interventions],
        handoffs=ledger.handoffs,
        observations=[call.opened.body["record"] for call in ledger.of_kind("observe")],
        decisions=[call.opened.body["record"] for call in ledger.of_kind("decide")],
        followed=followed(ledger, ending),
        briefed=any(ids is not None for ids in ledger.briefings.values()),
        resumes=ledger.resumes,
        cost=sum(member.ledger.cost for member in run.family()),
        seconds=ledger.seconds,
        started_at=instant(journal.created_at),
        updated_at=instant(journal.updated_at),
    )
