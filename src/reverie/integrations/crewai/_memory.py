"""A subclass of CrewAI's memory, since its agents, crews and flows accept nothing else.

Telling CrewAI's listeners of saves and queries, as its own memory does.

CrewAI copies an agent, as for `kickoff_for_each`, through a dict from which it builds its own default memory.

The dict is made by the field's declared class and not by the memory's, so a subclass has no hook and `copy` is wrapped.
"""

import asyncio
import copy
import functools
import os
import time
from collections.abc import Callable
from typing import Any, Literal, Self, TypeVar

from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.events.event_bus import crewai_event_bus
from crewai.events.types import memory_events as e
from crewai.memory.types import MemoryMatch, MemoryRecord
from crewai.memory.unified_memory import Memory as CrewMemory
from crewai.memory.utils import join_scope_paths

from reverie import InvalidInput, Lens, Memory
from reverie.integrations.crewai._storage import (
    MARKS,
    PRIVATE,
    PRIVATE_TO,
    WRITTEN,
    CheckedScope,
    Storage,
    as_match,
    as_note,
    as_record,
    learned,
    selectors_of,
)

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


_WEIGHTS = ("semantic_weight", "recency_weight", "importance_weight", "recency_half_life_days")
_OPTIONS = ("root_scope", "read_only", "llm", "default_importance", *_WEIGHTS)
#: The source that `@human_feedback(learn=True)` gives its lessons by default.
_LESSONS = "hitl"


