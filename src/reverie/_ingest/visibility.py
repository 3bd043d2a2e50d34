"""Changes who can read a stored document, by updating the scope and privacy of its current and earlier versions."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from posixpath import commonpath

from reverie._protocol.base import Caller, within
from reverie._protocol.ingest import Filing
from reverie._store import access, ingest, jobs, links, records
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Search
from reverie._write import derived, privacy


def update_kept(search: Search, caller: Caller, filing: Filing, kept: Sequence[Stored]) -> set[int]:
    """Apply an ingest's `scope` and `private=False` to the reused records `kept`. Return the seqs that changed."""
    scope = caller.scope_for(filing.scope)
    rescoped = [stored.seq for stored in kept if filing.scope is not None and stored.record.scope != scope]
    _set_scope(search, rescoped, scope)
    if to_share := [stored.seq for stored in kept if filing.private is False and stored.private_to]:
        ingest.make_shared(search, to_share)
        _erase_derived(search, to_share)
    return {*rescoped, *to_share}


def lift_history(search: Search, document: int, scope: str) -> None:
    """Move each superseded record of `document` to the common ancestor of its scope and the document's new `scope`.

    A view limited to the old scope then loses the old text, and a view limited to the new scope does not gain it.
    """
    lifted = defaultdict(list)
    for seq, old in ingest.superseded_scopes(search, document):
        if not within(scope, old):
            lifted[commonpath([old, scope])].append(seq)
    for above, seqs in lifted.items():
        _set_scope(search, seqs, above)


def hide(search: Search, caller: Caller, document: int) -> int:
    """Make `document` private to the caller, and return how many records changed.

    Unless the caller first stored the document or owns the dataset, only the caller's own records change.
    """
    tx, dataset = search.tx, search.dataset
    shared = ingest.shared_records(search, document)
    if not shared:
        return 0
    first_author = shared[0][1]
    if first_author == caller.user or access.controls(caller, dataset.owner):
        # Whoever ingests an edited file is recorded as the author of its new passages, though they did not write them.
        ingest.change_all(search, [seq for seq, author in shared if author != caller.user], author=caller.user)
    elif any(author == caller.user for _, author in shared):
        ingest.update_live(search, document, stamp=None)  # This leaves both the shared and the private copy incomplete.
    return privacy.make_private(tx, dataset, [seq for seq, _ in shared], caller.user)


def _set_scope(search: Search, seqs: Collection[int], scope: str) -> None:
    if seqs:
        ingest.change_all(search, seqs, scope=scope)
        _erase_derived(search, seqs)


def _erase_derived(search: Search, seqs: Collection[int]) -> None:
    """Erase the records derived from `seqs` after a change of access. `improve` and `graph.build` recreate them."""
    tx, dataset = search.tx, search.dataset
    dependents = records.with_seqs(tx, dataset, UNRESTRICTED, links.derived_from(tx, dataset, set(seqs)))
    if to_erase := [stored.seq for stored in dependents if stored.record.derived]:
        jobs.mark_unread(tx, dataset, seqs)
        derived.erase(tx, dataset, to_erase)
