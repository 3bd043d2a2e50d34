"""`memory.jobs`: the queue of work that waits for an LLM."""

from __future__ import annotations

import builtins

from reverie._client.signatures import AsyncWrapper, awaited, public_methods
from reverie._protocol import jobs
from reverie._protocol.base import OMITTED
from reverie._transport.handle import Handle
from reverie._types.records import Job, JobStatus


@public_methods
class Jobs:
    """The queue of LLM work, from `memory.jobs`. Whoever can read a record sees its job, until the job is done."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def list(
        self, *, dataset: str | None = None, status: JobStatus | None = None, limit: int = 1_000
    ) -> builtins.list[Job]:
        """List up to `limit` unfinished jobs that you can read, optionally filtered by `status` and `dataset`."""
        return self._handle.send(jobs.ListJobs.of(dataset=dataset, status=status, limit=limit))

    def retry(self, id: str = OMITTED, *, dataset: str = OMITTED) -> int:
        """Restart the job `id`, or a `dataset`'s non-running jobs, and count them."""
        return self._handle.send(jobs.RetryJobs.of(id=id, dataset=dataset))

    def cancel(self, id: str = OMITTED, *, dataset: str = OMITTED) -> int:
        """Cancel the job `id` or a `dataset`'s jobs, and count them. Records stay."""
        return self._handle.send(jobs.CancelJobs.of(id=id, dataset=dataset))


class AsyncJobs(AsyncWrapper[Jobs]):
    """`Jobs` for asyncio, with the same methods, awaited."""

    list = awaited(Jobs.list)
    retry = awaited(Jobs.retry)
    cancel = awaited(Jobs.cancel)
