"""Pauses a run until a person replies, and handles every exit from a run's `with` block."""

from typing import Any

from reverie._client.runs import step_errors
from reverie._client.runs.execution import BlockExit, Execution
from reverie._protocol.runs import CheckEvidence, Entry, Objections, Recheck
from reverie._types.run_events import REQUESTS, Call
from reverie._types.runs import Event
from reverie._types.state_deltas import json_equal
from reverie.errors import Conflict, InvalidInput, NotFound, Rejected, StepUnknown

_NOUNS = {"approval": "the approval", "ask": "an answer to"}
#: Calls that have no outside effect, and so do not count as acting on an approval.
_PASSIVE = REQUESTS | {"observe", "decide", "critique", "follow"}


def reply_or_pause(
    execution: Execution, kind: str, name: str, asked: dict[str, Any], evidence: tuple[str, ...] = ()
) -> Event:
    """Return a person's reply to an approval or a question. If there is no valid reply yet, pause the run."""
    # A parallel request is identified by what it asks, so changing its approvers does not make it a new one.
    identity = {part: value for part, value in asked.items() if part != "approvers"}
    with execution.call(kind, name, identity if execution.is_parallel else None) as invocation:
        earlier = invocation.earlier
        if earlier and earlier.kind != kind:
            execution.halt(execution.replay.mismatch(f"{kind} {name!r} is journaled as a call of another kind"))
        change = earlier and _describe_change(earlier, asked, evidence)
        if earlier and (execution.is_replay_only or _was_acted_on(execution, earlier, is_changed=bool(change))):
            if not change and earlier.closed and _has_other_approvers(earlier, asked):
                change = _recheck(execution, earlier, asked).approver
            if change:
                execution.halt(execution.replay.mismatch(f"{kind} {name!r} is in the past, and {change}"))
        elif earlier is None:
            asked = _with_evidence(execution, kind, asked, evidence)
            _require_evidence_exists(execution, asked.get("evidence", {}))
            execution.journal(invocation, asked=asked, voided=None)
        elif reason := change or _why_invalid(execution, earlier, asked):
            asked = _with_evidence(execution, kind, asked, evidence)
            # The new reply may differ, so the calls that the block made after the old one are discarded.
            later = [] if invocation.parallel else execution.replay.drop_rest()
            voids = [Entry(kind="void", key=key, body={}) for key in later]
            execution.journal(invocation, None, *voids, asked=asked, voided=reason)
        call = execution.history.calls[invocation.key]
        if call.closed is None:
            execution.require_running()
            execution.halt(BlockExit(execution, f"it is waiting for {_NOUNS[kind]} {name!r}", is_pause=True))
        execution.restore_state(call)
        return call.closed


def _with_evidence(execution: Execution, kind: str, asked: dict[str, Any], evidence: tuple[str, ...]) -> dict[str, Any]:
    """Return the request details `asked`, adding the current status of each `evidence` record for an approval."""
    if kind != "approval":
        return asked
    return asked | {"evidence": execution.handle.send(CheckEvidence(evidence=evidence)) if evidence else {}}


def _was_acted_on(execution: Execution, request: Call, *, is_changed: bool) -> bool:
    """Return whether the run has acted on the reply to `request`, in which case a replay must reuse that reply."""
    with execution.lock:
        passive = _PASSIVE if execution.steps_below else _PASSIVE | {"child"}
        calls = [call for call in execution.history.calls.values() if call.kind not in passive]
    later = [call for call in calls if _follows(call, request)]
    # A step that will be rerun does not count, since it must not rerun on evidence that has changed.
    # An interrupted step may have had its effect, so it counts if the request has changed.
    return not all(call.will_rerun or (call.closed is None and call.repeatable and not is_changed) for call in later)


def _follows(call: Call, request: Call) -> bool:
    """Return whether `call` began after the reply to `request`, an approval or a question.

    This works even if the reply was erased, because sequential code cannot get past a request without a reply.
    """
    since = request.closed if call.parallel or request.parallel else request.opened
    return since is not None and call.first.position > since.position


def _describe_change(earlier: Call, asked: dict[str, Any], evidence: tuple[str, ...]) -> str | None:
    """Describe how the approval or question `asked` differs from its journaled version `earlier`, or return None."""
    before = earlier.opened.body["asked"]
    for part in ("action", "question", "options"):
        if not json_equal(before.get(part), asked.get(part)):
            return f"the {part} changed"
    return None if set(before.get("evidence", ())) == set(evidence) else "other evidence is given"


