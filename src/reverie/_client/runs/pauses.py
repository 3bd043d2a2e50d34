"""Waiting for a person, and telling whether what they said still holds."""

from typing import Any

from reverie._client.runs.driver import Driver, Leave
from reverie._client.runs.replay import Claim
from reverie._protocol.runs import Entry, Objections, Recheck, Weigh
from reverie._types.run_events import REQUESTS, Call
from reverie._types.runs import Event
from reverie._types.state_deltas import same
from reverie.errors import NotFound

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
