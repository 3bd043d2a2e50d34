"""Which names are one entity: those with one key, those that were joined, and never those that were split."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from reverie._protocol.requests_graph import Testimony
from reverie._text.graph.statements import Mention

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
