"""Making stored records private, together with their history and all that repeats their words.

Moving a record to another scope, so that a view of the old one no longer reads it in the history.
"""

from collections.abc import Collection
from dataclasses import replace

from reverie._protocol.base import up_to, within
from reverie._store import datasets, idempotency, links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.links import drop, touching
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._write import derived, trace_privacy
from reverie._write.drafts import slot_of


def make_private(tx: Transaction, dataset: DatasetRow, seqs: Collection[int], user: str) -> int:
    """Make records of a locked dataset and their earlier versions private to `user`, and return how many changed.

    Only what `user` wrote is hidden, so no one loses sight of their own words. The facts, summaries and procedures
    that were derived from it go too, and the traces that used it become private to their own authors. The records must
    be in the database: flush any `Appender` first.
    """
    history = {*seqs, *links.follow(tx, dataset, seqs, "earlier", links.HISTORY)}
    stated = {one.seq for one in _shared(tx, dataset, history) if one.record.author == user and not one.record.derived}
    if not stated:
        return 0
    hidden = [
        stored
        for stored in _shared(tx, dataset, stated | derived.erased_with(tx, dataset, stated))
        if stored.record.derived or stored.record.author == user
    ]
    for stored in hidden:
        links.change_records(tx, stored, private_to=user, author=user, slot=_private_slot(tx, stored, user))
    changed = {stored.seq for stored in hidden}
    derived.rebase_without(tx, dataset, changed)
    _detach(tx, dataset, changed)
    datasets.count_private(tx, dataset, changed)
    trace_privacy.hide(tx, dataset, changed)
    idempotency.erase_replies(tx, everywhere=False)  # A reply that is kept for a retry may quote them to someone else.
    return len(hidden)


def _shared(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> list[Stored]:
    return [stored for stored in records.with_seqs(tx, dataset, UNRESTRICTED, seqs) if stored.private_to is None]


def _private_slot(tx: Transaction, stored: Stored, user: str) -> bytes | None:
    """Return the slot that a record takes among the user's private ones: none if it had none or that one is taken."""
    shared, private = slot_of(stored.record, None), slot_of(replace(stored.record, author=user), user)
    holder = records.in_slot(tx, stored.dataset, shared) if shared else None
    if private and holder and holder.seq == stored.seq and not records.in_slot(tx, stored.dataset, private):
        return private
    return None


def _detach(tx: Transaction, dataset: DatasetRow, hidden: set[int]) -> None:
    """Cut the links by which a record that stays shared would still rest on, or be disputed by, a hidden one."""
    links = touching(tx, dataset, hidden)
    others = {seq for link in links for seq in (link.source, link.target)} - hidden
    shared = {stored.seq: stored for stored in _shared(tx, dataset, others)}
    facts = {seq for seq, stored in shared.items() if stored.record.derived}
    for link in links:
        is_dispute = link.relation == "disputes" and (link.source in shared or link.target in shared)
        if is_dispute or (link.relation == "derives" and link.source in facts):
            drop(tx, dataset, link)


def withdraw_history(tx: Transaction, reach: Selection, old: Stored, scope: str) -> None:
    """Lift a moved record's last version, and those before it, to the nearest scope that holds the old and the new.

    A view of the old scope then loses them, and a view of the new one gains no text that was never put there.
    """
    home = old.record.home
    if within(scope, home) or old.record.derived:
        return
    above = next(one for one in up_to(home, "/") if within(scope, one))
    history = {old.seq, *links.follow(tx, old.dataset, [old.seq], "earlier")}
    seqs = {one.seq for one in records.with_seqs(tx, old.dataset, reach, history) if one.record.home == home}
    for stored in records.with_seqs(tx, old.dataset, UNRESTRICTED, seqs | derived.erased_with(tx, old.dataset, seqs)):
        if stored.record.status != "current" and within(stored.record.home, home):
            links.change_records(tx, stored, scope=above, given_scope=None)
