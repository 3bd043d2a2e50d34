"""The methods of `memory.graph` that change it."""

from collections.abc import Callable
from typing import Any

from reverie.handle import Handle


class GraphEditing:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle


class AsyncGraphEditing:
    def __init__(self, open: Callable[[], Any]) -> None:
        self._open = open
