"""Merges the graph data of many records into entities and relations. It needs no store, so a client can run it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from reverie._protocol.graph import MENTIONED_WITH, Claim, Entity, RecordExtraction, Relation
from reverie._text.graph.names import Mention, Triple, shape_type
from reverie._types.records import AUTHORITY

_POSSESSIVE = re.compile(r"['’]s?$")
_UNTYPED = "thing"
#: A type declared for the entity itself outranks one declared in a relation.
_TYPE_RANK = {"entity": 2, "relations": 1}
#: The claims that support an edge, each with the extraction that it belongs to.
Support = list[tuple[RecordExtraction, Claim]]


class Node(NamedTuple):
    """An entity name, normalised to `key`. `spelling` is set if a user declared that spelling a separate entity."""

    key: str
    spelling: str = ""


class Edge(NamedTuple):
    """A relation from an entity to an entity or a value. `stated` is false if the two merely appear in one text."""

    subject: Node
    predicate: str
    object: Node | str
    stated: bool = True

    def other(self, node: Node) -> Node | None:
        """Return the entity at the opposite end from `node`, or None if that end is a value."""
        end = self.object if self.subject == node else self.subject
        return end if isinstance(end, Node) else None


class _Pair(NamedTuple):
    """Two names that were declared to be the same entity, or to be different entities."""

    #: Its position among the declarations, oldest first. An alias that was read from a text has -1, before them all.
    order: int
    first: Mention
    second: Mention


class Resolver:
    """Decides which names refer to the same entity, from their normalised form and from declared merges and splits."""

    def __init__(self, extractions: Iterable[RecordExtraction]) -> None:
        merges: list[_Pair] = []
        splits: list[_Pair] = []
        for order, source in enumerate(sorted(extractions, key=lambda source: (source.at, source.seq))):
            merges += [_Pair(-1, *pair) for pair in source.aliases]
            if source.form in ("same", "different"):
                (merges if source.form == "same" else splits).append(_Pair(order, *source.mentions))
        self._split_off = {Node(b.key, _spelling(b.name)) for _, a, b in splits if a.key == b.key}
        self._split_keys = {node.key for node in self._split_off}
        self._groups: dict[Node, frozenset[Node]] = {}
        self._roots: dict[Node, Node] = {}
        self._preferred: dict[Node, list[_Pair]] = {}
        split_nodes = [(order, self._node(a), self._node(b)) for order, a, b in splits]
        detached = {second for _, _, second in split_nodes}
        # The merges of a name that was split off come last, so that the split excludes that name and no other.
        merges.sort(key=lambda pair: (not detached.isdisjoint(map(self._node, pair[1:])), pair.order))
        for pair in merges:
            one, other = self.members(self._node(pair.first)), self.members(self._node(pair.second))
            later = ((a, b) for order, a, b in split_nodes if order > pair.order)
            # A merge is undone by a later split of any of the names that it would bring together.
            if one == other or not any((a in one and b in other) or (a in other and b in one) for a, b in later):
                group = one | other
                self._groups |= dict.fromkeys(group, group)
                self._roots |= dict.fromkeys(group, min(group))
                if pair.order >= 0:
                    self._preferred.setdefault(self._node(pair.first), []).append(pair)

    def _node(self, mention: Mention) -> Node:
        if mention.key in self._split_keys and (node := Node(mention.key, _spelling(mention.name))) in self._split_off:
            return node
        return Node(mention.key)

    def of(self, mention: Mention) -> Node:
        """Return the node that represents the entity which `mention` names."""
        node = self._node(mention)
        return self._roots.get(node, node)

    def members(self, node: Node) -> frozenset[Node]:
        return self._groups.get(node) or frozenset([node])

    def preferred_name(self, node: Node) -> str | None:
        """Return an entity's display name, which is the one given first when its names were merged, or None."""
        pairs = sorted(pair for member in self.members(node) for pair in self._preferred.get(member, ()))
        if not pairs:
            return None
        name = pairs[0].first
        for pair in pairs[1:]:
            if self._node(name) in (self._node(pair.first), self._node(pair.second)):
                name = pair.first
        return name.name


