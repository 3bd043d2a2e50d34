"""What an LLM is given, what it returns, and how it fails.

An LLM for tests, which says what it was told to.
"""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from reverie.errors import InvalidInput, ModelError


@dataclass(frozen=True, slots=True)
class Prompt:
    """One call. The reply should hold a JSON object that fits `schema`, which `system` also describes."""

    #: "review", "relate", "extract", "split", "summarise", "name", "condense", "answer" or "complete".
    task: str
    system: str
    user: str
    #: Empty for a caller's own prompt ("complete") if it wants plain text, or a shape that only `system` can give.
    schema: dict[str, Any]
    max_tokens: int


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's text. Counts that it leaves out are estimated."""

    text: str
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class LLM(Protocol):
    """Any object with these. `complete` makes one attempt, within a finite time, and may run on any thread."""

    @property
    def name(self) -> str: ...

    def complete(self, prompt: Prompt) -> Reply | str: ...


class LLMUnavailable(ModelError):
    """The model did not answer. `retry_after` is the number of seconds that it asked to be left alone for."""

    retryable = True

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class UnusableReply(ModelError):
    """The model refused this prompt or answered with something else. The message never quotes it."""


class SchemaRefused(UnusableReply):
    """The server takes no schema. The same prompt will be sent without one from now on."""


class LimitReached(ModelError):
    """The call was not made, because it could pass the spending limit."""


Scripted = str | Mapping[str, Any] | Reply | Exception


class ScriptedLLM:
    """Gives its replies in order, and then the last one again. `prompts` holds all that it was asked.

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
