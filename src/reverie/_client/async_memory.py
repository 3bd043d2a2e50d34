"""`Memory` for asyncio. Every call runs on a thread, so a handle blocks no event loop and is tied to none."""

from __future__ import annotations

import asyncio
import functools
import os
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, Self

from reverie._client.access import AsyncAccess
from reverie._client.agent.call import AgentSettings
from reverie._client.checkpoints import AsyncCheckpoints
from reverie._client.graph import AsyncGraph
from reverie._client.jobs import AsyncJobs
from reverie._client.memory import Memory
from reverie._client.runs.async_run import AsyncRun
from reverie._client.runs.manage import AsyncRuns
from reverie._client.runs.run import Run
from reverie._client.sessions import AsyncSession
from reverie._client.signatures import arguments, awaited, public, with_signature
from reverie._protocol.base import DEFAULT_DATASET, OMITTED
from reverie._types import forks
from reverie._types.llm_limit import LLMLimit
from reverie._types.records import Lens, Record

if TYPE_CHECKING:
    from reverie._client.agent.decorator import Agent
    from reverie._models.embedder.protocol import Embedder
    from reverie._models.llm.protocol import LLM
    from reverie._models.reranker import Reranker
    from reverie.tools import AsyncToolbox


class Listing:
    """The result of `AsyncMemory.list`: iterate over it with `async for`, or `await` it for a list."""

    _RECORDS_PER_THREAD_CALL = 500

    def __init__(self, start: Callable[[], Iterator[Record]]) -> None:
        self._start = start

    def __await__(self) -> Generator[Any, None, list[Record]]:
        return asyncio.to_thread(lambda: list(self._start())).__await__()

    async def __aiter__(self) -> AsyncIterator[Record]:
        records = await asyncio.to_thread(self._start)
        while page := await asyncio.to_thread(lambda: list(islice(records, self._RECORDS_PER_THREAD_CALL))):
            for record in page:
                yield record


