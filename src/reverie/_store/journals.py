"""The rows of `journals`: runs and threads of checkpoints. Whoever changes one holds its dataset's lock."""

from dataclasses import asdict, dataclass
from typing import Literal

from sqlalchemy import func, select, true

from reverie._store import entries, removals
from reverie._store.backend import DatasetRow, Test, Transaction
from reverie._store.schema import copies, journals

JournalKind = Literal["run", "checkpoints", "conversation"]

_c = journals.c


@dataclass(slots=True)
class Journal:
    """The fields are `schema.journals`' columns."""

    dataset_id: int
    journal: int
    kind: JournalKind
    name: str
    author: str
    scope: str
    status: str
    parent: str | None
    created_at: int
    updated_at: int
    lease: str | None = None
    lease_until: int | None = None


def matching(tx: Transaction, dataset: DatasetRow, test: Test | None = None, limit: int | None = None) -> list[Journal]:
    """A dataset's journals, oldest first."""
    query = select(journals).where(_c.dataset_id == dataset.id, true() if test is None else test)
    return [Journal(*row) for row in tx.rows(query.order_by(_c.journal).limit(limit))]


def named(tx: Transaction, dataset: DatasetRow, kind: JournalKind, name: str) -> Journal | None:
    return next(iter(matching(tx, dataset, (_c.kind == kind) & (_c.name == name))), None)


def create(
    tx: Transaction,
    dataset: DatasetRow,
    kind: JournalKind,
    name: str,
    *,
    author: str,
    scope: str,
    status: str = "",
    parent: str | None = None,
) -> Journal:
    [last] = tx.column(select(func.max(_c.journal)).where(_c.dataset_id == dataset.id))
    journal = Journal(dataset.id, (last or 0) + 1, kind, name, author, scope, status, parent, tx.now, tx.now)
    tx.run(journals.insert().values(asdict(journal)))
    return journal


def _is(journal: Journal) -> Test:
    return (_c.dataset_id == journal.dataset_id) & (_c.journal == journal.journal)


def save(tx: Transaction, journal: Journal) -> None:
    journal.updated_at = tx.now
    tx.run(journals.update().where(_is(journal)).values(asdict(journal)))


def erase(tx: Transaction, journal: Journal) -> None:
    tx.erased = True
    removals.add_journal(tx, journal.dataset_id, journal.kind, journal.name, journal.created_at)
    entries.remove(tx, journal)
    tx.run(copies.delete().where(copies.c.dataset_id == journal.dataset_id, copies.c.journal == journal.journal))
    tx.run(journals.delete().where(_is(journal)))
