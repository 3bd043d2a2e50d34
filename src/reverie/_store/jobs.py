"""The queue of records for an LLM to read, and the store's LLM spending.

Jobs change only under their dataset's lock, so two workers never take the same job.
"""

from collections.abc import Collection
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Select, and_, func, literal, or_, select

from reverie._protocol.base import Caller
from reverie._protocol.graph_edits import STATED
from reverie._store import access, backend, principals
from reverie._store.backend import Clause, DatasetRow, Transaction, from_micros, micros
from reverie._store.schema import datasets, jobs, links, records, spending
from reverie._store.selection import STATUS, Selection
from reverie._types.llm_limit import DEFAULT_LIMIT, LLMLimit, Period
from reverie._types.records import Job, JobStatus

#: The most records in one LLM call. With more, a reply is slow enough to risk the timeout.
BATCH = 16
#: The status of a finished job. Its row is kept but never listed, so that no record is paid for twice.
_DONE = "done"

_job, _record = jobs.c, records.c
_OWN_RECORD = and_(_record.dataset_id == _job.dataset_id, _record.seq == _job.seq)
_WRITTEN_SCOPE = func.coalesce(_record.given_scope, _record.scope)


class Waiting(NamedTuple):
    """A queued LLM job that is ready to run: its record's number, its attempts so far and its largest batch size."""

    seq: int
    attempts: int
    batch: int


def enqueue(tx: Transaction, dataset: DatasetRow, ids: Collection[str], due: datetime) -> None:
    """Queue an LLM job, to run at the time `due`, for each current record among `ids`."""
    if ids:
        values = literal("pending"), literal(micros(due), _job.due.type), literal(BATCH, _job.batch.type)
        new = select(_record.dataset_id, _record.seq, *values)
        new = new.where(_record.dataset_id == dataset.id, tx.dialect.one_of(_record.id, "ids"), STATUS["current"])
        insert = jobs.insert().from_select(["dataset_id", "seq", "status", "due", "batch"], new)
        tx.run(insert, ids=list(ids), now=tx.now)


def unread_ids(tx: Transaction, caller: Caller, dataset: DatasetRow) -> list[str]:
    """Return the ids of the current records that have never had an LLM job or had graph relations extracted."""
    other = records.alias("other").c
    relations = select(other.seq).where(
        links.c.dataset_id == _record.dataset_id,
        links.c.target == _record.seq,
        links.c.relation == "derives",
        other.dataset_id == links.c.dataset_id,
        other.seq == links.c.source,
        other.derived,
        other.key_id.is_not(None),
    )
    query = select(_record.id).where(
        _record.dataset_id == dataset.id,
        Selection.of(caller, status="current").test(tx.dialect),
        ~_record.derived,
        _record.kind != "trace",
        or_(_record.key.is_(None), ~_record.key.startswith(STATED)),
        ~select(_job.seq).where(_OWN_RECORD).exists(),
        ~relations.exists(),
    )
    return tx.column(query)


