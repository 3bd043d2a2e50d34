"""Telling the store which records, and which credentials, the entries of one visit to a run hold."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from reverie._protocol.records import Get
from reverie._protocol.runs import Copy, Entry
from reverie._text import recent_records, record_copies
from reverie._transport.handle import Handle
from reverie._types.runs import Event
from reverie.errors import NotFound, PermissionDenied, Rejected


class Copies:
    """A run shares one with its children, since values pass freely between their blocks."""

    def __init__(self, handle: Handle) -> None:
        self._source, self._since = id(handle.transport), recent_records.now()
        self._handle, self._user = handle, handle.caller.user
        self._lock = threading.Lock()
        #: The copies that the journal has. A replay hands them to the code without reading their records.
        self._journaled = record_copies.Index()
        self._ids: set[str] = set()

    def learn(self, events: Iterable[Event]) -> None:
        with self._lock:
            for event in events:
                for record, fragments in record_copies.marks_of(event.body).items():
                    self._journaled.add(record, fragments)
                    self._ids.add(record)
                if event.kind in ("reply", "settled") and event.author != self._user:
                    self._journaled.add(record_copies.replies_id(event.author), _reply_fragments(event))
                    self._ids.add(record_copies.replies_id(event.author))

    def in_note(self, value: object) -> list[str]:
        """Return the ids of the private records, and of the replies, that a new record would hold a copy of."""
        text = "\n".join(_texts(value))
        found = {id: seen for id, fragment, seen in self._find(value) if not record_copies.is_chance(fragment, text)}
        return [
            id
            for id, seen in found.items()
            if record_copies.is_replies_id(id) or (seen and seen.is_private) or self.is_private(id)
        ]

    def is_private(self, id: str) -> bool:
        try:
            return self._handle.send(Get.of(id=id)).private
        except (NotFound, PermissionDenied):
            return False

    def at_start(self, goal: str | None, state: dict[str, Any]) -> tuple[Copy, ...]:
        """Only a private copy counts in the goal, which often repeats a message and which procedures learn from."""
        private = [one for one in self._find(goal) if one[2] and one[2].is_private]
        return self._copies([*self._find(state), *private])

    def marked(self, entries: Iterable[Entry]) -> tuple[Entry, ...]:
        return tuple(map(self._marked, entries))

    def _marked(self, entry: Entry) -> Entry:
        values: list[Any] = []
        record_copies.map_values(entry.kind, entry.body, values.append)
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


def _reply_fragments(reply: Event) -> set[str]:
    texts = _texts([reply.body["value"], reply.body["reason"]])
    found = {fragment for text in texts for fragment in record_copies.reply_fragments(text)}
    if reply.body["outcome"] == "rejected" and reply.body["reason"]:  # The error quotes a reason of any length.
        error = Rejected.of("", str(reply.body.get("name")), reply.author, reply.body["reason"])
        found |= record_copies.fragments(str(error), private=False)
    return found


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
