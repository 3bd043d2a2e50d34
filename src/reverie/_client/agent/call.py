"""The call of a decorated function that is under way."""

from contextvars import ContextVar
from dataclasses import dataclass

from reverie._protocol.found import Found


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentCall:
    """What was recalled for one call. `context` is that as text for a prompt, and empty if nothing was found."""

    name: str
    found: Found
    context: str
    #: How a model is to use the memory.
    instructions: str | None = None
    #: The id of the customer whose traces it recalls and adds to.
    customer: str | None = None


#: None outside a decorated function. Each thread and each task has its own.
current_call: ContextVar[AgentCall | None] = ContextVar("reverie.current_call", default=None)
