"""Moving a record to another scope, so that a view of the old one no longer reads it in the history."""

from reverie._protocol.base import up_to, within
from reverie._store import links, records
from reverie._store.backend import Transaction
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._write import derived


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
            links.change(tx, stored, scope=above, given_scope=None)
