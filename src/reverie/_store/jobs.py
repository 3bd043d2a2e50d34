"""The rows of `jobs`. They change only under their dataset's lock, so two workers never take the same one.

The calls and tokens that the whole store has spent on LLMs, and its limit.
"""

from collections.abc import Collection
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Select, and_, func, literal, or_, select

from reverie._protocol.base import Caller
from reverie._protocol.graph_edits import STATED
from reverie._store import access, backend, principals
from reverie._store.backend import DatasetRow, Test, Transaction, instant, micros
from reverie._store.schema import datasets, jobs, links, records, spending
from reverie._store.selection import STATUS, Selection
from reverie._types.llm_limit import DEFAULT_LIMIT, LLMLimit, Period
from reverie._types.records import Job, JobStatus

#: The most records in one call. Past this, a reply is slow enough to risk the timeout.
BATCH = 16
#: The row of a record that a model has read stays, unseen and never due, so that no record is paid for twice.
_DONE = "done"

_J, _R = jobs.c, records.c
_OWN_RECORD = and_(_R.dataset_id == _J.dataset_id, _R.seq == _J.seq)
_HOME = func.coalesce(_R.given_scope, _R.scope)


class Waiting(NamedTuple):
    seq: int
    attempts: int
    batch: int


def add(tx: Transaction, dataset: DatasetRow, ids: Collection[str], due: datetime) -> None:
    """Give each of these records that is current a job."""
    if ids:
        values = [literal(value, column.type) for value, column in ((micros(due), _J.due), (BATCH, _J.batch))]
        new = select(_R.dataset_id, _R.seq, literal("pending"), *values)
        new = new.where(_R.dataset_id == dataset.id, tx.dialect.one_of(_R.id, "ids"), STATUS["current"])
        tx.run(
            jobs.insert().from_select(["dataset_id", "seq", "status", "due", "batch"], new), ids=list(ids), now=tx.now
        )


def unread(tx: Transaction, caller: Caller, dataset: DatasetRow) -> list[str]:
    """The ids of the current texts that no model has read or is about to. An export has relations, but no jobs."""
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
    """Let a model read these records again."""
    read = _J.dataset_id == dataset.id, _J.status == _DONE, tx.dialect.one_of(_J.seq, "seqs")
    tx.run(jobs.delete().where(*read), seqs=list(seqs))


def _visible(tx: Transaction, caller: Caller, *columns: Any) -> Select[Any]:
    """A job is seen by whoever can see its record."""
    among = select(datasets.c.id).where(access.readable(tx, caller))
    query = select(*columns).select_from(jobs.join(records, _OWN_RECORD))
    return query.where(_J.dataset_id.in_(among), _J.status != _DONE, Selection.of(caller).test(tx.dialect))


def _runnable(tx: Transaction, caller: Caller, *columns: Any) -> Select[Any]:
    query = _visible(tx, caller, *columns)
    if caller.is_admin:
        return query
    writable = or_(datasets.c.owner == caller.user, principals.shared_with(caller.user, "write"))
    return query.where(_J.dataset_id.in_(select(datasets.c.id).where(writable)))


def due_dataset(tx: Transaction, caller: Caller, after: int) -> int | None:
    """A dataset with a job that is due. They take turns, so that a long queue in one holds up no other."""
    query = _runnable(tx, caller, _J.dataset_id).where(_J.due <= tx.now).order_by(_J.dataset_id).limit(1)
    return next(iter(tx.column(query.where(_J.dataset_id > after)) or tx.column(query)), None)


def next_due(tx: Transaction, caller: Caller) -> datetime | None:
    [due] = tx.column(_runnable(tx, caller, func.min(_J.due)))
    return None if due is None else instant(due)


def count_due(tx: Transaction, caller: Caller) -> int:
    return int(tx.column(_runnable(tx, caller, func.count()).where(_J.due <= tx.now))[0])


def batch(tx: Transaction, caller: Caller, dataset: DatasetRow, seqs: Collection[int] | None) -> list[Waiting]:
    """The first job that is due, with those that may share its call. Jobs named by `seqs` need only be pending."""
    ready = _J.due <= tx.now if seqs is None else and_(_J.seq.in_(seqs), _J.status == "pending")
    query = _runnable(tx, caller, _J.seq, _J.attempts, _J.batch, _HOME.label("home"), _R.private_to)
    query = query.where(_J.dataset_id == dataset.id, ready).order_by(_J.seq)
    for first in tx.rows(query.limit(1)):
        peers = query.where(first.home == _HOME, _R.private_to == first.private_to, _J.batch == first.batch)
        return [Waiting(*row[:3]) for row in tx.rows(peers.limit(first.batch))]
    return []


def _these(dataset: DatasetRow, seqs: Collection[int]) -> Test:
    return and_(_J.dataset_id == dataset.id, _J.seq.in_(seqs))


