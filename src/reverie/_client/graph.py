"""`memory.graph`: entities, and how they are related."""

import os
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import Literal

from reverie._client.graph_editing import AsyncGraphEditing, GraphEditing
from reverie._protocol import requests_graph as g
from reverie._protocol.graph import Chain, Entities, GraphSize, Profile, Subgraph, Timeline
from reverie._transport.handle import awaited, outside_the_store, public
from reverie._types import files
from reverie.errors import InvalidInput, StoreError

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
        from reverie._graph.formats import FORMATS, merged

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
