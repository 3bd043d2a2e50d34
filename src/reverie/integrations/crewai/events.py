"""Telling CrewAI's listeners of saves and queries, as its own memory does."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from crewai.events.event_bus import crewai_event_bus
from crewai.events.types import memory_events as e

R = TypeVar("R")


def saving(memory: object, work: Callable[[], R], **fields: Any) -> R:
    def completed(result: R, milliseconds: float, **own: Any) -> Any:
        return e.MemorySaveCompletedEvent(save_time_ms=milliseconds, **own)

    return _announced(memory, work, (e.MemorySaveStartedEvent, completed, e.MemorySaveFailedEvent), fields)


def querying(memory: object, work: Callable[[], R], **fields: Any) -> R:
    def completed(result: R, milliseconds: float, **own: Any) -> Any:
        return e.MemoryQueryCompletedEvent(results=result, query_time_ms=milliseconds, **own)

    return _announced(memory, work, (e.MemoryQueryStartedEvent, completed, e.MemoryQueryFailedEvent), fields)


def _announced(
    memory: object, work: Callable[[], R], events: tuple[Callable[..., Any], ...], fields: dict[str, Any]
) -> R:
    started, completed, failed = events
    fields = {**fields, "source_type": "unified_memory"}
    crewai_event_bus.emit(memory, started(**fields))
    start = time.perf_counter()
    try:
        result = work()
    except Exception as error:
        crewai_event_bus.emit(memory, failed(error=str(error), **fields))
        raise
    crewai_event_bus.emit(memory, completed(result, (time.perf_counter() - start) * 1000, **fields))
    return result
