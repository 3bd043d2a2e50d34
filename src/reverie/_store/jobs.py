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

_J, _R = jobs.c, records.c
_OWN_RECORD = and_(_R.dataset_id == _J.dataset_id, _R.seq == _J.seq)
_WRITTEN_SCOPE = func.coalesce(_R.given_scope, _R.scope)


class Waiting(NamedTuple):
    """A job that is ready to run. The fields are columns of `schema.jobs`."""

    seq: int
    attempts: int
    batch: int


def enqueue(tx: Transaction, dataset: DatasetRow, ids: Collection[str], due: datetime) -> None:
    """Queue a job, due at `due`, for each of the records `ids` that is current."""
    if ids:
        values = literal("pending"), literal(micros(due), _J.due.type), literal(BATCH, _J.batch.type)
        new = select(_R.dataset_id, _R.seq, *values)
        new = new.where(_R.dataset_id == dataset.id, tx.dialect.one_of(_R.id, "ids"), STATUS["current"])
        insert = jobs.insert().from_select(["dataset_id", "seq", "status", "due", "batch"], new)
        tx.run(insert, ids=list(ids), now=tx.now)


def unread_ids(tx: Transaction, caller: Caller, dataset: DatasetRow) -> list[str]:
    """Return the ids of current records that have no job and no extracted relations. Loaded records lack jobs."""
    other = records.alias("other").c
    relations = select(other.seq).where(
        links.c.dataset_id == _R.dataset_id,
        links.c.target == _R.seq,
        links.c.relation == "derives",
        other.dataset_id == links.c.dataset_id,
        other.seq == links.c.source,
        other.derived,
        other.key_id.is_not(None),
    )
    query = select(_R.id).where(
        _R.dataset_id == dataset.id,
        Selection.of(caller, status="current").test(tx.dialect),
        ~_R.derived,
        _R.kind != "trace",
        or_(_R.key.is_(None), ~_R.key.startswith(STATED)),
        ~select(_J.seq).where(_OWN_RECORD).exists(),
        ~relations.exists(),
    )
    return tx.column(query)


