"""Taking a run's lease, and writing to its journal for as long as that lease is held.

The one episode that a run leaves in long-term memory.

What the store adds to an entry that a run's process sends: the versions of its evidence, and its copies.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import takewhile
from typing import Any
from uuid import uuid4

from reverie._learning.episodes import episode_note
from reverie._protocol.base import Caller, within
from reverie._protocol.runs import Append, Appended, Copy, Enter, Entered, Entry
from reverie._protocol.write import Note
from reverie._runs import approvals, journal, report
from reverie._runs.journal import ENDINGS, StoredRun, find, named
from reverie._runtime import Runtime
from reverie._store import access, copies, journals, links, records, schema
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.run_privacy import view_of
from reverie._text import record_copies
from reverie._text.record_copies import FORGOTTEN, Marks, is_replies_id, without
from reverie._text.redaction import redact
from reverie._text.redaction.redact import redact_json
from reverie._transfer.merge import stand_in
from reverie._types.records import Record, Saved
from reverie._types.run_events import Ledger, is_well_formed
from reverie._types.runs import Event, RunStatus
from reverie._types.warnings import warn
from reverie._write import derived, remember
from reverie.errors import Conflict, InvalidInput, PermissionDenied, Refused


def completed(run: StoredRun, caller: Caller, kind: str, body: dict[str, Any], held: Sequence[Copy]) -> dict[str, Any]:
    """Return the body to store for an entry that holds these copies."""
    if kind == "approval":
        body = body | {"versions": approvals.versions(run.tx, caller.user, body["asked"].get("evidence", ()))}
    if not held:
        return body
    found = copies.existing(run.tx, run.dataset, [copy.record for copy in held if not is_replies_id(copy.record)])
    found |= {copy.record: None for copy in held if is_replies_id(copy.record)}
    marks: Marks = {}
    erased = {copy.record for copy in held if copy.is_certain and copy.record not in found}
    for copy in held:
        if copy.record in found or copy.record in erased:
            for id in derived.originals(run.tx, copy.record, found.get(copy.record)):
                marks[id] = sorted({*marks.get(id, ()), *copy.fragments})
    body = body | {"copies": marks} if marks else body
    return copies.flagged(kind, body, without(kind, body, erased, FORGOTTEN), "forgotten") if erased else body


def note(runtime: Runtime, caller: Caller, request: Append) -> Note:
    """Return the episode of a run that this request ends. Anyone may read it, so it has no record and no credential."""
    last = request.entries[-1]
    with runtime.store.read() as tx:
        exact = journal.find(tx, caller, request)
        run = journal.shown(exact, None)
        steps = report.steps(run)
        ending = completed(run, caller, last.kind, last.body, last.copies)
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


#: A run may wait for years, and its notes with it. They start to age when it ends.
_WHILE_UNFINISHED = timedelta(days=36_500)


def enter(runtime: Runtime, caller: Caller, request: Enter) -> Entered:
    with runtime.store.write() as tx:
        dataset = access.lock_for_writing(tx, caller, *access.for_writing(tx, caller, request.dataset))
        access.check(tx, caller, dataset, "read", "write")
        run = named(tx, dataset, request.id)
        is_new = run is None
        run = run or _start(tx, caller, dataset, request)
        if not within(run.journal.scope, caller.scope):
            raise PermissionDenied(f"the id {request.id!r} belongs to a run outside this view's scope; choose another")
        shown = journal.shown_to_driver(run, caller)
        events, ledger = shown.events(), shown.ledger
        _require_same(run, ledger, caller, request)
        if ledger.ending and ledger.ending.body.get("broken"):
            raise Conflict(f"the run {request.id!r} was stopped: {ledger.reason}. Start again under a new id")
        leg = _leg(ledger, caller, request)
        is_past = run.is_over or leg < len(ledger.handoffs)
        if not request.replay_only and (request.parent or not is_past):  # A parent goes on from a child's replay.
            journal.require_whole(request.id, events)
        if is_past:
            return _entered(run, None, leg, run.status if run.is_over else "handed_off", events)
        if request.replay_only:
            return _entered(run, None, leg, "interrupted" if run.status == "running" else run.status, events)
        if run.is_leased and run.journal.lease != request.replacing:
            return _entered(run, run.journal.lease, None, run.status, [])
        resumes = not is_new and run.journal.status != "handed_off"
        view = {"view": view_of(caller)} if view_of(caller) else {}
        events.append(run.append("enter", "", caller.user, {"resumes": resumes} | view))
        run.journal.status = "running"
        run.lease(request.lease, request.duration)
        run.save()
        return _entered(run, request.lease, leg, "running", events)


def _entered(run: StoredRun, holder: str | None, leg: int | None, status: RunStatus, events: list[Event]) -> Entered:
    below = [member.ledger for member in run.family() if member is not run]
    steps, cost = sum(ledger.steps for ledger in below), sum(ledger.cost for ledger in below)
    return Entered(holder, leg, run.journal.scope, status, events, run.session, steps, cost)


def _start(tx: Transaction, caller: Caller, dataset: DatasetRow, request: Enter) -> StoredRun:
    scope = caller.scope_for(request.scope)
    parent = named(tx, dataset, request.parent) if request.parent else None
    is_welcome = parent and parent.may_have(request.id, scope) and parent.status in ("running", "interrupted")
    if request.replay_only or (request.parent and not is_welcome):
        raise Conflict(f"the run {request.parent!r} is over or was forgotten, so it cannot start {request.id!r}")
    journal = journals.create(tx, dataset, "run", request.id, author=caller.user, scope=scope, parent=request.parent)
    run = StoredRun(tx, dataset, journal)
    start = {"goal": request.goal or request.id, "token": uuid4().hex, "agent": request.agent, "state": request.state}
    run.append("start", "", caller.user, completed(run, caller, "start", start, request.copies))
    return run


def _require_same(run: StoredRun, ledger: Ledger, caller: Caller, request: Enter) -> None:
    if request.goal not in (None, ledger.goal, run.ledger.goal):
        raise Conflict(f"the run {request.id!r} has the goal {ledger.goal!r:.200}; another goal needs another id")
    if request.scope and caller.scope_for(request.scope) != run.journal.scope:
        raise Conflict(f"the run {request.id!r} is in the scope {run.journal.scope!r}, and cannot be moved")
    if request.parent not in (None, run.journal.parent):
        raise Conflict(f"the id {request.id!r} belongs to a run that is not a child of {request.parent!r}")


def _leg(ledger: Ledger, caller: Caller, request: Enter) -> int:
    """The latest part of the run that was this agent's."""
    own = [leg for leg, agent in enumerate(ledger.agents) if agent == (request.agent or caller.user)]
    if not own and request.agent and ledger.handoffs:
        raise Conflict(f"the run {request.id!r} was handed to {ledger.agents[-1]!r}, not to {request.agent!r}")
    return max(own, default=0)


