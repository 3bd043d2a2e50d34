"""The rows of `datasets`: finding, creating and locking them.

Each dataset's write policy, and which session notes it has been given.
"""

import json
from collections.abc import Collection, Iterable
from datetime import timedelta

from sqlalchemy import bindparam, func, select

from reverie._protocol.write import Policy
from reverie._store.backend import DatasetRow, Prepared, Test, Transaction
from reverie._store.records import Stored
from reverie._store.schema import datasets, policies, promotions, records, to_json

_NAMED = Prepared(
    select(datasets).where(
        datasets.c.owner == bindparam("owner"),
        datasets.c.is_session == bindparam("is_session"),
        datasets.c.name == bindparam("name"),
    )
)
_LOCK = select(datasets).where(datasets.c.id == bindparam("id")).with_for_update()
_SAVE = datasets.update().where(datasets.c.id == bindparam("dataset"))
_LIFETIME = ("idle_until", "idle", "idle_is_own")
COUNTERS = ("records", "length", "private_records", "private_length", "unembedded", "vectors")
_CHANGING = (*_LIFETIME, *COUNTERS, "last_seq", "last_vector")


def named(tx: Transaction, owner: str, name: str, *, is_session: bool = False) -> DatasetRow | None:
    rows = tx.rows(_NAMED, owner=owner, name=name, is_session=is_session)
    return DatasetRow(*rows[0]) if rows else None


def matching(tx: Transaction, test: Test, limit: int | None = None) -> list[DatasetRow]:
    return [DatasetRow(*row) for row in tx.rows(select(datasets).where(test).order_by(datasets.c.id).limit(limit))]


def in_lock_order(found: Iterable[DatasetRow]) -> list[DatasetRow]:
    """Sort datasets into the one order that writers lock them in, so that no two wait for each other."""
    return sorted(found, key=lambda one: (one.owner, one.name, one.is_session))


def lock(tx: Transaction, dataset: DatasetRow) -> DatasetRow | None:
    """Wait for the dataset's other writers, and return it as they left it. None if one of them removed it.

    One writer at a time in a dataset is what keeps its counters exact and gives each key one current value.
    """
    rows = tx.rows(_LOCK, id=dataset.id)
    tx.now = tx.clock()
    tx.locked[dataset.id] = dataset.is_session
    return DatasetRow(*rows[0]) if rows else None


def lock_or_create(tx: Transaction, owner: str, name: str, *, is_session: bool = False) -> DatasetRow:
    while True:
        if (found := named(tx, owner, name, is_session=is_session)) and (locked := lock(tx, found)):
            return locked
        insert = tx.dialect.upsert(datasets).values(owner=owner, name=name, is_session=is_session, created_at=tx.now)
        tx.run(insert.on_conflict_do_nothing())


def save(tx: Transaction, dataset: DatasetRow) -> None:
    """Write back the counters of a locked dataset."""
    tx.run(_SAVE, dataset=dataset.id, **{name: getattr(dataset, name) for name in _CHANGING})


def count_private(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Add records of a locked dataset that have just become private to its counters, and save them."""
    these = records.c.dataset_id == dataset.id, tx.dialect.one_of(records.c.seq, "seqs")
    dataset.private_records += len(seqs)
    dataset.private_length += tx.column(select(func.sum(records.c.length)).where(*these), seqs=list(seqs))[0] or 0
    save(tx, dataset)


_GET = select(policies.c.require_verified, policies.c.retention, policies.c.redact).where(
    policies.c.dataset_id == bindparam("dataset")
)


def get_policy(tx: Transaction, dataset: DatasetRow | None) -> Policy:
    for require_verified, retention, redact in tx.rows(_GET, dataset=dataset.id) if dataset else ():
        return Policy(
            require_verified, {kind: timedelta(seconds=s) for kind, s in json.loads(retention).items()}, redact
        )
    return Policy()


def put_policy(tx: Transaction, dataset: DatasetRow, policy: Policy) -> None:
    retention = to_json({kind: span.total_seconds() for kind, span in policy.retention.items()})
    tx.run(policies.delete().where(policies.c.dataset_id == dataset.id))
    tx.insert(policies, [(dataset.id, policy.require_verified, retention, policy.redact)])


def promoted(tx: Transaction, session: DatasetRow, target: DatasetRow) -> set[tuple[int, bool]]:
    """The session's notes that were copied to the target, and whether each was verified at the time."""
    c = promotions.c
    return {
        tuple(row)
        for row in tx.rows(select(c.seq, c.verified).where(c.dataset_id == session.id, c.target == target.id))
    }


def note_promoted(tx: Transaction, notes: Iterable[tuple[Stored, int | None]], target: DatasetRow) -> None:
    """Note that these were promoted, each with the `seq` of its copy, if one was made."""
    tx.insert(promotions, [(note.dataset.id, target.id, note.seq, note.record.verified, copy) for note, copy in notes])
