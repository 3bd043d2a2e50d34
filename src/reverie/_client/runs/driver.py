"""One visit to a run: taking it, and writing to its journal.

When a run has gone on for too long. Limits are checked before each step that is really carried out.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

from reverie._client.runs import fingerprints, lease, sync_async
from reverie._client.runs.copies import Copies
from reverie._client.runs.lease import Delivery
from reverie._client.runs.replay import Claim, Compared, Replay
from reverie._client.runs.state import State
from reverie._protocol.runs import Appended, Enter, Entry, RunSettings
from reverie._protocol.write import Note
from reverie._text.redaction import redact
from reverie._transport.handle import Handle
from reverie._types import state_deltas
from reverie._types.run_events import Call, Ledger
from reverie._types.state_deltas import Snapshot
from reverie.errors import Conflict, NotFound, OutcomeUnknown, ReplayMismatch, StoreError

#: How long a new parallel call waits for the next journaled one. Those are replayed at once, so only the code between
#: them takes any time.
_REPLAY_SECONDS = 5.0
_POLL_SECONDS = 0.02


class Leave(BaseException):
    """Leaves a run's block, past any `except Exception`. A pause leaves the blocks of the run's ancestors too."""

    def __init__(self, driver: Driver, reason: str, *, is_pause: bool = False) -> None:
        super().__init__(reason)
        self.driver, self.is_pause = driver, is_pause


@dataclass(slots=True)
class Working:
    """A step whose function is running."""

    driver: Driver
    key: str
    outer: Working | None
    cost: float = 0.0
    reached_state: bool = False
    halted: bool = False


@dataclass(slots=True)
class Used:
    """What a run's descendants have used of its limits."""

    steps: int
    cost: float


working: ContextVar[Working | None] = ContextVar("reverie_step", default=None)