class ReverieMemory(CrewMemory):
    """`memory` is a handle, or the URL of a store to open. `options` are CrewAI's own."""

    _is_owner: bool = False

    def __init__(self, memory: Memory | str | os.PathLike[str] | None = None, **options: Any) -> None:
        if refused := [name for name in options if name not in _OPTIONS]:
            raise InvalidInput(
                f"ReverieMemory takes {', '.join(_OPTIONS)}, and not {', '.join(refused)}; "
                "the store, the embedder and the dataset are options of the reverie.Memory that it is given"
            )
        super().__init__(**options)
        keep_in_copies(ReverieMemory)
        self._is_owner = not isinstance(memory, Memory)
        self._storage = Storage(memory if isinstance(memory, Memory) else Memory(memory))
        self.read_only: bool = self.read_only or self._storage.read_only

    def model_post_init(self, context: object) -> None:
        """CrewAI's own opens LanceDB."""
        self._llm_instance = None if isinstance(self.llm, str) else self.llm

    def __deepcopy__(self, memo: object = None) -> Self:
        """A copy is another way in to the same store."""
        copied = copy.copy(self)
        copied._is_owner = False
        return copied

    @property
    def reverie(self) -> Memory:
        """The handle underneath, for all that CrewAI has no word for."""
        return self._storage.memory

    def remember(self, content: str, *args: Any, **options: Any) -> MemoryRecord | None:
        return next(iter(self.remember_many([content], *args, **options)), None)

    def remember_many(
        self,
        contents: list[str],
        scope: str | None = None,
        categories: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        importance: float | None = None,
        source: str | None = None,
        private: bool = False,
        agent_role: str | None = None,
        root_scope: str | None = None,
    ) -> list[MemoryRecord]:
        """Unlike CrewAI's, it returns once they are stored, so no write is left waiting and no failure is lost."""
        if isinstance(contents, str):
            raise InvalidInput("contents must be a list of strings; for one, call remember")
        if self.read_only or not contents:
            return []
        notes = [as_note(text, metadata, source, private) for text in contents]
        home = self._storage.scope(join_scope_paths(self.root_scope if root_scope is None else root_scope, scope))
        if importance is None and "default_importance" in self.model_fields_set:
            importance = self.default_importance

        def save() -> list[MemoryRecord]:
            view = self.reverie.view(scope=home)
            saved = view.remember_many(
                notes,
                scope=None if scope is None else home,  # With none, one below `home` is inferred.
                categories=categories or None,
                importance=importance,
                kind="lesson" if source == _LESSONS else "fact",
                origin="user" if source == _LESSONS else "agent",
            )
            return [as_record(view.get(one.id), self._storage.base) for one in saved]

        return saving(self, save, value="\n".join(contents), metadata=metadata, agent_role=agent_role)

    def extract_memories(self, content: str) -> list[str]:
        """By CrewAI's prompt if it was given an `llm`, and otherwise by `Memory.extract`."""
        if "llm" in self.model_fields_set:
            return list(super().extract_memories(content))
        return learned(content, self.reverie.extract)

    def recall(
        self,
        query: str,
        scope: str | None = None,
        categories: list[str] | None = None,
        limit: int = 10,
        depth: Literal["shallow", "deep"] = "deep",
        source: str | None = None,
        include_private: bool = False,
    ) -> list[MemoryMatch]:
        """CrewAI asks for "deep" by default, so that is Reverie's "auto", which calls no LLM."""
        if depth not in ("shallow", "deep"):
            raise InvalidInput(f'depth must be "shallow" or "deep", not {depth!r:.60}')
        filters: list[dict[str, Any] | None] = [None]  # A recall leaves private records out unless it asks for them.
        if include_private or source is not None:
            filters.append({PRIVATE: True} if include_private else {PRIVATE_TO: source})
        weighed = not self.model_fields_set.isdisjoint(_WEIGHTS)
        search = functools.partial(
            self.reverie.recall,
            query,
            scope=self._storage.scope(join_scope_paths(self.root_scope, scope)),
            categories=categories or None,
            limit=limit,
            depth="fast" if depth == "shallow" else "auto",
            lens=Lens(*(getattr(self, name) for name in _WEIGHTS)) if weighed else None,
        )

        def find() -> list[MemoryMatch]:
            results = [search(where=where) for where in filters] if query.strip() else []
            matches = [
                as_match(match, found, self._storage.base)
                for found in results
                for match in found
                if include_private or not (match.private and match.derived)  # A summary may join several sources.
            ]
            return sorted(matches, key=lambda match: -match.score)[:limit]

        return querying(self, find, query=query, limit=limit)

    def update(
        self,
        record_id: str,
        content: str | None = None,
        scope: str | None = None,
        categories: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        importance: float | None = None,
    ) -> MemoryRecord:
        """The result has a new id, and the old version stays in `reverie.history`."""
        record = self._storage.get(record_id, self.root_scope)
        if not self.read_only:
            marks = {name: value for name, value in record.metadata.items() if name in MARKS}
            if WRITTEN in marks:  # An update drops a mark that is unchanged, as it is in a person's correction.
                marks[WRITTEN] = record_id
            saved = self.reverie.update(
                record_id,
                content,
                scope=None if scope is None else self._storage.scope(scope),
                categories=categories,
                metadata=(record.metadata if metadata is None else metadata) | marks,
                importance=importance,
                origin=record.origin,
            )
            record = self.reverie.get(saved.id)
        return as_record(record, self._storage.base)

    def forget(self, *args: Any, **selectors: Any) -> int:
        return int(super().forget(**selectors_of("forget", args, selectors)))

    def reset(self, *args: Any, **selectors: Any) -> None:
        super().reset(**selectors_of("reset", args, selectors))

    def scope(self, path: str) -> CheckedScope:
        return CheckedScope(memory=self, root_path=path)

    def close(self) -> None:
        """A handle that was given stays open."""
        if self._is_owner:
            self.reverie.close()

    async def aextract_memories(self, content: str) -> list[str]:
        return await asyncio.to_thread(self.extract_memories, content)

    async def aremember(self, *args: Any, **options: Any) -> MemoryRecord | None:
        return await asyncio.to_thread(self.remember, *args, **options)

    async def aremember_many(self, *args: Any, **options: Any) -> list[MemoryRecord]:
        return await asyncio.to_thread(self.remember_many, *args, **options)

    async def arecall(self, *args: Any, **options: Any) -> list[MemoryMatch]:
        return await asyncio.to_thread(self.recall, *args, **options)
