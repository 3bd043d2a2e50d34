"""A run as one reader is shown it, and whether they can go on from what they are shown."""

from dataclasses import dataclass, replace

from reverie._protocol.base import Caller
from reverie._runs.journal import StoredRun
from reverie._store import schema
from reverie._store.backend import Test
from reverie._store.run_privacy import RunReader, view_of, without_view
from reverie._types.runs import Event
from reverie._types.warnings import warn
from reverie.errors import Conflict, PermissionDenied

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
