"""The store that all of cognee's module-level calls share, the calling user, and cognee's LLM settings."""

import asyncio
import atexit
import functools
import os
import threading
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from uuid import NAMESPACE_URL, UUID, uuid5

from reverie import InvalidInput, Memory, MissingExtra
from reverie._client.signatures import check_call
from reverie._protocol.agent import Mark
from reverie._protocol.base import OMITTED
from reverie._types.urls import server_url
from reverie.llms import LLM, AnthropicLLM, OpenAILLM

P = ParamSpec("P")
R = TypeVar("R")

DEFAULT_DATASET = "main_dataset"
#: The metadata key that marks a record as written through this package. `prune` erases only such records.
WRITE_MARK: Mark = "cognee_write"
#: The same default as cognee's.
_DEFAULT_MODEL = "openai/gpt-5.6-luna"
#: Prefixes of LLM_MODEL that name a provider. Any other is part of the model's name, as in "meta-llama/Llama-3.1-8B".
_PROVIDER_PREFIXES = set(
    "openai anthropic azure deepseek gemini groq hosted_vllm lm_studio mistral ollama ollama_chat openrouter".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class User:
    """The result of `get_default_user`. A `user=` argument takes this, any other object with an `id`, or a name."""

    id: str


@dataclass(frozen=True)
class Client:
    """A handle on the shared store that acts as one user."""

    memory: Memory
    user: str
    has_llm: bool

    def dataset(self, name: str) -> str:
        """Return the Reverie name of cognee's dataset `name`. The default name always means the user's own dataset."""
        return f"{self.user}/{name}" if name == DEFAULT_DATASET else name

    def dataset_id(self, name: str) -> UUID:
        return uuid5(NAMESPACE_URL, f"reverie:dataset:{name if '/' in name else f'{self.user}/{name}'}")


class _Connection:
    """The shared store, which is opened on first use."""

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
    """Close the current store, and set the `url` and the `Memory` keywords with which the next call opens one."""
    check_call("cognee.configure", Memory, url, **options)
    _connection.reset({"url": url, **options})


def user_name(user: object) -> str | None:
    """Validate a `user=` argument and return the user's name, or None if it was left out."""
    if user is OMITTED:
        return None
    if user is None:
        raise InvalidInput("user is None; name one, or leave the option out to act as the default user")
    if isinstance(user, str):
        return user
    if (id := getattr(user, "id", None)) is None:
        raise InvalidInput(f"user must be a name or an object with an id, not {type(user).__name__}")
    return str(id)


def get_client(user: object = OMITTED) -> Client:
    """Return a client that acts as `user`, or as the default user. Open the store if need be."""
    name, default = user_name(user), _connection.open()
    return default if name is None else Client(default.memory.view(user=name), name, default.has_llm)


def refuse_unsupported(call: str, options: Mapping[str, object]) -> None:
    """Raise `InvalidInput` if any of `options` is not None, so that `call` never ignores an option silently."""
    if given := [name for name, value in options.items() if value is not None]:
        raise InvalidInput(f"cognee.{call}: Reverie does not support {', '.join(given)}; see docs/cognee.md")


def threaded(function: Callable[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    """Return an async version of `function` that runs on a thread."""

    @functools.wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return await asyncio.to_thread(function, *args, **kwargs)

    return call


@threaded
def setup() -> None:
    """Open the store, and create it if need be. Any other call does that too."""
    get_client()


@threaded
def get_default_user() -> User:
    """Return the user that a call acts as if it names none."""
    return User(get_client().user)


def load_env(*folders: Path) -> None:
    """Load the first `.env` file found in or above `folders`. Variables that are already set keep their values."""
    candidates = (place / ".env" for folder in folders for place in (folder, *folder.parents))
    if file := next(filter(Path.is_file, candidates), None):
        try:
            from dotenv import load_dotenv
        except ImportError:
            raise MissingExtra.of("cognee", f"Reading {file}") from None
        load_dotenv(file)


def chosen_llm() -> LLM | None:
    """Return the LLM that cognee's LLM_* variables describe, or None if they are unset or REVERIE_LLM is set."""
    key, endpoint = os.environ.get("LLM_API_KEY") or None, os.environ.get("LLM_ENDPOINT") or None
    if os.environ.get("REVERIE_LLM") or not (key or endpoint):
        return None
    setting, provider = os.environ.get("LLM_MODEL") or _DEFAULT_MODEL, os.environ.get("LLM_PROVIDER", "").lower()
    prefix, slash, rest = setting.partition("/")
    model = rest if slash and prefix in _PROVIDER_PREFIXES else setting
    if provider in ("", "openai", "custom") and slash:
        provider = prefix
    # Given no key, an SDK would read the provider's real key from the environment and send it to the endpoint.
    if provider == "anthropic" and (os.environ.get("LLM_PROVIDER") != "custom" or not endpoint):
        return AnthropicLLM(model, base_url=endpoint, api_key=key or "unused")
    if provider not in ("", "openai") and not endpoint:
        raise InvalidInput(f"the LLM provider {provider!r} needs LLM_ENDPOINT, the address of an OpenAI-compatible API")
    return OpenAILLM(model, base_url=endpoint, api_key=key or "unused")
