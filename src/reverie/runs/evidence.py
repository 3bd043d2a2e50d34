"""How the records behind an approval stand now."""

from reverie.errors import NotFound, PermissionDenied
from reverie.requests import Caller
from reverie.requests.runs import Weigh
from reverie.run_records import Standing
from reverie.runtime import Runtime
from reverie.store import access, relations, rows
from reverie.store.backend import Transaction
from reverie.store.selection import Selection


def weigh(runtime: Runtime, caller: Caller, request: Weigh) -> dict[str, Standing]:
    with runtime.store.read() as tx:
        return {id: standing(tx, caller, id) for id in request.evidence}


def standing(tx: Transaction, caller: Caller, id: str) -> Standing:
    try:
        stored = access.locate(tx, caller, id)
    except (NotFound, PermissionDenied):
        return "missing"
    if stored.record.status != "current":
        return stored.record.status
    # A text of several statements stays current when one of them is corrected, so those count too.
    dataset, seen = stored.dataset, Selection.of(caller)
    read = rows.with_seqs(tx, dataset, seen, relations.derived_from(tx, dataset, [stored.seq]))
    facts = [fact for fact in read if fact.record.is_extracted]
    if any(fact.record.status == "superseded" for fact in facts):
        return "superseded"
    own = {stored.seq, *(fact.seq for fact in facts)}
    disputes = [link for link in relations.touching(tx, dataset, own) if link.relation == "disputes"]
    rivals = rows.with_seqs(tx, dataset, seen, {end for link in disputes for end in (link.source, link.target)} - own)
    return "disputed" if any(rival.record.status == "current" for rival in rivals) else "current"
