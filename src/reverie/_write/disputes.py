"""Opening, listing and settling disputes."""

from collections.abc import Sequence

from reverie._protocol.base import Caller
from reverie._protocol.records import ListConflicts, Resolve
from reverie._runtime import Runtime
from reverie._store import access, records
from reverie._store import links as links_store
from reverie._store.backend import Transaction
from reverie._store.links import disputes, drop, touching
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._types.records import Dispute, Record
from reverie._write import derived, versions
from reverie._write.authority import last_said, precedence
from reverie.errors import Conflict, InvalidInput


def dispute(tx: Transaction, claim: Stored, rivals: Sequence[Stored]) -> None:
    """Link a record to those of its rivals that it is not yet in dispute with."""
    links = [link for link in touching(tx, claim.dataset, [claim.seq]) if link.relation == "disputes"]
    linked = {end for link in links for end in (link.source, link.target)}
    links_store.link(tx, claim.dataset, claim.seq, "disputes", {rival.seq for rival in rivals} - linked)


def list_conflicts(runtime: Runtime, caller: Caller, request: ListConflicts) -> list[Dispute]:
    selection = Selection.browsing(caller, request.scope, status="current")
    with runtime.store.read() as tx:
        if (dataset := access.require(tx, caller, request.dataset, "read")) is None:
            return []
        links = disputes(Search(tx, dataset, selection), request.limit)
        seqs = {seq for link in links for seq in (link.source, link.target)}
        sides = {stored.seq: stored for stored in records.with_seqs(tx, dataset, selection, seqs)}
    pairs = (sorted((sides[link.source], sides[link.target]), key=precedence, reverse=True) for link in links)
    return [Dispute(first.record, second.record) for first, second in pairs]


def resolve(runtime: Runtime, caller: Caller, request: Resolve) -> Record:
    with runtime.store.write() as tx:
        return settle(tx, caller, *sides(tx, caller, request))


def sides(tx: Transaction, caller: Caller, request: Resolve) -> tuple[list[Stored], list[Stored]]:
    """Lock the records' dataset, and return those to keep and those to drop."""
    first = access.locate_and_lock(tx, caller, request.keep[0], "write")
    kept, dropped = ([_side(tx, caller, first, id) for id in ids] for ids in (request.keep, request.drop))
    return kept, dropped


def settle(tx: Transaction, caller: Caller, kept: list[Stored], dropped: list[Stored]) -> Record:
    first = kept[0]
    parts = derived.parts(tx, first.dataset, [stored.seq for stored in (*kept, *dropped)])
    ending = {part.seq for old in dropped for part in parts.get(old.seq, []) if part.record.derived}
    if any(stored.seq in ending for stored in kept):
        raise InvalidInput("a fact cannot be kept while the text that it was read from is dropped")
    for old in dropped:
        versions.require_last(tx, old)
        versions.end(tx, Selection.of(caller), old, last_said(first))
    links_store.link(tx, first.dataset, first.seq, "replaces", [old.seq for old in dropped])
    # Recall shows a text in place of its facts, so a text's id settles their disputes too.
    # A dropped text's fact may live on in another record, and then its disputes do too.
    ended = [part for old in dropped for part in parts.get(old.seq, []) if _has_ended(tx, part)]
    staying = [part for stored in kept for part in parts.get(stored.seq, [])]
    settled = {stored.seq for stored in (*kept, *dropped, *ended, *staying)}
    for link in touching(tx, first.dataset, settled):
        if link.relation == "disputes" and {link.source, link.target} <= settled:
            drop(tx, first.dataset, link)
    versions.hold_back(tx, first.dataset, [first.seq])
    return first.record


def _has_ended(tx: Transaction, stored: Stored) -> bool:
    return records.reload(tx, stored).record.status != "current"


def _side(tx: Transaction, caller: Caller, first: Stored, id: str) -> Stored:
    stored = access.locate(tx, caller, id, "write")
    if stored.dataset.id != first.dataset.id or stored.private_to != first.private_to:
        raise InvalidInput("the records to resolve must be in one dataset, and all shared or all private to one user")
    if (stored := records.reload(tx, stored)).record.status != "current":
        raise Conflict(f"the record {id!r} is already {stored.record.status}; restore() brings it back")
    return stored
