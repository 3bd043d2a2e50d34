"""Links other than those of a history: disputes, and what was derived from what."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import bindparam, select, union_all

from reverie._store.backend import DatasetRow, Dialect, Transaction
from reverie._store.prepared import Prepared
from reverie._store.schema import links, records
from reverie._store.selection import Search, cached
from reverie._types.records import LinkKind

_OWN = links.c.dataset_id == bindparam("dataset")


class Link(NamedTuple):
    source: int
    relation: LinkKind
    target: int


@cached
def _touching(dialect: Dialect) -> Prepared:
    every = select(links.c.source, links.c.relation, links.c.target).where(_OWN)
    return Prepared(union_all(*(every.where(dialect.one_of(end, "seqs")) for end in (links.c.source, links.c.target))))


def touching(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> set[Link]:
    """Every link that has one of these records at either end."""
    return (
        {Link(*row) for row in tx.rows(_touching(tx.dialect), dataset=dataset.id, seqs=list(seqs))} if seqs else set()
    )


def derived_from(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> dict[int, set[int]]:
    """The records derived from any of these, each with all of its sources."""
    derived = {
        link.source for link in touching(tx, dataset, seqs) if link.relation == "derives" and link.target in seqs
    }
    return sources_of(tx, dataset, derived)


def sources_of(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> dict[int, set[int]]:
    found: dict[int, set[int]] = {seq: set() for seq in seqs}
    for link in touching(tx, dataset, seqs):
        if link.relation == "derives" and link.source in found:
            found[link.source].add(link.target)
    return found


def drop(tx: Transaction, dataset: DatasetRow, link: Link) -> bool:
    which = links.c.source == link.source, links.c.relation == link.relation, links.c.target == link.target
    return bool(tx.run(links.delete().where(_OWN, *which), dataset=dataset.id).rowcount)


def disputes(search: Search, limit: int) -> list[Link]:
    """The newest disputes of which both sides are selected."""
    tx, c = search.tx, records.c
    selected = [
        select(c.seq)
        .where(c.dataset_id == links.c.dataset_id, c.seq == end, search.selection.test(tx.dialect))
        .exists()
        for end in (links.c.source, links.c.target)
    ]
    query = select(links.c.source, links.c.relation, links.c.target).where(
        _OWN, links.c.relation == "disputes", *selected
    )
    newest = query.order_by(links.c.source.desc(), links.c.target.desc()).limit(limit)
    return [Link(*row) for row in tx.rows(newest, dataset=search.dataset.id)]
