"""What runs in a system's own environment: `worker SYSTEM TASK JOB RESULT`, the last two being JSON files."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path

from benchmarks.rivals import client

#: However slow a call is, this many are timed.
FEWEST_CALLS = 3


def answer(system: type, job: dict) -> Iterator[dict]:
    """Load each store, and give every search's results for its questions."""
    answers: dict[str, list] = {}
    for store in job["stores"]:
        memory = system(Path(store["folder"]))
        memory.load(store["notes"])
        for name, search in memory.searches.items():
            answers.setdefault(name, []).append([search(question) for question in store["questions"]])
        memory.close()
    yield answers


def measure(system: type, job: dict) -> Iterator[dict]:
    """Time a store that another process loaded. Figures come as they are known, in case the process is stopped."""
    memory = system(Path(job["folder"]))
    search = next(iter(memory.searches.values()))
    first, *questions = job["questions"]
    if not search(first):
        raise RuntimeError("The loaded store answered with nothing.")
    yield {"start": time.time() - job["launched"]}
    yield {"recalls": timed(search, questions, job["cap"]), "peak_bytes": peak_bytes(Path("/proc/self"))}

    # The first write may import and connect.
    memory.write(job["facts"][0])
    writes = timed(memory.write, job["facts"][1:], job["cap"])
    memory.close()
    yield {"writes": writes}


def timed(call: Callable, arguments: list, cap: float) -> list[float]:
    """Seconds for each call, less any that the stand-in spent on a text that the system made up."""
    seconds: list[float] = []
    for argument in arguments:
        modelled, started = client.model_seconds(), time.perf_counter()
        call(argument)
        seconds.append(time.perf_counter() - started - (client.model_seconds() - modelled))
        if sum(seconds) > cap and len(seconds) >= FEWEST_CALLS:
            break
    return seconds


def peak_bytes(process: Path) -> int:
    """Of a process and its descendants, since cognee keeps its databases in others."""
    own = sum(1024 * int(size) for size in re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text()))
    children = [child for tasks in process.glob("task/*/children") for child in tasks.read_text().split()]
    return own + sum(peak_bytes(Path("/proc", child)) for child in children)


def main() -> None:
    name, task, job, result = sys.argv[1:]
    system = import_module(f"benchmarks.rivals.systems.{name}").System
    known: dict = {}
    for figures in {"answer": answer, "measure": measure}[task](system, json.loads(Path(job).read_text())):
        known |= figures
        Path(result).write_text(json.dumps(known))


if __name__ == "__main__":
    main()
