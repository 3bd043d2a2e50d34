"""Users, groups, grants and API keys.

Grants change only under their dataset's lock, and groups only under the store's exclusive lock. So the rights that a
writer reads after locking a dataset stay true until it commits.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Select, Text
from sqlalchemy.sql import and_, bindparam, delete, exists, literal, not_, or_, select, true, union

from reverie._protocol.access import RIGHTS, ApiKey, Grant
from reverie._protocol.base import ADMIN
from reverie._store import removals
from reverie._store.backend import Clause, DatasetRow, Transaction, from_micros
from reverie._store.schema import api_keys, datasets, grants, members, principals, shared_names
from reverie._types.records import Right

_USER = bindparam("user", type_=Text)
_EVER_SHARED = select(shared_names).where(shared_names.c.user_name == _USER, shared_names.c.name == bindparam("name"))
_GROUPS = select(principals.c.name).where(principals.c.is_group)
_ALL_KEYS = select(api_keys).order_by(api_keys.c.created_at, api_keys.c.id)
_KEY_WITH_ID = _ALL_KEYS.where(api_keys.c.id == bindparam("id"))
_KEY_WITH_DIGEST = _KEY_WITH_ID.where(api_keys.c.digest == bindparam("digest"))


def _held_by(user: str | ColumnElement[str]) -> Clause:
    """Return a SQL condition for the grants to `user` or their groups, but not to a group that has the same name."""
    names_a_group = exists().where(principals.c.name == user, principals.c.is_group)
    their_groups = select(members.c.group_name).where(members.c.user_name == user)
    return or_(and_(grants.c.grantee == user, not_(names_a_group)), grants.c.grantee.in_(their_groups))


def shared_with(user: str | ColumnElement[str], right: Right | None = None) -> Clause:
    """Return a SQL condition for the datasets on which `user` was granted `right`, or any right if it is None."""
    given = select(grants.c.dataset_id).where(_held_by(user))
    return datasets.c.id.in_(given.where(grants.c.permission == right) if right else given)


_HELD = select(grants.c.permission).where(grants.c.dataset_id == bindparam("dataset"), _held_by(_USER))
_SHARED_AS = select(datasets).where(datasets.c.name == bindparam("name"), shared_with(_USER))


def held_rights(tx: Transaction, dataset: DatasetRow, user: str) -> frozenset[Right]:
    """Return the rights that `user` was granted on a dataset, directly or through a group."""
    return frozenset(tx.column(_HELD, dataset=dataset.id, user=user))


def shared_as(tx: Transaction, user: str, name: str) -> list[DatasetRow]:
    """Return the datasets called `name` on which `user` was granted any right."""
    return [DatasetRow(*row) for row in tx.rows(_SHARED_AS, user=user, name=name)]


def grants_on(tx: Transaction, dataset: DatasetRow, grantee: str | None = None) -> list[Grant]:
    """Return all the grants on a dataset, or only those to `grantee`."""
    query = (
        select(grants.c.grantee, principals.c.is_group, grants.c.permission)
        .join_from(grants, principals, principals.c.name == grants.c.grantee)
        .where(grants.c.dataset_id == dataset.id)
    )
    given = defaultdict(list)
    for name, is_group, right in tx.rows(query.where(grants.c.grantee == grantee) if grantee else query):
        given[name, is_group].append(right)
    return [
        Grant(grantee=name, is_group=is_group, dataset=dataset.name, owner=dataset.owner, rights=sorted_rights(rights))
        for (name, is_group), rights in sorted(given.items())
    ]


def has_grants(tx: Transaction, grantee: str) -> bool:
    """Return whether `grantee` has a direct grant on any dataset."""
    return bool(tx.rows(select(grants).where(grants.c.grantee == grantee).limit(1)))


def sorted_rights(rights: Iterable[Right]) -> list[Right]:
    return sorted(set(rights), key=RIGHTS.index)


def add_grant(tx: Transaction, dataset: DatasetRow, grantee: str, rights: Iterable[Right]) -> None:
    """Grant `rights` on a dataset to a user or a group, and remember that the dataset's name was shared with them."""
    rows = [{"dataset_id": dataset.id, "grantee": grantee, "permission": right} for right in sorted_rights(rights)]
    tx.run(tx.dialect.upsert(grants).values(rows).on_conflict_do_nothing())
    its_members = select(members.c.user_name).where(members.c.group_name == grantee)
    reached = or_(principals.c.name == grantee, principals.c.name.in_(its_members))
    users = select(principals.c.name.label("user_name"), literal(dataset.name, Text))
    # Sorted, so that two grants to overlapping groups cannot deadlock.
    _note_shared(tx, users.where(reached, not_(principals.c.is_group)).order_by(principals.c.name))


def remove_grant(tx: Transaction, dataset: DatasetRow, grantee: str, rights: Iterable[Right]) -> None:
    c = grants.c
    tx.run(grants.delete().where(c.dataset_id == dataset.id, c.grantee == grantee, c.permission.in_(list(rights))))


