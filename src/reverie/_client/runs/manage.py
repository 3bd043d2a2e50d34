"""`memory.runs`: looking at runs and deciding for them, from any process."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

from reverie._client.runs import serialise
from reverie._protocol import runs as r
from reverie._protocol.base import OMITTED
from reverie._transport.handle import Handle, awaited, public
from reverie._types.runs import Pending, RunCheckpoint, RunInfo, RunStatus
from reverie.errors import InvalidInput

_NO_RESULT: Any = object()


class Runs:
    """A reply names a run and one of its requests, or of its children's. `number` ties it to one `Pending`.

    A reply does not resume the run. Entering it again does.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @public
    def get(self, id: str, *, dataset: str | None = None) -> RunInfo:
        """A run's status, state, steps and history."""
        return self._handle.send(r.GetRun.of(id=id, dataset=dataset))

    @public
    def list(
        self, *, dataset: str | None = None, status: RunStatus | Sequence[RunStatus] | None = None, limit: int = 100
    ) -> builtins.list[RunInfo]:
        """A dataset's runs, newest first."""
        return self._handle.send(r.ListRuns.of(dataset=dataset, status=status, limit=limit))

    @public
    def waiting(self, *, dataset: str | None = None) -> builtins.list[Pending]:
        """List the approvals, questions and steps of unknown outcome that wait, oldest first.

        It covers all that waits in the user's own datasets, and what they may decide in others'. `dataset` lists all
        that waits in that one. To reply, pass a `Pending`'s `run`, `name`, `number` and `dataset`.
        """
        return self._handle.send(r.ListWaiting.of(dataset=dataset))

    @public
    def approve(
        self, id: str, name: str, reason: str | None = None, *, number: int | None = None, dataset: str | None = None
    ) -> RunInfo:
        """Allow the action that a run asked about.

        If its evidence has changed since, raise `Conflict` with what changed, and put the request again.
        """
        given = {"id": id, "name": name, "reason": reason, "number": number, "dataset": dataset}
        return self._handle.send(r.Approve.of(**given, call_id=uuid4().hex))

    @public
    def reject(
        self, id: str, name: str, reason: str | None = None, *, number: int | None = None, dataset: str | None = None
    ) -> RunInfo:
        """Refuse the action that a run asked about. The reason becomes a lesson in later briefings."""
        return self._handle.send(r.Reject.of(id=id, name=name, reason=reason, number=number, dataset=dataset))

    @public
    def answer(
        self, id: str, name: str, answer: Any, *, number: int | None = None, dataset: str | None = None
    ) -> RunInfo:
        """Give `run.ask` its answer, which is any JSON value."""
        value = serialise.converted(answer, "answer")
        return self._reply("answered", id=id, name=name, value=value, number=number, dataset=dataset)

    @public
    def settle(
        self,
        id: str,
        name: str,
        result: Any = _NO_RESULT,
        *,
        error: str | None = None,
        rerun: bool = False,
        number: int | None = None,
        dataset: str | None = None,
    ) -> RunInfo:
        """Say what became of a step of unknown outcome: it gave `result`, it failed with `error`, or `rerun` it."""
        given = {"done": result is not _NO_RESULT, "failed": error is not None, "rerun": rerun is True}
        if sum(given.values()) != 1:
            raise InvalidInput("settle needs exactly one of a result, an error and rerun=True")
        value = serialise.converted(result, "result") if given["done"] else None
        outcome = max(given, key=given.__getitem__)
        return self._reply(outcome, id=id, name=name, value=value, reason=error, number=number, dataset=dataset)

    def _reply(self, outcome: str, **fields: Any) -> RunInfo:
        return self._handle.send(r.Reply.of(outcome=outcome, **fields))

    @public
    def cancel(self, id: str, reason: str | None = None, *, dataset: str = OMITTED) -> RunInfo:
        """End a run and its children for good. A step that is under way finishes, and no other begins."""
        return self._handle.send(r.CancelRun.of(id=id, reason=reason, dataset=dataset))

    @public
    def forget(self, id: str, *, dataset: str = OMITTED) -> int:
        """Erase a run with its episode, its session and its children, and return how many runs that was."""
        return self._handle.send(r.ForgetRun.of(id=id, dataset=dataset))

    @public
    def checkpoints(self, id: str, *, dataset: str | None = None) -> builtins.list[RunCheckpoint]:
        """Each state that a run has had, oldest first."""
        return self._handle.send(r.ListRunCheckpoints.of(id=id, dataset=dataset))

    @public
    def prune(self, id: str, *, keep: int = 1, dataset: str = OMITTED) -> int:
        """Erase all but a run's last checkpoints, and return how many went. It can still be resumed."""
        return self._handle.send(r.PruneRun.of(id=id, keep=keep, dataset=dataset))


class AsyncRuns:
    """`Runs`' methods, awaited."""

    def __init__(self, open: Callable[[], Runs]) -> None:
        self._open = open

    get = awaited(Runs.get)
    list = awaited(Runs.list)
    waiting = awaited(Runs.waiting)
    approve = awaited(Runs.approve)
    reject = awaited(Runs.reject)
    answer = awaited(Runs.answer)
    settle = awaited(Runs.settle)
    cancel = awaited(Runs.cancel)
    forget = awaited(Runs.forget)
    checkpoints = awaited(Runs.checkpoints)
    prune = awaited(Runs.prune)
