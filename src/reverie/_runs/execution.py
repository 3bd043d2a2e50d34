"""The store's handlers for a process that executes a run: taking the lease, appending entries, saving the episode."""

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
from reverie._runs.journal import ENDINGS, StoredRun
from reverie._runtime import Runtime
from reverie._store import access, copies, journals, runs, schema
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.run_privacy import view_of
from reverie._text.record_copies import COPY_OF, FORGOTTEN, Marks, is_replies_id, marks_of, replace_copies, replies_id
from reverie._text.redaction.redact import redact_json, replace_secrets
from reverie._types.records import Saved
from reverie._types.run_events import RunHistory, is_well_formed
from reverie._types.runs import Event, RunStatus
from reverie._types.warnings import warn
from reverie._write import derived, remember
from reverie.errors import Conflict, InvalidInput, PermissionDenied, Refused

#: A run may wait for years, so its session's notes only start to age when it ends.
_UNFINISHED_SESSION_IDLE = timedelta(days=36_500)


def enter(runtime: Runtime, caller: Caller, request: Enter) -> Entered:
    """Start or resume a run, take its lease, and return its journal.

    No lease is taken if the run has ended or was handed off, if another process holds the lease, or for `replay_only`.
    """
    with runtime.store.write() as tx:
        dataset = access.lock_for_writing(tx, caller, *access.write_target(tx, caller, request.dataset))
        access.check_rights(tx, caller, dataset, "read", "write")
        run = journal.by_id(tx, dataset, request.id)
        is_new = run is None
        run = run or _start(tx, caller, dataset, request)
        if not within(run.journal.scope, caller.scope):
            raise PermissionDenied(f"the id {request.id!r} belongs to a run outside this view's scope; choose another")
        shown = journal.redacted_for_resume(run, caller)
        events, history = shown.events(), shown.history
        _require_same_run(run, history, caller, request)
        if history.ending and history.ending.body.get("broken"):
            raise Conflict(f"the run {request.id!r} was stopped: {history.reason}. Start again under a new id")
        leg = _agent_leg(history, caller, request)
        is_past = run.is_over or leg < len(history.handoffs)
        if not request.replay_only and (request.parent or not is_past):  # A parent acts on its child's replay.
            journal.require_replayable(request.id, events)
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
    """Build the response to `Enter`, with the steps and cost that the run's descendants have used."""
    descendants = [member.history for member in run.with_descendants() if member is not run]
    steps = sum(history.steps for history in descendants)
    cost = sum((history.cost for history in descendants), 0.0)
    return Entered(holder, leg, run.journal.scope, status, events, run.session, steps, cost)


def _start(tx: Transaction, caller: Caller, dataset: DatasetRow, request: Enter) -> StoredRun:
    """Create the journal of a new run. A child run needs a parent that has not ended."""
    scope = caller.scope_for(request.scope)
    parent = journal.by_id(tx, dataset, request.parent) if request.parent else None
    parent_accepts = parent and parent.can_have_child(request.id, scope) and parent.status in ("running", "interrupted")
    if request.replay_only or (request.parent and not parent_accepts):
        raise Conflict(f"the run {request.parent!r} is over or was forgotten, so it cannot start {request.id!r}")
    row = journals.create(tx, dataset, "run", request.id, author=caller.user, scope=scope, parent=request.parent)
    run = StoredRun(tx, dataset, row)
    start = {"goal": request.goal or request.id, "token": uuid4().hex, "agent": request.agent, "state": request.state}
    run.append("start", "", caller.user, _complete_body(run, caller, "start", start, request.copies))
    return run


def _require_same_run(run: StoredRun, history: RunHistory, caller: Caller, request: Enter) -> None:
    """Raise `Conflict` if `request` gives another goal, scope or parent than the stored run has."""
    if request.goal not in (None, history.goal, run.history.goal):
        raise Conflict(f"the run {request.id!r} has the goal {history.goal!r:.200}; another goal needs another id")
    if request.scope and caller.scope_for(request.scope) != run.journal.scope:
        raise Conflict(f"the run {request.id!r} is in the scope {run.journal.scope!r}, and cannot be moved")
    if request.parent not in (None, run.journal.parent):
        raise Conflict(f"the id {request.id!r} belongs to a run that is not a child of {request.parent!r}")


