"""Requests about jobs: the queued work that needs an LLM."""

from reverie._protocol.base import Request, WriteRequest
from reverie._types import validation as v
from reverie._types.records import Job, JobStatus


class ListJobs(Request[list[Job]]):
    """List jobs."""

    dataset: v.DatasetName | None = None
    status: JobStatus | None = None
    limit: v.Limit = 1_000


class ChangeJobs(WriteRequest[int]):
    """The base of requests that change one job, or all the jobs of a dataset, and return how many."""

    never_none = ("id", "dataset")
    id: v.Id | None = None
    dataset: v.DatasetName | None = None


class RetryJobs(ChangeJobs):
    """Start jobs again from their first attempt."""


class CancelJobs(ChangeJobs):
    """Remove jobs from the queue."""
