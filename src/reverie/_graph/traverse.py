"""Traversal of the graph, which loads records as it reaches their entities, within a budget for each query."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from difflib import get_close_matches
from itertools import product

from reverie._graph.mentions import Extractor
from reverie._graph.subgraph import Edge, MergedGraph, Node, Support
from reverie._protocol.agent import reserved_conditions
from reverie._protocol.base import Caller
from reverie._protocol.graph import GraphFilter, Subgraph
from reverie._protocol.graph_edits import STATED
from reverie._runtime import Runtime
from reverie._store import access, graph
from reverie._store.selection import Search, Selection
from reverie._text.graph.names import Mention, entity_key
from reverie._text.terms import token_terms, tokens
from reverie._types.records import Record
from reverie.errors import NotFound

#: How many of the newest records are read for an entity that the query names, and for one that a hop reaches.
_START_RECORDS, _HOP_RECORDS = 1_000, 200
#: A query stops after this many records or look-ups. benchmarks/graph.py shows what they cost.
_MAX_RECORDS, _MAX_LOOKUPS = 10_000, 2_000
#: The most hubs on each side of a path search that are checked for records in common.
_MAX_HUBS = 12


class Explorer:
    """Loads the part of the graph that one query needs. `search` is None if the dataset does not exist yet."""

    def __init__(self, search: Search | None, filters: GraphFilter, *, history: bool) -> None:
        self.subgraph = MergedGraph(history=history)
        #: False once a limit has left some matching records unread.
        self.complete = True
        #: Entities with more records than were read.
        self.hubs: list[Mention] = []
        self._search = search
        self._extractor = Extractor(search, filters.as_of) if search else None
        #: For each set of terms that was looked up, how many of its records were read, or infinity if all were.
        self._limits: dict[frozenset[int], float] = {}
        self._declared = graph.find_declarations(search.tx, search.dataset, STATED) if search else graph.Declarations()
        if self._extractor is not None:
            self.subgraph.add(self._extractor.extract(self._declared.identities))

    @property
    def over_budget(self) -> bool:
        return len(self._extractor or ()) >= _MAX_RECORDS or len(self._limits) >= _MAX_LOOKUPS

    def read(self, terms: frozenset[int], limit: int) -> bool:
        """Load the newest `limit` records that contain `terms`. Return whether those were all such records."""
        if self._search is None or self._extractor is None:
            return True
        if self._limits.get(terms, 0) < limit:
            self._limits[terms] = math.inf
            seqs = graph.with_terms(self._search, terms, limit + 1)
            if len(seqs) > limit:
                self._limits[terms] = limit
                self.complete = False
                if described := self._declared.descriptions:  # A declared type counts however old it is.
                    seqs += graph.with_terms(self._search, terms, limit, described)
            self.subgraph.add(self._extractor.extract(seqs))
        return self._limits[terms] == math.inf

    def load(self, mention: Mention, limit: int = _HOP_RECORDS) -> Node:
        """Load the records for each name of an entity, including aliases found on the way, and return its node."""
        done: set[str] = set()
        while keys := set(self.subgraph.keys(node := self.subgraph.resolver.of(mention))) - done:
            done |= keys
            for key in sorted(keys):
                if self.over_budget and limit < _START_RECORDS:
                    self.complete = False
                elif not self.read(key_terms(key), limit):
                    self.hubs.append(mention)
        return node

    def read_together(self, one: Mention, other: Mention) -> None:
        """Load the records that name both entities, which may be too old to have been loaded for either."""
        for first, second in product(*(self.subgraph.keys(self.subgraph.resolver.of(name)) for name in (one, other))):
            if not self.over_budget:
                self.read(key_terms(first) | key_terms(second), _HOP_RECORDS)

    def find(self, name: str) -> Mention:
        """Load the entity called `name`. Raise `NotFound`, suggesting similar names, if there is none."""
        mention = Mention(entity_key(name), name)
        if self.subgraph.mentions(self.load(mention, _START_RECORDS)):
            return mention
        searched = "" if self.complete else f" in the newest {_START_RECORDS:,} records that might name it"
        similar = " or ".join(map(repr, self._similar_names(name)))
        raise NotFound(f"there is no entity {name!r}{searched}" + (f"; did you mean {similar}?" if similar else ""))

    def _similar_names(self, name: str) -> list[str]:
        for terms in (*(token_terms(token)[:1] for token in tokens(name)[:5]), ()):
            self.read(frozenset(terms), _HOP_RECORDS if terms else _START_RECORDS)
        names = {(other := self.subgraph.entity(node).name).casefold(): other for node in self.subgraph.nodes()}
        longer = sorted((other for other in names if name.casefold() in other), key=len)
        similar = dict.fromkeys([*get_close_matches(name.casefold(), names, cutoff=0.7), *longer])
        return [names[other] for other in similar][:3]

    def first_mention(self, node: Node) -> Mention:
        """Return an entity's oldest mention, which stays a valid reference even if a new alias changes its node."""
        return self.subgraph.mentions(node)[0][1]

    def records(self, node: Node) -> list[Record]:
        """Return the records that mention an entity, oldest first."""
        known = {} if self._extractor is None else self._extractor.records
        ids = dict.fromkeys(id for source, _ in self.subgraph.mentions(node) for id in source.evidence)
        return [known[id] for id in ids]


@contextmanager
def open_explorer(
    runtime: Runtime, caller: Caller, filters: GraphFilter, *, history: bool = False
) -> Iterator[Explorer]:
    with open_search(runtime, caller, filters, history=history) as search:
        yield Explorer(search, filters, history=history)


