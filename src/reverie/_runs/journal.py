"""A run's rows: finding them for a caller, and reading them as events.

A run as one reader is shown it, and whether they can go on from what they are shown.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, cast

from reverie._protocol.base import Caller, within
from reverie._protocol.runs import OfRun
from reverie._store import access, journal_queries, journals, runs, schema
from reverie._store.backend import DatasetRow, Test, Transaction, instant
from reverie._store.journals import Journal
from reverie._store.run_privacy import RunReader, view_of, without_view
from reverie._text import record_copies
from reverie._text.redaction import redact
from reverie._types.records import Right
from reverie._types.run_events import Ledger, is_well_formed
from reverie._types.runs import Event, RunStatus
from reverie._types.state_deltas import History
from reverie._types.warnings import warn
from reverie.errors import Conflict, NotFound, PermissionDenied

ENDINGS = ("finish", "stop")
_IS_STATE = schema.entries.c.kind == "state"


@dataclass
class StoredRun:
    tx: Transaction
    dataset: DatasetRow
    journal: Journal

    def events(self, test: Test | None = None) -> list[Event]:
        events = list(map(_event, journals.read_entries(self.tx, self.journal, test)))
        if malformed := next((event for event in events if not is_well_formed(event.kind, event.body)), None):
            raise self._damaged(f"its entry {malformed.position} is malformed")
        return events

    def _damaged(self, fault: str) -> Conflict:
        return Conflict(f"the run {self.journal.name!r} cannot be read: {fault}. Forget it, or load a sound copy anew")

    def checkpoints(self, last: int | None = None) -> list[Event]:
        """Return the run's checkpoints, or the `last` few, each with its whole state."""
        events, history = self.events(_IS_STATE), History(self.ledger.start["state"])
        for event in events:
            history.add(event.body)
        return [
            replace(event, body={"name": event.body["name"], "state": deepcopy(history.after(count))})
            for count, event in list(enumerate(events, 1))[-last if last else 0 :]
        ]

    def prune(self, keep: int) -> int:
        """Erase all but the last checkpoints. The first that stays is written again, whole, since it has no base."""
        found = journals.read_entries(self.tx, self.journal, _IS_STATE)
        if (count := len(found) - keep) <= 0:
            return 0
        history, first = History(self.ledger.start["state"]), found[count]
        folded = self.events(_IS_STATE & (schema.entries.c.position <= first.position))
        for event in folded:
            history.add(event.body)
        body = {"name": first.body["name"], "state": history.latest}
        body |= record_copies.inherited(history.latest, [event.body for event in folded])
        secrets = {text: marker for event in folded for text, marker in event.body.get("secrets", {}).items()}
        if secrets := redact.echoed(body, secrets):
            body["secrets"] = secrets
        journals.remove_entries(self.tx, self.journal, _IS_STATE & (schema.entries.c.position <= first.position))
        journal_queries.restore(self.tx, self.journal, [replace(first, body=body)])
        return count

    @cached_property
    def ledger(self) -> Ledger:
        """It leaves out the checkpoints, which only a replay needs."""
        ledger = Ledger(self.events(~_IS_STATE))
        if not ledger.start:
            raise self._damaged("it has no start")
        return ledger

    @property
    def session(self) -> str:
        return runs.session_name(self.dataset, self.journal)

    @property
    def episode(self) -> str | None:
        """Read without the ledger, so that a damaged run can be forgotten."""
        endings = journals.read_entries(self.tx, self.journal, schema.entries.c.kind.in_(ENDINGS))
        ids = (ending.body.get("record") for ending in endings if isinstance(ending.body, dict))
        return next((id for id in ids if isinstance(id, str)), None)

    def append(self, kind: str, key: str, author: str, body: dict[str, Any]) -> Event:
        event = _event(journals.append_entry(self.tx, self.journal, kind, key, author, body))
        if "ledger" in vars(self):
            self.ledger.add([event])
        return event

    @property
    def is_leased(self) -> bool:
        return self.journal.lease is not None and (self.journal.lease_until or 0) > self.tx.now

    @property
    def status(self) -> RunStatus:
        is_dead = self.journal.status == "running" and not self.is_leased
        return "interrupted" if is_dead else cast(RunStatus, self.journal.status)

    @property
    def is_over(self) -> bool:
        """The status counts too, because the entry that ended a run goes if its author is forgotten."""
        return self.journal.status in ("succeeded", "stopped", "cancelled") or self.ledger.ending is not None

    def lease(self, token: str, duration: timedelta) -> None:
        self.journal.lease, self.journal.lease_until = token, self.tx.now + duration // timedelta(microseconds=1)

    def release(self) -> None:
        self.journal.lease = self.journal.lease_until = None

    def save(self) -> None:
        journals.save(self.tx, self.journal)

    def children(self) -> list["StoredRun"]:
        claiming = _matching(self.tx, self.dataset, schema.journals.c.parent == self.journal.name)
        return [run for run in claiming if self.may_have(run.journal.name, run.journal.scope)]

    def may_have(self, child: str, scope: str) -> bool:
        """A loaded run may name any parent, even itself or one in another scope."""
        return child.startswith(f"{self.journal.name}/") and scope == self.journal.scope

    def parent(self) -> "StoredRun | None":
        found = named(self.tx, self.dataset, self.journal.parent) if self.journal.parent else None
        return found if found and found.may_have(self.journal.name, self.journal.scope) else None

    def family(self) -> Iterator["StoredRun"]:
        """This run and all that descend from it."""
        yield self
        for child in self.children():
            yield from child.family()

    def lineage(self) -> Iterator["StoredRun"]:
        """This run and its ancestors."""
        yield self
        if parent := self.parent():
            yield from parent.lineage()

    def let_sessions_lapse(self, idle: timedelta | None) -> None:
        runs.let_sessions_lapse(self.tx, self.session, idle)


