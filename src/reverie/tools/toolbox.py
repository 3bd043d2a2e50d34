"""The tools of one handle: as functions, as definitions for a model's API, and called by name."""

import asyncio
import copy
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar, cast, overload

from reverie._client.memory import Memory
from reverie.errors import InvalidInput, NotFound, PermissionDenied, Refused, ReverieError
from reverie.tools import results
from reverie.tools.definitions import DEFINITIONS
from reverie.tools.guard import Settings, Terms
from reverie.tools.schemas import Definition, Schema, as_meant

R_co = TypeVar("R_co", covariant=True)
Result = dict[str, Any]
Arguments = Mapping[str, Any] | str | None

_BY_NAME = {definition.name: definition for definition in DEFINITIONS}
_TOLD = "name", "title", "description", "input_schema", "output_schema", "read_only", "destructive", "idempotent"


class Tool(Protocol[R_co]):
    """A plain function, with a signature and a docstring, that also has these attributes."""

    name: str
    title: str
    description: str
    input_schema: Schema
    output_schema: Schema
    read_only: bool
    destructive: bool
    idempotent: bool

    def __call__(self, *args: Any, **arguments: Any) -> R_co: ...


@dataclass(frozen=True, slots=True)
class ToolReply:
    """What to send back to the model."""

    data: Result
    is_error: bool = False

    @property
    def text(self) -> str:
        return results.as_text(self.data)

    @classmethod
    def of_error(cls, error: ReverieError, max_tokens: int) -> "ToolReply":
        def build(_: int, characters: int) -> Result:
            return {"error": error.code, "message": results.brief(str(error), characters), "retryable": error.retryable}

        return cls(results.fitted(build, 0, max_tokens), is_error=True)


class _Tools(Sequence[Tool[R_co]], Generic[R_co]):
    def __init__(self, memory: Memory, settings: Settings) -> None:
        self._terms = Terms.of(memory, settings)

    @cached_property
    def _tools(self) -> dict[str, Tool[R_co]]:
        offered = (one for one in DEFINITIONS if one.read_only or not self._terms.caller.read_only)
        return {one.name: cast(Tool[R_co], _described(self._function(one), one)) for one in offered}

    def _function(self, definition: Definition) -> Callable[..., Any]:
        def tool(*args: Any, **arguments: Any) -> Result:
            try:
                placed = definition.signature.bind_partial(*args).arguments
            except TypeError as misfit:
                raise InvalidInput(f"{definition.name}: {misfit}") from None
            if twice := placed.keys() & arguments.keys():
                raise InvalidInput(f"{definition.name}: {min(twice)} is given twice")
            return self._run(definition.name, placed | arguments)

        return tool

    def _run(self, name: str, arguments: Arguments) -> Result:
        if (definition := _BY_NAME.get(name)) is None:
            raise self._no_tool(name)
        if self._terms.caller.read_only and not definition.read_only:
            raise PermissionDenied("this memory is read-only")
        checked = definition.arguments.of(**as_meant(_parsed(arguments), definition.input_schema))
        try:
            return dict(definition.function(self._terms, **dict(checked)))
        except Refused:
            if self._terms.memory.policy().require_verified:
                raise Refused("this dataset takes only verified notes, which tools cannot write") from None
            raise

    def _reply(self, name: str, arguments: Arguments) -> ToolReply:
        try:
            return ToolReply(self._run(name, arguments))
        except ReverieError as error:
            return ToolReply.of_error(error, self._terms.settings.max_tokens)

    def _no_tool(self, name: str) -> NotFound:
        return NotFound(f"there is no tool {name!r:.60}; the tools are {', '.join(self._tools)}")

    def for_openai(self, *, responses: bool = False) -> list[Schema]:
        """`tools=` for Chat Completions or, with `responses`, for the Responses API."""
        told = [{"name": one.name, "description": one.description, "parameters": one.input_schema} for one in self]
        if responses:
            return [{"type": "function", **one, "strict": False} for one in told]
        return [{"type": "function", "function": one} for one in told]

    def for_anthropic(self) -> list[Schema]:
        """`tools=` for the Messages API."""
        return [{"name": one.name, "description": one.description, "input_schema": one.input_schema} for one in self]

    @overload
    def __getitem__(self, index: int | str) -> Tool[R_co]: ...
    @overload
    def __getitem__(self, index: slice) -> list[Tool[R_co]]: ...
    def __getitem__(self, index: int | str | slice) -> Tool[R_co] | list[Tool[R_co]]:
        if not isinstance(index, str):
            return list(self)[index]
        if index not in self._tools:
            raise self._no_tool(index)
        return self._tools[index]

    def __iter__(self) -> Iterator[Tool[R_co]]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)


class Toolbox(_Tools[Result]):
    """A sequence of functions, which can also be looked up by name."""

    def call(self, name: str, arguments: Arguments = None) -> ToolReply:
        """Carry out a model's call, given as a dict or as JSON. A `ReverieError` becomes a reply that it can act on."""
        return self._reply(name, arguments)


class AsyncToolbox(_Tools[Awaitable[Result]]):
    """A `Toolbox` whose functions are awaited."""

    def _function(self, definition: Definition) -> Callable[..., Any]:
        blocking = super()._function(definition)

        async def tool(*args: Any, **arguments: Any) -> Any:
            return await asyncio.to_thread(lambda: blocking(*args, **arguments))

        return tool

    async def call(self, name: str, arguments: Arguments = None) -> ToolReply:
        """`Toolbox.call`, on a thread."""
        return await asyncio.to_thread(self._reply, name, arguments)


def _described(function: Callable[..., Any], definition: Definition) -> Callable[..., Any]:
    """Frameworks build their own tools from a function's name, docstring and annotations."""
    signature = definition.signature
    function.__name__ = function.__qualname__ = definition.name
    function.__doc__ = definition.description
    function.__annotations__ = {name: one.annotation for name, one in signature.parameters.items()}
    function.__annotations__["return"] = signature.return_annotation
    vars(function).update({name: copy.deepcopy(getattr(definition, name)) for name in _TOLD}, __signature__=signature)
    return function


def _parsed(arguments: Arguments) -> dict[str, Any]:
    given: object = {} if arguments is None else arguments
    if isinstance(given, str):
        try:
            given = json.loads(given)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"the arguments are not JSON: {error}") from None
    if not isinstance(given, Mapping):
        raise InvalidInput(f"the arguments must be an object, not {type(given).__name__}")
    return {str(name): value for name, value in given.items()}
