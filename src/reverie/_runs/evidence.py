"""How the records behind an approval stand now."""

import hashlib
from dataclasses import dataclass, field

from sqlalchemy import select

from reverie._protocol.base import Caller
from reverie._protocol.runs import Weigh
from reverie._runtime import Runtime
from reverie._store import access, links, records, relations
from reverie._store import schema as s
from reverie._store.backend import Transaction
from reverie._store.records import Stored
from reverie._store.selection import Selection
from reverie._types.records import Record
from reverie._types.runs import Standing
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
    disputes = [link for link in relations.touching(tx, root.dataset, holding) if link.relation == "disputes"]
    others = {end for link in disputes for end in (link.source, link.target)} - holding
    found = records.with_seqs(tx, root.dataset, seen, others) if others else []
    rivals = {one.seq: one.record for one in found if one.record.status == "current"}
    if not (ended or rivals):
        return Evidence("current", "current")
    standing: Standing = "superseded" if ended else "disputed"
    if root.record.status == "expired":
        standing = "expired"
    ids = [sorted(record.id for record in group.values()) for group in (ended, successors, rivals)]
    digest = hashlib.blake2b(s.to_json(ids).encode(), digest_size=12).hexdigest()
    return Evidence(standing, f"{standing}:{digest}", [record for _, record in sorted((successors | rivals).items())])


def _sentences(tx: Transaction, seen: Selection, text: Stored) -> list[Stored]:
    """Return the facts that were read from a text, and the earlier records that one of its sentences repeated.

    The text stays current when one of them is corrected.
    """
    found = records.with_seqs(tx, text.dataset, seen, relations.derived_from(tx, text.dataset, [text.seq]))
    return [one for one in found if one.record.is_extracted or derived.is_part(one.record)]


def _successors(tx: Transaction, seen: Selection, ended: Stored) -> list[Stored]:
    later = links.follow(tx, ended.dataset, [ended.seq], "later", links.HISTORY)
    if not later and (thread := ended.record.thread) and ended.record.status == "superseded":
        # An ingest does not link a passage to the one that takes its place, so whatever its file has gained counts.
        c = s.records.c
        in_file = c.dataset_id == ended.dataset.id, c.thread_id == s.label_id(thread)
        is_newer = (c.recorded_at > s.micros(ended.record.recorded_at)) | (c.turn == ended.turn)
        later = set(tx.column(select(c.seq).where(*in_file, c.seq > ended.seq, is_newer)))
    return [one for one in records.with_seqs(tx, ended.dataset, seen, later) if one.record.status in _HOLDING]
