"""Each dataset's write policy, and which session notes it has been given."""

import json
from collections.abc import Iterable
from datetime import timedelta

from sqlalchemy import bindparam, select

from reverie._protocol.keeping import Policy
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import Stored
from reverie._store.schema import policies, promotions, to_json

_GET = select(policies.c.require_verified, policies.c.retention, policies.c.redact).where(
    policies.c.dataset_id == bindparam("dataset")
)


def get(tx: Transaction, dataset: DatasetRow | None) -> Policy:
    for require_verified, retention, redact in tx.rows(_GET, dataset=dataset.id) if dataset else ():
        return Policy(
            require_verified, {kind: timedelta(seconds=s) for kind, s in json.loads(retention).items()}, redact
        )
    return Policy()


def put(tx: Transaction, dataset: DatasetRow, policy: Policy) -> None:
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