def note_all_shared(tx: Transaction, user: str) -> None:
    """Record the names of all the datasets that are shared with `user`. Call this after they join a group."""
    _note_shared(tx, select(literal(user, Text), datasets.c.name).where(shared_with(user)))


def _note_shared(tx: Transaction, pairs: Select[Any, Any]) -> None:
    tx.run(tx.dialect.upsert(shared_names).from_select(["user_name", "name"], pairs).on_conflict_do_nothing())


def was_shared(tx: Transaction, user: str, name: str) -> bool:
    """Return whether a dataset called `name` was ever shared with `user`."""
    return bool(tx.rows(_EVER_SHARED, user=user, name=name))


def release_name(tx: Transaction, dropped: DatasetRow) -> None:
    """Let the owner of a dropped dataset reuse its name, unless a dataset of that name is shared with them."""
    if not dropped.is_session and not shared_as(tx, dropped.owner, dropped.name):
        c = shared_names.c
        tx.run(shared_names.delete().where(c.user_name == dropped.owner, c.name == dropped.name))


def is_group(tx: Transaction, name: str) -> bool:
    return bool(tx.column(_GROUPS.where(principals.c.name == name)))


def is_user(tx: Transaction, name: str) -> bool:
    """Return whether `name` is the admin, a registered user or the owner of a dataset."""
    listed = select(principals.c.name).where(principals.c.name == name)
    owning = select(datasets.c.id).where(datasets.c.owner == name).limit(1)
    return not is_group(tx, name) and (name == ADMIN or bool(tx.column(listed) or tx.column(owning)))


def add_principal(tx: Transaction, name: str, *, is_group: bool) -> None:
    """Register a user or a group, unless the name is already taken."""
    tx.run(tx.dialect.upsert(principals).values(name=name, is_group=is_group).on_conflict_do_nothing())


def users(tx: Transaction) -> list[str]:
    """Return the names of all registered users and dataset owners, apart from the admin."""
    listed = select(principals.c.name).where(not_(principals.c.is_group))
    owning = select(datasets.c.owner).where(datasets.c.owner.not_in(_GROUPS))
    return sorted(set(tx.column(union(listed, owning))) - {ADMIN})


def groups(tx: Transaction) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {name: [] for name in sorted(tx.column(_GROUPS))}
    for group, user in sorted(map(tuple, tx.rows(select(members.c.group_name, members.c.user_name)))):
        found[group].append(user)
    return found


def is_member(tx: Transaction, group: str, user: str) -> bool:
    return bool(tx.rows(select(members).where(members.c.group_name == group, members.c.user_name == user)))


def add_member(tx: Transaction, group: str, user: str) -> None:
    tx.run(tx.dialect.upsert(members).values(group_name=group, user_name=user).on_conflict_do_nothing())


def remove_member(tx: Transaction, group: str, user: str) -> bool:
    """Remove a user from a group, and return whether they were in it."""
    removals.add_marks(tx, [removals.of_member(group, user)])
    return tx.run(members.delete().where(members.c.group_name == group, members.c.user_name == user)).rowcount > 0


def remove_principal(tx: Transaction, name: str) -> bool:
    """Remove a user or a group with its memberships and grants, and return whether there was anything to remove."""
    removals.add_marks(tx, [removals.of_principal(name)])
    columns = members.c.group_name, members.c.user_name, grants.c.grantee, shared_names.c.user_name, principals.c.name
    return sum(tx.run(delete(column.table).where(column == name)).rowcount for column in columns) > 0


def _keys(tx: Transaction, query: Select[Any], **parameters: object) -> list[ApiKey]:
    return [
        ApiKey(id=id, user=user, name=name, read_only=read_only, created_at=from_micros(created_at))
        for id, _, user, name, read_only, created_at in tx.rows(query, **parameters)
    ]


def add_key(tx: Transaction, id: str, digest: bytes, user: str, name: str | None, read_only: bool) -> None:
    tx.insert(api_keys, [(id, digest, user, name, read_only, tx.now)])


def list_keys(tx: Transaction, user: str | None) -> list[ApiKey]:
    """Return the API keys of `user`, or everyone's if None."""
    return _keys(tx, _ALL_KEYS.where(true() if user is None else api_keys.c.user_name == user))


def key_with_id(tx: Transaction, id: str) -> ApiKey | None:
    return next(iter(_keys(tx, _KEY_WITH_ID, id=id)), None)


def key_with_digest(tx: Transaction, id: str, digest: bytes) -> ApiKey | None:
    """Return the API key `id` if `digest` is the hash of its secret, or else None."""
    return next(iter(_keys(tx, _KEY_WITH_DIGEST, id=id, digest=digest)), None)


def remove_key(tx: Transaction, id: str) -> None:
    tx.run(api_keys.delete().where(api_keys.c.id == id))


def remove_keys_of(tx: Transaction, user: str) -> None:
    tx.run(api_keys.delete().where(api_keys.c.user_name == user))
