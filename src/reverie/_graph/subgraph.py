"""Testimonies merged into entities and relations. It needs no store, so an export can build one from pages.

Which names are one entity: those with one key, those that were joined, and never those that were split.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from reverie._protocol.graph import MENTIONED_WITH, Claim, Entity, Relation, Testimony
from reverie._text.graph.names import Mention, Triple, shape_type
from reverie._types.records import AUTHORITY

_POSSESSIVE = re.compile(r"['’]s?$")


class Node(NamedTuple):
    """All the spellings with a key, or the one `spelling` that was split from them."""

    key: str
    spelling: str = ""


def spelling(name: str) -> str:
    return _POSSESSIVE.sub("", " ".join(name.casefold().split())).rstrip(".")


class _Pair(NamedTuple):
    #: Its place among what was stated. An alias that was read from a text comes before all that.
    turn: int
    first: Mention
    second: Mention


class Identity:
    def __init__(self, testimonies: Iterable[Testimony] = ()) -> None:
        joins: list[_Pair] = []
        splits: list[_Pair] = []
        for turn, said in enumerate(sorted(testimonies, key=lambda said: (said.at, said.seq))):
            joins += [_Pair(-1, *pair) for pair in said.aliases]
            if said.form in ("same", "different"):
                (joins if said.form == "same" else splits).append(_Pair(turn, *said.mentions))
        self._apart = {Node(b.key, spelling(b.name)) for _, a, b in splits if a.key == b.key}
        self._split_keys = {node.key for node in self._apart}
        self._groups: dict[Node, frozenset[Node]] = {}
        self._roots: dict[Node, Node] = {}
        self._preferred: dict[Node, list[_Pair]] = {}
        parted = [(turn, self._node(a), self._node(b)) for turn, a, b in splits]
        loose = {second for _, _, second in parted}
        # The joins of a name that was split off come last, so that it is the one left out.
        joins.sort(key=lambda pair: (not loose.isdisjoint(map(self._node, pair[1:])), pair.turn))
        for pair in joins:
            one, other = self.members(self._node(pair.first)), self.members(self._node(pair.second))
            later = ((a, b) for turn, a, b in parted if turn > pair.turn)
            if one == other or not any((a in one and b in other) or (a in other and b in one) for a, b in later):
                group = one | other
                self._groups |= dict.fromkeys(group, group)
                self._roots |= dict.fromkeys(group, min(group))
                if pair.turn >= 0:
                    self._preferred.setdefault(self._node(pair.first), []).append(pair)

    def _node(self, mention: Mention) -> Node:
        if mention.key in self._split_keys and (own := Node(mention.key, spelling(mention.name))) in self._apart:
            return own
        return Node(mention.key)

    def of(self, mention: Mention) -> Node:
        """The node that stands for a name's entity."""
        node = self._node(mention)
        return self._roots.get(node, node)

    def members(self, node: Node) -> frozenset[Node]:
        return self._groups.get(node) or frozenset([node])

    def preferred(self, node: Node) -> str | None:
        """The name that a merge gave an entity, unless a later merge put that one second."""
        pairs = sorted((pair for own in self.members(node) for pair in self._preferred.get(own, ())), key=_turn)
        if not pairs:
            return None
        name = pairs[0].first
        for pair in pairs[1:]:
            if self._node(name) in (self._node(pair.first), self._node(pair.second)):
                name = pair.first
        return name.name


def _turn(pair: _Pair) -> int:
    return pair.turn


_UNTYPED = "thing"
#: What a type counts for, by how it was given.
_TYPE_RANK = {"entity": 2, "relations": 1}

Support = list[tuple[Testimony, Claim]]


class Edge(NamedTuple):
    """A triple between entities, or from one to a value."""

    subject: Node
    predicate: str
    object: Node | str
    stated: bool = True

    def other(self, node: Node) -> Node | None:
        end = self.object if self.subject == node else self.subject
        return end if isinstance(end, Node) else None


