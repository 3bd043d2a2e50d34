"""Implements `forget`: erases the records that a request selects, with their earlier versions and their copies."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta

import numpy as np
from sqlalchemy import select

from reverie._protocol.base import Caller
from reverie._protocol.ingest import ForgetPath
from reverie._protocol.write import Forget, Note
from reverie._runtime import Runtime
from reverie._store import (
    access,
    claims,
    copies,
    datasets,
    ingest,
    jobs,
    journal_queries,
    journals,
    links,
    principals,
    records,
)
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.erase import drop_dataset, drop_run_sessions, mark_erased
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.removals import add_marks, of_passage, stored_marks
from reverie._store.runs import session_name, session_names
from reverie._store.selection import Search, Selection
from reverie._text.record_copies import replies_id
from reverie._types.records import Record
from reverie._types.warnings import warn
from reverie._write import derived, repeats
from reverie._write.drafts import same_text, slot_of
from reverie.errors import InvalidInput, PermissionDenied

#: The selectors that say where to look. With no other selector, the dataset or session itself is erased too.
_PLACES = {"dataset", "session", "user", "everything"}
#: A forgotten passage gets one tombstone for each of this many of its document's oldest records. An ingest checks only
#: the oldest record's, and the others take over if that record is erased too.
_ANCHORS = 8


def forget(runtime: Runtime, caller: Caller, request: Forget) -> int:
    """Erase what `request` selects, or only count it in a dry run, and return the number of records."""
    if not request.dry_run:
        caller.require_writable()
    if request.user not in (None, caller.user) and not caller.is_admin:
        raise PermissionDenied("only the store's owner can forget another user")
    whole_user = request.user if request.selectors == {"user"} and not caller.confined and caller.scope == "/" else None
    # No other writer may add a record or a grant of theirs while a user is being removed.
    with runtime.store.read() if request.dry_run else runtime.store.write(exclusive=bool(whole_user)) as tx:
        older_than = tx.time - request.older_than if isinstance(request.older_than, timedelta) else request.older_than
        selection = Selection.of(
            caller,
            request.scope,
            key=request.key,
            source=request.source,
            categories=request.categories,
            said_before=older_than,
            stated=not request.id,
        )
        count, orphaned = 0, set[str]()
        erases_runs = request.selectors <= {*_PLACES, "scope"} and not request.dry_run
        places = _find_places(tx, caller, request)
        for dataset in places if request.dry_run else datasets.lock_each(tx, places):
            _require_delete(tx, caller, dataset, request)
            author = None if request.user == dataset.owner else request.user
            run_sessions = session_names(tx, dataset) if erases_runs else set()
            count += _forget_in(Search(tx, dataset, replace(selection, author=author)), caller, request)
            if run_sessions:
                orphaned |= run_sessions - session_names(tx, dataset)
        drop_run_sessions(tx, orphaned)
        if whole_user and not request.dry_run:
            if not principals.is_group(tx, whole_user) and principals.remove_principal(tx, whole_user):
                mark_erased(tx)
            if whole_user != caller.user:  # Erasing one's own data is no reason to be locked out.
                principals.remove_keys_of(tx, whole_user)
        return count


def _require_delete(tx: Transaction, caller: Caller, dataset: DatasetRow, request: Forget) -> None:
    if request.user and "delete" not in access.rights(tx, caller, dataset):
        raise PermissionDenied(
            f"{caller.user!r} has written to a dataset where they have no delete right, so nothing was erased; "
            "ask the store's owner to forget this user"
        )
    access.check_rights(tx, caller, dataset, "delete")


def _find_places(tx: Transaction, caller: Caller, request: Forget) -> list[DatasetRow]:
    """Return the datasets and sessions that all of the selectors in `request` allow, in lock order."""
    choices: list[list[DatasetRow | None]] = []
    if request.id:
        choices.append([access.find_record(tx, caller, request.id, "delete").dataset])
    if request.session:
        choices.append([tx.find_dataset(request.user or caller.user, request.session, is_session=True)])
    if request.everything:
        choices.append([*access.owned(tx, caller)])
    if request.dataset or not (choices or request.user):
        choices.append([access.require_dataset(tx, caller, request.dataset, "delete")])
    if request.user and not choices:
        choices.append([*access.written_or_owned(tx, caller, request.user)])
    allowed = [{dataset.id: dataset for dataset in choice if dataset} for choice in choices]
    common = [dataset for id, dataset in allowed[0].items() if all(id in other for other in allowed)]
    return datasets.in_lock_order(common)


def _forget_in(search: Search, caller: Caller, request: Forget) -> int:
    """Erase what `request` selects in the dataset of `search`, and return how many records that is."""
    tx, dataset, selection = search.tx, search.dataset, search.selection
    if request.derived:
        return _forget_derived(search, caller, request)
    is_owner = access.controls(caller, dataset.owner)
    if request.selectors <= _PLACES and is_owner and selection.scope == "/" and selection.author is None:
        return _erase_whole(search, dry_run=request.dry_run, reset=request.selectors == {"everything"})
    # The other selectors describe records, so they never match a journal.
    if request.selectors <= {*_PLACES, "scope"} and not request.dry_run:
        if selection.author:
            _forget_replies(tx, dataset, selection.scope, selection.author)
        journal_queries.forget(tx, dataset, selection.scope, selection.author, caller.session_idle)

    found = records.with_id(tx, dataset, selection, request.id) if request.id else None
    if found:
        seqs = _sources_to_erase(search, caller, found, request) if found.record.derived else {found.seq}
    else:
        seqs = set() if request.id else set(search.all_seqs().tolist())
    has_match = bool(seqs)
    kept = repeats.withdraw_source(search, seqs, request.source, dry_run=request.dry_run) if request.source else set()
    seqs -= kept
    if isinstance(request, ForgetPath) and not request.id:
        # A source such as "docs" means the folder of that name only if no record has exactly that source.
        anywhere = Search(tx, dataset, replace(selection, source=None))
        seqs |= ingest.at_path(anywhere, request.path, or_below=not has_match)
    visible = Search(tx, dataset, Selection.of(caller))
    seqs |= ingest.earlier_copies(visible, seqs)
    if earlier := links.follow_versions(tx, dataset, seqs, "earlier") - kept:
        # Someone else's private version is skipped, since a refusal would reveal it. An extracted fact that was
        # corrected is skipped too, since it is what marks its source text as outdated.
        readable = Selection(selection.reader, "/", stated=True, author=selection.author)
        reached = Search(tx, dataset, readable).first_selected(np.array(sorted(earlier), np.int64), len(earlier))
        if request.source and not request.id:
            older = records.with_seqs(tx, dataset, readable, reached)
            reached = [old.seq for old in older if _is_only_from(old.record, request.source)]
        access.require_reach(tx, dataset, visible.selection, reached)
        seqs.update(reached)
    # A session is usually cleared after its notes are promoted, so clearing it by scope or age keeps those copies.
    erases_copies = dataset.is_session and not request.selectors <= {*_PLACES, "scope", "older_than"}
    promoted = _erase_promoted_copies(tx, caller, dataset, seqs, dry_run=request.dry_run) if erases_copies else 0
    if not request.dry_run:
        if found and found.record.status != "superseded":
            _mark_passages(visible, seqs)
        erase = erase_contributions if selection.author or request.source else derived.erase
        erase(tx, dataset, seqs)
    return len(seqs) + promoted


def erase_with_history(tx: Transaction, caller: Caller, dataset: DatasetRow, seqs: set[int]) -> None:
    """Erase the records `seqs` of a locked dataset as forgetting each by its id would."""
    visible = Search(tx, dataset, Selection.of(caller))
    gone = seqs | ingest.earlier_copies(visible, seqs)
    gone |= set(visible.keep_selected(sorted(links.follow_versions(tx, dataset, gone, "earlier"))))
    _mark_passages(visible, seqs)
    derived.erase(tx, dataset, gone)


def _erase_whole(search: Search, *, dry_run: bool, reset: bool) -> int:
    """Erase a whole dataset or session, and return how many of its records the caller could see."""
    tx, dataset = search.tx, search.dataset
    count = records.count_by_dataset(tx, s.datasets.c.id == dataset.id, search.selection).total()
    if not dry_run:
        copied = copies.notes_of_records(tx, dataset, None)
        drop_dataset(tx, dataset, reset=reset)
        principals.release_name(tx, dataset)
        derived.erase_in_each(tx, {} if dataset.is_session else copied)
    return count


def _sources_to_erase(search: Search, caller: Caller, stored: Stored, request: Forget) -> set[int]:
    """Return the sources to erase in order to forget the derived record `stored`, which they would otherwise recreate.

    Raise `InvalidInput` unless `request` agrees to that with `sources=True`.
    """
    roots = derived.roots(search.tx, stored)
    if not roots:  # It was loaded from an export without its sources.
        return {stored.seq}
    access.require_reach(search.tx, search.dataset, Selection.of(caller), [source.seq for source in roots])
    if not request.sources:
        named = ", ".join(source.record.id for source in roots[:10]) + (" and more" if len(roots) > 10 else "")
        raise InvalidInput(f"this record is derived from {named}; forget those, or pass sources=True to erase them all")
    return {source.seq for source in roots}


def _forget_derived(search: Search, caller: Caller, request: Forget) -> int:
    """Erase the summaries, relations and other records derived from the texts that `request` selects. Return how many.

    Extracted facts stay, because recall uses them to find their text and to tell which parts of it are outdated.
    """
    tx, dataset = search.tx, search.dataset
    if request.id:
        found = records.with_id(tx, dataset, search.selection, request.id)
        texts = {found.seq} if found else set()
    else:
        texts = set(search.all_seqs().tolist())
    direct = set(links.derived_from(tx, dataset, texts))
    made = records.with_seqs(tx, dataset, Selection.of(caller), direct | set(links.derived_from(tx, dataset, direct)))
    seqs = {stored.seq for stored in made if stored.record.derived and not derived.is_plain_fact(stored.record)}
    if not request.dry_run:
        jobs.mark_unread(tx, dataset, texts)
        derived.erase(tx, dataset, seqs)
    return len(seqs)


def _is_only_from(earlier: Record, source: str) -> bool:
    """Return whether the old version `earlier` came from `source` alone. A passage always does, even if renamed."""
    return earlier.kind == "passage" or all(name == source for name in earlier.sources)


def _forget_replies(tx: Transaction, dataset: DatasetRow, scope: str, user: str) -> None:
    """Erase the replies that `user` gave to runs in `scope`, wherever a journal or a record has copied them."""
    id = replies_id(user)
    runs = journals.matching(tx, dataset, (s.journals.c.kind == "run") & journal_queries.in_scope(scope))
    copies.erase_from_runs(tx, dataset, runs, id)
    notes = copies.notes_of_replies(tx, id)
    if own := records.with_seqs(tx, dataset, Selection(None, scope), notes.pop(dataset.id, set())):
        derived.erase(tx, dataset, [stored.seq for stored in own])
    names = {session_name(dataset, run) for run in runs}
    places = datasets.matching(tx, s.datasets.c.id.in_(notes)) if notes else []
    derived.erase_in_each(tx, {one.id: notes[one.id] for one in places if one.is_session and one.name in names})


def _erase_promoted_copies(
    tx: Transaction, caller: Caller, session: DatasetRow, seqs: Collection[int], *, dry_run: bool
) -> int:
    """Erase the copies of the session notes `seqs` that `improve` put into datasets, and return how many.

    A copy stays if it has been stated again since, because it then has another source.
    """
    c = s.promotions.c
    wanted = c.dataset_id == session.id, tx.dialect.one_of(c.seq, "seqs"), c.copy.is_not(None)
    by_dataset = defaultdict(set)
    for target, seq in tx.rows(select(c.target, c.copy).where(*wanted), seqs=list(seqs)):
        by_dataset[target].add(seq)
    count = 0
    targets = datasets.matching(tx, s.datasets.c.id.in_(by_dataset)) if by_dataset else []
    for dataset in targets if dry_run else datasets.lock_each(tx, targets):
        stored = records.with_seqs(tx, dataset, Selection.of(caller), by_dataset[dataset.id])
        unchanged = {one.seq for one in stored if one.affirmed is None}
        in_view = not caller.confined or dataset == access.find_dataset(tx, caller, None, "read")
        if unchanged and not (in_view and "delete" in access.rights(tx, caller, dataset)):
            warn(f"a promoted copy stays in {dataset.owner}/{dataset.name}, where this handle may not erase")
            continue
        count += len(unchanged)
        if not dry_run:
            derived.erase(tx, dataset, unchanged)
    return count


def erase_contributions(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Erase the records `seqs` but not their other versions, and link up the versions on either side.

    If an erased version had the same text as its predecessor, as after pinning, the predecessor stays valid in its
    place. If the text differed, nothing is made current again.
    """
    gone = set(seqs)
    later: dict[int, list[int]] = defaultdict(list)
    for link in links.touching(tx, dataset, gone):
        if link.relation == "replaces":
            later[link.target].append(link.source)
    restated = {}
    new_links = set()
    for survivor in records.with_seqs(tx, dataset, UNRESTRICTED, later.keys() - gone):
        following = list(_erased_after(survivor.seq, later, gone))
        new_links |= {
            (successor, survivor.seq) for seq in following for successor in later.get(seq, ()) if successor not in gone
        }
        versions_after = {one.seq: one for one in records.with_seqs(tx, dataset, UNRESTRICTED, following)}
        for seq in following:
            if not same_text(versions_after[seq].record.text, survivor.record.text):
                break
            restated[survivor.seq] = survivor, versions_after[seq]
    derived.erase(tx, dataset, gone)
    existing = links.touching(tx, dataset, {target for _, target in new_links})
    for source, target in new_links:
        if (source, "replaces", target) not in existing:
            links.add_links(tx, dataset, source, "replaces", [target])
    for survivor, last in restated.values():
        _inherit_period(tx, survivor, last)