def _agent_leg(history: RunHistory, caller: Caller, request: Enter) -> int:
    """Return the number of the requesting agent's latest part of the run. Parts count from 0, one more per handoff."""
    own = [leg for leg, agent in enumerate(history.agents) if agent == (request.agent or caller.user)]
    if not own and request.agent and history.handoffs:
        raise Conflict(f"the run {request.id!r} was handed to {history.agents[-1]!r}, not to {request.agent!r}")
    return max(own, default=0)


def append(runtime: Runtime, caller: Caller, request: Append) -> Appended:
    """Renew the lease and add the request's entries to the journal. A retried request adds nothing twice."""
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
    except _NothingToAppend as skipped:
        return skipped.appended


class _NothingToAppend(Exception):
    """Raised to roll back a journal write that is a retry of a stored one, or that arrives after the run has ended."""

    def __init__(self, run: StoredRun, events: list[Event]) -> None:
        self.appended = Appended(events, run.status, run.tx.time)


def _append(runtime: Runtime, caller: Caller, request: Append) -> Appended:
    """Append the request's journal entries. Also store the run's episode if they end the run, or else any note."""
    if request.entries and request.entries[-1].kind in ENDINGS:
        episode = _episode_note(runtime, caller, request)
        try:
            return _append_with_note(runtime, caller, request, episode)
        except Refused as refusal:
            warn(f"the run {request.id!r} left no episode: {refusal}")
    elif request.note:
        return _append_with_note(runtime, caller, request, request.note)
    with runtime.store.write() as tx:
        return _append_entries(_leased_run(tx, caller, request), caller, request, None)


def _leased_run(tx: Transaction, caller: Caller, request: Append) -> StoredRun:
    """Return the run, or raise `Conflict` if `request` has lost its lease. An expired lease is valid until taken."""
    run = journal.find(tx, caller, request, "write")
    if stored := _already_appended(run, request):
        raise _NothingToAppend(run, stored)
    if run.journal.lease != request.lease:
        raise Conflict(f"this process no longer holds the run {request.id!r}: its lease ran out and was taken")
    return run


def _already_appended(run: StoredRun, request: Append) -> list[Event]:
    """Return the events that an earlier attempt at `request` stored.

    Matching by kind and key is enough, because only the lease's holder writes until the next "enter" event.
    """
    if request.since is None or not request.entries:
        return []
    later = run.events(schema.entries.c.position > request.since)
    same_execution = takewhile(lambda event: event.kind != "enter", later)
    sent = {(entry.kind, entry.key) for entry in request.entries}
    return [event for event in same_execution if (event.kind, event.key) in sent]


def _append_with_note(runtime: Runtime, caller: Caller, request: Append, note: Note) -> Appended:
    """Store `note` as a record and append the request's entries, in one transaction."""
    written: list[Appended] = []

    @contextmanager
    def journaled(tx: Transaction, saved: Mapping[int, Saved]) -> Iterator[None]:
        run = _leased_run(tx, caller, request)
        if run.journal.status != "running":
            raise _NothingToAppend(run, [])
        yield
        written.append(_append_entries(run, caller, request, saved[0].id))

    writer = caller.model_copy(update={"session_idle": _UNFINISHED_SESSION_IDLE})
    remember.write(runtime, writer, [note], around=journaled)
    return written[-1]


def _append_entries(run: StoredRun, caller: Caller, request: Append, record: str | None) -> Appended:
    """Append the request's entries to the journal, adding the record id `record`, if given, to the last entry."""
    # Once the run has ended, a step that was already running may store its result, but no call may begin.
    is_running = run.journal.status == "running"
    accepted = [entry for entry in request.entries if is_running or entry.kind in ("ended", "left")]
    run.lease(request.lease, request.duration)
    events = []
    for entry in accepted:
        body = entry.body | {"record": record} if record and entry is accepted[-1] else entry.body
        body = _redact_arguments(run, body) if entry.kind == "step" else body
        body = _complete_body(run, caller, entry.kind, body, entry.copies)
        events.append(run.append(entry.kind, entry.key, caller.user, body))
        _update_status(run, caller, entry)
    run.save()
    return Appended(events, run.status, run.tx.time)