class MergedGraph:
    """A graph merged from many records. It includes entities and relations that have ended only if `history` is set."""

    def __init__(self, *, history: bool = False) -> None:
        self._history = history
        self._by_key: dict[str, list[tuple[RecordExtraction, Mention]]] = defaultdict(list)
        self._claims: dict[str, Support] = defaultdict(list)
        self._merges_and_splits: list[RecordExtraction] = []
        self._resolver: Resolver | None = None
        self._entities: dict[Node, Entity] = {}

    def add(self, extractions: Iterable[RecordExtraction]) -> None:
        for source in extractions:
            if not (source.holds or self._history):
                continue
            self._entities.clear()
            if source.holds and (source.aliases or source.form in ("same", "different")):
                self._merges_and_splits.append(source)
                self._resolver = None
            for mention in source.mentions:
                self._by_key[mention.key].append((source, mention))
            for claim in source.claims:
                ends = claim.triple.subject, claim.triple.object
                for key in {end.key for end in ends if isinstance(end, Mention) and (claim.holds or self._history)}:
                    self._claims[key].append((source, claim))

    @property
    def resolver(self) -> Resolver:
        self._resolver = self._resolver or Resolver(self._merges_and_splits)
        return self._resolver

    def nodes(self) -> list[Node]:
        of = self.resolver.of
        return list(dict.fromkeys(of(mention) for found in self._by_key.values() for _, mention in found))

    def keys(self, node: Node) -> list[str]:
        """Return the normalised form of each of an entity's names."""
        return sorted({member.key for member in self.resolver.members(node)})

    def mentions(self, node: Node) -> list[tuple[RecordExtraction, Mention]]:
        """Return each mention of an entity, paired with the graph data of the record that it is in, oldest first."""
        of = self.resolver.of
        found = [pair for key in self.keys(node) for pair in self._by_key.get(key, ()) if of(pair[1]) == node]
        return sorted(found, key=lambda pair: (pair[0].at, pair[0].seq))

    def entity(self, node: Node) -> Entity:
        if node not in self._entities:
            found = self.mentions(node)
            names = Counter(mention.name for _, mention in found)
            name = self.resolver.preferred_name(node) or names.most_common(1)[0][0]
            others = {_spelling(other): other for other, _ in reversed(names.most_common())}
            current = [source for source, _ in found if source.holds]
            self._entities[node] = Entity(
                name=name,
                type=_entity_type(found) or shape_type(name) or _UNTYPED,
                aliases=sorted(other for folded, other in others.items() if folded != _spelling(name)),
                attributes={key: value for source in current for key, value in source.attributes.items()},
                mentions=len({id for source, _ in found for id in source.evidence}),
            )
        return self._entities[node]

    def edges(self, node: Node) -> dict[Edge, Support]:
        """Return the explicit relations that have `node` as subject or object, each with the claims that support it."""
        of = self.resolver.of
        found: dict[Edge, Support] = defaultdict(list)
        for source, claim in (pair for key in self.keys(node) for pair in self._claims.get(key, ())):
            triple = claim.triple
            target = triple.object.casefold() if isinstance(triple.object, str) else of(triple.object)
            if (subject := of(triple.subject)) != target and node in (subject, target):
                found[Edge(subject, triple.predicate, target)].append((source, claim))
        return found

    def ranked_edges(self, node: Node, *, co_mentions: bool = True) -> dict[Edge, Support]:
        """Return an entity's edges, explicit relations before co-mentions, then best supported first, then newest."""
        edges = self.edges(node) | (self._co_mentions(node) if co_mentions else {})

        def strength(edge: Edge) -> tuple[bool, int, int]:
            seqs = {source.seq for source, _ in edges[edge]}
            return edge.stated, len(seqs), max(seqs)

        return {edge: edges[edge] for edge in sorted(edges, key=strength, reverse=True)}

    def _co_mentions(self, node: Node) -> dict[Edge, Support]:
        """Return an edge to each entity that appears in a text with `node` but has no stated relation to it."""
        related = {node, *(edge.other(node) for edge in self.edges(node))}
        found: dict[Edge, Support] = defaultdict(list)
        texts = {source.seq: (source, own) for source, own in self.mentions(node) if source.form == "text"}
        for source, own in texts.values():
            for mention in source.mentions:
                if (other := self.resolver.of(mention)) not in related:
                    claim = Claim(Triple(own, MENTIONED_WITH, mention), source.until, source.holds)
                    found[Edge(node, MENTIONED_WITH, other, stated=False)].append((source, claim))
        return found

    def relations(self, edges: dict[Edge, Support]) -> list[Relation]:
        return [
            self._relation(edge, period)
            for edge, support in edges.items()
            for period in _periods(support, split_at_gaps=self._history)
        ]

    def _relation(self, edge: Edge, support: Support) -> Relation:
        return Relation(
            subject=self.entity(edge.subject).name,
            predicate=edge.predicate,
            object=self.entity(edge.object).name if isinstance(edge.object, Node) else str(support[0][1].triple.object),
            is_value=not isinstance(edge.object, Node),
            since=support[0][0].at,
            until=last_end([claim.until for _, claim in support]),
            evidence=list(dict.fromkeys(id for source, _ in support for id in source.evidence)),
            origin=max((source.origin for source, _ in support), key=AUTHORITY.__getitem__),
            disputed=any(claim.disputed and claim.holds for _, claim in support),
            attributes={key: value for _, claim in support for key, value in claim.attributes.items()},
            stated=edge.stated,
        )


def last_end(ends: Sequence[datetime | None]) -> datetime | None:
    """Return the latest time in `ends`. Return None, meaning no end, if `ends` is empty or contains None."""
    return None if None in ends else max(filter(None, ends), default=None)


def _spelling(name: str) -> str:
    return _POSSESSIVE.sub("", " ".join(name.casefold().split())).rstrip(".")


def _entity_type(found: list[tuple[RecordExtraction, Mention]]) -> str | None:
    """Return the entity's latest declared type, or else the type that was inferred most often."""
    typed = [(source, mention.type) for source, mention in found if mention.type != _UNTYPED]
    if stated := [pair for pair in reversed(typed) if pair[0].form in _TYPE_RANK]:
        return max(stated, key=lambda pair: (pair[0].holds, _TYPE_RANK[pair[0].form]))[1]
    return Counter(type for _, type in typed).most_common(1)[0][0] if typed else None


def _periods(support: Support, *, split_at_gaps: bool) -> Iterator[Support]:
    """Yield a relation's supporting claims as one group or, with `split_at_gaps`, one group per unbroken period."""
    support = sorted(support, key=lambda pair: (pair[0].at, pair[0].seq))
    period, end = support[:1], support[0][1].until
    for source, claim in support[1:]:
        if split_at_gaps and end and source.at > end:
            yield period
            period = []
        period.append((source, claim))
        end = end and claim.until and max(end, claim.until)
    yield period