def append(runtime: Runtime, caller: Caller, request: Append) -> Appended:
    if request.note and not request.entries:
        raise InvalidInput("a note needs an entry to be written with")
    for number, entry in enumerate(request.entries, 1):
        has_record = request.note and number == len(request.entries)
        if not is_well_formed(entry.kind, entry.body | {"record": ""} if has_record else entry.body):
            raise InvalidInput(
                f"entry {number} is not a well-formed {entry.kind!r}, so the run could not be read again"
            )
    try:
        return _append(runtime, caller, request)
    except _Answered as answered:
        return answered.appended


class _Answered(Exception):
    """Rolls back a write that must add nothing: its run has ended, or it was made before."""

    def __init__(self, run: StoredRun, events: list[Event]) -> None:
        self.appended = Appended(events, run.status, run.tx.time)


def _append(runtime: Runtime, caller: Caller, request: Append) -> Appended:
    if request.entries and request.entries[-1].kind in ENDINGS:
        episode = note(runtime, caller, request)
        try:
            return _with_note(runtime, caller, request, episode)
        except Refused as refusal:
            warn(f"the run {request.id!r} left no episode: {refusal}")
    elif request.note:
        return _with_note(runtime, caller, request, request.note)
    with runtime.store.write() as tx:
        return _write(_held(tx, caller, request), caller, request, None)


def _held(tx: Transaction, caller: Caller, request: Append) -> StoredRun:
    """A lease that has run out still holds until someone else takes the run."""
    run = find(tx, caller, request, "write")
    if made := _already_made(run, request):
        raise _Answered(run, made)
    if run.journal.lease != request.lease:
        raise Conflict(f"this process no longer holds the run {request.id!r}: its lease ran out and was taken")
    return run


def _already_made(run: StoredRun, request: Append) -> list[Event]:
    """Return the events of an earlier try of this write. Up to the next "enter", only the lease's holder writes."""
    if request.since is None or not request.entries:
        return []
    visit = takewhile(lambda event: event.kind != "enter", run.events(schema.entries.c.position > request.since))
    sent = {(entry.kind, entry.key) for entry in request.entries}
    return [event for event in visit if (event.kind, event.key) in sent]


def _with_note(runtime: Runtime, caller: Caller, request: Append, note: Note) -> Appended:
    written: list[Appended] = []

    @contextmanager
    def journaled(tx: Transaction, saved: Mapping[int, Saved]) -> Iterator[None]:
        run = _held(tx, caller, request)
        if run.journal.status != "running":
            raise _Answered(run, [])
        yield
        written.append(_write(run, caller, request, saved[0].id))

    writer = caller.model_copy(update={"session_idle": _WHILE_UNFINISHED})
    remember.write(runtime, writer, [note], around=journaled)
    return written[-1]


def _write(run: StoredRun, caller: Caller, request: Append, record: str | None) -> Appended:
    # A step that was under way when the run ended still has its result kept, but nothing new begins.
    taken = [entry for entry in request.entries if run.journal.status == "running" or entry.kind in ("ended", "left")]
    run.lease(request.lease, request.duration)
    events = []
    for entry in taken:
        body = entry.body | {"record": record} if record and entry is taken[-1] else entry.body
        body = _redacted(run, body) if entry.kind == "step" else body
        body = completed(run, caller, entry.kind, body, entry.copies)
        events.append(run.append(entry.kind, entry.key, caller.user, body))
        _follow(run, caller, entry)
    run.save()
    return Appended(events, run.status, run.tx.time)


def _redacted(run: StoredRun, step: dict[str, Any]) -> dict[str, Any]:
    """Return a step's entry with its arguments under the dataset's policy. A replay compares only their digest."""
    step = dict(step)
    secrets = step.pop("secrets", {})
    if access.get_policy(run.tx, run.dataset).redact:
        step["args"] = redact_json(redact.without(step["args"], secrets))[0]
    return step


def _follow(run: StoredRun, caller: Caller, entry: Entry) -> None:
    """Bring the run's status and lease into line with an entry."""
    journal = run.journal
    if entry.kind in ENDINGS:
        journal.status = entry.body["status"]
        run.let_sessions_lapse(caller.session_idle)
    elif entry.kind == "handoff":
        journal.status = "handed_off"
        run.release()
    elif entry.kind == "left":
        run.release()
        if journal.status == "running":
            journal.status = entry.body["status"]
            if journal.status in ("waiting", "open") and report.awaited_by(run):
                journal.status = "waiting"
            elif journal.status == "waiting":  # The reply came before the block was left.
                journal.status = "ready"
