"""Requests about work that waits for an LLM."""

from reverie import values as v
from reverie.records import Job, JobStatus
from reverie.requests import Request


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
