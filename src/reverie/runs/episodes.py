"""The one episode that a run leaves in long-term memory."""

from reverie.learning.episodes import episode_note
from reverie.moving.merging import stand_in
from reverie.records import Record
from reverie.requests import Caller, Note
from reverie.requests.runs import Append
from reverie.runs import admission, readers, reporting, stored
from reverie.runs.stored import StoredRun
from reverie.runtime import Runtime
from reverie.store import rows, versions
from reverie.writing import derived


def note(runtime: Runtime, caller: Caller, request: Append) -> Note:
    """Return the episode of a run that this request ends. Anyone may read it, so it has no copy and no credential."""
    last = request.entries[-1]
    with runtime.store.read() as tx:
        run = readers.shown(stored.find(tx, caller, request), None)
        steps = reporting.steps(run)
        ending = admission.completed(run, caller, last.kind, last.body, last.copies)
        ending = run.reader.body(0, last.kind, caller.user, ending)
    return episode_note(
        run.ledger.goal,
        [{"tool": step.name, "args": step.args, "result": step.error or step.result, "ok": step.ok} for step in steps],
        success=ending["status"] == "succeeded",
        outcome=ending.get("outcome") or ending.get("reason"),
        run=request.id,
        followed=reporting.followed(run.ledger, ending),
        scope=run.journal.scope,
        dataset=request.dataset,
    )


def _is_of(run: StoredRun, record: Record) -> bool:
    is_named = record.metadata.get("run") == run.journal.name
    return record.kind == "episode" and (is_named or record.scope == run.journal.scope)


def erase(run: StoredRun) -> None:
    """A loaded run may name any record, and its own episode may have been given a new id."""
    id = run.episode
    for candidate in (id, stand_in(run.dataset, id)) if id else ():
        found = rows.with_id(run.tx, run.dataset, rows.UNRESTRICTED, candidate)
        if found and _is_of(run, found.record):
            derived.erase(run.tx, run.dataset, {found.seq, *versions.family(run.tx, found)})
