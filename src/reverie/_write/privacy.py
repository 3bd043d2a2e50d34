"""Restricts who can read a record's history, after the record is made private or moved to another scope."""

from collections.abc import Collection
from dataclasses import replace
from posixpath import commonpath

from reverie._protocol.base import within
from reverie._store import claims, copies, datasets, idempotency, links, records, schema
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._write import derived
from reverie._write.drafts import slot_of


def make_private(tx: Transaction, dataset: DatasetRow, seqs: Collection[int], user: str) -> int:
    """Make the records `seqs` and their earlier versions private to `user`, and return how many records changed.

    Only records that `user` wrote are hidden, so no one loses sight of their own words. Records derived from them are
    hidden too, and traces that used them become private to the traces' authors. Lock `dataset` and flush any `Appender`
    first.
    """
    history = {*seqs, *links.follow_versions(tx, dataset, seqs, "earlier", links.HISTORY)}
    own = {one.seq for one in _shared(tx, dataset, history) if one.record.author == user and not one.record.derived}
    if not own:
        return 0
    hidden = [
        stored
        for stored in _shared(tx, dataset, own | derived.erased_with(tx, dataset, own))
        if stored.record.derived or stored.record.author == user
    ]
    for stored in hidden:
        links.update_record(tx, stored, private_to=user, author=user, slot=_private_slot(tx, stored, user))
    claims.reset(tx, hidden)
    changed = {stored.seq for stored in hidden}
    derived.rebase_without(tx, dataset, changed)
    _unlink_from_shared(tx, dataset, changed)
    datasets.adjust_private_counts(tx, dataset, changed)
    _hide_traces(tx, dataset, changed)
    idempotency.erase_replies(tx, everywhere=False)  # A reply kept for a retry could quote the hidden records.
    return len(hidden)


def _shared(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> list[Stored]:
    return [stored for stored in records.with_seqs(tx, dataset, UNRESTRICTED, seqs) if stored.private_to is None]


def _private_slot(tx: Transaction, stored: Stored, user: str) -> bytes | None:
    """Return the deduplication hash that `stored` gets when made private, or None if it had none or that is taken."""
    shared, private = slot_of(stored.record, None), slot_of(replace(stored.record, author=user), user)
    holder = records.in_slot(tx, stored.dataset, shared) if shared else None
    if private and holder and holder.seq == stored.seq and not records.in_slot(tx, stored.dataset, private):
        return private
    return None


def _unlink_from_shared(tx: Transaction, dataset: DatasetRow, hidden: set[int]) -> None:
    """Remove the links by which a shared record is derived from, or in dispute with, one of the `hidden` records."""
    found = links.touching(tx, dataset, hidden)
    others = {seq for link in found for seq in (link.source, link.target)} - hidden
    shared = {stored.seq: stored for stored in _shared(tx, dataset, others)}
    facts = {seq for seq, stored in shared.items() if stored.record.derived}
    for link in found:
        is_dispute = link.relation == "disputes" and (link.source in shared or link.target in shared)
        if is_dispute or (link.relation == "derives" and link.source in facts):
            links.remove_link(tx, dataset, link)


def _hide_traces(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Make the traces that used the records `seqs`, directly or through other traces, private to their authors."""
    waiting, c = [(dataset, seqs)], schema.datasets.c
    while waiting:
        traces = copies.traces_of(tx, *waiting.pop(), of_traces=True)
        for found in datasets.in_lock_order(datasets.matching(tx, c.id.in_(traces) & ~c.is_session) if traces else []):
            locked = dataset if found.id == dataset.id else tx.lock(found)
            if locked and (shared := _shared(tx, locked, traces[found.id])):
                for stored in shared:
                    links.update_record(tx, stored, private_to=stored.record.author, slot=None)
                hidden = [stored.seq for stored in shared]
                datasets.adjust_private_counts(tx, locked, hidden)
                waiting.append((locked, hidden))


def move_history_up(tx: Transaction, visible: Selection, old: Stored, scope: str) -> None:
    """Move `old` and its earlier versions to the closest common parent of their scope and the new version's `scope`.

    A caller limited to the old scope then loses them, and one limited to the new scope gains no text from elsewhere.
    """
    old_scope = old.record.written_scope
    if within(scope, old_scope) or old.record.derived:
        return
    history = {old.seq, *links.follow_versions(tx, old.dataset, [old.seq], "earlier")}
    seqs = {
        one.seq for one in records.with_seqs(tx, old.dataset, visible, history) if one.record.written_scope == old_scope
    }
    for stored in records.with_seqs(tx, old.dataset, UNRESTRICTED, seqs | derived.erased_with(tx, old.dataset, seqs)):
        if stored.record.status != "current" and within(stored.record.written_scope, old_scope):
            links.update_record(tx, stored, scope=commonpath([old_scope, scope]), given_scope=None)
