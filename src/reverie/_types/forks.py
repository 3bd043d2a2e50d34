"""Making `os.fork` safe. A child inherits the process's locks and connections, but only the thread that forked."""

# These two take locks before a fork. Importing them first makes their hooks run after ours have waited for threads.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

_Hooks = WeakKeyDictionary[Any, Callable[[Any], object]]
_before: _Hooks = WeakKeyDictionary()
_in_child: _Hooks = WeakKeyDictionary()


def before(owner: T, hook: Callable[[T], object]) -> None:
    """Call `hook(owner)` before each fork, after all threads have left `with postponed:`, while `owner` is alive."""
    _before[owner] = hook


def in_child(owner: T, hook: Callable[[T], object]) -> None:
    """Call `hook(owner)` in each forked child, for as long as `owner` lives."""
    _in_child[owner] = hook


def _run(hooks: _Hooks) -> None:
    for reference in hooks.keyrefs():
        if (owner := reference()) is not None:
            hooks[owner](owner)


class _ForkBarrier:
    """A context manager that delays a fork, for up to `seconds`, while another thread is inside it.

    No new thread can enter while a fork is waiting.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._reset()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        #: How many nested blocks each thread is in.
        self._inside: dict[int, int] = {}
        self._forking: set[int] = set()

    def __enter__(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            while self._forking and thread not in self._inside and thread not in self._forking:
                self._changed.wait()
            self._inside[thread] = self._inside.get(thread, 0) + 1

    def __exit__(self, *_: object) -> None:
        thread = threading.get_ident()
        with self._changed:
            if depth := self._inside.pop(thread, 1) - 1:
                self._inside[thread] = depth
            elif self._forking:
                self._changed.notify_all()

    def _close(self) -> None:
        self._changed.acquire()  # Held across the fork, so that two threads that fork take turns.
        self._forking.add(threading.get_ident())
        self._changed.wait_for(lambda: self._inside.keys() <= self._forking, self.seconds)

    def _open(self) -> None:
        self._forking.discard(threading.get_ident())
        self._changed.notify_all()
        self._changed.release()


#: Held during a whole request, which may hold Python's own locks: an import's or, before 3.12, a `cached_property`'s.
#: A request that takes longer than 5 seconds is mostly waiting for a model, and holds no such lock.
requests = _ForkBarrier(5)
#: Held during a transaction or other work in a native library. The fork goes ahead after 120 seconds, which is as long
#: as a writer waits for a lock, in case the busy thread is waiting for the fork.
postponed = _ForkBarrier(120)

if hasattr(os, "register_at_fork"):  # Windows cannot fork. Hooks run in reverse order before it, and in order after.
    os.register_at_fork(before=lambda: _run(_before))
    for _barrier in postponed, requests:
        os.register_at_fork(before=_barrier._close, after_in_parent=_barrier._open, after_in_child=_barrier._reset)
    os.register_at_fork(after_in_child=lambda: _run(_in_child))


class Lock:
    """A lock that is free in a forked child, where the thread that held it does not exist."""

    def __init__(self) -> None:
        self._renew()
        in_child(self, Lock._renew)

    def _renew(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()
