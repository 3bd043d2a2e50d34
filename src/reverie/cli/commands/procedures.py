"""What was learned from episodes: `procedures`."""

from typing import Annotated

from typer import Argument, Option

from reverie import Procedure
from reverie.cli.invocation import Invocation
from reverie.cli.terminal import counted, say


def procedures(
    run: Invocation,
    goal: Annotated[str | None, Argument(metavar="GOAL", help="What is to be done. Default: show them all.")] = None,
    limit: Annotated[
        int | None, Option("--limit", "-n", metavar="N", help="The most to show. Default: 3 for a goal.")
    ] = None,
    tools: Annotated[
        list[str] | None, Option("--tool", metavar="NAME", help="A tool that is at hand. Repeat it for more.")
    ] = None,
    scope: Annotated[str | None, Option(metavar="PATH", help="Only in this scope and those below it.")] = None,
) -> None:
    """Show the procedures that 'reverie improve' has learned from episodes, best first."""
    with run.open_existing() as memory:
        found = memory.procedures(goal, limit, tools=tools or None, scope=scope, dataset=run.dataset())
    run.show(found, lambda: show_procedures(found))


def show_procedure(procedure: Procedure) -> None:
    heading, *lines = str(procedure).splitlines()
    say((heading, "bold"))
    for line in lines:
        say(f"  {line}")
    say((f"  {procedure.id}", "dim"))


def show_procedures(found: list[Procedure]) -> None:
    for procedure in found:
        show_procedure(procedure)
        say()
    say(counted(len(found), "procedure"))
