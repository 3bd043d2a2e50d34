"""An LLM for tests, which says what it was told to."""

import json
import threading
from collections.abc import Callable, Mapping
from typing import Any

from reverie._models.llm.protocol import Prompt, Reply
from reverie.errors import InvalidInput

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
