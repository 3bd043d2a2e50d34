"""Journals of every kind taken together: those in a scope or of a user, for listing, exporting and forgetting."""

from dataclasses import asdict
from datetime import timedelta
from itertools import accumulate

from sqlalchemy import and_, exists, func, or_, select, true

from reverie._store import erase, journals, removals, runs
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Test, Transaction
from reverie._store.journals import Entry, Journal
from reverie._types.validation import json_text

_j, _e = s.journals.c, s.entries.c
OWN_JOURNAL = (_j.dataset_id == _e.dataset_id) & (_j.journal == _e.journal)
OWN_PAYLOAD = (s.payloads.c.dataset_id == _e.dataset_id) & (s.payloads.c.serial == _e.payload)


def in_scope(scope: str) -> Test:
    # '0' follows '/', so this is a range on whole segments.
    return true() if scope == "/" else or_(_j.scope == scope, and_(_j.scope >= scope + "/", _j.scope < scope + "0"))


def written_by(user: str) -> Test:
    """The journals that a user started or added to."""
    return or_(_j.author == user, exists().where(OWN_JOURNAL, _e.author == user).correlate(s.journals))


def holds(test: Test) -> Test:
    """The condition on `datasets` for having such a journal."""
    return exists().where(_j.dataset_id == s.datasets.c.id, test)


def forget(tx: Transaction, dataset: DatasetRow, scope: str, user: str | None, session_idle: timedelta | None) -> None:
    """Erase a locked dataset's journals in a scope, or one user's part in them.

    Another's run loses only the user's entries. Another's thread goes whole, as each snapshot repeats the one before.
    """
    doomed, broken = [], []
    for journal in journals.matching(tx, dataset, in_scope(scope) & (written_by(user) if user else true())):
        if user in (None, journal.author) or journal.kind == "checkpoints":
            doomed.append(journal)
        else:
            if user and journal.kind == "run" and runs.depends_on(tx, journal, user):
                broken.append(journal.name)
            erase.mark(tx)
            removals.add_journal(tx, dataset.id, journal.kind, journal.name, journal.created_at)
            journals.remove_entries(tx, journal, _e.author == user)
    broken += [journal.parent for journal in doomed if journal.kind == "run" and journal.parent]
    while doomed:
        for journal in doomed:
            journals.erase(tx, journal)
        parents = {(journal.kind, journal.name) for journal in doomed}
        started = journals.matching(tx, dataset, _j.parent.is_not(None))
        doomed = [journal for journal in started if (journal.kind, journal.parent) in parents]
    for name in broken:
        runs.stop(tx, dataset, name, session_idle)


def page(tx: Transaction, journal: Journal, after: int, size: int, characters: int) -> tuple[list[Entry], int, bool]:
    """The next entries, stopping once they hold `characters`; how many they hold; and whether they are the last."""
    later = _e.dataset_id == journal.dataset_id, _e.journal == journal.journal, _e.position > after
    query = select(_e.position, func.length(s.payloads.c.text)).join(s.payloads, OWN_PAYLOAD).where(*later)
    sizes = tx.rows(query.order_by(_e.position).limit(size))
    starts = accumulate((row[1] for row in sizes), initial=0)
    taken = [row for row, start in zip(sizes, starts, strict=False) if start < characters]
    found = journals.read_entries(tx, journal, _e.position.between(after + 1, taken[-1][0])) if taken else []
    return found, sum(row[1] for row in taken), len(taken) == len(sizes) < size


def restore(tx: Transaction, journal: Journal, loaded: list[Entry]) -> None:
    """Save a journal and add entries to it, all with the times and positions that they have."""
    dataset = journal.dataset_id
    [last] = tx.column(
        select(func.coalesce(func.max(s.payloads.c.serial), 0)).where(s.payloads.c.dataset_id == dataset)
    )
    numbered = list(enumerate(loaded, last + 1))
    tx.insert(s.payloads, [(dataset, serial, json_text(entry.body)) for serial, entry in numbered])
    tx.insert(
        s.entries, [(dataset, journal.journal, e.position, e.kind, e.label, e.author, e.at, n) for n, e in numbered]
    )
    journals.index_copies(tx, journal, (entry.body for entry in loaded))
    tx.run(s.journals.update().where(_j.dataset_id == dataset, _j.journal == journal.journal).values(asdict(journal)))
