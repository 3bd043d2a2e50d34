"""`memory.runs`: inspecting runs and replying to them, from any process."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from reverie._client.runs import serialise
from reverie._client.signatures import AsyncWrapper, awaited, public_methods
from reverie._protocol import runs as r
from reverie._protocol.base import OMITTED
from reverie._transport.handle import Handle
from reverie._types.runs import Pending, RunCheckpoint, RunInfo, RunStatus
from reverie.errors import InvalidInput

_NO_RESULT: Any = object()


@public_methods
class Runs:
    """The stored runs, from `memory.runs`. Any process can inspect them and reply to their requests.

    A reply names a run and a request by it or its children. Enter the run again to resume it.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def get(self, id: str, *, dataset: str | None = None) -> RunInfo:
        """Return a run's status, state, steps and history.

        Args:
            dataset: The run's dataset. Default: the handle's.
        """
        return self._handle.send(r.GetRun.of(id=id, dataset=dataset))

    def list(
        self, *, dataset: str | None = None, status: RunStatus | Sequence[RunStatus] | None = None, limit: int = 100
    ) -> builtins.list[RunInfo]:
        """List the newest `limit` runs of a `dataset`, or only those with a `status`."""
        return self._handle.send(r.ListRuns.of(dataset=dataset, status=status, limit=limit))

    def waiting(self, *, dataset: str | None = None) -> builtins.list[Pending]:
        """List the approvals, questions and steps of unknown outcome that wait for a reply, oldest first.

        Args:
            dataset: Where to look. Default: your datasets, and what you may decide in others.
        """
        return self._handle.send(r.ListWaiting.of(dataset=dataset))

    def approve(
        self, id: str, name: str, reason: str | None = None, *, number: int | None = None, dataset: str | None = None
    ) -> RunInfo:
        """Approve the action that a run asked about. Raise `Conflict` if its evidence changed and needs a new review.

        Args:
            number: The `Pending`'s number. The reply is refused if the request has been asked again since.
            dataset: The run's dataset. Default: the handle's.
        """
        given = {"id": id, "name": name, "reason": reason, "number": number, "dataset": dataset}
        return self._handle.send(r.Approve.of(**given, call_id=uuid4().hex))

    def reject(
        self, id: str, name: str, reason: str | None = None, *, number: int | None = None, dataset: str | None = None
    ) -> RunInfo:
        """Refuse the action that a run asked about. The reason becomes a lesson in later briefings.

        Args:
            number: The `Pending`'s number. The reply is refused if the request has been asked again since.
            dataset: The run's dataset. Default: the handle's.
        """
        return self._handle.send(r.Reject.of(id=id, name=name, reason=reason, number=number, dataset=dataset))

    def answer(
        self, id: str, name: str, answer: Any, *, number: int | None = None, dataset: str | None = None
    ) -> RunInfo:
        """Answer `run.ask` with any JSON value.

        Args:
            number: The `Pending`'s number. The reply is refused if the request has been asked again since.
            dataset: The run's dataset. Default: the handle's.
        """
        value = serialise.to_json(answer, "answer")
        return self._reply("answered", id=id, name=name, value=value, number=number, dataset=dataset)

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
        """Resolve a step whose outcome is unknown: give its `result` or its `error`, or pass `rerun=True`.

        Args:
            number: The `Pending`'s number. The reply is refused if the request has been asked again since.
            dataset: The run's dataset. Default: the handle's.
        """
        given = {"done": result is not _NO_RESULT, "failed": error is not None, "rerun": rerun is True}
        if sum(given.values()) != 1:
            raise InvalidInput("settle needs exactly one of a result, an error and rerun=True")
        value = serialise.to_json(result, "result") if given["done"] else None
        outcome = max(given, key=given.__getitem__)
        return self._reply(outcome, id=id, name=name, value=value, reason=error, number=number, dataset=dataset)

    def _reply(self, outcome: str, **fields: Any) -> RunInfo:
        return self._handle.send(r.Reply.of(outcome=outcome, **fields))

    def cancel(self, id: str, reason: str | None = None, *, dataset: str = OMITTED) -> RunInfo:
        """End a run and its children for good. A step that is under way finishes, and no other begins.

        Args:
            dataset: The run's dataset. Default: the handle's.
        """
        return self._handle.send(r.CancelRun.of(id=id, reason=reason, dataset=dataset))

    def forget(self, id: str, *, dataset: str = OMITTED) -> int:
        """Erase a run with its episode, session and children, and count the erased runs.

        Args:
            dataset: The run's dataset. Default: the handle's.
        """
        return self._handle.send(r.ForgetRun.of(id=id, dataset=dataset))

    def checkpoints(self, id: str, *, dataset: str | None = None) -> builtins.list[RunCheckpoint]:
        """List each state that a run has had, oldest first.

        Args:
            dataset: The run's dataset. Default: the handle's.
        """
        return self._handle.send(r.ListRunCheckpoints.of(id=id, dataset=dataset))

    def prune(self, id: str, *, keep: int = 1, dataset: str = OMITTED) -> int:
        """Erase all but a run's last `keep` checkpoints, and return how many were erased. It can still be resumed.

        Args:
            dataset: The run's dataset. Default: the handle's.
        """
        return self._handle.send(r.PruneRun.of(id=id, keep=keep, dataset=dataset))


class AsyncRuns(AsyncWrapper[Runs]):
    """`Runs` for asyncio, with the same methods, awaited."""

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
