"""Looking up, listing and counting records, with no ranking."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sqlalchemy import not_

from reverie._protocol.access import RIGHTS
from reverie._protocol.admin import WhoAmI
from reverie._protocol.base import Caller, Request
from reverie._protocol.records import Browse, Get, GetLineage, GetStats, GetTree, History, List, ListDatasets
from reverie._runtime import Runtime
from reverie._store import access, backend, datasets, jobs, journal_queries, links, migrations, records, schema
from reverie._store.backend import Clause, DatasetRow, Transaction, from_micros
from reverie._store.selection import Search, Selection
from reverie._types.records import Dataset, Identity, Lineage, Page, Record, Right, Stats, Tree
from reverie._write.authority import precedence
from reverie.errors import InvalidInput, NotFound

_PAGE_SIZE = 500
#: A history ends with the current version, followed by any scheduled one.
_HISTORY_ORDER = {"current": 1, "scheduled": 2}


def _dataset_or_session(tx: Transaction, caller: Caller, dataset: str | None, session: str | None) -> DatasetRow | None:
    return access.find_session(tx, caller, session) if session else access.require_dataset(tx, caller, dataset, "read")


def get(runtime: Runtime, caller: Caller, request: Get) -> Record:
    """Return the record with the request's id, or the current record under its key."""
    with runtime.store.read() as tx:
        if request.id and request.model_fields_set == {"id"}:
            return access.find_record(tx, caller, access.cited_id(tx, caller, request.id)).record
        dataset = _dataset_or_session(tx, caller, request.dataset, request.session)
        if request.id:
            stored = dataset and records.with_id(tx, dataset, Selection.browsing(caller, request.scope), request.id)
            if not stored:
                raise access.no_record(request.id)
            return stored.record
        selection = Selection.of(caller, request.scope, key=request.key, status="current")
        seqs = Search(tx, dataset, selection).all_seqs().tolist() if dataset else []
        found = records.with_seqs(tx, dataset, selection, seqs) if dataset else []

    # If values under one key dispute each other, the one with the highest authority wins.
    found.sort(key=precedence, reverse=True)
    own = [one.record for one in found if one.private_to in (None, caller.user) and one.record.status == "current"]
    nearest = [record for record in own if record.scope == selection.scope] or own
    if not nearest:
        raise NotFound(f"there is no current record under the key {request.key!r}")
    if len(scopes := sorted({record.scope for record in nearest})) > 1:
        raise InvalidInput(f"the key {request.key!r} is used in several scopes ({', '.join(scopes[:5])}); name one")
    return max(nearest, key=lambda record: record.private)


def list_records(runtime: Runtime, caller: Caller, request: List) -> Page:
    """Return one page of the records that pass the filters, oldest first."""
    selection = Selection.filtered(caller, request, key=request.key, status=request.status, stated=True)
    with runtime.store.read() as tx:
        if (dataset := _dataset_or_session(tx, caller, request.dataset, request.session)) is None:
            return Page([], None)
        is_expired = dataset.is_expired(tx.now)
        if is_expired:  # An expired session's records have all expired, though their rows do not say so.
            selection = Selection.filtered(caller, request, key=request.key)
        if request.key:  # Paging would read the whole dataset, whereas this uses the index of keys.
            seqs = [seq for seq in Search(tx, dataset, selection).all_seqs().tolist() if seq > request.after]
            page = sorted(records.with_seqs(tx, dataset, selection, seqs[:_PAGE_SIZE]), key=lambda stored: stored.seq)
        else:
            page = records.page(tx, dataset, selection, request.after, _PAGE_SIZE)
    listed = [one.record for one in page if not is_expired or request.status in ("all", one.record.status)]
    return Page(listed, page[-1].seq if len(page) == _PAGE_SIZE else None)


def history(runtime: Runtime, caller: Caller, request: History) -> list[Record]:
    """Return every version of a record, oldest first."""
    with runtime.store.read() as tx:
        stored = access.find_record(tx, caller, request.id)
        versions = records.with_seqs(tx, stored.dataset, Selection.of(caller), links.whole_history(tx, stored))
    versions.sort(key=lambda version: (_HISTORY_ORDER.get(version.record.status, 0), version.record.at, version.seq))
    return [version.record for version in versions]


def _datasets_in_scope(tx: Transaction, caller: Caller, among: Clause) -> list[DatasetRow]:
    """Return the datasets that match the SQL condition `among` and have a record or a run in the caller's scope."""
    found = datasets.matching(tx, among)
    if caller.scope == "/":
        return found
    counts = records.count_by_dataset(tx, among, Selection.of(caller))
    has_run = journal_queries.has_journal(journal_queries.in_scope(caller.scope))
    with_runs = {row.id for row in datasets.matching(tx, among & has_run)}
    return [row for row in found if counts[row.id] or row.id in with_runs]


def who_am_i(runtime: Runtime, caller: Caller, request: WhoAmI) -> Identity:
    return Identity(caller.user, caller.read_only)


