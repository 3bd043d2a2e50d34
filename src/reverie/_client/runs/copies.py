"""Finds text from records and people's replies in a run's journal entries, so that erasing or hiding covers it too."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from reverie._protocol.records import Get
from reverie._protocol.runs import Copy, Entry
from reverie._text import record_copies
from reverie._transport import recent_records
from reverie._transport.handle import Handle
from reverie._types.runs import Event
from reverie.errors import NotFound, PermissionDenied, Rejected

#: A copied record's id, the fragment of it that was found, and when this process last read the record.
_Hit = tuple[str, str, recent_records.Sighting | None]


class Copies:
    """Tracks the records whose text may appear in a run's journal. A run shares one tracker with its child runs."""

    def __init__(self, handle: Handle) -> None:
        self._source, self._since = id(handle.transport), recent_records.next_serial()
        self._handle, self._user = handle, handle.caller.user
        self._lock = threading.Lock()
        #: The copies already in the journal. A replay gives them to the code without reading their records.
        self._journaled = record_copies.Index()
        self._ids: set[str] = set()

    def add_events(self, events: Iterable[Event]) -> None:
        """Index the record text and other users' replies in the journal `events`, to find them in later entries."""
        with self._lock:
            for event in events:
                for record, fragments in record_copies.marks_of(event.body).items():
                    self._journaled.add(record, fragments)
                    self._ids.add(record)
                if event.kind in ("reply", "settled") and event.author != self._user:
                    self._journaled.add(record_copies.replies_id(event.author), _reply_fragments(event))
                    self._ids.add(record_copies.replies_id(event.author))

    def restricted_sources(self, value: object) -> list[str]:
        """Return the ids of the private records and other users' replies whose text appears in `value`."""
        text = "\n".join(_texts(value))
        hits = self._find(value)
        found = {id: seen for id, fragment, seen in hits if not record_copies.is_accidental_match(fragment, text)}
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
        """Return the records whose text appears in a new run's `goal` or `state`.

        For `goal`, only private records count: a goal often repeats a message, and procedures are learnt from it.
        """
        private = [(id, fragment, seen) for id, fragment, seen in self._find(goal) if seen and seen.is_private]
        return self._copies([*self._find(state), *private])

    def mark(self, entry: Entry) -> Entry:
        """Return the journal `entry` with its `copies` field listing the records whose text appears in it."""
        values: list[Any] = []
        record_copies.map_values(entry.kind, entry.body, values.append)
        return entry.model_copy(update={"copies": self._copies(self._find(values))})

    def _find(self, value: object) -> list[_Hit]:
        """Return the records whose text was copied into `value`.

        Matching text is not enough: the run or its user must have read the record, or the value must hold its id.
        Otherwise erasing an unrelated record with the same words would stop this run.
        """
        with self._lock:
            found = recent_records.find(value, self._journaled)
        read = {id for id, _, seen in found if id in self._ids or (seen and seen.serial > self._since)}
        explained = {fragment for id, fragment, _ in found if id in read}
        return [
            (id, fragment, seen)
            for id, fragment, seen in found
            if id in read or fragment == f"#{id}" or (seen and self._user in seen.users and fragment not in explained)
        ]

    def _copies(self, found: list[_Hit]) -> tuple[Copy, ...]:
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
