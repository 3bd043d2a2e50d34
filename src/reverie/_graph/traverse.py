"""One query's view of the graph, which grows as entities are looked up, within a budget."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from difflib import get_close_matches
from itertools import product

from reverie._graph.identity import Node
from reverie._graph.mentions import Hearing
from reverie._graph.subgraph import Web
from reverie._protocol.audiences import withheld
from reverie._protocol.base import Caller
from reverie._protocol.graph_edits import STATED
from reverie._protocol.requests_graph import Part
from reverie._runtime import Runtime
from reverie._store import access, graph
from reverie._store.selection import Search, Selection
from reverie._text.graph.names import entity_key
from reverie._text.graph.statements import Mention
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
