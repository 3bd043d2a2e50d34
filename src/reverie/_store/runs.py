"""Runs that have lost the record of something they did. They are stopped, since a resume would do it again."""

from datetime import timedelta

from reverie._store import entries, journals, run_sessions
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.journals import Journal

#: A run can do without these entries. A person whose reply is gone is simply asked again.
_DISPENSABLE = ("enter", "left", "briefing", "reply", "refused", "settled", "cancel")
_j, _e = s.journals.c, s.entries.c


def depends_on(tx: Transaction, run: Journal, user: str) -> bool:
    return bool(entries.read(tx, run, (_e.author == user) & _e.kind.not_in(_DISPENSABLE), limit=1))


def is_over(tx: Transaction, run: Journal) -> bool:
    is_ended = run.status in ("succeeded", "stopped", "cancelled")
    return is_ended or bool(entries.read(tx, run, _e.kind.in_(("finish", "stop")), limit=1))


def stop(tx: Transaction, dataset: DatasetRow, id: str, idle: timedelta | None) -> None:
    """Stop a run of a locked dataset and its children, unless it is over. Their notes start to age."""
    run = journals.named(tx, dataset, "run", id)
    if run is None or is_over(tx, run):
        return
    reason = "part of what it did was forgotten, and a resume would do that again"
    entries.append(tx, run, "stop", "", run.author, {"status": "stopped", "reason": reason, "broken": True})
    run.status = "stopped"
    journals.save(tx, run)
    run_sessions.let_lapse(tx, run_sessions.name_of(dataset, run), idle)
    for child in journals.matching(tx, dataset, (_j.kind == "run") & (_j.parent == run.name)):
        stop(tx, dataset, child.name, idle)
