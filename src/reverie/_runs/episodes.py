"""The one episode that a run leaves in long-term memory."""

from typing import Any

from reverie._learning.episodes import episode_note
from reverie._protocol.base import Caller
from reverie._protocol.runs import Append
from reverie._protocol.write import Note
from reverie._runs import admission, journal, readers, report
from reverie._runs.journal import StoredRun
from reverie._runtime import Runtime
from reverie._store import links, records
from reverie._text import record_copies
from reverie._transfer.merge import stand_in
from reverie._types.records import Record
from reverie._write import derived


def note(runtime: Runtime, caller: Caller, request: Append) -> Note:
    """Return the episode of a run that this request ends. Anyone may read it, so it has no record and no credential."""
    last = request.entries[-1]
    with runtime.store.read() as tx:
        exact = journal.find(tx, caller, request)
        run = readers.shown(exact, None)
        steps = report.steps(run)
        ending = admission.completed(run, caller, last.kind, last.body, last.copies)
        replies = _replies_in(exact, ending, caller)
        ending = run.reader.body(0, last.kind, caller.user, ending)
    episode = episode_note(
        run.ledger.goal,
        [{"tool": step.name, "args": step.args, "result": step.error or step.result, "ok": step.ok} for step in steps],
        success=ending["status"] == "succeeded",
        outcome=ending.get("outcome") or ending.get("reason"),
        run=request.id,
        followed=report.followed(run.ledger, ending),
        scope=run.journal.scope,
        dataset=request.dataset,
    )
    copied = {record_copies.COPY_OF: replies} if replies else {}
    return episode.model_copy(update={"metadata": (episode.metadata or {}) | copied})


def _replies_in(run: StoredRun, ending: dict[str, Any], caller: Caller) -> list[str]:
    """Return the ids of others' replies that a run's steps or its ending repeat."""
    events = [event for call in run.ledger.of_kind("step") for event in (call.opened, call.closed) if event]
    ids = {id for body in (ending, *(event.body for event in events)) for id in record_copies.marks_of(body)}
    settled = [event for event in events if event.kind == "settled" and event.author != caller.user]
    ids |= {record_copies.replies_id(one.author) for one in settled if one.body["value"] or one.body["reason"]}
    return sorted(filter(record_copies.is_replies_id, ids))


def _is_of(run: StoredRun, record: Record) -> bool:
    is_named = record.metadata.get("run") == run.journal.name
    return record.kind == "episode" and (is_named or record.scope == run.journal.scope)


def erase(run: StoredRun) -> None:
    """A loaded run may name any record, and its own episode may have been given a new id."""
    id = run.episode
    for candidate in (id, stand_in(run.dataset, id)) if id else ():
        found = records.with_id(run.tx, run.dataset, records.UNRESTRICTED, candidate)
        if found and _is_of(run, found.record):
            derived.erase(run.tx, run.dataset, {found.seq, *links.family(run.tx, found)})
