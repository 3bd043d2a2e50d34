"""A tool's schemas and its check of arguments, all read from its function's signature."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, create_model

from reverie._protocol.base import Checked

Schema = dict[str, Any]

#: What models write for an argument that they mean to leave out, compared by its letters and digits alone.
_PLACEHOLDERS = frozenset(
    {"none", "null", "nil", "undefined", "nan", "na", "empty", "blank", "unknown", "unset", "unspecified", "omit"}
    | {"omitted", "notapplicable", "notavailable", "notgiven", "notprovided", "notset", "notspecified", "novalue"}
    | {"nokey", "noscope", "false"}
)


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
    """Drop optional arguments that are placeholders, and convert numbers and flags that came as another JSON type."""
    match schema.get("type"), value:
        case "integer", float() if value.is_integer():
            return int(value)
        case "integer", str() if re.fullmatch(r"-?[0-9]{1,18}", value):
            return int(value)
        case "boolean", "true" | "false":
            return value == "true"
        case "array", list():
            return [as_meant(item, schema["items"]) for item in value if not _is_placeholder(item, schema["items"])]
        case "object", Mapping() if fields := schema.get("properties"):
            optional = fields.keys() - set(schema.get("required", ()))
            meant = {name: as_meant(own, fields.get(name, {})) for name, own in value.items()}
            return {
                name: own
                for name, own in meant.items()
                if name not in optional or not _is_placeholder(own, fields[name])
            }
    return value


def _is_placeholder(value: object, schema: Schema) -> bool:
    if not isinstance(value, str):
        return value is None
    if "type" not in schema:  # Such as a step's result, which may really have been "None".
        return not value.strip()
    return (
        bool(re.fullmatch(r"""[\s"'`()\[\]{}<>?._–—-]*""", value))
        or re.sub(r"[\W_]", "", value).lower() in _PLACEHOLDERS
    )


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
