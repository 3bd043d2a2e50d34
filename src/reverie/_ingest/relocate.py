"""Changing who can read a stored document: its scope and its privacy, for its history too.

Giving a stored document its file's new path. Its records keep their ids, dates and links.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from reverie._protocol.base import Caller, up_to, within
from reverie._protocol.ingest import Filing
from reverie._store import access, ingest, jobs, links, records
from reverie._store.backend import label_id
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.schema import POSITIONS
from reverie._store.selection import Search
from reverie._types.validation import json_text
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
    made = records.with_seqs(tx, dataset, UNRESTRICTED, links.derived_from(tx, dataset, set(seqs)))
    if doomed := [stored.seq for stored in made if stored.record.derived]:
        jobs.mark_unread(tx, dataset, seqs)
        derived.erase(tx, dataset, doomed)


#: Records are read in groups of this many, which bounds the memory that a large file takes.
_GROUP = 2_000


def move(search: Search, old: str, new: str) -> int:
    """Move every version of the file `old` to the source `new`, and return how many records that is."""
    tx, dataset = search.tx, search.dataset
    seqs = ingest.numbers(search, ingest.document_id(old, old))
    for start in range(0, len(seqs), _GROUP):
        group = set(seqs[start : start + _GROUP])
        moved = records.with_seqs(tx, dataset, UNRESTRICTED, group)
        ingest.change_each(search, {stored.seq: _columns(stored, old, new) for stored in moved})
        for stored in records.with_seqs(tx, dataset, UNRESTRICTED, links.derived_from(tx, dataset, group)):
            if stored.record.derived and old in stored.record.sources:
                links.change_records(tx, stored, sources=_renamed(stored.record.sources, old, new))
    return len(seqs)


def _renamed(sources: list[str], old: str, new: str) -> list[str]:
    return list(dict.fromkeys(new if source == old else source for source in sources))


def _title(source: str) -> str:
    path = PurePosixPath(source)
    return " ".join((path.with_suffix("") if path.suffix.lower() == ".gz" else path).stem.split())


def _columns(stored: Stored, old: str, new: str) -> dict[str, object]:
    record = stored.record
    place = {key: value for key in POSITIONS if isinstance(value := record.metadata.get(key), int)}
    headings = record.metadata.get("headings")
    has_own_title = record.title != _title(old) or (isinstance(headings, list) and headings[:1] == [record.title])
    if not has_own_title:
        record = replace(record, title=_title(new))
    thread = new + (record.thread or old).removeprefix(old)
    return {
        "sources": json_text(_renamed(record.sources, old, new)),
        "thread": thread,
        "thread_id": label_id(thread),
        "document_id": ingest.document_id(new, thread),
        "text_id": ingest.text_id(record.title, record.speaker, record.text),
        "place": json_text(place if has_own_title else place | {"title": record.title}),
    }
