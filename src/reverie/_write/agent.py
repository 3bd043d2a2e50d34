"""An agent's `forget` and `resolve`, which never take a person's record from them for good."""

from collections.abc import Sequence

from reverie._protocol.agent import AgentForget, AgentResolve, Protect, Removal
from reverie._protocol.base import Caller
from reverie._protocol.protection import is_persons, refuse_protected
from reverie._runtime import Runtime
from reverie._store import access, links, records, relations
from reverie._store.backend import Transaction
from reverie._store.records import Stored
from reverie._store.selection import Selection
from reverie._types.records import CONSOLIDATED, Record
from reverie._write import derived, versions
from reverie._write import disputes as disputes_write
from reverie.errors import InvalidInput

_SOURCES_NAMED = 3


def forget(runtime: Runtime, caller: Caller, request: AgentForget) -> Removal:
    reach = Selection.of(caller)
    with runtime.store.write() as tx:
        stored = access.locate_and_lock(tx, caller, request.id, "delete")
        _require_unprotected(tx, caller, stored, request.protect)
        if stored.record.derived and (sources := _sources(tx, caller, stored)):
            named = ", ".join(source.id for source in sources[:_SOURCES_NAMED])
            kind = stored.record.kind
            raise InvalidInput(f"this {kind} goes only when what it was made from is forgotten, such as {named}")
        doomed = [stored, *versions.earlier_versions(tx, stored, Selection(reach.reader, "/", stated=True))]
        if all(one.record.author == caller.user and not is_persons(one.record) for one in doomed):
            seqs = {one.seq for one in doomed}
            access.require_reach(tx, stored.dataset, reach, seqs)
            derived.erase(tx, stored.dataset, seqs)
            return Removal(len(seqs), retired=False)
        if stored.record.status not in ("superseded", "expired"):
            for one in [stored, *_claims_on_key(tx, stored)]:
                versions.end(tx, reach, one, max(tx.time, one.record.at))
        return Removal(0, retired=True)


def resolve(runtime: Runtime, caller: Caller, request: AgentResolve) -> bool:
    with runtime.store.write() as tx:
        kept, dropped = disputes_write.sides(tx, caller, request.resolve)
        for old in dropped:
            _require_unprotected(tx, caller, old, request.protect)
        disputes = _disputes_among(tx, caller, kept)
        for sides in disputes:
            refuse_protected([record for side in sides for record in side], request.protect, "end a dispute with")
        if theirs := [old for old in dropped if any(map(is_persons, _with_sources(tx, caller, old)))]:
            disputes_write.dispute(tx, kept[0], theirs)
            return False
        if any(record.key and is_persons(record) for sides in disputes for side in sides for record in side):
            return False  # A key has one value, so the two cannot both hold.
        disputes_write.settle(tx, caller, kept, dropped)
        return True


def _claims_on_key(tx: Transaction, stored: Stored) -> list[Stored]:
    """Return the agents' values that dispute a person's keyed record, and would win the key once it is retired."""
    if not (stored.record.key and is_persons(stored.record)):
        return []
    beside = records.beside_key(tx, stored.dataset, stored.record, stored.private_to)
    return [one for one in beside if not is_persons(one.record)]


def _sources(tx: Transaction, caller: Caller, stored: Stored) -> list[Record]:
    seqs = relations.sources_of(tx, stored.dataset, [stored.seq])[stored.seq]
    return [source.record for source in records.with_seqs(tx, stored.dataset, Selection.of(caller), seqs)]


def _with_sources(tx: Transaction, caller: Caller, stored: Stored) -> list[Record]:
    """Return a record and, for a fact, the texts that say it, whose pins and origins it may lack."""
    return [stored.record, *(_sources(tx, caller, stored) if stored.record.kind in CONSOLIDATED else ())]


def _require_unprotected(tx: Transaction, caller: Caller, stored: Stored, protect: Protect) -> None:
    """Check the past versions too, since superseding or erasing a record can reach them."""
    family = records.with_seqs(tx, stored.dataset, Selection.of(caller), links.family(tx, stored))
    past = [one.record for one in family if one.record.status != "current"]
    refuse_protected([*_with_sources(tx, caller, stored), *past], protect)


def _disputes_among(tx: Transaction, caller: Caller, kept: Sequence[Stored]) -> list[list[list[Record]]]:
    """Return the two sides, each with its sources, of every dispute that keeping these records would end."""
    dataset = kept[0].dataset
    facts = [fact for own in derived.parts(tx, dataset, [one.seq for one in kept]).values() for fact in own]
    among = {one.seq: one for one in (*kept, *facts) if one.record.status == "current"}
    return [
        [_with_sources(tx, caller, among[seq]) for seq in (link.source, link.target)]
        for link in relations.touching(tx, dataset, among)
        if link.relation == "disputes" and {link.source, link.target} <= among.keys()
    ]
