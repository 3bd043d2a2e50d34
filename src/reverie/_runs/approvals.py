"""Checks on an approval: whether its evidence has changed since the reviewer saw it, and who may decide it."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import select

from reverie._protocol.base import Caller
from reverie._protocol.runs import Approve, CheckEvidence, Objections, Recheck, Reply
from reverie._runs import journal
from reverie._runs.journal import StoredRun
from reverie._runtime import Runtime
from reverie._store import access, links, principals, records
from reverie._store import schema as s
from reverie._store.backend import Transaction, label_id, micros
from reverie._store.records import Stored
from reverie._store.selection import Selection
from reverie._types.records import Record
from reverie._types.run_events import Call
from reverie._types.runs import EvidenceStatus
from reverie._types.validation import json_text
from reverie._write import derived
from reverie.errors import NotFound, PermissionDenied

#: The statuses of valid evidence. A scheduled record does not count as changed when it becomes current.
_VALID_STATUSES = ("current", "scheduled")

#: The `Evidence.version` of each record, by id.
Versions = dict[str, str]

_CHANGES = {
    "current": "is current again",
    "superseded": "was superseded",
    "disputed": "was disputed",
    "expired": "has expired",
    "missing": "was forgotten, or is hidden from the run's user",
}
#: How many records a refusal quotes, and how many characters of each.
_MAX_QUOTES, _QUOTE_LENGTH = 5, 300


@dataclass(frozen=True, slots=True)
class Evidence:
    """The current status of a record that an approval cites, as one user sees it."""

    status: EvidenceStatus
    #: Changes whenever what a reviewer would read changes. It hashes ids, so it keeps nothing of an erased text.
    version: str
    #: The current records that replace or dispute it, or a sentence of it.
    updates: list[Record] = field(default_factory=list)


def evidence_statuses(runtime: Runtime, caller: Caller, request: CheckEvidence) -> dict[str, EvidenceStatus]:
    """Return the status of each record in `request.evidence`."""
    with runtime.store.read() as tx:
        return {id: check_evidence(tx, caller, id).status for id in request.evidence}


def recheck(runtime: Runtime, caller: Caller, request: Recheck) -> Objections:
    """Return the reasons, if any, why an approval is no longer valid: changed evidence or a wrong approver."""
    with runtime.store.read() as tx:
        call = journal.find(tx, caller, request).history.calls.get(request.key)
        if call is None or call.kind != "approval":
            raise NotFound(f"the run {request.id!r} has no approval under the key {request.key!r}")
        reply, wrong_approver = call.closed, None
        if reply and request.approvers and reply.body.get("loaded"):
            wrong_approver = "its reply was loaded from a file, so it is not known to be an approver's"
        elif reply and not is_approver(tx, reply.author, request.approvers):
            wrong_approver = f"{reply.author!r} is not among the approvers"
        # A rejection remains valid even if the evidence changes.
        changed = None if call.outcome == "rejected" else describe_change(call, current_versions(tx, call))
        return Objections(evidence=changed, approver=wrong_approver)


def check_evidence(tx: Transaction, caller: Caller, id: str) -> Evidence:
    """Return the status of the record `id` as evidence, following corrections to it and to facts extracted from it."""
    try:
        root = access.find_record(tx, caller, id)
    except (NotFound, PermissionDenied):
        return Evidence("missing", "missing")
    visible = Selection.of(caller)
    ended: dict[int, Record] = {}
    successors: dict[int, Record] = {}
    valid: set[int] = set()
    frontier = [root]
    while frontier:
        stored = frontier.pop()
        if stored.seq in valid or stored.seq in ended:
            continue
        if stored.record.status in _VALID_STATUSES:
            valid.add(stored.seq)
            frontier += _facts_from(tx, visible, stored)
        else:
            ended[stored.seq] = stored.record
            later = _successors(tx, visible, stored)
            successors |= {one.seq: one.record for one in later}
            frontier += later
    disputes = [link for link in links.touching(tx, root.dataset, valid) if link.relation == "disputes"]
    others = {end for link in disputes for end in (link.source, link.target)} - valid
    found = records.with_seqs(tx, root.dataset, visible, others) if others else []
    disputing = {one.seq: one.record for one in found if one.record.status == "current"}
    if not (ended or disputing):
        return Evidence("current", "current")
    status: EvidenceStatus = "superseded" if ended else "disputed"
    if root.record.status == "expired":
        status = "expired"
    ids = [sorted(record.id for record in group.values()) for group in (ended, successors, disputing)]
    digest = hashlib.blake2b(json_text(ids).encode(), digest_size=12).hexdigest()
    return Evidence(status, f"{status}:{digest}", [record for _, record in sorted((successors | disputing).items())])


def _facts_from(tx: Transaction, visible: Selection, source: Stored) -> list[Stored]:
    """Return the facts that were extracted from `source`, including stored facts that it only repeated.

    They must be checked separately, because `source` stays current when one of them is corrected.
    """
    found = records.with_seqs(tx, source.dataset, visible, links.derived_from(tx, source.dataset, [source.seq]))
    return [one for one in found if one.record.is_extracted or derived.is_plain_fact(one.record)]


def _successors(tx: Transaction, visible: Selection, ended: Stored) -> list[Stored]:
    """Return the current records that replace the superseded or expired record `ended`."""
    later = links.follow_versions(tx, ended.dataset, [ended.seq], "later", links.HISTORY)
    if not later and (thread := ended.record.thread) and ended.record.status == "superseded":
        # An ingest does not link a passage to its replacement, so every newer passage of the file counts.
        c = s.records.c
        in_file = c.dataset_id == ended.dataset.id, c.thread_id == label_id(thread)
        is_newer = (c.recorded_at > micros(ended.record.recorded_at)) | (c.turn == ended.turn)
        later = set(tx.column(select(c.seq).where(*in_file, c.seq > ended.seq, is_newer)))
    return [one for one in records.with_seqs(tx, ended.dataset, visible, later) if one.record.status in _VALID_STATUSES]


def versions(tx: Transaction, user: str, ids: Iterable[str]) -> Versions:
    """Return the `Evidence.version` of each record in `ids` as the requester `user` sees it, so all reviewers agree."""
    asker = Caller(user=user)
    return {id: check_evidence(tx, asker, id).version for id in ids}


def current_versions(tx: Transaction, request: Call) -> Versions:
    return versions(tx, request.opened.author, request.opened.body["asked"].get("evidence", ()))


def _shown_versions(request: Call) -> dict[str, Any]:
    """Return the versions of the evidence that a reviewer last saw for the approval `request`."""
    for event in (request.closed, *reversed(request.refusals), request.opened):
        if event and isinstance(found := event.body.get("versions"), dict):
            return found
    # Format 1 stored only statuses. "current" and "missing" are also versions; any other counts as changed.
    statuses = request.opened.body["asked"].get("evidence")
    return statuses if isinstance(statuses, dict) else {}


def describe_change(request: Call, now: Versions) -> str | None:
    """Describe how the evidence's versions `now` differ from those shown to the reviewer, or return None."""
    shown, changes = _shown_versions(request), []
    for id, version in now.items():
        if version != shown.get(id):
            status = version.partition(":")[0]
            is_again = str(shown.get(id)).startswith(f"{status}:")
            changes.append(f"the evidence {id} {_CHANGES[status]}{', and has changed since' if is_again else ''}")
    return ", and ".join(changes[:_MAX_QUOTES]) or None


