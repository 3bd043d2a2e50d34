"""Lists, exports, loads and erases journals: the logs that hold runs, checkpoints and chat histories."""

from dataclasses import asdict
from datetime import timedelta
from itertools import accumulate

from sqlalchemy import and_, exists, func, or_, select, true

from reverie._store import erase, journals, removals, runs
from reverie._store import schema as s
from reverie._store.backend import Clause, DatasetRow, Transaction
from reverie._store.journals import Entry, Journal

_journal, _entry = s.journals.c, s.entries.c


def in_scope(scope: str) -> Clause:
    """Return a SQL condition that matches the journals in `scope` or below it."""
    # '0' follows '/', so this is a range on whole segments.
    below = and_(_journal.scope >= scope + "/", _journal.scope < scope + "0")
    return true() if scope == "/" else or_(_journal.scope == scope, below)


def written_by(user: str) -> Clause:
    """Return a SQL condition that matches the journals that `user` started or added an entry to."""
    return or_(_journal.author == user, exists().where(s.OWN_JOURNAL, _entry.author == user).correlate(s.journals))


def has_journal(test: Clause) -> Clause:
    """Return a SQL condition that matches the datasets in which some journal passes `test`."""
    return exists().where(_journal.dataset_id == s.datasets.c.id, test)


def forget(tx: Transaction, dataset: DatasetRow, scope: str, user: str | None, session_idle: timedelta | None) -> None:
    """Erase a locked dataset's runs and other journals in `scope`. If `user` is given, erase only what they wrote.

    Someone else's run loses only the user's entries. Someone else's thread of checkpoints is erased whole, because each
    checkpoint repeats the one before.
    """
    erasing, broken = [], []
    for journal in journals.matching(tx, dataset, in_scope(scope) & (written_by(user) if user else true())):
        if user in (None, journal.author) or journal.kind == "checkpoints":
            erasing.append(journal)
        else:
            if user and journal.kind == "run" and runs.depends_on(tx, journal, user):
                broken.append(journal.name)
            erase.mark_erased(tx)
            removals.add_journal(tx, dataset.id, journal.kind, journal.name, journal.created_at)
            journals.remove_entries(tx, journal, _entry.author == user)
    broken += [journal.parent for journal in erasing if journal.kind == "run" and journal.parent]
    while erasing:
        for journal in erasing:
            journals.erase(tx, journal)
        parents = {(journal.kind, journal.name) for journal in erasing}
        started = journals.matching(tx, dataset, _journal.parent.is_not(None))
        erasing = [journal for journal in started if (journal.kind, journal.parent) in parents]
    for name in broken:
        runs.stop(tx, dataset, name, session_idle)


def page_entries(
    tx: Transaction, journal: Journal, after: int, size: int, characters: int
) -> tuple[list[Entry], int, bool]:
    """Return up to `size` entries after position `after`, their total length, and whether the journal ends there.

    The page ends early once the entries' total length reaches `characters`.
    """
    later = journals.entries_of(journal, _entry.position > after)
    query = select(_entry.position, func.length(s.payloads.c.text)).join(s.payloads, s.OWN_PAYLOAD).where(later)
    sizes = tx.rows(query.order_by(_entry.position).limit(size))
    starts = accumulate((row[1] for row in sizes), initial=0)
    taken = [row for row, start in zip(sizes, starts, strict=False) if start < characters]
    found = journals.read_entries(tx, journal, _entry.position.between(after + 1, taken[-1][0])) if taken else []
    return found, sum(row[1] for row in taken), len(taken) == len(sizes) < size


def restore(tx: Transaction, journal: Journal, loaded: list[Entry]) -> None:
    """Save a journal and its entries from an export, keeping their original times and positions."""
    journals.insert_entries(tx, journal, loaded)
    tx.run(s.journals.update().where(journals.row_of(journal)).values(asdict(journal)))
