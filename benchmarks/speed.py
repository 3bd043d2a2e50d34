"""Measure recall and write speed on SQLite, as ratios taken in one run.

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
#: Compared calls alternate in turns of this many, so that a change in the machine's load affects them equally.
TURN = 10
#: What the benchmark writes goes in this scope, and is erased afterwards.
WRITTEN = "/written"
WRITES, BATCH = 30, 100


class Figure(NamedTuple):
    name: str
    shown: str


def ratio(name: str, seconds: float, base: float) -> Figure:
    return Figure(name, f"{seconds / base:.2f}× ({seconds * 1000:.1f} / {base * 1000:.1f} ms)")


def timed(call: Callable[..., object], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - start


def median_times(calls: Mapping[Any, Callable[[Any], object]], inputs: Sequence[Any]) -> dict[Any, float]:
    """Return each call's median time over the inputs."""
    times: dict[Any, list[float]] = {name: [] for name in calls}
    for start in range(0, len(inputs), TURN):
        for name, call in calls.items():
            times[name] += [timed(call, each) for each in inputs[start : start + TURN]]
    return {name: median(own) for name, own in times.items()}


def recall_options(corpus: Corpus) -> list[dict[str, Any]]:
    """Return the keywords of a recall for each of the corpus's questions."""
    return [
        {"question": each.text, "now": each.at and each.at.isoformat(), "depth": "fast"} for each in corpus.questions
    ]


def recaller(memory: Memory, corpus: Corpus) -> Callable[[dict[str, Any]], object]:
    """Warm up `memory` with one recall, and return a function that recalls with the given keywords."""
    memory.recall(**recall_options(corpus)[0])
    return lambda options: memory.recall(**options)


def numpy_scan(matrix: np.ndarray, _question: object = None) -> np.ndarray:
    """Return the ten rows nearest to the first, by brute force. It is the baseline for a recall's time."""
    scores = matrix @ matrix[0]
    top = np.argpartition(scores, -10)[-10:]
    return top[np.argsort(-scores[top])]


