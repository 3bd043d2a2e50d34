"""The file formats in which the graph is exported: GraphML and JSON."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from datetime import datetime
from html import escape
from typing import Any

from reverie._graph.subgraph import MergedGraph, Node
from reverie._protocol.graph import Entity, RecordExtraction, Relation

#: A relation between the indexes of its subject and object in the list of entities. A value's index is None.
Link = tuple[int, Relation, int | None]
#: XML 1.0 cannot represent these characters, not even as references.
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NODE_KEYS = {"name": "string", "type": "string", "aliases": "string", "attributes": "string", "mentions": "int"}
_EDGE_KEYS = {
    **dict.fromkeys(("predicate", "since", "until", "evidence", "origin", "attributes"), "string"),
    **dict.fromkeys(("is_value", "disputed"), "boolean"),
}


def merge_extractions(extractions: Iterable[RecordExtraction]) -> tuple[list[Entity], list[Link]]:
    """Merge the graph data of many records into one list of entities and one list of the relations between them."""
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
    """Yield a graph as GraphML text. A plain value becomes a node of type "value", and a list becomes JSON text."""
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
