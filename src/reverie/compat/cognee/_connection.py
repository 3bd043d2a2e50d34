"""The one store that cognee's module-level calls share, and who is calling."""

import asyncio
import atexit
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from reverie import InvalidInput, Memory
from reverie._protocol.base import OMITTED
from reverie._transport.handle import require_fit
from reverie._types.address import server_url
from reverie.compat.cognee.settings import chosen_llm, load_env

P = ParamSpec("P")
R = TypeVar("R")

DEFAULT_DATASET = "main_dataset"


@dataclass(frozen=True)
class User:
    """`user=` takes a name, or any object with an `id`."""

    id: str


@dataclass(frozen=True)
class Client:
    memory: Memory
    user: str
    has_llm: bool

    def dataset(self, name: str) -> str:
        """Return the name to write to. The default dataset is the user's own, whoever has shared theirs."""
        return f"{self.user}/{name}" if name == DEFAULT_DATASET else name


class _Connection:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._options: dict[str, Any] = {}
        self._client: Client | None = None

    def open(self) -> Client:
        with self._lock:
            if self._client is None:
                load_env(Path.cwd())
                options = self._options
                if options.get("llm") is None and not server_url(options.get("url")):
                    options = options | {"llm": chosen_llm()}
                memory = Memory(**options)
                atexit.register(memory.close)
                self._client = Client(memory, memory.whoami().user, memory.stats().llm is not None)
            return self._client

    def reset(self, options: dict[str, Any]) -> None:
        with self._lock:
            old, self._client, self._options = self._client, None, options
        if old:
            atexit.unregister(old.memory.close)
            old.memory.close()


_connection = _Connection()


def configure(url: str | os.PathLike[str] | None = None, **options: Any) -> None:
    """Close the store. The next call opens this one, with `Memory`'s keywords, and reads the settings again."""
    require_fit("cognee.configure", Memory, url, **options)
    _connection.reset({"url": url, **options})


def user_name(user: object) -> str | None:
    if user is OMITTED:
        return None
    if user is None:
        raise InvalidInput("user is None; name one, or leave the option out to act as the default user")
    if isinstance(user, str):
        return user
    if (id := getattr(user, "id", None)) is None:
        raise InvalidInput(f"user must be a name or an object with an id, not {type(user).__name__}")
    return str(id)


def client(user: object = OMITTED) -> Client:
    name, own = user_name(user), _connection.open()
    return own if name is None else Client(own.memory.view(user=name), name, own.has_llm)


def threaded(function: Callable[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    """The function as one that is awaited, and runs on a thread."""

    @functools.wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return await asyncio.to_thread(function, *args, **kwargs)

    return call


@threaded
def setup() -> None:
    """Open the store, and create it if need be. Any other call does that too."""
    client()


@threaded
def get_default_user() -> User:
    return User(client().user)
