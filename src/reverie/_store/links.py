"""Links between records (versions, disputes and derivations), and updates to a stored record's columns."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import CTE, bindparam, func, or_, select, union_all

from reverie._store.backend import DAY, DatasetRow, Dialect, Prepared, Transaction, from_micros, label_id, micros
from reverie._store.records import Stored
from reverie._store.schema import IN_DATASET, links, records, repeat_days
from reverie._store.selection import Search, cached
from reverie._types.records import LinkKind
from reverie._types.validation import json_text

Direction = Literal["earlier", "later"]
LinkKinds = tuple[LinkKind, ...]

#: The links between versions. A caller's update is "replaces", and an automatic one is "supersedes".
HISTORY: LinkKinds = ("replaces", "supersedes")

_OWN_LINKS = links.c.dataset_id == bindparam("dataset")
_ALL = select(links.c.source, links.c.relation, links.c.target).where(_OWN_LINKS)
#: For each direction, the column that a link is followed from and the column that it leads to.
_ENDS = {"earlier": (links.c.source, links.c.target), "later": (links.c.target, links.c.source)}
_ADJACENT = {
    direction: select(far).where(_OWN_LINKS, near == bindparam("seq"), links.c.relation == "replaces")
    for direction, (near, far) in _ENDS.items()
}
_IS_HISTORY = or_(*(links.c.relation == relation for relation in HISTORY))
_ANY_VERSION = Prepared(_ALL.where(_IS_HISTORY).limit(1))
_CHANGE = records.update().where(IN_DATASET, records.c.seq == bindparam("number"))


class Link(NamedTuple):
    source: int
    relation: LinkKind
    target: int


def add_links(tx: Transaction, dataset: DatasetRow, source: int, relation: LinkKind, targets: Iterable[int]) -> None:
    tx.insert(links, [(dataset.id, source, relation, target) for target in set(targets)])


def unlink_successors(tx: Transaction, stored: Stored) -> None:
    """Remove the links by which later versions replace or supersede `stored`, and mark those as judged."""
    successors = _OWN_LINKS, links.c.target == stored.seq, links.c.relation.in_(HISTORY)
    mark_judged(tx, stored.dataset, tx.column(select(links.c.source).where(*successors), dataset=stored.dataset.id))
    tx.run(links.delete().where(*successors), dataset=stored.dataset.id)


def mark_judged(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Mark the records `seqs` as needing no verdict, because a caller has given one."""
    due = IN_DATASET, tx.dialect.one_of(records.c.seq, "seqs"), records.c.judge_due.is_not(None)
    tx.run(records.update().where(*due).values(judge_due=None), dataset=dataset.id, seqs=list(seqs))


def unlink(tx: Transaction, source: Stored, targets: Collection[int]) -> None:
    """Remove the "replaces" links from `source` to `targets`."""
    own = _OWN_LINKS, links.c.source == source.seq, links.c.relation == "replaces"
    if targets:
        tx.run(links.delete().where(*own, links.c.target.in_(targets)), dataset=source.dataset.id)


def adjacent_versions(tx: Transaction, stored: Stored, direction: Direction) -> list[int]:
    """Return the versions that `stored` directly replaced ("earlier"), or that directly replaced it ("later")."""
    return tx.column(_ADJACENT[direction], dataset=stored.dataset.id, seq=stored.seq)


def superseded_by(tx: Transaction, stored: Stored, limit: int) -> list[int]:
    """Return the numbers of the newest `limit` facts that `stored` itself superseded automatically."""
    own = _OWN_LINKS, links.c.source == stored.seq, links.c.relation == "supersedes"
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


def nearest_version(tx: Transaction, keyed: Stored, at: datetime, direction: Direction) -> list[int]:
    """Find the version of the record `keyed` that starts closest to the time `at`, in the given `direction`."""
    key = keyed.record.key or ""
    place = {"key_id": label_id(key), "key": key, "scope": keyed.record.scope, "private_to": keyed.private_to}
    return tx.column(_nearest(direction), dataset=keyed.dataset.id, at=micros(at), **place)


@cached
def _reachable(dialect: Dialect, direction: Direction, by: LinkKinds) -> Any:
    near, far = _ENDS[direction]
    step = select(far.label("seq")).where(_OWN_LINKS, links.c.relation.in_(by))
    reached: CTE = step.where(dialect.one_of(near, "seqs")).cte("reached", recursive=True)
    return select(reached.union(step.where(near == reached.c.seq)).c.seq)


def follow_versions(
    tx: Transaction, dataset: DatasetRow, seqs: Collection[int], direction: Direction, by: LinkKinds = ("replaces",)
) -> set[int]:
    """Return all earlier or all later versions of `seqs`, following links of the kinds `by`."""
    return set(tx.column(_reachable(tx.dialect, direction, by), dataset=dataset.id, seqs=list(seqs))) - set(seqs)


