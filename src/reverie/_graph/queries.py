"""Operations that read the graph, and the file formats in which it is exported."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from datetime import datetime
from html import escape
from typing import Any

from reverie._graph import traverse
from reverie._graph.mentions import Extractor
from reverie._graph.subgraph import MergedGraph, Node, rank_edges
from reverie._graph.traverse import Explorer, key_terms, open_explorer, open_search
from reverie._protocol import graph as g
from reverie._protocol.base import Caller, Request
from reverie._protocol.graph import Entity, RecordExtraction, Relation
from reverie._runtime import Runtime
from reverie._store import graph
from reverie._text.graph.names import entity_key
from reverie._text.terms import fold

#: A list of entities is made from this many of the newest records.
_LISTED_RECORDS = 5_000
_PAGE_SIZE = 1_000
#: A relation between the indexes of its subject and object in the list of entities. A value's index is None.
Link = tuple[int, Relation, int | None]
#: XML 1.0 cannot represent these characters, not even as references.
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NODE_KEYS = {"name": "string", "type": "string", "aliases": "string", "attributes": "string", "mentions": "int"}
_EDGE_KEYS = {
    **dict.fromkeys(("predicate", "since", "until", "evidence", "origin", "attributes"), "string"),
    **dict.fromkeys(("is_value", "disputed"), "boolean"),
}


def entity(runtime: Runtime, caller: Caller, request: g.GetEntity) -> g.Profile:
    with open_explorer(runtime, caller, request) as explorer:
        name, subgraph, limit = explorer.find(request.name), explorer.subgraph, request.limit
    node = subgraph.resolver.of(name)
    edges = subgraph.edges(node) | subgraph.co_mentions(node)
    ranked = rank_edges(edges)
    groups = (
        [edge for edge in ranked if edge.stated and edge.subject == node],
        [edge for edge in ranked if edge.subject != node],
        [edge for edge in ranked if not edge.stated],
    )
    shown = ({edge: edges[edge] for edge in group[:limit]} for group in groups)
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
    """Return the shortest chain between two entities. Co-mentions are used only if stated relations give none."""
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


def merge_extractions(extractions: Iterable[RecordExtraction]) -> tuple[list[Entity], list[Link]]:
    """Merge extractions into the entities and the stated relations of an export."""
    subgraph = MergedGraph()
    subgraph.add(extractions)
    indexes = {node: index for index, node in enumerate(subgraph.nodes())}
    links = [
        (index, relation, indexes[edge.object] if isinstance(edge.object, Node) else None)
        for node, index in indexes.items()
        for edge, support in subgraph.edges(node).items()
        if edge.subject == node
        for relation in subgraph.relations({edge: support})
    ]
    return [subgraph.entity(node) for node in indexes], links


def _graphml(entities: Sequence[Entity], links: Sequence[Link]) -> Iterator[str]:
    """Yield a graph as GraphML. An edge needs two nodes, so a value is a node of type "value". Lists are JSON text."""
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for owner, keys in ("node", _NODE_KEYS), ("edge", _EDGE_KEYS):
        for name, type in keys.items():
            yield f'<key id="{owner}_{name}" for="{owner}" attr.name="{name}" attr.type="{type}"/>\n'
    yield '<graph edgedefault="directed">\n'
    nodes = {f"n{number}": _as_dict(entity) for number, entity in enumerate(entities)}
    for number, (_, relation, target) in enumerate(links):
        if target is None:
            nodes[f"v{number}"] = {"name": relation.object, "type": "value"}
    for id, values in nodes.items():
        yield f'<node id="{id}">{"".join(_graphml_data("node", values, _NODE_KEYS))}</node>\n'
    for number, (source, relation, target) in enumerate(links):
        end = f"v{number}" if target is None else f"n{target}"
        data = "".join(_graphml_data("edge", _as_dict(relation), _EDGE_KEYS))
        yield f'<edge id="e{number}" source="n{source}" target="{end}">{data}</edge>\n'
    yield "</graph>\n</graphml>\n"


def _graphml_data(owner: str, values: dict[str, Any], keys: Iterable[str]) -> Iterator[str]:
    for name in keys:
        if (value := values.get(name)) is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            written = escape(_NOT_XML.sub("\ufffd", text), quote=False).replace("\r", "&#13;")
            yield f'<data key="{owner}_{name}">{written}</data>'


def _json(entities: Sequence[Entity], links: Sequence[Link]) -> Iterator[str]:
    yield '{"entities": ['
    yield from _json_items(entities)
    yield '\n], "relations": ['
    yield from _json_items(relation for _, relation, _ in links)
    yield "\n]}\n"


def _json_items(values: Iterable[Entity | Relation]) -> Iterator[str]:
    for number, value in enumerate(values):
        yield f"{',' if number else ''}\n{json.dumps(_as_dict(value), ensure_ascii=False)}"


def _as_dict(value: Entity | Relation) -> dict[str, Any]:
    values = {field.name: getattr(value, field.name) for field in fields(value)}
    return {name: one.isoformat() if isinstance(one, datetime) else one for name, one in values.items()}


FORMATS: dict[str, Callable[[Sequence[Entity], Sequence[Link]], Iterator[str]]] = {"graphml": _graphml, "json": _json}


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    g.GetEntity: entity,
    g.GetNeighbours: neighbours,
    g.FindPath: path,
    g.GetTimeline: timeline,
    g.ListEntities: entities,
    g.ExportGraph: export,
}
