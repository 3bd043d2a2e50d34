"""Which writes leave a job for an LLM."""

from collections.abc import Sequence
from datetime import timedelta

from reverie.records import CONSOLIDATED, Saved
from reverie.requests import Note
from reverie.store import jobs
from reverie.store.backend import DatasetRow, Transaction
from reverie.writing.drafts import Draft

#: A worker renews its lease while it lives, so this is how long a dead one holds its jobs up.
LEASE = timedelta(seconds=60)


def queue(tx: Transaction, dataset: DatasetRow, written: Sequence[tuple[Note, Draft, Saved]]) -> None:
    """A caller who waits runs the job, so no worker finds it due unless that caller dies."""
    if dataset.is_session:
        return
    new = [
        (saved.id, note.wait)
        for note, draft, saved in written
        if saved.id == draft.record.id and draft.record.kind in CONSOLIDATED and not draft.record.key
    ]
    jobs.add(tx, dataset, [id for id, waits in new if not waits], tx.time)
    jobs.add(tx, dataset, [id for id, waits in new if waits], tx.time + LEASE)
