"""Which writes leave a job for an LLM."""

from collections.abc import Sequence
from datetime import timedelta

from reverie._protocol.graph_edits import STATED
from reverie._protocol.write import Note
from reverie._store import graph_types, jobs
from reverie._store.backend import DatasetRow, Transaction
from reverie._types.records import CONSOLIDATED, Record, Saved
from reverie._write.consolidate import is_statement
from reverie._write.drafts import Draft

#: A worker renews its lease while it lives, so this is how long a dead one holds its jobs up.
LEASE = timedelta(seconds=60)


def is_reviewed(record: Record) -> bool:
    """Of any other record, a model reads only the relations."""
    return record.kind in CONSOLIDATED and not record.key


def _needs_review(record: Record, saved: Saved) -> bool:
    is_settled = is_statement(record) and not (record.inferred or record.given_scope or saved.related)
    return is_reviewed(record) and not is_settled


def _feeds_graph(record: Record) -> bool:
    """A keyed fact is often rewritten many times, so it waits for `graph.build`, like the other kinds."""
    return (is_reviewed(record) or record.kind in ("message", "passage")) and STATED not in record.metadata


def queue(tx: Transaction, dataset: DatasetRow, written: Sequence[tuple[Note, Draft, Saved]]) -> None:
    """A caller who waits runs the job, so no worker finds it due unless that caller dies."""
    if dataset.is_session:
        return
    automatic = graph_types.get(tx, dataset).automatic
    new = [
        (saved.id, note.wait)
        for note, draft, saved in written
        if saved.id == draft.record.id
        and (_needs_review(draft.record, saved) or (automatic and _feeds_graph(draft.record)))
    ]
    jobs.add(tx, dataset, [id for id, waits in new if not waits], tx.time)
    jobs.add(tx, dataset, [id for id, waits in new if waits], tx.time + LEASE)
