"""From `forget`'s selectors to the records that go."""

from dataclasses import replace
from datetime import timedelta

import numpy as np

from reverie._protocol.base import Caller
from reverie._protocol.ingest import ForgetPath
from reverie._protocol.write import Forget
from reverie._runtime import Runtime
from reverie._store import (
    access,
    api_keys,
    copied_notes,
    copies,
    counting,
    datasets,
    erase,
    ingest,
    jobs,
    journal_queries,
    journals,
    links,
    principals,
    records,
    relations,
    run_sessions,
    schema,
    store_principals,
)
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._text.record_copies import replies_id
from reverie._write import contributions, derived, forgotten_passages, promoted_copies, sources
from reverie.errors import InvalidInput, PermissionDenied

#: These say where to look. With no other selector, the dataset or session goes too.
_PLACES = {"dataset", "session", "user", "everything"}


def forget(runtime: Runtime, caller: Caller, request: Forget) -> int:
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
        takes_runs = request.selectors <= {*_PLACES, "scope"} and not request.dry_run
        for found in _places(tx, caller, request):
            if dataset := found if request.dry_run else datasets.lock(tx, found):
                _require_delete(tx, caller, dataset, request)
                author = None if request.user == dataset.owner else request.user
                of_runs = run_sessions.names(tx, dataset) if takes_runs else set()
                count += _forget_in(Search(tx, dataset, replace(selection, author=author)), caller, request)
                orphaned |= of_runs and of_runs - run_sessions.names(tx, dataset)
        run_sessions.erase(tx, orphaned)
        if whole_user and not request.dry_run:
            _remove_user(tx, whole_user)
            if whole_user != caller.user:  # Erasing one's own data is no reason to be locked out.
                api_keys.remove_all(tx, whole_user)
        return count


def _require_delete(tx: Transaction, caller: Caller, dataset: DatasetRow, request: Forget) -> None:
    if request.user and "delete" not in access.rights(tx, caller, dataset):
        raise PermissionDenied(
            f"{caller.user!r} has written to a dataset where they have no delete right, so nothing was erased; "
            "ask the store's owner to forget this user"
        )
    access.check(tx, caller, dataset, "delete")


def _remove_user(tx: Transaction, user: str) -> None:
    if not store_principals.is_group(tx, user) and store_principals.remove(tx, user):
        erase.mark(tx)


def _places(tx: Transaction, caller: Caller, request: Forget) -> list[DatasetRow]:
    """The datasets and sessions that every selector allows."""
    choices: list[list[DatasetRow | None]] = []
    if request.id:
        choices.append([access.locate(tx, caller, request.id, "delete").dataset])
    if request.session:
        choices.append([datasets.named(tx, request.user or caller.user, request.session, is_session=True)])
    if request.everything:
        choices.append([*access.owned(tx, caller)])
    if request.dataset or not (choices or request.user):
        choices.append([access.require(tx, caller, request.dataset, "delete")])
    if request.user and not choices:
        choices.append([*access.written_or_owned(tx, caller, request.user)])
    allowed = [{dataset.id: dataset for dataset in choice if dataset} for choice in choices]
    common = [dataset for id, dataset in allowed[0].items() if all(id in other for other in allowed)]
    return datasets.in_lock_order(common)


def _drop(search: Search, *, dry_run: bool, reset: bool) -> int:
    """Erase a whole dataset or session. Others' private records go with it, but the count does not give them away."""
    tx, dataset = search.tx, search.dataset
    count = counting.by_dataset(tx, schema.datasets.c.id == dataset.id, search.selection).total()
    if not dry_run:
        copied = copied_notes.of_records(tx, dataset, None)
        erase.drop(tx, dataset, reset=reset)
        principals.release_name(tx, dataset)
        derived.erase_in_each(tx, {} if dataset.is_session else copied)
    return count


def _roots(search: Search, caller: Caller, stored: Stored, request: Forget) -> set[int]:
    """The records that a derived one comes from. Erased alone, it would only be made again."""
    roots = derived.roots(search.tx, stored)
    if not roots:  # It was loaded without them.
        return {stored.seq}
    access.require_reach(search.tx, search.dataset, Selection.of(caller), [source.seq for source in roots])
    if not request.sources:
        named = ", ".join(source.record.id for source in roots[:10]) + (" and more" if len(roots) > 10 else "")
        raise InvalidInput(f"this record is derived from {named}; forget those, or pass sources=True to erase them all")
    return {source.seq for source in roots}


