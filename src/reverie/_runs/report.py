"""Reports on runs: what each has done, and what it is waiting for."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, TypeVar

from reverie._protocol import runs as r
from reverie._protocol.base import Caller, within
from reverie._runs import approvals, journal
from reverie._runs.journal import StoredRun
from reverie._runtime import Runtime
from reverie._store import access, datasets, journal_queries, schema
from reverie._store.backend import from_micros
from reverie._types.run_events import REQUESTS, Call, RunHistory
from reverie._types.runs import Event, Intervention, Pending, RunCheckpoint, RunInfo, RunStep, StepStatus
from reverie._types.warnings import warn
from reverie.errors import Conflict

T = TypeVar("T")

_STEP_STATUS: dict[str | None, StepStatus] = {"done": "done", "failed": "failed", "paused": "paused", "rerun": "paused"}
_REQUEST_FIELDS = ("action", "reason", "question", "options")


def get(runtime: Runtime, caller: Caller, request: r.GetRun) -> RunInfo:
    with runtime.store.read() as tx:
        return describe(journal.find(tx, caller, request), caller)


def list_runs(runtime: Runtime, caller: Caller, request: r.ListRuns) -> list[RunInfo]:
    with runtime.store.read() as tx:
        dataset = access.require_dataset(tx, caller, request.dataset, "read")
        newest = reversed(journal.matching(tx, dataset) if dataset else [])
        visible = [run for run in newest if within(run.journal.scope, caller.scope)]
        chosen = [run for run in visible if request.status is None or run.status in request.status]
        return list(islice(_report_each(chosen, lambda run: describe(run, caller)), request.limit))


def list_waiting(runtime: Runtime, caller: Caller, request: r.ListWaiting) -> list[Pending]:
    """List the calls that await a person's reply: in the requested dataset, or else all that concern the caller."""
    with runtime.store.read() as tx:
        c = schema.journals.c
        unfinished = (c.kind == "run") & c.status.not_in(("succeeded", "stopped", "cancelled"))
        unfinished &= journal_queries.in_scope(caller.scope)
        is_named = request.dataset is not None or caller.confined
        if is_named:
            searched = [found] if (found := access.require_dataset(tx, caller, request.dataset, "read")) else []
        else:
            searched = datasets.matching(tx, access.readable(tx, caller) & journal_queries.has_journal(unfinished))
        waiting: list[Pending] = []
        for dataset in searched:
            shows_all = is_named or dataset.owner == caller.user
            may_write = "write" in access.rights(tx, caller, dataset)
            runs = journal.matching(tx, dataset, unfinished)
            for one in chain.from_iterable(_report_each(runs, lambda run: _pending_calls(run, caller))):
                # A named approver who lacks the right to reply must still learn that the run waits on them.
                if shows_all or (approvals.is_approver(tx, caller.user, one.approvers) if one.approvers else may_write):
                    waiting.append(one)
        return sorted(waiting, key=lambda one: one.since)


def _report_each(runs: Iterable[StoredRun], report: Callable[[StoredRun], T]) -> Iterator[T]:
    """Yield `report(run)` for each run, skipping a damaged run with a warning."""
    for run in runs:
        try:
            yield report(run)
        except Conflict as damage:
            warn(str(damage))


def list_checkpoints(runtime: Runtime, caller: Caller, request: r.ListRunCheckpoints) -> list[RunCheckpoint]:
    with runtime.store.read() as tx:
        return journal.redacted_for(journal.find(tx, caller, request), caller).checkpoints()


def waiting_calls(run: StoredRun) -> list[tuple[StoredRun, Call]]:
    """Return the calls of `run` and its descendants that are waiting for a person, each with its run."""
    return [(member, call) for member in run.with_descendants() for call in _own_waiting_calls(member)]


def _own_waiting_calls(run: StoredRun) -> list[Call]:
    if run.is_over:
        return []
    return [call for call in run.history.of_kind("step", *REQUESTS) if _needs_person(run, call)]


def _needs_person(run: StoredRun, call: Call) -> bool:
    """Return whether `call` is an unanswered approval or question, or a step whose outcome a person must supply."""
    if call.closed is None:
        return call.kind in REQUESTS or (_step_status(run, call) == "unknown" and not call.repeatable)
    # An ancestor that has not failed must have handled the error, so it does not wait for the step.
    return call.needs_settling and all(one.status == "failed" and not one.is_over for one in run.with_ancestors())


def _step_status(run: StoredRun, step: Call) -> StepStatus:
    is_running = step.closed is None and run.is_leased and step.opened.position > run.history.abandoned_before
    return "running" if is_running else _STEP_STATUS.get(step.outcome, "unknown")


