"""Requests about what agents learn from their runs."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from reverie._protocol.base import Request
from reverie._protocol.procedure import Procedure
from reverie._types import validation as v


def _definition(tool: object) -> tuple[object, object]:
    """A tool's name and parameters, from a name or from a definition in OpenAI's, Anthropic's or MCP's shape."""
    if isinstance(tool, str):
        return tool, None
    given = tool.model_dump() if hasattr(tool, "model_dump") else tool
    inner = given.get("function", given) if isinstance(given, Mapping) else None
    if not isinstance(inner, Mapping) or "name" not in inner:
        raise ValueError(f"must hold names, or definitions that have a 'name', not {tool!r:.60}")
    return inner["name"], next(
        (inner[key] for key in ("parameters", "input_schema", "inputSchema") if key in inner), None
    )


def _schema(parameters: object) -> object:
    if isinstance(parameters, list | tuple | set | frozenset):
        return {"properties": {name: {} for name in parameters}}
    return parameters


def _tools(tools: object) -> object:
    if isinstance(tools, Mapping):
        return {name: _schema(parameters) for name, parameters in tools.items()}
    if isinstance(tools, str):
        return {tools: None}
    if not isinstance(tools, Iterable):
        raise ValueError(f"must be a list of names or definitions, not {type(tools).__name__}")
    return dict(map(_definition, tools))


#: Each tool's name, and the JSON Schema of its parameters if that is known.
Tools = Annotated[dict[v.Name, dict[str, Any] | None], BeforeValidator(_tools)]


class FindProcedures(Request[list[Procedure]]):
    """With no goal, it lists them all, the retired ones too."""

    goal: v.Question | None = None
    limit: v.Limit = 3
    tools: Tools | None = None
    scope: v.Scope | None = None
    dataset: v.DatasetName | None = None


class Learn(Request[int]):
    writes = True
    dataset: v.DatasetName | None = None