def leased(tx: Transaction, dataset: DatasetRow, seqs: Collection[int], lease: str) -> set[int]:
    """Those that have been neither erased, cancelled nor taken over."""
    return set(tx.column(select(_J.seq).where(_these(dataset, seqs), _J.lease == lease)))


def change(
    tx: Transaction, dataset: DatasetRow, seqs: Collection[int], status: JobStatus, due: datetime | None, **more: object
) -> None:
    values = {"status": status, "due": due and micros(due), "lease": None, **more}
    tx.run(jobs.update().where(_these(dataset, seqs)).values(values))


def remove(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    tx.run(jobs.delete().where(_these(dataset, seqs)))


def finish(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    tx.run(jobs.update().where(_these(dataset, seqs)).values(status=_DONE, due=None, lease=None, error=None))


def postpone(tx: Transaction, dataset: DatasetRow, until: datetime) -> None:
    sooner = _J.dataset_id == dataset.id, _J.status == "pending", _J.due < micros(until)
    tx.run(jobs.update().where(*sooner).values(due=micros(until)))


def park(tx: Transaction, dataset: DatasetRow, until: datetime | None, error: str) -> None:
    waiting = _J.dataset_id == dataset.id, _J.status.in_(["pending", "parked"])
    tx.run(jobs.update().where(*waiting).values(status="parked", due=until and micros(until), error=error))


def unpark(tx: Transaction) -> None:
    """For a transaction that has the store to itself."""
    tx.run(jobs.update().where(_J.status == "parked").values(status="pending", due=tx.now, error=None))


def seqs_with(tx: Transaction, caller: Caller, dataset: DatasetRow, statuses: Collection[JobStatus]) -> list[int]:
    return tx.column(_visible(tx, caller, _J.seq).where(_J.dataset_id == dataset.id, _J.status.in_(statuses)))


def status_of(tx: Transaction, dataset: DatasetRow, seq: int) -> JobStatus | None:
    return next(iter(tx.column(select(_J.status).where(_these(dataset, [seq]), _J.status != _DONE))), None)


def listed(
    tx: Transaction, caller: Caller, dataset: DatasetRow | None, status: JobStatus | None, most: int
) -> list[Job]:
    place = datasets.alias("place")
    columns = _R.id, place.c.name, place.c.owner, _J.status, _J.attempts, _J.due, _J.error
    query = _visible(tx, caller, *columns).join(place, place.c.id == _J.dataset_id)
    query = query.where(_J.dataset_id == dataset.id) if dataset else query
    query = query.where(_J.status == status) if status else query
    return [
        Job(id, name, owner, own, attempts, None if due is None else instant(due), error)
        for id, name, owner, own, attempts, due, error in tx.rows(query.order_by(_J.dataset_id, _J.seq).limit(most))
    ]


def counts(tx: Transaction, caller: Caller) -> dict[str, int]:
    return {row[0]: row[1] for row in tx.rows(_visible(tx, caller, _J.status, func.count()).group_by(_J.status))}


def spending_limit(tx: Transaction) -> LLMLimit:
    stored = backend.get_setting(tx, "llm_limit")
    return LLMLimit(**stored) if stored else DEFAULT_LIMIT


def set_spending_limit(tx: Transaction, limit: LLMLimit) -> None:
    backend.put_setting(tx, "llm_limit", asdict(limit))


def spending_renewal(tx: Transaction) -> datetime | None:
    """When the limit's next period starts."""
    today = tx.time.replace(hour=0, minute=0, second=0, microsecond=0)
    next_month = (today.replace(day=1) + timedelta(days=32)).replace(day=1)
    return {"day": today + timedelta(days=1), "month": next_month, "total": None}[spending_limit(tx).per]


def add_spending(tx: Transaction, when: datetime, *, calls: int, tokens: int) -> dict[Period, tuple[int, int]]:
    """Count these, and return each period's calls and tokens. The total's row comes first, and orders all spenders."""
    periods: dict[Period, str] = {"total": "total", "month": f"{when:%Y-%m}", "day": f"{when:%Y-%m-%d}"}
    c, spent = spending.c, {}
    for per, period in periods.items():
        insert = tx.dialect.upsert(spending).values(period=period, calls=calls, tokens=tokens)
        more = {"calls": c.calls + calls, "tokens": c.tokens + tokens}
        tx.run(insert.on_conflict_do_update(index_elements=["period"], set_=more))
        spent[per] = _spent(tx, period)
    return spent


def total_spending(tx: Transaction) -> tuple[int, int]:
    return _spent(tx, "total")


def _spent(tx: Transaction, period: str) -> tuple[int, int]:
    found = tx.rows(select(spending.c.calls, spending.c.tokens).where(spending.c.period == period))
    return (found[0].calls, found[0].tokens) if found else (0, 0)
