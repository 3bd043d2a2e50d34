"""Waiting for a person, and telling whether what they said still holds."""

from typing import Any

from reverie.errors import NotFound
from reverie.ledger import REQUESTS, Call
from reverie.requests.runs import Entry, Weigh
from reverie.run_records import Event
from reverie.running.driver import Driver, Leave
from reverie.running.replay import Claim
from reverie.running.state import same

_NOUNS = {"approval": "the approval", "ask": "an answer to"}
_CHANGES = {"missing": "was forgotten, or is hidden from this user", "expired": "has expired"}


def replied(driver: Driver, kind: str, name: str, asked: dict[str, Any], evidence: tuple[str, ...] = ()) -> Event:
    """A person's reply to a request. Until there is one that holds, the block is left."""
    with driver.call(kind, name, asked if driver.is_parallel else None) as claim:
        earlier = claim.earlier
        if earlier and (driver.is_history or _was_acted_on(driver, earlier)):
            if change := _difference(earlier, asked, evidence):
                driver.halt(driver.replay.mismatch(f"{kind} {name!r} is in the past, and {change}"))
        else:
            if kind == "approval":
                asked = asked | {"evidence": driver.handle.send(Weigh(evidence=evidence)) if evidence else {}}
            if earlier is None:
                _require_known(driver, asked.get("evidence", {}))
                driver.journal(claim, asked=asked, voided=None)
            elif void := _difference(earlier, asked, evidence) or _decay(earlier, asked.get("evidence", {})):
                driver.journal(claim, None, *_voiding(driver, claim), asked=asked, voided=void)
        call = driver.ledger.calls[claim.key]
        if call.closed is None:
            driver.require_running()
            driver.halt(Leave(driver, f"it is waiting for {_NOUNS[kind]} {name!r}", is_pause=True))
        driver.recover(call)
        return call.closed


def _was_acted_on(driver: Driver, request: Call) -> bool:
    """Once the run has done something on the strength of a reply, a replay must take the same way."""
    with driver.lock:
        calls = [call for call in driver.ledger.calls.values() if call.kind not in REQUESTS]
    later = [call for call in calls if _follows(call, request)]
    # A step that failed and ended the block will be run again, which it must not be on grounds that have changed.
    return any(not call.fatal for call in later)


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


def _decay(earlier: Call, now: dict[str, str]) -> str | None:
    """Evidence is compared with how it stood when the person was asked, so they can approve in spite of it."""
    if earlier.outcome == "rejected":
        return None
    for id, then in earlier.opened.body["asked"].get("evidence", {}).items():
        if now[id] not in (then, "current"):
            return f"the evidence {id} {_CHANGES.get(now[id], f'was {now[id]}')}"
    return None


def _voiding(driver: Driver, claim: Claim) -> list[Entry]:
    """The calls that followed a void request go too, since the new reply may lead the code another way."""
    return [Entry(kind="void", key=key, body={}) for key in ([] if claim.parallel else driver.replay.drop_rest())]


def _require_known(driver: Driver, standing: dict[str, str]) -> None:
    with driver.lock:
        own = {call.opened.body["record"] for call in driver.ledger.of_kind("observe", "decide")}
    for id in standing.keys() - own:
        if standing[id] == "missing":
            raise NotFound(f"evidence must be the ids of records, and there is no record {id!r}")
