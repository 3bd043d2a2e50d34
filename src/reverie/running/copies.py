"""Telling the store which records, and which credentials, the entries of one visit to a run hold."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from reverie.handle import Handle
from reverie.requests.runs import Copy, Entry
from reverie.run_records import Event
from reverie.text import copies, recent_records


class Copies:
    """A run shares one with its children, since values pass freely between their blocks."""

    def __init__(self, handle: Handle) -> None:
        self._source, self._since = id(handle.transport), recent_records.now()
        self._user = handle.caller.user
        self._lock = threading.Lock()
        #: The copies that the journal has. A replay hands them to the code without reading their records.
        self._journaled = copies.Index()
        self._ids: set[str] = set()

    def learn(self, events: Iterable[Event]) -> None:
        with self._lock:
            for event in events:
                for record, fragments in copies.marks_of(event.body).items():
                    self._journaled.add(record, fragments)
                    self._ids.add(record)

    def at_start(self, goal: str | None, state: dict[str, Any]) -> tuple[Copy, ...]:
        """Only a private copy counts in the goal, which often repeats a message and which procedures learn from."""
        private = [one for one in self._find(goal) if one[2] and one[2].is_private]
        return self._copies([*self._find(state), *private])

    def marked(self, entries: Iterable[Entry]) -> tuple[Entry, ...]:
        return tuple(map(self._marked, entries))

    def _marked(self, entry: Entry) -> Entry:
        values: list[Any] = []
        copies.map_values(entry.kind, entry.body, values.append)
        return entry.model_copy(update={"copies": self._copies(self._find(values))})

    def _find(self, value: object) -> list[tuple[str, str, recent_records.Sighting | None]]:
        """Return the records that a value copies. Equal words alone must not let another's erasure stop this run."""
        with self._lock:
            found = recent_records.find(value, self._journaled)
        read = {id for id, _, seen in found if id in self._ids or (seen and seen.serial > self._since)}
        explained = {fragment for id, fragment, _ in found if id in read}
        return [
            (id, fragment, seen)
            for id, fragment, seen in found
            if id in read or fragment == f"#{id}" or (seen and self._user in seen.users and fragment not in explained)
        ]

    def _copies(self, found: list[tuple[str, str, recent_records.Sighting | None]]) -> tuple[Copy, ...]:
        fragments, certain = defaultdict(list), set()
        for record, fragment, seen in found:
            fragments[record].append(fragment)
            if record in self._ids or (seen and seen.source == self._source and seen.serial > self._since):
                certain.add(record)
        return tuple(Copy(record=id, fragments=tuple(own), is_certain=id in certain) for id, own in fragments.items())
