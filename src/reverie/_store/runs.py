"""What an erasure must do to runs: find the sessions that hold their notes, and stop runs that cannot safely resume."""

import hashlib
from datetime import timedelta

from reverie._store import datasets, journals, sessions
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.journals import Journal
from reverie._types.validation import json_text

#: The kinds of entry that a run can resume without. A person whose reply is gone is simply asked again.
_NOT_NEEDED_TO_RESUME = ("enter", "left", "briefing", "reply", "refused", "settled", "cancel")
_journal, _entry = s.journals.c, s.entries.c


def session_name(dataset: DatasetRow, run: Journal) -> str:
    """Return the name of the session that holds a run's notes. It stays the same after an export and a load."""
    place = json_text([dataset.owner, dataset.name, run.name, run.created_at])
    return f"run-{hashlib.blake2b(place.encode(), digest_size=16).hexdigest()}"


def session_names(tx: Transaction, dataset: DatasetRow) -> set[str]:
    """Return the names of the sessions that hold the notes of a dataset's runs."""
    return {session_name(dataset, run) for run in journals.matching(tx, dataset, _journal.kind == "run")}


def lock_sessions(tx: Transaction, name: str) -> list[DatasetRow]:
    """Lock and return the sessions called `name`, which hold a run's notes. Each user who added a note has one."""
    found = datasets.matching(tx, (s.datasets.c.name == name) & s.datasets.c.is_session)
    return list(datasets.lock_each(tx, found))


def start_session_expiry(tx: Transaction, name: str, idle: timedelta | None) -> None:
    """Let a finished run's sessions expire after `idle` (None for the default), unless given an explicit timeout."""
    for session in lock_sessions(tx, name):
        if not session.idle_is_own:
            session.idle = None if idle is None else sessions.micros(idle)
        sessions.restart_lifetime(tx, session)
        tx.save_dataset(session)


def depends_on(tx: Transaction, run: Journal, user: str) -> bool:
    """Return whether `user` wrote any entry that the run needs in order to resume."""
    needed = (_entry.author == user) & _entry.kind.not_in(_NOT_NEEDED_TO_RESUME)
    return bool(journals.read_entries(tx, run, needed, limit=1))


def is_over(tx: Transaction, run: Journal) -> bool:
    """Return whether a run has ended and cannot resume, according to its status or its log entries."""
    is_ended = run.status in ("succeeded", "stopped", "cancelled")
    return is_ended or bool(journals.read_entries(tx, run, _entry.kind.in_(("finish", "stop")), limit=1))


def stop(tx: Transaction, dataset: DatasetRow, id: str, idle: timedelta | None) -> None:
    """Stop the run `id` of a locked dataset, and its children, because resuming would repeat work that was erased."""
    run = journals.find_journal(tx, dataset, "run", id)
    if run is None or is_over(tx, run):
        return
    reason = "part of what it did was forgotten, and a resume would do that again"
    journals.append_entry(tx, run, "stop", "", run.author, {"status": "stopped", "reason": reason, "broken": True})
    run.status = "stopped"
    journals.save(tx, run)
    start_session_expiry(tx, session_name(dataset, run), idle)
    for child in journals.matching(tx, dataset, (_journal.kind == "run") & (_journal.parent == run.name)):
        stop(tx, dataset, child.name, idle)
