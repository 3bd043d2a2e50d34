"""Sync and async runners for a generator of blocking actions, so that the logic of a step is written only once."""

import asyncio
import contextvars
import functools
import inspect
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from reverie.errors import InvalidInput

R = TypeVar("R")
#: Yields seconds to sleep, or a function to call. The function's result is sent back, and its error is thrown in.
Actions = Generator[float | Callable[[], Any], Any, Any]


class UserCall(functools.partial[Any]):
    """An action that calls the user's step function. It is the only kind of action that may be async."""


def run_sync(actions: Actions) -> Any:
    """Perform each action that `actions` yields on this thread, and return the generator's result."""
    advance: Callable[[Any], Any] = actions.send
    result: Any = None
    while True:
        try:
            action = advance(result)
        except StopIteration as end:
            return end.value
        try:
            advance, result = actions.send, (action if callable(action) else functools.partial(time.sleep, action))()
            if inspect.iscoroutine(result):
                result.close()
                raise InvalidInput("an async function needs `async with memory.run(...)` and `await run.step(...)`")
        except BaseException as error:  # noqa: BLE001 - It is thrown into the generator.
            advance, result = actions.throw, error


async def run_async(actions: Actions) -> Any:
    """Perform each action that `actions` yields without blocking the event loop, and return the generator's result."""
    advance: Callable[[Any], Any] = actions.send
    result: Any = None
    while True:
        try:
            action = advance(result)
        except StopIteration as end:
            return end.value
        try:
            if isinstance(action, UserCall):
                result = action() if inspect.iscoroutinefunction(action) else await asyncio.to_thread(action)
                result = await result if inspect.isawaitable(result) else result
            else:
                result = await (in_thread(action) if callable(action) else asyncio.sleep(action))
            advance = actions.send
        except BaseException as error:  # noqa: BLE001 - It is thrown into the generator.
            advance, result = actions.throw, error


async def in_thread(write: Callable[[], R]) -> R:
    """Call `write` on a new thread, since the event loop's pool may be full of steps that are waiting for this call.

    If the task is cancelled it still waits for `write`, so that nothing is written after the run's block has exited.
    """
    pool = ThreadPoolExecutor(1, "reverie-run")
    done = asyncio.get_running_loop().run_in_executor(pool, contextvars.copy_context().run, write)
    pool.shutdown(wait=False)
    try:
        return await asyncio.shield(done)
    except asyncio.CancelledError:
        await asyncio.gather(done, return_exceptions=True)
        raise
