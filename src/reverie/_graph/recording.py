"""Storing what a user states about entities.

Each statement is a keyed record, so consolidation never merges, disputes or ends it. Its text spells out all of its
metadata, so a repeat of the text loses nothing.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from reverie._protocol.base import Caller, within
from reverie._protocol.graph_edits import STATED, Statement
from reverie._protocol.write import Note
from reverie._runtime import Runtime
from reverie._store import access, datasets, links, policies, records, relations
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._types.records import Saved
from reverie._write.drafts import Drafter
from reverie._write.policy import admit
from reverie._write.prepare import prepare
from reverie._write.slots import slot_of
from reverie._write.writer import Writer
from reverie.errors import Conflict, InvalidInput

_DETAILS = "at", "source", "origin", "verified", "confidence"


def digest(value: object) -> str:
    """A key's row is not wiped when it is erased, so a key holds no name."""
    return hashlib.blake2b(json.dumps(value, sort_keys=True, default=str).encode(), digest_size=12).hexdigest()


def place(tx: Transaction, caller: Caller, request: Statement) -> tuple[str, str]:
    """The owner and name of the dataset that a statement goes to."""
    homes = [access.locate(tx, caller, id, "write").dataset for id in request.evidence]
    if any(home.is_session for home in homes):
        raise InvalidInput("a session's note cannot be evidence; promote it to a dataset first")
    places = {(home.owner, home.name) for home in homes}
    if request.dataset or not places:
        places.add(access.for_writing(tx, caller, request.dataset))
    if len(places) > 1:
        raise InvalidInput("a statement and all of its evidence must be in one dataset")
    return places.pop()


def record(
    runtime: Runtime,
    caller: Caller,
    request: Statement,
    text: str,
    stated: dict[str, Any],
    *,
    identity: Sequence[object],
    until: datetime | None = None,
) -> Saved:
    """It supersedes the statement with the same identity, evidence, scope and readers."""
    caller.scope_for(request.scope)
    with runtime.store.read() as tx:
        embedder, home = runtime.embedding.embedder(tx), place(tx, caller, request)
        policy = policies.get(tx, datasets.named(tx, *home))
    key = f"{STATED}:{digest([identity, sorted(set(request.evidence))])}"
    details = {name: getattr(request, name) for name in _DETAILS}
    note = Note.of(text=text, key=key, metadata={STATED: stated}, **details)
    note, redacted = admit(note, policy, runtime.checks.get(home))
    [prepared] = prepare(runtime, embedder, [note])
    with runtime.store.write() as tx:
        if prepared.indexed.vectors is not None:
            runtime.embedding.confirm(tx, embedder, claim=True)
        dataset = access.lock_for_writing(tx, caller, *home)
        held = access.check(tx, caller, dataset, "write")
        evidence = [_evidence(tx, caller, dataset, id) for id in request.evidence]
        at = request.at or max((one.record.at for one in evidence), default=None)
        note = note.model_copy(update={"scope": _scope(caller, request, evidence), "at": at})
        draft = Drafter(tx, caller, dataset, correcting=False).draft(note, prepared)
        if until and until <= draft.record.at:
            raise InvalidInput(f"until ({until.isoformat()}) must be after at ({draft.record.at.isoformat()})")
        end = min(filter(None, [until, draft.record.until, *(one.record.until for one in evidence)]), default=None)
        end = end and max(end, draft.record.at)
        reader = _reader(caller, request, evidence)
        new = replace(draft.record, until=end, private=reader is not None)
        draft = replace(draft, record=new, private_to=reader, slot=slot_of(new, reader))
        writer = Writer(tx, dataset, Selection.of(caller), [draft], None)
        saved = writer.write(draft)
        writer.close()
        if stored := records.with_id(tx, dataset, UNRESTRICTED, saved.id):
            linked = relations.sources_of(tx, dataset, [stored.seq])[stored.seq]
            links.link(tx, dataset, stored.seq, "derives", {one.seq for one in evidence} - linked)
            if end and saved.outcome == "duplicate" and stored.record.status == "current":
                links.change(tx, stored, until=end)
    return replace(saved, redacted=redacted, related=saved.related if "read" in held else [])


def _evidence(tx: Transaction, caller: Caller, dataset: DatasetRow, id: str) -> Stored:
    if (found := records.with_id(tx, dataset, Selection.of(caller), id)) is None:
        raise access.no_record(id)
    if found.record.status != "current":
        raise Conflict(f"the evidence {id!r} is {found.record.status}; find its current version with history()")
    if found.record.kind == "summary" and found.record.derived:
        raise InvalidInput("a summary is rewritten by improve(), so it cannot be evidence; name what it summarises")
    return found


def _scope(caller: Caller, request: Statement, evidence: Sequence[Stored]) -> str:
    """Whoever can see the statement must be able to see all of its evidence."""
    scopes = [one.record.home for one in evidence]
    scope = caller.scope_for(request.scope or max(scopes, key=len, default=None))
    if outside := [other for other in scopes if not within(scope, other)]:
        raise InvalidInput(f"the scope {scope!r} is not within {outside[0]!r}, where its evidence is")
    return scope


def _reader(caller: Caller, request: Statement, evidence: Sequence[Stored]) -> str | None:
    readers = {one.private_to for one in evidence if one.private_to}
    if len(readers) > 1:
        raise InvalidInput("the evidence is private to several users; a statement can be private to only one")
    if readers and request.private is False:
        raise InvalidInput("the evidence is private, so the statement cannot be shared")
    return next(iter(readers), caller.user if request.private else None)
