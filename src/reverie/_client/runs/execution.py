"""One execution of a run's `with` block: takes the lease, replays the journaled calls, and journals the new ones."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

from reverie._client.runs import fingerprints, lease, sync_async
from reverie._client.runs.copies import Copies
from reverie._client.runs.replay import CallArguments, Invocation, Replay
from reverie._client.runs.state import State
from reverie._protocol.runs import Appended, Enter, Entry, RunSettings
from reverie._protocol.write import Note
from reverie._text.redaction import redact
from reverie._transport.handle import Handle
from reverie._types.run_events import Call, RunHistory
from reverie._types.state_deltas import Snapshot, apply_delta, diff
from reverie.errors import Conflict, NotFound, OutcomeUnknown, ReplayMismatch, StoreError

#: How long a new parallel call waits for the next journaled one. Journaled calls replay at once, so only the code
#: between them takes any time.
_REPLAY_SECONDS = 5.0
_POLL_SECONDS = 0.02


class BlockExit(BaseException):
    """Raised to leave a run's `with` block, past any `except Exception`. A pause leaves the parent runs' blocks too."""

    def __init__(self, execution: Execution, reason: str, *, is_pause: bool = False) -> None:
        super().__init__(reason)
        self.execution, self.is_pause = execution, is_pause


@dataclass(slots=True)
class RunningStep:
    execution: Execution
    key: str
    outer: RunningStep | None
    used_state: bool
    cost: float = 0.0
    halted: bool = False


#: The innermost step whose function the current thread or task is running.
current_step: ContextVar[RunningStep | None] = ContextVar("reverie_step", default=None)


class Execution:
    """One execution of a run, from entering its `with` block to exiting it. Creating one takes the run's lease."""

    def __init__(self, handle: Handle, settings: RunSettings, state: State, parent: Execution | None) -> None:
        self.handle, self.settings, self.state, self.parent = handle, settings, state, parent
        self.id = settings.id
        self._token = lease.new_token()
        request = settings.model_dump(include={"id", "dataset", "goal", "scope", "agent"})
        request |= {"parent": parent and parent.id, "state": state.snapshot(), "duration": settings.lease}
        self.copies: Copies = parent.copies if parent else Copies(handle)
        request["copies"] = self.copies.at_start(settings.goal, request["state"])
        request["replay_only"] = parent is not None and not parent.holds_lease
        try:
            entered = handle.send(Enter.of(**request, lease=self._token))
            if entered.leg is None and entered.holder and lease.is_orphaned(entered.holder):
                entered = handle.send(Enter.of(**request, lease=self._token, replacing=entered.holder))
        except (OutcomeUnknown, KeyboardInterrupt):  # The store may have granted the lease anyway.
            lease.abandoned.add(self._token)
            raise
        if entered.leg is None:
            raise Conflict(
                f"the run {self.id!r} is being driven elsewhere; it is free once that ends or its lease does"
            )
        #: `leg` numbers this agent's part of the run: it starts at 0, and each handoff adds one.
        self.leg, self.scope, self.status = entered.leg, entered.scope, entered.status
        self.session, self.history = entered.session, RunHistory(entered.events)
        self.copies.add_events(entered.events)
        #: After a handoff, parts of the state may be hidden from this agent, so its first checkpoint is not a delta.
        self._has_base = [e.kind for e in entered.events if e.kind in ("state", "handoff")][-1:] != ["handoff"]
        #: What the run's descendants have used, which counts towards its limits.
        self.steps_below, self.cost_below = entered.steps_below, entered.cost_below
        self.replay = Replay(self.id, self.history, self.leg)
        self.holds_lease: bool = entered.holder is not None
        #: Held during a write, so that the history gets events in the store's order. No event loop waits for it.
        self.lock = threading.RLock()
        position = entered.events[-1].position
        self._writer = lease.JournalWriter(handle, settings, self._token, position, lambda: self.holds_lease)
        #: The furthest point in `RunHistory.shared` that a replayed parallel step has reached.
        self._shared_reached = 0
        #: The credentials in steps' arguments and results, with their redaction markers.
        self.argument_secrets: dict[str, str] = {}
        self.result_secrets: dict[str, str] = {}
        self._condition = threading.Condition()
        self._running_steps = 0
        self.halted: BaseException | None = None
        self._renewal = lease.keep_renewing(self.renew, settings.lease) if self.holds_lease else threading.Event()

    @property
    def step(self) -> RunningStep | None:
        """Return the step of this run that the calling code is inside, or None."""
        step = current_step.get()
        while step and step.execution is not self:
            step = step.outer
        return step

    @property
    def lineage(self) -> list[Execution]:
        """Return the executions of this run and of its ancestors."""
        return [self, *(self.parent.lineage if self.parent else ())]

    @property
    def is_parallel(self) -> bool:
        return self.replay.is_parallel(self.step.key if self.step else None)

    @property
    def is_replay_only(self) -> bool:
        """Return whether new calls are ruled out, because the run has ended or its parent is still being replayed."""
        if self.status != "running":
            return True
        return self.parent is not None and (self.parent.is_replay_only or not self.parent.replay.caught_up)

    def halt(self, error: BaseException) -> NoReturn:
        """Raise `error` to end this execution. If the run's code catches it, every later call raises it again."""
        self.halted = self.halted or error
        if self.step:
            self.step.halted = True
        raise error

    @contextmanager
    def call(self, kind: str, name: str, arguments: object = None) -> Iterator[Invocation]:
        """Match a call to the journal and yield its `Invocation`. If it fails before being journaled, free its key."""
        if not isinstance(arguments, CallArguments):
            arguments = CallArguments(arguments, fingerprints.holds_credential(arguments))
        invocation = self._match(kind, name, arguments)
        try:
            yield invocation
        except Exception:
            with self._condition:
                if invocation.key not in self.history.calls:
                    self.replay.withdraw(invocation)
            raise

    @contextmanager
    def running_step(self) -> Iterator[None]:
        """Count a step as running while the context is open, so that `wait_for_steps` waits for it."""
        with self._condition:
            self._running_steps += 1
        try:
            yield
        finally:
            with self._condition:
                self._running_steps -= 1
                self._condition.notify_all()

    def wait_for_steps(self) -> None:
        """Wait for parallel steps to finish. Call this before releasing the lease, or their results are lost."""
        with self._condition:
            self._condition.wait_for(lambda: not self._running_steps)

    def wait_for_parallel_calls(self, invocation: Invocation) -> sync_async.Actions:
        """Delay a new call until journaled parallel calls are replayed, in case it is one with changed arguments."""
        replayed, waited = -1, 0.0
        while True:
            with self._condition:
                missing = self.replay.unreplayed_candidate(invocation)
            if missing is None:
                return
            if replayed != self.replay.replayed:
                replayed, waited = self.replay.replayed, 0.0
            if waited >= _REPLAY_SECONDS:
                self.halt(self.replay.unmatched(invocation, missing))
            yield _POLL_SECONDS
            waited += _POLL_SECONDS
            self._require_not_halted()

    def _require_not_halted(self) -> None:
        may_finish = self.step and self.holds_lease and not self.step.halted  # Otherwise it would have to be rerun.
        if self.halted and not may_finish:
            raise self.halted

    def _match(self, kind: str, name: str, arguments: CallArguments) -> Invocation:
        self._require_not_halted()
        with self._condition:
            try:
                invocation = self.replay.match(kind, name, arguments, self.step.key if self.step else None)
            except ReplayMismatch as mismatch:
                self.halt(mismatch)
            if invocation.earlier and kind == "step":  # Under the lock, so that no new step starts from a stale state.
                self.restore_state(invocation.earlier)
        if invocation.earlier is None:
            self.require_running()
        return invocation

    def require_running(self) -> None:
        """Raise `Conflict` if the run has finished, or exit the block if it is not running for another reason."""
        if self.status == "running":
            return
        if self.status in ("succeeded", "failed"):
            raise Conflict(f"the run {self.id!r} is finished, so nothing more can be done in it")
        self.halt(BlockExit(self, self.status))

    def restore_state(self, call: Call) -> None:
        """Set the state to what it was after the journaled `call`."""
        if call.checkpoint and not call.parallel:
            self.state.restore(self.history.checkpoints.after(call.checkpoint))
        elif call.closed:
            changes = call.closed.body.get("changes", {})
            if fields := call.closed.body.get("fields"):
                # Steps that share a field replay in any order, so the last one sets the field's final value.
                self._shared_reached = max(self._shared_reached, call.shared)
                is_last = not self.replay.expects_parallel_calls
                shared = self.history.shared.after(self._shared_reached if is_last else call.shared)
                changes = changes | {"set": {name: shared[name] for name in fields if name in shared}}
            if changes:
                self.state.restore(apply_delta(self.state.snapshot(), changes))

    def checkpoint(self, name: str | None, snapshot: Snapshot) -> list[Entry]:
        """Return journal entries that save the state `snapshot`, if it changed. Hold `lock` until they are written."""
        if not self._has_base:
            return [Entry(kind="state", body={"name": name, "state": snapshot})]
        changes = diff(self.history.checkpoints.latest, snapshot)
        return [Entry(kind="state", body={"name": name, "changes": changes})] if changes else []

    def journal(self, invocation: Invocation, note: Note | None = None, /, *before: Entry, **details: Any) -> Call:
        """Write a new call to the journal, after the `before` entries and a checkpoint. Store `note` too, if given."""
        body = {"name": invocation.name, "parallel": invocation.parallel, "within": invocation.within, "leg": self.leg}
        entry = Entry.of(kind=invocation.kind, key=invocation.key, body=body | details)
        with self.lock:
            self.require_running()
            checkpoint = self.checkpoint(invocation.name, self.state.snapshot())
            if not self.write(*before, *checkpoint, entry, note=note).events:  # The run has ended in the meantime.
                self.require_running()
            return self.history.calls[invocation.key]

    def journal_once(self, invocation: Invocation, note: Note | None = None, /, **details: Any) -> dict[str, Any]:
        """Journal `invocation` unless it is being replayed, and return the body of its journal entry."""
        if invocation.earlier:
            self.restore_state(invocation.earlier)
        sync_async.run_sync(self.wait_for_parallel_calls(invocation))
        return (invocation.earlier or self.journal(invocation, note, **details)).opened.body

    def confirm_lease(self) -> None:
        """Raise unless the run is still running and this process holds its lease. Call this before a side effect."""
        self.write()
        self.require_running()

    def renew(self) -> Appended:
        """Renew the lease. The response has the run's status and the store's time."""
        return self._writer.send((), None)

    def _mark_secrets(self, entry: Entry) -> Entry:
        """Return `entry` with a list of the credentials from steps that appear in it, for the store to redact."""
        known = dict(self.argument_secrets)
        if entry.kind == "step":
            secrets = redact.secrets_present(entry.body["args"], known | dict(self.result_secrets))
        else:
            secrets = redact.secrets_present([entry.body, self.history.goal], known)
        return entry.model_copy(update={"body": entry.body | {"secrets": secrets}}) if secrets else entry

    def write(self, *entries: Entry, note: Note | None = None) -> Appended:
        """Append `entries` to the journal. Halt if the store fails or the lease has been lost."""
        with self.lock:
            try:
                marked = tuple(self.copies.mark(self._mark_secrets(entry)) for entry in entries)
                appended = self._writer.send(marked, note)
            except StoreError as error:  # The journal may now lack what the code goes on to rely on.
                self.halt(error)
            except (Conflict, NotFound) as error:
                if note:  # The error may be about the note. An empty write shows whether the lease is lost.
                    self.write()
                    raise
                self.release()
                self.status = "interrupted"
                self.halt(error)
            steps, cost = self.history.steps, self.history.cost
            self.history.add(appended.events)
            self.copies.add_events(appended.events)
            self._has_base |= any(event.kind == "state" for event in appended.events)
            for ancestor in self.lineage[1:]:
                with ancestor.lock:
                    ancestor.steps_below += self.history.steps - steps
                    ancestor.cost_below += self.history.cost - cost
            self.status = appended.status
            return appended

    def stop(self, status: str, reason: str) -> None:
        """End the run with `status` and `reason`, unless it has ended already."""
        with self.lock:
            if self.status == "running":
                ending = Entry(kind="stop", body={"status": status, "reason": reason})
                self.write(*self.checkpoint(None, self.state.snapshot()), ending)

    def release(self) -> None:
        """Stop renewing the lease. If the store was not told of the release, let this process retake it at once."""
        if self.holds_lease and not self._writer.released:
            lease.abandoned.add(self._token)
        self.holds_lease = False
        self._renewal.set()
