"""The steps of a run. Each is saved as it ends, and is not done again."""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import product
from pathlib import Path

from benchmarks.rivals import bulk, cold, precision
from benchmarks.rivals.environments import PACKAGES, Environments, base, size
from benchmarks.rivals.stand_in import StandIn
from benchmarks.rivals.workload import SIZES, Workload
from reverie.embedders import CachedEmbedder, load_embedder

#: Seconds after which a series of timed calls ends early, and after which a timed or an untimed process is stopped.
SERIES_CAP, TIMED_CAP, UNTIMED_CAP = 10, 150, 1800
#: Each system's turns at each size.
TURNS = (5, 3)
#: A turn ends once its recalls have taken this long, or after this many processes.
LEAST_SECONDS, MOST_PROCESSES = 1.2, 4
#: Other configurations, which are timed once, on the small store, for a note.
VARIANTS = ("reverie_llm", "crewai_default")


class Run:
    def __init__(self, conversations: Path, pairs: Path, work: Path) -> None:
        self._conversations, self._work = conversations, work
        self._workload = Workload(conversations, pairs)
        self._environments = Environments(work)
        self.results: dict[str, dict] = {}

    def prepare(self, python: str) -> None:
        """Install, score and load. Nothing here is timed, so two things go on at once."""
        for system in PACKAGES:
            self._step(f"{system}-install", self._environments.install, system, python)
        steps = [(f"{system}-score", self._score, system) for system in PACKAGES]
        steps += [(f"{system}-load-{n}", self._load, system, n) for n in reversed(SIZES) for system in PACKAGES]
        if not all(self._file(name).exists() for name, *_ in steps):
            self._stand_in  # noqa: B018 (started before two threads can each start one)
        steps.append(("precision", precision.measure, self._conversations))
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda step: self._step(*step), steps))

    def time(self) -> None:
        """The systems take turns, so that a slow spell of the machine does not fall on one alone."""
        for records, turns in zip(SIZES, TURNS, strict=True):
            for turn, system in product(range(turns), PACKAGES):
                self._turn(system, records, turn)
        for system in VARIANTS:
            self._step(f"{system}-time-{min(SIZES)}-0", self._time, system, min(SIZES))
        self._step("cold", self._cold)
        self._step("bulk", bulk.measure, self._conversations)

    def _turn(self, system: str, records: int, turn: int) -> None:
        """A quick system gets several processes, so that it too is timed over more than a moment."""
        seconds = 0.0
        for process in range(MOST_PROCESSES):
            self._step(name := f"{system}-time-{records}-{turn}-{process}", self._time, system, records)
            seconds += sum(self.results[name].get("recalls", [LEAST_SECONDS]))
            if seconds >= LEAST_SECONDS:
                return

    @cached_property
    def _stand_in(self) -> StandIn:
        stores = [*self._workload.scored(), self._workload.sized(max(SIZES))]
        embedder = CachedEmbedder(load_embedder("default"), self._work / "vectors.cache")
        stand_in = StandIn(embedder, [question["text"] for store in stores for question in store["questions"]])
        stand_in.vectors([note["text"] for store in stores for note in store["notes"]])
        return stand_in

    def _file(self, name: str) -> Path:
        return self._work / "results" / f"{name}.json"

    def _step(self, name: str, function: Callable[..., dict], *arguments: object) -> None:
        file = self._file(name)
        if not file.exists():
            started = time.perf_counter()
            result = {**function(*arguments), "load_average": os.getloadavg()[0]}
            file.parent.mkdir(exist_ok=True)
            file.write_text(json.dumps(result))
            print(f"{name}: {time.perf_counter() - started:.0f} s", file=sys.stderr)
        self.results[name] = json.loads(file.read_text())

    def _answer(self, system: str, stores: list[dict], name: str) -> dict:
        port = self._stand_in.server_port
        answers = self._environments.run(
            system, "answer", {"stores": stores}, name=name, port=port, seconds=UNTIMED_CAP
        )
        if not answers:
            raise RuntimeError(f"{name} did not end in time. Try again on a quieter machine.")
        return answers

    def _score(self, system: str) -> dict:
        stores = [
            {**store, "folder": str(self._emptied(f"{system}-scored-{n}"))}
            for n, store in enumerate(self._workload.scored())
        ]
        answers = self._answer(system, stores, f"{system}-score")
        return {"searches": {search: self._workload.score(found) for search, found in answers.items()}}

    def _load(self, system: str, records: int) -> dict:
        folder = self._emptied(f"{system}-{records}")
        self._answer(system, [{**self._workload.sized(records), "folder": str(folder)}], f"{system}-load-{records}")
        shutil.copytree(folder, self._emptied(f"{system}-{records}-loaded"), dirs_exist_ok=True)
        return {"bytes": size(folder)}

    def _restored(self, system: str, records: int) -> Path:
        """The store as it was loaded, and where: cognee's records its own path."""
        folder = self._emptied(f"{system}-{records}")
        return shutil.copytree(f"{folder}-loaded", folder, dirs_exist_ok=True)

    def _time(self, system: str, records: int) -> dict:
        port, folder = self._stand_in.server_port, self._restored(base(system), records)
        self._stand_in.take_prompts()
        job = {"folder": str(folder), "questions": self._workload.timed_questions, "facts": self._workload.timed_facts}
        job |= {"cap": SERIES_CAP, "launched": time.time()}
        name = f"{system}-time-{records}"
        figures = self._environments.run(system, "measure", job, name=name, port=port, seconds=TIMED_CAP)
        if "writes" in figures:
            figures["tokens"] = self._environments.tokens(self._stand_in.take_prompts()) / (len(figures["writes"]) + 1)
        return figures

    def _cold(self) -> dict:
        store = self._restored("reverie", min(SIZES)) / "reverie.db"
        return cold.measure(self._environments, store, self._workload.timed_questions)

    def _emptied(self, name: str) -> Path:
        folder = self._work / "stores" / name
        if folder.exists():
            shutil.rmtree(folder)
        folder.mkdir(parents=True)
        return folder
