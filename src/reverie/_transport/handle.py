"""What every public object is built on: a caller, and a way to have their requests carried out."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast

from reverie._protocol.base import Caller, Request
from reverie._protocol.transfer import IsStoreFile
from reverie._protocol.write import Remember
from reverie._text import recent_records
from reverie._types.files import as_path
from reverie._types.records import Saved
from reverie.errors import InvalidInput

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")
S_co = TypeVar("S_co", covariant=True)


class Transport(Protocol):
    """Carries a request to a store and its result back."""

    def execute(self, caller: Caller, request: Request[R]) -> R: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Handle:
    transport: Transport
    caller: Caller

    def send(self, request: Request[R]) -> R:
        result = self.transport.execute(self.caller, request)
        recent_records.note_all(self.transport, self.caller.user, result)
        if isinstance(request, Remember):
            for note, saved in zip(request.notes, cast(list[Saved], result), strict=True):
                if note.private:
                    recent_records.note(self.transport, self.caller.user, saved.id, note.text, private=True)
        return result


def outside_the_store(handle: Handle, file: object) -> Path:
    """A caller's file as a path. Even to open and close the store's own would drop this process's locks on it."""
    path = as_path(file)
    if handle.send(IsStoreFile(path=str(path.absolute()))):
        raise InvalidInput(f"{path} is part of the store itself; name another file")
    return path


def require_fit(name: str, function: Callable[..., object], /, *args: object, **kwargs: object) -> None:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as misfit:
        raise InvalidInput(f"{name}: {misfit}") from None


def public(method: Callable[P, R]) -> Callable[P, R]:
    """Report a call that does not fit the signature as `InvalidInput`, like any other bad argument."""

    @functools.wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return method(*args, **kwargs)
        except TypeError:
            require_fit(method.__qualname__.removesuffix(".__init__"), method, *args, **kwargs)
            raise

    return call


class _AsyncFace(Protocol[S_co]):
    @property
    def _open(self) -> Callable[[], S_co]:
        """Gives the synchronous object, and may have to open the store to do so."""


def awaited(
    method: Callable[Concatenate[S, P], R],
) -> Callable[Concatenate[_AsyncFace[S], P], Coroutine[Any, Any, R]]:
    """A synchronous object's method as a method of its async face, run on a thread."""

    async def call(self: _AsyncFace[S], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await asyncio.to_thread(lambda: method(self._open(), *args, **kwargs))

    functools.update_wrapper(call, method)
    return call
