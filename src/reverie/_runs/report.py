"""What a run has done, and what it is waiting for."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, TypeVar

from reverie._protocol import runs as r
from reverie._protocol.base import Caller
from reverie._runs import approvals
from reverie._runs import journal as journal_runs
from reverie._runs.journal import StoredRun
from reverie._runtime import Runtime
from reverie._store import access, datasets, journal_queries, journals, schema
from reverie._store.backend import instant
from reverie._types.run_events import REQUESTS, Call, Ledger
from reverie._types.runs import Event, Intervention, Pending, RunCheckpoint, RunInfo, RunStep, StepStatus
from reverie._types.warnings import warn
from reverie.errors import Conflict

T = TypeVar("T")

_STEP_STATUS: dict[str | None, StepStatus] = {"done": "done", "failed": "failed", "paused": "paused", "rerun": "paused"}
_ASKED = ("action", "reason", "question", "options")


def get(runtime: Runtime, caller: Caller, request: r.GetRun) -> RunInfo:
    with runtime.store.read() as tx:
        return describe(journal_runs.find(tx, caller, request), caller)


def list_runs(runtime: Runtime, caller: Caller, request: r.ListRuns) -> list[RunInfo]:
    with runtime.store.read() as tx:
        newest = reversed(journal_runs.visible(tx, caller, request.dataset))
        chosen = [run for run in newest if request.status is None or run.status in request.status]
        return list(islice(_of_each(chosen, lambda run: describe(run, caller)), request.limit))


def list_waiting(runtime: Runtime, caller: Caller, request: r.ListWaiting) -> list[Pending]:
    """List all that waits in a dataset that is named, or else all that waits on the caller in any."""
    with runtime.store.read() as tx:
        c = schema.journals.c
        unfinished = (c.kind == "run") & c.status.not_in(("succeeded", "stopped", "cancelled"))
        unfinished &= journal_queries.in_scope(caller.scope)
        is_named = request.dataset is not None or caller.confined
        if is_named:
            places = [found] if (found := access.require(tx, caller, request.dataset, "read")) else []
        else:
            places = datasets.matching(tx, access.readable(tx, caller) & journal_queries.holds(unfinished))
        waiting: list[Pending] = []
        for dataset in places:
            shows_all = is_named or dataset.owner == caller.user
            may_write = "write" in access.rights(tx, caller, dataset)
            runs = [StoredRun(tx, dataset, journal) for journal in journals.matching(tx, dataset, unfinished)]
            for one in chain.from_iterable(_of_each(runs, lambda run: _pendings(run, caller))):
                # A named approver who lacks the right to reply must still learn that the run waits on them.
                if shows_all or (approvals.is_among(tx, caller.user, one.approvers) if one.approvers else may_write):
                    waiting.append(one)
        return sorted(waiting, key=lambda one: one.since)


def _of_each(runs: Iterable[StoredRun], report: Callable[[StoredRun], T]) -> Iterator[T]:
    """One damaged run must not hide the others."""
    for run in runs:
        try:
            yield report(run)
        except Conflict as damage:
            warn(str(damage))


def list_checkpoints(runtime: Runtime, caller: Caller, request: r.ListRunCheckpoints) -> list[RunCheckpoint]:
    with runtime.store.read() as tx:
        events = journal_runs.shown(journal_runs.find(tx, caller, request), caller).checkpoints()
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


def _pendings(run: StoredRun, caller: Caller) -> list[Pending]:
    if not _awaited(run):  # Most runs wait for nothing, and need no redacting.
        return []
    shown = journal_runs.shown(run, caller)
    return [_pending(shown, call, caller) for call in _awaited(shown)]


def _pending(run: StoredRun, call: Call, caller: Caller) -> Pending:
    body = call.opened.body
    if call.kind == "step":
        reason = f"outcome unknown after {call.error}" if call.error else "outcome unknown"
        details = {"action": body["args"], "reason": reason, "idempotency_key": call.opened.key}
    else:
        details = {name: body["asked"][name] for name in _ASKED if name in body["asked"]}
        details["voided"] = (call.refusals[-1].body if call.refusals else body)["voided"]
        details |= _evidence(run, call, caller)
    tx, dataset, approvers = run.tx, run.dataset, approvals.approvers(call)
    may_write = not caller.read_only and "write" in access.rights(tx, caller, dataset)
    named: dict[str, Any] = {"kind": call.kind, "name": call.name, "approvers": approvers, **details}
    own = dataset.name if dataset.owner == caller.user else f"{dataset.owner}/{dataset.name}"
    return Pending(
        run=run.journal.name,
        dataset=caller.dataset if caller.confined else own,
        number=approvals.number(call),
        since=call.opened.at,
        may_decide=may_write and approvals.is_among(tx, caller.user, approvers),
        **named,
    )


def _evidence(run: StoredRun, call: Call, caller: Caller) -> dict[str, Any]:
    """Return the fields of `Pending` that say how its evidence stands."""
    now = approvals.current_versions(run.tx, call)
    seen = {id: approvals.examine(run.tx, caller, id) for id in now}
    return {
        "evidence": {id: version.partition(":")[0] for id, version in now.items()},
        "updates": {id: [record.id for record in one.updates] for id, one in seen.items() if one.updates},
        "unreadable": [id for id, one in seen.items() if one.standing == "missing"],
        "changed": approvals.change(call, now),
    }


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
    run = journal_runs.shown(run, caller)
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
        waiting=[pending for member in run.family() for pending in _pendings(member, caller)],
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
