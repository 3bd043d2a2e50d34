"""The `LLM` interface, its errors, and a scripted implementation for tests."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from reverie.errors import InvalidInput, ModelError


@dataclass(frozen=True, slots=True)
class Prompt:
    """The input of one LLM call. The reply should hold JSON that fits `schema`, which `system` also describes."""

    #: "review", "relate", "extract", "split", "summarise", "name", "condense", "answer" or "complete".
    task: str
    system: str
    user: str
    #: Empty if a caller's own prompt ("complete") wants plain text, or has a schema that strict mode cannot express.
    schema: dict[str, Any]
    max_tokens: int


@dataclass(frozen=True, slots=True)
class Reply:
    """An LLM's reply and its token counts. A count that is None is estimated."""

    text: str
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class LLM(Protocol):
    """The interface of an LLM. `complete` makes one attempt, within a finite time, and may run on any thread."""

    @property
    def name(self) -> str: ...

    def complete(self, prompt: Prompt) -> Reply | str: ...


class LLMUnavailable(ModelError):
    """The LLM did not answer. `retry_after` is the number of seconds that its server asked the caller to wait."""

    retryable = True

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class UnusableReply(ModelError):
    """The LLM rejected the prompt, or its reply was not what was asked for. The message quotes no prompt or reply."""


class SchemaRefused(UnusableReply):
    """The server does not accept a JSON schema. Later calls send none, so the prompt can be retried."""


class LimitReached(ModelError):
    """The call was not made, because it could exceed the spending limit."""


Scripted = str | Mapping[str, Any] | Reply | Exception


class ScriptedLLM:
    """An LLM for tests, which gives `replies` in order and then repeats the last. `prompts` records every call.

    A reply is a text, a dict to send as JSON, an exception to raise, or a function from the prompt to one of those.
    """

    name = "scripted"

    def __init__(self, *replies: Scripted | Callable[[Prompt], Scripted]) -> None:
        if not replies:
            raise InvalidInput("a scripted LLM needs at least one reply")
        self.prompts: list[Prompt] = []
        self._replies = replies
        self._lock = threading.Lock()

    def complete(self, prompt: Prompt) -> Reply | str:
        with self._lock:
            step = self._replies[min(len(self.prompts), len(self._replies) - 1)]
            self.prompts.append(prompt)
        reply = step(prompt) if callable(step) else step
        if isinstance(reply, Exception):
            raise reply
        return reply if isinstance(reply, str | Reply) else json.dumps(reply)
