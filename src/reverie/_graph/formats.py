"""A whole graph as GraphML or as JSON, a line at a time."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from datetime import datetime
from html import escape
from typing import Any

from reverie._graph.identity import Node
from reverie._graph.subgraph import Web
from reverie._protocol.graph import Entity, Relation
from reverie._protocol.requests_graph import Testimony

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
