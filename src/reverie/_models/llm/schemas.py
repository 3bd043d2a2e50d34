"""A caller's JSON Schema, in the form that providers' strict modes take."""

from typing import Any

_NAMED_PARTS = ("properties", "$defs")
_PARTS = ("items", "anyOf", "allOf")
_TYPED_BY = {"type", "$ref", "anyOf", "allOf", "enum", "const"}


class _NotStrict(Exception):
    pass


def strict(schema: dict[str, Any]) -> dict[str, Any] | None:
    """Every field required and no others. None if it has a part that a strict mode cannot say, such as a dict."""
    try:
        return _closed(schema)
    except _NotStrict:
        return None


def _closed(schema: object) -> dict[str, Any]:
    if not isinstance(schema, dict) or not _TYPED_BY & schema.keys() or "prefixItems" in schema:
        raise _NotStrict
    if schema.get("additionalProperties") or (schema.get("type") == "object" and "properties" not in schema):
        raise _NotStrict
    # Beside a reference, no other keyword is allowed.
    own = {name: part for name, part in schema.items() if name != "default"}
    if "$ref" in own and "$defs" not in own:
        return {"$ref": own["$ref"]}
    for name in own.keys() & _NAMED_PARTS:
        if not isinstance(own[name], dict):
            raise _NotStrict
        own[name] = {field: _closed(part) for field, part in own[name].items()}
    for name in own.keys() & _PARTS:
        own[name] = [*map(_closed, own[name])] if isinstance(own[name], list) else _closed(own[name])
    if "$ref" in own:  # A recursive model. The root must be an object.
        raise _NotStrict
    return own | {"required": list(own["properties"]), "additionalProperties": False} if "properties" in own else own
