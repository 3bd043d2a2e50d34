"""Two servers on one PostgreSQL under many clients, with one server killed midway.

    python benchmarks/servers.py [postgresql://HOST/DATABASE]

With no database it starts a throwaway one, as the tests do, but with fsync on. It exits with 1 if an acknowledged
write is missing or was made twice.
"""

import argparse
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

import httpx2
import numpy as np
import psycopg

from reverie import Memory

WORDS = "kiln glaze invoice refund server deploy backup ticket budget meeting garden piano harbour winter audit".split()  # noqa: SIM905
PERIODS = ("both servers", "one server")


@dataclass
class Tally:
    """What one client did. A call is its route, when it began and how long it took, retries included."""

    calls: list[tuple[str, float, float]] = field(default_factory=list)
    acknowledged: dict[str, str] = field(default_factory=dict)
    retries: int = 0


@contextmanager
def throwaway_database() -> Iterator[str]:
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from postgres_server import Server

    with Server() as server:
        with psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET fsync = on")
            connection.execute("SELECT pg_reload_conf()")
        yield server.url


@contextmanager
def scratch_store(database: str) -> Iterator[str]:
    schema = f"bench_servers_{uuid4().hex}"
    try:
        yield f"{database}{'&' if '?' in database else '?'}schema={schema}"
    finally:
        with psycopg.connect(database, autocommit=True) as connection:
            connection.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


@contextmanager
def server(store: str, embedder: str) -> Iterator[tuple[subprocess.Popen[str], str]]:
    options = ["--url", store, "--embedder", embedder, "--llm", "off", "--port", "0", "--rate", "0", "--quiet"]
    command = [sys.executable, "-m", "reverie.cli", "serve", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child, child.stdout.readline().split()[1]
        finally:
            child.terminate()


def work(number: int, key: str, urls: list[str], stop: threading.Event) -> Tally:
    """Write and recall in turn, with no pause. A request that gets no reply goes to the other server as it was."""
    tally, rng, urls = Tally(), random.Random(number), urls[::-1] if number % 2 else urls[:]

    def call(route: str, body: object) -> object:
        began, headers = time.perf_counter(), {"Idempotency-Key": uuid4().hex}
        try:
            reply = http.post(f"{urls[0]}/v1/{route}", json=body, headers=headers)
        except httpx2.TransportError:
            tally.retries += 1
            urls.reverse()
            reply = http.post(f"{urls[0]}/v1/{route}", json=body, headers=headers)
        tally.calls.append((route, began, time.perf_counter() - began))
        return reply.raise_for_status().json()

    with httpx2.Client(headers={"Authorization": f"Bearer {key}"}, timeout=120, trust_env=False) as http:
        while not stop.is_set():
            # Each turn of a thread is kept even if it repeats another, so a write that is made twice shows.
            text = f"Note {len(tally.acknowledged)} of client {number}: {' '.join(rng.choices(WORDS, k=12))}."
            [saved] = call("remember", {"text": text, "kind": "message", "thread": "notes"})
            tally.acknowledged[saved["id"]] = text
            call("recall", {"question": " ".join(rng.sample(WORDS, 3)), "depth": "fast"})
    return tally


def report(tallies: list[Tally], moments: list[float]) -> None:
    print("| Serving | Call | Calls a second | p50 (ms) | p95 (ms) |\n|---|---|---|---|---|")
    calls = [call for tally in tallies for call in tally.calls]
    for period, start, end in zip(PERIODS, moments, moments[1:], strict=False):
        for route in ("remember", "recall"):
            taken = [seconds for name, began, seconds in calls if name == route and start <= began + seconds < end]
            p50, p95 = np.percentile(taken or [np.nan], [50, 95]) * 1000
            print(f"| {period} | `{route}` | {len(taken) / (end - start):.0f} | {p50:.0f} | {p95:.0f} |")


def audit(memory: Memory, tallies: list[Tally]) -> bool:
    lost = repeated = 0
    for number, tally in enumerate(tallies):
        stored = {record.id: record.text for record in memory.view(user=f"client{number}").list(status="all")}
        lost += sum(stored.get(id) != text for id, text in tally.acknowledged.items())
        repeated += sum(copies - 1 for copies in Counter(stored.values()).values())
    acknowledged, retries = sum(len(tally.acknowledged) for tally in tallies), sum(tally.retries for tally in tallies)
    print(
        f"\n{acknowledged:,} writes acknowledged, {lost} lost, {repeated} made twice; {retries} calls were sent again"
    )
    return not (lost or repeated)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("database", nargs="?")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=60, help="measured in all, half before the kill")
    parser.add_argument("--warm-up", type=float, default=10, help="seconds that are not measured")
    parser.add_argument("--embedder", default="hash", help="hash costs next to nothing; default is the real model")
    options = parser.parse_args()
    with ExitStack() as stack:
        store = stack.enter_context(scratch_store(options.database or stack.enter_context(throwaway_database())))
        memory = stack.enter_context(Memory(store, embedder=options.embedder, llm=False))
        keys = [memory.access.keys.create(f"client{number}") for number in range(options.clients)]
        (doomed, first), (_, second) = (stack.enter_context(server(store, options.embedder)) for _ in range(2))
        pool, stop = stack.enter_context(ThreadPoolExecutor(options.clients)), threading.Event()
        stack.callback(stop.set)
        clients = [pool.submit(work, number, key, [first, second], stop) for number, key in enumerate(keys)]
        time.sleep(options.warm_up)
        moments = [time.perf_counter()]
        for ending in (doomed.kill, stop.set):
            time.sleep(options.seconds / 2)
            ending()
            moments.append(time.perf_counter())
        tallies = [client.result() for client in clients]
        report(tallies, moments)
        return 0 if audit(memory, tallies) else 1


if __name__ == "__main__":
    sys.exit(main())
