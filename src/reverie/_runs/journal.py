"""Finding a run's journal in the store, and reading it either as stored or redacted for a caller."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, cast

from reverie._protocol.base import Caller, within
from reverie._protocol.runs import OfRun
from reverie._store import access, journal_queries, journals, runs, schema
from reverie._store.backend import Clause, DatasetRow, Transaction, from_micros
from reverie._store.journals import Journal
from reverie._store.run_privacy import RunReader, view_of, without_view
from reverie._text import record_copies
from reverie._text.redaction import redact
from reverie._types.records import Right
from reverie._types.run_events import RunHistory, is_well_formed
from reverie._types.runs import Event, RunCheckpoint, RunStatus
from reverie._types.state_deltas import StateHistory
from reverie._types.warnings import warn
from reverie.errors import Conflict, NotFound, PermissionDenied

ENDINGS = ("finish", "stop")
_IS_STATE = schema.entries.c.kind == "state"
#: Why a value was removed from an entry, by the entry's "withheld" field.
_WITHHELD_CAUSES = {
    "forgotten": "a record that it had copied was forgotten",
    "redacted": "it was loaded from an export that left out a credential or a private record",
}


@dataclass
class StoredRun:
    """A run in the store, with methods that read and change its journal within one transaction."""

    tx: Transaction
    dataset: DatasetRow
    journal: Journal

    def events(self, test: Clause | None = None) -> list[Event]:
        """Return the journal's events that match the SQL condition `test`. Raise `Conflict` if any is malformed."""
        events = list(map(_to_event, journals.read_entries(self.tx, self.journal, test)))
        if malformed := next((event for event in events if not is_well_formed(event.kind, event.body)), None):
            raise self._damaged(f"its entry {malformed.position} is malformed")
        return events

    def _damaged(self, fault: str) -> Conflict:
        return Conflict(f"the run {self.journal.name!r} cannot be read: {fault}. Forget it, or load a sound copy anew")

    def checkpoints(self, last: int | None = None) -> list[RunCheckpoint]:
        """Return the run's checkpoints, or only the `last` few, each with its whole state."""
        events = self.events(_IS_STATE)
        states = StateHistory(self.history.start["state"], (event.body for event in events))
        return [
            RunCheckpoint(event.position, event.body["name"], event.at, deepcopy(states.after(count)))
            for count, event in list(enumerate(events, 1))[-last if last else 0 :]
        ]

    def prune(self, keep: int) -> int:
        """Erase all but the last `keep` checkpoints, and return how many were erased.

        Checkpoints are stored as deltas, so the oldest one that is kept is rewritten as a full state.
        """
        found = journals.read_entries(self.tx, self.journal, _IS_STATE)
        if (count := len(found) - keep) <= 0:
            return 0
        first = found[count]
        up_to_first = _IS_STATE & (schema.entries.c.position <= first.position)
        folded = [event.body for event in self.events(up_to_first)]
        state = StateHistory(self.history.start["state"], folded).latest
        body = {"name": first.body["name"], "state": state} | record_copies.inherited_fields(state, folded)
        secrets = {text: marker for old in folded for text, marker in old.get("secrets", {}).items()}
        if secrets := redact.secrets_present(body, secrets):
            body["secrets"] = secrets
        journals.remove_entries(self.tx, self.journal, up_to_first)
        journal_queries.restore(self.tx, self.journal, [replace(first, body=body)])
        return count

    @cached_property
    def history(self) -> RunHistory:
        """Return the run's history without its checkpoints, which only a replay needs."""
        history = RunHistory(self.events(~_IS_STATE))
        if not history.start:
            raise self._damaged("it has no start")
        return history

    @property
    def session(self) -> str:
        return runs.session_name(self.dataset, self.journal)

    @property
    def episode(self) -> str | None:
        """Return the id of the run's episode record, or None. This works on a damaged run too, so it can be erased."""
        endings = journals.read_entries(self.tx, self.journal, schema.entries.c.kind.in_(ENDINGS))
        ids = (ending.body.get("record") for ending in endings if isinstance(ending.body, dict))
        return next((id for id in ids if isinstance(id, str)), None)

    def append(self, kind: str, key: str, author: str, body: dict[str, Any]) -> Event:
        event = _to_event(journals.append_entry(self.tx, self.journal, kind, key, author, body))
        if "history" in vars(self):
            self.history.add([event])
        return event

    @property
    def is_leased(self) -> bool:
        return self.journal.lease is not None and (self.journal.lease_until or 0) > self.tx.now

    @property
    def status(self) -> RunStatus:
        lease_expired = self.journal.status == "running" and not self.is_leased
        return "interrupted" if lease_expired else cast(RunStatus, self.journal.status)

    @property
    def is_over(self) -> bool:
        """Return whether the run has ended. Its status is checked too, since its final entry may have been erased."""
        return self.journal.status in ("succeeded", "stopped", "cancelled") or self.history.ending is not None

    def lease(self, token: str, duration: timedelta) -> None:
        self.journal.lease, self.journal.lease_until = token, self.tx.now + duration // timedelta(microseconds=1)

    def release(self) -> None:
        self.journal.lease = self.journal.lease_until = None

    def save(self) -> None:
        journals.save(self.tx, self.journal)

    def children(self) -> list["StoredRun"]:
        candidates = matching(self.tx, self.dataset, schema.journals.c.parent == self.journal.name)
        return [run for run in candidates if self.can_have_child(run.journal.name, run.journal.scope)]

    def can_have_child(self, id: str, scope: str) -> bool:
        """Return whether a run with this `id` and `scope` is a valid child, since an import can name any parent."""
        return id.startswith(f"{self.journal.name}/") and scope == self.journal.scope

    def parent(self) -> "StoredRun | None":
        found = by_id(self.tx, self.dataset, self.journal.parent) if self.journal.parent else None
        return found if found and found.can_have_child(self.journal.name, self.journal.scope) else None

    def with_descendants(self) -> Iterator["StoredRun"]:
        yield self
        for child in self.children():
            yield from child.with_descendants()

    def with_ancestors(self) -> Iterator["StoredRun"]:
        yield self
        if parent := self.parent():
            yield from parent.with_ancestors()


