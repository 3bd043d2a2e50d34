"""The `@memory.agent` decorator, and `memory.llm`, which prompts a model with what the decorator recalled."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, cast, get_args

from pydantic import BaseModel, PydanticUserError, RootModel, create_model

from reverie._client.agent.call import AgentCall, AgentSettings, CustomerFinder, current_call
from reverie._client.agent.traces import Trace
from reverie._models.llm.protocol import UnusableReply
from reverie._models.llm.structured_output import parse
from reverie._protocol.agent import CUSTOMER, Complete
from reverie._protocol.base import Filters
from reverie._protocol.learning import Briefing
from reverie._protocol.recall import Found, Recall
from reverie._protocol.write import Note, Remember
from reverie._transport.handle import Handle
from reverie._types.records import Kind
from reverie._types.validation import MAX_NAME, MAX_QUESTION
from reverie._types.warnings import warn
from reverie.errors import InvalidInput, ReverieError

F = TypeVar("F", bound=Callable[..., Any])

#: Traces repeat the query word for word, so in a shared ranking they would soon crowd out every other record.
_MAX_TRACES = 3
#: The token budget of a `Found` or a `Briefing` that is passed to `memory.llm` as `context`.
_CONTEXT_TOKENS = 4_000
_RECALL_OPTIONS = (*Filters.model_fields, "session", "lens", "limit", "depth")
#: The calls that enclose the running code, outermost first.
_active_calls: ContextVar[tuple["_ActiveCall", ...]] = ContextVar("reverie.calls_under_way", default=())


class Agent:
    """The decorator that `memory.agent(...)` returns.

    `open` returns the memory's handle, and is first called when a decorated function runs. `metadata` is added to every
    trace.
    """

    def __init__(
        self, open: Callable[[], Handle], settings: AgentSettings, metadata: Mapping[str, object] | None = None
    ) -> None:
        self._open, self._settings, self._metadata = open, settings, metadata or {}

    def __call__(self, function: F) -> F:
        signature = _signature(function, self._settings.query_from)
        name = self._settings.name or getattr(function, "__name__", type(function).__name__)[:MAX_NAME]
        customers = CustomerFinder.of(function, name, self._settings)

        def read_inputs(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            inputs = {name: value for name, value in bound.arguments.items() if name not in ("self", "cls")}
            return inputs, customers.find(bound.arguments)

        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            return self._begin(name, *read_inputs(args, kwargs)).run(lambda: function(*args, **kwargs))

        @functools.wraps(function)
        async def run_async(*args: Any, **kwargs: Any) -> Any:
            active = await asyncio.to_thread(self._begin, name, *read_inputs(args, kwargs))
            return await active.run_async(lambda: function(*args, **kwargs))

        is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        return cast(F, run_async if is_async else run)

    def _begin(self, name: str, inputs: Mapping[str, Any], customer: str | None) -> "_ActiveCall":
        """Recall memories for one call of the function `name`, and start its trace."""
        settings, handle = self._settings, self._open()
        settings.require_access(handle.caller)
        if settings.trace and settings.dataset:  # The first trace creates the dataset. Until then it reads as empty.
            handle = Handle(handle.transport, handle.caller.model_copy(update={"dataset": settings.dataset}))
        query = self._query(inputs) if settings.recall else ""
        found = self._recall(handle, query, customer) if query.strip() else Found(query, [], 0.0, [])
        context = found.context(settings.max_tokens) if found else ""
        call = AgentCall(name=name, found=found, context=context, instructions=settings.instructions, customer=customer)
        outer = _active_calls.get()
        for active in outer:
            if active.trace:
                active.trace.add(found)
        trace = Trace(call, [active.call for active in outer], inputs, self._metadata) if settings.trace else None
        return _ActiveCall(handle, settings, call, trace)

    def _query(self, inputs: Mapping[str, Any]) -> str:
        name = self._settings.query_from
        query = inputs[name] if name else self._settings.query
        if not isinstance(query, str | None):
            raise InvalidInput(f"{name} is the agent's query, so it must be a string, not {type(query).__name__}")
        return (query or "")[:MAX_QUESTION]

    def _recall(self, handle: Handle, query: str, customer: str | None) -> Found:
        """Recall records for `query`, then append a few traces of earlier calls for `customer`, ranked separately."""
        settings = self._settings
        options = {name: getattr(settings, name) for name in _RECALL_OPTIONS}
        options["datasets"] = (handle.caller.dataset_for(settings.dataset), *settings.datasets)
        # Without a customer in `where`, a recall returns only the traces that have none.
        with_customer = settings.where if customer is None else {**(settings.where or {}), CUSTOMER: customer}

        def recall(**changes: Any) -> Found:
            return handle.send(Recall.of(question=query, **options | changes))

        kinds = settings.kinds or get_args(Kind)
        if not (others := tuple(kind for kind in kinds if kind != "trace")):
            return recall(kinds=kinds, where=with_customer)
        found = recall(kinds=others)
        if others == kinds:
            return found
        traces = recall(kinds=("trace",), where=with_customer, limit=min(settings.limit, _MAX_TRACES), depth="fast")
        gaps = [gap for gap in found.gaps if gap in traces.gaps]
        return Found(query, [*found, *traces], max(found.confidence, traces.confidence), gaps)


@dataclass(frozen=True)
class _ActiveCall:
    """One call of a decorated function, with its recalled memories. It saves no trace if cancelled or paused."""

    handle: Handle
    settings: AgentSettings
    call: AgentCall
    trace: Trace | None

    def run(self, function: Callable[[], Any]) -> Any:
        """Call `function` with `current_call` set, and save the trace of its result or error."""
        call, calls = current_call.set(self.call), _active_calls.set((*_active_calls.get(), self))
        try:
            output = function()
        except Exception as error:
            self._save_trace(None, error)
            raise
        finally:
            current_call.reset(call)
            _active_calls.reset(calls)
        if inspect.iscoroutine(output):  # An async function under a plain decorator.
            return self.run_async(lambda: output)
        self._save_trace(output, None)
        return output

    async def run_async(self, function: Callable[[], Awaitable[Any]]) -> Any:
        call, calls = current_call.set(self.call), _active_calls.set((*_active_calls.get(), self))
        try:
            output = await function()
        except Exception as error:
            await asyncio.to_thread(self._save_trace, None, error)
            raise
        finally:
            current_call.reset(call)
            _active_calls.reset(calls)
        await asyncio.to_thread(self._save_trace, output, None)
        return output

    def _save_trace(self, output: object, error: Exception | None) -> None:
        if self.trace is None:
            return
        settings = self.settings
        place = {"session": settings.session, "scope": settings.scope, "categories": settings.categories}
        try:
            fields = self.trace.note(output, error, settings.query)
            note = Note.of(**fields, **place, kind="trace", origin="agent", private=self.trace.private)
            self.handle.send(Remember(notes=(note,)))
        except ReverieError as failure:  # The function has had its effects, so its result must reach the caller.
            warn(f"the trace of {self.call.name} was not saved: {failure}")


def _signature(function: object, query_from: str | None) -> inspect.Signature:
    """Return the signature of `function`. Raise `InvalidInput` if it cannot be decorated or lacks `query_from`."""
    if isinstance(function, type | staticmethod | classmethod) or not callable(function):
        raise InvalidInput(f"an agent must be a function, not {function!r:.60}; put its decorator nearest the def")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidInput("an agent cannot be a generator; decorate the function that consumes it")
    signature = inspect.signature(function)
    names = [
        name
        for name, parameter in signature.parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) and name not in ("self", "cls")
    ]
    if query_from and query_from not in names:
        raise InvalidInput(f"the query's parameter {query_from!r} is not one of the function's: {names}")
    return signature


def ask(handle: Handle, prompt: str, system: str | None, output: Any, context: object, max_tokens: int | None) -> Any:
    """Send `prompt` to the LLM with recalled memories, and return the reply parsed as the type `output`."""
    shape = None if output is str else _output_model(output)
    request = Complete.of(prompt=prompt, system=system, shape=shape and _schema(shape), max_tokens=max_tokens)
    request = request.model_copy(update=_context_fields(context, request.system))
    reply = handle.send(request)
    if shape is None:
        return reply
    try:
        parsed: Any = parse(reply, shape)
    except UnusableReply:  # A model that missed the schema usually meets it the next time.
        parsed = parse(handle.send(request), shape)
    return parsed if shape is output else parsed.value


def _context_fields(context: object, system: str | None) -> dict[str, str | None]:
    """Return the fields that add `context` to an LLM request. The default is what the enclosing agent call recalled."""
    if isinstance(context, Found | Briefing):
        return {"context": context.context(_CONTEXT_TOKENS)} if context else {}
    if context is not None and context is not False:
        raise InvalidInput(f"context must be a Found, a Briefing or False, not {type(context).__name__}")
    if context is False or (call := current_call.get()) is None or not call.context:
        return {}
    return {"context": call.context, "system": "\n\n".join(filter(None, (system, call.instructions))) or None}


def _output_model(output: Any) -> type[BaseModel]:
    """Return a pydantic model for `output`. Other types are wrapped in one, since providers need an object schema."""
    if isinstance(output, type) and issubclass(output, BaseModel) and not issubclass(output, RootModel):
        return output
    try:
        return create_model("Output", value=(output, ...))
    except (PydanticUserError, TypeError, SyntaxError) as error:
        raise InvalidInput(f"output must be a type that pydantic can read from JSON, not {output!r:.60}") from error


def _schema(shape: type[BaseModel]) -> dict[str, Any]:
    try:
        return shape.model_json_schema()
    except PydanticUserError as error:
        raise InvalidInput(f"output must be a type that has a JSON Schema: {error.message}") from error
