"""`Run` for asyncio."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from reverie._client.runs import pauses, replay, steps, sync_async
from reverie._client.runs.base import BaseRun
from reverie._client.runs.run import Run
from reverie._client.signatures import awaited, with_signature

R = TypeVar("R")


@contextmanager
def _from_this_task() -> Iterator[None]:
    """Attribute the enclosed calls to the current asyncio task, so that replay can tell parallel calls apart."""
    token = replay.task.set(asyncio.current_task())
    try:
        yield
    finally:
        replay.task.reset(token)


async def _in_thread(call: Callable[[], R]) -> R:
    with _from_this_task():
        return await sync_async.in_thread(call)


class AsyncRun(BaseRun):
    """`Run` for asyncio. Enter it with `async with`, and await its methods other than `child` and `charge`.

    `step` awaits an async function, and calls any other on a thread.
    """

    def __init__(self, make: Callable[[], Run]) -> None:
        self._open = functools.cache(make)

    observe = awaited(Run.observe, _in_thread)
    decide = awaited(Run.decide, _in_thread)
    approval = awaited(Run.approval, _in_thread)
    ask = awaited(Run.ask, _in_thread)
    critique = awaited(Run.critique, _in_thread)
    follow = awaited(Run.follow, _in_thread)
    handoff = awaited(Run.handoff, _in_thread)
    finish = awaited(Run.finish, _in_thread)

    async def _step_async(self, name: str, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        with _from_this_task():
            actions = steps.step_actions(self._open()._execution, name, function, args, keywords)
            return await sync_async.run_async(actions)

    def _child(self, name: str, goal: str | None = None, **options: Any) -> AsyncRun:
        return AsyncRun(lambda: self._open().child(name, goal, **options))

    step = with_signature(Run.step, _step_async)
    child = with_signature(Run.child, _child)

    def __getattr__(self, name: str) -> Any:
        # The inherited properties read their private attributes from the `Run`.
        return getattr(self._open(), name)

    def __repr__(self) -> str:
        return "<AsyncRun>"  # It must not call `_open`, which journals the start of a child.

    async def __aenter__(self) -> Self:
        try:
            await _in_thread(lambda: self._open().__enter__())
        except asyncio.CancelledError as error:
            if (execution := self._open()._entered) is not None:  # It was entered all the same, and holds a lease.
                await sync_async.in_thread(functools.partial(pauses.exit_block, execution, error))
            raise
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        return await _in_thread(lambda: self._open().__exit__(kind, error, traceback))
