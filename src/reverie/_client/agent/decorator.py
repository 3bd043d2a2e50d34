"""`@memory.agent`: recall before a function runs, and keep a trace of how it went.

`memory.llm`: a prompt with the memory in hand, and a reply of the type that was asked for.
"""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, cast, get_args

from pydantic import BaseModel, PydanticUserError, RootModel, create_model

from reverie._client.agent.call import AgentCall, AgentSettings, Customers, current_call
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

#: Traces repeat the query word for word, so in one ranking they would soon push out all else.
_MOST_TRACES = 3
_RECALL_OPTIONS = (*Filters.model_fields, "session", "lens")
#: The calls that enclose the running code, outermost first.
_under_way: ContextVar[tuple["_Begun", ...]] = ContextVar("reverie.calls_under_way", default=())


class Agent:
    """Decorates functions. `open` gives the handle, and is first called when one of them is.

    `metadata` is added to each trace's.
    """

    def __init__(
        self, open: Callable[[], Handle], settings: AgentSettings, metadata: Mapping[str, object] | None = None
    ) -> None:
        self._open, self._settings, self._metadata = open, settings, metadata or {}

    def __call__(self, function: F) -> F:
        signature = _signature(function, self._settings.query_from)
        name = self._settings.name or getattr(function, "__name__", type(function).__name__)[:MAX_NAME]
        customers = Customers.of(function, name, self._settings)

        def given(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            inputs = {name: value for name, value in bound.arguments.items() if name not in ("self", "cls")}
            return inputs, customers.find(bound.arguments)

        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            return self._begin(name, *given(args, kwargs)).run(lambda: function(*args, **kwargs))

        @functools.wraps(function)
        async def run_async(*args: Any, **kwargs: Any) -> Any:
            begun = await asyncio.to_thread(self._begin, name, *given(args, kwargs))
            return await begun.run_async(lambda: function(*args, **kwargs))

        is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        return cast(F, run_async if is_async else run)

    def _begin(self, name: str, inputs: Mapping[str, Any], customer: str | None) -> "_Begun":
        settings, handle = self._settings, self._open()
        settings.require_reach(handle.caller)
        if settings.trace and settings.dataset:  # The first trace starts the dataset, so until then it is empty.
            handle = Handle(handle.transport, handle.caller.model_copy(update={"dataset": settings.dataset}))
        query = self._query(inputs) if settings.recall else ""
        found = self._recall(handle, query, customer) if query.strip() else Found(query, [], 0.0, [])
        context = found.context(settings.max_tokens) if found else ""
        call = AgentCall(name=name, found=found, context=context, instructions=settings.instructions, customer=customer)
        outer = _under_way.get()
        for begun in outer:
            if begun.trace:
                begun.trace.add(found)
        trace = Trace(call, [begun.call for begun in outer], inputs, self._metadata) if settings.trace else None
        return _Begun(handle, settings, call, trace)

    def _query(self, inputs: Mapping[str, Any]) -> str:
        name = self._settings.query_from
        query = inputs[name] if name else self._settings.query
        if not isinstance(query, str | None):
            raise InvalidInput(f"{name} is the agent's query, so it must be a string, not {type(query).__name__}")
        return (query or "")[:MAX_QUESTION]

    def _recall(self, handle: Handle, query: str, customer: str | None) -> Found:
        settings = self._settings
        options = {name: getattr(settings, name) for name in _RECALL_OPTIONS}
        options["datasets"] = (handle.caller.dataset_for(settings.dataset), *settings.datasets)
        # Without a customer in `where`, a recall returns only the traces that have none.
        own = settings.where if customer is None else {**(settings.where or {}), CUSTOMER: customer}

        def recall(kinds: tuple[Kind, ...], **changes: Any) -> Found:
            asked = options | {"limit": settings.limit, "depth": settings.depth, "kinds": kinds} | changes
            return handle.send(Recall.of(question=query, **asked))

        kinds = settings.kinds or get_args(Kind)
        if not (others := tuple(kind for kind in kinds if kind != "trace")):
            return recall(kinds, where=own)
        found = recall(others)
        if others == kinds:
            return found
        traces = recall(("trace",), where=own, limit=min(settings.limit, _MOST_TRACES), depth="fast")
        gaps = [gap for gap in found.gaps if gap in traces.gaps]
        return Found(query, [*found, *traces], max(found.confidence, traces.confidence), gaps)


@dataclass(frozen=True)
class _Begun:
    """A call whose memory has been recalled. One that is cancelled or paused leaves no trace."""

    handle: Handle
    settings: AgentSettings
    call: AgentCall
    trace: Trace | None

    def run(self, function: Callable[[], Any]) -> Any:
        call, calls = current_call.set(self.call), _under_way.set((*_under_way.get(), self))
        try:
            output = function()
        except Exception as error:
            self._save(None, error)
            raise
        finally:
            current_call.reset(call)
            _under_way.reset(calls)
        if inspect.iscoroutine(output):  # An async function under a plain decorator.
            return self.run_async(lambda: output)
        self._save(output, None)
        return output

    async def run_async(self, function: Callable[[], Awaitable[Any]]) -> Any:
        call, calls = current_call.set(self.call), _under_way.set((*_under_way.get(), self))
        try:
            output = await function()
        except Exception as error:
            await asyncio.to_thread(self._save, None, error)
            raise
        finally:
            current_call.reset(call)
            _under_way.reset(calls)
        await asyncio.to_thread(self._save, output, None)
        return output

    def _save(self, output: object, error: Exception | None) -> None:
        if self.trace is None:
            return
        settings = self.settings
        place = {"session": settings.session, "scope": settings.scope, "categories": settings.categories}
        try:
            said = self.trace.note(output, error, settings.query)
            note = Note.of(**said, **place, kind="trace", origin="agent", private=self.trace.private)
            self.handle.send(Remember(notes=(note,)))
        except ReverieError as failure:  # The function has had its effects, so its result must reach the caller.
            warn(f"the trace of {self.call.name} was not saved: {failure}")


def _signature(function: object, query_from: str | None) -> inspect.Signature:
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


#: For a `Found` or a `Briefing` that is passed by hand.
_CONTEXT_TOKENS = 4_000


def ask(handle: Handle, prompt: str, system: str | None, output: Any, context: object, max_tokens: int | None) -> Any:
    shape = None if output is str else _model(output)
    request = Complete.of(prompt=prompt, system=system, shape=shape and _schema(shape), max_tokens=max_tokens)
    request = request.model_copy(update=_memory(context, request.system))
    if shape is None:
        return handle.send(request)
    reply = handle.send(request)
    try:
        parsed: Any = parse(reply, shape)
    except UnusableReply:  # A model that missed the schema usually meets it the next time.
        parsed = parse(handle.send(request), shape)
    return parsed if shape is output else parsed.value


def _memory(context: object, system: str | None) -> dict[str, str | None]:
    if isinstance(context, Found | Briefing):
        return {"context": context.context(_CONTEXT_TOKENS)} if context else {}
    if context is not None and context is not False:
        raise InvalidInput(f"context must be a Found, a Briefing or False, not {type(context).__name__}")
    if context is False or (call := current_call.get()) is None or not call.context:
        return {}
    return {"context": call.context, "system": "\n\n".join(filter(None, (system, call.instructions))) or None}


def _model(output: Any) -> type[BaseModel]:
    """Providers take only an object as the root of a schema, so any other type becomes the field of one."""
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
