"""API keys for `reverie serve`: the commands under `reverie keys`."""

from collections.abc import Callable
from typing import Annotated

from typer import Argument, Option

from reverie.cli import display
from reverie.cli.invocation import Invocation
from reverie.cli.terminal import notice, say

_STORE_WIDE = "a key belongs to a user, whose grants decide which datasets it reaches"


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
    run.refuse_dataset(_STORE_WIDE)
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
    run.refuse_dataset(_STORE_WIDE)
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


def revoke(run: Invocation, id: Annotated[str, Argument(metavar="ID", help="The key's id, or the whole key.")]) -> None:
    """End a key, at once and on every server."""
    run.refuse_dataset(_STORE_WIDE)
    with run.open_existing() as memory:
        key = memory.access.keys.revoke(id)
    run.show(key, lambda: say(("revoked", "green"), " ", f"the key {key.id} of {key.user}"))


VERBS: dict[str, Callable[..., None]] = {"create": create, "list": list_keys, "revoke": revoke}
