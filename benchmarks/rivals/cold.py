"""A whole `reverie recall` process, with the real model, against a process that only imports mem0."""

import subprocess
import time
from pathlib import Path

from benchmarks.rivals.environments import Environments

ROUNDS = 9


def measure(environments: Environments, store: Path, questions: list[dict]) -> dict[str, list[float]]:
    """They take turns, and each recall has another question. The first round only fills the file cache."""
    variables = {**environments.variables(0), "REVERIE_EMBEDDER": "default", "REVERIE_URL": str(store)}
    del variables["HF_HUB_OFFLINE"]
    seconds: dict[str, list[float]] = {"reverie": [], "mem0": []}
    for question in questions[: ROUNDS + 1]:
        commands = {
            "reverie": [environments.program("reverie", "reverie"), "recall", question["text"]],
            "mem0": [environments.program("mem0"), "-c", "import mem0"],
        }
        for system, command in commands.items():
            started = time.perf_counter()
            ended = subprocess.run(command, env=variables, cwd=environments.work, capture_output=True, text=True)
            seconds[system].append(time.perf_counter() - started)
            # Without its model, recall would warn and go on by keywords, which is quicker.
            if ended.returncode or "warning" in ended.stderr.lower():
                raise RuntimeError(f"The cold start of {system} went wrong: {ended.stderr}")
    return {system: times[1:] for system, times in seconds.items()}
