"""Requests that change the graph, and the plain descriptions of a dataset's types."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from reverie._protocol.base import Request
from reverie._types import validation as v
from reverie._types.records import Origin, Record, Saved

#: Under this key, a record's metadata says what it states about entities.
STATED = "reverie:graph"

AttributeKind = Literal["string", "integer", "number", "boolean", "any"]


def snake_case(words: str) -> str:
    """Both "WorksAt" and "works at" become works_at."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", words))).lower()


def _term(words: str) -> str:
    if not (term := snake_case(words)):
        raise ValueError(f"{words!r} has no letter or digit")
    return term


def _name(name: str) -> str:
    _term(name)
    return " ".join(name.split())


EntityName = Annotated[v.Name, AfterValidator(_name)]
Term = Annotated[v.Name, AfterValidator(_term)]


@dataclass(frozen=True, slots=True)
class Attribute:
    name: str
    kind: AttributeKind = "any"
    required: bool = False
    #: If there are any, the value is one of them.
    choices: tuple[Any, ...] = ()
    description: str = ""


@dataclass(frozen=True, slots=True)
class EntityType:
    name: str
    description: str = ""
    attributes: tuple[Attribute, ...] = ()


@dataclass(frozen=True, slots=True)
class RelationType:
    """`subjects` and `objects` name entity types. With no `objects`, the relation leads to a value."""

    name: str
    subjects: tuple[str, ...]
    objects: tuple[str, ...]
    description: str = ""
    attributes: tuple[Attribute, ...] = ()


@dataclass(frozen=True, slots=True)
class GraphTypes:
    """A dataset with no entity types takes any, and likewise for relations."""

    entities: tuple[EntityType, ...] = ()
    relations: tuple[RelationType, ...] = ()
    #: Whether a handle with an LLM queues new texts to have their relations read.
    automatic: bool = True


class Statement(Request[Saved]):
    writes = True
    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None
    private: bool | None = None
    at: v.Moment | None = None
    source: v.Label | None = None
    origin: Origin | None = None
    verified: bool | None = None
    confidence: v.Fraction | None = None
    evidence: v.Many[v.Id] = ()


class Relate(Statement):
    subject: EntityName
    predicate: Term
    object: EntityName | None = None
    value: v.Label | None = None
    subject_type: Term | None = None
    object_type: Term | None = None
    attributes: v.Metadata = Field(default_factory=dict)
    until: v.Moment | None = None

    @model_validator(mode="after")
    def _leads_to_one_thing(self) -> Self:
        if (self.object is None) == (self.value is None):
            raise ValueError("a relation needs an object or a value, and not both")
        if self.value and self.object_type:
            raise ValueError("a value has no object_type")
        return self


class AddEntity(Statement):
    name: EntityName
    type: Term
    attributes: v.Metadata = Field(default_factory=dict)


class Identify(Statement):
    first: EntityName
    second: EntityName
    same: bool

    @model_validator(mode="after")
    def _has_two_names(self) -> Self:
        if self.first == self.second:
            raise ValueError(f"both names are {self.first!r}; give two spellings")
        return self


class EndRelation(Request[Record]):
    writes = True
    id: v.Id
    at: v.Moment | None = None


class GetTypes(Request[GraphTypes]):
    dataset: v.DatasetName | None = None


class SetTypes(Request[GraphTypes]):
    """What is None stays as it was."""

    writes = True
    dataset: v.DatasetName | None = None
    entities: v.Many[EntityType] | None = None
    relations: v.Many[RelationType] | None = None
    automatic: bool | None = None


class BuildGraph(Request[int]):
    writes = True
    dataset: v.DatasetName | None = None
    dry_run: bool = False
