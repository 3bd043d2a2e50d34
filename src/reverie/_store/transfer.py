"""Queries that only an export or a load needs."""

from collections.abc import Collection, Iterable
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import Table, func, select, tuple_

from reverie._store import records
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction, label_id
from reverie._store.records import Stored
from reverie._store.selection import Selection


class LinkBack(NamedTuple):
    """A link between the record `seq` and an earlier record. `from_earlier` is true if it starts at the earlier one."""

    seq: int
    #: This is here for sorting, so that an export lists links in the order of their records.
    earlier_seq: int
    relation: str
    earlier_id: str
    earlier_superseded: bool
    from_earlier: bool


def page_rules(tx: Transaction, table: Table, after: tuple[str, ...], size: int) -> list[tuple[Any, ...]]:
    """Return up to `size` rows of an access control table, in key order, starting after the key `after`."""
    query = select(table).order_by(*table.primary_key).limit(size)
    return [tuple(row) for row in tx.rows(query.where(tuple_(*table.primary_key) > after) if after else query)]


def add_shared_name(tx: Transaction, user: str, name: str) -> None:
    """Record that a dataset called `name` was once shared with `user`."""
    tx.run(tx.dialect.upsert(s.shared_names).values(user_name=user, name=name).on_conflict_do_nothing())


def backdate(tx: Transaction, dataset: DatasetRow, created_at: int) -> None:
    """Set a dataset's creation time to the one that it had in the exported store."""
    tx.run(s.datasets.update().where(s.datasets.c.id == dataset.id).values(created_at=created_at))


def page_records(
    tx: Transaction, dataset: DatasetRow, selection: Selection, after: int, size: int, characters: int
) -> tuple[list[Stored], bool]:
    """Return a page of records after the number `after`, limited by `size` and `characters`, and whether it is last."""
    c = s.records.c
    query = select(c.seq, func.length(s.contents.c.text) + func.length(s.contents.c.metadata))
    query = query.join(s.contents, s.OWN_CONTENTS).where(s.IN_DATASET, c.seq > after, selection.test(tx.dialect))
    sizes = tx.rows(query.order_by(c.seq).limit(size), dataset=dataset.id)
    starts = accumulate((row[1] for row in sizes), initial=0)
    seqs = [row[0] for row, start in zip(sizes, starts, strict=False) if start < characters]
    found = sorted(records.with_seqs(tx, dataset, selection, seqs), key=lambda stored: stored.seq)
    return found, len(seqs) == len(sizes) < size


def count_stated(tx: Transaction, dataset: DatasetRow, selection: Selection, after: int, through: int) -> int:
    """Count the records that pass `selection` and are not derived, numbered from `after + 1` to `through`."""
    c = s.records.c
    wanted = s.IN_DATASET, c.seq > after, c.seq <= through, ~c.derived, selection.test(tx.dialect)
    return int(tx.column(select(func.count()).select_from(s.records).where(*wanted), dataset=dataset.id)[0])


def links_back(tx: Transaction, dataset: DatasetRow, selection: Selection, seqs: list[int]) -> list[LinkBack]:
    """Return the links, in either direction, between the records `seqs` and earlier records that pass `selection`."""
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


def seqs_by_id(tx: Transaction, dataset: DatasetRow, ids: Iterable[str]) -> dict[str, int]:
    """Map each of `ids` that exists in the dataset to its record's number."""
    query = select(s.records.c.id, s.records.c.seq).where(s.IN_DATASET, tx.dialect.one_of(s.records.c.id, "ids"))
    return dict(tx.rows(query, dataset=dataset.id, ids=list(ids)))


def used_elsewhere(tx: Transaction, dataset: DatasetRow, ids: Iterable[str]) -> set[str]:
    """Return which of the record `ids` are already in use in a dataset other than `dataset`."""
    others = select(s.datasets.c.id).where(s.datasets.c.id != dataset.id)
    query = select(s.records.c.id).where(s.records.c.dataset_id.in_(others))
    return set(tx.column(query.where(tx.dialect.one_of(s.records.c.id, "ids")), ids=list(ids)))


def taken_turns(tx: Transaction, dataset: DatasetRow, thread: str, wanted: Collection[int]) -> set[int]:
    """Return which of the `wanted` positions in `thread` are already used, plus the thread's last used position."""
    c = s.records.c
    own = s.IN_DATASET, c.thread_id == label_id(thread)
    if (last := tx.column(select(func.max(c.turn)).where(*own), dataset=dataset.id)[0]) is None:
        return set()
    return {last, *tx.column(select(c.turn).where(*own, c.turn.in_(wanted)), dataset=dataset.id)}
