"""Requests that change the graph, and the conversion of users' Pydantic models to types that a store can keep."""

import inspect
import re
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, Field, PydanticUserError, model_validator
from pydantic_core import PydanticSerializationError

from reverie._protocol.base import Request, WriteRequest
from reverie._types import validation as v
from reverie._types.records import Origin, Record, Saved
from reverie.errors import InvalidInput

#: The metadata key under which a record holds the entities and relations that a user stated.
STATED = "reverie:graph"

AttributeKind = Literal["string", "integer", "number", "boolean", "any"]
Model = type[BaseModel]
_ENDS = "subject", "object"


def snake_case(words: str) -> str:
    """Convert "WorksAt" or "works at" to "works_at"."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", words))).lower()


def _check_term(words: str) -> str:
    if not (term := snake_case(words)):
        raise ValueError(f"{words!r} has no letter or digit")
    return term


def _check_entity_name(name: str) -> str:
    _check_term(name)
    return " ".join(name.split())


EntityName = Annotated[v.Name, AfterValidator(_check_entity_name)]
Term = Annotated[v.Name, AfterValidator(_check_term)]


@dataclass(frozen=True, slots=True)
class Attribute:
    """One attribute of an entity type or a relation type."""

    name: str
    kind: AttributeKind = "any"
    required: bool = False
    #: The allowed values. Empty allows any.
    choices: v.Items[Any] = ()
    description: str = ""


@dataclass(frozen=True, slots=True)
class EntityType:
    """A kind of entity that a dataset's graph allows."""

    name: str
    description: str = ""
    attributes: v.Items[v.OrJson[Attribute]] = ()


@dataclass(frozen=True, slots=True)
class RelationType:
    """A kind of relation that a dataset's graph allows.

    `subjects` and `objects` name entity types. With no `objects`, the relation leads to a value.
    """

    name: str
    subjects: v.Items[str]
    objects: v.Items[str]
    description: str = ""
    attributes: v.Items[v.OrJson[Attribute]] = ()


@dataclass(frozen=True, slots=True)
class GraphTypes:
    """The types that a dataset's graph allows.

    Attributes:
        entities, relations: The types of entity and of relation. Where there are none, any is allowed.
        automatic: Whether new texts are queued for an LLM to read their relations.
    """

    entities: tuple[EntityType, ...] = ()
    relations: tuple[RelationType, ...] = ()
    automatic: bool = True


class Statement(WriteRequest[Saved]):
    """The base of requests that store a statement about entities as a record."""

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
    """State a relation from an entity to another entity or to a value."""

    subject: EntityName
    predicate: Term
    object: EntityName | None = None
    value: v.Label | None = None
    subject_type: Term | None = None
    object_type: Term | None = None
    attributes: v.Metadata = Field(default_factory=dict)
    until: v.Moment | None = None

    @model_validator(mode="after")
    def _check_object_or_value(self) -> Self:
        if (self.object is None) == (self.value is None):
            raise ValueError("a relation needs an object or a value, and not both")
        if self.value and self.object_type:
            raise ValueError("a value has no object_type")
        return self


class AddEntity(Statement):
    """State that an entity exists, with its type and attributes."""

    name: EntityName
    type: Term
    attributes: v.Metadata = Field(default_factory=dict)


class Identify(Statement):
    """State that two names are, or are not, the same entity."""

    first: EntityName
    second: EntityName
    same: bool

    @model_validator(mode="after")
    def _check_names_differ(self) -> Self:
        if self.first == self.second:
            raise ValueError(f"both names are {self.first!r}; give two spellings")
        return self


class EndRelation(WriteRequest[Record]):
    """Mark a stated relation as no longer true."""

    id: v.Id
    at: v.Moment | None = None


class GetTypes(Request[GraphTypes]):
    """Return a dataset's graph types."""

    dataset: v.DatasetName | None = None


class SetTypes(WriteRequest[GraphTypes]):
    """Change a dataset's graph types. Fields that are None stay unchanged."""

    dataset: v.DatasetName | None = None
    entities: v.Many[v.OrJson[EntityType]] | None = None
    relations: v.Many[v.OrJson[RelationType]] | None = None
    automatic: bool | None = None


class BuildGraph(WriteRequest[int]):
    """Queue LLM jobs to extract relations from a dataset's records, and return how many records."""

    dataset: v.DatasetName | None = None
    dry_run: bool = False


def describe_types(entities: object, relations: object) -> dict[str, Any]:
    """Convert lists of entity and relation models to the fields of `SetTypes`.

    A model at either end of a relation becomes an entity type, whether or not it is listed.
    """
    entity_models, relation_models = _check_models(entities, "entities"), _check_models(relations, "relations")
    entity_models += [model for one in relation_models for end in _ENDS for model in _models_at_end(one, end)]
    entity_types = [_entity_type(model) for model in dict.fromkeys(entity_models)]
    return {"entities": entity_types, "relations": [_relation_type(model) for model in relation_models]}


