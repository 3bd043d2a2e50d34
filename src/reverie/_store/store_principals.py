"""Users, groups, and who is in which."""

from sqlalchemy import not_, select, union

from reverie._protocol.base import ADMIN
from reverie._store import removals
from reverie._store.backend import Transaction
from reverie._store.schema import datasets, grants, members, principals, shared_names

_GROUPS = select(principals.c.name).where(principals.c.is_group)


def is_group(tx: Transaction, name: str) -> bool:
    return bool(tx.column(_GROUPS.where(principals.c.name == name)))


def is_user(tx: Transaction, name: str) -> bool:
    listed = select(principals.c.name).where(principals.c.name == name)
    owning = select(datasets.c.id).where(datasets.c.owner == name).limit(1)
    return not is_group(tx, name) and (name == ADMIN or bool(tx.column(listed) or tx.column(owning)))


def add(tx: Transaction, name: str, *, is_group: bool) -> None:
    """List a name, unless it is already a user's or a group's."""
    tx.run(tx.dialect.upsert(principals).values(name=name, is_group=is_group).on_conflict_do_nothing())


def users(tx: Transaction) -> list[str]:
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


def join(tx: Transaction, group: str, user: str) -> None:
    tx.run(tx.dialect.upsert(members).values(group_name=group, user_name=user).on_conflict_do_nothing())


def leave(tx: Transaction, group: str, user: str) -> bool:
    """Take a user out of a group, and say whether they were in it."""
    removals.add(tx, [removals.of_member(group, user)])
    return tx.run(members.delete().where(members.c.group_name == group, members.c.user_name == user)).rowcount > 0


def remove(tx: Transaction, name: str) -> bool:
    """Take a user's or a group's name out of every table of permissions, and say whether it was in any."""
    removals.add(tx, [removals.of_principal(name)])
    columns = members.c.group_name, members.c.user_name, grants.c.grantee, shared_names.c.user_name, principals.c.name
    tables = members, members, grants, shared_names, principals
    deletions = [table.delete().where(column == name) for table, column in zip(tables, columns, strict=True)]
    return sum(tx.run(deletion).rowcount for deletion in deletions) > 0
