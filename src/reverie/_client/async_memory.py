"""`Memory` for asyncio. Every call runs on a thread, so no event loop is blocked or held on to."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from datetime import timedelta
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, Unpack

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
from reverie._protocol import options as o
from reverie._transport.handle import awaited, public, require_fit
from reverie._types import forks
from reverie._types.records import Record

if TYPE_CHECKING:
    from reverie._client.agent.decorator import Agent
    from reverie.tools import AsyncToolbox


class Listing:
    """Records to take one at a time with `async for`, or all at once with `await`."""

    _PER_HOP = 500

    def __init__(self, start: Callable[[], Iterator[Record]]) -> None:
        self._start = start

    def __await__(self) -> Generator[Any, None, list[Record]]:
        return asyncio.to_thread(lambda: list(self._start())).__await__()

    async def __aiter__(self) -> AsyncIterator[Record]:
        records = await asyncio.to_thread(self._start)
        while page := await asyncio.to_thread(lambda: list(islice(records, self._PER_HOP))):
            for record in page:
                yield record


class AsyncMemory:
    """Takes `Memory`'s arguments and has its methods, awaited.

    The store is opened by the first call, by `async with`, or by awaiting the handle itself.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        require_fit("AsyncMemory", Memory, *args, **options)
        self._make: Callable[[], Memory] = functools.partial(Memory, *args, **options)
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
        """Users, groups, and who may do what in each dataset."""
        return AsyncAccess(lambda: self._open().access)

    @property
    def jobs(self) -> AsyncJobs:
        """The work that waits for an LLM."""
        return AsyncJobs(lambda: self._open().jobs)

    @property
    def checkpoints(self) -> AsyncCheckpoints:
        """Opaque, ordered state snapshots by thread, for other frameworks' engines."""
        return AsyncCheckpoints(lambda: self._open().checkpoints)

    @property
    def runs(self) -> AsyncRuns:
        """The runs of workflows, and what they wait for."""
        return AsyncRuns(lambda: self._open().runs)

    @public
    def run(self, id: str, goal: str | None = None, **options: Unpack[o.RunOptions]) -> AsyncRun:
        """A durable run of a workflow, to enter with `async with`. The same id resumes it."""
        run = Run(lambda: self._open()._handle, id, {"goal": goal, **options})
        return AsyncRun(lambda: run)

    @property
    def graph(self) -> AsyncGraph:
        """The entities that records mention, and how they are related."""
        return AsyncGraph(lambda: self._open().graph)

    def list(self, **options: Unpack[o.ListOptions]) -> Listing:
        """The records of a dataset or a session, for `async for` or `await`."""
        return Listing(lambda: self._open().list(**options))

    def session(self, id: str, *, idle: timedelta | None = None) -> AsyncSession:
        """A conversation's history, whose methods are awaited."""
        return AsyncSession(lambda: self._open().session(id, idle=idle), id, idle)

    @public
    def agent(self, **options: Unpack[o.AgentOptions]) -> Agent:
        """`Memory.agent`, which is not awaited. The store is opened when a decorated function is first called."""
        from reverie._client.agent.decorator import Agent

        settings = AgentSettings.of(**options)
        if self._memory is not None:
            settings.require_reach(self._memory._handle.caller)
        return Agent(lambda: self._open()._handle, settings)

    async def tools(self, **options: Unpack[o.ToolOptions]) -> AsyncToolbox:
        """`Memory.tools`, with functions that are awaited."""
        from reverie.tools.guard import Settings
        from reverie.tools.toolbox import AsyncToolbox

        return AsyncToolbox(await asyncio.to_thread(self._open), Settings.of(**options))

    def view(self, **limits: Unpack[o.ViewOptions]) -> Self:
        """A handle on the same store that reaches no further than this one."""
        view = type(self)()
        view._make = lambda: self._open().view(**limits)
        if self._memory is not None:
            view._open()  # It needs no I/O now, so a view that is too wide is refused at once.
        return view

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
