"""Time the graph's queries on generated facts in which a few companies and tools are hubs.

    python benchmarks/graph.py --facts 50000 --store graph.db

The store is filled on the first run and kept for later ones.
"""

import argparse
import random
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from reverie import Memory
from reverie.testing import HashEmbedder

WORDS = [
    "".join(parts).title() for parts in product("bdgkmprtvz", "aiou", "lnrm", "bdgkptvz", ("an", "or", "ik", "um"))
]
BATCH, QUERIES = 2_000, 15


def generate(size: int) -> tuple[list[str], list[str], list[str]]:
    """Return `size` facts, a sample of the people in them, and the companies, the most mentioned first."""
    rng = random.Random(0)
    words = rng.sample(WORDS, len(WORDS))
    companies, tools, names = words[:500], words[500:700], words[700:]
    people = sorted({" ".join(rng.sample(names, 2)) for _ in range(size // 3)})

    def popular(among: list[str]) -> str:
        return among[int(len(among) ** rng.random()) - 1]

    facts = [f"{person} works at {popular(companies)}." for person in people]
    facts += [f"{person} uses {popular(tools)}." for person in people]
    facts += [f"{company} uses {popular(tools)}." for company in companies]
    facts += ["{} manages {}.".format(*rng.sample(people, 2)) for _ in range(size - len(facts))]
    rng.shuffle(facts)
    return facts, rng.sample(people, 4 * QUERIES), companies


def report(name: str, calls: list[Callable[[], Any]]) -> None:
    """Time `calls` twice and print a table row. The second pass finds the parsed texts in the cache."""
    passes = []
    for _ in range(2):
        times, results = [], []
        for call in calls:
            start = time.perf_counter()
            results.append(call())
            times.append(1000 * (time.perf_counter() - start))
        passes.append(f"{median(times):,.0f} | {max(times):,.0f}")
    complete = sum(getattr(result, "complete", True) for result in results)
    print(f"| {name} | {' | '.join(passes)} | {complete} of {len(calls)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--facts", type=int, default=50_000)
    parser.add_argument("--store", default=":memory:")
    options = parser.parse_args()
    facts, people, companies = generate(options.facts)
    with Memory(options.store, embedder=HashEmbedder()) as memory, TemporaryDirectory() as folder:
        for start in range(memory.stats().records, len(facts), BATCH):
            # Keyed facts skip consolidation, which would slow the filling and has no effect on the queries.
            batch = enumerate(facts[start : start + BATCH], start)
            memory.remember_many([{"text": text, "key": str(number)} for number, text in batch], scope="/")
        graph = memory.graph
        print(f"{len(facts):,} facts; the largest hub is in {sum(companies[0] in fact for fact in facts):,}")
        print("| Query | Median ms | Most ms | Again: median | Again: most | Complete |\n|---|---|---|---|---|---|")
        report("Profile of a person", [partial(graph.entity, name) for name in people[:QUERIES]])
        report("Profile of a hub", [partial(graph.entity, name) for name in companies[:3]])
        report("Neighbours of a person", [partial(graph.neighbours, name) for name in people[QUERIES : 2 * QUERIES]])
        report("The same, depth 2", [partial(graph.neighbours, name, 2) for name in people[QUERIES : 2 * QUERIES]])
        pairs = list(zip(people[2 * QUERIES : 3 * QUERIES], people[3 * QUERIES :], strict=True))
        report("Path between two people", [partial(graph.path, *pair) for pair in pairs])
        report("Most mentioned entities", [graph.entities])
        report("Export", [partial(graph.export, Path(folder, "graph.graphml"), overwrite=True)])
        print(f"{sum(bool(graph.path(*pair)) for pair in pairs)} of {len(pairs)} paths were found")


if __name__ == "__main__":
    main()