@cached
def _later_steps(dialect: Dialect) -> Prepared:
    step = select(links.c.source, links.c.target).where(_OWN_LINKS, _IS_HISTORY)
    steps = step.where(dialect.one_of(links.c.target, "seqs")).cte("steps", recursive=True)
    return Prepared(select(steps.union(step.where(links.c.target == steps.c.source))))


def later_steps(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> list[tuple[int, int]]:
    """Return every link on the way from `seqs` to their latest versions, as a pair of (newer, older)."""
    rows = tx.rows(_later_steps(tx.dialect), dataset=dataset.id, seqs=list(seqs)) if seqs else []
    return [(newer, older) for newer, older in rows]


def has_versions(tx: Transaction, dataset: DatasetRow) -> bool:
    """Return whether any record in `dataset` has a later version."""
    return bool(tx.rows(_ANY_VERSION, dataset=dataset.id))


def whole_history(tx: Transaction, stored: Stored) -> set[int]:
    """Return the numbers of `stored`, of its later versions, and of every earlier version of any of them."""
    onward = {stored.seq} | follow_versions(tx, stored.dataset, [stored.seq], "later", HISTORY)
    return onward | follow_versions(tx, stored.dataset, onward, "earlier", HISTORY)


def update_record(tx: Transaction, stored: Stored, **columns: object) -> None:
    """Update columns of one record. Times and lists are converted to their stored form."""
    values = {
        name: micros(value) if isinstance(value, datetime) else json_text(value) if isinstance(value, list) else value
        for name, value in columns.items()
    }
    tx.run(_CHANGE, dataset=stored.dataset.id, number=stored.seq, **values)


@cached
def _touching(dialect: Dialect) -> Prepared:
    return Prepared(union_all(*(_ALL.where(dialect.one_of(end, "seqs")) for end in (links.c.source, links.c.target))))


def touching(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> set[Link]:
    """Return every link that starts or ends at one of `seqs`."""
    rows = tx.rows(_touching(tx.dialect), dataset=dataset.id, seqs=list(seqs)) if seqs else []
    return {Link(*row) for row in rows}


def derived_from(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> dict[int, set[int]]:
    """Map each record that was derived from one of `seqs` to all of its sources."""
    found = touching(tx, dataset, seqs)
    derived = {link.source for link in found if link.relation == "derives" and link.target in seqs}
    return sources_of(tx, dataset, derived)


def sources_of(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> dict[int, set[int]]:
    """Map each of `seqs` to the records that it was derived from."""
    found: dict[int, set[int]] = {seq: set() for seq in seqs}
    for link in touching(tx, dataset, seqs):
        if link.relation == "derives" and link.source in found:
            found[link.source].add(link.target)
    return found


def remove_link(tx: Transaction, dataset: DatasetRow, link: Link) -> bool:
    """Remove a link, and return whether it existed."""
    which = links.c.source == link.source, links.c.relation == link.relation, links.c.target == link.target
    return bool(tx.run(links.delete().where(_OWN_LINKS, *which), dataset=dataset.id).rowcount)


def disputes(search: Search, limit: int) -> list[Link]:
    """Return the newest `limit` links between conflicting records where both records pass the search's filter."""
    c = records.c
    selected = select(c.seq).where(c.dataset_id == links.c.dataset_id, search.selection.test(search.tx.dialect))
    both = [selected.where(c.seq == end).exists() for end in (links.c.source, links.c.target)]
    query = _ALL.where(links.c.relation == "disputes", *both)
    newest = query.order_by(links.c.source.desc(), links.c.target.desc()).limit(limit)
    return [Link(*row) for row in search.rows(newest)]


def add_repeat_day(tx: Transaction, stored: Stored, at: datetime) -> None:
    """Record that `stored` was stated again at the time `at`. Only one time a day is kept, to bound the table."""
    insert = tx.dialect.upsert(repeat_days).on_conflict_do_nothing()
    tx.run(insert, dataset_id=stored.dataset.id, seq=stored.seq, day=micros(at) // DAY, at=micros(at))


def first_repeat_after(tx: Transaction, stored: Stored, at: datetime) -> datetime | None:
    """Return the first time after `at` when `stored` was repeated, or None if it was not."""
    if stored.affirmed is None or stored.affirmed <= at:
        return None
    own = repeat_days.c.dataset_id == stored.dataset.id, repeat_days.c.seq == stored.seq
    [first] = tx.column(select(func.min(repeat_days.c.at)).where(*own, repeat_days.c.at > micros(at)))
    return stored.affirmed if first is None else from_micros(first)
