"""Runs that have lost the record of something they did. They are stopped, since a resume would do it again.

The sessions in which runs keep their notes. They are in no dataset, so they must be erased by name.
"""

import hashlib
from datetime import timedelta

from reverie._store import datasets, journals, sessions
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.journals import Journal
from reverie._types.validation import json_text


def session_name(dataset: DatasetRow, run: Journal) -> str:
    """It is the same after a move to another store, and differs for a copy in another dataset."""
    place = json_text([dataset.owner, dataset.name, run.name, run.created_at])
    return f"run-{hashlib.blake2b(place.encode(), digest_size=16).hexdigest()}"


def session_names(tx: Transaction, dataset: DatasetRow) -> set[str]:
    """The session of each run in a dataset."""
    return {session_name(dataset, run) for run in journals.matching(tx, dataset, s.journals.c.kind == "run")}


def lock_sessions(tx: Transaction, name: str) -> list[DatasetRow]:
    """Each user who has observed something in a run has a session of its name."""
    found = datasets.matching(tx, (s.datasets.c.name == name) & s.datasets.c.is_session)
    return [held for session in found if (held := tx.lock(session))]


def let_sessions_lapse(tx: Transaction, name: str, idle: timedelta | None) -> None:
    """Replace the long lifetime that a run's notes have while it is unfinished with `idle`, or with the default."""
    for session in lock_sessions(tx, name):
        if not session.idle_is_own:
            session.idle = None if idle is None else sessions.micros(idle)
        sessions.restart_lifetime(tx, session)
        tx.save_dataset(session)


#: A run can do without these entries. A person whose reply is gone is simply asked again.
_DISPENSABLE = ("enter", "left", "briefing", "reply", "refused", "settled", "cancel")
_j, _e = s.journals.c, s.entries.c


def depends_on(tx: Transaction, run: Journal, user: str) -> bool:
    return bool(journals.read_entries(tx, run, (_e.author == user) & _e.kind.not_in(_DISPENSABLE), limit=1))


def is_over(tx: Transaction, run: Journal) -> bool:
    is_ended = run.status in ("succeeded", "stopped", "cancelled")
    return is_ended or bool(journals.read_entries(tx, run, _e.kind.in_(("finish", "stop")), limit=1))


def stop(tx: Transaction, dataset: DatasetRow, id: str, idle: timedelta | None) -> None:
    """Stop a run of a locked dataset and its children, unless it is over. Their notes start to age."""
    run = journals.named(tx, dataset, "run", id)
    if run is None or is_over(tx, run):
        return
    reason = "part of what it did was forgotten, and a resume would do that again"
    journals.append_entry(tx, run, "stop", "", run.author, {"status": "stopped", "reason": reason, "broken": True})
    run.status = "stopped"
    journals.save(tx, run)
    let_sessions_lapse(tx, session_name(dataset, run), idle)
    for child in journals.matching(tx, dataset, (_j.kind == "run") & (_j.parent == run.name)):
        stop(tx, dataset, child.name, idle)
