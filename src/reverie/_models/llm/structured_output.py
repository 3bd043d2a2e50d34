"""Getting JSON from an LLM: adapting a schema to providers' strict modes, and parsing the reply."""

import json
import re
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from reverie._models.llm.protocol import UnusableReply

M = TypeVar("M", bound=BaseModel)

#: Each attempt to decode may read to the end of the reply, so this bounds the time for a reply full of brackets.
_MAX_TRIES = 200
_OBJECT_OR_THINK_TAG = re.compile(r'\{\s*"|</?think>')
_NO_OBJECT = "held no JSON object"
_NOT_JSON = "was cut off or is not valid JSON"
_SCHEMA_MAPS = ("properties", "$defs")
_SUBSCHEMAS = ("items", "anyOf", "allOf")
_TYPE_KEYWORDS = {"type", "$ref", "anyOf", "allOf", "enum", "const"}


def parse(text: str, shape: type[M]) -> M:
    """Return the last JSON object in `text` that fits `shape`, or raise `UnusableReply`.

    Earlier objects, and any inside `<think>` tags, are the drafts of a model that reasons before it answers.
    """
    if not text.strip():
        raise UnusableReply("the LLM's reply was empty")
    found, problem = None, _NO_OBJECT
    parsed_to, tries, is_thinking = 0, 0, False
    for mark in _OBJECT_OR_THINK_TAG.finditer(text):
        if mark.start() < parsed_to:  # Inside an object, where a tag is only text.
            continue
        if mark[0] == "<think>":
            is_thinking = True
        elif mark[0] == "</think>":
            found, problem, is_thinking = None, _NO_OBJECT, False
        elif not is_thinking and (tries := tries + 1) <= _MAX_TRIES:
            try:
                value, parsed_to = json.JSONDecoder(strict=False).raw_decode(text, mark.start())
                found = shape.model_validate(value)
            except ValidationError:
                problem = "did not fit the schema" if problem == _NO_OBJECT else problem
            except json.JSONDecodeError as error:
                problem = _NOT_JSON
                if error.msg.startswith("Unterminated") or "}" not in text[error.pos :]:
                    found = None  # The reply was cut off, so any earlier object was a draft.
            except (ValueError, RecursionError):
                problem = _NOT_JSON
    if found is None:
        raise UnusableReply(f"the LLM's reply {problem}")
    return found


class _NotStrict(Exception):
    """The schema has a part that strict mode cannot express."""


def strict(schema: dict[str, Any]) -> dict[str, Any] | None:
    """Convert `schema` for providers' strict JSON mode. Return None if it cannot be, as with a free-form dict."""
    try:
        return _make_strict(schema)
    except _NotStrict:
        return None


def _make_strict(schema: object) -> dict[str, Any]:
    if not isinstance(schema, dict) or not _TYPE_KEYWORDS & schema.keys() or "prefixItems" in schema:
        raise _NotStrict
    if schema.get("additionalProperties") or (schema.get("type") == "object" and "properties" not in schema):
        raise _NotStrict
    own = {name: part for name, part in schema.items() if name != "default"}
    if "$ref" in own:
        if "$defs" in own:  # A recursive model. The root must be an object.
            raise _NotStrict
        return {"$ref": own["$ref"]}  # No other keyword is allowed beside a reference.
    for name in own.keys() & _SCHEMA_MAPS:
        if not isinstance(own[name], dict):
            raise _NotStrict
        own[name] = {field: _make_strict(part) for field, part in own[name].items()}
    for name in own.keys() & _SUBSCHEMAS:
        own[name] = [*map(_make_strict, own[name])] if isinstance(own[name], list) else _make_strict(own[name])
    return own | {"required": list(own["properties"]), "additionalProperties": False} if "properties" in own else own
