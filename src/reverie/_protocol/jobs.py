"""Requests about work that waits for an LLM."""

from reverie._protocol.base import Request
from reverie._types import validation as v
from reverie._types.records import Job, JobStatus


class ListJobs(Request[list[Job]]):
    dataset: v.DatasetName | None = None
    status: JobStatus | None = None
    limit: v.Limit = 1_000


class ChangeJobs(Request[int]):
    writes = True
    never_none = ("id", "dataset")
    id: v.Id | None = None
    dataset: v.DatasetName | None = None


class RetryJobs(ChangeJobs):
    pass


class CancelJobs(ChangeJobs):
    pass
