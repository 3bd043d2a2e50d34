"""The sessions in which runs keep their notes. They are in no dataset, so they must be erased by name."""

import hashlib
from collections.abc import Iterable
from datetime import timedelta

from reverie._store import datasets, journals, lifetimes
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.erase import drop
from reverie._store.journals import Journal


def name_of(dataset: DatasetRow, run: Journal) -> str:
    """It is the same after a move to another store, and differs for a copy in another dataset."""
    place = s.to_json([dataset.owner, dataset.name, run.name, run.created_at])
    return f"run-{hashlib.blake2b(place.encode(), digest_size=16).hexdigest()}"


def names(tx: Transaction, dataset: DatasetRow) -> set[str]:
    """The session of each run in a dataset."""
    return {name_of(dataset, run) for run in journals.matching(tx, dataset, s.journals.c.kind == "run")}


def _locked(tx: Transaction, name: str) -> list[DatasetRow]:
    """Each user who has observed something in a run has a session of its name."""
    found = datasets.matching(tx, (s.datasets.c.name == name) & s.datasets.c.is_session)
    return [held for session in found if (held := datasets.lock(tx, session))]


def let_lapse(tx: Transaction, name: str, idle: timedelta | None) -> None:
    """Replace the long lifetime that a run's notes have while it is unfinished with `idle`, or with the default."""
    for session in _locked(tx, name):
        if not session.idle_is_own:
            session.idle = None if idle is None else lifetimes.micros(idle)
        lifetimes.restart(tx, session)
        datasets.save(tx, session)


def erase(tx: Transaction, names: Iterable[str]) -> None:
    for name in sorted(names):
        for session in _locked(tx, name):
            drop(tx, session)
