"""How checkpoints are laid out in a journal.

An entry's kind holds the namespace and its label the id, so the index of labels keeps a namespace in order. Of two
entries with one kind and label, the later counts.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import and_, func, or_, select

from reverie._protocol.base import Caller
from reverie._protocol.checkpoints import Checkpoint
from reverie._store import access, journals, schema
from reverie._store.backend import Test, Transaction, instant, label_id
from reverie._store.journals import Journal
from reverie._text import checkpoint_copies, record_copies
from reverie._text.checkpoint_copies import redact_checkpoint

_STATE, _ATTACHED = "state:", "attached:"
#: How many checkpoints one statement names.
_GROUP = 100

_c = schema.entries.c


class Place(NamedTuple):
    namespace: str
    id: str


def journal_name(scope: str, thread: str) -> str:
    """Each scope has its own names, so that a view learns nothing from one that is taken elsewhere."""
    return thread if scope == "/" else f"{label_id(scope)}\n{thread}"


def thread_name(journal: Journal) -> str:
    return journal.name.rpartition("\n")[2]


def _within(journal: Journal) -> Test:
    return (_c.dataset_id == journal.dataset_id) & (_c.journal == journal.journal)


def _groups(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[start : start + _GROUP] for start in range(0, len(items), _GROUP))


def places(
    tx: Transaction,
    journal: Journal,
    namespace: str | None = None,
    *,
    id: str | None = None,
    before: str | None = None,
    limit: int | None = None,
) -> list[Place]:
    """Where the checkpoints are, by falling id. `limit` counts ids, so that `before` can continue any listing."""
    # ';' follows ':'.
    in_any = and_(_c.kind >= _STATE, _c.kind < _STATE.replace(":", ";"))
    tests = [_within(journal), in_any if namespace is None else _c.kind == _STATE + namespace]
    tests += [_c.label == id] if id else []
    tests += [_c.label < before] if before else []
    if limit:
        newest = tx.column(select(_c.label).distinct().where(*tests).order_by(_c.label.desc()).limit(limit))
        tests += [_c.label >= oldest for oldest in newest[-1:]]
    found = tx.rows(select(_c.kind, _c.label).distinct().where(*tests).order_by(_c.label.desc(), _c.kind))
    return [Place(kind.removeprefix(_STATE), label) for kind, label in found]


def _positions(tx: Transaction, journal: Journal, group: Sequence[Place]) -> Test:
    """The entries of these checkpoints and of their attachments, whose labels are the id, a newline and a hash."""
    ranges = []
    for namespace, id in group:
        ranges.append(and_(_within(journal), _c.kind == _STATE + namespace, _c.label == id))
        labels = _c.label > f"{id}\n", _c.label < f"{id}\v"
        ranges.append(and_(_within(journal), _c.kind == _ATTACHED + namespace, *labels))
    return _c.position.in_(tx.column(select(_c.position).where(or_(*ranges))))


def redacted(body: object) -> Any:
    """Return a state, an attachment or a message as anyone but its author sees it."""
    return redact_checkpoint(body)


def shown(tx: Transaction, entry: journals.Entry, reader: Caller, *, redact: bool) -> journals.Entry:
    """Return an entry as a reader sees it. Another's has no record that they cannot read."""
    if entry.author == reader.user:
        return entry
    hidden = {id for id in checkpoint_copies.marks_of(entry.body) if not access.can_read(tx, reader, id)}
    body = checkpoint_copies.without(entry.body, hidden, record_copies.HIDDEN)
    if redact:
        body = checkpoint_copies.wrap(redacted(checkpoint_copies.unwrap(body)), checkpoint_copies.marks_of(body))
    return dataclasses.replace(entry, body=body)


def last_marks(tx: Transaction, journal: Journal) -> record_copies.Marks:
    """Return the copies that a thread's newest state holds."""
    c = schema.copies.c
    if not tx.rows(select(c.record).where(c.dataset_id == journal.dataset_id, c.journal == journal.journal).limit(1)):
        return {}
    last = journals.read_entries(tx, journal, _c.kind.startswith(_STATE), newest_first=True, limit=1)
    return checkpoint_copies.marks_of(last[0].body) if last else {}


def read(
    tx: Transaction, journal: Journal, wanted: Sequence[Place], reader: Caller, *, redact: bool
) -> list[Checkpoint]:
    """Return these checkpoints as a reader sees them."""
    states: dict[Place, journals.Entry] = {}
    attached: dict[Place, dict[str, Any]] = defaultdict(dict)
    for group in _groups(wanted):
        for entry in journals.read_entries(tx, journal, _positions(tx, journal, group)):
            entry = dataclasses.replace(
                entry, body=checkpoint_copies.unwrap(shown(tx, entry, reader, redact=redact).body)
            )
            namespace = entry.kind.partition(":")[2]
            if entry.kind.startswith(_STATE):
                states[Place(namespace, entry.label)] = entry
            elif isinstance(entry.body, dict):  # A load takes entries as they come.
                attached[Place(namespace, entry.label.partition("\n")[0])].update(entry.body)
    return [
        Checkpoint(
            thread=thread_name(journal),
            namespace=place.namespace,
            id=place.id,
            state=states[place].body,
            attachments=attached[place],
            author=states[place].author,
            at=instant(states[place].at),
        )
        for place in wanted
    ]


def put(tx: Transaction, journal: Journal, place: Place, author: str, state: object) -> None:
    journals.append_entry(tx, journal, _STATE + place.namespace, place.id, author, state)


def attach(
    tx: Transaction, journal: Journal, place: Place, author: str, bodies: Mapping[str, object], *, replace: bool
) -> None:
    kind = _ATTACHED + place.namespace
    for name, body in bodies.items():
        label = f"{place.id}\n{label_id(name)}"
        taken = select(func.count()).where(_within(journal), _c.kind == kind, _c.label == label)
        if replace or not tx.column(taken)[0]:
            journals.append_entry(tx, journal, kind, label, author, body)


def remove(tx: Transaction, journal: Journal, doomed: Sequence[Place]) -> None:
    for group in _groups(doomed):
        journals.remove_entries(tx, journal, _positions(tx, journal, group))
