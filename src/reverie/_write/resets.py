"""A framework's "start afresh", in datasets that people and other tools write to as well."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from reverie._protocol.agent import Mark, Reset
from reverie._protocol.base import Caller
from reverie._runtime import Runtime
from reverie._store import access, datasets, erase, links, records, relations
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Search, Selection
from reverie._types.records import Record
from reverie._write import contributions, derived

_PAGE = 1_000


def without_marks(metadata: Mapping[str, Any], old: Mapping[str, Any]) -> dict[str, Any]:
    """Return a correction's metadata without a mark that it only inherited, so that no reset erases the correction."""
    return {name: value for name, value in metadata.items() if name not in get_args(Mark) or value != old.get(name)}


def reset(runtime: Runtime, caller: Caller, request: Reset) -> int:
    count = 0
    with runtime.store.write() as tx:
        for found in _places(tx, caller, request):
            if dataset := datasets.lock(tx, found):
                access.check(tx, caller, dataset, "delete")
                count += _reset_in(tx, caller, dataset, request)
    return count


def _places(tx: Transaction, caller: Caller, request: Reset) -> list[DatasetRow]:
    """Return the datasets and sessions to reset, in the order in which every writer locks them."""
    owned = access.owned(tx, caller) if request.all_datasets or request.sessions else []
    places = [one for one in owned if (request.sessions if one.is_session else request.all_datasets)]
    if not request.all_datasets and (own := access.require(tx, caller, None, "delete")):
        places.append(own)
    return datasets.in_lock_order(places)


def _written(tx: Transaction, dataset: DatasetRow, selection: Selection) -> Iterator[Stored]:
    after = 0
    while page := records.page(tx, dataset, selection, after, _PAGE):
        yield from page
        after = page[-1].seq


def _is_frameworks(record: Record, mark: Mark) -> bool:
    """Neither framework pins or verifies, and a crew states facts only as an agent. Anything more is a person's."""
    is_endorsed = mark == "crewai_written" and record.kind == "fact" and record.origin != "agent"
    return mark in record.metadata and not (record.derived or record.pinned or record.verified or is_endorsed)


def _reset_in(tx: Transaction, caller: Caller, dataset: DatasetRow, request: Reset) -> int:
    selection = Selection.of(caller, request.scope, author=caller.user, stated=True)
    own = {stored.seq for stored in _written(tx, dataset, selection) if _is_frameworks(stored.record, request.mark)}
    if not own:
        return 0
    gone = own | derived.erased_with(tx, dataset, own)
    if dataset.is_session and gone.issuperset(Search(tx, dataset, UNRESTRICTED).everything().tolist()):
        erase.drop(tx, dataset)
        return len(own)
    displaced = _displaced(tx, dataset, gone)
    contributions.erase(tx, dataset, own)
    for stored in records.with_seqs(tx, dataset, UNRESTRICTED, displaced):
        record = stored.record
        if not record.derived or any(text.record.status == "current" for text in derived.roots(tx, stored)):
            derived.revive(tx, stored, record.expires)
            derived.revive_with(tx, stored, record.expires)
    return len(own)


def _displaced(tx: Transaction, dataset: DatasetRow, gone: set[int]) -> list[int]:
    """Return the facts that were superseded automatically, and only by records that are about to go."""
    ended = {link.target for link in relations.touching(tx, dataset, gone) if link.relation == "supersedes"} - gone
    return [seq for seq in ended if links.follow(tx, dataset, [seq], "later", links.HISTORY) <= gone]
