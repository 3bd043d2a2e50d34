"""The sessions in which runs keep their notes. They are in no dataset, so they must be erased by name."""

import json
from collections.abc import Iterable

from sqlalchemy import select

from reverie.ledger import session_of
from reverie.store import datasets, erasure
from reverie.store import schema as s
from reverie.store.backend import DatasetRow, Transaction
from reverie.store.journal_sets import OWN_JOURNAL, OWN_PAYLOAD


def names(tx: Transaction, dataset: DatasetRow) -> set[str]:
    """The session of each run in a dataset."""
    starts = select(s.payloads.c.text).select_from(
        s.journals.join(s.entries, OWN_JOURNAL).join(s.payloads, OWN_PAYLOAD)
    )
    own = s.journals.c.dataset_id == dataset.id, s.journals.c.kind == "run", s.entries.c.kind == "start"
    return {session_of(json.loads(text)) for text in tx.column(starts.where(*own))}


def locked(tx: Transaction, name: str) -> list[DatasetRow]:
    """Each user who has observed something in a run has a session of its name."""
    found = datasets.matching(tx, (s.datasets.c.name == name) & s.datasets.c.is_session)
    return [held for session in found if (held := datasets.lock(tx, session))]


def erase(tx: Transaction, names: Iterable[str]) -> None:
    for name in sorted(names):
        for session in locked(tx, name):
            erasure.drop(tx, session)
