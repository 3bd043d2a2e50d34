"""Carries out requests on a store in this process."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, TypeVar, cast

from reverie import authenticating, browsing, checkpointing, forks, reading, retrying, sharing
from reverie import requests as r
from reverie.asking import Asker, set_limit
from reverie.errors import InvalidInput
from reverie.graph import operations as graph
from reverie.graph import stating
from reverie.jobs import managing, waiting
from reverie.jobs.worker import Worker
from reverie.learning import briefing, offering
from reverie.learning import keeping as learning
from reverie.llm_limit import chosen_limit
from reverie.models.llm.loading import load_llm
from reverie.models.reranking import Reranking
from reverie.moving import operations as moving
from reverie.recall.answering import answer
from reverie.recall.completing import complete
from reverie.recall.diagnosing import diagnose
from reverie.recall.recalling import recall
from reverie.requests import agents, disputes, jobs, keeping
from reverie.requests.answering import Ask
from reverie.requests.completing import Complete
from reverie.requests.conversations import Condense
from reverie.requests.learning import FindProcedures, Learn
from reverie.requests.once import Once
from reverie.requests.recalled import Diagnose, Feedback
from reverie.runs import operations as runs
from reverie.runtime import Embedding, Runtime
from reverie.store.database import Store
from reverie.writing import (
    agent_changes,
    condensing,
    conversations,
    documents,
    extracting,
    feedback,
    forgetting,
    policy,
    remembering,
    renewing,
    resets,
    resolving,
    superseding,
    upkeep,
)

R = TypeVar("R")

_UNCOUNTED = "a store that was opened read-only cannot count LLM calls, so it makes none"
_UNPAID = "a read-only key may not use the server's LLM, unless it runs with --llm-for-readers"

OPERATIONS: dict[type[r.Request[Any]], Callable[[Runtime, r.Caller, Any], Any]] = {
    r.Remember: remembering.remember,
    r.Update: remembering.update,
    r.Restore: superseding.restore,
    r.Renew: renewing.renew,
    r.Extract: extracting.extract_facts,
    disputes.ListConflicts: resolving.list_conflicts,
    disputes.Resolve: resolving.resolve,
    keeping.GetPolicy: policy.get_policy,
    keeping.SetPolicy: policy.set_policy,
    keeping.Improve: learning.improve,
    r.Forget: forgetting.forget,
    agents.AgentForget: agent_changes.forget,
    agents.AgentResolve: agent_changes.resolve,
    agents.Reset: resets.reset,
    r.Recall: recall,
    Ask: answer,
    Complete: complete,
    jobs.ListJobs: managing.list_jobs,
    jobs.RetryJobs: managing.retry,
    jobs.CancelJobs: managing.cancel,
    Feedback: feedback.feedback,
    Diagnose: diagnose,
    FindProcedures: offering.offer,
    Learn: learning.learn,
    r.WhoAmI: reading.who_am_i,
    r.Get: reading.get,
    r.List: reading.list_records,
    r.History: reading.history,
    r.ListDatasets: reading.list_datasets,
    r.GetTree: reading.tree,
    r.GetStats: reading.stats,
    r.CatchUp: upkeep.catch_up,
    r.SwitchEmbedder: upkeep.switch_embedder,
    r.Compact: upkeep.compact,
    Condense: condensing.condense,
    **conversations.OPERATIONS,
    **browsing.OPERATIONS,
    **sharing.OPERATIONS,
    **authenticating.OPERATIONS,
    **checkpointing.OPERATIONS,
    **moving.OPERATIONS,
    **documents.OPERATIONS,
    **graph.OPERATIONS,
    **stating.OPERATIONS,
    **runs.OPERATIONS,
    **briefing.OPERATIONS,
}


@dataclass(frozen=True, kw_only=True)
class Setup:
    """`Memory`'s arguments that belong to this process and not to a caller, not yet checked."""

    embedder: object
    reranker: object
    llm: object
    llm_url: str | None
    llm_limit: object
    background: object
    clock: Callable[[], datetime] | None


class Engine:
    def __init__(self, url: object, owner: r.Caller, setup: Setup) -> None:
        if not isinstance(setup.background, bool):
            raise InvalidInput(f"background must be True or False, not {setup.background!r:.60}")
        embedding, reranking = Embedding(setup.embedder), Reranking(setup.reranker)
        llm, limit = load_llm(setup.llm, setup.llm_url), chosen_limit(setup.llm_limit)
        with ExitStack() as on_failure:
            store = Store(url, clock=setup.clock, read_only=owner.read_only)
            on_failure.callback(store.close)
            if limit and not owner.read_only:
                set_limit(store, limit)
            on_failure.pop_all()
        asker = None if llm is None else Asker(store, llm, refusal=_UNCOUNTED if owner.read_only else None)
        self._runtime = Runtime(store, embedding, reranking, asker)
        self._unpaid = replace(self._runtime, llm=None if llm is None else Asker(store, llm, refusal=_UNPAID))
        self._worker = None
        if asker and not owner.read_only:
            self._worker = Worker(self._runtime, asker, owner, background=setup.background)
            self._worker.wake()  # For jobs that an earlier process left.

    def execute(self, caller: r.Caller, request: r.Request[R]) -> R:
        key = None
        if isinstance(request, Once):
            key, request = request.key, cast(r.Request[R], request.request)
        if request.writes:
            caller.require_writable()
        runtime = self._runtime if caller.uses_llm else self._unpaid
        carry_out = partial(OPERATIONS[type(request)], runtime, caller, request)
        store = self._runtime.store
        with forks.requests:
            result = retrying.once(store, caller, key, request, carry_out) if key else store.rereading(carry_out)
        if self._worker and request.writes:
            try:
                if isinstance(request, r.Remember):
                    result = waiting.finish(self._runtime, self._worker, caller, request, result)
                elif isinstance(request, r.CatchUp) and not result.done:
                    result = self._worker.catch_up(caller)
            finally:
                self._worker.wake()
        return cast(R, result)

    def close(self) -> None:
        try:
            if self._worker:
                self._worker.close()
        finally:
            self._runtime.store.close()

    def __str__(self) -> str:
        return str(self._runtime.store.backend)
