"""`ReverieMemory`. It subclasses CrewAI's memory, since agents, crews and flows accept nothing else."""

import asyncio
import copy
import functools
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar

from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.events.event_bus import crewai_event_bus
from crewai.events.types import memory_events as e
from crewai.memory.memory_scope import MemoryScope
from crewai.memory.types import MemoryMatch, MemoryRecord
from crewai.memory.unified_memory import Memory as CrewMemory
from crewai.memory.utils import join_scope_paths

from reverie import InvalidInput, Lens, Memory
from reverie._protocol.agent import CREWAI_PRIVATE, CREWAI_PRIVATE_TO
from reverie.integrations.crewai._storage import RESERVED_KEYS, WRITE_MARK, Storage, to_note

R = TypeVar("R")

_WEIGHTS = ("semantic_weight", "recency_weight", "importance_weight", "recency_half_life_days")
_OPTIONS = ("root_scope", "read_only", "llm", "default_importance", *_WEIGHTS)
#: The source that `@human_feedback(learn=True)` gives its lessons by default.
_FEEDBACK_SOURCE = "hitl"
_SAVE_EVENTS = (e.MemorySaveStartedEvent, e.MemorySaveCompletedEvent, e.MemorySaveFailedEvent)
_QUERY_EVENTS = (e.MemoryQueryStartedEvent, e.MemoryQueryCompletedEvent, e.MemoryQueryFailedEvent)
#: The format in which CrewAI passes a finished task to `extract_memories`.
_WORK_REPORT = re.compile(
    r"(?P<kind>Task|Input): (?P<asked>.*?)\nAgent: [^\n]*\n.*?(?<=\n)Result: (?:.*?Final Answer:)?(?P<result>.*)",
    re.DOTALL,
)
#: A result of at most this many words, such as "Paris", means nothing without its task.
_SHORT_RESULT_WORDS = 3
_MAX_TASK_CHARACTERS = 300
_SELECTORS = ("scope", "categories", "older_than", "metadata_filter", "record_ids")


class ReverieMemory(CrewMemory):
    """A CrewAI memory on Reverie. `memory` is a handle or the URL of a store, and `options` are CrewAI's own."""

    _is_owner: bool = False

    def __init__(self, memory: Memory | str | os.PathLike[str] | None = None, **options: Any) -> None:
        if refused := [name for name in options if name not in _OPTIONS]:
            raise InvalidInput(
                f"ReverieMemory takes {', '.join(_OPTIONS)}, and not {', '.join(refused)}; "
                "the store, the embedder and the dataset are options of the reverie.Memory that it is given"
            )
        super().__init__(**options)
        _patch_agent_copy()
        self._is_owner = not isinstance(memory, Memory)
        self._storage = Storage(memory if isinstance(memory, Memory) else Memory(memory))
        self.read_only: bool = self.read_only or self.reverie.whoami().read_only

    def model_post_init(self, context: object) -> None:
        """Replace CrewAI's version, which opens LanceDB."""
        self._llm_instance = None if isinstance(self.llm, str) else self.llm

    def __deepcopy__(self, memo: object = None) -> Self:
        """Return a copy that shares the store, and does not close it."""
        copied = copy.copy(self)
        copied._is_owner = False
        return copied

    @property
    def reverie(self) -> Memory:
        """The underlying `reverie.Memory`."""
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
        """Store `contents` and return their records. Unlike CrewAI's version, this waits, so no failure is lost."""
        if isinstance(contents, str):
            raise InvalidInput("contents must be a list of strings; for one, call remember")
        if self.read_only or not contents:
            return []
        notes = [to_note(text, metadata, source, private) for text in contents]
        target = self._storage.scope(join_scope_paths(self.root_scope if root_scope is None else root_scope, scope))
        if importance is None and "default_importance" in self.model_fields_set:
            importance = self.default_importance

        def save() -> list[MemoryRecord]:
            view = self.reverie.view(scope=target)
            saved = view.remember_many(
                notes,
                scope=None if scope is None else target,  # None lets the store infer a scope below `target`.
                categories=categories or None,
                importance=importance,
                kind="lesson" if source == _FEEDBACK_SOURCE else "fact",
                origin="user" if source == _FEEDBACK_SOURCE else "agent",
            )
            return [self._storage.to_crew_record(view.get(one.id)) for one in saved]

        return self._with_events(
            _SAVE_EVENTS, save, value="\n".join(contents), metadata=metadata, agent_role=agent_role
        )

    def extract_memories(self, content: str) -> list[str]:
        """Return the facts in `content`, using CrewAI's prompt if `llm` was given, and otherwise `Memory.extract`."""
        if "llm" in self.model_fields_set:
            return list(super().extract_memories(content))
        return _extract_facts(content, self.reverie.extract)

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
        """Return the best matches for `query`. CrewAI's default, "deep", is Reverie's "auto", which calls no LLM."""
        if depth not in ("shallow", "deep"):
            raise InvalidInput(f'depth must be "shallow" or "deep", not {depth!r:.60}')
        filters: list[dict[str, Any] | None] = [None]  # A recall leaves private records out unless it asks for them.
        if include_private or source is not None:
            filters.append({CREWAI_PRIVATE: True} if include_private else {CREWAI_PRIVATE_TO: source})
        has_weights = not self.model_fields_set.isdisjoint(_WEIGHTS)
        search = functools.partial(
            self.reverie.recall,
            query,
            scope=self._storage.scope(join_scope_paths(self.root_scope, scope)),
            categories=categories or None,
            limit=limit,
            depth="fast" if depth == "shallow" else "auto",
            lens=Lens(*(getattr(self, name) for name in _WEIGHTS)) if has_weights else None,
        )

        def find() -> list[MemoryMatch]:
            results = [search(where=where) for where in filters] if query.strip() else []
            matches = [
                self._storage.to_crew_match(match, found)
                for found in results
                for match in found
                if include_private or not (match.private and match.derived)  # A summary may join several sources.
            ]
            return sorted(matches, key=lambda match: -match.score)[:limit]

        return self._with_events(_QUERY_EVENTS, find, query=query, limit=limit)

    def _with_events(self, events: tuple[Any, Any, Any], work: Callable[[], R], **fields: Any) -> R:
        """Call `work` and return its result, emitting CrewAI's (started, completed, failed) `events` around it."""
        started, completed, failed = events
        fields["source_type"] = "unified_memory"
        crewai_event_bus.emit(self, started(**fields))
        start = time.perf_counter()
        try:
            result = work()
        except Exception as error:
            crewai_event_bus.emit(self, failed(error=str(error), **fields))
            raise
        elapsed = (time.perf_counter() - start) * 1000
        outcome = {"save_time_ms": elapsed} if events is _SAVE_EVENTS else {"results": result, "query_time_ms": elapsed}
        crewai_event_bus.emit(self, completed(**outcome, **fields))
        return result

    def update(
        self,
        record_id: str,
        content: str | None = None,
        scope: str | None = None,
        categories: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        importance: float | None = None,
    ) -> MemoryRecord:
        """Write a new version of a record and return it, with a new id. The old version stays in the history."""
        record = self._storage.get(record_id, self.root_scope)
        if not self.read_only:
            marks = {name: value for name, value in record.metadata.items() if name in RESERVED_KEYS}
            if WRITE_MARK in marks:  # An update with an unchanged mark counts as a person's, and loses the mark.
                marks[WRITE_MARK] = record_id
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
        return self._storage.to_crew_record(record)

    def forget(self, *args: Any, **selectors: Any) -> int:
        return int(super().forget(**_check_selectors("forget", args, selectors)))

    def reset(self, *args: Any, **selectors: Any) -> None:
        super().reset(**_check_selectors("reset", args, selectors))

    def scope(self, path: str) -> "_CheckedScope":
        return _CheckedScope(memory=self, root_path=path)

    def close(self) -> None:
        """Close the store, unless this memory was given an open handle."""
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


