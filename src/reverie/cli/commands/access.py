"""Who may use a dataset: the commands under `reverie access`.

API keys for `reverie serve`: the commands under `reverie keys`.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, cast

from typer import Argument, Option

from reverie import Right
from reverie._protocol.base import OMITTED
from reverie.cli import display
from reverie.cli.invocation import Invocation
from reverie.cli.terminal import notice, say

Grantee = Annotated[str, Argument(metavar="WHO", help="A user or a group.")]
Shared = Annotated[str, Argument(metavar="DATASET", help="A name, or owner/name.")]
Group = Annotated[str, Argument(metavar="GROUP", help="The group's name.")]
Member = Annotated[str, Argument(metavar="USER", help="The user's name.")]

_RIGHTS = "Any of read, write, delete and share."
_IS_AN_ARGUMENT = "this command takes the dataset as an argument"
_STORE_WIDE = "users and groups belong to the whole store"


def access(run: Invocation) -> None:
    """Share datasets with users and groups."""


def grant(
    run: Invocation,
    grantee: Grantee,
    dataset: Shared,
    rights: Annotated[list[str], Argument(metavar="RIGHT...", help=_RIGHTS)],
) -> None:
    """Give a user or a group rights on a dataset.

    No right implies another. A new name becomes a user.
    """
    run.refuse_dataset(_IS_AN_ARGUMENT)
    with run.open() as memory:
        given = memory.access.grant(grantee, dataset, cast(list[Right], rights))
    summary = f"{given.grantee} has {', '.join(given.rights)} on {given.owner}/{given.dataset}"
    run.show(given, lambda: say(("granted", "green"), " ", summary))


def revoke(
    run: Invocation,
    grantee: Grantee,
    dataset: Shared,
    rights: Annotated[list[str] | None, Argument(metavar="[RIGHT]...", help=f"{_RIGHTS} Default: all.")] = None,
) -> None:
    """Take rights on a dataset away.

    What a user has through a group stays until it is revoked from the group or they leave it.
    """
    run.refuse_dataset(_IS_AN_ARGUMENT)
    with run.open() as memory:
        taken = memory.access.revoke(grantee, dataset, cast(list[Right], rights) or OMITTED)
    if taken or run.json:
        summary = f"{', '.join(taken)} on {dataset} from {grantee}"
        run.show({"revoked": taken}, lambda: say(("revoked", "green"), " ", summary))
    else:
        notice("note", f"nothing was revoked: {grantee!r} has no such grant on {dataset!r}")


def grants(
    run: Invocation,
    dataset: Annotated[str | None, Argument(metavar="DATASET", help="Default: the one given by --dataset.")] = None,
) -> None:
    """List who has been given what on a dataset."""
    if dataset is not None:
        run.refuse_dataset(_IS_AN_ARGUMENT)
    with run.open_existing() as memory:
        found = memory.access.grants(run.dataset() if dataset is None else dataset)
    rows = [(one.grantee, "group" if one.is_group else "user", ", ".join(one.rights)) for one in found]
    run.show(found, lambda: _table(("grantee", "kind", "rights"), rows, "this dataset is shared with no one"))


def users(run: Invocation) -> None:
    """List the store's users."""
    run.refuse_dataset(_STORE_WIDE)
    with run.open_existing() as memory:
        found = memory.access.users()
    run.show(found, lambda: _table(("user",), [(user,) for user in found], "there are no users apart from admin"))


def groups(run: Invocation) -> None:
    """List the groups and their members."""
    run.refuse_dataset(_STORE_WIDE)
    with run.open_existing() as memory:
        found = memory.access.groups()
    rows = [(group, ", ".join(members)) for group, members in found.items()]
    run.show(found, lambda: _table(("group", "members"), rows, "there are no groups; add-member starts one"))


def add_member(run: Invocation, group: Group, member: Member) -> None:
    """Put a user in a group, creating either if it is new."""
    run.refuse_dataset(_STORE_WIDE)
    with run.open() as memory:
        memory.access.add_member(group, member)
    run.show({"group": group, "added": member}, lambda: say(("added", "green"), " ", f"{member} to {group}"))


def remove_member(run: Invocation, group: Group, member: Member) -> None:
    """Take a user out of a group."""
    run.refuse_dataset(_STORE_WIDE)
    with run.open() as memory:
        memory.access.remove_member(group, member)
    summary = f"{member} from {group}"
    run.show({"group": group, "removed": member}, lambda: say(("removed", "green"), " ", summary))


def remove_group(run: Invocation, group: Group) -> None:
    """Remove a group and all that was granted to it."""
    run.refuse_dataset(_STORE_WIDE)
    with run.open() as memory:
        memory.access.remove_group(group)
    run.show({"removed": group}, lambda: say(("removed", "green"), " ", group))


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]], if_empty: str) -> None:
    if rows:
        display.table(headings, rows, numbers_from=len(headings))
    else:
        notice("note", if_empty)


VERBS: dict[str, Callable[..., None]] = {
    "grant": grant,
    "revoke": revoke,
    "grants": grants,
    "users": users,
    "groups": groups,
    "add-member": add_member,
    "remove-member": remove_member,
    "remove-group": remove_group,
}


_KEYS_STORE_WIDE = "a key belongs to a user, whose grants decide which datasets it reaches"


def keys(run: Invocation) -> None:
    """Make and revoke the API keys that a server accepts."""


def create(
    run: Invocation,
    holder: Annotated[str, Argument(metavar="USER", help="Whom the key acts as. admin may do anything.")],
    name: Annotated[str | None, Option("--name", metavar="TEXT", help="What the key is for.")] = None,
) -> None:
    """Make a key and print it. It cannot be shown again.

    With --read-only, the key can change nothing.
    """
    run.refuse_dataset(_KEYS_STORE_WIDE)
    with run.open(read_only=False) as memory:
        secret = memory.access.keys.create(holder, name=name, read_only=run.read_only)
        key = memory.access.keys.verify(secret)
    run.show({"secret": secret, "key": key}, lambda: say(secret))
    if key and not run.json:
        notice("note", f"this is the key {key.id} of {holder}; keep it now, since only its hash is stored")


def list_keys(
    run: Invocation, holder: Annotated[str | None, Argument(metavar="[USER]", help="Default: every user.")] = None
) -> None:
    """List the keys, without their secrets."""
    run.refuse_dataset(_KEYS_STORE_WIDE)
    with run.open_existing() as memory:
        found = memory.access.keys.list(holder)
    rows = [
        (key.id, key.user, "read" if key.read_only else "read, write", f"{key.created_at:%Y-%m-%d}", key.name or "")
        for key in found
    ]
    if rows or run.json:
        run.show(found, lambda: display.table(("id", "user", "may", "made", "name"), rows, numbers_from=5))
    else:
        notice("note", "there are no keys; make one with 'reverie keys create USER'")


def revoke_key(
    run: Invocation, id: Annotated[str, Argument(metavar="ID", help="The key's id, or the whole key.")]
) -> None:
    """End a key, at once and on every server."""
    run.refuse_dataset(_KEYS_STORE_WIDE)
    with run.open_existing() as memory:
        key = memory.access.keys.revoke(id)
    run.show(key, lambda: say(("revoked", "green"), " ", f"the key {key.id} of {key.user}"))


KEY_VERBS: dict[str, Callable[..., None]] = {"create": create, "list": list_keys, "revoke": revoke_key}
