"""Measuring: `eval retrieval`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from reverie import InvalidInput, Memory
from reverie.cli import display
from reverie.cli.invocation import Invocation
from reverie.cli.options import Depth, RerankerName, reranker_choice
from reverie.cli.terminal import counted, say, working
from reverie.cli.thresholds import Thresholds
from reverie.evals.answers import Answers
from reverie.evals.retrieval import DOUBT, Method, Report, evaluate, steps
from reverie.evals.sets import read_set

if TYPE_CHECKING:
    from reverie.embedders import Embedder

Cache = Annotated[
    Path | None, Option(metavar="PATH", help="The embedding cache. Default: a file in your cache folder.")
]

_ALWAYS_SHOWN = 5
_HEADINGS: dict[Method, str] = {"hybrid": "Reverie", "keywords": "BM25", "vectors": "vectors"}


def retrieval(
    run: Invocation,
    thresholds: Thresholds,
    file: Annotated[Path, Argument(metavar="FILE", help="A set in JSON Lines, plain or gzipped.")],
    k: Annotated[int, Option("--k", "-k", metavar="K", min=1, help="Score the first K results, and the first 5.")] = 10,
    cache: Cache = None,
    depth: Depth = "auto",
    reranker: RerankerName = None,
    foreign: Annotated[
        Path | None, Option(metavar="OTHER_SET", help="Also ask this set's questions, which should get low confidence.")
    ] = None,
    answers: Annotated[bool, Option("--answers", help="Also have the LLM answer each question, and judge it.")] = False,
) -> None:
    """Score recall on a set, by group and beside BM25-only and vector-only baselines.

    It runs on a scratch store and ignores REVERIE_URL. With --url it runs in that store, in datasets of its own that it
    erases afterwards.
    """
    run.refuse_dataset("an evaluation makes its own datasets")
    # Reading the file once first finds a bad line before minutes are spent. A pipe cannot be read twice.
    total = sum(map(steps, read_set(file))) if file.is_file() else None
    strangers = [question for store in read_set(foreign) for question in store.questions] if foreign else []
    if foreign and not strangers:
        raise InvalidInput(f"{foreign} has no questions")
    cutoffs = sorted({_ALWAYS_SHOWN, k})
    embedder = cached_embedder(run.embedder, cache)
    with scratch_store(run, embedder, reranker) as memory, working("Scoring", total) as bar:
        report = evaluate(
            memory,
            read_set(file),
            cutoffs=cutoffs,
            k=k,
            depth=depth,
            foreign=strangers,
            answers=answers,
            advance=bar.advance,
        )
    about = {"set": file.name, "embedder": embedder.name, "k": k, "depth": depth}
    result = about | {name: getattr(report, name) for name in Report.__dataclass_fields__}
    run.show(result, lambda: _show(report, f"{file.name}, with {embedder.name}, at depth {depth}", cutoffs, k))
    thresholds.enforce(result)


def cached_embedder(spec: str | None, cache: Path | None) -> "Embedder":
    from platformdirs import user_cache_path

    from reverie.embedders import DEFAULT_EMBEDDER, CachedEmbedder, load_embedder

    if spec is None:
        spec = os.environ.get("REVERIE_EMBEDDER") or DEFAULT_EMBEDDER
    return CachedEmbedder(load_embedder(spec), cache or user_cache_path("reverie") / "embeddings.db")


@contextmanager
def scratch_store(run: Invocation, embedder: "Embedder", reranker: str | None) -> Iterator[Memory]:
    with TemporaryDirectory(prefix="reverie-eval-") as folder:
        url = Path(folder, "eval.db") if run.url is None else run.url
        with run.open(url=url, embedder=embedder, reranker=reranker_choice(reranker)) as memory:
            yield memory


def _show(report: Report, title: str, cutoffs: list[int], judged: int) -> None:
    sizes = [(report.stores, "store"), (report.items, "item"), (report.overall.questions, "question")]
    left_out = f", and {report.unanswerable:,} with no evidence left out" if report.unanswerable else ""
    say((title, "bold"))
    say(", ".join(counted(*size) for size in sizes) + left_out)
    for k in reversed(cutoffs):
        say()
        rows = [
            (name, f"{score.questions:,}", *(f"{score.recall[method][k]:.3f}" for method in _HEADINGS))
            for name, score in [*report.groups.items(), ("overall", report.overall)]
        ]
        display.table((f"recall@{k}", "questions", *_HEADINGS.values()), rows, numbers_from=1, total=True)
    say()
    figures = {
        f"calibration error@{judged}": f"{report.calibration_error:.3f}",
        f"AUROC@{judged}": "needs both hits and misses" if report.auroc is None else f"{report.auroc:.3f}",
        "median recall": f"{report.median_ms:.1f} ms",
    }
    if report.foreign_doubted is not None:
        asked = counted(report.foreign_questions, "question")
        figures[f"foreign under {DOUBT}"] = f"{report.foreign_doubted:.1%} of {asked}"
    display.fields(figures)
    if report.answers:
        _show_answers(report.answers)


def _show_answers(answers: Answers) -> None:
    say()
    rows = [(name, str(share)) for name, share in [*answers.by_group.items(), ("overall", answers.correct)]]
    display.table(("answers", "correct"), rows, numbers_from=1, total=True)
    say()
    counts = {"unjudged": answers.unjudged, "failed": answers.failed}
    display.fields({"judged by": answers.llm, "rightly declined": str(answers.declined), **counts})
