"""What every public object is built on: a caller, and a way to have their requests carried out."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import ParamSpec, Protocol, TypeVar

from reverie.errors import InvalidInput
from reverie.requests import Caller, Request

P = ParamSpec("P")
R = TypeVar("R")


class Transport(Protocol):
    """Carries a request to a store and its result back."""

    def execute(self, caller: Caller, request: Request[R]) -> R: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Handle:
    transport: Transport
    caller: Caller

    def send(self, request: Request[R]) -> R:
        return self.transport.execute(self.caller, request)


def public(method: Callable[P, R]) -> Callable[P, R]:
    """Report a call that does not fit the signature as `InvalidInput`, like any other bad argument."""

    @functools.wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return method(*args, **kwargs)
        except TypeError:
            try:
                inspect.signature(method).bind(*args, **kwargs)
            except TypeError as misfit:
                raise InvalidInput(f"{method.__qualname__.removesuffix('.__init__')}: {misfit}") from None
            raise

    return call
