"""Counts helpful and unhelpful votes on records. Recall limits how far they can move a record's rank."""

from collections import defaultdict

from reverie._protocol.base import Caller
from reverie._protocol.recall import Feedback
from reverie._runtime import Runtime
from reverie._store import access, links, records
from reverie._store.selection import Selection

#: Well within the range of both the column and the export format.
_MAX_VOTES = 1_000_000


def feedback(runtime: Runtime, caller: Caller, request: Feedback) -> int:
    """Add a vote to each record that `request` names, or clear its votes, and return the number of records."""
    ids, selection = dict.fromkeys(request.ids), Selection.of(caller)
    with runtime.store.write() as tx:
        by_place = defaultdict(list)
        for id in ids:
            found = access.find_record(tx, caller, id, "write")
            by_place[found.dataset.owner, found.dataset.name, found.dataset.is_session].append(found)
        for place in sorted(by_place):  # Every writer locks in this order, so none can deadlock with another.
            located = by_place[place]
            if (dataset := tx.lock(located[0].dataset)) is None:
                raise access.no_record(located[0].record.id)
            access.check_rights(tx, caller, dataset, "read", "write")
            for id in (found.record.id for found in located):
                if (stored := records.with_id(tx, dataset, selection, id)) is None:
                    raise access.no_record(id)
                votes = 0 if request.helpful is None else stored.record.feedback + (1 if request.helpful else -1)
                links.update_record(tx, stored, feedback=max(-_MAX_VOTES, min(votes, _MAX_VOTES)))
    return len(ids)
