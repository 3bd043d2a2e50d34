"""The `procedures` and `briefing` commands, which show what agents have learned from earlier runs."""

from typing import Annotated

from typer import Argument, Option

from reverie import Briefing, Procedure
from reverie._protocol.learning import SECTIONS
from reverie.cli.display import print_records
from reverie.cli.invocation import Invocation
from reverie.cli.options import AsContext, Scope, UsageError
from reverie.cli.terminal import count_of, echo, fields_of, notify, print_text

Tools = Annotated[
    list[str] | None, Option("--tool", metavar="NAME", help="A tool that the agent has. Can be repeated.")
]

_MAX_TOKENS = 2000


def procedures(
    cli: Invocation,
    goal: Annotated[
        str | None, Argument(metavar="GOAL", help="The agent's goal. Default: list every procedure.")
    ] = None,
    limit: Annotated[
        int | None, Option("--limit", "-n", metavar="N", help="Show at most this many. Default: 3 for a goal.")
    ] = None,
    tools: Tools = None,
    scope: Scope = None,
) -> None:
    """Show the procedures that 'reverie improve' has learned from episodes, best first."""
    with cli.open_existing() as memory:
        found = memory.procedures(goal, limit, tools=tools or None, scope=scope, dataset=cli.dataset())
    cli.show(found, lambda: print_procedures(found))


def _print_procedure(procedure: Procedure) -> None:
    heading, *lines = str(procedure).splitlines()
    echo((heading, "bold"))
    for line in lines:
        echo(f"  {line}")
    echo((f"  {procedure.id}", "dim"))


def print_procedures(found: list[Procedure]) -> None:
    for procedure in found:
        _print_procedure(procedure)
        echo()
    echo(count_of(len(found), "procedure"))


def briefing(
    cli: Invocation,
    goal: Annotated[str, Argument(metavar="GOAL", help="The agent's goal.")],
    scope: Scope = None,
    tools: Tools = None,
    of_run: Annotated[str | None, Option("--run", metavar="ID", help="List the feedback on this run first.")] = None,
    limit: Annotated[int, Option("--limit", "-n", metavar="N", help="At most this many facts and lessons each.")] = 10,
    as_context: AsContext = False,
    max_tokens: Annotated[
        int | None, Option(metavar="N", min=0, help=f"The size limit of --context. Default: {_MAX_TOKENS}.")
    ] = None,
) -> None:
    """Show what an agent should know for a goal.

    A briefing has pinned notes, lessons, decisions due for review, facts, procedures and episodes.
    """
    if max_tokens is not None and not as_context:
        raise UsageError("--max-tokens is the budget of --context, which was not given")
    with cli.open_existing() as memory:
        found = memory.briefing(goal, dataset=cli.dataset(), scope=scope, tools=tools or None, run=of_run, limit=limit)
    if as_context:
        text = found.context(_MAX_TOKENS if max_tokens is None else max_tokens)
        cli.show(fields_of(found) | {"context": text}, lambda: print_text(text))
    else:
        cli.show(found, lambda: _print_briefing(found))


def _print_briefing(found: Briefing) -> None:
    for index, name in enumerate(name for name in SECTIONS if getattr(found, name)):
        if index:
            echo()
        echo((SECTIONS[name], "bold underline"))
        for item in getattr(found, name):
            if name == "procedures":
                _print_procedure(item)
                continue
            print_records([item])
            if name == "lessons" and (approach := item.metadata.get("approach")):
                echo((f"  rejected approach: {approach}", "yellow"))
    if not found:
        notify("note", "memory holds nothing for this goal")
