"""cognee's `agent_memory` decorator and `LLMGateway`."""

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
from reverie.compat.cognee._connection import DEFAULT_DATASET, WRITE_MARK, get_client, refuse_unsupported, user_name

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

#: Generous, because cognee's callers cannot set a limit, and a model's reasoning counts as output.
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
    """Return a decorator that recalls memories before an async function runs, and adds them to its `LLMGateway` calls.

    `customer` and `customer_from`, which cognee lacks, name the customer of a saved trace, as in `Memory.agent`.
    """
    refuse_unsupported("agent_memory", unsupported)
    queries = [query for query in (memory_query_fixed, memory_query_from_method) if query is not None]
    if len(queries) > 1 or (with_memory and not queries):
        raise InvalidInput("agent_memory needs exactly one of memory_query_fixed and memory_query_from_method")
    user_name(user)  # Refuse a bad user when decorating, and not at the first call.
    name = View.of(dataset=or_omitted(dataset_name)).dataset or DEFAULT_DATASET
    settings = AgentSettings.of(
        recall=with_memory,
        trace=save_traces or save_session_traces,
        query=memory_query_fixed,
        query_from=memory_query_from_method,
        instructions=memory_system_prompt,
        limit=memory_top_k,
        session=session_id,
        customer=customer,
        customer_from=customer_from,
    )

    def open_handle() -> Handle:
        # This runs at each call of the function, because `configure` may be called after the decorator.
        client = get_client(user)
        return client.memory.view(dataset=client.dataset(name))._handle

    agent = Agent(open_handle, settings, {WRITE_MARK: True})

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
    """Return what `agent_memory` recalled for the running function, or None outside a decorated function."""
    call = current_call.get()
    return AgentMemoryContext(call.name, call.found.question, call.context) if call else None


class LLMGateway:
    @staticmethod
    async def acreate_structured_output(
        text_input: str, system_prompt: str, response_model: type[T], **unsupported: object
    ) -> T:
        """Return the LLM's reply as a `response_model`. Inside `agent_memory`, memories are added to the prompt."""
        refuse_unsupported("LLMGateway.acreate_structured_output", unsupported)
        client = await asyncio.to_thread(get_client)
        if not client.has_llm:
            raise ModelError("LLMGateway needs an LLM; set LLM_API_KEY or LLM_ENDPOINT, and LLM_MODEL")
        options: dict[str, Any] = {"system": system_prompt or None, "max_tokens": _REPLY_TOKENS}
        return cast(T, await asyncio.to_thread(client.memory.llm, text_input, output=response_model, **options))
