"""`remember(wait=True)`: run the new records' jobs, and report what holds after them."""

from dataclasses import replace

from reverie._jobs.prompt import facts_of
from reverie._jobs.worker import Worker
from reverie._protocol.base import Caller
from reverie._protocol.write import Remember
from reverie._runtime import Runtime
from reverie._store import access, records, relations
from reverie._store.backend import Transaction
from reverie._store.links import HISTORY
from reverie._store.records import Stored
from reverie._store.selection import Selection
from reverie._types.records import Outcome, Record, Saved
from reverie._write.queueing import is_reviewed
from reverie.errors import NotFound, PermissionDenied


def finish(runtime: Runtime, worker: Worker, caller: Caller, request: Remember, results: list[Saved]) -> list[Saved]:
    ids = [
        saved.id
        for note, saved in zip(request.notes, results, strict=True)
        if note.wait and saved.outcome != "duplicate"
    ]
    if not ids:
        return results
    with runtime.store.read() as tx:
        waited = {id: stored for id in ids if (stored := _readable(tx, caller, id)) and _may_have_a_job(stored.record)}
    worker.run(caller, list(waited.values()))
    with runtime.store.read() as tx:
        return [
            _settled(tx, caller, waited[saved.id], saved)
            if saved.id in waited and saved.outcome != "duplicate" and is_reviewed(waited[saved.id].record)
            else saved
            for saved in results
        ]


def _may_have_a_job(record: Record) -> bool:
    return record.status == "current" and not record.session


def _readable(tx: Transaction, caller: Caller, id: str) -> Stored | None:
    """A caller who may only write cannot show a model the dataset, so that job is left to a worker who may."""
    try:
        return access.locate(tx, caller, id)
    except (NotFound, PermissionDenied):
        return None


def _settled(tx: Transaction, caller: Caller, stored: Stored, saved: Saved) -> Saved:
    own = {stored.seq, *(fact.seq for fact in facts_of(tx, stored))}
    links = [link for link in relations.touching(tx, stored.dataset, own) if link.source in own]
    ended = sorted(link.target for link in links if link.relation in HISTORY)
    disputed = sorted(link.target for link in links if link.relation == "disputes")
    replaced = records.with_seqs(tx, stored.dataset, Selection.of(caller, status="superseded"), ended)
    others = records.with_seqs(tx, stored.dataset, Selection.of(caller, status="current"), disputed)
    outcome: Outcome = "replaced" if replaced else "disputed" if others else "added"
    return replace(saved, outcome=outcome, related=[one.record for one in (*replaced, *others)])