def _event(entry: journals.Entry) -> Event:
    return Event(entry.position, entry.kind, entry.label, entry.author, instant(entry.at), entry.body)


def _matching(tx: Transaction, dataset: DatasetRow, test: Test | None = None) -> list[StoredRun]:
    are_runs = schema.journals.c.kind == "run"
    found = journals.matching(tx, dataset, are_runs if test is None else are_runs & test)
    return [StoredRun(tx, dataset, journal) for journal in found]


def named(tx: Transaction, dataset: DatasetRow, id: str) -> StoredRun | None:
    journal = journals.named(tx, dataset, "run", id)
    return StoredRun(tx, dataset, journal) if journal else None


def visible(tx: Transaction, caller: Caller, dataset: str | None) -> list[StoredRun]:
    """The runs that a caller can see in a dataset, oldest first."""
    found = access.require(tx, caller, dataset, "read")
    return [run for run in (_matching(tx, found) if found else []) if within(run.journal.scope, caller.scope)]


def find(tx: Transaction, caller: Caller, request: OfRun, right: Right = "read") -> StoredRun:
    """The run that a request names. For any right but "read", its dataset is locked."""
    dataset = access.require(tx, caller, request.dataset, right, any_owner=right == "write")
    if dataset and right != "read" and (dataset := tx.lock(dataset)):
        access.check(tx, caller, dataset, right)
        if right == "write":  # What a change returns shows the run.
            access.check(tx, caller, dataset, "read")
    run = named(tx, dataset, request.id) if dataset else None
    if run is None or not within(run.journal.scope, caller.scope):
        raise NotFound(f"there is no run {request.id!r} in the dataset {caller.dataset_for(request.dataset)!r}")
    return run


_CAUSES = {
    "forgotten": "a record that it had copied was forgotten",
    "redacted": "it was loaded from an export that left out a credential or a private record",
}


@dataclass
class ShownRun(StoredRun):
    reader: RunReader

    def events(self, test: Test | None = None) -> list[Event]:
        found = super().events(test)
        return [replace(one, body=self.reader.body(one.position, one.kind, one.author, one.body)) for one in found]


def shown(run: StoredRun, caller: Caller | None) -> ShownRun:
    """Return the run as this caller may read it or, with no caller, as anyone may."""
    return ShownRun(run.tx, run.dataset, run.journal, RunReader(run.tx, run.dataset, run.journal, caller))


def shown_to_driver(run: StoredRun, caller: Caller) -> ShownRun:
    """Return the run for a caller who enters it. A view gets back all that was written through that same view."""
    if view := view_of(caller):
        own = (schema.entries.c.kind == "enter") & (schema.entries.c.author == caller.user)
        if all(event.body.get("view") == view for event in run.events(own)):
            return shown(run, without_view(caller))
    return shown(run, caller)


def require_whole(id: str, events: list[Event]) -> None:
    """Refuse to resume a run from events that lack something which its replay would act on."""
    handoff = max((event.position for event in events if event.kind == "handoff"), default=0)
    for event in events:
        if event.position < handoff or (cause := event.body.get("withheld")) is None:
            continue
        if cause != "hidden":
            why = _CAUSES.get(str(cause), "part of its journal is missing")
            raise Conflict(f"the run {id!r} cannot be resumed: {why}. Cancel it, and start again under a new id")
        if event.position > handoff:
            raise PermissionDenied(
                f"the run {id!r} holds a credential or a record that {event.author!r} can read and this handle cannot, "
                "so they must resume it or hand it off"
            )
        warn(
            f"the run {id!r} was handed off with a credential or a record that you cannot read, and has a marker for it"
        )
