"""Facts that may not both be true: `conflicts` and `resolve`."""

from typing import Annotated

from typer import Option

from reverie import Dispute
from reverie.cli import display
from reverie.cli.invocation import Invocation
from reverie.cli.terminal import counted, say


def conflicts(
    run: Invocation,
    scope: Annotated[str | None, Option(metavar="PATH", help="Only in this scope and those below it.")] = None,
    limit: Annotated[int, Option("--limit", "-n", metavar="N", help="The most pairs to show.")] = 100,
) -> None:
    """Show the pairs of current facts that may not both be true, newest first."""
    with run.open_existing() as memory:
        disputes = memory.conflicts(dataset=run.dataset(), scope=scope, limit=limit)
    run.show(disputes, lambda: _show(disputes))


def _show(disputes: list[Dispute]) -> None:
    for dispute in disputes:
        display.records([dispute.first, dispute.second])
        say("")
    advice = "; settle one with 'reverie resolve --keep ID --drop ID'" if disputes else ""
    say(counted(len(disputes), "conflict") + advice)


def resolve(
    run: Invocation,
    keep: Annotated[list[str], Option(metavar="ID", help="The fact that is true. Give it twice if both are.")],
    drop: Annotated[list[str] | None, Option(metavar="ID", help="The fact that it supersedes.")] = None,
) -> None:
    """Settle a conflict. What is dropped stays in the history."""
    with run.open_existing() as memory:
        kept = run.narrowed(memory, use_default=False).resolve(keep=keep, drop=drop)
    run.show(kept, lambda: say(("kept", "green"), " ", ", ".join(keep)))