def _erased_after(seq: int, later: dict[int, list[int]], gone: set[int]) -> Iterator[int]:
    """Yield the consecutive versions after the record `seq` that are in `gone`, the set being erased."""
    seen = set[int]()
    while following := [one for one in later.get(seq, ()) if one in gone and one not in seen]:
        seen.add(seq := following[0])
        yield seq


def _inherit_period(tx: Transaction, survivor: Stored, erased: Stored) -> None:
    """Extend the validity of `survivor` to cover that of `erased`, a later version with the same text."""
    record = survivor.record
    if record.derived:
        return
    if erased.record.status == "superseded":
        if ends := [end for end in (erased.record.until, record.expires) if end]:
            links.update_record(tx, survivor, until=max(record.at, min(ends)))
        return
    slot = slot_of(record, survivor.private_to)
    if slot is None or records.in_slot(tx, survivor.dataset, slot) is None:
        links.update_record(tx, survivor, superseded=False, until=record.expires, slot=slot)
        derived.revive_with(tx, survivor, record.expires)
        claims.reset(tx, [survivor])


def _passage_mark(anchor: str, entry: Record | Note, turn: int | None) -> int:
    """Return the tombstone hash of a forgotten passage, salted with `anchor`, a record id from the same document.

    The hash therefore survives a rename, and cannot confirm a guess at the text once the whole document is forgotten. A
    message's position, `turn`, is hashed too, since a conversation may say the same thing twice.
    """
    return of_passage(anchor, entry.text, turn if entry.kind == "message" else None)


def _mark_passages(search: Search, seqs: Collection[int]) -> None:
    """Store tombstones for the passages among `seqs`, so that later ingests skip them. Call this before erasing."""
    for stored in records.with_seqs(search.tx, search.dataset, search.selection, seqs):
        if (document := ingest.document_of(stored.record)) is not None:
            anchors = ingest.oldest_ids(search, document, _ANCHORS + len(seqs), beside=stored)
            add_marks(search.tx, (_passage_mark(anchor, stored.record, stored.turn) for anchor in anchors))


def forgotten_passages(search: Search, document: int, notes: Mapping[tuple[str, int], Note]) -> set[tuple[str, int]]:
    """Return the (thread, position) of each passage in `notes` that a user has already forgotten from `document`."""
    anchors = ingest.oldest_ids(search, document, 1) if notes else []
    marks = {at: _passage_mark(anchor, note, at[1]) for anchor in anchors for at, note in notes.items()}
    found = stored_marks(search.tx, marks.values())
    return {at for at, mark in marks.items() if mark in found}
