"""From a user's pydantic models to plain descriptions, since a class cannot travel to a store."""

import inspect
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import BaseModel, PydanticUserError
from pydantic_core import PydanticSerializationError

from reverie._protocol.graph_edits import Attribute, AttributeKind, EntityType, RelationType, snake_case
from reverie.errors import InvalidInput

Model = type[BaseModel]
_ENDS = "subject", "object"


def described(entities: object, relations: object) -> dict[str, Any]:
    """A model at either end of a relation is an entity type, whether or not it is listed."""
    things, links = _models(entities, "entities"), _models(relations, "relations")
    things += [model for link in links for end in _ENDS for model in _ends(link, end)]
    return {"entities": list(map(_entity_type, dict.fromkeys(things))), "relations": list(map(_relation_type, links))}


def entity_fields(entity: BaseModel) -> dict[str, Any]:
    _require(type(entity), "name")
    attributes = _dumped(entity, "name")
    return {"name": dict(entity)["name"], "type": _type_name(type(entity)), "attributes": attributes}


def relation_fields(relation: BaseModel) -> dict[str, Any]:
    _require(type(relation), *_ENDS)
    fields = {"predicate": _type_name(type(relation)), "attributes": _dumped(relation, *_ENDS)}
    subject, target = (dict(relation)[end] for end in _ENDS)
    leads_to = end_fields("object", target) if isinstance(target, BaseModel) else {"value": target}
    return fields | end_fields("subject", subject) | leads_to


def end_fields(end: str, given: object) -> dict[str, Any]:
    """A relation's subject or object, given as a name or as an entity."""
    if not isinstance(given, BaseModel):
        return {} if given is None else {end: given}
    _require(type(given), "name")
    return {end: dict(given)["name"], f"{end}_type": _type_name(type(given))}


def _dumped(instance: BaseModel, *without: str) -> dict[str, Any]:
    try:
        return instance.model_dump(mode="json", by_alias=False, exclude=set(without), exclude_none=True)
    except PydanticSerializationError as error:
        raise InvalidInput(f"this {type(instance).__name__} cannot be written as JSON: {error}") from error


def _is_model(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, BaseModel)


def _models(given: object, what: str) -> list[Model]:
    if not isinstance(given, list | tuple) or not all(map(_is_model, given)):
        raise InvalidInput(f"{what} must be a list of pydantic model classes, not {given!r:.60}")
    return list(dict.fromkeys(given))


def _type_name(model: Model) -> str:
    return snake_case(model.__name__)


def _require(model: Model, *names: str) -> None:
    if missing := [name for name in names if name not in model.model_fields]:
        raise InvalidInput(f"the model {model.__name__} needs a field called {missing[0]!r}")


def _ends(relation: Model, end: str) -> tuple[Model, ...]:
    _require(relation, end)
    annotation = relation.model_fields[end].annotation
    if end == "object" and annotation is str:
        return ()
    options: tuple[Any, ...] = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    if not all(map(_is_model, options)):
        also = ", or str for a value" if end == "object" else ""
        raise InvalidInput(f"{relation.__name__}.{end} must be an entity model or a union of them{also}")
    return options


def _entity_type(model: Model) -> EntityType:
    _require(model, "name")
    return EntityType(_type_name(model), inspect.cleandoc(model.__doc__ or ""), _attributes(model, "name"))


def _relation_type(model: Model) -> RelationType:
    subjects, objects = (tuple(map(_type_name, _ends(model, end))) for end in _ENDS)
    description = inspect.cleandoc(model.__doc__ or "")
    return RelationType(_type_name(model), subjects, objects, description, _attributes(model, *_ENDS))


def _attributes(model: Model, *without: str) -> tuple[Attribute, ...]:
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
