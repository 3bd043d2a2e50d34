"""The `Runtime` that every operation is given: the store, the local models and the metered LLM."""

import json
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TypeVar

from pydantic import BaseModel

from reverie._models.embedder.endpoint import ENDPOINT_PREFIX
from reverie._models.embedder.protocol import Embedder, check_embedder, embed_documents, spec_of
from reverie._models.embedder.providers import cosine_range, load_embedder
from reverie._models.extractor import Extractor
from reverie._models.judge import Judge
from reverie._models.llm.protocol import LLM, LimitReached, LLMUnavailable, Prompt, Reply, SchemaRefused, UnusableReply
from reverie._models.llm.structured_output import parse
from reverie._models.llm.tasks import Task
from reverie._models.reranker import Reranking
from reverie._protocol.write import WriteCheck
from reverie._store import backend, jobs
from reverie._store.backend import Transaction, Vector
from reverie._store.database import Store
from reverie._text.tokens import estimate_tokens
from reverie._types import forks
from reverie._types.llm_limit import LLMLimit
from reverie._types.warnings import warn
from reverie.errors import EmbedderMismatch, InvalidInput, MissingExtra, ModelError

M = TypeVar("M", bound=BaseModel)

_PULSE_SECONDS = 0.1


class Embedding:
    """Loads the embedder, checks that it is the one that made the store's vectors, and warns once if it fails."""

    def __init__(self, choice: object) -> None:
        if choice is None:
            choice = os.environ.get("REVERIE_EMBEDDER") or None
        self.chosen = None if choice is None else as_embedder(choice)
        self._loaded: dict[str, Embedder] = {}
        self._warned = False

    def embedder(self, tx: Transaction) -> Embedder:
        """Return the embedder that the user chose, or else the one that the store was built with, or the default."""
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
        """Raise `EmbedderMismatch` if the store's vectors were made by an embedder other than `embedder`.

        With `claim`, a store that has no embedder yet saves `embedder` as its own.
        """
        recorded = backend.get_setting(tx, "embedder")
        if recorded is None and claim:
            backend.put_setting(tx, "embedder", embedder_setting(embedder), replace=False)
            recorded = backend.get_setting(tx, "embedder")
        if recorded and (recorded["name"], recorded["dimensions"]) != (embedder.name, embedder.dimensions):
            theirs = f"{recorded['name']!r} ({recorded['dimensions']} dimensions)"
            raise _mismatch(theirs, f"{embedder.name!r} ({embedder.dimensions} dimensions)", embedder)

    def try_embed(self, embedder: Embedder, texts: Sequence[str]) -> Sequence[Vector] | None:
        """Embed `texts` for storing. Return None, with a warning, if the embedder fails."""
        try:
            return embed_documents(embedder, texts)
        except ModelError as error:
            self.warn(error)
            return None

    def try_cosine_range(self, embedder: Embedder) -> tuple[float, float] | None:
        """Return the embedder's typical cosines for unrelated and matching texts. If it fails, warn and return None."""
        try:
            return cosine_range(embedder)
        except ModelError as error:
            self.warn(error)
            return None

    def warn(self, error: ModelError) -> None:
        if not self._warned:
            self._warned = True
            warn(f"{error} Writes are kept and recall uses keywords alone; vectors are filled in once it works.")


def as_embedder(choice: object) -> Embedder:
    """Return `choice` as an embedder: load it if it is a model name or a path, and otherwise validate it."""
    if isinstance(choice, str | os.PathLike):
        return load_embedder(choice)
    check_embedder(choice)
    return choice  # type: ignore[return-value]


def embedder_setting(embedder: Embedder) -> dict[str, object]:
    """Return the description of `embedder` that a store saves, so that it can check and reload the embedder later."""
    spec = spec_of(embedder)
    known: dict[str, object] = {"name": embedder.name, "dimensions": int(embedder.dimensions), "spec": spec}
    if spec and spec.startswith(ENDPOINT_PREFIX) and os.environ.get("OPENAI_BASE_URL"):
        known["needs_base_url"] = True
    return known


def _mismatch(theirs: str, ours: str, embedder: Embedder) -> EmbedderMismatch:
    return EmbedderMismatch(
        f"this store's vectors come from the embedder {theirs}, not {ours}; open it with that one, "
        f"or change it with `reverie reembed {spec_of(embedder) or 'MODEL'}` or memory.reembed(embedder)"
    )