class AsyncMemory:
    """`Memory` for asyncio, with the same arguments and the same methods, awaited.

    `view`, `session`, `run` and `agent` are not awaited, and `list` works with `async for` or `await`. Each call runs
    on a thread, so a handle is tied to no event loop. The store is opened by the first call, by `async with`, or by
    awaiting the handle itself.
    """

    @public
    def __init__(
        self,
        url: str | os.PathLike[str] | None = None,
        *,
        dataset: str = DEFAULT_DATASET,
        user: str = OMITTED,
        embedder: Embedder | str | os.PathLike[str] | None = None,
        reranker: Reranker | str | os.PathLike[str] | bool | None = None,
        llm: LLM | str | Literal[False] | None = None,
        llm_url: str | None = None,
        llm_limit: LLMLimit | int | str | None = None,
        background: bool = True,
        lens: Lens | str | None = None,
        read_only: bool = False,
        clock: Callable[[], datetime] | None = None,
        session_idle: timedelta | None = None,
        api_key: str | None = None,
        timeout: float | None = None,
    ) -> None:
        self._make: Callable[[], Memory] = functools.partial(Memory, **arguments(locals()))
        self._memory: Memory | None = None
        self._opening = forks.Lock()

    def _open(self) -> Memory:
        with self._opening:
            if self._memory is None:
                self._memory = self._make()
            return self._memory

    remember = awaited(Memory.remember)
    remember_many = awaited(Memory.remember_many)
    ingest = awaited(Memory.ingest)
    recall = awaited(Memory.recall)
    profile = awaited(Memory.profile)
    context = awaited(Memory.context)
    answer = awaited(Memory.answer)
    feedback = awaited(Memory.feedback)
    briefing = awaited(Memory.briefing)
    llm = awaited(Memory.llm)
    critique = awaited(Memory.critique)
    diagnose = awaited(Memory.diagnose)
    get = awaited(Memory.get)
    update = awaited(Memory.update)
    history = awaited(Memory.history)
    browse = awaited(Memory.browse)
    lineage = awaited(Memory.lineage)
    restore = awaited(Memory.restore)
    renew = awaited(Memory.renew)
    conflicts = awaited(Memory.conflicts)
    resolve = awaited(Memory.resolve)
    extract = awaited(Memory.extract)
    improve = awaited(Memory.improve)
    record_episode = awaited(Memory.record_episode)
    learn = awaited(Memory.learn)
    procedures = awaited(Memory.procedures)
    policy = awaited(Memory.policy)
    forget = awaited(Memory.forget)
    sessions = awaited(Memory.sessions)
    clean_sessions = awaited(Memory.clean_sessions)
    datasets = awaited(Memory.datasets)
    tree = awaited(Memory.tree)
    stats = awaited(Memory.stats)
    whoami = awaited(Memory.whoami)
    flush = awaited(Memory.flush)
    reembed = awaited(Memory.reembed)
    compact = awaited(Memory.compact)
    export = awaited(Memory.export)
    load = awaited(Memory.load)
    backup = awaited(Memory.backup)
    doctor = awaited(Memory.doctor)

    @property
    def access(self) -> AsyncAccess:
        """`Memory.access`, with methods that are awaited."""
        return AsyncAccess(lambda: self._open().access)

    @property
    def jobs(self) -> AsyncJobs:
        """`Memory.jobs`, with methods that are awaited."""
        return AsyncJobs(lambda: self._open().jobs)

    @property
    def checkpoints(self) -> AsyncCheckpoints:
        """`Memory.checkpoints`, with methods that are awaited."""
        return AsyncCheckpoints(lambda: self._open().checkpoints)

    @property
    def runs(self) -> AsyncRuns:
        """`Memory.runs`, with methods that are awaited."""
        return AsyncRuns(lambda: self._open().runs)

    @property
    def graph(self) -> AsyncGraph:
        """`Memory.graph`, with methods that are awaited."""
        return AsyncGraph(lambda: self._open().graph)

    def session(self, id: str, *, idle: timedelta | None = None) -> AsyncSession:
        """Return a conversation's history, with methods that are awaited. `idle` is as for `Memory.session`."""
        return AsyncSession(lambda: self._open().session(id, idle=idle), id, idle)

    def _list(self, **options: Any) -> Listing:
        return Listing(lambda: self._open().list(**options))

    def _run(self, id: str, goal: str | None = None, **options: Any) -> AsyncRun:
        run = Run(lambda: self._open()._handle, {"id": id, "goal": goal, **options})
        return AsyncRun(lambda: run)

    async def _tools(self, **options: Any) -> AsyncToolbox:
        from reverie.tools._guard import ToolSettings
        from reverie.tools._toolbox import AsyncToolbox

        memory = await asyncio.to_thread(self._open)
        return AsyncToolbox(memory._handle, ToolSettings.of(**options))

    def _agent(self, **options: Any) -> Agent:
        from reverie._client.agent.decorator import Agent

        settings = AgentSettings.of(**options)
        if self._memory is not None:
            settings.require_access(self._memory._handle.caller)
        return Agent(lambda: self._open()._handle, settings)

    def _view(self, **limits: Any) -> AsyncMemory:
        view = type(self)()
        view._make = lambda: self._open().view(**limits)
        if self._memory is not None:
            view._open()  # It needs no I/O now, so a view that is too wide is refused at once.
        return view

    list = with_signature(Memory.list, _list)
    run = public(with_signature(Memory.run, _run))
    tools = with_signature(Memory.tools, _tools)
    agent = public(with_signature(Memory.agent, _agent))
    view = with_signature(Memory.view, _view)

    async def close(self) -> None:
        """Close the store, for its views too. Closing a view leaves the store open."""
        if self._memory is not None:
            await asyncio.to_thread(self._memory.close)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self._open)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