def _has_other_approvers(earlier: Call, asked: dict[str, Any]) -> bool:
    return set(earlier.opened.body["asked"].get("approvers", ())) != set(asked.get("approvers", ()))


def _why_invalid(execution: Execution, earlier: Call, asked: dict[str, Any]) -> str | None:
    """Return why the approval `earlier` must be requested again (changed evidence or approvers), or None."""
    if earlier.kind != "approval":
        return None
    if earlier.closed is None and _has_other_approvers(earlier, asked):
        return "the approvers changed"
    found = _recheck(execution, earlier, asked)
    return found.evidence or found.approver


def _recheck(execution: Execution, earlier: Call, asked: dict[str, Any]) -> Objections:
    place = {"id": execution.id, "dataset": execution.settings.dataset, "key": earlier.opened.key}
    return execution.handle.send(Recheck.of(**place, approvers=asked.get("approvers")))


def _require_evidence_exists(execution: Execution, statuses: dict[str, str]) -> None:
    """Raise `NotFound` if a record given as evidence is missing, unless the run itself wrote it."""
    with execution.lock:
        own = {call.opened.body["record"] for call in execution.history.of_kind("observe", "decide")}
    for id in statuses.keys() - own:
        if statuses[id] == "missing":
            raise NotFound(f"evidence must be the ids of records, and there is no record {id!r}")


def exit_block(execution: Execution, error: BaseException | None) -> bool:
    """Journal the exit from a run's block and release its lease. Return whether `__exit__` should suppress `error`."""
    signal = _exit_signal(error) or (execution.halted if error is None else None)
    is_rejected = isinstance(signal, Rejected) and signal.run == execution.id
    execution.halted = Conflict(f"the block of the run {execution.id!r} has been left; enter it again to go on")
    try:
        if signal or error is None or isinstance(error, Exception):
            execution.wait_for_steps()
        with execution.lock:
            if execution.holds_lease:
                if is_rejected:
                    execution.stop("failed", str(signal))
                _journal_exit(execution, signal or error)
    finally:
        execution.release()
    if execution.parent and signal and _is_paused_by(execution, signal):
        execution.parent.halt(signal)
    if isinstance(signal, BlockExit):
        return signal.execution is execution or _is_paused_by(execution, signal)
    if error is None and isinstance(signal, Exception):
        raise signal
    return is_rejected


def _is_paused_by(execution: Execution, cause: BaseException | None) -> bool:
    """Return whether `cause` means that this run, or one of its descendants, is waiting for a person."""
    if isinstance(cause, BlockExit):
        return cause.is_pause and execution in cause.execution.lineage
    return isinstance(cause, StepUnknown)


def _journal_exit(execution: Execution, cause: BaseException | None) -> None:
    """Journal the run's status on leaving its `with` block, plus a final checkpoint if the block ran to its end."""
    if _is_paused_by(execution, cause):
        status, reason = "waiting", str(cause)
    elif cause:
        status, reason = "failed" if isinstance(cause, Exception) else "interrupted", step_errors.summary(cause)
    else:
        status, reason = "open", None
    try:
        is_complete = cause is None and execution.replay.caught_up and execution.status == "running"
        checkpoint = execution.checkpoint(None, execution.state.snapshot()) if is_complete else []
    except InvalidInput as error:
        _journal_exit(execution, error)
        raise
    # Nobody should be left to approve an action that the code no longer asks for.
    stale = [call for call in execution.replay.displaced() if call.kind in REQUESTS and call.closed is None]
    voids = [Entry(kind="void", key=call.opened.key, body={}) for call in stale]
    execution.write(*checkpoint, *voids, Entry(kind="left", body={"status": status, "reason": reason}))


def _exit_signal(error: BaseException | None) -> BaseException | None:
    """Return `error`, unwrapped from any group, if it is one that Reverie raises to leave a run's block, or None."""
    signals = (BlockExit, Rejected, StepUnknown)
    if isinstance(error, BaseExceptionGroup):
        ours, others = error.split(signals)
        return _exit_signal(ours.exceptions[0]) if ours and not others else None
    return error if isinstance(error, signals) else None
