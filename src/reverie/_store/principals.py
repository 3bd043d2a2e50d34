"""The rights that have been given on datasets, and the names that have been shared with each user.

Grants change only under their dataset's lock, and groups only under the store's exclusive one. So what a writer
reads here once it has locked a dataset stays true until it commits.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Select, Text, and_, bindparam, exists, literal, not_, or_, select

from reverie._protocol.access import RIGHTS, Grant, Right
from reverie._store.backend import DatasetRow, Test, Transaction
from reverie._store.schema import datasets, grants, members, principals, shared_names


def _held_by(user: str | ColumnElement[str]) -> Test:
    """The condition on `grants` for a user's own and their groups'. A group's name used as a user's holds none."""
    names_a_group = exists().where(principals.c.name == user, principals.c.is_group)
    their_groups = select(members.c.group_name).where(members.c.user_name == user)
    return or_(and_(grants.c.grantee == user, not_(names_a_group)), grants.c.grantee.in_(their_groups))


def shared_with(user: str | ColumnElement[str], right: Right | None = None) -> Test:
    """The condition on `datasets` for those on which a user has been given this right, or any."""
    given = select(grants.c.dataset_id).where(_held_by(user))
    return datasets.c.id.in_(given.where(grants.c.permission == right) if right else given)


_USER = bindparam("user", type_=Text)
_HELD = select(grants.c.permission).where(grants.c.dataset_id == bindparam("dataset"), _held_by(_USER))
_CALLED = select(datasets).where(datasets.c.name == bindparam("name"), shared_with(_USER))
_EVER_SHARED = select(shared_names).where(shared_names.c.user_name == _USER, shared_names.c.name == bindparam("name"))


def held(tx: Transaction, dataset: DatasetRow, user: str) -> frozenset[Right]:
    return frozenset(tx.column(_HELD, dataset=dataset.id, user=user))


def shared_as(tx: Transaction, user: str, name: str) -> list[DatasetRow]:
    """The datasets of this name on which the user has been given a right."""
    return [DatasetRow(*row) for row in tx.rows(_CALLED, user=user, name=name)]


def on(tx: Transaction, dataset: DatasetRow, grantee: str | None = None) -> list[Grant]:
    """A dataset's grants, to everyone or to one user or group."""
    query = (
        select(grants.c.grantee, principals.c.is_group, grants.c.permission)
        .join_from(grants, principals, principals.c.name == grants.c.grantee)
        .where(grants.c.dataset_id == dataset.id)
    )
    given = defaultdict(list)
    for name, is_group, right in tx.rows(query.where(grants.c.grantee == grantee) if grantee else query):
        given[name, is_group].append(right)
    return [
        Grant(grantee=name, is_group=is_group, dataset=dataset.name, owner=dataset.owner, rights=in_order(rights))
        for (name, is_group), rights in sorted(given.items())
    ]


def holds_any(tx: Transaction, grantee: str) -> bool:
    return bool(tx.rows(select(grants).where(grants.c.grantee == grantee).limit(1)))


def in_order(rights: Iterable[Right]) -> list[Right]:
    return sorted(set(rights), key=RIGHTS.index)


def give(tx: Transaction, dataset: DatasetRow, grantee: str, rights: Iterable[Right]) -> None:
    rows = [{"dataset_id": dataset.id, "grantee": grantee, "permission": right} for right in in_order(rights)]
    tx.run(tx.dialect.upsert(grants).values(rows).on_conflict_do_nothing())
    its_members = select(members.c.user_name).where(members.c.group_name == grantee)
    reached = or_(principals.c.name == grantee, principals.c.name.in_(its_members))
    users = select(principals.c.name.label("user_name"), literal(dataset.name, Text))
    # In one order, so that two grants to overlapping groups cannot wait for each other.
    _note_shared(tx, users.where(reached, not_(principals.c.is_group)).order_by(principals.c.name))


def take(tx: Transaction, dataset: DatasetRow, grantee: str, rights: Iterable[Right]) -> None:
    c = grants.c
    tx.run(grants.delete().where(c.dataset_id == dataset.id, c.grantee == grantee, c.permission.in_(list(rights))))


def note_all_shared(tx: Transaction, user: str) -> None:
    """Note the names of all that is shared with a user now, as when they join a group."""
    _note_shared(tx, select(literal(user, Text), datasets.c.name).where(shared_with(user)))


def _note_shared(tx: Transaction, pairs: Select[Any, Any]) -> None:
    tx.run(tx.dialect.upsert(shared_names).from_select(["user_name", "name"], pairs).on_conflict_do_nothing())


def ever_shared(tx: Transaction, user: str, name: str) -> bool:
    return bool(tx.rows(_EVER_SHARED, user=user, name=name))


def release_name(tx: Transaction, dropped: DatasetRow) -> None:
    """Let the owner of a dropped dataset start another by its bare name, which last meant their own."""
    if not dropped.is_session and not shared_as(tx, dropped.owner, dropped.name):
        c = shared_names.c
        tx.run(shared_names.delete().where(c.user_name == dropped.owner, c.name == dropped.name))
