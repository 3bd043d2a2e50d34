"""Waiting for a person, and telling whether what they said still holds.

The end of a run's block: what becomes of the run, and of whatever was raised.
"""

from typing import Any

from reverie._client.runs import step_errors
from reverie._client.runs.driver import Driver, Leave
from reverie._client.runs.replay import Claim
from reverie._protocol.runs import Entry, Objections, Recheck, Weigh
from reverie._types.run_events import REQUESTS, Call
from reverie._types.runs import Event
from reverie._types.state_deltas import same
from reverie.errors import Conflict, InvalidInput, NotFound, Rejected, StepUnknown

_NOUNS = {"approval": "the approval", "ask": "an answer to"}
#: Calls that carry out nothing, and so do not use up an approval.
_PASSIVE = REQUESTS | {"observe", "decide", "critique", "follow"}


def replied(driver: Driver, kind: str, name: str, asked: dict[str, Any], evidence: tuple[str, ...] = ()) -> Event:
    """Return a person's reply to a request. Until there is one that holds, the block is left."""
    # A parallel request is known by what it asks. Its approvers may change without making it another.
    identity = {part: value for part, value in asked.items() if part != "approvers"}
    with driver.call(kind, name, identity if driver.is_parallel else None) as claim:
        earlier = claim.earlier
        if earlier and earlier.kind != kind:
            driver.halt(driver.replay.mismatch(f"{kind} {name!r} is journaled as a call of another kind"))
        change = earlier and _difference(earlier, asked, evidence)
        if earlier and (driver.is_history or _was_acted_on(driver, earlier, is_changed=bool(change))):
            if not change and earlier.closed and _has_other_approvers(earlier, asked):
                change = _recheck(driver, earlier, asked).approver
            if change:
                driver.halt(driver.replay.mismatch(f"{kind} {name!r} is in the past, and {change}"))
        elif earlier is None:
            asked = _with_standings(driver, kind, asked, evidence)
            _require_known(driver, asked.get("evidence", {}))
            driver.journal(claim, asked=asked, voided=None)
        elif void := change or _objection(driver, earlier, asked):
            asked = _with_standings(driver, kind, asked, evidence)
            driver.journal(claim, None, *_voiding(driver, claim), asked=asked, voided=void)
        call = driver.ledger.calls[claim.key]
        if call.closed is None:
            driver.require_running()
            driver.halt(Leave(driver, f"it is waiting for {_NOUNS[kind]} {name!r}", is_pause=True))
        driver.recover(call)
        return call.closed


def _with_standings(driver: Driver, kind: str, asked: dict[str, Any], evidence: tuple[str, ...]) -> dict[str, Any]:
    if kind != "approval":
        return asked
    return asked | {"evidence": driver.handle.send(Weigh(evidence=evidence)) if evidence else {}}


def _was_acted_on(driver: Driver, request: Call, *, is_changed: bool) -> bool:
    """Once the run has done something on the strength of a reply, a replay must take the same way."""
    with driver.lock:
        passive = _PASSIVE if driver.below.steps else _PASSIVE | {"child"}
        calls = [call for call in driver.ledger.calls.values() if call.kind not in passive]
    later = [call for call in calls if _follows(call, request)]
    # A step that will be run again must not be on grounds that have changed.
    # One that was interrupted may have had its effect, so it can be asked about again only with the same action.
    return not all(call.fatal or (call.closed is None and call.repeatable and not is_changed) for call in later)


def _follows(call: Call, request: Call) -> bool:
    """The block gets past a request only by a reply, even if that reply has since been forgotten with its author."""
    since = request.closed if call.parallel or request.parallel else request.opened
    return since is not None and call.first.position > since.position


def _difference(earlier: Call, asked: dict[str, Any], evidence: tuple[str, ...]) -> str | None:
    before = earlier.opened.body["asked"]
    for part in ("action", "question", "options"):
        if not same(before.get(part), asked.get(part)):
            return f"the {part} changed"
    return None if set(before.get("evidence", ())) == set(evidence) else "other evidence is given"