class MeteredLLM:
    """Wraps every LLM call to enforce the spending limit: it reserves the cost first, then records the actual usage.

    If `refusal` is given, every call raises a `ModelError` with that message.
    """

    def __init__(self, store: Store, llm: LLM, *, refusal: str | None = None) -> None:
        self._store, self._llm, self._refusal = store, llm, refusal
        self.name = llm.name

    def ask(self, task: Task[M], user: str, reply_tokens: int, *, pulse: Callable[[], None] | None = None) -> M:
        """Run an LLM `task` on the text `user` and parse the reply. `pulse` is polled, and can raise to cancel."""
        return parse(self.send(task.prompt(user, reply_tokens), pulse=pulse), task.shape)

    def send(self, prompt: Prompt, *, pulse: Callable[[], None] | None = None) -> str:
        """Send `prompt` and return the reply's text. If the server rejects the schema, send it again without one."""
        try:
            return self._metered_call(prompt, pulse).text
        except SchemaRefused:
            return self._metered_call(prompt, pulse).text

    def _metered_call(self, prompt: Prompt, pulse: Callable[[], None] | None) -> Reply:
        sent = prompt_tokens(prompt)
        reserved = sent + prompt.max_tokens
        when = self._reserve(reserved)
        try:
            reply = self._complete(prompt) if pulse is None else self._complete_with_pulse(prompt, pulse)
        except ModelError:
            self._adjust_spending(when, sent - reserved)  # A failed call may still have been charged for its prompt.
            raise
        received = _reported_or(reply.completion_tokens, estimate_tokens(reply.text))
        self._adjust_spending(when, _reported_or(reply.prompt_tokens, sent) + received - reserved)
        return reply

    def _reserve(self, tokens: int) -> datetime:
        """Charge one call and `tokens` in advance, and return the time. Raise `LimitReached` if over the limit."""
        if self._refusal:
            raise ModelError(self._refusal)
        with self._store.write() as tx:
            spent, limit = jobs.add_spending(tx, tx.time, calls=1, tokens=tokens), jobs.spending_limit(tx)
            calls, tokens = spent[limit.per]
            if any(most is not None and used > most for used, most in [(calls, limit.calls), (tokens, limit.tokens)]):
                raise LimitReached(f"the store's LLM limit ({limit}) is reached; raise it with llm_limit")
            return tx.time

    def _adjust_spending(self, when: datetime, tokens: int) -> None:
        with self._store.write() as tx:
            jobs.add_spending(tx, when, calls=0, tokens=tokens)

    def _complete(self, prompt: Prompt) -> Reply:
        try:
            reply: object = self._llm.complete(prompt)
        except (LLMUnavailable, UnusableReply):
            raise
        except Exception as error:  # Its message is left out: it may quote the prompt, and a job stores its error.
            raise LLMUnavailable(f"{self.name} failed with {type(error).__name__}") from error
        reply = Reply(reply) if isinstance(reply, str) else reply
        if not isinstance(reply, Reply) or not isinstance(reply.text, str):
            raise UnusableReply(f"{self.name} did not reply with a text")
        return reply

    def _complete_with_pulse(self, prompt: Prompt, pulse: Callable[[], None]) -> Reply:
        """Call the LLM on another thread, and keep calling `pulse` on this thread until the reply arrives."""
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


def _reported_or(reported: object, estimate: int) -> int:
    return reported if type(reported) is int and 0 < reported < 2**31 else estimate


def prompt_tokens(prompt: Prompt) -> int:
    """Estimate the tokens in `prompt`, erring high. The schema counts, since providers charge for it."""
    return sum(map(estimate_tokens, (prompt.system, prompt.user, json.dumps(prompt.schema, separators=(",", ":")))))


def save_llm_limit(store: Store, limit: LLMLimit) -> None:
    """Save the LLM spending limit in the store, for every process, and resume the jobs that the old limit suspended."""
    with store.read() as tx:
        if jobs.spending_limit(tx) == limit:
            return
    with store.write(exclusive=True) as tx:
        jobs.set_spending_limit(tx, limit)
        jobs.unpark(tx)


def warn_fallback(error: ModelError, instead: str) -> None:
    """Warn that a model failed with `error`, and say what was done `instead`."""
    warn(f"{error}; {instead}")


@dataclass(frozen=True)
class Runtime:
    """The store and the models that operations run against."""

    store: Store
    embedding: Embedding
    reranking: Reranking
    llm: MeteredLLM | None
    judge: Judge = field(default_factory=Judge)
    #: Callers' own write checks, by a dataset's owner and name. They are code, so they are not in the store.
    checks: dict[tuple[str, str], WriteCheck] = field(default_factory=dict)
    #: Held while claims are found or linked, so that two threads do not do the same work.
    claims_lock: forks.Lock = field(default_factory=forks.Lock)

    @cached_property
    def extractor(self) -> Extractor:
        return Extractor(self.judge)

    def embedder(self) -> Embedder:
        """Look up the embedder in a new transaction. If one is already open, use `embedding.embedder(tx)`."""
        with self.store.read() as tx:
            return self.embedding.embedder(tx)
