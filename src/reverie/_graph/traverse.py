"""One query's view of the graph, which grows as entities are looked up, within a budget.

Following relations: outwards from one entity, and between two.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from difflib import get_close_matches
from itertools import product

from reverie._graph.mentions import Hearing
from reverie._graph.subgraph import Edge, Node, Support, Web, strongest
from reverie._protocol.agent import withheld
from reverie._protocol.base import Caller
from reverie._protocol.graph import Chain, Part, Subgraph
from reverie._protocol.graph_edits import STATED
from reverie._runtime import Runtime
from reverie._store import access, graph
from reverie._store.selection import Search, Selection
from reverie._text.graph.names import Mention, entity_key
from reverie._text.terms import token_terms, tokens
from reverie._types.records import Record
from reverie.errors import NotFound

#: The newest records that are read for an entity that was asked about, and for one that is met on the way.
ASKED, MET = 1_000, 200
#: A query stops after this many records or look-ups. benchmarks/graph.py shows what they cost.
MOST_RECORDS, MOST_LOOK_UPS = 10_000, 2_000

Terms = frozenset[int]


def terms_of(key: str) -> Terms:
    """What the index has for every spelling with this key. "Will" has nothing, so any record may name him."""
    return frozenset(term for token in tokens(key) for term in token_terms(token))


class Explorer:
    """`search` is None while the handle's own dataset does not exist."""

    def __init__(self, search: Search | None, part: Part, *, history: bool) -> None:
        self.web = Web(history=history)
        #: Whether every look-up so far was read to its end.
        self.complete = True
        #: Entities with more records than were read.
        self.hubs: list[Mention] = []
        self._search = search
        self._hearing = Hearing(search, part.as_of) if search else None
        self._asked: dict[Terms, int] = {}
        self._cut: set[Terms] = set()
        self._declared = graph.declared(search.tx, search.dataset, STATED) if search else graph.Declared()
        if self._hearing is not None:
            self.web.add(self._hearing.hear(self._declared.identities))

    @property
    def is_spent(self) -> bool:
        return len(self._hearing or ()) >= MOST_RECORDS or len(self._asked) >= MOST_LOOK_UPS

    def read(self, terms: Terms, size: int) -> bool:
        """Read the newest records that have these terms, and say whether that was all of them."""
        if self._search is None or self._hearing is None or self._asked.get(terms, 0) >= size:
            return terms not in self._cut
        if terms in self._asked and terms not in self._cut:
            return True
        self._asked[terms] = size
        self._cut.discard(terms)
        seqs = graph.holding(self._search, terms, size + 1)
        if len(seqs) > size:
            self._cut.add(terms)
            self.complete = False
            if described := self._declared.descriptions:  # A stated type counts however old it is.
                seqs += graph.holding(self._search, terms, size, described)
        self.web.add(self._hearing.hear(seqs))
        return terms not in self._cut

    def open(self, mention: Mention, size: int = MET) -> Node:
        """Read about an entity under each of its names, which may bring more names to light."""
        done: set[str] = set()
        while keys := {member.key for member in self.web.identity.members(self.web.identity.of(mention))} - done:
            done |= keys
            for key in sorted(keys):
                if self.is_spent and size < ASKED:
                    self.complete = False
                elif not self.read(terms_of(key), size):
                    self.hubs.append(mention)
        return self.web.identity.of(mention)

    def read_together(self, one: Mention, other: Mention) -> None:
        """Read the records that name both, which may be too old to have been read for either."""
        identity = self.web.identity
        for first, second in product(*(identity.members(identity.of(name)) for name in (one, other))):
            if not self.is_spent:
                self.read(terms_of(first.key) | terms_of(second.key), MET)

    def find(self, name: str) -> Mention:
        """Open the entity that a caller named."""
        mention = Mention(entity_key(name), name)
        if self.web.mentions(self.open(mention, ASKED)):
            return mention
        searched = "" if self.complete else f" in the newest {ASKED:,} records that might name it"
        near = " or ".join(map(repr, self._near(name)))
        raise NotFound(f"there is no entity {name!r}{searched}" + (f"; did you mean {near}?" if near else ""))

    def _near(self, name: str) -> list[str]:
        for terms in (*(token_terms(token)[:1] for token in tokens(name)[:5]), ()):
            self.read(frozenset(terms), MET if terms else ASKED)
        names = {(own := self.web.entity(node).name).casefold(): own for node in self.web.nodes()}
        longer = sorted((own for own in names if name.casefold() in own), key=len)
        near = dict.fromkeys([*get_close_matches(name.casefold(), names, cutoff=0.7), *longer])
        return [names[own] for own in near][:3]

    def name_of(self, node: Node) -> Mention:
        """A node changes when an alias is found. A mention does not, so it is what a walk holds on to."""
        return self.web.mentions(node)[0][1]

    def records(self, node: Node) -> list[Record]:
        """The records that mention an entity, oldest first."""
        known = {} if self._hearing is None else self._hearing.records
        return [known[id] for id in dict.fromkeys(id for said, _ in self.web.mentions(node) for id in said.evidence)]


@contextmanager
def searching(runtime: Runtime, caller: Caller, part: Part, *, history: bool = False) -> Iterator[Search | None]:
    if history:
        selection = Selection.browsing(caller, part.scope, before=part.as_of and part.as_of + timedelta(microseconds=1))
    else:
        selection = Selection.browsing(caller, part.scope, status="current", as_of=part.as_of)
    with runtime.store.read() as tx:
        dataset = access.require(tx, caller, part.dataset, "read")
        yield Search(tx, dataset, replace(selection, withheld=withheld())) if dataset else None


@contextmanager
def exploring(runtime: Runtime, caller: Caller, part: Part, *, history: bool = False) -> Iterator[Explorer]:
    with searching(runtime, caller, part, history=history) as search:
        yield Explorer(search, part, history=history)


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
