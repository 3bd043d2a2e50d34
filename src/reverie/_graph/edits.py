"""The operations that change the graph."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from reverie._graph import conforming, recording
from reverie._protocol import graph_edits as s
from reverie._protocol.base import Caller, Request
from reverie._protocol.write import Note
from reverie._runtime import Runtime
from reverie._store import access, datasets, graph_types, jobs, records
from reverie._store.selection import Selection
from reverie._types.records import Record, Saved
from reverie._write import versions
from reverie._write.drafts import Drafter
from reverie._write.prepare import prepare
from reverie._write.writer import Writer
from reverie.errors import InvalidInput, PermissionDenied


def _types_for(runtime: Runtime, caller: Caller, request: s.Statement) -> s.GraphTypes:
    with runtime.store.read() as tx:
        return graph_types.get(tx, datasets.named(tx, *recording.place(tx, caller, request)))


def _typed(name: str, type: str | None) -> str:
    return f"{name} ({type.replace('_', ' ')})" if type else name


def _sentence(start: str, attributes: Mapping[str, Any]) -> str:
    parts = (f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in sorted(attributes.items()))
    return "; ".join([start, *parts]).removesuffix(".") + "."


def relate(runtime: Runtime, caller: Caller, request: s.Relate) -> Saved:
    own = conforming.relation(_types_for(runtime, caller, request), request)
    target = _typed(request.object, own.get("object_type")) if request.object else f'"{request.value}"'
    start = f"{_typed(request.subject, own.get('subject_type'))} {request.predicate.replace('_', ' ')} {target}"
    # A closed period stands by itself, so that one relation can have held several times.
    period = request.until and [request.at, request.until]
    identity = [request.subject.casefold(), request.predicate, (request.object or "").casefold(), request.value, period]
    text = _sentence(start, request.attributes)
    return recording.record(
        runtime, caller, request, text, {"relations": [own]}, identity=identity, until=request.until
    )


def add_entity(runtime: Runtime, caller: Caller, request: s.AddEntity) -> Saved:
    own = conforming.entity(_types_for(runtime, caller, request), request)
    text = _sentence(_typed(request.name, request.type), request.attributes)
    return recording.record(runtime, caller, request, text, own, identity=[request.name.casefold()])


def identify(runtime: Runtime, caller: Caller, request: s.Identify) -> Saved:
    """A merge and a split of two names have one key, so the later supersedes the earlier."""
    names = [request.first, request.second]
    text = _sentence((" is also known as " if request.same else " is not the same as ").join(names), {})
    own = {"same" if request.same else "different": names}
    return recording.record(runtime, caller, request, text, own, identity=sorted(name.casefold() for name in names))


def end_relation(runtime: Runtime, caller: Caller, request: s.EndRelation) -> Record:
    with runtime.store.write() as tx:
        stored = access.locate_and_lock(tx, caller, request.id, "write")
        record, at = stored.record, request.at or tx.time
        if s.STATED not in record.metadata or record.derived:
            raise InvalidInput("only a stated relation can be ended; one read from a text ends when that is replaced")
        versions.require_last(tx, stored)
        if not record.at <= at <= tx.time:
            raise InvalidInput(f"at must be between the relation's start ({record.at.isoformat()}) and now")
        versions.end(tx, Selection.of(caller), stored, at)
        return records.reload(tx, stored).record


def get_types(runtime: Runtime, caller: Caller, request: s.GetTypes) -> s.GraphTypes:
    with runtime.store.read() as tx:
        return graph_types.get(tx, access.require(tx, caller, request.dataset, "read"))


def set_types(runtime: Runtime, caller: Caller, request: s.SetTypes) -> s.GraphTypes:
    """Types are settings, so the write policy neither refuses them nor makes them expire."""
    changes = {name: getattr(request, name) for name in request.model_fields_set - {"dataset"}}
    note = Note.of(text="graph settings", key=graph_types.KEY, scope="/", importance=0.0)
    embedder = runtime.embedder()
    [prepared] = prepare(runtime, embedder, [note])
    with runtime.store.write() as tx:
        owner, name = access.for_writing(tx, caller, request.dataset)
        if not access.controls(caller, owner) or caller.scope != "/":
            raise PermissionDenied("only a dataset's owner can set up its graph, and not through a view of one scope")
        dataset = access.lock_for_writing(tx, caller, owner, name)
        types = replace(old := graph_types.get(tx, dataset), **changes)
        conforming.check_types(types)
        if types != old:
            if prepared.indexed.vectors is not None:
                runtime.embedding.confirm(tx, embedder, claim=True)
            earlier = [stored.record.id for stored in graph_types.holders(tx, dataset)]
            note = Note.of(**dict(note) | {"metadata": graph_types.as_metadata(types), "replaces": earlier})
            draft = Drafter(tx, caller, dataset, correcting=False).draft(note, prepared)
            writer = Writer(tx, dataset, Selection.of(caller), [draft], None)
            writer.write(draft)
            writer.close()
    return types


def build(runtime: Runtime, caller: Caller, request: s.BuildGraph) -> int:
    if runtime.llm is None and not request.dry_run:
        raise InvalidInput("building the graph needs an LLM; give one with llm=, --llm or REVERIE_LLM")
    with runtime.store.write() as tx:
        found = access.require(tx, caller, request.dataset, "write")
        if not found or not (dataset := datasets.lock(tx, found)):
            return 0
        access.check(tx, caller, dataset, "read", "write")
        ids = jobs.unread(tx, caller, dataset)
        if not request.dry_run:
            jobs.add(tx, dataset, ids, tx.time)
        return len(ids)


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    s.Relate: relate,
    s.AddEntity: add_entity,
    s.Identify: identify,
    s.EndRelation: end_relation,
    s.GetTypes: get_types,
    s.SetTypes: set_types,
    s.BuildGraph: build,
}
