"""Opens, lists and settles disputes: pairs of current records that contradict each other."""

from collections.abc import Sequence

from reverie._protocol.base import Caller
from reverie._protocol.records import ListConflicts, Resolve
from reverie._runtime import Runtime
from reverie._store import access, links, records
from reverie._store.backend import Transaction
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._types.records import Dispute, Record
from reverie._write import derived, versions
from reverie._write.authority import precedence
from reverie.errors import Conflict, InvalidInput


def open_disputes(tx: Transaction, claim: Stored, others: Sequence[Stored]) -> None:
    """Open a dispute between `claim` and each of `others`, unless the two already have one."""
    existing = [link for link in links.touching(tx, claim.dataset, [claim.seq]) if link.relation == "disputes"]
    linked = {end for link in existing for end in (link.source, link.target)}
    links.add_links(tx, claim.dataset, claim.seq, "disputes", {other.seq for other in others} - linked)


def list_conflicts(runtime: Runtime, caller: Caller, request: ListConflicts) -> list[Dispute]:
    selection = Selection.browsing(caller, request.scope, status="current")
    with runtime.store.read() as tx:
        if (dataset := access.require_dataset(tx, caller, request.dataset, "read")) is None:
            return []
        found = links.disputes(Search(tx, dataset, selection), request.limit)
        seqs = {seq for link in found for seq in (link.source, link.target)}
        sides = {stored.seq: stored for stored in records.with_seqs(tx, dataset, selection, seqs)}
    pairs = (sorted((sides[link.source], sides[link.target]), key=precedence, reverse=True) for link in found)
    return [Dispute(first.record, second.record) for first, second in pairs]


def resolve(runtime: Runtime, caller: Caller, request: Resolve) -> Record:
    with runtime.store.write() as tx:
        return settle(tx, caller, *lock_sides(tx, caller, request))


def lock_sides(tx: Transaction, caller: Caller, request: Resolve) -> tuple[list[Stored], list[Stored]]:
    """Lock the dataset of the records that `request` names, and return the records to keep and those to drop."""
    first = access.lock_record(tx, caller, request.keep[0], "write")
    kept, dropped = ([_load_side(tx, caller, first, id) for id in ids] for ids in (request.keep, request.drop))
    return kept, dropped


def settle(tx: Transaction, caller: Caller, kept: list[Stored], dropped: list[Stored]) -> Record:
    """Supersede the `dropped` records by `kept[0]`, close all disputes among these records, and return `kept[0]`."""
    first = kept[0]
    facts = derived.facts_by_text(tx, first.dataset, [stored.seq for stored in (*kept, *dropped)])
    dropped_facts = [fact for old in dropped for fact in facts.get(old.seq, [])]
    ending = {fact.seq for fact in dropped_facts if fact.record.derived}
    if any(stored.seq in ending for stored in kept):
        raise InvalidInput("a fact cannot be kept while the text that it was read from is dropped")
    for old in dropped:
        versions.require_last(tx, old)
        versions.end(tx, Selection.of(caller), old, first.last_stated)
    links.add_links(tx, first.dataset, first.seq, "replaces", [old.seq for old in dropped])
    # Recall shows a text in place of its facts, so a text's id settles their disputes too.
    # A dropped text's fact may live on in another record, and then its disputes do too.
    ended = [fact for fact in dropped_facts if records.reload(tx, fact).record.status != "current"]
    staying = [fact for stored in kept for fact in facts.get(stored.seq, [])]
    settled = {stored.seq for stored in (*kept, *dropped, *ended, *staying)}
    for link in links.touching(tx, first.dataset, settled):
        if link.relation == "disputes" and {link.source, link.target} <= settled:
            links.remove_link(tx, first.dataset, link)
    links.mark_judged(tx, first.dataset, settled)
    versions.mark_scheduled(tx, first.dataset, [first.seq])
    return first.record


def _load_side(tx: Transaction, caller: Caller, first: Stored, id: str) -> Stored:
    stored = access.find_record(tx, caller, id, "write")
    if stored.dataset.id != first.dataset.id or stored.private_to != first.private_to:
        raise InvalidInput("the records to resolve must be in one dataset, and all shared or all private to one user")
    if (stored := records.reload(tx, stored)).record.status != "current":
        raise Conflict(f"the record {id!r} is already {stored.record.status}; restore() brings it back")
    return stored
