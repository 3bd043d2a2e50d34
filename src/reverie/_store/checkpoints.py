"""Stores each thread of checkpoints (an agent's saved states) in a journal, which is an ordered log of entries.

An entry's kind holds the namespace and its label holds the checkpoint's id, so the index of labels keeps a namespace in
order. If two entries have the same kind and label, the later one counts.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import and_, func, or_, select

from reverie._protocol.base import Caller
from reverie._protocol.checkpoints import Checkpoint
from reverie._store import access, journals, schema
from reverie._store.backend import Clause, Transaction, batched, from_micros, label_id
from reverie._store.journals import Journal, entries_of
from reverie._text import checkpoint_copies, record_copies

_STATE, _ATTACHED = "state:", "attached:"
#: How many checkpoints one statement names.
_GROUP = 100

_entry = schema.entries.c


class CheckpointKey(NamedTuple):
    """Identifies a checkpoint within its thread."""

    namespace: str
    id: str


def journal_name(scope: str, thread: str) -> str:
    """Return the name to store a checkpoint thread under. It includes `scope`, so scopes cannot probe each other."""
    return thread if scope == "/" else f"{label_id(scope)}\n{thread}"


def thread_name(journal: Journal) -> str:
    return journal.name.rpartition("\n")[2]


def list_keys(
    tx: Transaction,
    journal: Journal,
    namespace: str | None = None,
    *,
    id: str | None = None,
    before: str | None = None,
    limit: int | None = None,
) -> list[CheckpointKey]:
    """List a thread's checkpoints by descending id: at most `limit` distinct ids, all lower than `before`."""
    # ';' follows ':', so this range holds every kind with the prefix.
    in_any = and_(_entry.kind >= _STATE, _entry.kind < _STATE.replace(":", ";"))
    tests = [entries_of(journal), in_any if namespace is None else _entry.kind == _STATE + namespace]
    tests += [_entry.label == id] if id else []
    tests += [_entry.label < before] if before else []
    if limit:
        newest = tx.column(select(_entry.label).distinct().where(*tests).order_by(_entry.label.desc()).limit(limit))
        tests += [_entry.label >= oldest for oldest in newest[-1:]]
    query = select(_entry.kind, _entry.label).distinct().where(*tests).order_by(_entry.label.desc(), _entry.kind)
    return [CheckpointKey(kind.removeprefix(_STATE), label) for kind, label in tx.rows(query)]


def read_checkpoints(
    tx: Transaction, journal: Journal, wanted: Sequence[CheckpointKey], reader: Caller, *, redact: bool
) -> list[Checkpoint]:
    """Return the checkpoints `wanted`, with their attachments, as `reader` may see them."""
    states: dict[CheckpointKey, journals.Entry] = {}
    attached: dict[CheckpointKey, dict[str, Any]] = defaultdict(dict)
    for group in batched(wanted, _GROUP):
        for entry in journals.read_entries(tx, journal, _positions(tx, journal, group)):
            body = checkpoint_copies.unwrap(visible_entry(tx, entry, reader, redact=redact).body)
            namespace = entry.kind.partition(":")[2]
            if entry.kind.startswith(_STATE):
                states[CheckpointKey(namespace, entry.label)] = dataclasses.replace(entry, body=body)
            elif isinstance(body, dict):  # A loaded entry can have any JSON body.
                attached[CheckpointKey(namespace, entry.label.partition("\n")[0])].update(body)
    return [
        Checkpoint(
            thread=thread_name(journal),
            namespace=place.namespace,
            id=place.id,
            state=states[place].body,
            attachments=attached[place],
            author=states[place].author,
            at=from_micros(states[place].at),
        )
        for place in wanted
    ]


def put_checkpoint(tx: Transaction, journal: Journal, place: CheckpointKey, author: str, state: object) -> None:
    journals.append_entry(tx, journal, _STATE + place.namespace, place.id, author, state)


def attach(
    tx: Transaction, journal: Journal, place: CheckpointKey, author: str, bodies: Mapping[str, object], *, replace: bool
) -> None:
    """Attach named values to a checkpoint. A name that is already attached is skipped, unless `replace` is true."""
    kind = _ATTACHED + place.namespace
    for name, body in bodies.items():
        label = f"{place.id}\n{label_id(name)}"
        taken = select(func.count()).where(entries_of(journal), _entry.kind == kind, _entry.label == label)
        if replace or not tx.column(taken)[0]:
            journals.append_entry(tx, journal, kind, label, author, body)


def remove_checkpoints(tx: Transaction, journal: Journal, unwanted: Sequence[CheckpointKey]) -> None:
    for group in batched(unwanted, _GROUP):
        journals.remove_entries(tx, journal, _positions(tx, journal, group))


def visible_entry(tx: Transaction, entry: journals.Entry, reader: Caller, *, redact: bool) -> journals.Entry:
    """Return an entry as `reader` may see it. In another user's entry, records that `reader` cannot read are hidden."""
    if entry.author == reader.user:
        return entry
    hidden = {id for id in checkpoint_copies.marks_of(entry.body) if not access.can_read(tx, reader, id)}
    body = checkpoint_copies.replace_copies(entry.body, hidden, record_copies.HIDDEN)
    if redact:
        state = checkpoint_copies.redact_checkpoint(checkpoint_copies.unwrap(body))
        body = checkpoint_copies.wrap(state, checkpoint_copies.marks_of(body))
    return dataclasses.replace(entry, body=body)


def last_marks(tx: Transaction, journal: Journal) -> record_copies.Marks:
    """Return the text fragments, by record id, that identify the records copied into a thread's newest checkpoint."""
    c = schema.copies.c
    if not tx.rows(select(c.record).where(c.dataset_id == journal.dataset_id, c.journal == journal.journal).limit(1)):
        return {}
    last = journals.read_entries(tx, journal, _entry.kind.startswith(_STATE), newest_first=True, limit=1)
    return checkpoint_copies.marks_of(last[0].body) if last else {}


def _positions(tx: Transaction, journal: Journal, group: Sequence[CheckpointKey]) -> Clause:
    """Return a SQL condition that matches the journal entries of the checkpoints in `group` and their attachments."""
    # An attachment's label is the checkpoint's id, a newline and a hash of the attachment's name.
    ranges = []
    for namespace, id in group:
        ranges.append(and_(entries_of(journal), _entry.kind == _STATE + namespace, _entry.label == id))
        labels = _entry.label > f"{id}\n", _entry.label < f"{id}\v"
        ranges.append(and_(entries_of(journal), _entry.kind == _ATTACHED + namespace, *labels))
    return _entry.position.in_(tx.column(select(_entry.position).where(or_(*ranges))))
