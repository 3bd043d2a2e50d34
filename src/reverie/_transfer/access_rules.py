"""Users, groups and grants in a load. It opens nothing that the store already has, and undoes no removal."""

from collections.abc import Iterable

from reverie._protocol import transfer as m
from reverie._store import principals, removals, store_principals, transfer
from reverie._store.backend import DatasetRow, Transaction
from reverie.errors import Conflict, InvalidInput


def load_rule(tx: Transaction, line: m.Content) -> bool:
    """Store a user, a group, a member or a shared name, and return whether the store now has it."""
    if isinstance(line, m.Principal):
        return _principal(tx, line.name, is_group=line.is_group)
    if isinstance(line, m.Member):
        return _member(tx, line.group, line.user)
    if not isinstance(line, m.SharedName):
        raise InvalidInput(f"a {line.type} must follow its dataset")
    if _was_removed(tx, [line.user]):
        return False
    transfer.note_shared(tx, line.user, line.name)
    return True


def load_grant(tx: Transaction, dataset: DatasetRow, line: m.GrantLine, *, is_new: bool) -> bool:
    """Store a grant on a dataset that is new to the store, and return whether the store now has it."""
    if not is_new or removals.among(tx, [removals.of_place(dataset)]):
        held = (one for one in principals.on(tx, dataset, line.grantee) if one.is_group == line.is_group)
        return any(set(line.rights) <= set(one.rights) for one in held)
    if not _principal(tx, line.grantee, is_group=line.is_group):
        return False
    principals.give(tx, dataset, line.grantee, line.rights)
    return True


def _member(tx: Transaction, group: str, user: str) -> bool:
    if store_principals.is_member(tx, group, user):
        return True
    # A file lists its members before its grants, so a group that has a grant by now had it before the load.
    if principals.holds_any(tx, group) and store_principals.is_group(tx, group):
        return False
    if _was_removed(tx, [group, user]) or removals.among(tx, [removals.of_member(group, user)]):
        return False
    _principal(tx, group, is_group=True)
    _principal(tx, user, is_group=False)
    store_principals.join(tx, group, user)
    return True


def _was_removed(tx: Transaction, names: Iterable[str]) -> bool:
    return bool(removals.among(tx, [removals.of_principal(name) for name in names]))


def _principal(tx: Transaction, name: str, *, is_group: bool) -> bool:
    if _was_removed(tx, [name]):
        return False
    # Users and groups share one set of names, and to mistake one for the other would hand out rights.
    if store_principals.is_user(tx, name) if is_group else store_principals.is_group(tx, name):
        here, there = ("user", "group") if is_group else ("group", "user")
        raise Conflict(f"{name!r} is a {there} in the file and a {here} in this store; rename one of them")
    store_principals.add(tx, name, is_group=is_group)
    return True
