"""Finding the JSON that was asked for in whatever a model wrote around it.

A caller's JSON Schema, in the form that providers' strict modes take.
"""

import json
import re
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from reverie._models.llm.protocol import UnusableReply

M = TypeVar("M", bound=BaseModel)

#: Each try may read to the end of the reply, so a reply full of brackets is given up on.
_MOST_TRIES = 200
_LANDMARK = re.compile(r'\{\s*"|</?think>')
_NO_OBJECT = "held no JSON object"


def parse(text: str, shape: type[M]) -> M:
    """The last object that fits, since a model that reasons aloud drafts before it answers."""
    if not text.strip():
        raise UnusableReply("the LLM's reply was empty")
    found, problem = None, _NO_OBJECT
    done, tries, is_thinking = 0, 0, False
    for mark in _LANDMARK.finditer(text):
        if mark.start() < done:  # Inside an object, where a tag is only text.
            continue
        if mark[0] == "<think>":
            is_thinking = True
        elif mark[0] == "</think>":
            found, problem, is_thinking = None, _NO_OBJECT, False
        elif not is_thinking and (tries := tries + 1) <= _MOST_TRIES:
            try:
                value, done = json.JSONDecoder(strict=False).raw_decode(text, mark.start())
                found = shape.model_validate(value)
            except ValidationError:
                problem = "did not fit the schema" if problem == _NO_OBJECT else problem
            except (ValueError, RecursionError) as error:
                problem = "was cut off or is not valid JSON"
                if _is_cut_off(error):  # So whatever came before it was a draft.
                    found = None
    if found is None:
        raise UnusableReply(f"the LLM's reply {problem}")
    return found


def _is_cut_off(error: Exception) -> bool:
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated") or "}" not in error.doc[error.pos :]
    )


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
