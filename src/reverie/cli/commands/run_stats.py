"""Measuring: `runs stats`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from reverie._types.validation import MAX_LIMIT
from reverie.cli import display
from reverie.cli.invocation import Invocation
from reverie.cli.terminal import say
from reverie.cli.thresholds import Thresholds

if TYPE_CHECKING:
    from reverie.evals.run_stats import Report

_MISSES_SHOWN = 20


def stats(
    run: Invocation,
    thresholds: Thresholds,
    expected: Annotated[
        Path | None, Option(metavar="FILE", help="The routes and tools that runs should take, in JSON Lines.")
    ] = None,
    limit: Annotated[
        int, Option("--limit", "-n", metavar="N", help="Read only the newest N runs, with their children.")
    ] = MAX_LIMIT,
) -> None:
    """Show completion, choices, recovery, repeated work, intervention and cost, with and without a briefing."""
    from reverie.evals import expected_runs, run_stats  # Keeps them out of every other command's start.

    wanted = expected_runs.read_expected(expected) if expected else []
    with run.open_existing() as memory:
        report = run_stats.evaluate(memory, wanted, dataset=run.dataset(), limit=limit)
    run.show(report, lambda: _show(report))
    thresholds.enforce(report)


def _show(report: "Report") -> None:
    columns = report.overall, report.briefing["with"], report.briefing["without"]
    rows = [(name, *(_cell(getattr(column, name)) for column in columns)) for name in report.overall.__slots__]
    display.table(("measure", "overall", "with a briefing", "without"), rows, numbers_from=1)
    if report.misses:
        say()
        rows = [
            (miss.run, miss.choice, *(", ".join(map(str, names)) or "-" for names in (miss.expected, miss.actual)))
            for miss in report.misses[:_MISSES_SHOWN]
        ]
        display.table(("run", "missed", "expected", "actual"), rows, numbers_from=4)
    if len(report.misses) > _MISSES_SHOWN:
        say((f"And {len(report.misses) - _MISSES_SHOWN:,} more, which --json lists.", "dim"))


def _cell(figure: object) -> str:
    if isinstance(figure, float):
        return f"{figure:,.2f}" if figure >= 1 else f"{figure:.3g}"
    return "-" if figure is None else str(figure)
