"""The transport that carries out requests on a store in this process."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, cast

from reverie._admin import access, maintenance
from reverie._claims import edits as entries
from reverie._claims import profile, upkeep
from reverie._graph import edits, queries
from reverie._ingest import documents
from reverie._jobs import queue, worker
from reverie._jobs.worker import Worker
from reverie._learning import briefing, procedures, suggest
from reverie._models.llm.providers import load_llm
from reverie._models.reranker import Reranking
from reverie._protocol.admin import CatchUp, WhoAmI
from reverie._protocol.agent import AgentForget, AgentResolve, Complete, Reset
from reverie._protocol.base import Caller, Idempotent, R, Request
from reverie._protocol.jobs import CancelJobs, ListJobs, RetryJobs
from reverie._protocol.learning import FindProcedures, Learn
from reverie._protocol.profile import ForgetEntry, GatherContext, GatherProfile, GetContext, GetProfile, UpdateEntry
from reverie._protocol.recall import Ask, Diagnose, Feedback, Recall
from reverie._protocol.records import Get, GetStats, GetTree, History, List, ListConflicts, ListDatasets, Resolve
from reverie._protocol.sessions import Condense
from reverie._protocol.transfer import Export, Load
from reverie._protocol.write import Extract, Forget, GetPolicy, Improve, Remember, Renew, Restore, SetPolicy, Update
from reverie._recall import context, records
from reverie._recall.answer import answer, complete
from reverie._recall.diagnose import diagnose
from reverie._recall.recall import recall
from reverie._runs import checkpoints, manage
from reverie._runtime import Embedding, MeteredLLM, Runtime, save_llm_limit
from reverie._sessions import messages
from reverie._store.database import Store
from reverie._transfer import export, load
from reverie._transport import idempotency
from reverie._types import forks
from reverie._types.llm_limit import chosen_limit
from reverie._write import agent, disputes, feedback, forget, policy, prepare, remember, versions
from reverie.errors import InvalidInput

_READ_ONLY_STORE = "a store that was opened read-only cannot count LLM calls, so it makes none"
_READ_ONLY_KEY = "a read-only key may not use the server's LLM, unless it runs with --llm-for-readers"

OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    Remember: remember.remember,
    Update: remember.update,
    Restore: versions.restore,
    Renew: versions.renew,
    Extract: prepare.extract_facts,
    ListConflicts: disputes.list_conflicts,
    Resolve: disputes.resolve,
    GetPolicy: policy.get_policy,
    SetPolicy: policy.set_policy,
    Improve: procedures.improve,
    Forget: forget.forget,
    AgentForget: agent.forget,
    AgentResolve: agent.resolve,
    Reset: agent.reset,
    Recall: recall,
    GetContext: context.get_context,
    GatherContext: context.gather_context,
    GetProfile: profile.get_profile,
    GatherProfile: profile.gather_profile,
    UpdateEntry: entries.update_entry,
    ForgetEntry: entries.forget_entry,
    Ask: answer,
    Complete: complete,
    ListJobs: queue.list_jobs,
    RetryJobs: queue.retry,
    CancelJobs: queue.cancel,
    Feedback: feedback.feedback,
    Diagnose: diagnose,
    FindProcedures: suggest.suggest_procedures,
    Learn: procedures.learn,
    WhoAmI: records.who_am_i,
    Get: records.get,
    List: records.list_records,
    History: records.history,
    ListDatasets: records.list_datasets,
    GetTree: records.tree,
    GetStats: records.stats,
    Export: export.export,
    Load: load.load,
    Condense: messages.condense,
    **messages.OPERATIONS,
    **records.OPERATIONS,
    **access.OPERATIONS,
    **checkpoints.OPERATIONS,
    **maintenance.OPERATIONS,
    **documents.OPERATIONS,
    **queries.OPERATIONS,
    **edits.OPERATIONS,
    **manage.OPERATIONS,
    **briefing.OPERATIONS,
}


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The arguments of `Memory` that configure this process's models and clock, before validation."""

    embedder: object
    reranker: object
    llm: object
    llm_url: str | None
    llm_limit: object
    background: object
    clock: Callable[[], datetime] | None


class LocalTransport:
    """Opens a store and its models, and calls the function in `OPERATIONS` for each request."""

    def __init__(self, url: object, owner: Caller, setup: Setup) -> None:
        if not isinstance(setup.background, bool):
            raise InvalidInput(f"background must be True or False, not {setup.background!r:.60}")
        embedding, reranking = Embedding(setup.embedder), Reranking(setup.reranker)
        llm, limit = load_llm(setup.llm, setup.llm_url), chosen_limit(setup.llm_limit)
        with ExitStack() as on_failure:
            store = Store(url, clock=setup.clock, read_only=owner.read_only)
            on_failure.callback(store.close)
            if limit and not owner.read_only:
                save_llm_limit(store, limit)
            on_failure.pop_all()
        metered = None if llm is None else MeteredLLM(store, llm, refusal=_READ_ONLY_STORE if owner.read_only else None)
        self._runtime = Runtime(store, embedding, reranking, metered)
        refusing = None if llm is None else MeteredLLM(store, llm, refusal=_READ_ONLY_KEY)
        self._runtime_without_llm = replace(self._runtime, llm=refusing)
        self._claims = upkeep.Background(self._runtime)
        if setup.background and (embedding.chosen is None or self._runtime.judge.runs_with(embedding.chosen)):
            store.on_unread = self._claims.wake
        self._worker = None
        if metered and not owner.read_only:
            self._worker = Worker(self._runtime, metered, owner, background=setup.background)
            self._worker.wake()  # For jobs that an earlier process left.

    def execute(self, caller: Caller, request: Request[R]) -> R:
        key = None
        if isinstance(request, Idempotent):
            key, request = request.key, cast(Request[R], request.request)
        if request.writes:
            caller.require_writable()
        runtime = self._runtime if caller.uses_llm else self._runtime_without_llm
        carry_out = partial(OPERATIONS[type(request)], runtime, caller, request)
        store = self._runtime.store
        with forks.requests:
            result = (
                idempotency.execute_once(store, caller, key, request, carry_out) if key else store.retry_read(carry_out)
            )
        if self._worker and request.writes:
            try:
                if isinstance(request, Remember):
                    result = worker.run_awaited_jobs(self._runtime, self._worker, caller, request, result)
                elif isinstance(request, CatchUp) and not result.done:
                    result = self._worker.catch_up(caller)
            finally:
                self._worker.wake()
        return cast(R, result)

    def close(self) -> None:
        try:
            self._claims.close()
            if self._worker:
                self._worker.close()
        finally:
            self._runtime.store.close()

    def __str__(self) -> str:
        return str(self._runtime.store.backend)
