"""Measure recall and write speed on SQLite against the project's targets, as ratios taken in one run.

    python benchmarks/speed.py longmemeval.jsonl.gz --work speed-stores

docs/benchmarks.md describes the method. Stores are kept in the work folder: empty it after changing what is stored.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import fidelity
import numpy as np
import stores
from corpus import Corpus

from reverie import Memory

DIMENSIONS = 384
#: The most that a recall may take, in bare scans, by the number of records.
SCAN_TARGETS = {100_000: 2.0, 1_000_000: 0.6}
#: Things that are compared take turns of this many calls, so that a change in the machine's load reaches them all.
TURN = 10
#: What the benchmark writes goes in this scope, and is erased afterwards.
WRITTEN = "/written"
WRITES, BATCH = 30, 100


class Figure(NamedTuple):
    name: str
    shown: str
    target: str = ""
    met: bool | None = None


def ratio(name: str, seconds: float, base: float, limit: float | None) -> Figure:
    shown = f"{seconds / base:.2f}× ({seconds * 1000:.1f} / {base * 1000:.1f} ms)"
    return Figure(name, shown) if limit is None else Figure(name, shown, f"≤ {limit:g}×", seconds / base <= limit)


def timed(call: Callable[..., object], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - start


def in_turns(calls: Mapping[Any, Callable[[Any], object]], inputs: Sequence[Any]) -> dict[Any, float]:
    """Each call's median time over the inputs."""
    times: dict[Any, list[float]] = {name: [] for name in calls}
    for start in range(0, len(inputs), TURN):
        for name, call in calls.items():
            times[name] += [timed(call, each) for each in inputs[start : start + TURN]]
    return {name: median(own) for name, own in times.items()}


def asked(corpus: Corpus) -> list[dict[str, Any]]:
    """The keywords of a recall for each question."""
    return [
        {"question": each.text, "now": each.at and each.at.isoformat(), "depth": "fast"} for each in corpus.questions
    ]


def recaller(memory: Memory, corpus: Corpus) -> Callable[[dict[str, Any]], object]:
    memory.recall(**asked(corpus)[0])
    return lambda options: memory.recall(**options)


def bare_scan(matrix: np.ndarray, _question: object = None) -> np.ndarray:
    scores = matrix @ matrix[0]
    top = np.argpartition(scores, -10)[-10:]
    return top[np.argsort(-scores[top])]


