"""The one store that cognee's module-level calls share, and who is calling.

cognee's settings for an LLM, from the environment and a `.env` file.
"""

import asyncio
import atexit
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from reverie import InvalidInput, Memory, MissingExtra
from reverie._client.signatures import check_call
from reverie._protocol.base import OMITTED
from reverie._types.urls import server_url
from reverie.llms import LLM, AnthropicLLM, OpenAILLM

#: cognee's own.
_DEFAULT_MODEL = "openai/gpt-5.6-luna"
#: These say how to reach a model, and are no part of its name. Others are, as in "meta-llama/Llama-3.1-8B".
_ROUTES = set(
    "openai anthropic azure deepseek gemini groq hosted_vllm lm_studio mistral ollama ollama_chat openrouter".split()  # noqa: SIM905
)


def load_env(*folders: Path) -> None:
    """Read the nearest `.env` in or above the first of these that has one. What is already set stays."""
    candidates = (place / ".env" for folder in folders for place in (folder, *folder.parents))
    if file := next(filter(Path.is_file, candidates), None):
        try:
            from dotenv import load_dotenv
        except ImportError:
            raise MissingExtra.of("cognee", f"Reading {file}") from None
        load_dotenv(file)


def chosen_llm() -> LLM | None:
    """None leaves the choice to REVERIE_LLM."""
    key, endpoint = os.environ.get("LLM_API_KEY") or None, os.environ.get("LLM_ENDPOINT") or None
    if os.environ.get("REVERIE_LLM") or not (key or endpoint):
        return None
    named, provider = os.environ.get("LLM_MODEL") or _DEFAULT_MODEL, os.environ.get("LLM_PROVIDER", "").lower()
    prefix, slash, rest = named.partition("/")
    model = rest if slash and prefix in _ROUTES else named
    if provider in ("", "openai", "custom") and slash:
        provider = prefix
    # With no key of its own a client would send its provider's, from the environment, to the endpoint.
    if provider == "anthropic" and (os.environ.get("LLM_PROVIDER") != "custom" or not endpoint):
        return AnthropicLLM(model, base_url=endpoint, api_key=key or "unused")
    if provider not in ("", "openai") and not endpoint:
        raise InvalidInput(f"the LLM provider {provider!r} needs LLM_ENDPOINT, the address of an OpenAI-compatible API")
    return OpenAILLM(model, base_url=endpoint, api_key=key or "unused")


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
    check_call("cognee.configure", Memory, url, **options)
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
