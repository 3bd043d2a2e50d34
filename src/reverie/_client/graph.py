"""`memory.graph`: entities, and how they are related.

The methods of `memory.graph` that change it.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any, Literal, TypedDict, Unpack

from pydantic import BaseModel

from reverie._protocol import graph as g
from reverie._protocol import graph_edits as s
from reverie._protocol.admin import CatchUp
from reverie._protocol.base import View
from reverie._protocol.graph import Chain, Entities, GraphSize, Profile, Subgraph, Timeline
from reverie._protocol.graph_edits import described, end_fields, entity_fields, relation_fields
from reverie._protocol.options import When
from reverie._transport.handle import Handle, awaited, outside_the_store, public
from reverie._types import files
from reverie._types.records import Origin, Record, Saved
from reverie.errors import InvalidInput, StoreError


class StatementOptions(TypedDict, total=False):
    dataset: str | None
    scope: str | None
    private: bool | None
    at: When | None
    source: str | None
    origin: Origin | None
    verified: bool | None
    confidence: float | None
    evidence: str | Sequence[str] | None


class RelationOptions(StatementOptions, total=False):
    value: str | None
    subject_type: str | None
    object_type: str | None
    attributes: Mapping[str, Any] | None
    until: When | None


def _joined(implied: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in given.items() if value is not None}
    if twice := sorted(implied.keys() & given.keys()):
        raise InvalidInput(f"{twice[0]} is already given by the other arguments")
    return {**implied, **given}


class GraphEditing:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @public
    def relate(
        self,
        subject: str | BaseModel,
        predicate: str | None = None,
        object: str | BaseModel | None = None,
        **options: Unpack[RelationOptions],
    ) -> Saved:
        """State a relation, by its parts or as an instance of a relation model. It is stored as a record."""
        if isinstance(subject, BaseModel) and predicate is None and object is None:
            parts = relation_fields(subject)
        else:
            parts = end_fields("subject", subject) | end_fields("object", object)
            parts["predicate"] = predicate
        return self._handle.send(s.Relate.of(**_joined(parts, options)))

    @public
    def end(self, id: str, *, at: When | None = None) -> Record:
        """Say that a stated relation has stopped holding. It stays in the timeline, and `restore` undoes this."""
        return self._handle.send(s.EndRelation.of(id=id, at=at))

    @public
    def add(
        self,
        entity: str | BaseModel,
        type: str | None = None,
        *,
        attributes: Mapping[str, Any] | None = None,
        **options: Unpack[StatementOptions],
    ) -> Saved:
        """State an entity's type and attributes, in place of those that were last stated for its name."""
        parts = entity_fields(entity) if isinstance(entity, BaseModel) else {"name": entity}
        return self._handle.send(s.AddEntity.of(**_joined(parts, {"type": type, "attributes": attributes, **options})))

    @public
    def merge(self, name: str, alias: str, **options: Unpack[StatementOptions]) -> Saved:
        """Make two names one entity, which goes by the first."""
        return self._handle.send(s.Identify.of(**_joined({"first": name, "second": alias, "same": True}, options)))

    @public
    def split(self, name: str, other: str, **options: Unpack[StatementOptions]) -> Saved:
        """Make the second spelling an entity of its own, whether rules or a merge had joined it to the first."""
        return self._handle.send(s.Identify.of(**_joined({"first": name, "second": other, "same": False}, options)))

    @public
    def define(
        self,
        *,
        entities: Sequence[type[BaseModel]] = (),
        relations: Sequence[type[BaseModel]] = (),
        dataset: str | None = None,
    ) -> s.GraphTypes:
        """Replace a dataset's types. What is stated, or read by an LLM, from now on must fit them."""
        return self._handle.send(s.SetTypes.of(dataset=dataset, **described(entities, relations)))

    @public
    def types(self, *, dataset: str | None = None) -> s.GraphTypes:
        """A dataset's types, and whether an LLM reads its new texts."""
        return self._handle.send(s.GetTypes.of(dataset=dataset))

    @public
    def automatic(self, on: bool, *, dataset: str | None = None) -> s.GraphTypes:
        """Say whether a dataset's new texts are queued for an LLM to read their relations. At first they are."""
        return self._handle.send(s.SetTypes.of(dataset=dataset, automatic=on))

    @public
    def build(self, *, dataset: str | None = None, wait: bool = False, dry_run: bool = False) -> int:
        """Queue the texts that no LLM has read, and count them. `wait` runs the dataset's jobs that are due."""
        if not isinstance(wait, bool):
            raise InvalidInput(f"wait must be True or False, not {wait!r:.60}")
        queued = self._handle.send(s.BuildGraph.of(dataset=dataset, dry_run=dry_run))
        caller = self._handle.caller
        view = replace(self._handle, caller=caller.narrowed(View.of(dataset=caller.dataset_for(dataset))))
        while wait and not dry_run and view.send(CatchUp()).done:
            pass
        return queued


