"""What an approval is bound to: the evidence as its approver saw it, and who may decide."""

from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import select

from reverie._protocol.base import Caller
from reverie._protocol.runs import Approve, Objections, Recheck, Reply
from reverie._runs import evidence, journal
from reverie._runs.journal import StoredRun
from reverie._runtime import Runtime
from reverie._store import store_principals
from reverie._store.backend import Transaction
from reverie._store.schema import members
from reverie._types.run_events import Call
from reverie.errors import NotFound, PermissionDenied

#: Each piece of evidence by id, and its `Evidence.version`.
Versions = dict[str, str]

_CHANGES = {
    "current": "is current again",
    "superseded": "was superseded",
    "disputed": "was disputed",
    "expired": "has expired",
    "missing": "was forgotten, or is hidden from the run's user",
}
#: How many records a refusal quotes, and how much of each.
_QUOTED, _QUOTE_LENGTH = 5, 300


def versions(tx: Transaction, user: str, ids: Iterable[str]) -> Versions:
    """Return the evidence as the user who asks for the approval sees it, so that it is the same for every reviewer."""
    asker = Caller(user=user)
    return {id: evidence.examine(tx, asker, id).version for id in ids}


def current_versions(tx: Transaction, request: Call) -> Versions:
    return versions(tx, request.opened.author, request.opened.body["asked"].get("evidence", ()))


def _shown_versions(request: Call) -> dict[str, Any]:
    """Return the evidence as it was approved, or else as it was last put to a reviewer."""
    for event in (request.closed, *reversed(request.refusals), request.opened):
        if event and isinstance(found := event.body.get("versions"), dict):
            return found
    # Format 1 kept only standings. "current" and "missing" are versions too, and any other counts as changed.
    standings = request.opened.body["asked"].get("evidence")
    return standings if isinstance(standings, dict) else {}


def change(request: Call, now: Versions) -> str | None:
    """Say how the evidence differs from what was shown, if it does."""
    shown, changes = _shown_versions(request), []
    for id, version in now.items():
        if version != shown.get(id):
            standing = version.partition(":")[0]
            is_again = str(shown.get(id)).startswith(f"{standing}:")
            changes.append(f"the evidence {id} {_CHANGES[standing]}{', and has changed since' if is_again else ''}")
    return ", and ".join(changes[:_QUOTED]) or None


def number(request: Call) -> int:
    """Return the position at which a request was last put: when it was asked, or found to have changed."""
    position, shown = request.opened.position, None
    for refusal in request.refusals:
        if refusal.body["versions"] != shown:
            position, shown = refusal.position, refusal.body["versions"]
    return position


def refuse_if_unseen(run: StoredRun, request: Call, caller: Caller, reply: Reply) -> str | None:
    """Put a request again if its evidence is not what this reviewer has seen, and return what to tell them.

    A reply that gives the request's number shows what its author saw. Without one, each reviewer is told once.
    """
    steps = [step for step in run.ledger.of_kind("step") if not (step.fatal or step.parallel or request.parallel)]
    if any(step.first.position > request.opened.position for step in steps):
        return None  # The run has acted on an earlier reply, which was then forgotten with its author.
    now = current_versions(run.tx, request)
    why = change(request, now)
    call_id = reply.call_id if isinstance(reply, Approve) else None
    if why is None and request.refusals and reply.number is None:
        since = number(request)
        told = [one for one in request.refusals if one.position >= since and one.author == caller.user]
        if not told or (call_id and call_id == told[-1].body.get("call_id")):
            why = request.refusals[-1].body["voided"]
    if why is None:
        return None
    run.append("refused", request.opened.key, caller.user, {"versions": now, "voided": why, "call_id": call_id})
    run.save()
    updates = [record for id in now for record in evidence.examine(run.tx, caller, id).updates]
    quoted = ", ".join(repr(record.text[:_QUOTE_LENGTH]) for record in updates[:_QUOTED])
    more = f" and {len(updates) - _QUOTED} more" if len(updates) > _QUOTED else ""
    return (
        f"{request.name!r} was not approved: {why}. {f'Memory now holds {quoted}{more}. ' if quoted else ''}"
        f"It is asked again as number {number(request)}, so look at it afresh and then decide"
    )


def approvers(request: Call) -> list[str] | None:
    named = request.opened.body["asked"].get("approvers") if request.kind == "approval" else None
    return list(named) if named else None


def is_among(tx: Transaction, user: str, named: Collection[str] | None) -> bool:
    """Tell whether a user is named or is in a group that is. Acting under a group's name gives no right."""
    if named is None:
        return True
    if user in named:
        return not store_principals.is_group(tx, user)
    their_groups = tx.column(select(members.c.group_name).where(members.c.user_name == user))
    return any(group in named for group in their_groups)


def require_approver(tx: Transaction, caller: Caller, request: Call) -> None:
    if not is_among(tx, caller.user, named := approvers(request)):
        allowed = " or ".join(map(repr, named or ()))
        raise PermissionDenied(f"{caller.user!r} may not decide {request.name!r}; only {allowed} may")


def recheck(runtime: Runtime, caller: Caller, request: Recheck) -> Objections:
    with runtime.store.read() as tx:
        call = journal.find(tx, caller, request).ledger.calls.get(request.key)
        if call is None or call.kind != "approval":
            raise NotFound(f"the run {request.id!r} has no approval under the key {request.key!r}")
        reply, unfit = call.closed, None
        if reply and request.approvers and reply.body.get("loaded"):
            unfit = "its reply was loaded from a file, so it is not known to be an approver's"
        elif reply and not is_among(tx, reply.author, request.approvers):
            unfit = f"{reply.author!r} is not among the approvers"
        # A rejection stands whatever becomes of the evidence.
        changed = None if call.outcome == "rejected" else change(call, current_versions(tx, call))
        return Objections(evidence=changed, approver=unfit)
