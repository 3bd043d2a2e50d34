"""From `forget`'s selectors to the records that go."""

from dataclasses import replace
from datetime import timedelta

from reverie.errors import PermissionDenied
from reverie.requests import Caller, Forget
from reverie.runtime import Runtime
from reverie.store import access, datasets, erasure, rows, versions
from reverie.store.backend import DatasetRow, Transaction
from reverie.store.selection import Search, Selection

#: These say where to look. With no other selector, the dataset or session goes too.
_PLACES = {"dataset", "session", "user", "everything"}


def forget(runtime: Runtime, caller: Caller, request: Forget) -> int:
    if caller.read_only and not request.dry_run:
        raise PermissionDenied("this handle is read-only")
    if request.user not in (None, caller.user) and not caller.is_admin:
        raise PermissionDenied("only the store's owner can forget another user")
    with runtime.store.read() if request.dry_run else runtime.store.write() as tx:
        older_than = tx.time - request.older_than if isinstance(request.older_than, timedelta) else request.older_than
        selection = Selection.of(
            caller,
            request.scope,
            key=request.key,
            source=request.source,
            categories=request.categories,
            before=older_than,
        )
        count = 0
        for found in _places(tx, caller, request):
            if dataset := found if request.dry_run else datasets.lock(tx, found):
                author = None if request.user == dataset.owner else request.user
                count += _forget_in(Search(tx, dataset, replace(selection, author=author)), caller, request)
        return count


def _places(tx: Transaction, caller: Caller, request: Forget) -> list[DatasetRow]:
    """The datasets and sessions that every selector allows."""
    choices: list[list[DatasetRow | None]] = []
    if request.id:
        choices.append([access.locate(tx, caller, request.id, "delete").dataset])
    if request.session:
        choices.append([datasets.named(tx, request.user or caller.user, request.session, is_session=True)])
    if request.everything and not request.user:
        choices.append([*access.owned(tx, caller)])
    if request.dataset or not (choices or request.user):
        choices.append([access.require(tx, caller, request.dataset, "delete")])
    if request.user and not choices:
        choices.append([*access.written_or_owned(tx, caller, request.user)])
    allowed = [{dataset.id: dataset for dataset in choice if dataset} for choice in choices]
    common = [dataset for id, dataset in allowed[0].items() if all(id in other for other in allowed)]
    return sorted(common, key=lambda dataset: (dataset.owner, dataset.name, dataset.is_session))


def _forget_in(search: Search, caller: Caller, request: Forget) -> int:
    tx, dataset, selection = search.tx, search.dataset, search.selection
    owns_it = caller.is_admin or caller.user == dataset.owner
    if request.selectors <= _PLACES and owns_it and selection.scope == "/" and selection.author is None:
        if not request.dry_run:
            erasure.drop(tx, dataset)
        return dataset.records

    if request.id:
        seqs = {found.seq} if (found := rows.with_id(tx, dataset, selection, request.id)) else set()
    else:
        seqs = set(search.everything().tolist())
    if request.source:
        for stored in rows.with_seqs(tx, dataset, selection, seqs):
            if others := [source for source in stored.record.sources if source != request.source]:
                seqs.remove(stored.seq)
                if not request.dry_run:
                    erasure.mark(tx)
                    versions.change(tx, stored, sources=others)
    seqs |= versions.follow(tx, dataset, seqs, "earlier")
    if not request.dry_run:
        erasure.erase(tx, dataset, seqs)
    return len(seqs)