class Driver:
    def __init__(self, handle: Handle, settings: RunSettings, state: State, parent: Driver | None) -> None:
        self.handle, self.settings, self.state, self.parent = handle, settings, state, parent
        self.id = settings.id
        self._token = lease.new_token()
        asked = settings.model_dump(include={"id", "dataset", "goal", "scope", "agent"})
        asked |= {"parent": parent and parent.id, "state": state.snapshot(), "duration": settings.lease}
        self.copies: Copies = parent.copies if parent else Copies(handle)
        asked["copies"] = self.copies.at_start(settings.goal, asked["state"])
        asked["replay_only"] = parent is not None and not parent.holds_lease
        try:
            entered = handle.send(Enter.of(**asked, lease=self._token))
            if entered.leg is None and entered.holder and lease.is_orphaned(entered.holder):
                entered = handle.send(Enter.of(**asked, lease=self._token, replacing=entered.holder))
        except (OutcomeUnknown, KeyboardInterrupt):  # The lease may have been taken all the same.
            lease.abandon(self._token)
            raise
        if entered.leg is None:
            raise Conflict(
                f"the run {self.id!r} is being driven elsewhere; it is free once that ends or its lease does"
            )
        self.leg, self.scope, self.status = entered.leg, entered.scope, entered.status
        self.session, self.ledger = entered.session, Ledger(entered.events)
        self.copies.learn(entered.events)
        #: An agent may be shown less of the state than its sender had, so its first checkpoint must need no base.
        self._has_base = [e.kind for e in entered.events if e.kind in ("state", "handoff")][-1:] != ["handoff"]
        self.below = Used(entered.steps_below, entered.cost_below)
        self.replay = Replay(self.id, self.ledger, self.leg)
        self.holds_lease: bool = entered.holder is not None
        #: Held for a write, so that the ledger takes events in the store's order. An event loop never waits for it.
        self.lock = threading.RLock()
        self._delivery = Delivery(handle, settings, self._token, entered.events[-1].position, lambda: self.holds_lease)
        #: How far into `Ledger.shared` the parallel steps that were replayed have come.
        self._shared_reached = 0
        #: The credentials that steps were given, and that they returned, with their markers.
        self.argument_secrets: dict[str, str] = {}
        self.result_secrets: dict[str, str] = {}
        self._quiet = threading.Condition()
        self._under_way = 0
        self.halted: BaseException | None = None
        self._renewal = lease.keep_renewing(self.renew, settings.lease) if self.holds_lease else threading.Event()

    @property
    def step(self) -> Working | None:
        """The step of this run that the caller is within."""
        step = working.get()
        while step and step.driver is not self:
            step = step.outer
        return step

    @property
    def lineage(self) -> list[Driver]:
        """This run and its ancestors."""
        return [self, *(self.parent.lineage if self.parent else ())]

    @property
    def is_parallel(self) -> bool:
        return self.replay.is_parallel(self.step.key if self.step else None)

    @property
    def is_history(self) -> bool:
        """Whether the run is over or its parent has gone on from it, so that it must replay exactly as it went."""
        parent = self.parent
        return self.status != "running" or (parent is not None and (parent.is_history or not parent.replay.caught_up))

    def halt(self, error: BaseException) -> NoReturn:
        """Raise what ends this visit. If the code catches it, every later call raises it again."""
        self.halted = self.halted or error
        if self.step:
            self.step.halted = True
        raise error

    @contextmanager
    def call(self, kind: str, name: str, arguments: object = None) -> Iterator[Claim]:
        if not isinstance(arguments, Compared):
            arguments = Compared(arguments, fingerprints.holds_credential(arguments))
        claim = self._claim(kind, name, arguments)
        try:
            yield claim
        except Exception:
            with self._quiet:
                if claim.key not in self.ledger.calls:
                    self.replay.withdraw(claim)
            raise

    @contextmanager
    def under_way(self) -> Iterator[None]:
        with self._quiet:
            self._under_way += 1
        try:
            yield
        finally:
            with self._quiet:
                self._under_way -= 1
                self._quiet.notify_all()

    def wait_for_steps(self) -> None:
        """Come before giving up the lease, or the results of parallel steps would be lost with it."""
        with self._quiet:
            self._quiet.wait_for(lambda: not self._under_way)

    def await_parallel_calls(self, claim: Claim) -> sync_async.Plan:
        """Hold a new call back until it cannot be a journaled parallel call with other arguments."""
        replayed, waited = -1, 0.0
        while True:
            with self._quiet:
                missing = self.replay.missing(claim)
            if missing is None:
                return
            if replayed != self.replay.replayed:
                replayed, waited = self.replay.replayed, 0.0
            if waited >= _REPLAY_SECONDS:
                self.halt(self.replay.unmatched(claim, missing))
            yield _POLL_SECONDS
            waited += _POLL_SECONDS
            self._require_not_halted()

    def _require_not_halted(self) -> None:
        may_finish = self.step and self.holds_lease and not self.step.halted  # Or it would have to be run again.
        if self.halted and not may_finish:
            raise self.halted

    def _claim(self, kind: str, name: str, arguments: Compared) -> Claim:
        self._require_not_halted()
        with self._quiet:
            try:
                claim = self.replay.claim(kind, name, arguments, self.step.key if self.step else None)
            except ReplayMismatch as mismatch:
                self.halt(mismatch)
            if claim.earlier and kind == "step":  # Under the lock, so that no new step starts from a stale state.
                self.recover(claim.earlier)
        if claim.earlier is None:
            self.require_running()
        return claim

    def require_running(self) -> None:
        if self.status == "running":
            return
        if self.status in ("succeeded", "failed"):
            raise Conflict(f"the run {self.id!r} is finished, so nothing more can be done in it")
        self.halt(Leave(self, self.status))

    def recover(self, call: Call) -> None:
        """Bring the state to where it was at a journaled call."""
        if call.checkpoint and not call.parallel:
            self.state.restore(self.ledger.checkpoints.after(call.checkpoint))
        elif call.closed:
            changes = call.closed.body.get("changes", {})
            if fields := call.closed.body.get("fields"):
                # Steps that share a field replay in any order, so the last brings it to where they all left it.
                self._shared_reached = max(self._shared_reached, call.shared)
                is_last = not self.replay.expects_parallel_calls
                shared = self.ledger.shared.after(self._shared_reached if is_last else call.shared)
                changes = changes | {"set": {name: shared[name] for name in fields if name in shared}}
            self.state.apply(changes)

    def checkpoint(self, name: str | None, snapshot: Snapshot) -> list[Entry]:
        """Return the entry that saves a changed state. Hold the lock from here until it is written."""
        if not self._has_base:
            return [Entry(kind="state", body={"name": name, "state": snapshot})]
        changes = state_deltas.between(self.ledger.checkpoints.latest, snapshot)
        return [Entry(kind="state", body={"name": name, "changes": changes})] if changes else []

    def journal(self, claim: Claim, note: Note | None = None, /, *before: Entry, **details: Any) -> Call:
        """Write a call down, with the state as it is now, and with a note if it has one."""
        entry = Entry.of(kind=claim.kind, key=claim.key, body=claim.body(**details))
        with self.lock:
            self.require_running()
            if not self.write(*before, *self.checkpoint(claim.name, self.state.snapshot()), entry, note=note).events:
                self.require_running()
            return self.ledger.calls[claim.key]

    def once(self, claim: Claim, note: Note | None = None, /, **details: Any) -> dict[str, Any]:
        """What the journal has of a call, which is first written there if it is new."""
        if claim.earlier:
            self.recover(claim.earlier)
        sync_async.follow(self.await_parallel_calls(claim))
        return (claim.earlier or self.journal(claim, note, **details)).opened.body

    def confirm(self) -> None:
        """Make sure, before an effect outside the journal, that the run is still this process's to go on with."""
        self.write()
        self.require_running()

    def renew(self) -> Appended:
        return self._send((), None)

    def _send(self, entries: tuple[Entry, ...], note: Note | None) -> Appended:
        return self._delivery.send(self.copies.marked(map(self._marked, entries)), note)

    def _marked(self, entry: Entry) -> Entry:
        """Name the credentials that an entry repeats. The store has only redacted arguments, so it cannot tell."""
        known = dict(self.argument_secrets)
        if entry.kind == "step":
            secrets = redact.echoed(entry.body["args"], known | dict(self.result_secrets))
        else:
            secrets = redact.echoed([entry.body, self.ledger.goal], known)
        return entry.model_copy(update={"body": entry.body | {"secrets": secrets}}) if secrets else entry

    def write(self, *entries: Entry, note: Note | None = None) -> Appended:
        with self.lock:
            try:
                appended = self._send(entries, note)
            except StoreError as error:  # The journal may now lack what the code goes on to rely on.
                self.halt(error)
            except (Conflict, NotFound) as loss:
                if note:  # It may be only the note that does not fit, and the lease still held.
                    self.write()
                    raise
                self.release()
                self.status = "interrupted"
                self.halt(loss)
            steps, cost = self.ledger.steps, self.ledger.cost
            self.ledger.add(appended.events)
            self.copies.learn(appended.events)
            self._has_base |= any(event.kind == "state" for event in appended.events)
            for ancestor in self.lineage[1:]:
                with ancestor.lock:
                    ancestor.below.steps += self.ledger.steps - steps
                    ancestor.below.cost += self.ledger.cost - cost
            self.status = appended.status
            return appended

    def stop(self, status: str, reason: str) -> None:
        with self.lock:
            if self.status == "running":
                ending = Entry(kind="stop", body={"status": status, "reason": reason})
                self.write(*self.checkpoint(None, self.state.snapshot()), ending)

    def release(self) -> None:
        if self.holds_lease and not self._delivery.handed_back:
            lease.abandon(self._token)
        self.holds_lease = False
        self._renewal.set()


