"""The commands under `reverie eval`, and `reverie runs stats`.

Each command imports its evaluation when it runs, so that the other commands start quickly.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from reverie import InvalidInput, Memory
from reverie.cli.commands.learning import print_procedures
from reverie.cli.display import print_fields, print_table
from reverie.cli.invocation import Invocation
from reverie.cli.options import DEPTH_HELP, Reranker, UsageError, without_none
from reverie.cli.terminal import count_of, echo, fields_of, progress_bar
from reverie.cli.thresholds import Thresholds

if TYPE_CHECKING:
    from reverie.embedders import Embedder
    from reverie.evals import _procedures, run_stats
    from reverie.evals._figures import Share
    from reverie.evals.retrieval import Method
    from reverie.evals.retrieval import Report as RetrievalReport
    from reverie.evals.scenarios import Report as ScenarioReport

DataFile = Annotated[Path, Argument(metavar="FILE", help="The labelled data, in JSON Lines, plain or gzipped.")]
Cache = Annotated[Path | None, Option(metavar="PATH", help="The embedding cache. Default: in your cache folder.")]

#: Recall is always reported at this k, as well as at --k.
_FIXED_CUTOFF = 5
_MAX_MISSES_SHOWN = 20
_METHOD_HEADINGS: "dict[Method, str]" = {"hybrid": "Reverie", "keywords": "BM25", "vectors": "vectors"}
_PROCEDURE_HEADINGS = {
    "right": "fits the goal's family",
    "holds_all": "holds every tool that the run used",
    "recall": "share of the run's tools that it holds",
    "precision": "share of its tools that the run used",
    "offered": "something was suggested",
}


def scenarios(
    cli: Invocation,
    thresholds: Thresholds,
    file: Annotated[
        Path | None, Argument(metavar="FILE", help="Scenarios in TOML. Default: the built-in ones.")
    ] = None,
    ablate: Annotated[bool, Option("--ablate", help="Also play them with each feature switched off in turn.")] = False,
    example: Annotated[bool, Option("--example", help="Print the built-in file, to start your own from.")] = False,
    cache: Cache = None,
    reranker: Reranker = None,
) -> None:
    """Play scripted scenarios with no memory, session memory only and full memory, and score the results.

    It moves the clock and acts as several users, so it always runs on a temporary store.
    """
    from reverie.evals.scenarios import count_steps, evaluate
    from reverie.evals.scenarios._steps import BUILT_IN, read_scenarios

    if cli.url or cli.datasets or cli.user or cli.read_only:
        raise UsageError("--url, --dataset, --user and --read-only do not apply: scenarios run on a scratch store")
    if example:
        if file or ablate or thresholds.require or cli.json:
            raise UsageError("--example only prints a file; leave out FILE, --ablate, --require and --json")
        sys.stdout.write(BUILT_IN.read_text(encoding="utf-8"))
        return
    cases, name = read_scenarios(file or BUILT_IN), file.name if file else "built-in"
    embedder = _load_embedder(cli, cache)
    with progress_bar("Playing", count_steps(cases, ablate=ablate)) as bar:
        report = evaluate(
            cases,
            ablate=ablate,
            advance=bar.advance,
            embedder=embedder,
            reranker=reranker,
            llm=cli.llm,
            llm_limit=cli.llm_limit,
            session_idle=cli.session_idle,
        )
    result = {"set": name, "embedder": embedder.name, "scenarios": len(cases)} | fields_of(report)
    title = f"{name}, {count_of(len(cases), 'scenario')}, with {embedder.name}"
    cli.show(result, lambda: _print_scenarios(title, report))
    thresholds.enforce(result)


def _print_scenarios(title: str, report: "ScenarioReport") -> None:
    from reverie.evals.scenarios._checks import LOWER_IS_BETTER
    from reverie.evals.scenarios._play import FEATURES

    echo((title, "bold"))
    echo()
    columns = report.baselines["none"], report.baselines["session"], report.measures
    rows = [(name, *(str(column[name]) for column in columns)) for name in report.measures]
    print_table(("measure", "no memory", "session only", "full memory"), rows, numbers=3, total=True)
    echo((f"Lower is better for {LOWER_IS_BETTER}, and higher for the rest.", "dim"))
    if report.without:
        echo()
        rows = [
            (feature, name, str(report.measures[name]), str(measures[name]))
            for feature, measures in report.without.items()
            for name in FEATURES[feature]
        ]
        print_table(("switched off", "measure", "with it", "without it"), rows, numbers=2)
    if report.misses:
        echo()
        echo(("Missed with full memory", "bold"))
    for miss in report.misses:
        echo(f"{miss.scenario}, step {miss.step}: {miss.fault} ({miss.measure})")


def retrieval(
    cli: Invocation,
    thresholds: Thresholds,
    file: DataFile,
    k: Annotated[int, Option("--k", "-k", metavar="K", min=1, help="Score the first K results, and the first 5.")] = 10,
    cache: Cache = None,
    depth: Annotated[Literal["fast", "auto", "deep"], Option("--depth", metavar="DEPTH", help=DEPTH_HELP)] = "auto",
    reranker: Reranker = None,
    foreign: Annotated[
        Path | None, Option(metavar="OTHER_SET", help="Also ask this set's questions, which should get low confidence.")
    ] = None,
    answers: Annotated[bool, Option("--answers", help="Also have the LLM answer each question, and grade it.")] = False,
) -> None:
    """Score recall on a set of questions, by group, beside BM25-only and vector-only baselines.

    It ignores REVERIE_URL and uses a temporary store, or temporary datasets in the store that --url names.
    """
    from reverie.evals.retrieval import count_steps, evaluate
    from reverie.evals.sets import read_set

    # Reading the file once first finds a bad line before minutes are spent. A pipe cannot be read twice.
    total = sum(map(count_steps, read_set(file))) if file.is_file() else None
    questions = [question for store in read_set(foreign) for question in store.questions] if foreign else []
    if foreign and not questions:
        raise InvalidInput(f"{foreign} has no questions")
    cutoffs = sorted({_FIXED_CUTOFF, k})
    with _open_store(cli, cache, reranker) as (memory, embedder), progress_bar("Scoring", total) as bar:
        report = evaluate(
            memory,
            read_set(file),
            cutoffs=cutoffs,
            k=k,
            depth=depth,
            foreign=questions,
            answers=answers,
            advance=bar.advance,
        )
    result = {"set": file.name, "embedder": embedder.name, "k": k, "depth": depth} | fields_of(report)
    title = f"{file.name}, with {embedder.name}, at depth {depth}"
    cli.show(result, lambda: _print_retrieval(title, report, cutoffs, k))
    thresholds.enforce(result)


def _print_retrieval(title: str, report: "RetrievalReport", cutoffs: list[int], k: int) -> None:
    from reverie.evals.retrieval import LOW_CONFIDENCE

    sizes = [(report.stores, "store"), (report.items, "item"), (report.overall.questions, "question")]
    left_out = f", and {report.unanswerable:,} with no evidence left out" if report.unanswerable else ""
    echo((title, "bold"))
    echo(", ".join(count_of(*size) for size in sizes) + left_out)
    for cutoff in reversed(cutoffs):
        echo()
        rows = [
            (name, f"{score.questions:,}", *(f"{score.recall[method][cutoff]:.3f}" for method in _METHOD_HEADINGS))
            for name, score in [*report.groups.items(), ("overall", report.overall)]
        ]
        print_table((f"recall@{cutoff}", "questions", *_METHOD_HEADINGS.values()), rows, numbers=4, total=True)
    echo()
    figures = {
        f"calibration error@{k}": f"{report.calibration_error:.3f}",
        f"AUROC@{k}": "needs both hits and misses" if report.auroc is None else f"{report.auroc:.3f}",
        "median recall": f"{report.median_ms:.1f} ms",
    }
    if report.foreign_doubted is not None:
        asked = count_of(report.foreign_questions, "question")
        figures[f"foreign under {LOW_CONFIDENCE}"] = f"{report.foreign_doubted:.1%} of {asked}"
    print_fields(figures)
    if answers := report.answers:
        echo()
        rows = [(name, str(share)) for name, share in [*answers.by_group.items(), ("overall", answers.correct)]]
        print_table(("answers", "correct"), rows, numbers=1, total=True)
        echo()
        counts = {"unjudged": answers.unjudged, "failed": answers.failed}
        print_fields({"judged by": answers.llm, "rightly declined": str(answers.declined), **counts})


def facts(cli: Invocation, thresholds: Thresholds, file: DataFile, cache: Cache = None) -> None:
    """Score consolidation on pairs of facts: updates, duplicates, and facts that are both true.

    It ignores REVERIE_URL and uses a temporary store, or a temporary dataset in the store that --url names.
    """
    from reverie.evals._facts import MEASURES, count_steps, evaluate, read_pairs

    pairs = read_pairs(file)
    with _open_store(cli, cache) as (memory, embedder), progress_bar("Scoring", count_steps(pairs)) as bar:
        measures = evaluate(memory, pairs, advance=bar.advance)

    result = {"set": file.name, "embedder": embedder.name, "pairs": len(pairs), "measures": measures}
    title = f"{file.name}, {count_of(len(pairs), 'pair')}, with {embedder.name}"
    cli.show(result, lambda: _print_shares(title, MEASURES, measures))
    thresholds.enforce(result)


def chats(
    cli: Invocation,
    thresholds: Thresholds,
    file: DataFile,
    max_tokens: Annotated[int, Option(metavar="N", min=0, help="The profile's budget, at 4 characters a token.")] = 400,
    cache: Cache = None,
    reranker: Reranker = None,
) -> None:
    """Score recall and the profile on chats in which things change.

    It ignores REVERIE_URL and uses a temporary store, or temporary datasets in the store that --url names.
    """
    from reverie.evals._chats import MEASURES, count_steps, evaluate
    from reverie.evals.sets import read_set

    stores = list(read_set(file))
    with (
        _open_store(cli, cache, reranker) as (memory, embedder),
        progress_bar("Scoring", sum(map(count_steps, stores))) as bar,
    ):
        measures = evaluate(memory, stores, max_tokens=max_tokens, advance=bar.advance)
    result = {"set": file.name, "embedder": embedder.name, "stores": len(stores), "measures": measures}
    title = f"{file.name}, {count_of(len(stores), 'store')}, with {embedder.name}"
    cli.show(result, lambda: _print_shares(title, MEASURES, measures))
    thresholds.enforce(result)


def _print_shares(title: str, headings: dict[str, str], measures: "dict[str, Share]") -> None:
    echo((title, "bold"))
    echo()
    rows = [
        (headings[name], f"{one.count:,}", f"{one.total:,}", "-" if one.share is None else f"{one.share:.1%}")
        for name, one in measures.items()
    ]
    print_table(("measure", "count", "of", "share"), rows, numbers=3)


def procedures(
    cli: Invocation,
    thresholds: Thresholds,
    file: DataFile,
    show: Annotated[bool, Option("--show", help="Print the procedures too.")] = False,
    cache: Cache = None,
) -> None:
    """Learn procedures from some agent runs, and score the one that is suggested for each of the other runs' goals.

    It ignores REVERIE_URL and uses a temporary store, or a temporary dataset in the store that --url names.
    """
    from reverie.evals._procedures import count_steps, evaluate, read_runs

    runs = read_runs(file)
    with _open_store(cli, cache) as (memory, embedder), progress_bar("Scoring", count_steps(runs)) as bar:
        report = evaluate(memory, embedder, runs, advance=bar.advance)
    result = {"set": file.name, "embedder": embedder.name} | fields_of(report)
    cli.show(result, lambda: _print_procedure_scores(f"{file.name}, with {embedder.name}", report, show))
    thresholds.enforce(result)


def _print_procedure_scores(title: str, report: "_procedures.Report", show_learned: bool) -> None:
    if show_learned:
        print_procedures(report.learned)
        echo()
    echo((title, "bold"))
    asked = f"{count_of(report.goals, 'test goal')}, of which {report.successful:,} succeeded with tools"
    echo(f"{count_of(report.runs, 'run')} in {count_of(report.folds, 'fold')}; {asked}")
    echo()
    scores = report.first_procedure, report.nearest_episode
    rows = [
        (heading, *(f"{getattr(score, name):.1%}" for score in scores))
        for name, heading in _PROCEDURE_HEADINGS.items()
        if getattr(scores[0], name) is not None
    ]
    rows.append(("mean steps", *("-" if score.steps is None else f"{score.steps:.1f}" for score in scores)))
    print_table(("measure", "first procedure", "nearest episode"), rows, numbers=2)
    echo()
    figures = {"procedures": f"{'at most ' * (report.folds > 1)}{report.procedures:,}"}
    if report.procedures:
        figures["mean steps"] = f"{report.steps:.1f}, from runs of {report.source_steps:.1f}"
        figures["shorter than their runs"] = f"{report.shorter:.0%}"
    print_fields(figures)


def stats(
    cli: Invocation,
    thresholds: Thresholds,
    expected: Annotated[
        Path | None, Option(metavar="FILE", help="The routes and tools that runs should take, in JSON Lines.")
    ] = None,
    limit: Annotated[
        int | None,
        Option("--limit", "-n", metavar="N", help="Read the newest N runs and their children. Default: 10000."),
    ] = None,
) -> None:
    """Show statistics of runs, with and without a briefing: completion, tool choice, recovery, cost and more."""
    from reverie.evals import expected_runs, run_stats

    expectations = expected_runs.read_expected(expected) if expected else []
    with cli.open_existing() as memory:
        report = run_stats.evaluate(memory, expectations, dataset=cli.dataset(), **without_none(limit=limit))
    cli.show(report, lambda: _print_run_stats(report))
    thresholds.enforce(report)


def _print_run_stats(report: "run_stats.Report") -> None:
    columns = report.overall, report.briefing["with"], report.briefing["without"]
    rows = [
        (name, *(_format_figure(getattr(column, name)) for column in columns)) for name in fields_of(report.overall)
    ]
    print_table(("measure", "overall", "with a briefing", "without"), rows, numbers=3)
    if report.misses:
        echo()
        rows = [
            (miss.run, miss.choice, *(", ".join(map(str, names)) or "-" for names in (miss.expected, miss.actual)))
            for miss in report.misses[:_MAX_MISSES_SHOWN]
        ]
        print_table(("run", "missed", "expected", "actual"), rows)
    if len(report.misses) > _MAX_MISSES_SHOWN:
        echo((f"And {len(report.misses) - _MAX_MISSES_SHOWN:,} more, which --json lists.", "dim"))


def _format_figure(figure: object) -> str:
    if isinstance(figure, float):
        return f"{figure:,.2f}" if figure >= 1 else f"{figure:.3g}"
    return "-" if figure is None else str(figure)


def _load_embedder(cli: Invocation, cache: Path | None) -> "Embedder":
    """Load the embedding model that the options name, with a cache of its vectors on disk."""
    from platformdirs import user_cache_path

    from reverie.embedders import DEFAULT_EMBEDDER, CachedEmbedder, load_embedder

    if (name := cli.embedder) is None:
        name = os.environ.get("REVERIE_EMBEDDER") or DEFAULT_EMBEDDER
    return CachedEmbedder(load_embedder(name), cache or user_cache_path("reverie") / "embeddings.db")


@contextmanager
def _open_store(cli: Invocation, cache: Path | None, reranker: object = None) -> Iterator[tuple[Memory, "Embedder"]]:
    """Open the store that --url names, or else a temporary one. Yield it with its embedder."""
    cli.refuse_dataset("an evaluation makes its own datasets")
    embedder = _load_embedder(cli, cache)
    with TemporaryDirectory(prefix="reverie-eval-") as folder:
        url = Path(folder, "eval.db") if cli.url is None else cli.url
        with cli.open(url=url, embedder=embedder, reranker=reranker) as memory:
            yield memory, embedder