def mark_unread(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Delete the finished jobs of `seqs`, so that the records can be queued again."""
    read = _job.dataset_id == dataset.id, _job.status == _DONE, tx.dialect.one_of(_job.seq, "seqs")
    tx.run(jobs.delete().where(*read), seqs=list(seqs))


def _visible(tx: Transaction, caller: Caller, *columns: Any) -> Select[Any]:
    """Build a query for `columns` of the unfinished jobs whose records the caller can read."""
    among = select(datasets.c.id).where(access.readable(tx, caller))
    query = select(*columns).select_from(jobs.join(records, _OWN_RECORD))
    return query.where(_job.dataset_id.in_(among), _job.status != _DONE, Selection.of(caller).test(tx.dialect))


def _runnable(tx: Transaction, caller: Caller, *columns: Any) -> Select[Any]:
    """Build a query for `columns` of the unfinished jobs that the caller can see, in datasets they can write to."""
    query = _visible(tx, caller, *columns)
    if caller.is_admin:
        return query
    writable = or_(datasets.c.owner == caller.user, principals.shared_with(caller.user, "write"))
    return query.where(_job.dataset_id.in_(select(datasets.c.id).where(writable)))


def due_dataset(tx: Transaction, caller: Caller, after: int) -> int | None:
    """Return the id of the next dataset with a job due, going round-robin from the dataset id `after`."""
    query = _runnable(tx, caller, _job.dataset_id).where(_job.due <= tx.now).order_by(_job.dataset_id).limit(1)
    return next(iter(tx.column(query.where(_job.dataset_id > after)) or tx.column(query)), None)


def next_due(tx: Transaction, caller: Caller) -> datetime | None:
    """Return the earliest due time among the jobs that the caller can run, or None."""
    [due] = tx.column(_runnable(tx, caller, func.min(_job.due)))
    return None if due is None else from_micros(due)


def count_due(tx: Transaction, caller: Caller) -> int:
    return int(tx.column(_runnable(tx, caller, func.count()).where(_job.due <= tx.now))[0])


def next_batch(tx: Transaction, caller: Caller, dataset: DatasetRow, seqs: Collection[int] | None) -> list[Waiting]:
    """Return the next jobs that can share one LLM call. If `seqs` is given, pick from those even if not yet due."""
    ready = _job.due <= tx.now if seqs is None else and_(_job.seq.in_(seqs), _job.status == "pending")
    columns = _job.seq, _job.attempts, _job.batch, _WRITTEN_SCOPE.label("scope"), _record.private_to
    query = _runnable(tx, caller, *columns).where(_job.dataset_id == dataset.id, ready).order_by(_job.seq)
    for first in tx.rows(query.limit(1)):
        alike = first.scope == _WRITTEN_SCOPE, _record.private_to == first.private_to, _job.batch == first.batch
        return [Waiting(*row[:3]) for row in tx.rows(query.where(*alike).limit(first.batch))]
    return []


def _these(dataset: DatasetRow, seqs: Collection[int]) -> Clause:
    return and_(_job.dataset_id == dataset.id, _job.seq.in_(seqs))


def still_leased(tx: Transaction, dataset: DatasetRow, seqs: Collection[int], lease: str) -> set[int]:
    """Return the record numbers in `seqs` whose jobs are still held under `lease`, and not cancelled or reassigned."""
    return set(tx.column(select(_job.seq).where(_these(dataset, seqs), _job.lease == lease)))


def set_status(
    tx: Transaction, dataset: DatasetRow, seqs: Collection[int], status: JobStatus, due: datetime | None, **more: object
) -> None:
    """Update the status, due time and `more` columns of the jobs for `seqs`. Clear the lease unless `more` sets it."""
    values = {"status": status, "due": due and micros(due), "lease": None, **more}
    tx.run(jobs.update().where(_these(dataset, seqs)).values(values))


def remove(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    tx.run(jobs.delete().where(_these(dataset, seqs)))


def finish(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    tx.run(jobs.update().where(_these(dataset, seqs)).values(status=_DONE, due=None, lease=None, error=None))


def postpone(tx: Transaction, dataset: DatasetRow, until: datetime) -> None:
    """Delay a dataset's pending jobs so that none is due before `until`."""
    sooner = _job.dataset_id == dataset.id, _job.status == "pending", _job.due < micros(until)
    tx.run(jobs.update().where(*sooner).values(due=micros(until)))


def park(tx: Transaction, dataset: DatasetRow, until: datetime | None, error: str) -> None:
    """Suspend a dataset's waiting jobs until `until`, or indefinitely if None, with `error` as the reason."""
    waiting = _job.dataset_id == dataset.id, _job.status.in_(["pending", "parked"])
    tx.run(jobs.update().where(*waiting).values(status="parked", due=until and micros(until), error=error))


def unpark(tx: Transaction) -> None:
    """Make every suspended ("parked") job in the store due now. `tx` must hold the store's exclusive lock."""
    tx.run(jobs.update().where(_job.status == "parked").values(status="pending", due=tx.now, error=None))


def seqs_with(tx: Transaction, caller: Caller, dataset: DatasetRow, statuses: Collection[JobStatus]) -> list[int]:
    """Return the numbers of the caller's visible records whose jobs have one of `statuses`."""
    return tx.column(_visible(tx, caller, _job.seq).where(_job.dataset_id == dataset.id, _job.status.in_(statuses)))


def status_of(tx: Transaction, dataset: DatasetRow, seq: int) -> JobStatus | None:
    return next(iter(tx.column(select(_job.status).where(_these(dataset, [seq]), _job.status != _DONE))), None)


def list_jobs(
    tx: Transaction, caller: Caller, dataset: DatasetRow | None, status: JobStatus | None, most: int
) -> list[Job]:
    """Return up to `most` unfinished jobs that the caller can see, optionally of one dataset or status."""
    place = datasets.alias("place")
    columns = _record.id, place.c.name, place.c.owner, _job.status, _job.attempts, _job.due, _job.error
    query = _visible(tx, caller, *columns).join(place, place.c.id == _job.dataset_id)
    query = query.where(_job.dataset_id == dataset.id) if dataset else query
    query = query.where(_job.status == status) if status else query
    rows = tx.rows(query.order_by(_job.dataset_id, _job.seq).limit(most))
    return [
        Job(id, name, owner, state, attempts, None if due is None else from_micros(due), error)
        for id, name, owner, state, attempts, due, error in rows
    ]


def count_by_status(tx: Transaction, caller: Caller) -> dict[str, int]:
    """Count the unfinished jobs that the caller can see, by status."""
    return dict(tx.rows(_visible(tx, caller, _job.status, func.count()).group_by(_job.status)))


def spending_limit(tx: Transaction) -> LLMLimit:
    stored = backend.get_setting(tx, "llm_limit")
    return LLMLimit(**stored) if stored else DEFAULT_LIMIT


def set_spending_limit(tx: Transaction, limit: LLMLimit) -> None:
    backend.put_setting(tx, "llm_limit", asdict(limit))


def spending_renewal(tx: Transaction) -> datetime | None:
    """Return when the daily or monthly LLM spending limit next resets, or None if the limit is for all time."""
    today = tx.time.replace(hour=0, minute=0, second=0, microsecond=0)
    next_month = (today.replace(day=1) + timedelta(days=32)).replace(day=1)
    return {"day": today + timedelta(days=1), "month": next_month, "total": None}[spending_limit(tx).per]


def add_spending(tx: Transaction, when: datetime, *, calls: int, tokens: int) -> dict[Period, tuple[int, int]]:
    """Add LLM usage at the time `when`. Return the (calls, tokens) used on that day, in that month and in total."""
    # The total comes first, so that the lock on its row serialises all spenders.
    periods: dict[Period, str] = {"total": "total", "month": f"{when:%Y-%m}", "day": f"{when:%Y-%m-%d}"}
    c, spent = spending.c, {}
    for per, period in periods.items():
        insert = tx.dialect.upsert(spending).values(period=period, calls=calls, tokens=tokens)
        more = {"calls": c.calls + calls, "tokens": c.tokens + tokens}
        tx.run(insert.on_conflict_do_update(index_elements=["period"], set_=more))
        spent[per] = _spent_in(tx, period)  # SQLite before 3.35 has no RETURNING.
    return spent


def total_spending(tx: Transaction) -> tuple[int, int]:
    return _spent_in(tx, "total")


def _spent_in(tx: Transaction, period: str) -> tuple[int, int]:
    found = tx.rows(select(spending.c.calls, spending.c.tokens).where(spending.c.period == period))
    return (found[0].calls, found[0].tokens) if found else (0, 0)