@contextmanager
def another_process(path: Path) -> Iterator[Callable[..., tuple[float, int]]]:
    """Call a method of a `Memory` in a new process, for its time and the process's peak memory."""
    command = [sys.executable, str(Path(__file__).with_name("fresh_process.py")), str(path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def call(method: str, **options: object) -> tuple[float, int]:
            print(json.dumps([method, options]), file=child.stdin, flush=True)
            return tuple(json.loads(child.stdout.readline()))

        yield call


def recalls(memories: Mapping[int, Memory], corpus: Corpus, rounds: int) -> Iterator[Figure]:
    matrix = np.random.default_rng(0).random((max(memories), DIMENSIONS), np.float32)
    calls = {}
    for size, memory in memories.items():
        calls["scan", size], calls["recall", size] = partial(bare_scan, matrix[:size]), recaller(memory, corpus)
    times = in_turns(calls, asked(corpus) * rounds)
    for size in memories:
        name = f"Recall against a bare scan, {size:,} records"
        yield ratio(name, times["recall", size], times["scan", size], SCAN_TARGETS.get(size))
    if {10_000, 100_000} <= memories.keys():
        yield ratio("Recall, 100,000 against 10,000 records", times["recall", 100_000], times["recall", 10_000], 3)
    processor = time.process_time()
    seconds = sum(timed(bare_scan, matrix) for _ in range(TURN))
    yield Figure("Cores that the bare scan kept busy", f"{(time.process_time() - processor) / seconds:.1f}")


def filtered(memory: Memory, size: int, corpus: Corpus) -> Iterator[Figure]:
    dates = sorted(note["at"] for note in corpus.notes(0, size))
    filters = {
        "no filter": {},
        "the oldest 1% by date": {"before": dates[size // 100]},
        "metadata that no record has": {"where": {"team": "none"}},
    }
    calls = {name: lambda options, own=own: memory.recall(**options, **own) for name, own in filters.items()}
    times = in_turns(calls, asked(corpus)[: 2 * TURN])
    for name in list(filters)[1:]:
        yield ratio(f"Recall filtered to {name}, {size:,} records", times[name], times["no filter"], None)


def writes(memories: Mapping[int, Memory], corpus: Corpus) -> Iterator[Figure]:
    fresh = [{**note, "scope": WRITTEN} for note in corpus.notes(100_000, 100_000 + WRITES * (BATCH + 2))]
    kinds = {
        "one message": [[note] for note in fresh[:WRITES]],
        "one fact": [[{"text": note["text"], "scope": WRITTEN}] for note in fresh[WRITES : 2 * WRITES]],
        f"{BATCH} messages": [fresh[start : start + BATCH] for start in range(2 * WRITES, len(fresh), BATCH)][:TURN],
    }
    for name, batches in kinds.items():
        times = in_turns({size: memories[size].remember_many for size in (10_000, 100_000)}, batches)
        yield ratio(f"Writing {name}, 100,000 against 10,000 records", times[100_000], times[10_000], 2)


def processes(path: Path, memory: Memory, size: int, corpus: Corpus) -> Iterator[Figure]:
    questions = asked(corpus)
    with another_process(path) as other:
        (first, _), *later = [other("recall", **options) for options in questions]
        added, peak = first - median(seconds for seconds, _ in later), later[-1][1]
        after, again = [], []
        for note, options in zip(corpus.notes(size, size + WRITES), questions, strict=False):
            other("remember", **note, scope=WRITTEN)
            after.append(timed(memory.recall, **options))
            again.append(timed(memory.recall, **options))

    name, shown = f"A new process's first recall adds, {size:,} records", f"{added:.2f} s"
    yield Figure(name, shown, "< 1 s", added < 1) if size == 100_000 else Figure(name, shown)
    name, shown = f"Peak memory of a new process, {size:,} records", f"{peak / 1e6:,.0f} MB"
    yield Figure(name, shown, "< 1 GB", peak < 1e9) if size == 1_000_000 else Figure(name, shown)
    name = f"Recall after another process's write against a repeat, {size:,} records"
    # A reload would add about what a first recall does, so a tenth of that tells the two apart.
    yield ratio(name, median(after), median(again), None)._replace(
        target="no reload", met=median(after) - median(again) < added / 10
    )


def neighbours(work: Path, corpus: Corpus, rounds: int) -> Figure:
    with (
        stores.opened(stores.of_size(work, corpus, stores.SMALL_RECORDS)) as alone,
        stores.opened(stores.crowded(work, corpus)) as among,
    ):
        times = in_turns({"alone": recaller(alone, corpus), "among": recaller(among, corpus)}, asked(corpus) * rounds)
    name = f"Recall from {stores.SMALL_RECORDS} records, among {stores.NEIGHBOURS:,} datasets against alone"
    return ratio(name, times["among"], times["alone"], 1.5)


def by_size(work: Path, corpus: Corpus, sizes: Sequence[int], rounds: int) -> Iterator[Figure]:
    paths = {size: stores.of_size(work, corpus, size) for size in sorted(sizes)}
    with ExitStack() as stack:
        memories = {size: stack.enter_context(stores.opened(path)) for size, path in paths.items()}
        for memory in memories.values():
            stack.callback(memory.forget, scope=WRITTEN)
        yield from recalls(memories, corpus, rounds)
        for size, memory in memories.items():
            if size == 100_000:
                yield from filtered(memory, size, corpus)
            if size >= 100_000:
                yield from processes(paths[size], memory, size, corpus)
        if {10_000, 100_000} <= memories.keys():
            yield from writes(memories, corpus)


def figures(arguments: argparse.Namespace) -> Iterator[Figure]:
    corpus, work = Corpus.read(arguments.set), arguments.work
    gc.freeze()  # Or the garbage collector's walks over the corpus would be timed.
    if "sizes" not in arguments.skip:
        yield from by_size(work, corpus, arguments.sizes, arguments.rounds)
    if "neighbours" not in arguments.skip:
        yield neighbours(work, corpus, arguments.rounds)
    if "fidelity" not in arguments.skip:
        share, vectors = fidelity.kept(arguments.set, work, arguments.cache or work / "embeddings.db")
        yield Figure(f"Exact top 10 kept, {vectors:,} real vectors", f"{share:.1%}", "≥ 98%", share >= 0.98)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path, help="the LongMemEval set, in the format of docs/evaluation.md")
    parser.add_argument("--work", type=Path, required=True, help="the folder that keeps the stores")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000], help="numbers of records")
    parser.add_argument("--rounds", type=int, default=2, help="how many times each question is asked")
    parser.add_argument("--cache", type=Path, help="a cache of the default model's embeddings (default: in --work)")
    parser.add_argument("--skip", nargs="+", default=[], choices=["sizes", "neighbours", "fidelity"])
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)

    blas = {name: value for name, value in os.environ.items() if name.startswith(("OPENBLAS_", "OMP_"))}
    print(f"{os.cpu_count()} cores, NumPy {np.__version__}, BLAS settings: {blas or 'none'}\n")
    print("| Figure | Measured | Target | Result |\n|---|---|---|---|")
    for name, shown, target, met in figures(arguments):
        print(f"| {name} | {shown} | {target} | {'' if met is None else 'met' if met else 'missed'} |", flush=True)


if __name__ == "__main__":
    main()
