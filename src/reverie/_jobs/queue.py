"""Listing, retrying and cancelling jobs."""

from collections.abc import Collection, Iterator, Sequence

from reverie._protocol.base import Caller
from reverie._protocol.jobs import CancelJobs, ChangeJobs, ListJobs, RetryJobs
from reverie._runtime import Runtime
from reverie._store import access, jobs
from reverie._store.backend import DatasetRow, Transaction, batched
from reverie._types.records import Job, JobStatus
from reverie.errors import InvalidInput, NotFound

_IDLE: tuple[JobStatus, ...] = ("pending", "parked", "failed")
#: The jobs changed in one statement, far below what either database allows in one list of values.
_CHUNK_SIZE = 1_000


def list_jobs(runtime: Runtime, caller: Caller, request: ListJobs) -> list[Job]:
    with runtime.store.read() as tx:
        if not (request.dataset or caller.confined):
            return jobs.list_jobs(tx, caller, None, request.status, request.limit)
        dataset = access.require_dataset(tx, caller, request.dataset, "read")
        return jobs.list_jobs(tx, caller, dataset, request.status, request.limit) if dataset else []


def retry(runtime: Runtime, caller: Caller, request: RetryJobs) -> int:
    count = 0
    with runtime.store.write() as tx:
        for dataset, seqs in _selected_jobs(tx, caller, request, _IDLE):
            jobs.set_status(tx, dataset, seqs, "pending", tx.time, attempts=0, error=None, batch=jobs.BATCH)
            count += len(seqs)
    return count


def cancel(runtime: Runtime, caller: Caller, request: CancelJobs) -> int:
    count = 0
    with runtime.store.write() as tx:
        for dataset, seqs in _selected_jobs(tx, caller, request, (*_IDLE, "running")):
            jobs.remove(tx, dataset, seqs)
            count += len(seqs)
    return count


def _selected_jobs(
    tx: Transaction, caller: Caller, request: ChangeJobs, statuses: Collection[JobStatus]
) -> Iterator[tuple[DatasetRow, Sequence[int]]]:
    """Lock the dataset, and yield (dataset, record numbers) chunks for the requested jobs that are in `statuses`."""
    if request.id and request.dataset:
        raise InvalidInput("name a job's id or a dataset, not both")
    if request.id:
        stored = access.lock_record(tx, caller, request.id, "write")
        if (status := jobs.status_of(tx, stored.dataset, stored.seq)) is None:
            raise NotFound(f"the record {request.id!r} has no unfinished job")
        if status in statuses:
            yield stored.dataset, [stored.seq]
    elif (found := access.require_dataset(tx, caller, request.dataset, "write")) and (dataset := tx.lock(found)):
        access.check_rights(tx, caller, dataset, "read", "write")
        seqs = jobs.seqs_with(tx, caller, dataset, statuses)
        for chunk in batched(seqs, _CHUNK_SIZE):
            yield dataset, chunk
