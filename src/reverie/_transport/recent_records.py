"""A cache of the records that this process has recently read, so that a run can tell when a string is a copy of one."""

import dataclasses
import itertools
import os
import threading
from collections import OrderedDict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from reverie._text import checkpoint_copies, record_copies
from reverie._types.records import Record

#: The size of each of the two caches, private and shared: ten times the largest page that one call returns.
_CACHE_SIZE = 10_000
#: Enough of a shared text to make its opening fragment, unless it is mostly punctuation.
_OPENING_CHARACTERS = 4 * record_copies.OPENING_LENGTH

_serials = itertools.count()


class Sighting(NamedTuple):
    """When, through which transport and by whom a record was last read. A later read has a higher `serial`."""

    #: The `id()` of the transport that the record came through.
    source: int
    serial: int
    is_private: bool
    #: The users who have read the record.
    users: frozenset[str]


class _Cache:
    """A bounded cache of records. A read only appends to a queue, which is indexed when a search needs it."""

    def __init__(self) -> None:
        self.queued: deque[tuple[str, str, Sighting]] = deque(maxlen=_CACHE_SIZE)
        self.indexed: OrderedDict[str, tuple[set[str], Sighting]] = OrderedDict()
        self.index = record_copies.Index()

    def index_queued(self) -> None:
        for _ in range(len(self.queued)):
            id, text, sighting = self.queued.popleft()
            old = self.indexed.pop(id, None)
            own = (old[0] if old else set()) | record_copies.fragments(text, private=sighting.is_private)
            self.indexed[id] = own, sighting._replace(users=sighting.users | old[1].users) if old else sighting
            self.index.add(id, own)
            if len(self.indexed) > _CACHE_SIZE:
                oldest, (fragments, _) = self.indexed.popitem(last=False)
                self.index.remove(oldest, fragments)


_private, _shared = _Cache(), _Cache()
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def next_serial() -> int:
    """Return the next value of the counter that orders reads. Every later read gets a higher value."""
    return next(_serials)


def note(source: object, user: str, record_id: str, text: str, *, private: bool) -> None:
    """Add to the cache a record that `user` has read through the transport `source`."""
    sighting = Sighting(id(source), next_serial(), private, frozenset([user]))
    if private:
        _private.queued.append((record_id, text, sighting))
    else:
        _shared.queued.append((record_id, text[:_OPENING_CHARACTERS], sighting))


def note_all(source: object, user: str, result: object) -> None:
    """Add to the cache every record in `result`, the reply that `user` got to a request through `source`."""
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
    """Find the text in `value` that was copied from recently read records, or from records in the index `own`.

    Return (record id, matching fragment, the record's last read or None) for each copy.
    """
    with _lock:
        _private.index_queued()
        _shared.index_queued()
        found = set(record_copies.find(value, (_private.index, _shared.index, own)))
        indexed = {id: _private.indexed.get(id) or _shared.indexed.get(id) for id, _ in found}
    return [(id, fragment, last[1] if (last := indexed[id]) else None) for id, fragment in sorted(found)]


def private_in_checkpoint(value: Any, user: str) -> record_copies.Marks:
    """Find the private records, recently read by `user`, whose text was copied into the checkpoint state `value`."""
    if not (_private.queued or _private.indexed):
        return {}
    searched = checkpoint_copies.searchable(value)
    with _lock:
        _private.index_queued()
        found, known = record_copies.find(searched, [_private.index]), _private.indexed
        return record_copies.as_marks((id, part) for id, part in found if id in known and user in known[id][1].users)
