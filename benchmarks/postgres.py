"""Times Reverie on PostgreSQL, with real sentences and an embedder that costs next to nothing.

    python benchmarks/postgres.py SET.jsonl.gz postgresql://HOST/DATABASE

It builds three stores, in the schemas bench_alone, bench_crowd and bench_large, and a later run reuses them.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from threading import Barrier

import numpy as np
from corpus import Corpus

from reverie import Memory
from reverie.testing import HashEmbedder

SMALL = 100
BATCH = 5_000
WARM_UP = 10


def open_store(database: str, name: str) -> Memory:
    return Memory(f"{database}{'&' if '?' in database else '?'}schema=bench_{name}", embedder=HashEmbedder())


def fill(memory: Memory, corpus: Corpus, datasets: int, size: int) -> None:
    """Write what is missing of that many datasets, named by number, and bring the indexes up to date."""
    held = {dataset.name: dataset.records for dataset in memory.datasets()}
    written, began = 0, time.perf_counter()
    for number in range(datasets):
        for start in range(held.get(str(number), 0), size, BATCH):
            notes = corpus.notes(number * size + start, number * size + min(start + BATCH, size))
            written += len(memory.remember_many(list(notes), dataset=str(number)))
    loaded = time.perf_counter()
    memory.compact()
    if written:
        print(f"  wrote {written:,} records at {written / (loaded - began):,.0f} a second")
    print(f"  indexed and vacuumed in {time.perf_counter() - loaded:.0f} s", flush=True)


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def ask(memory: Memory, question: str, **filters: object) -> float:
    return timed(partial(memory.recall, question, datasets=["0"], depth="fast", **filters))


def report(label: str, times: Sequence[float]) -> None:
    p50, p95 = np.percentile(times, [50, 95])
    print(f"  {label:<42} p50 {p50:7.1f} ms   p95 {p95:7.1f} ms", flush=True)


def small_among_many(database: str, corpus: Corpus, questions: list[str], datasets: int) -> None:
    print(f"A dataset of {SMALL} records")
    with open_store(database, "alone") as alone, open_store(database, "crowd") as crowd:
        fill(alone, corpus, 1, SMALL)
        fill(crowd, corpus, datasets, SMALL)
        # In turns, so that a change in the machine's load falls on both.
        times = np.array([(ask(alone, question), ask(crowd, question)) for question in questions])[WARM_UP:]
    report("alone", times[:, 0])
    report(f"among {datasets:,} datasets", times[:, 1])
    print(f"  ratio of the medians: {np.median(times[:, 1]) / np.median(times[:, 0]):.2f}")


def client(database: str, questions: list[str], start: Barrier) -> list[float]:
    with open_store(database, "large") as memory:
        for question in questions[:WARM_UP]:
            ask(memory, question)
        start.wait(timeout=600)
        return [ask(memory, question) for question in questions[WARM_UP:]]


def large(database: str, corpus: Corpus, questions: list[str], records: int, clients: int) -> None:
    print(f"A dataset of {records:,} records")
    with open_store(database, "large") as memory:
        fill(memory, corpus, 1, records)
        print(f"  {memory.stats().size / records:,.0f} bytes a record, with every index")
        report("recall, 1 client", [ask(memory, question) for question in questions][WARM_UP:])
        report("recall that a filter leaves empty", [ask(memory, text, scope="/none") for text in questions[:50]])
        extra = [{**note, "source": "benchmark"} for note in corpus.notes(records, records + 50)]
        report("write of one record", [timed(partial(memory.remember, dataset="0", **note)) for note in extra])
        memory.forget(dataset="0", source="benchmark")

    spawn = multiprocessing.get_context("spawn")
    shares = [list(islice(cycle(questions), 61 * n, 61 * n + len(questions) // 2)) for n in range(clients)]
    with spawn.Manager() as shared, ProcessPoolExecutor(clients, spawn) as pool:
        times = list(pool.map(partial(client, database, start=shared.Barrier(clients)), shares))
    report(f"recall, {clients} clients that never pause", np.concatenate(times))
    print(f"  {sum(map(len, times)) / max(map(sum, times)) * 1000:.0f} recalls a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path, help="a retrieval set, for its sentences and questions")
    parser.add_argument("database", help="a postgresql:// URL")
    parser.add_argument("--only", choices=["small", "large"])
    parser.add_argument("--datasets", type=int, default=1_000)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--questions", type=int, default=200)
    options = parser.parse_args()
    corpus = Corpus.read(options.set)
    questions = list(islice(cycle(question.text for question in corpus.questions), options.questions + WARM_UP))
    if options.only != "large":
        small_among_many(options.database, corpus, questions, options.datasets)
    if options.only != "small":
        large(options.database, corpus, questions, options.records, options.clients)


if __name__ == "__main__":
    main()
