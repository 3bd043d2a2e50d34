"""`memory.graph`: reading and editing entities and their relations."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel

from reverie._client.signatures import AsyncWrapper, arguments, awaited, public_methods, without_none
from reverie._protocol import graph as queries
from reverie._protocol import graph_edits as edits
from reverie._protocol.admin import CatchUp
from reverie._protocol.base import View
from reverie._protocol.graph import Chain, Entities, GraphSize, Profile, Subgraph, Timeline
from reverie._protocol.graph_edits import GraphTypes, describe_types, end_fields, entity_fields, relation_fields
from reverie._transport.handle import Handle, path_outside_store
from reverie._types import files
from reverie._types.records import Origin, Record, Saved, Time
from reverie.errors import InvalidInput, StoreError


def _combine(implied: Mapping[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Merge the fields `implied` by positional arguments with the `given` keywords. Raise if a field is in both."""
    given = without_none(given)
    if twice := sorted(implied.keys() & given.keys()):
        raise InvalidInput(f"{twice[0]} is already given by the other arguments")
    return {**implied, **given}


@public_methods
class Graph:
    """Entities and their relations, from `memory.graph`. It shows only what is stated by records that you may read.

    An unknown entity raises `NotFound`.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def entity(
        self,
        name: str,
        *,
        limit: int = 100,
        dataset: str | None = None,
        scope: str | None = None,
        as_of: Time | None = None,
    ) -> Profile:
        """Return an entity with its relations and the records that mention it, up to `limit` of each.

        Args:
            dataset, scope, as_of: Read only this dataset, this scope and below, and what was true at this time.
        """
        return self._handle.send(queries.GetEntity.of(**arguments(locals())))

    def neighbours(
        self,
        name: str,
        depth: int = 1,
        *,
        predicates: str | Sequence[str] | None = None,
        limit: int = 50,
        dataset: str | None = None,
        scope: str | None = None,
        as_of: Time | None = None,
    ) -> Subgraph:
        """Return up to `limit` entities within `depth` relations of `name`, following only `predicates` if given.

        Args:
            dataset, scope, as_of: Read only this dataset, this scope and below, and what was true at this time.
        """
        return self._handle.send(queries.GetNeighbours.of(**arguments(locals())))

    def path(
        self,
        start: str,
        end: str,
        *,
        max_hops: int = 4,
        dataset: str | None = None,
        scope: str | None = None,
        as_of: Time | None = None,
    ) -> Chain:
        """Find the shortest path of up to `max_hops` relations. If there is none, link entities mentioned together.

        Args:
            dataset, scope, as_of: Read only this dataset, this scope and below, and what was true at this time.
        """
        return self._handle.send(queries.FindPath.of(**arguments(locals())))

    def timeline(
        self,
        name: str,
        *,
        limit: int = 100,
        dataset: str | None = None,
        scope: str | None = None,
        as_of: Time | None = None,
    ) -> Timeline:
        """Return an entity's latest `limit` relations and mentions in order of time, including those that have ended.

        Args:
            dataset, scope, as_of: Read only this dataset, this scope and below, and what was true at this time.
        """
        return self._handle.send(queries.GetTimeline.of(**arguments(locals())))

    def entities(
        self,
        search: str | None = None,
        *,
        type: str | None = None,
        limit: int = 50,
        dataset: str | None = None,
        scope: str | None = None,
        as_of: Time | None = None,
    ) -> Entities:
        """List the `limit` most mentioned entities, or only those with `search` in a name or of one `type`.

        Args:
            dataset, scope, as_of: Read only this dataset, this scope and below, and what was true at this time.
        """
        return self._handle.send(queries.ListEntities.of(**arguments(locals())))

    def export(
        self,
        file: str | os.PathLike[str],
        format: Literal["graphml", "json"] | None = None,
        *,
        overwrite: bool = False,
        dataset: str | None = None,
        scope: str | None = None,
        as_of: Time | None = None,
    ) -> GraphSize:
        """Write every entity and stated relation to a file, atomically. `overwrite` replaces an existing file.

        Args:
            format: "graphml" or "json". Default: the file's extension.
            dataset, scope, as_of: Read only this dataset, this scope and below, and what was true at this time.
        """
        from reverie._graph.export import FORMATS, merge_extractions

        path = path_outside_store(self._handle, file)
        chosen = path.suffix.lower().removeprefix(".") if format is None else format
        if not isinstance(chosen, str) or chosen not in FORMATS:
            raise InvalidInput("name a file in .graphml or .json, or give one of those two as the format")
        pages = self._handle.pages(queries.ExportGraph.of(dataset=dataset, scope=scope, as_of=as_of))
        try:
            with files.atomic_write(path, overwrite=overwrite) as draft, draft.open("w", encoding="utf-8") as stream:
                entities, links = merge_extractions(one for page in pages for one in page.testimonies)
                stream.writelines(FORMATS[chosen](entities, links))
        except OSError as error:
            raise StoreError(f"cannot write {path}: {error.strerror or error}") from error
        return GraphSize(len(entities), len(links))

    def relate(
        self,
        subject: str | BaseModel,
        predicate: str | None = None,
        object: str | BaseModel | None = None,
        *,
        value: str | None = None,
        subject_type: str | None = None,
        object_type: str | None = None,
        attributes: Mapping[str, Any] | None = None,
        until: Time | None = None,
        dataset: str | None = None,
        scope: str | None = None,
        private: bool | None = None,
        at: Time | None = None,
        source: str | None = None,
        origin: Origin | None = None,
        verified: bool | None = None,
        confidence: float | None = None,
        evidence: str | Sequence[str] | None = None,
    ) -> Saved:
        """Store a relation as a record, given its three parts or an instance of a relation model.

        Args:
            value: A plain value, such as a price, in place of an `object` entity.
            subject_type, object_type, attributes, until: The entities' types, and the relation's details and end.
            evidence: The ids of source records. It ends if any does.
            dataset, scope, private, at, source, origin, verified, confidence: As for `Memory.remember`.
        """
        options = arguments(locals(), omit=("subject", "predicate", "object"))
        if isinstance(subject, BaseModel) and predicate is None and object is None:
            parts = relation_fields(subject)
        else:
            parts = end_fields("subject", subject) | end_fields("object", object)
            parts["predicate"] = predicate
        return self._handle.send(edits.Relate.of(**_combine(parts, options)))

    def end(self, id: str, *, at: Time | None = None) -> Record:
        """End a stated relation, now or `at` an earlier time. It stays in the timeline."""
        return self._handle.send(edits.EndRelation.of(id=id, at=at))

    def add(
        self,
        entity: str | BaseModel,
        type: str | None = None,
        *,
        attributes: Mapping[str, Any] | None = None,
        dataset: str | None = None,
        scope: str | None = None,
        private: bool | None = None,
        at: Time | None = None,
        source: str | None = None,
        origin: Origin | None = None,
        verified: bool | None = None,
        confidence: float | None = None,
        evidence: str | Sequence[str] | None = None,
    ) -> Saved:
        """Set an entity's type and `attributes`, replacing any that were set before.

        Args:
            dataset, scope, private, at, source, origin, verified, confidence, evidence: As for `relate`.
        """
        options = arguments(locals(), omit=("entity",))
        parts = entity_fields(entity) if isinstance(entity, BaseModel) else {"name": entity}
        return self._handle.send(edits.AddEntity.of(**_combine(parts, options)))

    def merge(
        self,
        name: str,
        alias: str,
        *,
        dataset: str | None = None,
        scope: str | None = None,
        private: bool | None = None,
        at: Time | None = None,
        source: str | None = None,
        origin: Origin | None = None,
        verified: bool | None = None,
        confidence: float | None = None,
        evidence: str | Sequence[str] | None = None,
    ) -> Saved:
        """Make two names one entity, which is called `name`.

        Args:
            dataset, scope, private, at, source, origin, verified, confidence, evidence: As for `relate`.
        """
        options = arguments(locals(), omit=("name", "alias"))
        return self._handle.send(edits.Identify.of(first=name, second=alias, same=True, **options))

    def split(
        self,
        name: str,
        other: str,
        *,
        dataset: str | None = None,
        scope: str | None = None,
        private: bool | None = None,
        at: Time | None = None,
        source: str | None = None,
        origin: Origin | None = None,
        verified: bool | None = None,
        confidence: float | None = None,
        evidence: str | Sequence[str] | None = None,
    ) -> Saved:
        """Separate `other` from the entity `name`, undoing a manual or automatic merge.

        Args:
            dataset, scope, private, at, source, origin, verified, confidence, evidence: As for `relate`.
        """
        options = arguments(locals(), omit=("name", "other"))
        return self._handle.send(edits.Identify.of(first=name, second=other, same=False, **options))

    def define(
        self,
        *,
        entities: Sequence[type[BaseModel]] = (),
        relations: Sequence[type[BaseModel]] = (),
        dataset: str | None = None,
    ) -> GraphTypes:
        """Set a `dataset`'s schema to the models in `entities` and `relations`. New statements must fit it."""
        return self._handle.send(edits.SetTypes.of(dataset=dataset, **describe_types(entities, relations)))

    def types(self, *, dataset: str | None = None) -> GraphTypes:
        """Return a `dataset`'s entity and relation types, and whether an LLM extracts relations from its new texts."""
        return self._handle.send(edits.GetTypes.of(dataset=dataset))

    def automatic(self, on: bool, *, dataset: str | None = None) -> GraphTypes:
        """Turn LLM extraction of relations from a `dataset`'s new texts on or off. It is on by default."""
        return self._handle.send(edits.SetTypes.of(dataset=dataset, automatic=on))

    def build(self, *, dataset: str | None = None, wait: bool = False, dry_run: bool = False) -> int:
        """Queue a `dataset`'s unread texts for LLM extraction of relations, and return how many.

        Args:
            wait, dry_run: Also run the dataset's jobs that are due, or only count the texts.
        """
        if not isinstance(wait, bool):
            raise InvalidInput(f"wait must be True or False, not {wait!r:.60}")
        queued = self._handle.send(edits.BuildGraph.of(dataset=dataset, dry_run=dry_run))
        caller = self._handle.caller
        view = replace(self._handle, caller=caller.narrowed(View.of(dataset=caller.dataset_for(dataset))))
        while wait and not dry_run and view.send(CatchUp()).done:
            pass
        return queued


class AsyncGraph(AsyncWrapper[Graph]):
    """`Graph` for asyncio, with the same methods, awaited."""

    entity = awaited(Graph.entity)
    neighbours = awaited(Graph.neighbours)
    path = awaited(Graph.path)
    timeline = awaited(Graph.timeline)
    entities = awaited(Graph.entities)
    export = awaited(Graph.export)
    relate = awaited(Graph.relate)
    end = awaited(Graph.end)
    add = awaited(Graph.add)
    merge = awaited(Graph.merge)
    split = awaited(Graph.split)
    define = awaited(Graph.define)
    types = awaited(Graph.types)
    automatic = awaited(Graph.automatic)
    build = awaited(Graph.build)
