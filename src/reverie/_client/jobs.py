"""`memory.jobs`: the work that waits for an LLM."""

from __future__ import annotations

import builtins
from collections.abc import Callable

from reverie._protocol import jobs as j
from reverie._protocol.base import OMITTED
from reverie._transport.handle import Handle, awaited, public
from reverie._types.records import Job, JobStatus


class Jobs:
    """A job has its record's id, is seen by whoever can see that record, and is removed once it is done."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @public
    def list(
        self, *, dataset: str | None = None, status: JobStatus | None = None, limit: int = 1_000
    ) -> builtins.list[Job]:
        """The unfinished jobs in one dataset, or in all that this handle can read."""
        return self._handle.send(j.ListJobs.of(dataset=dataset, status=status, limit=limit))

    @public
    def retry(self, id: str = OMITTED, *, dataset: str = OMITTED) -> int:
        """Start one job afresh, or all of a dataset's that are not running, and return how many."""
        return self._handle.send(j.RetryJobs.of(id=id, dataset=dataset))

    @public
    def cancel(self, id: str = OMITTED, *, dataset: str = OMITTED) -> int:
        """Drop one job, or all of a dataset's, and return how many. The records stay as they are."""
        return self._handle.send(j.CancelJobs.of(id=id, dataset=dataset))


class AsyncJobs:
    """`Jobs`' methods, awaited."""

    def __init__(self, open: Callable[[], Jobs]) -> None:
        self._open = open

    list = awaited(Jobs.list)
    retry = awaited(Jobs.retry)
    cancel = awaited(Jobs.cancel)
