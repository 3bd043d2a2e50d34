"""Changing who can read a stored document: its scope and its privacy, for its history too."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from reverie._protocol.base import Caller, up_to, within
from reverie._protocol.ingest import Filing
from reverie._store import access, ingest, jobs, records, relations
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Search
from reverie._write import derived, privacy


def apply(search: Search, caller: Caller, filing: Filing, kept: Sequence[Stored]) -> set[int]:
    """Give kept records the scope that an ingest names, and share them if it says so. Return those that changed."""
    scope = caller.scope_for(filing.scope)
    elsewhere = [stored.seq for stored in kept if filing.scope is not None and stored.record.scope != scope]
    _set_scope(search, elsewhere, scope)
    if hidden := [stored.seq for stored in kept if filing.private is False and stored.private_to]:
        ingest.share(search, hidden)
        _erase_derived(search, hidden)
    return {*elsewhere, *hidden}


def withdraw_history(search: Search, document: int, scope: str) -> None:
    """Lift earlier versions from other scopes to the nearest one that holds both.

    A view of the old scope then loses them, and a view of the new one gains no text that was never put there.
    """
    lifted = defaultdict(list)
    for seq, old in ingest.scopes(search, document):
        if not within(scope, old):
            lifted[next(above for above in up_to(old, "/") if within(scope, above))].append(seq)
    for above, seqs in lifted.items():
        _set_scope(search, seqs, above)


def hide(search: Search, caller: Caller, document: int) -> int:
    """Make a document private to the caller, if they started it or own the dataset, and else their part of it."""
    tx, dataset = search.tx, search.dataset
    shared = ingest.shared(search, document)
    if not shared:
        return 0
    first_author = shared[0][1]
    if first_author == caller.user or access.controls(caller, dataset.owner):
        # Whoever ingests an edited file is the author of its new passages, though the words are not theirs.
        ingest.change_all(search, [seq for seq, author in shared if author != caller.user], author=caller.user)
    elif any(author == caller.user for _, author in shared):
        ingest.mark(search, document, stamp=None)  # Neither the shared copy nor the private one is whole now.
    return privacy.make_private(tx, dataset, [seq for seq, _ in shared], caller.user)


def _set_scope(search: Search, seqs: Collection[int], scope: str) -> None:
    if seqs:
        ingest.change_all(search, seqs, scope=scope)
        _erase_derived(search, seqs)


def _erase_derived(search: Search, seqs: Collection[int]) -> None:
    """What a model made from these records has their old readers. `improve` and `graph.build` make it again."""
    tx, dataset = search.tx, search.dataset
    made = records.with_seqs(tx, dataset, UNRESTRICTED, relations.derived_from(tx, dataset, set(seqs)))
    if doomed := [stored.seq for stored in made if stored.record.derived]:
        jobs.mark_unread(tx, dataset, seqs)
        derived.erase(tx, dataset, doomed)
