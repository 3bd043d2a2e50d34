"""Hooks around `os.fork`, whose child inherits this process's locks and connections but only one of its threads."""

import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

#: As long as a writer waits for a lock. After that the fork goes ahead, in case the busy thread is waiting for it.
WAIT_SECONDS = 120

_Hooks = WeakKeyDictionary[Any, Callable[[Any], object]]
_before: _Hooks = WeakKeyDictionary()
_in_child: _Hooks = WeakKeyDictionary()


def before(owner: T, hook: Callable[[T], object]) -> None:
    """Call `hook(owner)` before each fork, once no thread is inside `postponed`, for as long as `owner` lives."""
    _before[owner] = hook


def in_child(owner: T, hook: Callable[[T], object]) -> None:
    """Call `hook(owner)` in each forked child, for as long as `owner` lives."""
    _in_child[owner] = hook


def _run(hooks: _Hooks) -> None:
    for reference in hooks.keyrefs():
        if (owner := reference()) is not None:
            hooks[owner](owner)


class _Gate:
    def __init__(self) -> None:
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

    def _shut(self) -> None:
        self._changed.acquire()  # Held across the fork, so that two threads that fork take turns.
        self._forking.add(threading.get_ident())
        self._changed.wait_for(lambda: self._inside.keys() <= self._forking, WAIT_SECONDS)
        _run(_before)

    def _open_in_parent(self) -> None:
        self._forking.discard(threading.get_ident())
        self._changed.notify_all()
        self._changed.release()

    def _open_in_child(self) -> None:
        self._changed, self._inside, self._forking = threading.Condition(), {}, set()
        _run(_in_child)


#: A fork waits until no other thread is in a `with postponed:` block. It is for short work in native libraries.
postponed = _Gate()

if hasattr(os, "register_at_fork"):  # Windows cannot fork.
    os.register_at_fork(
        before=postponed._shut, after_in_parent=postponed._open_in_parent, after_in_child=postponed._open_in_child
    )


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
