"""Whether an entity or a relation fits a dataset's types. A user is shown the error; a model's relation is dropped."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from reverie._protocol.graph_edits import AddEntity, Attribute, EntityType, GraphTypes, Relate, RelationType
from reverie.errors import InvalidInput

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
