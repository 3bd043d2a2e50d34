"""Carries out requests on a store in this process."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

from reverie import reading, sharing
from reverie import requests as r
from reverie.errors import PermissionDenied
from reverie.models.reranking import Reranking
from reverie.moving import operations as moving
from reverie.recall.diagnosing import diagnose
from reverie.recall.recalling import recall
from reverie.requests import disputes, keeping
from reverie.requests.recalled import Diagnose, Feedback
from reverie.runtime import Embedding, Runtime
from reverie.store.database import Store
from reverie.writing import (
    extracting,
    feedback,
    forgetting,
    improving,
    policy,
    remembering,
    resolving,
    superseding,
    upkeep,
)

R = TypeVar("R")

OPERATIONS: dict[type[r.Request[Any]], Callable[[Runtime, r.Caller, Any], Any]] = {
    r.Remember: remembering.remember,
    r.Update: remembering.update,
    r.Restore: superseding.restore,
    r.Extract: extracting.extract_facts,
    disputes.ListConflicts: resolving.list_conflicts,
    disputes.Resolve: resolving.resolve,
    keeping.GetPolicy: policy.get_policy,
    keeping.SetPolicy: policy.set_policy,
    keeping.Improve: improving.improve,
    r.Forget: forgetting.forget,
    r.Recall: recall,
    Feedback: feedback.feedback,
    Diagnose: diagnose,
    r.Get: reading.get,
    r.List: reading.list_records,
    r.History: reading.history,
    r.ListDatasets: reading.list_datasets,
    r.GetTree: reading.tree,
    r.GetStats: reading.stats,
    r.CatchUp: upkeep.catch_up,
    r.SwitchEmbedder: upkeep.switch_embedder,
    r.Compact: upkeep.compact,
    **sharing.OPERATIONS,
    **moving.OPERATIONS,
}


class Engine:
    def __init__(
        self, url: object, *, embedder: object, reranker: object, clock: Callable[[], datetime] | None, read_only: bool
    ) -> None:
        embedding, reranking = Embedding(embedder), Reranking(reranker)
        self._runtime = Runtime(Store(url, clock=clock, read_only=read_only), embedding, reranking)

    def execute(self, caller: r.Caller, request: r.Request[R]) -> R:
        if caller.read_only and request.writes:
            raise PermissionDenied("this handle is read-only")
        result: R = OPERATIONS[type(request)](self._runtime, caller, request)
        return result

    def close(self) -> None:
        self._runtime.store.close()

    def __str__(self) -> str:
        return str(self._runtime.store.backend)