def list_datasets(runtime: Runtime, caller: Caller, request: ListDatasets) -> list[Dataset]:
    with runtime.store.read() as tx:
        among = access.readable(tx, caller) & not_(schema.datasets.c.is_session)
        counts = records.count_by_dataset(tx, among, Selection.of(caller, status="current", stated=True))
        found = sorted(_datasets_in_scope(tx, caller, among), key=lambda row: (row.name, row.owner))
        return [
            Dataset(row.name, row.owner, counts[row.id], from_micros(row.created_at), _rights(tx, caller, row))
            for row in found
        ]


def _rights(tx: Transaction, caller: Caller, dataset: DatasetRow) -> list[Right]:
    return ["read"] if caller.read_only else sorted(access.rights(tx, caller, dataset), key=RIGHTS.index)


def tree(runtime: Runtime, caller: Caller, request: GetTree) -> Tree:
    """Return the tree of a dataset's scopes, with the number of current records in or below each."""
    selection = Selection.browsing(caller, request.scope, status="current", stated=True)
    with runtime.store.read() as tx:
        dataset = access.require_dataset(tx, caller, request.dataset, "read")
        counts = records.count_by_scope(tx, schema.datasets.c.id == dataset.id, selection) if dataset else Counter()
    children = defaultdict(set)
    for scope in counts:
        while scope != selection.scope:
            parent = scope.rpartition("/")[0] or "/"
            children[parent].add(scope)
            scope = parent

    def subtree(scope: str) -> Tree:
        below = [subtree(child) for child in sorted(children[scope])]
        return Tree(scope, counts[scope] + sum(child.records for child in below), below)

    return subtree(selection.scope)


def stats(runtime: Runtime, caller: Caller, request: GetStats) -> Stats:
    with runtime.store.read() as tx:
        if caller.confined:  # A view that has lost its dataset must fail, not look empty.
            access.require_dataset(tx, caller, None, "read")
        among = access.readable(tx, caller)
        in_scope = _datasets_in_scope(tx, caller, among)
        statuses: Counter[str] = Counter()
        kinds: Counter[str] = Counter()
        unembedded = 0
        counts = records.count_by_state(tx, among, Selection.of(caller, stated=True))
        for (status, kind, embedded), count in counts.items():
            statuses[status] += count
            kinds[kind] += count if status == "current" else 0
            unembedded += 0 if embedded else count
        calls, tokens = jobs.total_spending(tx) if caller.owns_store else (None, None)
        return Stats(
            datasets=sum(not dataset.is_session for dataset in in_scope),
            sessions=sum(dataset.is_session and not dataset.is_expired(tx.now) for dataset in in_scope),
            records=statuses.total(),
            current=statuses["current"],
            superseded=statuses["superseded"],
            expired=statuses["expired"],
            kinds=dict(+kinds),
            unembedded=unembedded,
            embedder=(backend.get_setting(tx, "embedder") or {}).get("name"),
            size=tx.backend.size(tx.connection) if caller.owns_store else None,
            format=migrations.latest(),
            llm=runtime.llm.name if runtime.llm else None,
            llm_calls=calls,
            llm_tokens=tokens,
            jobs=jobs.count_by_status(tx, caller),
        )


def _newest_first(search: Search, seqs: Iterable[int]) -> list[Record]:
    found = records.with_seqs(search.tx, search.dataset, search.selection, seqs)
    return [stored.record for stored in sorted(found, key=lambda stored: -stored.seq)]


def browse(runtime: Runtime, caller: Caller, request: Browse) -> Page:
    """Return one page of the records that pass the filters, newest first."""
    selection = Selection.filtered(caller, request, status=request.status, stated=True)
    with runtime.store.read() as tx:
        if (dataset := access.require_dataset(tx, caller, request.dataset, "read")) is None:
            return Page([], None)
        search = Search(tx, dataset, selection)
        seqs = records.newest(search, request.limit + 1, below=request.after, containing=request.containing)
        shown = seqs[: request.limit]
        return Page(_newest_first(search, shown), shown[-1] if len(seqs) > len(shown) else None)


def lineage(runtime: Runtime, caller: Caller, request: GetLineage) -> Lineage:
    """Return a record's sources, the records derived from it and the records that conflict with it."""
    with runtime.store.read() as tx:
        stored = access.find_record(tx, caller, request.id)
        own_links = links.touching(tx, stored.dataset, [stored.seq])

        def shown(seqs: set[int], selection: Selection) -> list[Record]:
            search = Search(tx, stored.dataset, selection)
            others = np.array(sorted(seqs - {stored.seq}, reverse=True), np.int64)
            return _newest_first(search, search.first_selected(others, request.limit))

        derives = [link for link in own_links if link.relation == "derives"]
        disputes = [link for link in own_links if link.relation == "disputes" and stored.record.status == "current"]
        conflicting = {end for link in disputes for end in (link.source, link.target)}
        return Lineage(
            sources=shown({link.target for link in derives}, Selection.of(caller)),
            derived=shown({link.source for link in derives}, Selection.of(caller)),
            conflicts=shown(conflicting, Selection.of(caller, status="current")),
        )


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {Browse: browse, GetLineage: lineage}
