"""Managing a run from outside its process (reply, cancel, prune, forget), and the handler of each run request."""

import json
from collections.abc import Callable
from typing import Any

from reverie._learning.lessons import critique
from reverie._protocol import runs as r
from reverie._protocol.base import Caller, Request
from reverie._protocol.learning import Critique
from reverie._runs import approvals, execution, journal, report
from reverie._runs.journal import StoredRun
from reverie._runtime import Runtime
from reverie._store import backend, erase, journals, links, records, runs
from reverie._text.redaction.redact import redact_json
from reverie._transfer.merge import alternate_id
from reverie._types.run_events import Call
from reverie._types.runs import RunInfo
from reverie._types.warnings import warn
from reverie._write import derived
from reverie.errors import Conflict, InvalidInput, NotFound, Refused

_CALL_KINDS = {"approved": "approval", "rejected": "approval", "answered": "ask"}
_NOUNS = {"approval": "approval", "ask": "question", "step": "step of unknown outcome"}
#: How many characters of a rejected action a lesson quotes.
_MAX_ACTION_LENGTH = 500


def reply(runtime: Runtime, caller: Caller, request: r.Reply) -> RunInfo:
    """Record a person's reply to a waiting run: an approval, a rejection, an answer, or the outcome of a step."""
    if request.outcome == "rejected" and request.reason:
        _save_lesson(runtime, caller, request)
    with runtime.store.write() as tx:
        run, call = _find_waiting_call(journal.find(tx, caller, request, "write"), caller, request)
        refusal = approvals.refuse_if_stale(run, call, caller, request) if request.outcome == "approved" else None
        if refusal is None:
            _record_reply(run, call, caller, request)
            return report.describe(journal.find(tx, caller, request), caller)
    backend.commit_deferred()  # An idempotency key holds the transaction open, and an error would roll it back.
    raise Conflict(refusal)


def _record_reply(run: StoredRun, call: Call, caller: Caller, request: r.Reply) -> None:
    if call.kind == "step" and not run.is_leased:
        run.release()  # A process that was only stalled must not overwrite the settlement.
    body = {"name": call.name, "outcome": request.outcome, "value": request.value, "reason": request.reason}
    if request.outcome == "approved":
        body["versions"] = approvals.current_versions(run.tx, call)
    run.append("settled" if call.kind == "step" else "reply", call.opened.key, caller.user, body)
    run.save()
    _mark_ready(run)


def _mark_ready(run: StoredRun) -> None:
    """Mark `run` and its ancestors as "ready" if they have nothing left to wait for."""
    for member in run.with_ancestors():
        if member.status == "waiting" and not report.waiting_calls(member):
            member.journal.status = "ready"
            member.save()


def _save_lesson(runtime: Runtime, caller: Caller, request: r.Reply) -> None:
    """Save a rejection's reason as a lesson. Call this before storing the reply, since only this is safe to retry."""
    with runtime.store.read() as tx:
        run, call = _find_waiting_call(journal.find(tx, caller, request), caller, request)
        public = journal.redacted_for(run, None).history
    # Redact before truncating, since half a credential would not be recognised.
    action, _ = redact_json(public.calls[call.opened.key].opened.body["asked"]["action"])
    shown = "" if action is None else f" {json.dumps(action, ensure_ascii=False)[:_MAX_ACTION_LENGTH]}"
    about = {"goal": public.goal, "run": run.journal.name, "scope": run.journal.scope, "dataset": request.dataset}
    try:
        critique(runtime, caller, Critique.of(text=request.reason, approach=call.name + shown, **about))
    except Refused as refusal:
        warn(f"the rejection left no lesson: {refusal}")