def mark_unread(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Delete the finished jobs of `seqs`, so that the records can be queued again."""
    read = _J.dataset_id == dataset.id, _J.status == _DONE, tx.dialect.one_of(_J.seq, "seqs")
    tx.run(jobs.delete().where(*read), seqs=list(seqs))


def _visible(tx: Transaction, caller: Caller, *columns: Any) -> Select[Any]:
    """Build a query for `columns` of the unfinished jobs whose records the caller can read."""
    among = select(datasets.c.id).where(access.readable(tx, caller))
    query = select(*columns).select_from(jobs.join(records, _OWN_RECORD))
    return query.where(_J.dataset_id.in_(among), _J.status != _DONE, Selection.of(caller).test(tx.dialect))


def _runnable(tx: Transaction, caller: Caller, *columns: Any) -> Select[Any]:
    """Build a query like `_visible`, limited to datasets that the caller can write to."""
    query = _visible(tx, caller, *columns)
    if caller.is_admin:
        return query
    writable = or_(datasets.c.owner == caller.user, principals.shared_with(caller.user, "write"))
    return query.where(_J.dataset_id.in_(select(datasets.c.id).where(writable)))


def due_dataset(tx: Transaction, caller: Caller, after: int) -> int | None:
    """Return the id of the next dataset past `after` that has a due job. It wraps around, so datasets take turns."""
    query = _runnable(tx, caller, _J.dataset_id).where(_J.due <= tx.now).order_by(_J.dataset_id).limit(1)
    return next(iter(tx.column(query.where(_J.dataset_id > after)) or tx.column(query)), None)


def next_due(tx: Transaction, caller: Caller) -> datetime | None:
    """Return the earliest due time among the jobs that the caller can run, or None."""
    [due] = tx.column(_runnable(tx, caller, func.min(_J.due)))
    return None if due is None else from_micros(due)


def count_due(tx: Transaction, caller: Caller) -> int:
    return int(tx.column(_runnable(tx, caller, func.count()).where(_J.due <= tx.now))[0])


def next_batch(tx: Transaction, caller: Caller, dataset: DatasetRow, seqs: Collection[int] | None) -> list[Waiting]:
    """Return the first due job and those that can share its LLM call. Jobs named in `seqs` need only be pending."""
    ready = _J.due <= tx.now if seqs is None else and_(_J.seq.in_(seqs), _J.status == "pending")
    query = _runnable(tx, caller, _J.seq, _J.attempts, _J.batch, _WRITTEN_SCOPE.label("scope"), _R.private_to)
    query = query.where(_J.dataset_id == dataset.id, ready).order_by(_J.seq)
    for first in tx.rows(query.limit(1)):
        peers = query.where(first.scope == _WRITTEN_SCOPE, _R.private_to == first.private_to, _J.batch == first.batch)
        return [Waiting(*row[:3]) for row in tx.rows(peers.limit(first.batch))]
    return []


def _these(dataset: DatasetRow, seqs: Collection[int]) -> Clause:
    return and_(_J.dataset_id == dataset.id, _J.seq.in_(seqs))


def still_leased(tx: Transaction, dataset: DatasetRow, seqs: Collection[int], lease: str) -> set[int]:
    """Return the `seqs` whose jobs still have `lease`: not erased, cancelled or taken over by another worker."""
    return set(tx.column(select(_J.seq).where(_these(dataset, seqs), _J.lease == lease)))


def set_status(
    tx: Transaction, dataset: DatasetRow, seqs: Collection[int], status: JobStatus, due: datetime | None, **more: object
) -> None:
    """Set the status, due time and `more` columns of jobs. The lease is cleared unless `more` gives one."""
    values = {"status": status, "due": due and micros(due), "lease": None, **more}
    tx.run(jobs.update().where(_these(dataset, seqs)).values(values))


def remove(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    tx.run(jobs.delete().where(_these(dataset, seqs)))


def finish(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    tx.run(jobs.update().where(_these(dataset, seqs)).values(status=_DONE, due=None, lease=None, error=None))


def postpone(tx: Transaction, dataset: DatasetRow, until: datetime) -> None:
    """Delay a dataset's pending jobs so that none is due before `until`."""
    sooner = _J.dataset_id == dataset.id, _J.status == "pending", _J.due < micros(until)
    tx.run(jobs.update().where(*sooner).values(due=micros(until)))


def park(tx: Transaction, dataset: DatasetRow, until: datetime | None, error: str) -> None:
    """Suspend a dataset's waiting jobs until `until`, or indefinitely if None, with `error` as the reason."""
    waiting = _J.dataset_id == dataset.id, _J.status.in_(["pending", "parked"])
    tx.run(jobs.update().where(*waiting).values(status="parked", due=until and micros(until), error=error))


def unpark(tx: Transaction) -> None:
    """Make every parked job in the store due now. The transaction must be exclusive."""
    tx.run(jobs.update().where(_J.status == "parked").values(status="pending", due=tx.now, error=None))


def seqs_with(tx: Transaction, caller: Caller, dataset: DatasetRow, statuses: Collection[JobStatus]) -> list[int]:
    """Return the numbers of the caller's visible records whose jobs have one of `statuses`."""
    return tx.column(_visible(tx, caller, _J.seq).where(_J.dataset_id == dataset.id, _J.status.in_(statuses)))


def status_of(tx: Transaction, dataset: DatasetRow, seq: int) -> JobStatus | None:
    return next(iter(tx.column(select(_J.status).where(_these(dataset, [seq]), _J.status != _DONE))), None)


def list_jobs(
    tx: Transaction, caller: Caller, dataset: DatasetRow | None, status: JobStatus | None, most: int
) -> list[Job]:
    """Return up to `most` unfinished jobs that the caller can see, optionally of one dataset or status."""
    place = datasets.alias("place")
    columns = _R.id, place.c.name, place.c.owner, _J.status, _J.attempts, _J.due, _J.error
    query = _visible(tx, caller, *columns).join(place, place.c.id == _J.dataset_id)
    query = query.where(_J.dataset_id == dataset.id) if dataset else query
    query = query.where(_J.status == status) if status else query
    return [
        Job(id, name, owner, state, attempts, None if due is None else from_micros(due), error)
        for id, name, owner, state, attempts, due, error in tx.rows(query.order_by(_J.dataset_id, _J.seq).limit(most))
    ]


def count_by_status(tx: Transaction, caller: Caller) -> dict[str, int]:
    """Count the unfinished jobs that the caller can see, by status."""
    return dict(tx.rows(_visible(tx, caller, _J.status, func.count()).group_by(_J.status)))


def spending_limit(tx: Transaction) -> LLMLimit:
    stored = backend.get_setting(tx, "llm_limit")
    return LLMLimit(**stored) if stored else DEFAULT_LIMIT


def set_spending_limit(tx: Transaction, limit: LLMLimit) -> None:
    backend.put_setting(tx, "llm_limit", asdict(limit))


def spending_renewal(tx: Transaction) -> datetime | None:
    """Return when the spending limit's next period starts, or None for a limit on the total."""
    today = tx.time.replace(hour=0, minute=0, second=0, microsecond=0)
    next_month = (today.replace(day=1) + timedelta(days=32)).replace(day=1)
    return {"day": today + timedelta(days=1), "month": next_month, "total": None}[spending_limit(tx).per]


def add_spending(tx: Transaction, when: datetime, *, calls: int, tokens: int) -> dict[Period, tuple[int, int]]:
    """Add to the usage at `when`, and return the calls and tokens so far for the total, the month and the day."""
    # The total comes first, so that the lock on its row serialises all spenders.
    periods: dict[Period, str] = {"total": "total", "month": f"{when:%Y-%m}", "day": f"{when:%Y-%m-%d}"}
    c, spent = spending.c, {}
    for per, period in periods.items():
        insert = tx.dialect.upsert(spending).values(period=period, calls=calls, tokens=tokens)
        more = {"calls": c.calls + calls, "tokens": c.tokens + tokens}
        upsert = insert.on_conflict_do_update(index_elements=["period"], set_=more)
        spent[per] = tuple(tx.run(upsert.returning(c.calls, c.tokens)).one())
    return spent


def total_spending(tx: Transaction) -> tuple[int, int]:
    """Return the calls and tokens that the store has ever used."""
    found = tx.rows(select(spending.c.calls, spending.c.tokens).where(spending.c.period == "total"))
    return (found[0].calls, found[0].tokens) if found else (0, 0)