def entity_fields(entity: BaseModel) -> dict[str, Any]:
    """Convert an instance of an entity model to the fields of `AddEntity`."""
    _require_fields(type(entity), "name")
    attributes = _attribute_values(entity, "name")
    return {"name": dict(entity)["name"], "type": _type_name(type(entity)), "attributes": attributes}


def relation_fields(relation: BaseModel) -> dict[str, Any]:
    """Convert an instance of a relation model to the fields of `Relate`."""
    _require_fields(type(relation), *_ENDS)
    fields = {"predicate": _type_name(type(relation)), "attributes": _attribute_values(relation, *_ENDS)}
    subject, target = (dict(relation)[end] for end in _ENDS)
    leads_to = end_fields("object", target) if isinstance(target, BaseModel) else {"value": target}
    return fields | end_fields("subject", subject) | leads_to


def end_fields(end: str, given: object) -> dict[str, Any]:
    """Convert `given`, a name or an entity model, to the `Relate` fields for `end`, "subject" or "object"."""
    if not isinstance(given, BaseModel):
        return {} if given is None else {end: given}
    _require_fields(type(given), "name")
    return {end: dict(given)["name"], f"{end}_type": _type_name(type(given))}


def _attribute_values(instance: BaseModel, *without: str) -> dict[str, Any]:
    try:
        return instance.model_dump(mode="json", by_alias=False, exclude=set(without), exclude_none=True)
    except PydanticSerializationError as error:
        raise InvalidInput(f"this {type(instance).__name__} cannot be written as JSON: {error}") from error


def _is_model(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseModel)


def _check_models(given: object, what: str) -> list[Model]:
    if not isinstance(given, list | tuple) or not all(map(_is_model, given)):
        raise InvalidInput(f"{what} must be a list of pydantic model classes, not {given!r:.60}")
    return list(dict.fromkeys(given))


def _type_name(model: Model) -> str:
    return snake_case(model.__name__)


def _require_fields(model: Model, *names: str) -> None:
    if missing := [name for name in names if name not in model.model_fields]:
        raise InvalidInput(f"the model {model.__name__} needs a field called {missing[0]!r}")


def _models_at_end(relation: Model, end: str) -> tuple[Model, ...]:
    """Return the entity models allowed in the field `end` of `relation`. The result is empty for a plain value."""
    _require_fields(relation, end)
    annotation = relation.model_fields[end].annotation
    if end == "object" and annotation is str:
        return ()
    options: tuple[Any, ...] = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    if not all(map(_is_model, options)):
        also = ", or str for a value" if end == "object" else ""
        raise InvalidInput(f"{relation.__name__}.{end} must be an entity model or a union of them{also}")
    return options


def _entity_type(model: Model) -> EntityType:
    _require_fields(model, "name")
    return EntityType(_type_name(model), inspect.cleandoc(model.__doc__ or ""), _attributes(model, "name"))


def _relation_type(model: Model) -> RelationType:
    subjects, objects = (tuple(map(_type_name, _models_at_end(model, end))) for end in _ENDS)
    description = inspect.cleandoc(model.__doc__ or "")
    return RelationType(_type_name(model), subjects, objects, description, _attributes(model, *_ENDS))


def _attributes(model: Model, *without: str) -> tuple[Attribute, ...]:
    """Describe the fields of `model` from its JSON Schema, except those named in `without`."""
    try:
        schema = model.model_json_schema(by_alias=False, mode="serialization")
    except PydanticUserError as error:
        raise InvalidInput(f"the model {model.__name__} cannot be described as JSON: {error.message}") from error

    def resolved(part: dict[str, Any]) -> dict[str, Any]:
        return dict(schema["$defs"][part["$ref"].rpartition("/")[2]]) if "$ref" in part else part

    found = []
    for name, part in resolved(schema)["properties"].items():
        if name not in without:
            options = part.get("anyOf", [part])
            kinds = [resolved(option) for option in options if option.get("type") != "null"]
            own = kinds[0] if len(kinds) == 1 else {}
            kind: AttributeKind = own["type"] if own.get("type") in get_args(AttributeKind) else "any"
            field = model.model_fields.get(name)
            required = field is not None and field.is_required() and len(kinds) == len(options)
            choices = (own["const"],) if "const" in own else tuple(own.get("enum", ()))
            found.append(Attribute(name, kind, required, choices, part.get("description", "")))
    return tuple(found)
