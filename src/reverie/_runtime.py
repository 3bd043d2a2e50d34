"""What operations work with: the store, and the embedder that goes with it.

The one way to call an LLM: reserve the cost, make the call outside any transaction, and count what it used.
"""

import json
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from pydantic import BaseModel

from reverie._models.embedder.endpoint import ENDPOINT_PREFIX
from reverie._models.embedder.protocol import Embedder, check_embedder, embed_documents, spec_of
from reverie._models.embedder.providers import cosine_range, load_embedder
from reverie._models.entailment import Entailment
from reverie._models.llm.protocol import LLM, LimitReached, LLMUnavailable, Prompt, Reply, SchemaRefused, UnusableReply
from reverie._models.llm.structured_output import parse
from reverie._models.llm.tasks import Task
from reverie._models.reranker import Reranking
from reverie._protocol.write import WriteCheck
from reverie._store import backend, jobs
from reverie._store.backend import Transaction, Vector
from reverie._store.database import Store
from reverie._text.tokens import estimate_tokens
from reverie._types.llm_limit import LLMLimit
from reverie._types.warnings import warn
from reverie.errors import EmbedderMismatch, InvalidInput, MissingExtra, ModelError

M = TypeVar("M", bound=BaseModel)

_PULSE_SECONDS = 0.1


def prompt_tokens(prompt: Prompt) -> int:
    """A cautious count, with the schema, since providers charge for that too."""
    return sum(map(estimate_tokens, (prompt.system, prompt.user, json.dumps(prompt.schema, separators=(",", ":")))))


def set_limit(store: Store, limit: LLMLimit) -> None:
    """Keep a limit in the store, where it binds every process, and let the jobs that the old one parked try again."""
    with store.read() as tx:
        if jobs.spending_limit(tx) == limit:
            return
    with store.write(exclusive=True) as tx:
        jobs.set_spending_limit(tx, limit)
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
            spent, limit = jobs.add_spending(tx, tx.time, calls=1, tokens=tokens), jobs.spending_limit(tx)
            calls, tokens = spent[limit.per]
            if (limit.calls is not None and calls > limit.calls) or (
                limit.tokens is not None and tokens > limit.tokens
            ):
                raise LimitReached(f"the store's LLM limit ({limit}) is reached; raise it with llm_limit")
            return tx.time

    def _correct(self, when: datetime, tokens: int) -> None:
        with self._store.write() as tx:
            jobs.add_spending(tx, when, calls=0, tokens=tokens)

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


def as_embedder(choice: object) -> Embedder:
    if isinstance(choice, str | os.PathLike):
        return load_embedder(choice)
    check_embedder(choice)
    return choice  # type: ignore[return-value]


def identity(embedder: Embedder) -> dict[str, object]:
    """How a store remembers where its vectors came from."""
    spec = spec_of(embedder)
    known: dict[str, object] = {"name": embedder.name, "dimensions": int(embedder.dimensions), "spec": spec}
    if spec and spec.startswith(ENDPOINT_PREFIX) and os.environ.get("OPENAI_BASE_URL"):
        known["needs_base_url"] = True
    return known


class Embedding:
    """Keeps a handle to its store's embedder, and lets it carry on with keywords while that one is failing."""

    def __init__(self, choice: object) -> None:
        if choice is None:
            choice = os.environ.get("REVERIE_EMBEDDER") or None
        self.chosen = None if choice is None else as_embedder(choice)
        self._loaded: dict[str, Embedder] = {}
        self._warned = False

    def embedder(self, tx: Transaction) -> Embedder:
        """The handle's choice, else the store's own, else the default."""
        recorded = backend.get_setting(tx, "embedder")
        if not self.chosen and recorded and recorded.get("needs_base_url") and not os.environ.get("OPENAI_BASE_URL"):
            raise ModelError(
                f"this store's embedder, {recorded['spec']!r}, was reached through OPENAI_BASE_URL, which is not set; "
                "set it, or name the embedder with embedder= to send texts to OpenAI"
            )
        embedder = self.chosen or self._load((recorded and recorded["spec"]) or "default")
        if recorded and recorded["name"] != embedder.name:
            raise _mismatch(repr(recorded["name"]), repr(embedder.name), embedder)
        return embedder

    def _load(self, spec: str) -> Embedder:
        if spec not in self._loaded:
            try:
                self._loaded[spec] = load_embedder(spec)
            except (ModelError, InvalidInput, MissingExtra) as error:
                advice = "name it again with embedder=, or change it with `reverie reembed MODEL`"
                raise ModelError(f"cannot load this store's embedder, {spec!r} ({error}); {advice}") from error
        return self._loaded[spec]

    def confirm(self, tx: Transaction, embedder: Embedder, *, claim: bool = False) -> None:
        """Check, where vectors meet the store, that they belong there. A store's first vectors `claim` it."""
        recorded = backend.get_setting(tx, "embedder")
        if recorded is None and claim:
            backend.put_setting(tx, "embedder", identity(embedder), replace=False)
            recorded = backend.get_setting(tx, "embedder")
        if recorded and (recorded["name"], recorded["dimensions"]) != (embedder.name, embedder.dimensions):
            theirs = f"{recorded['name']!r} ({recorded['dimensions']} dimensions)"
            raise _mismatch(theirs, f"{embedder.name!r} ({embedder.dimensions} dimensions)", embedder)

    def documents(self, embedder: Embedder, texts: Sequence[str]) -> Sequence[Vector] | None:
        try:
            return embed_documents(embedder, texts)
        except ModelError as error:
            self.warn(error)
            return None

    def cosines(self, embedder: Embedder) -> tuple[float, float] | None:
        try:
            return cosine_range(embedder)
        except ModelError as error:
            self.warn(error)
            return None

    def warn(self, error: ModelError) -> None:
        if not self._warned:
            self._warned = True
            message = f"{error} Writes are kept and recall uses keywords alone; vectors are filled in once it works."
            warn(message)


def _mismatch(theirs: str, ours: str, embedder: Embedder) -> EmbedderMismatch:
    return EmbedderMismatch(
        f"this store's vectors come from the embedder {theirs}, not {ours}; open it with that one, "
        f"or change it with `reverie reembed {spec_of(embedder) or 'MODEL'}` or memory.reembed(embedder)"
    )


@dataclass(frozen=True)
class Runtime:
    store: Store
    embedding: Embedding
    reranking: Reranking
    llm: Asker | None
    entailment: Entailment = field(default_factory=Entailment)
    #: Callers' own write checks, by a dataset's owner and name. They are code, so they are not in the store.
    checks: dict[tuple[str, str], WriteCheck] = field(default_factory=dict)

    def embedder(self) -> Embedder:
        """For a caller with no transaction open."""
        with self.store.read() as tx:
            return self.embedding.embedder(tx)
