"""Voting on results: `feedback`."""

from typing import Annotated

from typer import Argument, Option

from reverie.cli.invocation import Invocation
from reverie.cli.parsing import UsageError
from reverie.cli.terminal import counted, say


def feedback(
    run: Invocation,
    ids: Annotated[list[str], Argument(metavar="ID...", help="The ids of the records.")],
    unhelpful: Annotated[bool, Option("--unhelpful", help="Vote against them. It undoes one helpful vote.")] = False,
    clear: Annotated[bool, Option("--clear", help="Remove all their votes.")] = False,
) -> None:
    """Say that records were helpful, so that they rank a little higher."""
    if unhelpful and clear:
        raise UsageError("give --unhelpful or --clear, not both")
    with run.open_existing() as memory:
        count = run.narrowed(memory, use_default=False).feedback(ids, helpful=None if clear else not unhelpful)
    verb = "cleared the votes on" if clear else "voted against" if unhelpful else "voted for"
    run.show(count, lambda: say(f"{verb} {counted(count, 'record')}"))