def request_number(request: Call) -> int:
    """Return the number that reviewers cite for `request`: the journal position where it was last asked or re-asked."""
    position, shown = request.opened.position, None
    for refusal in request.refusals:
        if refusal.body["versions"] != shown:
            position, shown = refusal.position, refusal.body["versions"]
    return position


def refuse_if_stale(run: StoredRun, request: Call, caller: Caller, reply: Reply) -> str | None:
    """Refuse an approval if its evidence changed since the reviewer saw it. Return the refusal's message, or None.

    A reply that gives the request's number proves which evidence its author saw. Without a number, each reviewer is
    refused once after a change.
    """
    steps = [step for step in run.history.of_kind("step") if not (step.will_rerun or step.parallel or request.parallel)]
    if any(step.first.position > request.opened.position for step in steps):
        return None  # The run has acted on an earlier reply, which was then forgotten with its author.
    now = current_versions(run.tx, request)
    why = describe_change(request, now)
    call_id = reply.call_id if isinstance(reply, Approve) else None
    if why is None and request.refusals and reply.number is None:
        since = request_number(request)
        own_refusals = [one for one in request.refusals if one.position >= since and one.author == caller.user]
        if not own_refusals or (call_id and call_id == own_refusals[-1].body.get("call_id")):
            why = request.refusals[-1].body["voided"]
    if why is None:
        return None
    run.append("refused", request.opened.key, caller.user, {"versions": now, "voided": why, "call_id": call_id})
    run.save()
    updates = [record for id in now for record in check_evidence(run.tx, caller, id).updates]
    quoted = ", ".join(repr(record.text[:_QUOTE_LENGTH]) for record in updates[:_MAX_QUOTES])
    more = f" and {len(updates) - _MAX_QUOTES} more" if len(updates) > _MAX_QUOTES else ""
    return (
        f"{request.name!r} was not approved: {why}. {f'Memory now holds {quoted}{more}. ' if quoted else ''}"
        f"It is asked again as number {request_number(request)}, so look at it afresh and then decide"
    )


def approvers(request: Call) -> list[str] | None:
    named = request.opened.body["asked"].get("approvers") if request.kind == "approval" else None
    return list(named) if named else None


def is_approver(tx: Transaction, user: str, named: Collection[str] | None) -> bool:
    """Return whether `user` is in the approver list `named`, directly or through a group. None allows everyone."""
    if named is None:
        return True
    if user in named:  # A user who has the same name as a listed group does not count.
        return not principals.is_group(tx, user)
    their_groups = tx.column(select(s.members.c.group_name).where(s.members.c.user_name == user))
    return any(group in named for group in their_groups)


def require_approver(tx: Transaction, caller: Caller, request: Call) -> None:
    if not is_approver(tx, caller.user, named := approvers(request)):
        allowed = " or ".join(map(repr, named or ()))
        raise PermissionDenied(f"{caller.user!r} may not decide {request.name!r}; only {allowed} may")
