"""What a record's metadata states about the graph, in place of its text.

Whether an entity or a relation fits a dataset's types. A user is shown the error; a model's relation is dropped.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError

from reverie._protocol.graph_edits import STATED, AddEntity, Attribute, EntityType, GraphTypes, Relate, RelationType
from reverie._text.graph.names import Mention, Triple, entity_key
from reverie._types.records import Record
from reverie.errors import InvalidInput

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


T = TypeVar("T", Attribute, EntityType, RelationType)

_CLASSES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}


def named(defined: Sequence[T], name: str | None) -> T | None:
    return next((one for one in defined if one.name == name), None)


def _required(defined: Sequence[T], name: str, what: str) -> T:
    if found := named(defined, name):
        return found
    raise InvalidInput(f"{name!r} is not {what}; there are: {', '.join(one.name for one in defined) or 'none'}")


def check_types(types: GraphTypes) -> None:
    for names in [one.name for one in types.entities], [one.name for one in types.relations]:
        if twice := [name for name in names if names.count(name) > 1]:
            raise InvalidInput(f"two types are called {twice[0]!r}")
    for relation in types.relations:
        for name in *relation.subjects, *relation.objects:
            _required(types.entities, name, "an entity type")


def check_value(attribute: Attribute, value: object) -> None:
    if attribute.kind != "any" and type(value) not in _CLASSES[attribute.kind]:
        raise InvalidInput(f"the attribute {attribute.name!r} must be of type {attribute.kind}, not {value!r:.60}")
    if attribute.choices and value not in attribute.choices:
        choices = ", ".join(map(repr, attribute.choices))
        raise InvalidInput(f"the attribute {attribute.name!r} must be one of {choices}, not {value!r:.60}")


def _check_attributes(owner: EntityType | RelationType, given: Mapping[str, Any]) -> None:
    for name, value in given.items():
        check_value(_required(owner.attributes, name, f"an attribute of {owner.name}"), value)
    if missing := [one.name for one in owner.attributes if one.required and one.name not in given]:
        raise InvalidInput(f"{owner.name} needs the attribute {missing[0]!r}")


def entity(types: GraphTypes, given: AddEntity) -> dict[str, Any]:
    """The entity as a record's metadata states it."""
    if types.entities:
        _check_attributes(_required(types.entities, given.type, "an entity type of this dataset"), given.attributes)
    return {"entity": given.name, "type": given.type, "attributes": given.attributes}


def relation(types: GraphTypes, given: Relate) -> dict[str, Any]:
    """The relation as a record's metadata states it, with the types that its definition implies."""
    ends = {"subject": given.subject_type, "object": given.object_type}
    for name in filter(None, ends.values()) if types.entities else ():
        _required(types.entities, name, "an entity type of this dataset")
    if types.relations:
        own = _required(types.relations, given.predicate, "a relation type of this dataset")
        if bool(own.objects) != bool(given.object):
            raise InvalidInput(
                f"{own.name} takes {'an object, not a value' if own.objects else 'a value, not an object'}"
            )
        for end, allowed in ("subject", own.subjects), ("object", own.objects):
            if ends[end] and ends[end] not in allowed:
                raise InvalidInput(f"the {end} of {own.name} must be {' or '.join(allowed)}, not {ends[end]}")
            ends[end] = allowed[0] if len(allowed) == 1 else ends[end]
        _check_attributes(own, given.attributes)
    stated = {
        "subject": given.subject,
        "subject_type": ends["subject"],
        "predicate": given.predicate,
        "object": given.object,
        "object_type": ends["object"],
        "value": given.value,
        "attributes": given.attributes,
    }
    return {name: part for name, part in stated.items() if part}