def _has_other_approvers(earlier: Call, asked: dict[str, Any]) -> bool:
    return set(earlier.opened.body["asked"].get("approvers", ())) != set(asked.get("approvers", ()))


def _objection(driver: Driver, earlier: Call, asked: dict[str, Any]) -> str | None:
    """Say why an approval must be asked again though the code asks the same, if it must."""
    if earlier.kind != "approval":
        return None
    if earlier.closed is None and _has_other_approvers(earlier, asked):
        return "the approvers changed"
    found = _recheck(driver, earlier, asked)
    return found.evidence or found.approver


def _recheck(driver: Driver, earlier: Call, asked: dict[str, Any]) -> Objections:
    place = {"id": driver.id, "dataset": driver.settings.dataset, "key": earlier.opened.key}
    return driver.handle.send(Recheck.of(**place, approvers=asked.get("approvers")))


def _voiding(driver: Driver, claim: Claim) -> list[Entry]:
    """The calls that followed a void request go too, since the new reply may lead the code another way."""
    return [Entry(kind="void", key=key, body={}) for key in ([] if claim.parallel else driver.replay.drop_rest())]


def _require_known(driver: Driver, standing: dict[str, str]) -> None:
    with driver.lock:
        own = {call.opened.body["record"] for call in driver.ledger.of_kind("observe", "decide")}
    for id in standing.keys() - own:
        if standing[id] == "missing":
            raise NotFound(f"evidence must be the ids of records, and there is no record {id!r}")


def leave(driver: Driver, error: BaseException | None) -> bool:
    """End the visit, and say whether what left the block ends here."""
    signal = _signal(error) or (driver.halted if error is None else None)
    is_rejected = isinstance(signal, Rejected) and signal.run == driver.id
    driver.halted = Conflict(f"the block of the run {driver.id!r} has been left; enter it again to go on")
    try:
        if signal or error is None or isinstance(error, Exception):
            driver.wait_for_steps()
        with driver.lock:
            if driver.holds_lease:
                if is_rejected:
                    driver.stop("failed", str(signal))
                _write_leaving(driver, signal or error)
    finally:
        driver.release()
    if driver.parent and signal and _waits_for(driver, signal):
        driver.parent.halt(signal)
    if isinstance(signal, Leave):
        return signal.driver is driver or _waits_for(driver, signal)
    if error is None and isinstance(signal, Exception):
        raise signal
    return is_rejected


def _waits_for(driver: Driver, cause: BaseException | None) -> bool:
    """Whether this run, or one of its descendants, has stopped for a person."""
    paused = cause.driver if isinstance(cause, Leave) and cause.is_pause else None
    while paused and paused is not driver:
        paused = paused.parent
    return paused is driver or isinstance(cause, StepUnknown)


def _write_leaving(driver: Driver, cause: BaseException | None) -> None:
    if _waits_for(driver, cause):
        status, reason = "waiting", str(cause)
    elif cause:
        status, reason = "failed" if isinstance(cause, Exception) else "interrupted", step_errors.summary(cause)
    else:
        status, reason = "open", None
    try:
        is_whole = cause is None and driver.replay.caught_up and driver.status == "running"
        checkpoint = driver.checkpoint(None, driver.state.snapshot()) if is_whole else []
    except InvalidInput as error:
        _write_leaving(driver, error)
        raise
    # Nobody should be left to approve an action that the code no longer asks for.
    stale = [call for call in driver.replay.displaced() if call.kind in REQUESTS and call.closed is None]
    voids = [Entry(kind="void", key=call.opened.key, body={}) for call in stale]
    driver.write(*checkpoint, *voids, Entry(kind="left", body={"status": status, "reason": reason}))


def _signal(error: BaseException | None) -> BaseException | None:
    """What a run itself raised to leave its block, which a task group may have wrapped."""
    signals = (Leave, Rejected, StepUnknown)
    if isinstance(error, BaseExceptionGroup):
        ours, others = error.split(signals)
        return _signal(ours.exceptions[0]) if ours and not others else None
    return error if isinstance(error, signals) else None
