"""CrewAI copies an agent, as for `kickoff_for_each`, through a dict from which it builds its own default memory.

The dict is made by the field's declared class and not by the memory's, so a subclass has no hook and `copy` is wrapped.
"""

import functools
from typing import Any

from crewai.agents.agent_builder.base_agent import BaseAgent


@functools.cache
def keep_in_copies(kind: type) -> None:
    """From now on, an agent's copy shares its memory if that is of this class, or a scope or slice of one."""
    original = BaseAgent.copy

    @functools.wraps(original)
    def copy(agent: Any) -> Any:
        memory = agent.memory
        if not isinstance(getattr(memory, "_memory", memory), kind):
            return original(agent)
        copied = original(agent.model_copy(update={"memory": None}))
        copied.memory = memory
        return copied

    BaseAgent.copy = copy
