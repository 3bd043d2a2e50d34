"""`agent_memory` and `LLMGateway`."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from reverie import InvalidInput, ModelError, current_call
from reverie._client.agent.call import AgentSettings
from reverie._client.agent.decorator import Agent
from reverie._protocol.base import OMITTED, View, or_omitted
from reverie._transport.handle import Handle
from reverie.compat.cognee._connection import DEFAULT_DATASET, client, user_name
from reverie.compat.cognee._results import WRITE
from reverie.compat.cognee.exceptions import refuse

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

#: cognee's callers cannot give a limit, and a model that reasons counts that as output.
_REPLY_TOKENS = 4_096


def agent_memory(
    *,
    with_memory: bool = True,
    save_traces: bool = False,
    save_session_traces: bool = False,
    memory_query_fixed: str | None = None,
    memory_query_from_method: str | None = None,
    memory_system_prompt: str | None = None,
    memory_top_k: int = 5,
    dataset_name: str | None = None,
    session_id: str | None = None,
    user: object = OMITTED,
    customer: object = OMITTED,
    customer_from: str | None = None,
    **unsupported: object,
) -> Callable[[F], F]:
    """Recall before each call of an async function, for the `LLMGateway` calls inside it, and perhaps save a trace.

    `customer` and `customer_from` are not cognee's. They say whose a trace is, as for `Memory.agent`.
    """
    refuse("agent_memory", unsupported)
    queries = [query for query in (memory_query_fixed, memory_query_from_method) if query is not None]
    if len(queries) > 1 or (with_memory and not queries):
        raise InvalidInput("agent_memory needs exactly one of memory_query_fixed and memory_query_from_method")
    user_name(user)
    name = View.of(dataset=or_omitted(dataset_name)).dataset or DEFAULT_DATASET
    options: dict[str, Any] = {
        "recall": with_memory,
        "trace": save_traces or save_session_traces,
        "query": memory_query_fixed,
        "query_from": memory_query_from_method,
        "instructions": memory_system_prompt,
        "limit": memory_top_k,
        "session": session_id,
        "customer_from": customer_from,
    }
    settings = AgentSettings.of(**options, customer=customer)

    def open() -> Handle:
        """Called at each call of the function, since cognee's settings may come after the decorator."""
        own = client(user)
        return own.memory.view(dataset=own.dataset(name))._handle

    agent = Agent(open, settings, {WRITE: True})

    def decorate(function: F) -> F:
        if not inspect.iscoroutinefunction(function):
            raise InvalidInput("agent_memory needs an async function; for any other, use Memory.agent")
        return agent(function)

    return decorate


@dataclass(frozen=True)
class AgentMemoryContext:
    origin_function: str
    memory_query: str
    memory_context: str


def get_current_agent_memory_context() -> AgentMemoryContext | None:
    call = current_call.get()
    return AgentMemoryContext(call.name, call.found.question, call.context) if call else None


class LLMGateway:
    @staticmethod
    async def acreate_structured_output(
        text_input: str, system_prompt: str, response_model: type[T], **unsupported: object
    ) -> T:
        """An instance of a pydantic class, or a `str`. In a decorated function, its memory goes before the input."""
        refuse("LLMGateway.acreate_structured_output", unsupported)

        def ask() -> T:
            own, system = client(), system_prompt or None
            if not own.has_llm:
                raise ModelError("LLMGateway needs an LLM; set LLM_API_KEY or LLM_ENDPOINT, and LLM_MODEL")
            return cast(T, own.memory.llm(text_input, system=system, output=response_model, max_tokens=_REPLY_TOKENS))

        return await asyncio.to_thread(ask)