@contextmanager
def open_search(
    runtime: Runtime, caller: Caller, filters: GraphFilter, *, history: bool = False
) -> Iterator[Search | None]:
    """Open a read transaction on the records that `filters` selects. Yield None if the dataset does not exist yet."""
    if history:
        before = filters.as_of and filters.as_of + timedelta(microseconds=1)
        selection = Selection.browsing(caller, filters.scope, before=before)
    else:
        selection = Selection.browsing(caller, filters.scope, status="current", as_of=filters.as_of)
    with runtime.store.read() as tx:
        dataset = access.require_dataset(tx, caller, filters.dataset, "read")
        yield Search(tx, dataset, replace(selection, withheld=reserved_conditions())) if dataset else None


def key_terms(key: str) -> frozenset[int]:
    """Return the search terms of a normalised entity name. A stop word such as "Will" has none."""
    return frozenset(term for token in tokens(key) for term in token_terms(token))


def neighbours(explorer: Explorer, centre: Mention, depth: int, predicates: Collection[str], limit: int) -> Subgraph:
    """Return at most `limit` entities within `depth` hops of `centre`, and the relations that reach them."""
    subgraph = explorer.subgraph

    def edges_of(name: Mention) -> tuple[Node, dict[Edge, Support]]:
        node = subgraph.resolver.of(name)
        edges = subgraph.ranked_edges(node)
        return node, {edge: edges[edge] for edge in edges if not predicates or edge.predicate in predicates}

    reached, expanded, complete = [centre], 0, True
    for _ in range(depth):
        layer, expanded = reached[expanded:], len(reached)
        steps = [(edge.stated, edge.other(node)) for node, edges in map(edges_of, layer) for edge in edges]
        known = {subgraph.resolver.of(name) for name in reached}
        ordered = dict.fromkeys(other for _, other in sorted(steps, key=lambda step: not step[0]))
        new = [other for other in ordered if other and other not in known]
        room = limit + 1 - len(reached)
        complete &= len(new) <= room
        reached += map(explorer.first_mention, new[:room])
        for name in reached[expanded:]:
            explorer.load(name)

    nodes = dict.fromkeys(map(subgraph.resolver.of, reached))
    found: dict[Edge, Support] = {}
    for node, edges in map(edges_of, reached[:expanded]):
        for edge, support in edges.items():
            other = edge.other(node)
            is_repeat = not edge.stated and other and edge._replace(subject=other, object=node) in found
            if (other is None or other in nodes) and not is_repeat:
                found[edge] = support
    first, *others = map(subgraph.entity, nodes)
    relations = sorted(subgraph.relations(found), key=lambda relation: not relation.stated)
    return Subgraph(first, others, relations, complete and explorer.complete)


def shortest_path(
    explorer: Explorer, start: Mention, end: Mention, max_hops: int, *, co_mentions: bool
) -> dict[Edge, Support] | None:
    """Return the edges of the shortest path from `start` to `end`, or None. Searches breadth-first from both ends."""
    subgraph, radii = explorer.subgraph, [1, 1]
    while True:
        ends = subgraph.resolver.of(start), subgraph.resolver.of(end)
        sides = [_Reach(subgraph, ends[side], radii[side], co_mentions=co_mentions) for side in (0, 1)]
        shared = [node for node in sides[0].hops if node in sides[1].hops]
        if shared:
            middle = min(shared, key=lambda node: sum(reach.hops[node] for reach in sides))
            steps = dict([*reversed(sides[0].path_back(middle)), *sides[1].path_back(middle)])
            return steps if len(steps) <= max_hops else None
        growing = [side for side in (0, 1) if sides[side].frontier]
        # Search one layer past `max_hops`, since the two sides may know the entity between them by different names.
        if not growing or sum(radii) > max_hops or (len(growing) == 1 and explorer.complete):
            return None
        if explorer.over_budget:
            explorer.complete = False
            return None
        side = min(growing, key=lambda side: len(sides[side].frontier))
        for name in [explorer.first_mention(node) for node in sides[side].frontier]:
            explorer.load(name)
        _pair_hubs(explorer, sides[side], sides[1 - side])
        radii[side] += 1


class _Reach:
    """The entities within `radius` hops of `centre` in the part of the graph that has been loaded."""

    def __init__(self, subgraph: MergedGraph, centre: Node, radius: int, *, co_mentions: bool) -> None:
        self.hops = {centre: 0}
        self.frontier = [centre]
        self._back: dict[Node, tuple[Node, Edge, Support]] = {}
        for hops in range(1, radius + 1):
            steps = []
            for node in self.frontier:
                edges = subgraph.ranked_edges(node, co_mentions=co_mentions)
                steps += [(node, edge, support) for edge, support in edges.items()]
            self.frontier = []
            for node, edge, support in sorted(steps, key=lambda step: not step[1].stated):
                if (other := edge.other(node)) and other not in self.hops:
                    self.hops[other], self._back[other] = hops, (node, edge, support)
                    self.frontier.append(other)

    def path_back(self, node: Node) -> list[tuple[Edge, Support]]:
        steps = []
        while node in self._back:
            node, edge, support = self._back[node]
            steps.append((edge, support))
        return steps


def _pair_hubs(explorer: Explorer, grown: _Reach, other: _Reach) -> None:
    """Load the records that link a much-mentioned entity on one side of a path search (`grown`) to the `other` side.

    Only the newest records of each entity have been loaded, and the shared ones may be older.
    """
    subgraph = explorer.subgraph
    hubs = {subgraph.resolver.of(name): name for name in explorer.hubs}
    near = [name for node, name in hubs.items() if node in grown.hops][:_MAX_HUBS]
    far = sorted(other.hops, key=lambda node: node not in hubs)[:_MAX_HUBS]
    for one, two in product(near, [explorer.first_mention(node) for node in far if subgraph.mentions(node)]):
        explorer.read_together(one, two)