def _to_event(entry: journals.Entry) -> Event:
    return Event(entry.position, entry.kind, entry.label, entry.author, from_micros(entry.at), entry.body)


def matching(tx: Transaction, dataset: DatasetRow, test: Clause | None = None) -> list[StoredRun]:
    """Return the runs in `dataset` that match the SQL condition `test`, oldest first."""
    are_runs = schema.journals.c.kind == "run"
    found = journals.matching(tx, dataset, are_runs if test is None else are_runs & test)
    return [StoredRun(tx, dataset, journal) for journal in found]


def by_id(tx: Transaction, dataset: DatasetRow, id: str) -> StoredRun | None:
    journal = journals.find_journal(tx, dataset, "run", id)
    return StoredRun(tx, dataset, journal) if journal else None


def find(tx: Transaction, caller: Caller, request: OfRun, right: Right = "read") -> StoredRun:
    """Return the run that `request` names, if the caller has `right`. Any right but "read" locks the dataset."""
    dataset = access.require_dataset(tx, caller, request.dataset, right, any_owner=right == "write")
    if dataset and right != "read" and (dataset := tx.lock(dataset)):
        access.check_rights(tx, caller, dataset, right)
        if right == "write":  # The response to a write describes the run.
            access.check_rights(tx, caller, dataset, "read")
    run = by_id(tx, dataset, request.id) if dataset else None
    if run is None or not within(run.journal.scope, caller.scope):
        raise NotFound(f"there is no run {request.id!r} in the dataset {caller.dataset_for(request.dataset)!r}")
    return run


@dataclass
class RedactedRun(StoredRun):
    """A run as one reader may see it: markers replace the credentials and records that are hidden from that reader."""

    reader: RunReader

    def events(self, test: Clause | None = None) -> list[Event]:
        found = super().events(test)
        return [replace(one, body=self.reader.body(one.position, one.kind, one.author, one.body)) for one in found]


def redacted_for(run: StoredRun, caller: Caller | None) -> RedactedRun:
    """Return `run` redacted for `caller`. If `caller` is None, keep only what every reader may see."""
    return RedactedRun(run.tx, run.dataset, run.journal, RunReader(run.tx, run.dataset, run.journal, caller))


def redacted_for_resume(run: StoredRun, caller: Caller) -> RedactedRun:
    """Return `run` redacted for the `caller` who is resuming it.

    If the user has only ever entered the run through this view (a handle limited to a scope or a dataset), the view's
    limits are ignored, so that it gets back everything that it wrote.
    """
    if view := view_of(caller):
        own = (schema.entries.c.kind == "enter") & (schema.entries.c.author == caller.user)
        if all(event.body.get("view") == view for event in run.events(own)):
            return redacted_for(run, without_view(caller))
    return redacted_for(run, caller)


def require_replayable(id: str, events: list[Event]) -> None:
    """Raise if a value that a replay needs was erased from `events`, or is hidden from the caller."""
    handoff = max((event.position for event in events if event.kind == "handoff"), default=0)
    for event in events:
        if event.position < handoff or (cause := event.body.get("withheld")) is None:
            continue
        if cause != "hidden":
            why = _WITHHELD_CAUSES.get(str(cause), "part of its journal is missing")
            raise Conflict(f"the run {id!r} cannot be resumed: {why}. Cancel it, and start again under a new id")
        if event.position > handoff:
            raise PermissionDenied(
                f"the run {id!r} holds a credential or a record that {event.author!r} can read and this handle cannot, "
                "so they must resume it or hand it off"
            )
        warn(
            f"the run {id!r} was handed off with a credential or a record that you cannot read, and has a marker for it"
        )
