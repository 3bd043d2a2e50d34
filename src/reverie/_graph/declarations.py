"""Entities and relations that a record's metadata declares, and their validation against a dataset's types."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError

from reverie._protocol.graph_edits import STATED, AddEntity, Attribute, EntityType, GraphTypes, Relate, RelationType
from reverie._text.graph.names import Mention, Triple, entity_key
from reverie._types.records import Record
from reverie.errors import InvalidInput

T = TypeVar("T", Attribute, EntityType, RelationType)

_PYTHON_TYPES = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_TwoNames = Annotated[list[_Text], Field(min_length=2, max_length=2)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Statement(_Strict):
    subject: _Text
    subject_type: _Text | None = None
    predicate: _Text
    attributes: dict[str, Any] = {}


class _Link(_Statement):
    object: _Text
    object_type: _Text | None = None


class _Value(_Statement):
    value: _Text


class _Relations(_Strict):
    relations: list[_Link | _Value]


class _Entity(_Strict):
    entity: _Text
    type: _Text | None = None
    attributes: dict[str, Any] = {}


class _Same(_Strict):
    same: _TwoNames


class _Different(_Strict):
    different: _TwoNames


_Shape = _Relations | _Entity | _Same | _Different
_DECLARATION: TypeAdapter[_Shape] = TypeAdapter(_Shape)


class Declaration(NamedTuple):
    """The entities or relations that a record's metadata states explicitly. They replace extraction from its text."""

    form: Literal["relations", "entity", "same", "different"]
    mentions: tuple[Mention, ...]
    #: Each triple is paired with its attributes.
    triples: tuple[tuple[Triple, dict[str, Any]], ...] = ()
    attributes: dict[str, Any] | None = None


def parse_declaration(record: Record) -> Declaration | None:
    """Return the entities or relations that the record's metadata declares, or None if it has no valid declaration."""
    if STATED not in record.metadata:
        return None
    try:
        shape = _DECLARATION.validate_python(record.metadata[STATED])
    except ValidationError:
        return None
    match shape:
        case _Entity():
            return Declaration("entity", (_mention(shape.entity, shape.type),), attributes=shape.attributes)
        case _Same():
            return Declaration("same", tuple(map(_mention, shape.same)))
        case _Different():
            return Declaration("different", tuple(map(_mention, shape.different)))
    triples = tuple((_triple(one), one.attributes) for one in shape.relations)
    ends = (end for triple, _ in triples for end in (triple.subject, triple.object) if isinstance(end, Mention))
    return Declaration("relations", tuple(dict.fromkeys(ends)), triples)


def _mention(name: str, type: str | None = None) -> Mention:
    return Mention(entity_key(name), name, type or "thing")


def _triple(stated: _Link | _Value) -> Triple:
    target = _mention(stated.object, stated.object_type) if isinstance(stated, _Link) else stated.value
    return Triple(_mention(stated.subject, stated.subject_type), stated.predicate, target)


def find_named(defined: Sequence[T], name: str | None) -> T | None:
    return next((one for one in defined if one.name == name), None)


def _require(defined: Sequence[T], name: str, what: str) -> T:
    if found := find_named(defined, name):
        return found
    raise InvalidInput(f"{name!r} is not {what}; there are: {', '.join(one.name for one in defined) or 'none'}")


def check_types(types: GraphTypes) -> None:
    """Raise `InvalidInput` if two types share a name, or a relation type refers to an undefined entity type."""
    for names in [one.name for one in types.entities], [one.name for one in types.relations]:
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise InvalidInput(f"two types are called {duplicates[0]!r}")
    for relation in types.relations:
        for name in *relation.subjects, *relation.objects:
            _require(types.entities, name, "an entity type")


def check_value(attribute: Attribute, value: object) -> None:
    if attribute.kind != "any" and type(value) not in _PYTHON_TYPES[attribute.kind]:
        raise InvalidInput(f"the attribute {attribute.name!r} must be of type {attribute.kind}, not {value!r:.60}")
    if attribute.choices and value not in attribute.choices:
        choices = ", ".join(map(repr, attribute.choices))
        raise InvalidInput(f"the attribute {attribute.name!r} must be one of {choices}, not {value!r:.60}")


def _check_attributes(owner: EntityType | RelationType, given: Mapping[str, Any]) -> None:
    for name, value in given.items():
        check_value(_require(owner.attributes, name, f"an attribute of {owner.name}"), value)
    if missing := [one.name for one in owner.attributes if one.required and one.name not in given]:
        raise InvalidInput(f"{owner.name} needs the attribute {missing[0]!r}")


def entity_metadata(types: GraphTypes, request: AddEntity) -> dict[str, Any]:
    """Check an entity against the dataset's types, and return the metadata that declares it."""
    if types.entities:
        _check_attributes(_require(types.entities, request.type, "an entity type of this dataset"), request.attributes)
    return {"entity": request.name, "type": request.type, "attributes": request.attributes}


def relation_metadata(types: GraphTypes, request: Relate) -> dict[str, Any]:
    """Check a relation against the dataset's types, and return its metadata with the implied entity types."""
    ends = {"subject": request.subject_type, "object": request.object_type}
    for name in filter(None, ends.values()) if types.entities else ():
        _require(types.entities, name, "an entity type of this dataset")
    if types.relations:
        definition = _require(types.relations, request.predicate, "a relation type of this dataset")
        if bool(definition.objects) != bool(request.object):
            wanted = "an object, not a value" if definition.objects else "a value, not an object"
            raise InvalidInput(f"{definition.name} takes {wanted}")
        for end, allowed in ("subject", definition.subjects), ("object", definition.objects):
            if ends[end] and ends[end] not in allowed:
                raise InvalidInput(f"the {end} of {definition.name} must be {' or '.join(allowed)}, not {ends[end]}")
            ends[end] = allowed[0] if len(allowed) == 1 else ends[end]
        _check_attributes(definition, request.attributes)
    stated = {
        "subject": request.subject,
        "subject_type": ends["subject"],
        "predicate": request.predicate,
        "object": request.object,
        "object_type": ends["object"],
        "value": request.value,
        "attributes": request.attributes,
    }
    return {name: part for name, part in stated.items() if part}
