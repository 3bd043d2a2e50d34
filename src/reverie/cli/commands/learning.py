"""What to know before planning: `briefing`.

What was learned from episodes: `procedures`.
"""

from typing import Annotated

from typer import Argument, Option

from reverie import Briefing, Procedure
from reverie._protocol.learning import SECTIONS
from reverie.cli import display
from reverie.cli.invocation import Invocation
from reverie.cli.options import UsageError
from reverie.cli.terminal import console, counted, notice, say, visible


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


_MAX_TOKENS = 2000


def briefing(
    run: Invocation,
    goal: Annotated[str, Argument(metavar="GOAL", help="What is to be done.")],
    scope: Annotated[str | None, Option(metavar="PATH", help="Only in this scope and those below it.")] = None,
    tools: Annotated[
        list[str] | None, Option("--tool", metavar="NAME", help="A tool that is at hand. Repeat it for more.")
    ] = None,
    of_run: Annotated[str | None, Option("--run", metavar="ID", help="Put the feedback on this run first.")] = None,
    limit: Annotated[int, Option("--limit", "-n", metavar="N", help="The most facts, and the most lessons.")] = 10,
    as_context: Annotated[bool, Option("--context", help="Print text for a prompt instead of a list.")] = False,
    max_tokens: Annotated[
        int | None, Option(metavar="N", min=0, help=f"The budget of --context. Default: {_MAX_TOKENS}.")
    ] = None,
) -> None:
    """Show what an agent is told before it plans: what is pinned or due, lessons, facts, procedures and episodes."""
    if max_tokens is not None and not as_context:
        raise UsageError("--max-tokens is the budget of --context, which was not given")
    with run.open_existing() as memory:
        found = memory.briefing(goal, dataset=run.dataset(), scope=scope, tools=tools or None, run=of_run, limit=limit)
    if as_context:
        text = found.context(_MAX_TOKENS if max_tokens is None else max_tokens)
        result = {name: getattr(found, name) for name in ("goal", *SECTIONS)} | {"context": text}
        run.show(result, lambda: console().print(visible(text, lines=True), soft_wrap=True))
    else:
        run.show(found, lambda: _show(found))


def _show(found: Briefing) -> None:
    for index, name in enumerate(name for name in SECTIONS if getattr(found, name)):
        if index:
            say()
        say((SECTIONS[name], "bold underline"))
        for item in getattr(found, name):
            if name == "procedures":
                show_procedure(item)
                continue
            display.records([item])
            if name == "lessons" and (approach := item.metadata.get("approach")):
                say((f"  rejected approach: {approach}", "yellow"))
    if not found:
        notice("note", "memory holds nothing for this goal")
