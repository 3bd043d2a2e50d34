"""The records that this process was last given, so that a run can tell when a plain string is a copy of one."""

import dataclasses
import itertools
import os
import threading
from collections import OrderedDict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from reverie._text import checkpoint_copies, record_copies
from reverie._types.records import Record

#: Of private records and of the others, each. Ten times the largest page that one call returns.
_KEPT = 10_000
#: Enough of a shared text for its opening, unless it is mostly punctuation.
_OPENING_CHARACTERS = 4 * record_copies.OPENING

_serials = itertools.count()


class Sighting(NamedTuple):
    #: The `id()` of the transport that the record came through, and a number that rises with time.
    source: int
    serial: int
    is_private: bool
    #: The users who have been given it.
    users: frozenset[str]


class _Recent:
    """A read only appends to a queue. Fragments are worked out when a run needs them."""

    def __init__(self) -> None:
        self.arrived: deque[tuple[str, str, Sighting]] = deque(maxlen=_KEPT)
        self.known: OrderedDict[str, tuple[set[str], Sighting]] = OrderedDict()
        self.index = record_copies.Index()

    def catch_up(self) -> None:
        for _ in range(len(self.arrived)):
            id, text, sighting = self.arrived.popleft()
            old = self.known.pop(id, None)
            own = (old[0] if old else set()) | record_copies.fragments(text, private=sighting.is_private)
            self.known[id] = own, sighting._replace(users=sighting.users | old[1].users) if old else sighting
            self.index.add(id, own)
            if len(self.known) > _KEPT:
                oldest, (fragments, _) = self.known.popitem(last=False)
                self.index.remove(oldest, fragments)


_private, _shared = _Recent(), _Recent()
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def now() -> int:
    """Return a serial that is lower than that of every later sighting."""
    return next(_serials)


def note(source: object, user: str, id: str, text: str, *, private: bool) -> None:
    sighting = Sighting(_identity(source), now(), private, frozenset([user]))
    if private:
        _private.arrived.append((id, text, sighting))
    else:
        _shared.arrived.append((id, text[:_OPENING_CHARACTERS], sighting))


_identity = id


def note_all(source: object, user: str, result: object) -> None:
    """Note each record in the result of a request."""
    for record in _records(result):
        note(source, user, record.id, record.text, private=record.private)


def _records(value: Any) -> Iterator[Record]:
    if isinstance(value, Record):
        yield value
        yield from getattr(value, "conflicts", ())
    elif isinstance(value, list):
        for item in value if value and dataclasses.is_dataclass(value[0]) else ():
            yield from _records(item)
    else:
        for name in getattr(value, "__dataclass_fields__", ()):
            yield from _records(getattr(value, name))


def find(value: Any, own: record_copies.Index) -> list[tuple[str, str, Sighting | None]]:
    """Return the id, a fragment and the last sighting of each record in a value, among these and a run's `own`."""
    with _lock:
        _private.catch_up()
        _shared.catch_up()
        found = set(record_copies.find(value, (_private.index, _shared.index, own)))
        known = {id: _private.known.get(id) or _shared.known.get(id) for id, _ in found}
    return [(id, fragment, last[1] if (last := known[id]) else None) for id, fragment in sorted(found)]


def private_in_checkpoint(value: Any, user: str) -> record_copies.Marks:
    """Return the private records that a user was given and whose words a checkpoint's value holds."""
    if not (_private.arrived or _private.known):
        return {}
    searched = checkpoint_copies.searchable(value)
    marks: record_copies.Marks = {}
    with _lock:
        _private.catch_up()
        for id, fragment in sorted(set(record_copies.find(searched, [_private.index]))):
            if id in _private.known and user in _private.known[id][1].users:
                marks.setdefault(id, []).append(fragment)
    return marks
