"""Following relations: outwards from one entity, and between two."""

from collections.abc import Collection
from itertools import product

from reverie._graph.identity import Node
from reverie._graph.subgraph import Edge, Support, Web, strongest
from reverie._graph.traverse import Explorer
from reverie._protocol.graph import Chain, Subgraph
from reverie._text.graph.statements import Mention

#: The most hubs that a search for a path checks for records in common.
_PAIRED_HUBS = 12


def _edges(web: Web, node: Node, *, loosely: bool) -> dict[Edge, Support]:
    return web.edges(node) | web.companions(node) if loosely else web.edges(node)


def neighbours(explorer: Explorer, centre: Mention, depth: int, predicates: Collection[str], limit: int) -> Subgraph:
    web = explorer.web

    def wanted(name: Mention) -> tuple[Node, dict[Edge, Support]]:
        node = web.identity.of(name)
        edges = _edges(web, node, loosely=True)
        return node, {edge: edges[edge] for edge in strongest(edges) if not predicates or edge.predicate in predicates}

    reached, inner, is_whole = [centre], 0, True
    for _ in range(depth):
        layer, inner = reached[inner:], len(reached)
        steps = [(edge.stated, edge.other(node)) for node, edges in map(wanted, layer) for edge in edges]
        known = {web.identity.of(name) for name in reached}
        ordered = dict.fromkeys(other for _, other in sorted(steps, key=lambda step: not step[0]))
        new = [other for other in ordered if other and other not in known]
        room = limit + 1 - len(reached)
        is_whole &= len(new) <= room
        reached += map(explorer.name_of, new[:room])
        for name in reached[inner:]:
            explorer.open(name)

    nodes = dict.fromkeys(map(web.identity.of, reached))
    found: dict[Edge, Support] = {}
    for node, edges in map(wanted, reached[:inner]):
        for edge, support in edges.items():
            other = edge.other(node)
            is_repeat = not edge.stated and other and edge._replace(subject=other, object=node) in found
            if (other is None or other in nodes) and not is_repeat:
                found[edge] = support
    first, *others = map(web.entity, nodes)
    relations = sorted(web.relations(found), key=lambda relation: not relation.stated)
    return Subgraph(first, others, relations, is_whole and explorer.complete)


def path(explorer: Explorer, start: Mention, end: Mention, max_hops: int) -> Chain:
    """Stated relations of any length are preferred to a chain with a mere mention in it."""
    for loosely in False, True:
        if (steps := _search(explorer, start, end, max_hops, loosely=loosely)) is not None:
            return Chain(explorer.web.relations(steps), explorer.complete or (not loosely and len(steps) < 2))
    return Chain([], explorer.complete)


def _search(
    explorer: Explorer, start: Mention, end: Mention, max_hops: int, *, loosely: bool
) -> dict[Edge, Support] | None:
    """Open a layer at a time on the side that has fewer entities, until what has been read joins the two."""
    web, radii = explorer.web, [1, 1]
    while True:
        ends = web.identity.of(start), web.identity.of(end)
        balls = [_Ball(web, node, radius, loosely=loosely) for node, radius in zip(ends, radii, strict=True)]
        shared = [node for node in balls[0].hops if node in balls[1].hops]
        if shared:
            middle = min(shared, key=lambda node: sum(ball.hops[node] for ball in balls))
            steps = dict([*reversed(balls[0].way_back(middle)), *balls[1].way_back(middle)])
            return steps if len(steps) <= max_hops else None
        growing = [side for side in (0, 1) if balls[side].rim]
        # One layer more than the hops need, since the two sides may know the entity between them by different names.
        if not growing or sum(radii) > max_hops or (len(growing) == 1 and explorer.complete):
            return None
        if explorer.is_spent:
            explorer.complete = False
            return None
        side = min(growing, key=lambda side: len(balls[side].rim))
        for name in [explorer.name_of(node) for node in balls[side].rim]:
            explorer.open(name)
        _pair_hubs(explorer, balls[side], balls[1 - side])
        radii[side] += 1


def _pair_hubs(explorer: Explorer, grown: "_Ball", other: "_Ball") -> None:
    """A link between two hubs is among the newest records of neither."""
    web = explorer.web
    hubs = {web.identity.of(name): name for name in explorer.hubs}
    near = [name for node, name in hubs.items() if node in grown.hops][:_PAIRED_HUBS]
    far = sorted(other.hops, key=lambda node: node not in hubs)[:_PAIRED_HUBS]
    for one, two in product(near, [explorer.name_of(node) for node in far if web.mentions(node)]):
        explorer.read_together(one, two)


class _Ball:
    """The entities within some hops of one, as far as their records have been read."""

    def __init__(self, web: Web, centre: Node, radius: int, *, loosely: bool) -> None:
        self.hops = {centre: 0}
        self.rim = [centre]
        self._back: dict[Node, tuple[Node, Edge, Support]] = {}
        for hops in range(1, radius + 1):
            steps = []
            for node in self.rim:
                edges = _edges(web, node, loosely=loosely)
                steps += [(node, edge, edges[edge]) for edge in strongest(edges)]
            self.rim = []
            for node, edge, support in sorted(steps, key=lambda step: not step[1].stated):
                if (other := edge.other(node)) and other not in self.hops:
                    self.hops[other], self._back[other] = hops, (node, edge, support)
                    self.rim.append(other)

    def way_back(self, node: Node) -> list[tuple[Edge, Support]]:
        steps = []
        while node in self._back:
            node, edge, support = self._back[node]
            steps.append((edge, support))
        return steps
