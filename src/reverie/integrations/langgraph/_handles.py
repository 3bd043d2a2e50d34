"""LangGraph calls one object both ways, so either face of a memory has to serve both."""

from collections.abc import Callable

from reverie import AsyncMemory, InvalidInput, Memory


def opener(memory: Memory | AsyncMemory) -> Callable[[], Memory]:
    """A function that gives the synchronous handle. It may open the store, so it is not for an event loop."""
    if isinstance(memory, AsyncMemory):
        return memory._open
    if isinstance(memory, Memory):
        return lambda: memory
    raise InvalidInput(f"memory must be a Memory or an AsyncMemory, not {type(memory).__name__}")