@contextmanager
def another_process(path: Path) -> Iterator[Callable[..., tuple[float, int]]]:
    """Open the store in a new process, and yield a function that calls a `Memory` method there.

    The function returns the call's time in seconds and the process's peak memory in bytes.
    """
    command = [sys.executable, str(Path(__file__).with_name("fresh_process.py")), str(path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def call(method: str, **options: object) -> tuple[float, int]:
            print(json.dumps([method, options]), file=child.stdin, flush=True)
            return tuple(json.loads(child.stdout.readline()))

        yield call


def measure_recalls(memories: Mapping[int, Memory], corpus: Corpus, rounds: int) -> Iterator[Figure]:
    matrix = np.random.default_rng(0).random((max(memories), DIMENSIONS), np.float32)
    calls = {}
    for size, memory in memories.items():
        calls["scan", size], calls["recall", size] = partial(numpy_scan, matrix[:size]), recaller(memory, corpus)
    times = median_times(calls, recall_options(corpus) * rounds)
    for size in memories:
        name = f"Recall against a NumPy scan, {size:,} records"
        yield ratio(name, times["recall", size], times["scan", size])
    if {10_000, 100_000} <= memories.keys():
        yield ratio("Recall, 100,000 against 10,000 records", times["recall", 100_000], times["recall", 10_000])
    processor = time.process_time()
    seconds = sum(timed(numpy_scan, matrix) for _ in range(TURN))
    yield Figure("Cores that the NumPy scan kept busy", f"{(time.process_time() - processor) / seconds:.1f}")


def measure_filters(memory: Memory, size: int, corpus: Corpus) -> Iterator[Figure]:
    dates = sorted(note["at"] for note in corpus.notes(0, size))
    filters = {
        "no filter": {},
        "the oldest 1% by date": {"before": dates[size // 100]},
        "metadata that no record has": {"where": {"team": "none"}},
    }
    calls = {name: lambda options, own=own: memory.recall(**options, **own) for name, own in filters.items()}
    times = median_times(calls, recall_options(corpus)[: 2 * TURN])
    for name in list(filters)[1:]:
        yield ratio(f"Recall filtered to {name}, {size:,} records", times[name], times["no filter"])


def measure_writes(memories: Mapping[int, Memory], corpus: Corpus) -> Iterator[Figure]:
    fresh = [{**note, "scope": WRITTEN} for note in corpus.notes(100_000, 100_000 + WRITES * (BATCH + 2))]
    kinds = {
        "one message": [[note] for note in fresh[:WRITES]],
        "one fact": [[{"text": note["text"], "scope": WRITTEN}] for note in fresh[WRITES : 2 * WRITES]],
        f"{BATCH} messages": [fresh[start : start + BATCH] for start in range(2 * WRITES, len(fresh), BATCH)][:TURN],
    }
    for name, batches in kinds.items():
        times = median_times({size: memories[size].remember_many for size in (10_000, 100_000)}, batches)
        yield ratio(f"Writing {name}, 100,000 against 10,000 records", times[100_000], times[10_000])


def measure_processes(path: Path, memory: Memory, size: int, corpus: Corpus) -> Iterator[Figure]:
    questions = recall_options(corpus)
    with another_process(path) as other:
        (first, _), *later = [other("recall", **options) for options in questions]
        added, peak = first - median(seconds for seconds, _ in later), later[-1][1]
        after, again = [], []
        for note, options in zip(corpus.notes(size, size + WRITES), questions, strict=False):
            other("remember", **note, scope=WRITTEN)
            after.append(timed(memory.recall, **options))
            again.append(timed(memory.recall, **options))

    yield Figure(f"A new process's first recall adds, {size:,} records", f"{added:.2f} s")
    yield Figure(f"Peak memory of a new process, {size:,} records", f"{peak / 1e6:,.0f} MB")
    name = f"Recall after another process's write against a repeat, {size:,} records"
    yield ratio(name, median(after), median(again))


def measure_neighbours(work: Path, corpus: Corpus, rounds: int) -> Figure:
    with (
        stores.opened(stores.of_size(work, corpus, stores.SMALL_RECORDS)) as alone,
        stores.opened(stores.crowded(work, corpus)) as among,
    ):
        times = median_times(
            {"alone": recaller(alone, corpus), "among": recaller(among, corpus)}, recall_options(corpus) * rounds
        )
    name = f"Recall from {stores.SMALL_RECORDS} records, among {stores.NEIGHBOURS:,} datasets against alone"
    return ratio(name, times["among"], times["alone"])


def measure_sizes(work: Path, corpus: Corpus, sizes: Sequence[int], rounds: int) -> Iterator[Figure]:
    paths = {size: stores.of_size(work, corpus, size) for size in sorted(sizes)}
    with ExitStack() as stack:
        memories = {size: stack.enter_context(stores.opened(path)) for size, path in paths.items()}
        for memory in memories.values():
            stack.callback(memory.forget, scope=WRITTEN)
        yield from measure_recalls(memories, corpus, rounds)
        for size, memory in memories.items():
            if size == 100_000:
                yield from measure_filters(memory, size, corpus)
            if size >= 100_000:
                yield from measure_processes(paths[size], memory, size, corpus)
        if {10_000, 100_000} <= memories.keys():
            yield from measure_writes(memories, corpus)


def figures(arguments: argparse.Namespace) -> Iterator[Figure]:
    corpus, work = Corpus.read(arguments.set), arguments.work
    gc.freeze()  # Or the garbage collector's walks over the corpus would be timed.
    if "sizes" not in arguments.skip:
        yield from measure_sizes(work, corpus, arguments.sizes, arguments.rounds)
    if "neighbours" not in arguments.skip:
        yield measure_neighbours(work, corpus, arguments.rounds)
    if "fidelity" not in arguments.skip:
        share, vectors = fidelity.kept(arguments.set, work, arguments.cache or work / "embeddings.db")
        yield Figure(f"Exact top 10 kept, {vectors:,} real vectors", f"{share:.1%}")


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
    print("| Figure | Measured |\n|---|---|")
    for name, shown in figures(arguments):
        print(f"| {name} | {shown} |", flush=True)


if __name__ == "__main__":
    main()
