"""Searching: `recall`."""

from typing import Annotated, Literal

from typer import Argument, Option

from reverie.cli import display, stdin
from reverie.cli.invocation import Invocation
from reverie.cli.options import Filters
from reverie.cli.terminal import notice, print_json


def recall(
    run: Invocation,
    filters: Filters,
    question: Annotated[
        str | None, Argument(metavar="QUESTION", help="What you want to know. Default: standard input.")
    ] = None,
    limit: Annotated[int, Option("--limit", "-n", metavar="N", help="The most results to show.")] = 10,
    session: Annotated[str | None, Option(metavar="NAME", help="Search this session's notes too.")] = None,
    as_of: Annotated[str | None, Option(metavar="TIME", help="Search what held at this time.")] = None,
    now: Annotated[str | None, Option(metavar="TIME", help="When the question is asked. It hides nothing.")] = None,
    method: Annotated[
        Literal["hybrid", "keywords", "vectors"],
        Option("--method", metavar="METHOD", help="hybrid, or one signal alone: keywords or vectors."),
    ] = "hybrid",
    explain: Annotated[bool, Option("--explain", help="Show what each signal added to a score.")] = False,
) -> None:
    """Find what bears on a question, by meaning and by keyword.

    Repeat --dataset to rank several datasets together.
    """
    question = stdin.text(question, "question")
    with run.open() as memory:
        found = memory.recall(
            question,
            datasets=run.datasets or run.default_datasets,
            session=session,
            as_of=as_of,
            now=now,
            limit=limit,
            method=method,
            **filters.given(),
        )
    if run.json:
        print_json(found)
    elif not display.records(found, numbered=True, explain=explain):
        notice("note", "nothing was found")
