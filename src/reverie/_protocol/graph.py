"""Requests that read the graph, and their results."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from reverie._protocol.base import Request, StrictModel
from reverie._text.graph.names import Mention, Triple
from reverie._types import validation as v
from reverie._types.records import Origin, Record, UtcTime

#: The predicate between entities that share a record, when no record says how they are related.
MENTIONED_WITH = "mentioned_with"
#: A printed profile shows this many characters of a record.
_PREVIEW = 1_000
#: Further than 8 hops, nearly everything is connected to everything.
Hops = Annotated[int, Field(ge=1, le=8)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Entity:
    """A person, a place or another thing that records name.

    Attributes:
        name, aliases, type, attributes: Its name, its other names, its type, and what was stated about it.
        mentions: How many of the records that were read name it.
    """

    name: str
    type: str
    aliases: list[str]
    attributes: dict[str, Any]
    mentions: int

    def __str__(self) -> str:
        return f"{self.name} ({self.type})" + (f", also {', '.join(self.aliases)}" if self.aliases else "")


@dataclass(frozen=True, slots=True, kw_only=True)
class Relation:
    """A statement about an entity, over one period.

    Attributes:
        subject, predicate, object, attributes: The statement, and the details that were stated with it.
        is_value: Whether the object is a value, such as a price, and not an entity.
        stated: False if the two entities are only mentioned together.
        evidence, since, until: The ids of the records that state it, oldest first, and when those were true.
        origin, disputed: The most authoritative origin among its evidence, and whether any of that is disputed.
    """

    subject: str
    predicate: str
    object: str
    is_value: bool = False
    since: UtcTime
    until: UtcTime | None
    evidence: list[str]
    origin: Origin
    disputed: bool = False
    attributes: dict[str, Any] = field(default_factory=dict)
    stated: bool = True

    def __str__(self) -> str:
        if not self.stated:
            return f"{self.subject} (only mentioned with) {self.object}"
        ending = f'"{self.object}"' if self.is_value else self.object
        return f"{self.subject} -{self.predicate}-> {ending}" + (" (disputed)" if self.disputed else "")


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """All that is known about one entity.

    Attributes:
        entity, outgoing, incoming: The entity, and the relations of which it is the subject and the object.
        mentioned_with, records: Its links to entities that only share a record, and its records, newest first.
        complete: False if a limit was reached, so that there may be more.
    """

    entity: Entity
    outgoing: list[Relation]
    incoming: list[Relation]
    mentioned_with: list[Relation]
    records: list[Record]
    complete: bool

    @property
    def relations(self) -> list[Relation]:
        """The outgoing and the incoming relations."""
        return [*self.outgoing, *self.incoming]

    def __str__(self) -> str:
        lines = [str(self.entity), *(f"  {name}: {value}" for name, value in self.entity.attributes.items())]
        lines += [f"  {relation}" for relation in (*self.relations, *self.mentioned_with)]
        for record in self.records:
            text = " ".join(record.text.split())
            lines.append(f"  > {text[:_PREVIEW]}{'...' if text[_PREVIEW:] else ''}")
        return "\n".join(lines if self.complete else [*lines, "  (there may be more)"])


@dataclass(frozen=True, slots=True)
class Subgraph:
    """The entities around one entity.

    Attributes:
        centre, entities, relations: That entity, the others, nearest first, and the relations that lead to them.
        complete: As in `Profile`.
    """

    centre: Entity
    entities: list[Entity]
    relations: list[Relation]
    complete: bool


@dataclass(frozen=True, slots=True)
class Chain:
    """The relations that lead from one entity to another. Empty if none was found.

    Attributes:
        relations, complete: The relations in order, each in either direction, and `complete` as in `Profile`.
    """

    relations: list[Relation]
    complete: bool

    def __iter__(self) -> Iterator[Relation]:
        return iter(self.relations)

    def __len__(self) -> int:
        return len(self.relations)

    def __str__(self) -> str:
        return "\n".join(map(str, self.relations))


@dataclass(frozen=True, slots=True)
class TimelineEvent:
    """A relation that began, or a record that only mentions the entity.

    Attributes:
        at, until, relation, record: When it began and ended, and either the relation or the record.
    """

    at: UtcTime
    until: UtcTime | None
    relation: Relation | None = None
    record: Record | None = None


@dataclass(frozen=True, slots=True)
class Timeline:
    """An entity's history. It iterates over its events.

    Attributes:
        entity, events, complete: The entity, each `TimelineEvent`, oldest first, and `complete` as in `Profile`.
    """

    entity: Entity
    events: list[TimelineEvent]
    complete: bool

    @property
    def relations(self) -> list[Relation]:
        """The relations among the events."""
        return [event.relation for event in self.events if event.relation]

    def __iter__(self) -> Iterator[TimelineEvent]:
        return iter(self.events)

    def __len__(self) -> int:
        return len(self.events)


@dataclass(frozen=True, slots=True)
class Entities:
    """A list of entities to iterate over.

    Attributes:
        entities, complete: The entities, the most mentioned first, and `complete` as in `Profile`.
    """

    entities: list[Entity]
    complete: bool

    def __iter__(self) -> Iterator[Entity]:
        return iter(self.entities)

    def __len__(self) -> int:
        return len(self.entities)


@dataclass(frozen=True, slots=True)
class GraphSize:
    """What an export of the graph holds.

    Attributes:
        entities, relations: How many there are of each.
    """

    entities: int
    relations: int


@dataclass(frozen=True, slots=True)
class Claim:
    """A relation between entities as a single record states it, with the time that it ended."""

    triple: Triple
    #: This may be before the record's own end, if the fact that states the relation was superseded.
    until: UtcTime | None
    #: Whether it was true at the time that the query asks about.
    holds: bool
    disputed: bool = False
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordExtraction:
    """The entity mentions and the relations that were extracted from one record."""

    seq: int
    #: "text" if rules read the record's text, or else the kind of declaration in its metadata.
    form: Literal["text", "relations", "entity", "same", "different"]
    at: UtcTime
    holds: bool
    origin: Origin
    evidence: tuple[str, ...]
    mentions: tuple[Mention, ...]
    claims: tuple[Claim, ...] = ()
    aliases: tuple[tuple[Mention, Mention], ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)
    until: UtcTime | None = None


@dataclass(frozen=True, slots=True)
class ExtractionPage:
    """One page of a graph export. `after` is the cursor for the next page, or None on the last page."""

    testimonies: list[RecordExtraction]
    after: int | None


class GraphFilter(StrictModel):
    """The dataset, scope and time whose records a graph query reads."""

    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None
    as_of: v.Moment | None = None


class GetEntity(GraphFilter, Request[Profile]):
    name: v.Label
    limit: v.Limit = 100


class GetNeighbours(GraphFilter, Request[Subgraph]):
    name: v.Label
    depth: Hops = 1
    predicates: v.Some[v.Name] | None = None
    limit: v.Limit = 50


class FindPath(GraphFilter, Request[Chain]):
    start: v.Label
    end: v.Label
    max_hops: Hops = 4


class GetTimeline(GraphFilter, Request[Timeline]):
    name: v.Label
    limit: v.Limit = 100


class ListEntities(GraphFilter, Request[Entities]):
    search: v.Label | None = None
    type: v.Name | None = None
    limit: v.Limit = 50


class ExportGraph(GraphFilter, Request[ExtractionPage]):
    after: v.Natural = 0
