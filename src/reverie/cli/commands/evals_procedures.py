"""`reverie eval procedures`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from reverie.cli import display
from reverie.cli.commands.evals import Cache, cached_embedder, scratch_store
from reverie.cli.commands.learning import show_procedures
from reverie.cli.invocation import Invocation
from reverie.cli.terminal import counted, say, working
from reverie.cli.thresholds import Thresholds

if TYPE_CHECKING:
    from reverie.evals.procedures import Report

_SHARES = {
    "right": "fits the goal's family",
    "holds_all": "holds every tool that the run used",
    "recall": "share of the run's tools that it holds",
    "precision": "share of its tools that the run used",
    "offered": "something was suggested",
}


def evaluate(
    run: Invocation,
    thresholds: Thresholds,
    file: Annotated[Path, Argument(metavar="FILE", help="Agent runs in JSON Lines, plain or gzipped.")],
    show: Annotated[bool, Option("--show", help="Print the procedures too.")] = False,
    cache: Cache = None,
) -> None:
    """Learn procedures from some runs, and score the first one offered for the goals of the others.

    It runs on a scratch store and ignores REVERIE_URL. With --url it runs in that store, in a dataset of its own that
    it erases afterwards.
    """
    from reverie.evals import procedures  # Keeps NumPy out of every other command's start.

    run.refuse_dataset("an evaluation makes its own datasets")
    runs = procedures.read_runs(file)
    embedder = cached_embedder(run.embedder, cache)
    with scratch_store(run, embedder, None) as memory, working("Scoring", procedures.steps(runs)) as bar:
        report = procedures.evaluate(memory, embedder, runs, advance=bar.advance)
    result = {"set": file.name, "embedder": embedder.name} | {name: getattr(report, name) for name in report.__slots__}
    run.show(result, lambda: _report(f"{file.name}, with {embedder.name}", report, show=show))
    thresholds.enforce(result)


def _report(title: str, report: "Report", *, show: bool) -> None:
    if show:
        show_procedures(report.learned)
        say()
    say((title, "bold"))
    asked = f"{counted(report.goals, 'test goal')}, of which {report.successful:,} succeeded with tools"
    say(f"{counted(report.runs, 'run')} in {counted(report.folds, 'fold')}; {asked}")
    say()
    scores = report.first_procedure, report.nearest_episode
    rows = [
        (heading, *(f"{getattr(score, name):.1%}" for score in scores))
        for name, heading in _SHARES.items()
        if getattr(scores[0], name) is not None
    ]
    rows.append(("mean steps", *("-" if score.steps is None else f"{score.steps:.1f}" for score in scores)))
    display.table(("measure", "first procedure", "nearest episode"), rows, numbers_from=1)
    say()
    figures = {"procedures": f"{'at most ' * (report.folds > 1)}{report.procedures:,}"}
    if report.procedures:
        figures["mean steps"] = f"{report.steps:.1f}, from runs of {report.source_steps:.1f}"
        figures["shorter than their runs"] = f"{report.shorter:.0%}"
    display.fields(figures)
