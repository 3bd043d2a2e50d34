"""`memory.jobs`: the queue of work that waits for an LLM."""

from __future__ import annotations

import builtins
from collections.abc import Callable

from reverie._client.signatures import awaited, public
from reverie._protocol import jobs as j
from reverie._protocol.base import OMITTED
from reverie._transport.handle import Handle
from reverie._types.records import Job, JobStatus


class Jobs:
    """The queue of LLM work, from `memory.jobs`. Whoever can read a record sees its job, until the job is done."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @public
    def list(
        self, *, dataset: str | None = None, status: JobStatus | None = None, limit: int = 1_000
    ) -> builtins.list[Job]:
        """List up to `limit` unfinished jobs, of one `status` or any, in one `dataset` or all that you can read."""
        return self._handle.send(j.ListJobs.of(dataset=dataset, status=status, limit=limit))

    @public
    def retry(self, id: str = OMITTED, *, dataset: str = OMITTED) -> int:
        """Restart one job, or all in a `dataset` that are not running, and count them."""
        return self._handle.send(j.RetryJobs.of(id=id, dataset=dataset))

    @public
    def cancel(self, id: str = OMITTED, *, dataset: str = OMITTED) -> int:
        """Drop one job, or all in a `dataset`, and count them. The records stay."""
        return self._handle.send(j.CancelJobs.of(id=id, dataset=dataset))


class AsyncJobs:
    """`Jobs` for asyncio, with the same methods, awaited."""

    def __init__(self, open: Callable[[], Jobs]) -> None:
        self._open = open

    list = awaited(Jobs.list)
    retry = awaited(Jobs.retry)
    cancel = awaited(Jobs.cancel)
