"""What an approval is bound to: the evidence as its approver saw it, and who may decide.

How the records behind an approval stand now.
"""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import select

from reverie._protocol.base import Caller
from reverie._protocol.runs import Approve, Objections, Recheck, Reply, Weigh
from reverie._runs import journal
from reverie._runs.journal import StoredRun
from reverie._runtime import Runtime
from reverie._store import access, links, principals, records
from reverie._store import schema as s
from reverie._store.backend import Transaction, label_id, micros
from reverie._store.records import Stored
from reverie._store.schema import members
from reverie._store.selection import Selection
from reverie._types.records import Record
from reverie._types.run_events import Call
from reverie._types.runs import Standing
from reverie._types.validation import json_text
from reverie._write import derived
from reverie.errors import NotFound, PermissionDenied

#: A record that is dated ahead does not change by coming into force.
_HOLDING = ("current", "scheduled")


@dataclass(frozen=True, slots=True)
class Evidence:
    """A record as one user sees it, with all that has happened to it."""

    standing: Standing
    #: Differs whenever what a reviewer would read differs. It is made from ids, so it keeps nothing of an erased text.
    version: str
    #: The current records that replace or dispute it, or a sentence of it.
    updates: list[Record] = field(default_factory=list)


def weigh(runtime: Runtime, caller: Caller, request: Weigh) -> dict[str, Standing]:
    with runtime.store.read() as tx:
        return {id: examine(tx, caller, id).standing for id in request.evidence}


def examine(tx: Transaction, caller: Caller, id: str) -> Evidence:
    """Follow a record and each of its sentences to what is current, through any number of corrections."""
    try:
        root = access.locate(tx, caller, id)
    except (NotFound, PermissionDenied):
        return Evidence("missing", "missing")
    seen = Selection.of(caller)
    ended: dict[int, Record] = {}
    successors: dict[int, Record] = {}
    holding: set[int] = set()
    frontier = [root]
    while frontier:
        stored = frontier.pop()
        if stored.seq in holding or stored.seq in ended:
            continue
        if stored.record.status in _HOLDING:
            holding.add(stored.seq)
            frontier += _sentences(tx, seen, stored)
        else:
            ended[stored.seq] = stored.record
            later = _successors(tx, seen, stored)
            successors |= {one.seq: one.record for one in later}
            frontier += later
    disputes = [link for link in links.touching(tx, root.dataset, holding) if link.relation == "disputes"]
    others = {end for link in disputes for end in (link.source, link.target)} - holding
    found = records.with_seqs(tx, root.dataset, seen, others) if others else []
    rivals = {one.seq: one.record for one in found if one.record.status == "current"}
    if not (ended or rivals):
        return Evidence("current", "current")
    standing: Standing = "superseded" if ended else "disputed"
    if root.record.status == "expired":
        standing = "expired"
    ids = [sorted(record.id for record in group.values()) for group in (ended, successors, rivals)]
    digest = hashlib.blake2b(json_text(ids).encode(), digest_size=12).hexdigest()
    return Evidence(standing, f"{standing}:{digest}", [record for _, record in sorted((successors | rivals).items())])


def _sentences(tx: Transaction, seen: Selection, text: Stored) -> list[Stored]:
    """Return the facts that were read from a text, and the earlier records that one of its sentences repeated.

    The text stays current when one of them is corrected.
    """
    found = records.with_seqs(tx, text.dataset, seen, links.derived_from(tx, text.dataset, [text.seq]))
    return [one for one in found if one.record.is_extracted or derived.is_part(one.record)]


def _successors(tx: Transaction, seen: Selection, ended: Stored) -> list[Stored]:
    later = links.follow(tx, ended.dataset, [ended.seq], "later", links.HISTORY)
    if not later and (thread := ended.record.thread) and ended.record.status == "superseded":
        # An ingest does not link a passage to the one that takes its place, so whatever its file has gained counts.
        c = s.records.c
        in_file = c.dataset_id == ended.dataset.id, c.thread_id == label_id(thread)
        is_newer = (c.recorded_at > micros(ended.record.recorded_at)) | (c.turn == ended.turn)
        later = set(tx.column(select(c.seq).where(*in_file, c.seq > ended.seq, is_newer)))
    return [one for one in records.with_seqs(tx, ended.dataset, seen, later) if one.record.status in _HOLDING]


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
    return {id: examine(tx, asker, id).version for id in ids}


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
    updates = [record for id in now for record in examine(run.tx, caller, id).updates]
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
        return not principals.is_group(tx, user)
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
