"""Operations that read the graph."""

from collections.abc import Callable
from typing import Any

from reverie._graph import traverse
from reverie._graph.mentions import Extractor
from reverie._graph.traverse import Explorer, key_terms, open_explorer, open_search
from reverie._protocol import graph as g
from reverie._protocol.base import Caller, Request
from reverie._protocol.graph import Entity
from reverie._runtime import Runtime
from reverie._store import graph
from reverie._text.graph.names import entity_key
from reverie._text.terms import fold

#: A list of entities is made from this many of the newest records.
_LISTED_RECORDS = 5_000
_PAGE_SIZE = 1_000


def entity(runtime: Runtime, caller: Caller, request: g.GetEntity) -> g.Profile:
    with open_explorer(runtime, caller, request) as explorer:
        name, subgraph, limit = explorer.find(request.name), explorer.subgraph, request.limit
    node = subgraph.resolver.of(name)
    ranked = subgraph.ranked_edges(node)
    groups = (
        [edge for edge in ranked if edge.stated and edge.subject == node],
        [edge for edge in ranked if edge.subject != node],
        [edge for edge in ranked if not edge.stated],
    )
    shown = ({edge: ranked[edge] for edge in group[:limit]} for group in groups)
    outgoing, incoming, together = map(subgraph.relations, shown)
    records = explorer.records(node)
    return g.Profile(
        entity=subgraph.entity(node),
        outgoing=outgoing,
        incoming=incoming,
        mentioned_with=together,
        records=records[::-1][:limit],
        complete=explorer.complete and max(len(records), *map(len, groups)) <= limit,
    )


def neighbours(runtime: Runtime, caller: Caller, request: g.GetNeighbours) -> g.Subgraph:
    predicates = {form for given in request.predicates or () for form in (given, "_".join(given.lower().split()))}
    with open_explorer(runtime, caller, request) as explorer:
        return traverse.neighbours(explorer, explorer.find(request.name), request.depth, predicates, request.limit)


def path(runtime: Runtime, caller: Caller, request: g.FindPath) -> g.Chain:
    """Return the shortest chain of relations between two entities. Failing that, link entities named in one text."""
    with open_explorer(runtime, caller, request) as explorer:
        start, end = explorer.find(request.start), explorer.find(request.end)
        if not explorer.complete:
            explorer.read_together(start, end)
        for co_mentions in False, True:
            steps = traverse.shortest_path(explorer, start, end, request.max_hops, co_mentions=co_mentions)
            if steps is not None:
                is_direct = not co_mentions and len(steps) < 2
                return g.Chain(explorer.subgraph.relations(steps), explorer.complete or is_direct)
    return g.Chain([], explorer.complete)


def timeline(runtime: Runtime, caller: Caller, request: g.GetTimeline) -> g.Timeline:
    """Return an entity's relations, and the other records that mention it, in chronological order."""
    with open_explorer(runtime, caller, request, history=True) as explorer:
        name, subgraph = explorer.find(request.name), explorer.subgraph
    node = subgraph.resolver.of(name)
    relations = subgraph.relations(subgraph.edges(node))
    cited = {id for relation in relations for id in relation.evidence}
    events = [g.TimelineEvent(relation.since, relation.until, relation=relation) for relation in relations]
    events += [g.TimelineEvent(one.at, one.until, record=one) for one in explorer.records(node) if one.id not in cited]
    events.sort(key=lambda event: (event.at, event.until is None, event.until or event.at))
    complete = explorer.complete and len(events) <= request.limit
    return g.Timeline(subgraph.entity(node), events[-request.limit :], complete)


def entities(runtime: Runtime, caller: Caller, request: g.ListEntities) -> g.Entities:
    with open_explorer(runtime, caller, request) as explorer:
        # The index has whole words only, so a partial word is looked for among the newest records.
        words = key_terms(entity_key(request.search)) if request.search else frozenset()
        found = _matching_entities(explorer, request, words) or _matching_entities(explorer, request, frozenset())
    found.sort(key=lambda entity: (-entity.mentions, entity.name))
    return g.Entities(found[: request.limit], explorer.complete and len(found) <= request.limit)


def _matching_entities(explorer: Explorer, request: g.ListEntities, terms: frozenset[int]) -> list[Entity]:
    explorer.read(terms, _LISTED_RECORDS)
    subgraph = explorer.subgraph
    if terms:  # The records that use an entity's other names have not been read yet.
        nodes = [node for node in subgraph.nodes() if _matches(subgraph.entity(node), request)]
        for name in [explorer.first_mention(node) for node in nodes]:
            if len(subgraph.resolver.members(subgraph.resolver.of(name))) > 1:
                explorer.load(name)
    return [entity for entity in map(subgraph.entity, subgraph.nodes()) if _matches(entity, request)]


def _matches(entity: Entity, request: g.ListEntities) -> bool:
    if request.type and entity.type.casefold() != request.type.casefold():
        return False
    if not (search := request.search):
        return True
    wanted = key_terms(entity_key(search))
    names = entity.name, *entity.aliases
    return any(fold(search) in fold(name) or (wanted and wanted <= key_terms(name)) for name in names)


def export(runtime: Runtime, caller: Caller, request: g.ExportGraph) -> g.ExtractionPage:
    """Return what one page of records says about entities and relations. The client merges the pages."""
    with open_search(runtime, caller, request) as search:
        if search is None:
            return g.ExtractionPage([], None)
        seqs = graph.page_after(search, request.after, _PAGE_SIZE)
        extracted = Extractor(search, request.as_of).extract(seqs, follow=False)
    return g.ExtractionPage(extracted, seqs[-1] if len(seqs) == _PAGE_SIZE else None)


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    g.GetEntity: entity,
    g.GetNeighbours: neighbours,
    g.FindPath: path,
    g.GetTimeline: timeline,
    g.ListEntities: entities,
    g.ExportGraph: export,
}
