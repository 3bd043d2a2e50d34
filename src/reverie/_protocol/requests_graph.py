"""Requests that read the graph, and what one record adds to it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from reverie._protocol.base import Checked, Request
from reverie._protocol.graph import Chain, Entities, Profile, Subgraph, Timeline
from reverie._text.graph.statements import Mention, Triple
from reverie._types import validation as v
from reverie._types.records import Origin

#: Further than this, nearly everything is connected to everything.
MOST_HOPS = 8
Hops = Annotated[int, Field(ge=1, le=MOST_HOPS)]


@dataclass(frozen=True, slots=True)
class Claim:
    """A triple in one record. It may end before the record does. `holds`: at the time that was asked about."""

    triple: Triple
    until: datetime | None
    holds: bool
    disputed: bool = False
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Testimony:
    """What one record says. `form` is "text" if it was read by rule, and else the statement in its metadata."""

    seq: int
    form: Literal["text", "relations", "entity", "same", "different"]
    at: datetime
    holds: bool
    origin: Origin
    evidence: tuple[str, ...]
    mentions: tuple[Mention, ...]
    claims: tuple[Claim, ...] = ()
    aliases: tuple[tuple[Mention, Mention], ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)
    until: datetime | None = None


@dataclass(frozen=True, slots=True)
class Testimonies:
    """Part of the graph. `after` continues it, and is None on the last page."""

    testimonies: list[Testimony]
    after: int | None


class Part(Checked):
    """The records that a graph is read from."""

    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None
    as_of: v.Moment | None = None


class GetEntity(Part, Request[Profile]):
    name: v.Label
    limit: v.Limit = 100


class GetNeighbours(Part, Request[Subgraph]):
    name: v.Label
    depth: Hops = 1
    predicates: v.Some[v.Name] | None = None
    limit: v.Limit = 50


class FindPath(Part, Request[Chain]):
    start: v.Label
    end: v.Label
    max_hops: Hops = 4


class GetTimeline(Part, Request[Timeline]):
    name: v.Label
    limit: v.Limit = 100


class ListEntities(Part, Request[Entities]):
    search: v.Label | None = None
    type: v.Name | None = None
    limit: v.Limit = 50


class ExportGraph(Part, Request[Testimonies]):
    after: Annotated[int, Field(ge=0, lt=2**63)] = 0
