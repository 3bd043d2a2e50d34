"""Links between a record's versions, and the changes that end or revive one.

Links other than those of a history: disputes, and what was derived from what.

The days on which a record was said again, by which a note that arrives late is given its period.
"""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import CTE, bindparam, func, or_, select, union_all

from reverie._store.backend import DAY, DatasetRow, Dialect, Prepared, Transaction, instant, label_id, micros
from reverie._store.records import Stored
from reverie._store.schema import links, records, repeat_days
from reverie._store.selection import IN_DATASET, Search, cached
from reverie._types.records import LinkKind
from reverie._types.validation import json_text

Direction = Literal["earlier", "later"]
LinkKinds = tuple[LinkKind, ...]

#: The links that make a history, whether a caller or consolidation decided on them.
HISTORY: LinkKinds = ("replaces", "supersedes")

_LINKS_IN_DATASET = links.c.dataset_id == bindparam("dataset")
_CHANGE = records.update().where(IN_DATASET, records.c.seq == bindparam("number"))


def link(tx: Transaction, dataset: DatasetRow, source: int, relation: LinkKind, targets: Iterable[int]) -> None:
    tx.insert(links, [(dataset.id, source, relation, target) for target in set(targets)])


def unlink_successors(tx: Transaction, stored: Stored) -> None:
    successors = _LINKS_IN_DATASET, links.c.target == stored.seq, links.c.relation.in_(HISTORY)
    tx.run(links.delete().where(*successors), dataset=stored.dataset.id)


def unlink(tx: Transaction, source: Stored, targets: Collection[int]) -> None:
    own = _LINKS_IN_DATASET, links.c.source == source.seq, links.c.relation == "replaces"
    if targets:
        tx.run(links.delete().where(*own, links.c.target.in_(targets)), dataset=source.dataset.id)


@cached
def _adjacent(direction: Direction) -> Any:
    near, far = (links.c.source, links.c.target) if direction == "earlier" else (links.c.target, links.c.source)
    return select(far).where(_LINKS_IN_DATASET, near == bindparam("seq"), links.c.relation == "replaces")


def adjacent(tx: Transaction, stored: Stored, direction: Direction) -> list[int]:
    """The versions that a record replaced, or that replaced it, directly."""
    return tx.column(_adjacent(direction), dataset=stored.dataset.id, seq=stored.seq)


def superseded_by(tx: Transaction, stored: Stored, limit: int) -> list[int]:
    """Return the newest of the facts that a record superseded automatically and directly."""
    own = _LINKS_IN_DATASET, links.c.source == stored.seq, links.c.relation == "supersedes"
    query = select(links.c.target).where(*own).order_by(links.c.target.desc()).limit(limit)
    return tx.column(query, dataset=stored.dataset.id)


@cached
def _nearest(direction: Direction) -> Any:
    c = records.c
    query = select(c.seq).where(
        IN_DATASET,
        c.key_id == bindparam("key_id"),
        c.key == bindparam("key"),
        c.scope == bindparam("scope"),
        c.private_to.is_not_distinct_from(bindparam("private_to")),
        or_(c.until.is_(None), c.until > c.at),
    )
    if direction == "earlier":
        return query.where(c.at <= bindparam("at")).order_by(c.at.desc()).limit(1)
    return query.where(c.at > bindparam("at")).order_by(c.at).limit(1)


def nearest(tx: Transaction, keyed: Stored, at: datetime, direction: Direction) -> list[int]:
    """Of the versions that ever held under a record's key, the last to start by `at` or the first after it, if any."""
    key = keyed.record.key or ""
    place = {"key_id": label_id(key), "key": key, "scope": keyed.record.scope, "private_to": keyed.private_to}
    return tx.column(_nearest(direction), dataset=keyed.dataset.id, at=micros(at), **place)


@cached
def _reachable(dialect: Dialect, direction: Direction, by: LinkKinds) -> Any:
    near, far = (links.c.source, links.c.target) if direction == "earlier" else (links.c.target, links.c.source)
    step = select(far.label("seq")).where(_LINKS_IN_DATASET, links.c.relation.in_(by))
    reached: CTE = step.where(dialect.one_of(near, "seqs")).cte("reached", recursive=True)
    return select(reached.union(step.where(near == reached.c.seq)).c.seq)


def follow(
    tx: Transaction, dataset: DatasetRow, seqs: Collection[int], direction: Direction, by: LinkKinds = ("replaces",)
) -> set[int]:
    """All the earlier, or all the later, versions of these records."""
    return set(tx.column(_reachable(tx.dialect, direction, by), dataset=dataset.id, seqs=list(seqs))) - set(seqs)


def family(tx: Transaction, stored: Stored) -> set[int]:
    """A record, those that replaced it, and all that any of them replaced."""
    line = {stored.seq} | follow(tx, stored.dataset, [stored.seq], "later", HISTORY)
    return line | follow(tx, stored.dataset, line, "earlier", HISTORY)


def change_records(tx: Transaction, stored: Stored, **columns: object) -> None:
    """Set columns of `records`, given as a `Record` has them."""
    values = {
        name: micros(value) if isinstance(value, datetime) else json_text(value) if isinstance(value, list) else value
        for name, value in columns.items()
    }
    tx.run(_CHANGE, dataset=stored.dataset.id, number=stored.seq, **values)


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


_c = repeat_days.c


def add_repeat_day(tx: Transaction, stored: Stored, at: datetime) -> None:
    """Note a repeat other than the last, which `records.affirmed` has. One a day is kept, which bounds the table."""
    insert = tx.dialect.upsert(repeat_days).on_conflict_do_nothing()
    tx.run(insert, dataset_id=stored.dataset.id, seq=stored.seq, day=micros(at) // DAY, at=micros(at))


def first_repeat_after(tx: Transaction, stored: Stored, at: datetime) -> datetime | None:
    """Return when a record was next said again after a time, if it was."""
    if stored.affirmed is None or stored.affirmed <= at:
        return None
    own = _c.dataset_id == stored.dataset.id, _c.seq == stored.seq
    [first] = tx.column(select(func.min(_c.at)).where(*own, _c.at > micros(at)))
    return stored.affirmed if first is None else instant(first)
