"""A tool's schemas and its check of arguments, all read from its function's signature."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, create_model

from reverie.requests import Checked

Schema = dict[str, Any]


@dataclass(frozen=True)
class Definition:
    """`function` takes the terms, and then what the model gives."""

    function: Callable[..., Mapping[str, Any]]
    title: str
    read_only: bool = False
    #: What it does cannot be undone.
    destructive: bool = False
    idempotent: bool = False

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def description(self) -> str:
        return "\n\n".join(" ".join(part.split()) for part in (self.function.__doc__ or "").split("\n\n"))

    @cached_property
    def signature(self) -> inspect.Signature:
        whole = inspect.signature(self.function)
        return whole.replace(parameters=list(whole.parameters.values())[1:])

    @cached_property
    def arguments(self) -> type[Checked]:
        fields: dict[str, Any] = {
            name: (one.annotation, ... if one.default is one.empty else one.default)
            for name, one in self.signature.parameters.items()
        }
        return create_model(self.name, __base__=Checked, **fields)

    @cached_property
    def input_schema(self) -> Schema:
        return _portable(self.arguments.model_json_schema())

    @cached_property
    def output_schema(self) -> Schema:
        return _portable(TypeAdapter(self.signature.return_annotation).json_schema())


def as_meant(value: Any, schema: Schema) -> Any:
    """Models leave an optional field blank, and write a number or a flag in another of JSON's types."""
    match schema.get("type"), value:
        case "integer", float() if value.is_integer():
            return int(value)
        case "integer", str() if re.fullmatch(r"-?[0-9]{1,18}", value):
            return int(value)
        case "boolean", "true" | "false":
            return value == "true"
        case "array", list():
            return [as_meant(item, schema["items"]) for item in value if not _is_blank(item)]
        case "object", Mapping() if fields := schema.get("properties"):
            optional = fields.keys() - set(schema.get("required", ()))
            given = {name: own for name, own in value.items() if not (name in optional and _is_blank(own))}
            return {name: as_meant(own, fields.get(name, {})) for name, own in given.items()}
    return value


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _portable(schema: Schema) -> Schema:
    """Without references and unions with null, which some providers refuse, or titles, which only cost tokens."""

    def plain(node: Schema) -> Schema:
        if "$ref" in node:
            return plain(schema["$defs"][node["$ref"].rpartition("/")[2]])
        own = {name: value for name, value in node.items() if name not in ("$defs", "title") and value is not None}
        if "anyOf" in own:
            [only] = [choice for choice in own.pop("anyOf") if choice != {"type": "null"}]
            own |= plain(only)
        if "items" in own:
            own["items"] = plain(own["items"])
        if "properties" in own:
            own["properties"] = {name: plain(inner) for name, inner in own["properties"].items()}
        return own

    return plain(schema)