def enforce(driver: Driver, claim: Claim, objects: dict[str, str]) -> None:
    """Stop the run if this step would pass a limit. An ancestor's limit stops every run from here up to that one."""
    lineage = driver.lineage
    for depth, limited in reversed(list(enumerate(lineage))):
        if reason := _used_up(limited, claim):
            for below in lineage[:depth]:
                below.stop("stopped", f"the run {limited.id!r} was stopped: {reason}")
            limited.stop("stopped", reason)
            return
    if (most := driver.settings.max_repeats) and _is_repeating(driver, claim, objects, most):
        times = f"{most:,} times" if most > 1 else "once"
        repeat = f"the step {claim.name!r} ran {times} with these arguments and the same result"
        driver.stop("stopped", f"it is repeating itself: {repeat}")


def _used_up(driver: Driver, claim: Claim) -> str | None:
    settings, ledger = driver.settings, driver.ledger
    if settings.max_steps and not claim.earlier and ledger.steps + driver.below.steps >= settings.max_steps:
        return f"it reached its limit of {settings.max_steps:,} steps"
    if settings.max_cost is not None and (cost := ledger.cost + driver.below.cost) and cost >= settings.max_cost:
        return f"its cost of {cost:g} reached the limit of {settings.max_cost:g}"
    if settings.max_time and ledger.seconds_at(driver.renew().now) >= settings.max_time.total_seconds():
        return f"it reached its time limit of {settings.max_time.total_seconds():g} seconds"
    return None


def _is_repeating(driver: Driver, claim: Claim, objects: dict[str, str], most: int) -> bool:
    """Other steps may lie between the repeats, as they do when an agent goes round in a circle."""
    occurrence = int(claim.key.rpartition("-")[2])
    if occurrence <= most:
        return False
    calls = [driver.ledger.calls.get(f"{claim.identity}-{number}") for number in range(occurrence - most, occurrence)]
    steady = objects.keys() - driver.ledger.mutated.keys()
    given = [(call, call.first.body.get("objects", objects)) for call in calls if call]
    alike = [call for call, digests in given if all(digests.get(label) == objects[label] for label in steady)]
    outcomes = [(call.closed.body["value"], call.closed.body["reason"]) for call in alike if call.closed]
    return len(outcomes) == most and all(outcome == outcomes[0] for outcome in outcomes)
