"""Measuring: `eval facts`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from reverie.cli import display
from reverie.cli.commands.evals import Cache, cached_embedder, scratch_store
from reverie.cli.invocation import Invocation
from reverie.cli.terminal import counted, say, working
from reverie.cli.thresholds import Thresholds
from reverie.evals._figures import Share
from reverie.evals.facts import TOP, evaluate, read_pairs, steps

_HEADINGS = {
    "current_above_stale": f"updates: current in the top {TOP}, above stale",
    "stale_superseded": "updates: stale superseded",
    "coexisting_lost": "coexisting: wrongly superseded or merged",
    "coexisting_first": "coexisting: still first",
    "duplicates_merged": "duplicates: merged",
    "current_first": "updates: current first",
}


def facts(
    run: Invocation,
    thresholds: Thresholds,
    file: Annotated[Path, Argument(metavar="FILE", help="Labelled pairs in JSON Lines, plain or gzipped.")],
    cache: Cache = None,
) -> None:
    """Score consolidation on pairs of facts: updates, repeats and facts that both hold.

    It runs on a scratch store and ignores REVERIE_URL. With --url it runs in that store, in a dataset of its own that
    it erases afterwards.
    """
    run.refuse_dataset("an evaluation makes its own datasets")
    pairs = read_pairs(file)
    embedder = cached_embedder(run.embedder, cache)
    with scratch_store(run, embedder, None) as memory, working("Scoring", steps(pairs)) as bar:
        measures = evaluate(memory, pairs, advance=bar.advance)
    result = {"set": file.name, "embedder": embedder.name, "pairs": len(pairs), "measures": measures}
    run.show(result, lambda: _show(f"{file.name}, {counted(len(pairs), 'pair')}, with {embedder.name}", measures))
    thresholds.enforce(result)


def _show(title: str, measures: dict[str, Share]) -> None:
    say((title, "bold"))
    say()
    rows = [
        (_HEADINGS[name], f"{one.count:,}", f"{one.total:,}", "-" if one.share is None else f"{one.share:.1%}")
        for name, one in measures.items()
    ]
    display.table(("measure", "count", "of", "share"), rows, numbers_from=1)
