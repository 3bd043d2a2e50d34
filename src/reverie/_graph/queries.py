"""Operations that read the graph.

A whole graph as GraphML or as JSON, a line at a time.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from datetime import datetime
from html import escape
from typing import Any

from reverie._graph import traverse
from reverie._graph.mentions import Hearing
from reverie._graph.subgraph import Node, Web, strongest
from reverie._graph.traverse import Explorer, exploring, searching, terms_of
from reverie._protocol import graph as g
from reverie._protocol.base import Caller, Request
from reverie._protocol.graph import (
    Chain,
    Entities,
    Entity,
    Profile,
    Relation,
    Subgraph,
    Testimony,
    Timeline,
    TimelineEvent,
)
from reverie._runtime import Runtime
from reverie._store import graph
from reverie._text.graph.names import entity_key
from reverie._text.terms import fold

#: A list of entities is made from this many of the newest records.
SURVEYED = 5_000
_PAGE = 1_000


def entity(runtime: Runtime, caller: Caller, request: g.GetEntity) -> Profile:
    with exploring(runtime, caller, request) as explorer:
        name, web, limit = explorer.find(request.name), explorer.web, request.limit
    node = web.identity.of(name)
    edges = web.edges(node) | web.companions(node)
    ranked = strongest(edges)
    groups = (
        [edge for edge in ranked if edge.stated and edge.subject == node],
        [edge for edge in ranked if edge.subject != node],
        [edge for edge in ranked if not edge.stated],
    )
    outgoing, incoming, together = (web.relations({edge: edges[edge] for edge in group[:limit]}) for group in groups)
    records = explorer.records(node)
    return Profile(
        entity=web.entity(node),
        outgoing=outgoing,
        incoming=incoming,
        mentioned_with=together,
        records=records[::-1][:limit],
        complete=explorer.complete and max(len(records), *map(len, groups)) <= limit,
    )


def neighbours(runtime: Runtime, caller: Caller, request: g.GetNeighbours) -> Subgraph:
    predicates = {way for own in request.predicates or () for way in (own, "_".join(own.lower().split()))}
    with exploring(runtime, caller, request) as explorer:
        return traverse.neighbours(explorer, explorer.find(request.name), request.depth, predicates, request.limit)


def path(runtime: Runtime, caller: Caller, request: g.FindPath) -> Chain:
    with exploring(runtime, caller, request) as explorer:
        start, end = explorer.find(request.start), explorer.find(request.end)
        if not explorer.complete:
            explorer.read_together(start, end)
        return traverse.path(explorer, start, end, request.max_hops)


def timeline(runtime: Runtime, caller: Caller, request: g.GetTimeline) -> Timeline:
    with exploring(runtime, caller, request, history=True) as explorer:
        name, web = explorer.find(request.name), explorer.web
    node = web.identity.of(name)
    relations = web.relations(web.edges(node))
    cited = {id for relation in relations for id in relation.evidence}
    events = [TimelineEvent(relation.since, relation.until, relation=relation) for relation in relations]
    events += [TimelineEvent(one.at, one.until, record=one) for one in explorer.records(node) if one.id not in cited]
    events.sort(key=lambda event: (event.at, event.until is None, event.until or event.at))
    return Timeline(web.entity(node), events[-request.limit :], explorer.complete and len(events) <= request.limit)


def _fits(entity: Entity, request: g.ListEntities) -> bool:
    if request.type and entity.type.casefold() != request.type.casefold():
        return False
    if not (search := request.search):
        return True
    wanted = terms_of(entity_key(search))
    names = entity.name, *entity.aliases
    return any(fold(search) in fold(name) or (wanted and wanted <= terms_of(name)) for name in names)


def _fitting(explorer: Explorer, request: g.ListEntities, terms: frozenset[int]) -> list[Entity]:
    explorer.read(terms, SURVEYED)
    web = explorer.web
    if terms:  # The records that use an entity's other names have not been read yet.
        for name in [explorer.name_of(node) for node in web.nodes() if _fits(web.entity(node), request)]:
            if len(web.identity.members(web.identity.of(name))) > 1:
                explorer.open(name)
    return [entity for entity in map(web.entity, web.nodes()) if _fits(entity, request)]


def entities(runtime: Runtime, caller: Caller, request: g.ListEntities) -> Entities:
    with exploring(runtime, caller, request) as explorer:
        # The index has whole words only, so part of one is looked for among the newest records.
        words = terms_of(entity_key(request.search)) if request.search else frozenset()
        found = _fitting(explorer, request, words) or _fitting(explorer, request, frozenset())
    found.sort(key=lambda entity: (-entity.mentions, entity.name))
    return Entities(found[: request.limit], explorer.complete and len(found) <= request.limit)


def export(runtime: Runtime, caller: Caller, request: g.ExportGraph) -> g.Testimonies:
    with searching(runtime, caller, request) as search:
        if search is None:
            return g.Testimonies([], None)
        seqs = graph.following(search, request.after, _PAGE)
        heard = Hearing(search, request.as_of).hear(seqs, follow=False)
    return g.Testimonies(heard, seqs[-1] if len(seqs) == _PAGE else None)


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    g.GetEntity: entity,
    g.GetNeighbours: neighbours,
    g.FindPath: path,
    g.GetTimeline: timeline,
    g.ListEntities: entities,
    g.ExportGraph: export,
}


#: A relation, with the places of its subject and object among the entities. A value has none.
Link = tuple[int, Relation, int | None]

#: XML 1.0 has no way to write these, not even as references.
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NODE_KEYS = {"name": "string", "type": "string", "aliases": "string", "attributes": "string", "mentions": "int"}
_EDGE_KEYS = {
    **dict.fromkeys(("predicate", "since", "until", "evidence", "origin", "attributes"), "string"),
    **dict.fromkeys(("is_value", "disputed"), "boolean"),
}


def merged(testimonies: Iterable[Testimony]) -> tuple[list[Entity], list[Link]]:
    web = Web()
    web.add(testimonies)
    places = {node: place for place, node in enumerate(web.nodes())}
    links = [
        (place, relation, places[edge.object] if isinstance(edge.object, Node) else None)
        for node, place in places.items()
        for edge, support in web.edges(node).items()
        if edge.subject == node
        for relation in web.relations({edge: support})
    ]
    return [web.entity(node) for node in places], links


def _plain(value: Entity | Relation) -> dict[str, Any]:
    own = {field.name: getattr(value, field.name) for field in fields(value)}
    return {name: one.isoformat() if isinstance(one, datetime) else one for name, one in own.items()}


def _data(owner: str, values: dict[str, Any], keys: Iterable[str]) -> Iterator[str]:
    for name in keys:
        if (value := values.get(name)) is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            written = escape(_NOT_XML.sub("\ufffd", text), quote=False).replace("\r", "&#13;")
            yield f'<data key="{owner}_{name}">{written}</data>'


def graphml(entities: Sequence[Entity], links: Sequence[Link]) -> Iterator[str]:
    """An edge needs two ends, so each value is a node of the type "value". Lists and attributes are JSON text."""
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for owner, keys in ("node", _NODE_KEYS), ("edge", _EDGE_KEYS):
        for name, type in keys.items():
            yield f'<key id="{owner}_{name}" for="{owner}" attr.name="{name}" attr.type="{type}"/>\n'
    yield '<graph edgedefault="directed">\n'
    nodes = {f"n{number}": _plain(entity) for number, entity in enumerate(entities)}
    for number, (_, relation, target) in enumerate(links):
        if target is None:
            nodes[f"v{number}"] = {"name": relation.object, "type": "value"}
    for id, values in nodes.items():
        yield f'<node id="{id}">{"".join(_data("node", values, _NODE_KEYS))}</node>\n'
    for number, (source, relation, target) in enumerate(links):
        end = f"v{number}" if target is None else f"n{target}"
        data = "".join(_data("edge", _plain(relation), _EDGE_KEYS))
        yield f'<edge id="e{number}" source="n{source}" target="{end}">{data}</edge>\n'
    yield "</graph>\n</graphml>\n"


def _array(values: Iterable[Entity | Relation]) -> Iterator[str]:
    for number, value in enumerate(values):
        yield f"{',' if number else ''}\n{json.dumps(_plain(value), ensure_ascii=False)}"


def as_json(entities: Sequence[Entity], links: Sequence[Link]) -> Iterator[str]:
    yield '{"entities": ['
    yield from _array(entities)
    yield '\n], "relations": ['
    yield from _array(relation for _, relation, _ in links)
    yield "\n]}\n"


FORMATS: dict[str, Callable[[Sequence[Entity], Sequence[Link]], Iterator[str]]] = {"graphml": graphml, "json": as_json}