def _find_waiting_call(run: StoredRun, caller: Caller, request: r.Reply) -> tuple[StoredRun, Call]:
    """Return `(run, call)` for the waiting call that `request` replies to. Raise if the caller may not decide it."""
    kind, awaited = _CALL_KINDS.get(request.outcome, "step"), report.waiting_calls(run)
    named = [(member, call) for member, call in awaited if (call.kind, call.name) == (kind, request.name)]
    named = [(member, call) for member, call in named if member is run] or named
    what = f"{_NOUNS[kind]} {request.name!r}"
    if not named:
        if run.is_over:
            raise Conflict(f"the run {request.id!r} is over ({run.status}), so its {what} takes no reply")
        if any(call.name == request.name and call.closed for call in run.history.of_kind(kind)):
            raise Conflict(f"the {kind} {request.name!r} of the run {request.id!r} is already decided")
        others = ", ".join(f"the {_NOUNS[call.kind]} {call.name!r}" for _, call in awaited[:5]) or "nothing"
        raise NotFound(f"the run {request.id!r} has no {what}; it is waiting for {others}")
    chosen = [(member, call) for member, call in named if request.number in (None, approvals.request_number(call))]
    if not chosen:
        approvals.require_approver(run.tx, caller, named[0][1])
        raise Conflict(f"the {what} is no longer number {request.number}: it was asked again, so look at it afresh")
    if len(chosen) > 1:
        listed = [f"{member.journal.name!r} number {approvals.request_number(call)}" for member, call in chosen[:5]]
        raise InvalidInput(f"there is more than one {what}; name its run and number: {', '.join(listed)}")
    member, call = chosen[0]
    approvals.require_approver(run.tx, caller, call)
    if kind == "ask" and (options := call.opened.body["asked"]["options"]) and request.value not in options:
        shown = journal.redacted_for(member, caller).history.calls[call.opened.key].opened.body["asked"]["options"]
        raise InvalidInput(f"the answer to {request.name!r} must be one of {shown!r:.300}")
    return member, call


def cancel(runtime: Runtime, caller: Caller, request: r.CancelRun) -> RunInfo:
    with runtime.store.write() as tx:
        run = journal.find(tx, caller, request, "write")
        if run.is_over and run.status != "cancelled":
            raise Conflict(f"the run {request.id!r} is over ({run.status}) and cannot be cancelled")
        for member in run.with_descendants():
            if not member.is_over:
                member.append("cancel", "", caller.user, {"reason": request.reason})
                member.journal.status = "cancelled"
                runs.start_session_expiry(tx, member.session, caller.session_idle)
                member.save()
        _mark_ready(run)
        return report.describe(run, caller)


def prune(runtime: Runtime, caller: Caller, request: r.PruneRun) -> int:
    with runtime.store.write() as tx:
        if removed := journal.find(tx, caller, request, "delete").prune(request.keep):
            erase.mark_erased(tx)
        return removed


def forget(runtime: Runtime, caller: Caller, request: r.ForgetRun) -> int:
    """Erase a run and its descendants, stop its parent, and return how many runs were erased."""
    with runtime.store.write() as tx:
        tree = list(journal.find(tx, caller, request, "delete").with_descendants())
        for run in tree:
            _erase_episode(run)
            erase.drop_run_sessions(tx, [run.session])
            journals.erase(tx, run.journal)
        if parent := tree[0].parent():
            runs.stop(tx, parent.dataset, parent.journal.name, caller.session_idle)
        return len(tree)


def _erase_episode(run: StoredRun) -> None:
    """Erase the run's episode record, allowing for an import having changed its id or named an unrelated record."""
    id = run.episode
    for candidate in (id, alternate_id(run.dataset, id)) if id else ():
        found = records.with_id(run.tx, run.dataset, records.UNRESTRICTED, candidate)
        if found is None or found.record.kind != "episode":
            continue
        if found.record.metadata.get("run") == run.journal.name or found.record.scope == run.journal.scope:
            derived.erase(run.tx, run.dataset, {found.seq, *links.whole_history(run.tx, found)})


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    r.Enter: execution.enter,
    r.Append: execution.append,
    r.CheckEvidence: approvals.evidence_statuses,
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
