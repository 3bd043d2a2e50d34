"""What a record's metadata states about the graph, in place of its text."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError

from reverie._protocol.graph_edits import STATED
from reverie._text.graph.names import entity_key
from reverie._text.graph.statements import Mention, Triple
from reverie._types.records import Record

_Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Pair = Annotated[list[_Words], Field(min_length=2, max_length=2)]


class _Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Statement(_Shape):
    subject: _Words
    subject_type: _Words | None = None
    predicate: _Words
    attributes: dict[str, Any] = {}


class _Link(_Statement):
    object: _Words
    object_type: _Words | None = None


class _Value(_Statement):
    value: _Words


class _Relations(_Shape):
    relations: list[_Link | _Value]


class _Entity(_Shape):
    entity: _Words
    type: _Words | None = None
    attributes: dict[str, Any] = {}


class _Same(_Shape):
    same: _Pair


class _Different(_Shape):
    different: _Pair


_SHAPES: TypeAdapter[_Relations | _Entity | _Same | _Different] = TypeAdapter(_Relations | _Entity | _Same | _Different)


class Declaration(NamedTuple):
    form: Literal["relations", "entity", "same", "different"]
    mentions: tuple[Mention, ...]
    #: Each with its attributes.
    triples: tuple[tuple[Triple, dict[str, Any]], ...] = ()
    attributes: dict[str, Any] | None = None


def declaration(record: Record) -> Declaration | None:
    """None if there is none. Anything else under the key is the user's own data."""
    if STATED not in record.metadata:
        return None
    try:
        shape = _SHAPES.validate_python(record.metadata[STATED])
    except ValidationError:
        return None
    match shape:
        case _Entity():
            return Declaration("entity", (_named(shape.entity, shape.type),), attributes=shape.attributes)
        case _Same():
            return Declaration("same", tuple(map(_named, shape.same)))
        case _Different():
            return Declaration("different", tuple(map(_named, shape.different)))
    triples = tuple((_triple(one), one.attributes) for one in shape.relations)
    ends = (end for triple, _ in triples for end in (triple.subject, triple.object) if isinstance(end, Mention))
    return Declaration("relations", tuple(dict.fromkeys(ends)), triples)


def _named(name: str, type: str | None = None) -> Mention:
    return Mention(entity_key(name), name, type or "thing")


def _triple(stated: _Link | _Value) -> Triple:
    target = _named(stated.object, stated.object_type) if isinstance(stated, _Link) else stated.value
    return Triple(_named(stated.subject, stated.subject_type), stated.predicate, target)
