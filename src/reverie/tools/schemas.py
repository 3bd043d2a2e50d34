"""A tool's schemas and its check of arguments, all read from its function's signature."""

import inspect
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