class Web:
    """What holds at the time that was asked about and, with `history`, what had ended by then."""

    def __init__(self, *, history: bool = False) -> None:
        self._history = history
        self._by_key: dict[str, list[tuple[Testimony, Mention]]] = defaultdict(list)
        self._claims: dict[str, Support] = defaultdict(list)
        self._identifying: list[Testimony] = []
        self._identity: Identity | None = None
        self._entities: dict[Node, Entity] = {}

    def add(self, testimonies: Iterable[Testimony]) -> None:
        for said in testimonies:
            if not (said.holds or self._history):
                continue
            self._entities.clear()
            if said.holds and (said.aliases or said.form in ("same", "different")):
                self._identifying.append(said)
                self._identity = None
            for mention in said.mentions:
                self._by_key[mention.key].append((said, mention))
            for claim in said.claims:
                ends = claim.triple.subject, claim.triple.object
                for key in {end.key for end in ends if isinstance(end, Mention) and (claim.holds or self._history)}:
                    self._claims[key].append((said, claim))

    @property
    def identity(self) -> Identity:
        self._identity = self._identity or Identity(self._identifying)
        return self._identity

    def nodes(self) -> list[Node]:
        of = self.identity.of
        return list(dict.fromkeys(of(mention) for own in self._by_key.values() for _, mention in own))

    def _keys(self, node: Node) -> list[str]:
        return sorted({member.key for member in self.identity.members(node)})

    def mentions(self, node: Node) -> list[tuple[Testimony, Mention]]:
        """Oldest first."""
        of = self.identity.of
        found = [pair for key in self._keys(node) for pair in self._by_key.get(key, ()) if of(pair[1]) == node]
        return sorted(found, key=lambda pair: (pair[0].at, pair[0].seq))

    def entity(self, node: Node) -> Entity:
        if node not in self._entities:
            found = self.mentions(node)
            names = Counter(mention.name for _, mention in found)
            name = self.identity.preferred(node) or names.most_common(1)[0][0]
            others = {spelling(other): other for other, _ in reversed(names.most_common())}
            self._entities[node] = Entity(
                name=name,
                type=_type(found) or shape_type(name) or _UNTYPED,
                aliases=sorted(other for folded, other in others.items() if folded != spelling(name)),
                attributes={key: value for said, _ in found if said.holds for key, value in said.attributes.items()},
                mentions=len({id for said, _ in found for id in said.evidence}),
            )
        return self._entities[node]

    def edges(self, node: Node) -> dict[Edge, Support]:
        """What is stated of an entity, and of others about it."""
        of = self.identity.of
        found: dict[Edge, Support] = defaultdict(list)
        for said, claim in (pair for key in self._keys(node) for pair in self._claims.get(key, ())):
            triple = claim.triple
            target = triple.object.casefold() if isinstance(triple.object, str) else of(triple.object)
            if (subject := of(triple.subject)) != target and node in (subject, target):
                found[Edge(subject, triple.predicate, target)].append((said, claim))
        return found

    def companions(self, node: Node) -> dict[Edge, Support]:
        """Links to the entities that share a text with this one, and have no stated relation to it."""
        related = {node, *(edge.other(node) for edge in self.edges(node))}
        found: dict[Edge, Support] = defaultdict(list)
        for said, own in {said.seq: (said, own) for said, own in self.mentions(node) if said.form == "text"}.values():
            for mention in said.mentions:
                if (other := self.identity.of(mention)) not in related:
                    claim = Claim(Triple(own, MENTIONED_WITH, mention), said.until, said.holds)
                    found[Edge(node, MENTIONED_WITH, other, stated=False)].append((said, claim))
        return found

    def relations(self, edges: dict[Edge, Support]) -> list[Relation]:
        return [
            self._relation(edge, spell)
            for edge, support in edges.items()
            for spell in _spells(sorted(support, key=lambda pair: (pair[0].at, pair[0].seq)), apart=self._history)
        ]

    def _relation(self, edge: Edge, support: Support) -> Relation:
        ends = [claim.until for _, claim in support]
        return Relation(
            subject=self.entity(edge.subject).name,
            predicate=edge.predicate,
            object=self.entity(edge.object).name if isinstance(edge.object, Node) else str(support[0][1].triple.object),
            is_value=not isinstance(edge.object, Node),
            since=support[0][0].at,
            until=None if None in ends else max(filter(None, ends)),
            evidence=list(dict.fromkeys(id for said, _ in support for id in said.evidence)),
            origin=max((said.origin for said, _ in support), key=AUTHORITY.__getitem__),
            disputed=any(claim.disputed and claim.holds for _, claim in support),
            attributes={key: value for _, claim in support for key, value in claim.attributes.items()},
            stated=edge.stated,
        )


def strongest(edges: dict[Edge, Support]) -> list[Edge]:
    """Stated edges first, then those with the most evidence, then the newest."""

    def strength(edge: Edge) -> tuple[bool, int, int]:
        seqs = {said.seq for said, _ in edges[edge]}
        return edge.stated, len(seqs), max(seqs)

    return sorted(edges, key=strength, reverse=True)


def _type(found: list[tuple[Testimony, Mention]]) -> str | None:
    """The latest type that was stated, or else the one most often inferred."""
    typed = [(said, mention.type) for said, mention in found if mention.type != _UNTYPED]
    if stated := [pair for pair in reversed(typed) if pair[0].form in _TYPE_RANK]:
        return max(stated, key=lambda pair: (pair[0].holds, _TYPE_RANK[pair[0].form]))[1]
    return Counter(type for _, type in typed).most_common(1)[0][0] if typed else None


def _spells(support: Support, *, apart: bool) -> Iterator[Support]:
    """Claims in order of time, parted wherever none of them held."""
    spell, end = support[:1], support[0][1].until
    for said, claim in support[1:]:
        if apart and end and said.at > end:
            yield spell
            spell = []
        spell.append((said, claim))
        end = end and claim.until and max(end, claim.until)
    yield spell
