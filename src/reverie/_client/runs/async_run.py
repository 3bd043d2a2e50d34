"""`Run` for asyncio."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from reverie._client.runs import replay, steps, sync_async
from reverie._client.runs.pauses import leave
from reverie._client.runs.run import Run
from reverie._protocol import options as o

P = ParamSpec("P")
R = TypeVar("R")


@contextmanager
def _from_this_task() -> Iterator[None]:
    token = replay.task.set(asyncio.current_task())
    try:
        yield
    finally:
        replay.task.reset(token)


def _awaited(method: Callable[Concatenate[Run, P], R]) -> Callable[Concatenate[AsyncRun, P], Coroutine[Any, Any, R]]:
    async def call(self: AsyncRun, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with _from_this_task():
            result: R = await sync_async.in_thread(lambda: method(self._open(), *args, **kwargs))
            return result

    functools.update_wrapper(call, method)
    return call


class AsyncRun:
    """`Run`'s methods, awaited, and its properties. Enter it with `async with`."""

    def __init__(self, make: Callable[[], Run]) -> None:
        self._open = functools.cache(make)

    observe = _awaited(Run.observe)
    decide = _awaited(Run.decide)
    approval = _awaited(Run.approval)
    ask = _awaited(Run.ask)
    critique = _awaited(Run.critique)
    follow = _awaited(Run.follow)
    handoff = _awaited(Run.handoff)
    finish = _awaited(Run.finish)

    async def step(self, name: str, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        """As `Run.step`. An async function is awaited, and any other is called on a thread."""
        with _from_this_task():
            return await sync_async.follow_async(steps.plan(self._open()._driver, name, function, args, keywords))

    def child(self, name: str, goal: str | None = None, **options: Unpack[o.ChildOptions]) -> AsyncRun:
        """A run within this one, to enter with `async with`."""
        return AsyncRun(lambda: self._open().child(name, goal, **options))

    @property
    def state(self) -> Any:
        return self._open().state

    @state.setter
    def state(self, value: object) -> None:
        self._open().state = value

    def __getattr__(self, name: str) -> Any:
        return getattr(self._open(), name)

    async def __aenter__(self) -> Self:
        try:
            await _awaited(Run.__enter__)(self)
        except asyncio.CancelledError as error:
            if (driver := self._open()._entered) is not None:  # It was entered all the same, and holds a lease.
                await sync_async.in_thread(functools.partial(leave, driver, error))
            raise
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        return await _awaited(Run.__exit__)(self, kind, error, traceback)
