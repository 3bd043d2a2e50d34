"""Operations for looking through a store by hand: the newest records, and what one is linked to."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from reverie._protocol.base import Caller, Request
from reverie._protocol.browsing import Browse, GetLineage
from reverie._runtime import Runtime
from reverie._store import access, paging, records, relations
from reverie._store.selection import Search, Selection
from reverie._types.records import Lineage, Page, Record


def _newest_first(search: Search, seqs: Iterable[int]) -> list[Record]:
    found = records.with_seqs(search.tx, search.dataset, search.selection, seqs)
    return [stored.record for stored in sorted(found, key=lambda stored: -stored.seq)]


def browse(runtime: Runtime, caller: Caller, request: Browse) -> Page:
    selection = Selection.filtered(caller, request, status=request.status, stated=True)
    with runtime.store.read() as tx:
        if (dataset := access.require(tx, caller, request.dataset, "read")) is None:
            return Page([], None)
        search = Search(tx, dataset, selection)
        seqs = paging.newest(search, request.limit + 1, below=request.after, containing=request.containing)
        shown = seqs[: request.limit]
        return Page(_newest_first(search, shown), shown[-1] if len(seqs) > len(shown) else None)


def lineage(runtime: Runtime, caller: Caller, request: GetLineage) -> Lineage:
    with runtime.store.read() as tx:
        stored = access.locate(tx, caller, request.id)
        links = relations.touching(tx, stored.dataset, [stored.seq])

        def shown(seqs: set[int], selection: Selection) -> list[Record]:
            search = Search(tx, stored.dataset, selection)
            others = np.array(sorted(seqs - {stored.seq}, reverse=True), np.int64)
            return _newest_first(search, search.admit(others, request.limit))

        derives = [link for link in links if link.relation == "derives"]
        rivals = {end for link in links if link.relation == "disputes" for end in (link.source, link.target)}
        return Lineage(
            sources=shown({link.target for link in derives}, Selection.of(caller)),
            derived=shown({link.source for link in derives}, Selection.of(caller)),
            conflicts=shown(
                rivals if stored.record.status == "current" else set(), Selection.of(caller, status="current")
            ),
        )


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {Browse: browse, GetLineage: lineage}