class AsyncGraphEditing:
    def __init__(self, open: Callable[[], Any]) -> None:
        self._open = open

    relate = awaited(GraphEditing.relate)
    end = awaited(GraphEditing.end)
    add = awaited(GraphEditing.add)
    merge = awaited(GraphEditing.merge)
    split = awaited(GraphEditing.split)
    define = awaited(GraphEditing.define)
    types = awaited(GraphEditing.types)
    automatic = awaited(GraphEditing.automatic)
    build = awaited(GraphEditing.build)


Time = datetime | date | str | None


class Graph(GraphEditing):
    """Entities and relations, as far as one handle may read their evidence. An unknown entity is `NotFound`."""

    @public
    def entity(
        self, name: str, *, limit: int = 100, dataset: str | None = None, scope: str | None = None, as_of: Time = None
    ) -> Profile:
        """An entity with its relations and the records that mention it. `limit` applies to each list."""
        return self._handle.send(g.GetEntity.of(name=name, limit=limit, dataset=dataset, scope=scope, as_of=as_of))

    @public
    def neighbours(
        self,
        name: str,
        depth: int = 1,
        *,
        predicates: str | Sequence[str] | None = None,
        limit: int = 50,
        dataset: str | None = None,
        scope: str | None = None,
        as_of: Time = None,
    ) -> Subgraph:
        """Up to `limit` entities within `depth` relations of one, in either direction."""
        part = {"dataset": dataset, "scope": scope, "as_of": as_of}
        return self._handle.send(g.GetNeighbours.of(name=name, depth=depth, predicates=predicates, limit=limit, **part))

    @public
    def path(
        self,
        start: str,
        end: str,
        *,
        max_hops: int = 4,
        dataset: str | None = None,
        scope: str | None = None,
        as_of: Time = None,
    ) -> Chain:
        """The shortest chain of stated relations or, if there is none, one through entities mentioned together."""
        part = {"dataset": dataset, "scope": scope, "as_of": as_of}
        return self._handle.send(g.FindPath.of(start=start, end=end, max_hops=max_hops, **part))

    @public
    def timeline(
        self, name: str, *, limit: int = 100, dataset: str | None = None, scope: str | None = None, as_of: Time = None
    ) -> Timeline:
        """An entity's latest relations and mentions in order of time, with those that have ended."""
        return self._handle.send(g.GetTimeline.of(name=name, limit=limit, dataset=dataset, scope=scope, as_of=as_of))

    @public
    def entities(
        self,
        search: str | None = None,
        *,
        type: str | None = None,
        limit: int = 50,
        dataset: str | None = None,
        scope: str | None = None,
        as_of: Time = None,
    ) -> Entities:
        """The most mentioned entities, or those with `search` in a name."""
        part = {"dataset": dataset, "scope": scope, "as_of": as_of}
        return self._handle.send(g.ListEntities.of(search=search, type=type, limit=limit, **part))

    @public
    def export(
        self,
        file: str | os.PathLike[str],
        format: Literal["graphml", "json"] | None = None,
        *,
        overwrite: bool = False,
        dataset: str | None = None,
        scope: str | None = None,
        as_of: Time = None,
    ) -> GraphSize:
        """Write every entity and stated relation to a file, whole or not at all. Its extension gives the format."""
        from reverie._graph.queries import FORMATS, merged

        path = outside_the_store(self._handle, file)
        chosen = path.suffix.lower().removeprefix(".") if format is None else format
        if not isinstance(chosen, str) or chosen not in FORMATS:
            raise InvalidInput("name a file in .graphml or .json, or give one of those two as the format")
        request = g.ExportGraph.of(dataset=dataset, scope=scope, as_of=as_of)
        try:
            with files.whole(path, overwrite=overwrite) as draft, draft.open("w", encoding="utf-8") as stream:
                entities, links = merged(self._testimonies(request))
                stream.writelines(FORMATS[chosen](entities, links))
        except OSError as error:
            raise StoreError(f"cannot write {path}: {error.strerror or error}") from error
        return GraphSize(len(entities), len(links))

    def _testimonies(self, request: g.ExportGraph) -> Iterator[g.Testimony]:
        while True:
            page = self._handle.send(request)
            yield from page.testimonies
            if page.after is None:
                return
            request = request.model_copy(update={"after": page.after})


class AsyncGraph(AsyncGraphEditing):
    """`Graph`'s methods, awaited."""

    entity = awaited(Graph.entity)
    neighbours = awaited(Graph.neighbours)
    path = awaited(Graph.path)
    timeline = awaited(Graph.timeline)
    entities = awaited(Graph.entities)
    export = awaited(Graph.export)
