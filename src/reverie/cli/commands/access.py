"""The commands under `reverie access` and `reverie keys`: rights, users, groups and API keys."""

from typing import Annotated, cast

from typer import Argument, Option

from reverie import Right
from reverie.cli.invocation import Invocation
from reverie.cli.options import without_none
from reverie.cli.terminal import notify

Grantee = Annotated[str, Argument(metavar="WHO", help="A user or a group.")]
Dataset = Annotated[str, Argument(metavar="DATASET", help="The dataset, as name or owner/name.")]
Group = Annotated[str, Argument(metavar="GROUP", help="The group's name.")]
Member = Annotated[str, Argument(metavar="USER", help="The user's name.")]

_RIGHTS = "Any of read, write, delete and share."
_DATASET_IS_ARGUMENT = "this command takes the dataset as an argument"
_STORE_WIDE = "users and groups belong to the whole store"
_KEYS_STORE_WIDE = "a key belongs to a user, whose grants decide which datasets it reaches"


def grant(
    cli: Invocation,
    grantee: Grantee,
    dataset: Dataset,
    rights: Annotated[list[str], Argument(metavar="RIGHT...", help=_RIGHTS)],
) -> None:
    """Give a user or a group rights on a dataset. No right implies another. An unknown name becomes a new user."""
    cli.refuse_dataset(_DATASET_IS_ARGUMENT)
    with cli.open() as memory:
        granted = memory.access.grant(grantee, dataset, cast(list[Right], rights))
    summary = f"{granted.grantee} has {', '.join(granted.rights)} on {granted.owner}/{granted.dataset}"
    cli.show_line(granted, ("granted", "green"), " ", summary)


def revoke(
    cli: Invocation,
    grantee: Grantee,
    dataset: Dataset,
    rights: Annotated[list[str] | None, Argument(metavar="[RIGHT]...", help=f"{_RIGHTS} Default: all.")] = None,
) -> None:
    """Take away a user's or a group's rights on a dataset.

    A user keeps the rights of their groups.
    """
    cli.refuse_dataset(_DATASET_IS_ARGUMENT)
    with cli.open() as memory:
        taken = memory.access.revoke(grantee, dataset, **without_none(rights=rights or None))
    if taken or cli.json:
        cli.show_line({"revoked": taken}, ("revoked", "green"), f" {', '.join(taken)} on {dataset} from {grantee}")
    else:
        notify("note", f"nothing was revoked: {grantee!r} has no such grant on {dataset!r}")


def grants(
    cli: Invocation,
    dataset: Annotated[str | None, Argument(metavar="DATASET", help="Default: the one given by --dataset.")] = None,
) -> None:
    """List the users and groups that have rights on a dataset."""
    if dataset is not None:
        cli.refuse_dataset(_DATASET_IS_ARGUMENT)
    with cli.open_existing() as memory:
        found = memory.access.grants(cli.dataset() if dataset is None else dataset)
    rows = [(one.grantee, "group" if one.is_group else "user", ", ".join(one.rights)) for one in found]
    cli.show_table(found, ("grantee", "kind", "rights"), rows, if_empty="this dataset is shared with no one")


def users(cli: Invocation) -> None:
    """List the store's users."""
    cli.refuse_dataset(_STORE_WIDE)
    with cli.open_existing() as memory:
        found = memory.access.users()
    rows = [(user,) for user in found]
    cli.show_table(found, ("user",), rows, if_empty="there are no users apart from admin")


def groups(cli: Invocation) -> None:
    """List the groups and their members."""
    cli.refuse_dataset(_STORE_WIDE)
    with cli.open_existing() as memory:
        found = memory.access.groups()
    rows = [(group, ", ".join(members)) for group, members in found.items()]
    cli.show_table(found, ("group", "members"), rows, if_empty="there are no groups; add-member starts one")


def add_member(cli: Invocation, group: Group, member: Member) -> None:
    """Add a user to a group, creating either if it is new."""
    cli.refuse_dataset(_STORE_WIDE)
    with cli.open() as memory:
        memory.access.add_member(group, member)
    cli.show_line({"group": group, "added": member}, ("added", "green"), " ", f"{member} to {group}")


def remove_member(cli: Invocation, group: Group, member: Member) -> None:
    """Remove a user from a group."""
    cli.refuse_dataset(_STORE_WIDE)
    with cli.open() as memory:
        memory.access.remove_member(group, member)
    cli.show_line({"group": group, "removed": member}, ("removed", "green"), f" {member} from {group}")


def remove_group(cli: Invocation, group: Group) -> None:
    """Remove a group and all its rights."""
    cli.refuse_dataset(_STORE_WIDE)
    with cli.open() as memory:
        memory.access.remove_group(group)
    cli.show_line({"removed": group}, ("removed", "green"), " ", group)


def create_key(
    cli: Invocation,
    holder: Annotated[str, Argument(metavar="USER", help="The user that the key acts as. admin may do anything.")],
    name: Annotated[str | None, Option("--name", metavar="TEXT", help="What the key is for.")] = None,
) -> None:
    """Create an API key and print it. It cannot be shown again.

    With --read-only, the key cannot change the store.
    """
    cli.refuse_dataset(_KEYS_STORE_WIDE)
    with cli.open(read_only=False) as memory:
        secret = memory.access.keys.create(holder, name=name, read_only=cli.read_only)
        key = memory.access.keys.verify(secret)
    cli.show_line({"secret": secret, "key": key}, secret)
    if key and not cli.json:
        notify("note", f"this is the key {key.id} of {holder}; keep it now, since only its hash is stored")


def list_keys(
    cli: Invocation, holder: Annotated[str | None, Argument(metavar="[USER]", help="Default: every user.")] = None
) -> None:
    """List the keys, without their secrets."""
    cli.refuse_dataset(_KEYS_STORE_WIDE)
    with cli.open_existing() as memory:
        found = memory.access.keys.list(holder)
    rows = [
        (key.id, key.user, "read" if key.read_only else "read, write", f"{key.created_at:%Y-%m-%d}", key.name or "")
        for key in found
    ]
    advice = "there are no keys; make one with 'reverie keys create USER'"
    cli.show_table(found, ("id", "user", "may", "made", "name"), rows, if_empty=advice)


def revoke_key(
    cli: Invocation, id: Annotated[str, Argument(metavar="ID", help="The key's id, or the whole key.")]
) -> None:
    """Revoke a key. Every server stops accepting it at once."""
    cli.refuse_dataset(_KEYS_STORE_WIDE)
    with cli.open_existing() as memory:
        key = memory.access.keys.revoke(id)
    cli.show_line(key, ("revoked", "green"), " ", f"the key {key.id} of {key.user}")