def _check_selectors(call: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the erasure filters given to `call`, by name. Refuse empty ones, which CrewAI treats as matching all."""
    given = {**dict(zip(_SELECTORS, args, strict=False)), **keywords}
    if empty := [name for name, value in given.items() if not value]:
        raise InvalidInput(
            f"{call}'s selector {empty[0]} is {given[empty[0]]!r}, so nothing was erased; "
            "give it a value, or leave it out"
        )
    if call == "forget" and not given:
        raise InvalidInput("forget needs a selector; to erase all that CrewAI wrote, call reset")
    return given


class _CheckedScope(MemoryScope):
    """A `MemoryScope` that refuses empty selectors. CrewAI's own cannot tell a None from an omitted argument."""

    def forget(self, *args: Any, **selectors: Any) -> int:
        given = _check_selectors("forget", args, selectors)
        return int(self._require_memory().forget(**given | {"scope": self._scope_path(given.get("scope"))}))

    def reset(self, *args: Any, **selectors: Any) -> None:
        super().reset(**_check_selectors("reset", args, selectors))

    def subscope(self, path: str) -> "_CheckedScope":
        return _CheckedScope(memory=self._memory, root_path=super().subscope(path).root_path)


def _extract_facts(content: str, extract: Callable[[str], list[str]]) -> list[str]:
    """Return the facts in `content`. In a CrewAI task report, read only the result and the user's input."""
    if not (work := _WORK_REPORT.fullmatch(content)):
        return extract(content) if content.strip() else []
    asked, result = work["asked"].strip(), work["result"].strip()
    from_input = extract(asked) if asked and work["kind"] == "Input" else []
    if not result:
        return from_input
    if work["kind"] == "Task" and result.isascii() and len(result.split()) <= _SHORT_RESULT_WORDS:
        return [f'The result of the task "{asked[:_MAX_TASK_CHARACTERS]}" was: {result}']
    return from_input + extract(result)


@functools.cache
def _patch_agent_copy() -> None:
    """Wrap `BaseAgent.copy`, once, so that a copy keeps a `ReverieMemory` or a scope or slice of one.

    CrewAI copies agents, as in `kickoff_for_each`, through a dict from which it builds its default memory. The field's
    declared class makes that dict, so a subclass has no hook.
    """
    original = BaseAgent.copy

    @functools.wraps(original)
    def copy(agent: Any) -> Any:
        memory = agent.memory
        if not isinstance(getattr(memory, "_memory", memory), ReverieMemory):
            return original(agent)
        copied = original(agent.model_copy(update={"memory": None}))
        copied.memory = memory
        return copied

    BaseAgent.copy = copy
