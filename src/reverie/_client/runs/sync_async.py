"""Logic that both faces share is a plan. It yields whatever blocks, and each face carries that out in its own way."""

import asyncio
import contextvars
import functools
import inspect
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from reverie.errors import InvalidInput

#: A plan yields seconds to wait, or a function to call. It is sent the result, or thrown the error.
Plan = Generator[float | Callable[[], Any], Any, Any]


@dataclass(frozen=True)
class Work:
    """The caller's own function, which alone may be async."""

    call: functools.partial[Any]

    def __call__(self) -> Any:
        return self.call()


def follow(steps: Plan) -> Any:
    """Carry a plan out on this thread."""
    advance: Callable[[Any], Any] = steps.send
    given: Any = None
    while True:
        try:
            action = advance(given)
        except StopIteration as end:
            return end.value
        try:
            advance, given = steps.send, (action if callable(action) else functools.partial(time.sleep, action))()
            if inspect.iscoroutine(given):
                given.close()
                raise InvalidInput("an async function needs `async with memory.run(...)` and `await run.step(...)`")
        except BaseException as error:  # noqa: BLE001 - The plan decides.
            advance, given = steps.throw, error


async def follow_async(steps: Plan) -> Any:
    """Carry a plan out on this event loop, with all that would block it on threads."""
    advance: Callable[[Any], Any] = steps.send
    given: Any = None
    while True:
        try:
            action = advance(given)
        except StopIteration as end:
            return end.value
        try:
            if isinstance(action, Work):
                given = action() if inspect.iscoroutinefunction(action.call) else await asyncio.to_thread(action)
                given = await given if inspect.isawaitable(given) else given
            else:
                given = await (in_thread(action) if callable(action) else asyncio.sleep(action))
            advance = steps.send
        except BaseException as error:  # noqa: BLE001 - The plan decides.
            advance, given = steps.throw, error


async def in_thread(write: Callable[[], Any]) -> Any:
    """Call the store on a thread of its own, since the loop's pool may be full of steps that wait for this very call.

    A cancelled task waits for it to end, so that a write cannot land after the run was left.
    """
    pool = ThreadPoolExecutor(1, "reverie-run")
    done = asyncio.get_running_loop().run_in_executor(pool, contextvars.copy_context().run, write)
    pool.shutdown(wait=False)
    try:
        return await asyncio.shield(done)
    except asyncio.CancelledError:
        await asyncio.gather(done, return_exceptions=True)
        raise
