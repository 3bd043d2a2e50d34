"""Measuring: `eval scenarios`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from reverie.cli import display
from reverie.cli.commands.evals import Cache, cached_embedder
from reverie.cli.invocation import Invocation
from reverie.cli.options import RerankerName, UsageError, reranker_choice
from reverie.cli.terminal import counted, say, working
from reverie.cli.thresholds import Thresholds

if TYPE_CHECKING:
    from reverie.evals.scenarios import Report


def scenarios(
    run: Invocation,
    thresholds: Thresholds,
    file: Annotated[
        Path | None, Argument(metavar="FILE", help="Scenarios in TOML. Default: the nine built-in ones.")
    ] = None,
    ablate: Annotated[bool, Option("--ablate", help="Also play them with each feature switched off in turn.")] = False,
    example: Annotated[bool, Option("--example", help="Print the built-in file, to start your own from.")] = False,
    cache: Cache = None,
    reranker: RerankerName = None,
) -> None:
    """Play scripted cases with no memory, session memory only and full memory, and score what comes back.

    It moves the clock and acts as several users, so it always runs on a scratch store.
    """
    from reverie.evals.scenarios._compare import evaluate, steps
    from reverie.evals.scenarios._files import (  # Keeps them out of every other command's start.
        BUILT_IN,
        read_scenarios,
    )

    if run.url or run.datasets or run.user or run.read_only:
        raise UsageError("--url, --dataset, --user and --read-only do not apply: scenarios run on a scratch store")
    if example:
        if file or ablate or thresholds.require or run.json:
            raise UsageError("--example only prints a file; leave out FILE, --ablate, --require and --json")
        sys.stdout.write(BUILT_IN.read_text(encoding="utf-8"))
        return
    cases, name = read_scenarios(file or BUILT_IN), file.name if file else "built-in"
    embedder = cached_embedder(run.embedder, cache)
    with working("Playing", steps(cases, ablate=ablate)) as bar:
        report = evaluate(
            cases,
            ablate=ablate,
            advance=bar.advance,
            embedder=embedder,
            reranker=reranker_choice(reranker),
            llm=run.llm,
            llm_limit=run.llm_limit,
            session_idle=run.session_idle,
        )
    about = {"set": name, "embedder": embedder.name, "scenarios": len(cases)}
    result = about | {field: getattr(report, field) for field in report.__slots__}
    run.show(result, lambda: _show(f"{name}, {counted(len(cases), 'scenario')}, with {embedder.name}", report))
    thresholds.enforce(result)


def _show(title: str, report: "Report") -> None:
    from reverie.evals.scenarios._play import FEATURES, LOWER_IS_BETTER

    say((title, "bold"))
    say()
    columns = report.baselines["none"], report.baselines["session"], report.measures
    rows = [(name, *(str(column[name]) for column in columns)) for name in report.measures]
    display.table(("measure", "no memory", "session only", "full memory"), rows, numbers_from=1, total=True)
    say((f"Lower is better for {LOWER_IS_BETTER}, and higher for the rest.", "dim"))
    if report.without:
        say()
        rows = [
            (feature, name, str(report.measures[name]), str(measures[name]))
            for feature, measures in report.without.items()
            for name in FEATURES[feature]
        ]
        display.table(("switched off", "measure", "with it", "without it"), rows, numbers_from=2)
    if report.misses:
        say()
        say(("Missed with full memory", "bold"))
    for miss in report.misses:
        say(f"{miss.scenario}, step {miss.step}: {miss.fault} ({miss.measure})")
