"""Operations that change the graph: declare entities and relations, merge or split names, and set types.

Each statement is stored as a keyed record, so consolidation never merges, disputes or ends it. Its text spells out
all of its metadata, so nothing is lost when a write with the same text is treated as a duplicate.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from reverie._graph import declarations
from reverie._protocol import graph_edits as s
from reverie._protocol.base import Caller, Request, within
from reverie._protocol.graph_edits import STATED, Statement
from reverie._protocol.write import Note
from reverie._runtime import Runtime
from reverie._store import access, graph, jobs, links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._types.records import Record, Saved
from reverie._write import versions
from reverie._write.drafts import Drafter, slot_of
from reverie._write.prepare import admit, prepare
from reverie._write.writer import Writer
from reverie.errors import Conflict, InvalidInput, PermissionDenied

#: The fields that a statement passes on unchanged to its note.
_DETAILS = "at", "source", "origin", "verified", "confidence"


def relate(runtime: Runtime, caller: Caller, request: s.Relate) -> Saved:
    declared = declarations.relation_metadata(_types_for(runtime, caller, request), request)
    target = _with_type(request.object, declared.get("object_type")) if request.object else f'"{request.value}"'
    subject = _with_type(request.subject, declared.get("subject_type"))
    # A closed period is part of the identity, so that one relation can have held several times.
    period = request.until and [request.at, request.until]
    identity = [request.subject.casefold(), request.predicate, (request.object or "").casefold(), request.value, period]
    text = _sentence(f"{subject} {request.predicate.replace('_', ' ')} {target}", request.attributes)
    return _write_statement(runtime, caller, request, text, {"relations": [declared]}, identity, request.until)


def add_entity(runtime: Runtime, caller: Caller, request: s.AddEntity) -> Saved:
    declared = declarations.entity_metadata(_types_for(runtime, caller, request), request)
    text = _sentence(_with_type(request.name, request.type), request.attributes)
    return _write_statement(runtime, caller, request, text, declared, [request.name.casefold()])


def identify(runtime: Runtime, caller: Caller, request: s.Identify) -> Saved:
    """Declare that two names are, or are not, the same entity. The latest declaration about a pair wins."""
    names = [request.first, request.second]
    text = _sentence((" is also known as " if request.same else " is not the same as ").join(names), {})
    declared = {"same" if request.same else "different": names}
    return _write_statement(runtime, caller, request, text, declared, sorted(name.casefold() for name in names))


def end_relation(runtime: Runtime, caller: Caller, request: s.EndRelation) -> Record:
    with runtime.store.write() as tx:
        stored = access.lock_record(tx, caller, request.id, "write")
        record, at = stored.record, request.at or tx.time
        if STATED not in record.metadata or record.derived:
            raise InvalidInput("only a stated relation can be ended; one read from a text ends when that is replaced")
        versions.require_last(tx, stored)
        if not record.at <= at <= tx.time:
            raise InvalidInput(f"at must be between the relation's start ({record.at.isoformat()}) and now")
        versions.end(tx, Selection.of(caller), stored, at)
        return records.reload(tx, stored).record


def get_types(runtime: Runtime, caller: Caller, request: s.GetTypes) -> s.GraphTypes:
    with runtime.store.read() as tx:
        return graph.get_types(tx, access.require_dataset(tx, caller, request.dataset, "read"))


def set_types(runtime: Runtime, caller: Caller, request: s.SetTypes) -> s.GraphTypes:
    """Change the entity and relation types of a dataset's graph. The dataset's write policy does not apply to them."""
    changes = {name: getattr(request, name) for name in request.model_fields_set - {"dataset"}}
    note = Note.of(text="graph settings", key=graph.TYPES_KEY, scope="/", importance=0.0)
    embedder = runtime.embedder()
    [prepared] = prepare(runtime, embedder, [note])
    with runtime.store.write() as tx:
        owner, name = access.write_target(tx, caller, request.dataset)
        if not access.controls(caller, owner) or caller.scope != "/":
            raise PermissionDenied("only a dataset's owner can set up its graph, and not through a view of one scope")
        dataset = access.lock_for_writing(tx, caller, owner, name)
        types = replace(old := graph.get_types(tx, dataset), **changes)
        declarations.check_types(types)
        if types != old:
            if prepared.indexed.vectors is not None:
                runtime.embedding.confirm(tx, embedder, claim=True)
            earlier = [stored.record.id for stored in graph.type_records(tx, dataset)]
            note = Note.of(**dict(note) | {"metadata": graph.types_as_metadata(types), "replaces": earlier})
            draft = Drafter(tx, caller, dataset, correcting=False).draft(note, prepared)
            writer = Writer(tx, dataset, Selection.of(caller), [draft], {})
            writer.write(draft)
            writer.close()
    return types


def build(runtime: Runtime, caller: Caller, request: s.BuildGraph) -> int:
    """Queue a graph extraction job for each record that the LLM has not processed, and return how many there are."""
    if runtime.llm is None and not request.dry_run:
        raise InvalidInput("building the graph needs an LLM; give one with llm=, --llm or REVERIE_LLM")
    with runtime.store.write() as tx:
        found = access.require_dataset(tx, caller, request.dataset, "write")
        if not found or not (dataset := tx.lock(found)):
            return 0
        access.check_rights(tx, caller, dataset, "read", "write")
        ids = jobs.unread_ids(tx, caller, dataset)
        if not request.dry_run:
            jobs.enqueue(tx, dataset, ids, tx.time)
        return len(ids)


def _write_statement(
    runtime: Runtime,
    caller: Caller,
    request: Statement,
    text: str,
    declared: dict[str, Any],
    identity: Sequence[object],
    until: datetime | None = None,
) -> Saved:
    """Store a declared entity, relation or alias as a record, superseding an earlier declaration of the same thing."""
    caller.scope_for(request.scope)
    with runtime.store.read() as tx:
        embedder, target = runtime.embedding.embedder(tx), _target_dataset(tx, caller, request)
        policy = access.get_policy(tx, tx.find_dataset(*target))
    # Hashed, because erasing a record does not wipe the row of its key, which therefore must not hold a name.
    encoded = json.dumps([identity, sorted(set(request.evidence))], sort_keys=True, default=str).encode()
    key = f"{STATED}:{hashlib.blake2b(encoded, digest_size=12).hexdigest()}"
    details = {name: getattr(request, name) for name in _DETAILS}
    note = Note.of(text=text, key=key, metadata={STATED: declared}, **details)
    note, redacted = admit(note, policy, runtime.checks.get(target))
    [prepared] = prepare(runtime, embedder, [note])
    with runtime.store.write() as tx:
        if prepared.indexed.vectors is not None:
            runtime.embedding.confirm(tx, embedder, claim=True)
        dataset = access.lock_for_writing(tx, caller, *target)
        rights = access.check_rights(tx, caller, dataset, "write")
        evidence = [_load_evidence(tx, caller, dataset, id) for id in request.evidence]
        at = request.at or max((one.record.at for one in evidence), default=None)
        note = note.model_copy(update={"scope": _statement_scope(caller, request, evidence), "at": at})
        draft = Drafter(tx, caller, dataset, correcting=False).draft(note, prepared)
        if until and until <= draft.record.at:
            raise InvalidInput(f"until ({until.isoformat()}) must be after at ({draft.record.at.isoformat()})")
        end = min(filter(None, [until, draft.record.until, *(one.record.until for one in evidence)]), default=None)
        end = end and max(end, draft.record.at)
        private_to = _private_to(caller, request, evidence)
        new = replace(draft.record, until=end, private=private_to is not None)
        draft = replace(draft, record=new, private_to=private_to, slot=slot_of(new, private_to))
        writer = Writer(tx, dataset, Selection.of(caller), [draft], {})
        saved = writer.write(draft)
        writer.close()
        if stored := records.with_id(tx, dataset, UNRESTRICTED, saved.id):
            linked = links.sources_of(tx, dataset, [stored.seq])[stored.seq]
            links.add_links(tx, dataset, stored.seq, "derives", {one.seq for one in evidence} - linked)
            if end and saved.outcome == "duplicate" and stored.record.status == "current":
                links.update_record(tx, stored, until=end)
    return replace(saved, redacted=redacted, related=saved.related if "read" in rights else [])


def _target_dataset(tx: Transaction, caller: Caller, request: Statement) -> tuple[str, str]:
    """Return the owner and name of the dataset to store a graph edit in. All of its evidence must be there too."""
    datasets = [access.find_record(tx, caller, id, "write").dataset for id in request.evidence]
    if any(dataset.is_session for dataset in datasets):
        raise InvalidInput("a session's note cannot be evidence; promote it to a dataset first")
    targets = {(dataset.owner, dataset.name) for dataset in datasets}
    if request.dataset or not targets:
        targets.add(access.write_target(tx, caller, request.dataset))
    if len(targets) > 1:
        raise InvalidInput("a statement and all of its evidence must be in one dataset")
    return targets.pop()


def _types_for(runtime: Runtime, caller: Caller, request: Statement) -> s.GraphTypes:
    with runtime.store.read() as tx:
        return graph.get_types(tx, tx.find_dataset(*_target_dataset(tx, caller, request)))


def _load_evidence(tx: Transaction, caller: Caller, dataset: DatasetRow, id: str) -> Stored:
    if (found := records.with_id(tx, dataset, Selection.of(caller), id)) is None:
        raise access.no_record(id)
    if found.record.status != "current":
        raise Conflict(f"the evidence {id!r} is {found.record.status}; find its current version with history()")
    if found.record.kind == "summary" and found.record.derived:
        raise InvalidInput("a summary is rewritten by improve(), so it cannot be evidence; name what it summarises")
    return found


def _statement_scope(caller: Caller, request: Statement, evidence: Sequence[Stored]) -> str:
    """Return the scope to store a graph edit in. Raise `InvalidInput` if it is outside the scope of any `evidence`."""
    scopes = [one.record.written_scope for one in evidence]
    scope = caller.scope_for(request.scope or max(scopes, key=len, default=None))
    if outside := [other for other in scopes if not within(scope, other)]:
        raise InvalidInput(f"the scope {scope!r} is not within {outside[0]!r}, where its evidence is")
    return scope


def _private_to(caller: Caller, request: Statement, evidence: Sequence[Stored]) -> str | None:
    """Return the only user who may read a graph edit, or None if it is shared. Private `evidence` makes it private."""
    readers = {one.private_to for one in evidence if one.private_to}
    if len(readers) > 1:
        raise InvalidInput("the evidence is private to several users; a statement can be private to only one")
    if readers and request.private is False:
        raise InvalidInput("the evidence is private, so the statement cannot be shared")
    return next(iter(readers), caller.user if request.private else None)


def _with_type(name: str, type: str | None) -> str:
    return f"{name} ({type.replace('_', ' ')})" if type else name


def _sentence(start: str, attributes: Mapping[str, Any]) -> str:
    parts = (f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in sorted(attributes.items()))
    return "; ".join([start, *parts]).removesuffix(".") + "."


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    s.Relate: relate,
    s.AddEntity: add_entity,
    s.Identify: identify,
    s.EndRelation: end_relation,
    s.GetTypes: get_types,
    s.SetTypes: set_types,
    s.BuildGraph: build,
}