def _redact_arguments(run: StoredRun, step: dict[str, Any]) -> dict[str, Any]:
    """Return the journal entry `step` with credentials in its arguments redacted, if the dataset's policy says so."""
    step = dict(step)
    secrets = step.pop("secrets", {})
    if access.get_policy(run.tx, run.dataset).redact:
        step["args"] = redact_json(replace_secrets(step["args"], secrets))[0]
    return step


def _update_status(run: StoredRun, caller: Caller, entry: Entry) -> None:
    """Update the run's status and lease for a newly appended `entry`."""
    row = run.journal
    if entry.kind in ENDINGS:
        row.status = entry.body["status"]
        runs.start_session_expiry(run.tx, run.session, caller.session_idle)
    elif entry.kind == "handoff":
        row.status = "handed_off"
        run.release()
    elif entry.kind == "left":
        run.release()
        if row.status == "running":
            row.status = entry.body["status"]
            if row.status in ("waiting", "open") and report.waiting_calls(run):
                row.status = "waiting"
            elif row.status == "waiting":  # The reply arrived before the block exited.
                row.status = "ready"


def _complete_body(
    run: StoredRun, caller: Caller, kind: str, body: dict[str, Any], copied: Sequence[Copy]
) -> dict[str, Any]:
    """Return a journal entry's `body`, adding the ids of the records that it quotes and any evidence's versions.

    Text quoted from a record that has since been erased is replaced by a marker.
    """
    if kind == "approval":
        body = body | {"versions": approvals.versions(run.tx, caller.user, body["asked"].get("evidence", ()))}
    if not copied:
        return body
    found = copies.not_erased(run.tx, run.dataset, [copy.record for copy in copied if not is_replies_id(copy.record)])
    found |= {copy.record: None for copy in copied if is_replies_id(copy.record)}
    marks: Marks = {}
    erased = {copy.record for copy in copied if copy.is_certain and copy.record not in found}
    for copy in copied:
        if copy.record in found or copy.record in erased:
            for id in derived.originals(run.tx, copy.record, found.get(copy.record)):
                marks[id] = sorted({*marks.get(id, ()), *copy.fragments})
    body = body | {"copies": marks} if marks else body
    if not erased:
        return body
    return copies.flag_if_broken(kind, body, replace_copies(kind, body, erased, FORGOTTEN), "forgotten")


def _episode_note(runtime: Runtime, caller: Caller, request: Append) -> Note:
    """Build the episode that summarises a finished run. It is shared, so it omits private records and credentials."""
    last = request.entries[-1]
    with runtime.store.read() as tx:
        unredacted = journal.find(tx, caller, request)
        run = journal.redacted_for(unredacted, None)
        steps = report.steps(run)
        ending = _complete_body(run, caller, last.kind, last.body, last.copies)
        replies = _quoted_replies(unredacted, ending, caller)
        ending = run.reader.body(0, last.kind, caller.user, ending)
    episode = episode_note(
        run.history.goal,
        [{"tool": step.name, "args": step.args, "result": step.error or step.result, "ok": step.ok} for step in steps],
        success=ending["status"] == "succeeded",
        outcome=ending.get("outcome") or ending.get("reason"),
        run=request.id,
        followed=report.followed_procedures(run.history, ending),
        scope=run.journal.scope,
        dataset=request.dataset,
    )
    copied = {COPY_OF: replies} if replies else {}
    return episode.model_copy(update={"metadata": (episode.metadata or {}) | copied})


def _quoted_replies(run: StoredRun, ending: dict[str, Any], caller: Caller) -> list[str]:
    """Return the ids of other users' replies that the run's steps or its `ending` quote."""
    events = [event for call in run.history.of_kind("step") for event in (call.opened, call.closed) if event]
    ids = {id for body in (ending, *(event.body for event in events)) for id in marks_of(body)}
    settled = [event for event in events if event.kind == "settled" and event.author != caller.user]
    ids |= {replies_id(one.author) for one in settled if one.body["value"] or one.body["reason"]}
    return sorted(filter(is_replies_id, ids))
