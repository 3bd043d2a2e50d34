"""A tool's JSON schemas and the validation of its arguments, both derived from its function's signature."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, create_model

from reverie._protocol.base import StrictModel

Schema = dict[str, Any]

#: What models write for an argument that they mean to leave out, in lower case and with no punctuation.
_PLACEHOLDERS = frozenset(
    {"none", "null", "nil", "undefined", "nan", "na", "empty", "blank", "unknown", "unset", "unspecified", "omit"}
    | {"omitted", "notapplicable", "notavailable", "notgiven", "notprovided", "notset", "notspecified", "novalue"}
    | {"nokey", "noscope", "false"}
)


@dataclass(frozen=True)
class Definition:
    """One tool. Its `function` takes a `ToolContext`, followed by the arguments that the model gives."""

    function: Callable[..., Mapping[str, Any]]
    title: str
    read_only: bool = False
    #: Whether its effect cannot be undone.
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
    def arguments(self) -> type[StrictModel]:
        fields: dict[str, Any] = {
            name: (one.annotation, ... if one.default is one.empty else one.default)
            for name, one in self.signature.parameters.items()
        }
        return create_model(self.name, __base__=StrictModel, **fields)

    @cached_property
    def input_schema(self) -> Schema:
        return _simplify_schema(self.arguments.model_json_schema())

    @cached_property
    def output_schema(self) -> Schema:
        return _simplify_schema(TypeAdapter(self.signature.return_annotation).json_schema())


def normalise_arguments(value: Any, schema: Schema) -> Any:
    """Drop optional arguments that are placeholders, and convert numbers and booleans sent as another JSON type."""
    match schema.get("type"), value:
        case "integer", float() if value.is_integer():
            return int(value)
        case "integer", str() if re.fullmatch(r"-?[0-9]{1,18}", value):
            return int(value)
        case "boolean", "true" | "false":
            return value == "true"
        case "array", list():
            item_schema = schema["items"]
            return [normalise_arguments(item, item_schema) for item in value if not _is_placeholder(item, item_schema)]
        case "object", Mapping() if fields := schema.get("properties"):
            optional = fields.keys() - set(schema.get("required", ()))
            normalised = {name: normalise_arguments(own, fields.get(name, {})) for name, own in value.items()}
            return {
                name: own
                for name, own in normalised.items()
                if name not in optional or not _is_placeholder(own, fields[name])
            }
    return value


def _is_placeholder(value: object, schema: Schema) -> bool:
    """Return whether a model that sent `value` meant to leave the argument out."""
    if not isinstance(value, str):
        return value is None
    if "type" not in schema:  # Such as a step's result, which may really have been "None".
        return not value.strip()
    return (
        bool(re.fullmatch(r"""[\s"'`()\[\]{}<>?._–—-]*""", value))
        or re.sub(r"[\W_]", "", value).lower() in _PLACEHOLDERS
    )


def _simplify_schema(schema: Schema) -> Schema:
    """Remove references and unions with null, which some providers refuse, and titles, which only cost tokens."""

    def simplify(node: Schema) -> Schema:
        if "$ref" in node:
            return simplify(schema["$defs"][node["$ref"].rpartition("/")[2]])
        own = {name: value for name, value in node.items() if name not in ("$defs", "title") and value is not None}
        if "anyOf" in own:
            [only] = [choice for choice in own.pop("anyOf") if choice != {"type": "null"}]
            own |= simplify(only)
        if "items" in own:
            own["items"] = simplify(own["items"])
        if "properties" in own:
            own["properties"] = {name: simplify(inner) for name, inner in own["properties"].items()}
        return own

    return simplify(schema)
