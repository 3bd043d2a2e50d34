"""Operations."""

from collections.abc import Callable
from typing import Any

from reverie.requests import Caller, Request
from reverie.runtime import Runtime

OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {}
