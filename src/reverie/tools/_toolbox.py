"""`Toolbox`: the tools of one handle, as Python functions and as definitions for a model's API."""

import asyncio
import copy
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar, cast, overload

from reverie._protocol.write import GetPolicy
from reverie._transport.handle import Handle
from reverie.errors import InvalidInput, NotFound, PermissionDenied, Refused, ReverieError
from reverie.tools import _results
from reverie.tools._definitions import DEFINITIONS
from reverie.tools._guard import ToolContext, ToolSettings
from reverie.tools._schemas import Definition, Schema, normalise_arguments

R_co = TypeVar("R_co", covariant=True)
Result = dict[str, Any]
Arguments = Mapping[str, Any] | str | None

_BY_NAME = {definition.name: definition for definition in DEFINITIONS}


class Tool(Protocol[R_co]):
    """One tool: a plain function, with a signature and a docstring, that also has these attributes."""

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
    """The result of a tool call, to send back to the model.

    Attributes:
        data: The tool's result or, if `is_error` is set, the keys "error", "message" and "retryable".
    """

    data: Result
    is_error: bool = False

    @property
    def text(self) -> str:
        """`data` as compact JSON, to use as the content of a tool message."""
        return _results.to_json(self.data)

    @classmethod
    def of_error(cls, error: ReverieError, max_tokens: int) -> "ToolReply":
        """Return the reply that reports `error` in at most `max_tokens`."""

        def build(_: int, characters: int) -> Result:
            message = _results.shorten(str(error), characters)
            return {"error": error.code, "message": message, "retryable": error.retryable}

        return cls(_results.fit_to_budget(build, 0, max_tokens), is_error=True)


class _Tools(Sequence[Tool[R_co]]):
    """The base class of `Toolbox` and `AsyncToolbox`."""

    def __init__(self, handle: Handle, settings: ToolSettings) -> None:
        self._context = ToolContext(handle, settings)

    @cached_property
    def _tools(self) -> dict[str, Tool[R_co]]:
        offered = (one for one in DEFINITIONS if one.read_only or not self._context.caller.read_only)
        return {one.name: cast(Tool[R_co], _add_metadata(self._function(one), one)) for one in offered}

    def _function(self, definition: Definition) -> Callable[..., Any]:
        """Return the Python function of a tool, which takes its arguments by position or by name."""

        def tool(*args: Any, **arguments: Any) -> Result:
            try:
                positional = definition.signature.bind_partial(*args).arguments
            except TypeError as error:
                raise InvalidInput(f"{definition.name}: {error}") from None
            if twice := positional.keys() & arguments.keys():
                raise InvalidInput(f"{definition.name}: {min(twice)} is given twice")
            return self._run(definition.name, positional | arguments)

        return tool

    def _run(self, name: str, arguments: Arguments) -> Result:
        """Validate `arguments`, call the tool `name`, and return its result."""
        if (definition := _BY_NAME.get(name)) is None:
            raise self._unknown_tool(name)
        if self._context.caller.read_only and not definition.read_only:
            raise PermissionDenied("this memory is read-only")
        checked = definition.arguments.of(**normalise_arguments(_parse_arguments(arguments), definition.input_schema))
        try:
            return dict(definition.function(self._context, **dict(checked)))
        except Refused:
            if self._context.send(GetPolicy()).require_verified:
                raise Refused("this dataset takes only verified notes, which tools cannot write") from None
            raise

    def _reply(self, name: str, arguments: Arguments) -> ToolReply:
        try:
            return ToolReply(self._run(name, arguments))
        except ReverieError as error:
            return ToolReply.of_error(error, self._context.settings.max_tokens)

    def _unknown_tool(self, name: str) -> NotFound:
        return NotFound(f"there is no tool {name!r:.60}; the tools are {', '.join(self._tools)}")

    def for_openai(self, *, responses: bool = False) -> list[Schema]:
        """Return the `tools=` argument for OpenAI's Chat Completions API or, with `responses`, its Responses API."""
        functions = [{"name": one.name, "description": one.description, "parameters": one.input_schema} for one in self]
        if responses:
            return [{"type": "function", **one, "strict": False} for one in functions]
        return [{"type": "function", "function": one} for one in functions]

    def for_anthropic(self) -> list[Schema]:
        """Return the `tools=` argument for Anthropic's Messages API."""
        return [{"name": one.name, "description": one.description, "input_schema": one.input_schema} for one in self]

    @overload
    def __getitem__(self, index: int | str) -> Tool[R_co]: ...
    @overload
    def __getitem__(self, index: slice) -> list[Tool[R_co]]: ...
    def __getitem__(self, index: int | str | slice) -> Tool[R_co] | list[Tool[R_co]]:
        if not isinstance(index, str):
            return list(self)[index]
        if index not in self._tools:
            raise self._unknown_tool(index)
        return self._tools[index]

    def __iter__(self) -> Iterator[Tool[R_co]]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)


class Toolbox(_Tools[Result]):
    """The result of `Memory.tools`: a sequence of `Tool` functions, which can also be looked up by name."""

    def call(self, name: str, arguments: Arguments = None) -> ToolReply:
        """Run the tool `name` with `arguments`, a dict or JSON. A `ReverieError` is returned as an error reply."""
        return self._reply(name, arguments)


class AsyncToolbox(_Tools[Awaitable[Result]]):
    """A `Toolbox` whose functions are awaited."""

    def _function(self, definition: Definition) -> Callable[..., Any]:
        blocking = super()._function(definition)

        async def tool(*args: Any, **arguments: Any) -> Any:
            return await asyncio.to_thread(lambda: blocking(*args, **arguments))

        return tool

    async def call(self, name: str, arguments: Arguments = None) -> ToolReply:
        """Run the tool `name` with `arguments` on a thread, as `Toolbox.call` does."""
        return await asyncio.to_thread(self._reply, name, arguments)


def _add_metadata(function: Callable[..., Any], definition: Definition) -> Callable[..., Any]:
    """Give `function` the tool's name, docstring, signature and attributes, which agent frameworks inspect."""
    signature = definition.signature
    function.__name__ = function.__qualname__ = definition.name
    function.__doc__ = definition.description
    function.__annotations__ = {name: one.annotation for name, one in signature.parameters.items()}
    function.__annotations__["return"] = signature.return_annotation
    attributes = {name: copy.deepcopy(getattr(definition, name)) for name in Tool.__annotations__}
    vars(function).update(attributes, __signature__=signature)
    return function


def _parse_arguments(arguments: Arguments) -> dict[str, Any]:
    given: object = {} if arguments is None else arguments
    if isinstance(given, str):
        try:
            given = json.loads(given)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"the arguments are not JSON: {error}") from None
    if not isinstance(given, Mapping):
        raise InvalidInput(f"the arguments must be an object, not {type(given).__name__}")
    return {str(name): value for name, value in given.items()}
