"""How an ingest's time and memory grow with the file: python benchmarks/ingest.py [--lines N] [--url URL]

Each run is a process of its own, with the hash embedder, so the figures are Reverie's and not a model's. Times are
CPU seconds of that process, which leaves out a database server's.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from uuid import uuid4

from reverie import Memory

LINES = {
    "txt": lambda n: f"Shipment {n} left the depot at gate {n % 97}, and reached bay {n % 89} on time. " * 4 + "\n",
    "csv": lambda n: f"{n},gate {n % 97},bay {n % 89}",
    "jsonl": lambda n: json.dumps({"shipment": n, "from": f"gate {n % 97}", "to": f"bay {n % 89}"}),
}
#: How many lines each run's file has gained at its start and at its end.
RUNS = {"First time": (0, 0), "Unchanged": (0, 0), "Line added at the end": (0, 1), "Line added at the start": (1, 1)}


def write(path: Path, first: int, last: int) -> None:
    line = LINES[path.suffix[1:]]
    with path.open("w") as file:
        file.write("shipment,from,to\n" if path.suffix == ".csv" else "")
        file.writelines(line(number) + "\n" for number in range(first, last))


def measure(url: str, dataset: str, path: Path) -> str:
    with Memory(url, dataset=dataset, embedder="hash") as memory:
        start = time.process_time()
        report = memory.ingest(path)
        seconds = time.process_time() - start
    if not report.ok:
        raise SystemExit(str(report))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{seconds:.2f} s, {peak:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=2_000, help="the smaller size; the larger is ten times it")
    parser.add_argument("--formats", nargs="+", choices=LINES, default=list(LINES))
    parser.add_argument("--url", help="a scratch store; default: a new SQLite file for each size")
    parser.add_argument("--first-only", action="store_true", help="leave out the runs that ingest again")
    options = parser.parse_args()
    runs = list(RUNS)[: 1 if options.first_only else None]
    print(f"| Format | Lines | {' | '.join(runs)} |")
    print("|---" * (2 + len(runs)) + "|")
    for suffix in options.formats:
        for count in options.lines, options.lines * 10:
            with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
                path, url, dataset = Path(folder, f"log.{suffix}"), options.url or f"{folder}/store.db", uuid4().hex
                cells = []
                for before, after in map(RUNS.__getitem__, runs):
                    write(path, 1 - before, count + 1 + after)
                    cells.append(pool.submit(measure, url, dataset, path).result())
                print(f"| {suffix} | {count:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
