"""The one way to call an LLM: reserve the cost, make the call outside any transaction, and count what it used."""

import json
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import datetime
from typing import TypeVar

from pydantic import BaseModel

from reverie._models.llm.protocol import LLM, LimitReached, LLMUnavailable, Prompt, Reply, SchemaRefused, UnusableReply
from reverie._models.llm.structured_output import parse
from reverie._models.llm.tasks import Task
from reverie._store import jobs, spending
from reverie._store.database import Store
from reverie._text.tokens import estimate_tokens
from reverie._types.llm_limit import LLMLimit
from reverie._types.warnings import warn
from reverie.errors import ModelError

M = TypeVar("M", bound=BaseModel)

_PULSE_SECONDS = 0.1


def prompt_tokens(prompt: Prompt) -> int:
    """A cautious count, with the schema, since providers charge for that too."""
    return sum(map(estimate_tokens, (prompt.system, prompt.user, json.dumps(prompt.schema, separators=(",", ":")))))


def set_limit(store: Store, limit: LLMLimit) -> None:
    """Keep a limit in the store, where it binds every process, and let the jobs that the old one parked try again."""
    with store.read() as tx:
        if spending.limit(tx) == limit:
            return
    with store.write(exclusive=True) as tx:
        spending.set_limit(tx, limit)
        jobs.unpark(tx)


def fall_back(error: ModelError, instead: str) -> None:
    warn(f"{error}; {instead}")


class Asker:
    """With a `refusal` it makes no call, and gives that as the reason."""

    def __init__(self, store: Store, llm: LLM, *, refusal: str | None = None) -> None:
        self._store, self._llm, self._refusal = store, llm, refusal
        self.name = llm.name

    def ask(self, task: Task[M], user: str, reply_tokens: int, *, pulse: Callable[[], None] | None = None) -> M:
        """One attempt. `pulse` is called often while the model works, and abandons the call by raising."""
        return parse(self.say(task.prompt(user, reply_tokens), pulse=pulse), task.shape)

    def say(self, prompt: Prompt, *, pulse: Callable[[], None] | None = None) -> str:
        """As `ask`, for any prompt, with the reply as it came."""
        try:
            return self._counted(prompt, pulse).text
        except SchemaRefused:
            return self._counted(prompt, pulse).text

    def _counted(self, prompt: Prompt, pulse: Callable[[], None] | None) -> Reply:
        sent = prompt_tokens(prompt)
        reserved = sent + prompt.max_tokens
        when = self._reserve(reserved)
        try:
            reply = self._complete(prompt) if pulse is None else self._attended(prompt, pulse)
        except ModelError:
            self._correct(when, sent - reserved)  # A call that failed may still have been charged for its prompt.
            raise
        used = _count(reply.prompt_tokens, sent) + _count(reply.completion_tokens, estimate_tokens(reply.text))
        self._correct(when, used - reserved)
        return reply

    def _reserve(self, tokens: int) -> datetime:
        if self._refusal:
            raise ModelError(self._refusal)
        with self._store.write() as tx:
            spent, limit = spending.add(tx, tx.time, calls=1, tokens=tokens), spending.limit(tx)
            calls, tokens = spent[limit.per]
            if (limit.calls is not None and calls > limit.calls) or (
                limit.tokens is not None and tokens > limit.tokens
            ):
                raise LimitReached(f"the store's LLM limit ({limit}) is reached; raise it with llm_limit")
            return tx.time

    def _correct(self, when: datetime, tokens: int) -> None:
        with self._store.write() as tx:
            spending.add(tx, when, calls=0, tokens=tokens)

    def _complete(self, prompt: Prompt) -> Reply:
        try:
            reply: object = self._llm.complete(prompt)
        except (LLMUnavailable, UnusableReply):
            raise
        except Exception as error:  # Its message may quote the prompt, and ours is stored.
            raise LLMUnavailable(f"{self.name} failed with {type(error).__name__}") from error
        reply = Reply(reply) if isinstance(reply, str) else reply
        if not isinstance(reply, Reply) or not isinstance(reply.text, str):
            raise UnusableReply(f"{self.name} did not reply with a text")
        return reply

    def _attended(self, prompt: Prompt, pulse: Callable[[], None]) -> Reply:
        result: Future[Reply] = Future()

        def call() -> None:
            try:
                result.set_result(self._complete(prompt))
            except BaseException as error:  # noqa: BLE001 (it is raised again on the caller's thread)
                result.set_exception(error)

        # Not an executor's thread, which would keep the process from ending until the model had answered.
        threading.Thread(target=call, name="reverie-llm", daemon=True).start()
        while not wait([result], _PULSE_SECONDS).done:
            pulse()
        return result.result()


def _count(reported: object, estimate: int) -> int:
    return reported if type(reported) is int and 0 < reported < 2**31 else estimate
