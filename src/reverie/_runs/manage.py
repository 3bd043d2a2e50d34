"""What is done to a run from outside it: replies, cancelling, pruning and forgetting.

Which function carries out each request about runs.
"""

import json
from collections.abc import Callable
from typing import Any

from reverie._learning.lessons import critique
from reverie._protocol import runs as r
from reverie._protocol.base import Caller, Request
from reverie._protocol.learning import Critique
from reverie._runs import approvals, drive, journal, report
from reverie._runs.journal import StoredRun
from reverie._runtime import Runtime
from reverie._store import backend, erase, journals, runs
from reverie._text.redaction.redact import redact_json
from reverie._types.run_events import Call
from reverie._types.runs import RunInfo
from reverie._types.warnings import warn
from reverie.errors import Conflict, InvalidInput, NotFound, Refused

_ANSWERS = {"approved": "approval", "rejected": "approval", "answered": "ask"}
_NOUNS = {"approval": "approval", "ask": "question", "step": "step of unknown outcome"}
#: How much of a rejected action a lesson quotes.
_ACTION_LENGTH = 500


def reply(runtime: Runtime, caller: Caller, request: r.Reply) -> RunInfo:
    if request.outcome == "rejected" and request.reason:
        _teach(runtime, caller, request)
    with runtime.store.write() as tx:
        run, call = _addressed(journal.find(tx, caller, request, "write"), caller, request)
        refusal = approvals.refuse_if_unseen(run, call, caller, request) if request.outcome == "approved" else None
        if refusal is None:
            _record(run, call, caller, request)
            return report.describe(journal.find(tx, caller, request), caller)
    backend.commit_or_hold()  # An idempotency key holds the transaction open, and an error would roll it back.
    raise Conflict(refusal)


def _record(run: StoredRun, call: Call, caller: Caller, request: r.Reply) -> None:
    if call.kind == "step" and not run.is_leased:
        run.release()  # A process that only stalled must not report on the step after all.
    body = {"name": call.name, "outcome": request.outcome, "value": request.value, "reason": request.reason}
    if request.outcome == "approved":
        body["versions"] = approvals.current_versions(run.tx, call)
    run.append("settled" if call.kind == "step" else "reply", call.opened.key, caller.user, body)
    run.save()
    _wake(run)


def _wake(run: StoredRun) -> None:
    for member in run.lineage():
        if member.status == "waiting" and not report.awaited_by(member):
            member.journal.status = "ready"
            member.save()


def _teach(runtime: Runtime, caller: Caller, request: r.Reply) -> None:
    """The lesson is written first: sending it twice adds nothing, whereas a reply can be given only once."""
    with runtime.store.read() as tx:
        run, call = _addressed(journal.find(tx, caller, request), caller, request)
        public = journal.shown(run, None).ledger
    # Half a credential would not be recognised.
    action, _ = redact_json(public.calls[call.opened.key].opened.body["asked"]["action"])
    shown = "" if action is None else f" {json.dumps(action, ensure_ascii=False)[:_ACTION_LENGTH]}"
    about = {"goal": public.goal, "run": run.journal.name, "scope": run.journal.scope, "dataset": request.dataset}
    try:
        critique(runtime, caller, Critique.of(text=request.reason, approach=call.name + shown, **about))
    except Refused as refusal:
        warn(f"the rejection left no lesson: {refusal}")


def _addressed(run: StoredRun, caller: Caller, request: r.Reply) -> tuple[StoredRun, Call]:
    """Return the one waiting call that a reply is for, which must be the caller's to decide."""
    kind, awaited = _ANSWERS.get(request.outcome, "step"), report.awaited_by(run)
    named = [(member, call) for member, call in awaited if (call.kind, call.name) == (kind, request.name)]
    named = [(member, call) for member, call in named if member is run] or named
    what = f"{_NOUNS[kind]} {request.name!r}"
    if not named:
        if run.is_over:
            raise Conflict(f"the run {request.id!r} is over ({run.status}), so its {what} takes no reply")
        if any(call.name == request.name and call.closed for call in run.ledger.of_kind(kind)):
            raise Conflict(f"the {kind} {request.name!r} of the run {request.id!r} is already decided")
        others = ", ".join(f"the {_NOUNS[call.kind]} {call.name!r}" for _, call in awaited[:5]) or "nothing"
        raise NotFound(f"the run {request.id!r} has no {what}; it is waiting for {others}")
    chosen = [(member, call) for member, call in named if request.number in (None, approvals.number(call))]
    if not chosen:
        approvals.require_approver(run.tx, caller, named[0][1])
        raise Conflict(f"the {what} is no longer number {request.number}: it was asked again, so look at it afresh")
    if len(chosen) > 1:
        listed = ", ".join(f"{member.journal.name!r} number {approvals.number(call)}" for member, call in chosen[:5])
        raise InvalidInput(f"there is more than one {what}; name its run and number: {listed}")
    member, call = chosen[0]
    approvals.require_approver(run.tx, caller, call)
    if kind == "ask" and (options := call.opened.body["asked"]["options"]) and request.value not in options:
        shown = journal.shown(member, caller).ledger.calls[call.opened.key].opened.body["asked"]["options"]
        raise InvalidInput(f"the answer to {request.name!r} must be one of {shown!r:.300}")
    return member, call


def cancel(runtime: Runtime, caller: Caller, request: r.CancelRun) -> RunInfo:
    with runtime.store.write() as tx:
        run = journal.find(tx, caller, request, "write")
        if run.is_over and run.status != "cancelled":
            raise Conflict(f"the run {request.id!r} is over ({run.status}) and cannot be cancelled")
        for member in run.family():
            if not member.is_over:
                member.append("cancel", "", caller.user, {"reason": request.reason})
                member.journal.status = "cancelled"
                member.let_sessions_lapse(caller.session_idle)
                member.save()
        _wake(run)
        return report.describe(run, caller)


def prune(runtime: Runtime, caller: Caller, request: r.PruneRun) -> int:
    with runtime.store.write() as tx:
        if removed := journal.find(tx, caller, request, "delete").prune(request.keep):
            erase.mark(tx)
        return removed


def forget(runtime: Runtime, caller: Caller, request: r.ForgetRun) -> int:
    with runtime.store.write() as tx:
        family = list(journal.find(tx, caller, request, "delete").family())
        for run in family:
            drive.erase(run)
            erase.drop_run_sessions(tx, [run.session])
            journals.erase(tx, run.journal)
        if parent := family[0].parent():
            runs.stop(tx, parent.dataset, parent.journal.name, caller.session_idle)
        return len(family)


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    r.Enter: drive.enter,
    r.Append: drive.append,
    r.Weigh: approvals.weigh,
    r.Recheck: approvals.recheck,
    r.GetRun: report.get,
    r.ListRuns: report.list_runs,
    r.ListWaiting: report.list_waiting,
    r.ListRunCheckpoints: report.list_checkpoints,
    r.Reply: reply,
    r.Approve: reply,
    r.Reject: reply,
    r.CancelRun: cancel,
    r.PruneRun: prune,
    r.ForgetRun: forget,
}
