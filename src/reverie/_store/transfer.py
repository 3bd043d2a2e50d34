"""The queries that only an export or a load needs."""

from collections.abc import Collection, Iterable
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import Table, func, select, tuple_

from reverie._store import records
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction, label_id
from reverie._store.records import Stored
from reverie._store.selection import IN_DATASET, OWN_CONTENTS, Selection

_GROUP = 500


class LinkBack(NamedTuple):
    """A link between the record `seq` and an earlier one."""

    seq: int
    #: Links sort by it, so that an export lists them in the order of their records.
    earlier_seq: int
    relation: str
    earlier_id: str
    earlier_superseded: bool
    from_earlier: bool


def rules(tx: Transaction, table: Table, after: tuple[str, ...], size: int) -> list[tuple[Any, ...]]:
    """A page of one of the tables of access rules, in the order of its key."""
    query = select(table).order_by(*table.primary_key).limit(size)
    return [tuple(row) for row in tx.rows(query.where(tuple_(*table.primary_key) > after) if after else query)]


def note_shared(tx: Transaction, user: str, name: str) -> None:
    tx.run(tx.dialect.upsert(s.shared_names).values(user_name=user, name=name).on_conflict_do_nothing())


def backdate(tx: Transaction, dataset: DatasetRow, created_at: int) -> None:
    tx.run(s.datasets.update().where(s.datasets.c.id == dataset.id).values(created_at=created_at))


def page(
    tx: Transaction, dataset: DatasetRow, selection: Selection, after: int, size: int, characters: int
) -> tuple[list[Stored], bool]:
    """The next records, stopping once they hold `characters`, and whether they are the last."""
    c = s.records.c
    query = select(c.seq, func.length(s.contents.c.text) + func.length(s.contents.c.metadata))
    query = query.join(s.contents, OWN_CONTENTS).where(IN_DATASET, c.seq > after, selection.test(tx.dialect))
    sizes = tx.rows(query.order_by(c.seq).limit(size), dataset=dataset.id)
    starts = accumulate((row[1] for row in sizes), initial=0)
    seqs = [row[0] for row, start in zip(sizes, starts, strict=False) if start < characters]
    found = sorted(records.with_seqs(tx, dataset, selection, seqs), key=lambda stored: stored.seq)
    return found, len(seqs) == len(sizes) < size


def count_stated(tx: Transaction, dataset: DatasetRow, selection: Selection, after: int, through: int) -> int:
    """Count the selected records, derived ones aside, whose numbers are above `after` and up to `through`."""
    c = s.records.c
    wanted = IN_DATASET, c.seq > after, c.seq <= through, ~c.derived, selection.test(tx.dialect)
    return int(tx.column(select(func.count()).select_from(s.records).where(*wanted), dataset=dataset.id)[0])


def links_back(tx: Transaction, dataset: DatasetRow, selection: Selection, seqs: list[int]) -> list[LinkBack]:
    """The links, in either direction, between these records and earlier selected ones."""
    c = s.links.c
    found: list[LinkBack] = []
    for later, earlier in (c.source, c.target), (c.target, c.source):
        other = (s.records.c.dataset_id == c.dataset_id) & (s.records.c.seq == earlier)
        query = select(later, earlier, c.relation, s.records.c.id, s.records.c.superseded)
        query = query.select_from(s.links.join(s.records, other))
        wanted = c.dataset_id == dataset.id, tx.dialect.one_of(later, "seqs"), earlier < later
        for row in tx.rows(query.where(*wanted, selection.test(tx.dialect)), seqs=seqs):
            found.append(LinkBack._make((*row, earlier is c.source)))
    return sorted(found)


def _groups(ids: Iterable[str]) -> Iterable[list[str]]:
    listed = list(ids)
    return (listed[start : start + _GROUP] for start in range(0, len(listed), _GROUP))


def numbers(tx: Transaction, dataset: DatasetRow, ids: Iterable[str]) -> dict[str, int]:
    """The `seq` of each of these ids that the dataset has."""
    query = select(s.records.c.id, s.records.c.seq).where(IN_DATASET)
    found = (tx.rows(query.where(s.records.c.id.in_(group)), dataset=dataset.id) for group in _groups(ids))
    return {id: seq for group in found for id, seq in group}


def used_elsewhere(tx: Transaction, dataset: DatasetRow, ids: Iterable[str]) -> set[str]:
    others = select(s.datasets.c.id).where(s.datasets.c.id != dataset.id)
    query = select(s.records.c.id).where(s.records.c.dataset_id.in_(others))
    return {id for group in _groups(ids) for id in tx.column(query.where(s.records.c.id.in_(group)))}


def turns(tx: Transaction, dataset: DatasetRow, thread: str, wanted: Collection[int]) -> set[int]:
    """Those of the wanted turns that are taken in a thread, and its last."""
    c = s.records.c
    own = IN_DATASET, c.thread_id == label_id(thread)
    if (last := tx.column(select(func.max(c.turn)).where(*own), dataset=dataset.id)[0]) is None:
        return set()
    return {last, *tx.column(select(c.turn).where(*own, c.turn.in_(wanted)), dataset=dataset.id)}
