"""Helpers for the public classes: they check a call's arguments, and derive async methods from synchronous ones."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from difflib import get_close_matches
from typing import Any, Concatenate, Generic, ParamSpec, TypeAlias, TypeVar, cast

from reverie.errors import InvalidInput

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
InThread = Callable[[Callable[[], Any]], Awaitable[Any]]

# Type checkers get an async method's signature from ParamSpec. Jedi, which many editors use, does not support that.
# It cannot resolve a quoted alias either, so for a function that is annotated with one it reads the body instead.
Method: TypeAlias = "Callable[Concatenate[Any, P], R]"
#: Jedi takes a name that is annotated as `bool` to be either value, and so follows both branches of a test of this
#: one. It gets the parameters and the docstring from one branch, and the return type from the other.
_ONLY_IN_JEDI: bool = False


def arguments(local_variables: dict[str, Any], *, omit: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return a method's arguments by name, without `self` and `omit`. Pass `locals()` before assigning any variable."""
    omit = ("self", *omit)
    # A debugger adds locals of its own, whose names start with an underscore.
    return {name: value for name, value in local_variables.items() if name not in omit and name[0] != "_"}


def without_none(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


def check_call(name: str, function: Callable[..., object], /, *args: object, **kwargs: object) -> None:
    """Raise `InvalidInput` if `function`, known to users as `name`, cannot be called with these arguments."""
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        known = list(signature.parameters)
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
        if takes_any or not (unknown := [keyword for keyword in kwargs if keyword not in known]):
            raise InvalidInput(f"{name}: {error}") from None
        near = get_close_matches(unknown[0], known, n=1, cutoff=0.7)
        hint = f" (did you mean {near[0]!r}?)" if near else ""
        raise InvalidInput(f"unknown option {unknown[0]!r}{hint}") from None


def public(method: F) -> F:
    """Make a method raise `InvalidInput`, and not `TypeError`, for a call that does not fit its signature."""

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except TypeError:
            check_call(method.__qualname__.removesuffix(".__init__"), method, *args, **kwargs)
            raise

    return cast(F, call)


def public_methods(cls: type[T]) -> type[T]:
    """Apply `public` to each method of a class whose name does not start with an underscore."""
    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(cls, name, public(member))
    return cls


class AsyncWrapper(Generic[T]):
    """The base of classes whose methods are made by `awaited`. `open` returns the synchronous object."""

    def __init__(self, open: Callable[[], T]) -> None:
        self._open = open


def awaited(method: Method[P, R], in_thread: InThread = asyncio.to_thread) -> Method[P, Coroutine[Any, Any, R]]:
    """Return an async version of `method`, for a class whose `_open()` returns the synchronous object.

    `in_thread` runs both `_open`, which may have to open the store, and `method`.
    """
    return method if _ONLY_IN_JEDI else _asynchronous(method, in_thread)  # type: ignore[return-value]


def _asynchronous(method: Callable[..., R], in_thread: InThread) -> Callable[..., Awaitable[R]]:
    @functools.wraps(method)
    async def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await in_thread(lambda: method(self._open(), *args, **kwargs))

    return call


def with_signature(method: Method[P, Any], wrapper: Method[..., R]) -> Method[P, R]:
    """Return `wrapper` with the name, the parameters and the docstring of `method`. It keeps its own return type."""
    return method if _ONLY_IN_JEDI else _copy_signature(method, wrapper)


def _copy_signature(method: Callable[..., object], wrapper: Callable[..., R]) -> Callable[..., R]:
    signature = inspect.signature(method).replace(return_annotation=wrapper.__annotations__["return"])
    functools.update_wrapper(wrapper, method)
    wrapper.__signature__ = signature  # type: ignore[attr-defined]
    return wrapper