def _forget_derived(search: Search, caller: Caller, request: Forget) -> int:
    """A text's own facts stay. Like its vectors they are how it is found, and they mark what in it is outdated."""
    tx, dataset = search.tx, search.dataset
    if request.id:
        found = records.with_id(tx, dataset, search.selection, request.id)
        texts = {found.seq} if found else set()
    else:
        texts = set(search.everything().tolist())
    direct = set(relations.derived_from(tx, dataset, texts))
    made = records.with_seqs(
        tx, dataset, Selection.of(caller), direct | set(relations.derived_from(tx, dataset, direct))
    )
    seqs = {stored.seq for stored in made if stored.record.derived and not derived.is_part(stored.record)}
    if not request.dry_run:
        jobs.mark_unread(tx, dataset, texts)
        derived.erase(tx, dataset, seqs)
    return len(seqs)


def _goes(earlier: Stored, source: str) -> bool:
    """Return whether an earlier version goes with a source's record. A passage's other source is only an old path."""
    return earlier.record.kind == "passage" or all(name == source for name in earlier.record.sources)


def _forget_replies(tx: Transaction, dataset: DatasetRow, scope: str, user: str) -> None:
    """Erase what others' runs in a scope copied from a user's replies, in their journals and in their records."""
    id = replies_id(user)
    runs = journals.matching(tx, dataset, (schema.journals.c.kind == "run") & journal_queries.in_scope(scope))
    copies.erase_in(tx, dataset, runs, id)
    notes = copied_notes.of_replies(tx, id)
    if own := records.with_seqs(tx, dataset, Selection(None, scope), notes.pop(dataset.id, set())):
        derived.erase(tx, dataset, [stored.seq for stored in own])
    names = {run_sessions.name_of(dataset, run) for run in runs}
    homes = datasets.matching(tx, schema.datasets.c.id.in_(notes)) if notes else []
    derived.erase_in_each(tx, {home.id: notes[home.id] for home in homes if home.is_session and home.name in names})


def _forget_in(search: Search, caller: Caller, request: Forget) -> int:
    tx, dataset, selection = search.tx, search.dataset, search.selection
    if request.derived:
        return _forget_derived(search, caller, request)
    owns_it = access.controls(caller, dataset.owner)
    if request.selectors <= _PLACES and owns_it and selection.scope == "/" and selection.author is None:
        return _drop(search, dry_run=request.dry_run, reset=request.selectors == {"everything"})
    # The other selectors describe a record, and a journal is none.
    if request.selectors <= {*_PLACES, "scope"} and not request.dry_run:
        if selection.author:
            _forget_replies(tx, dataset, selection.scope, selection.author)
        journal_queries.forget(tx, dataset, selection.scope, selection.author, caller.session_idle)

    found = records.with_id(tx, dataset, selection, request.id) if request.id else None
    if request.id:
        seqs = (
            set() if found is None else _roots(search, caller, found, request) if found.record.derived else {found.seq}
        )
    else:
        seqs = set(search.everything().tolist())
    is_label = bool(seqs)
    kept = sources.withdraw(search, seqs, request.source, dry_run=request.dry_run) if request.source else set()
    seqs -= kept
    if isinstance(request, ForgetPath) and not request.id:
        # A source such as "docs" means the folder of that name only if no record has it as its own.
        anywhere = Search(tx, dataset, replace(selection, source=None))
        seqs |= ingest.at_path(anywhere, request.path, or_below=not is_label)
    seqs |= ingest.earlier_copies(Search(tx, dataset, Selection.of(caller)), seqs)
    if earlier := links.follow(tx, dataset, seqs, "earlier") - kept:
        # Someone else's private version is passed over, since a refusal would give it away. So is a corrected part of
        # a text, which is what marks that text as outdated.
        visible = Search(tx, dataset, Selection(selection.reader, "/", stated=True, author=selection.author))
        taken = visible.admit(np.array(sorted(earlier), np.int64), len(earlier))
        if request.source and not request.id:
            taken = [
                old.seq
                for old in records.with_seqs(tx, dataset, visible.selection, taken)
                if _goes(old, request.source)
            ]
        access.require_reach(tx, dataset, Selection.of(caller), taken)
        seqs.update(taken)
    # Clearing out a session, or its older messages, is what follows a promotion, so it takes no copies.
    takes_copies = dataset.is_session and not request.selectors <= {*_PLACES, "scope", "older_than"}
    promoted = promoted_copies.erase(tx, caller, dataset, seqs, dry_run=request.dry_run) if takes_copies else 0
    if not request.dry_run:
        if found and found.record.status != "superseded":
            forgotten_passages.add(Search(tx, dataset, Selection.of(caller)), seqs)
        (contributions.erase if selection.author or request.source else derived.erase)(tx, dataset, seqs)
    return len(seqs) + promoted