def _pending_calls(run: StoredRun, caller: Caller) -> list[Pending]:
    if not _own_waiting_calls(run):  # Most runs wait for nothing, and need no redacting.
        return []
    shown = journal.redacted_for(run, caller)
    return [_describe_pending(shown, call, caller) for call in _own_waiting_calls(shown)]


def _describe_pending(run: StoredRun, call: Call, caller: Caller) -> Pending:
    body = call.opened.body
    if call.kind == "step":
        reason = f"outcome unknown after {call.error}" if call.error else "outcome unknown"
        details = {"action": body["args"], "reason": reason, "idempotency_key": call.opened.key}
    else:
        details = {name: body["asked"][name] for name in _REQUEST_FIELDS if name in body["asked"]}
        details["voided"] = (call.refusals[-1].body if call.refusals else body)["voided"]
        details |= _evidence_fields(run, call, caller)
    tx, dataset, approvers = run.tx, run.dataset, approvals.approvers(call)
    may_write = not caller.read_only and "write" in access.rights(tx, caller, dataset)
    fields: dict[str, Any] = {"kind": call.kind, "name": call.name, "approvers": approvers, **details}
    dataset_name = dataset.name if dataset.owner == caller.user else f"{dataset.owner}/{dataset.name}"
    return Pending(
        run=run.journal.name,
        dataset=caller.dataset if caller.confined else dataset_name,
        number=approvals.request_number(call),
        since=call.opened.at,
        may_decide=may_write and approvals.is_approver(tx, caller.user, approvers),
        **fields,
    )


def _evidence_fields(run: StoredRun, call: Call, caller: Caller) -> dict[str, Any]:
    """Return the fields of `Pending` that describe the current status of a request's evidence."""
    now = approvals.current_versions(run.tx, call)
    seen = {id: approvals.check_evidence(run.tx, caller, id) for id in now}
    return {
        "evidence": {id: version.partition(":")[0] for id, version in now.items()},
        "updates": {id: [record.id for record in one.updates] for id, one in seen.items() if one.updates},
        "unreadable": [id for id, one in seen.items() if one.status == "missing"],
        "changed": approvals.describe_change(call, now),
    }


def steps(run: StoredRun) -> list[RunStep]:
    return [
        RunStep(
            name=call.name,
            args=call.opened.body["args"],
            status=_step_status(run, call),
            result=call.closed.body["value"] if call.closed else None,
            error=call.error,
            attempts=call.attempts,
            cost=call.cost,
            started_at=call.first.at,
            ended_at=call.closed.at if call.closed else None,
            idempotency_key=call.opened.key,
        )
        for call in run.history.of_kind("step")
    ]


def followed_procedures(history: RunHistory, ending: Mapping[str, Any]) -> list[str]:
    """Return the ids of the procedures that a run followed, from its `follow` calls and its final entry `ending`."""
    declared = [call.opened.body["procedure"] for call in history.of_kind("follow")]
    return list(dict.fromkeys([*declared, *ending.get("followed", ())]))


def _intervention(event: Event) -> Intervention:
    body = event.body
    kind: Any = {"settled": "settled", "cancel": "cancelled"}.get(event.kind) or body["outcome"]
    return Intervention(kind=kind, name=body.get("name"), by=event.author, at=event.at, reason=body["reason"])


def describe(run: StoredRun, caller: Caller) -> RunInfo:
    run = journal.redacted_for(run, caller)
    row, history = run.journal, run.history
    ending = history.ending.body if history.ending else {}
    checkpoint = run.checkpoints(last=1)
    return RunInfo(
        id=row.name,
        dataset=run.dataset.name,
        scope=row.scope,
        author=row.author,
        goal=history.goal,
        status=run.status,
        finished=run.is_over,
        outcome=ending.get("outcome"),
        reason=None if run.status == "ready" else history.reason,
        agent=history.agents[-1],
        parent=row.parent,
        children=[child.journal.name for child in run.children()],
        session=run.session,
        episode=ending.get("record"),
        state=checkpoint[0].state if checkpoint else history.start["state"],
        steps=steps(run),
        waiting=[pending for member in run.with_descendants() for pending in _pending_calls(member, caller)],
        interventions=[_intervention(event) for event in history.interventions],
        handoffs=history.handoffs,
        observations=[call.opened.body["record"] for call in history.of_kind("observe")],
        decisions=[call.opened.body["record"] for call in history.of_kind("decide")],
        followed=followed_procedures(history, ending),
        briefed=any(ids is not None for ids in history.briefings.values()),
        resumes=history.resumes,
        cost=sum(member.history.cost for member in run.with_descendants()),
        seconds=history.seconds,
        started_at=from_micros(row.created_at),
        updated_at=from_micros(row.updated_at),
    )
