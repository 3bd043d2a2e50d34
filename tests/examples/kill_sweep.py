"""Kills the support example at each of its commits in turn, resumes it, and prints what came of each try as JSON.

    python kill_sweep.py URL FOLDER [careless]

It is a program of its own so that it forks from a process with no other threads. Each try has a dataset of its own.
"""

import contextlib
import functools
import gc
import io
import itertools
import json
import os
import signal
import sys
import threading
import traceback
from pathlib import Path

from reverie import Memory, StepUnknown
from reverie._client.runs.run import Run
from reverie._store.postgres.backend import Postgres
from reverie._store.sqlite.backend import SQLite
from reverie.testing import HashEmbedder

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
import support_agent

TICKET = "ticket"
TOOLS = {name: getattr(support_agent, name) for name in ("look_up", "check", "renew")}


def at_each_commit(act):
    """Call `act` just before and just after each commit. Renewals of a lease come by the clock, and are left out."""

    def watched(transaction):
        @contextlib.contextmanager
        def watching(self, *, write):
            counts = write and threading.current_thread() is threading.main_thread()
            with transaction(self, write=write) as connection:
                yield connection
                if counts:
                    act()
            if counts:
                act()

        return watching

    for backend in SQLite, Postgres:
        backend.transaction = watched(backend.transaction)


class World:
    """What the tools have done. It is a file, so it outlives a kill and owes nothing to the store."""

    def __init__(self, path):
        self.path = path
        path.touch()
        for name, tool in TOOLS.items():
            setattr(support_agent, name, self.logged(name, tool))

    def logged(self, name, tool):
        @functools.wraps(tool)
        def call(account, *part):
            result = tool(account, *part)
            with self.path.open("a") as file:
                print(json.dumps([name, [account, *part], result]), file=file)
            return result

        return call

    def effects(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()]


def see_through(memory, world):
    """Drive the ticket to its end, approving and settling as its overseer would. Returns how steps were settled."""
    settled = []
    for _ in range(4):
        with contextlib.suppress(StepUnknown):
            if support_agent.handle(memory, TICKET, "larkspur", "Our photo uploads fail").status == "succeeded":
                return settled
        [pending] = memory.runs.waiting()
        if pending.kind == "approval":
            memory.runs.approve(pending.run, pending.name)
            continue
        call = [pending.name, list(pending.action.values())]
        results = [effect[2] for effect in world.effects() if effect[:2] == call]
        memory.runs.settle(pending.run, pending.name, *results[:1], rerun=not results)
        settled.append("had run" if results else "had not run")
    raise AssertionError("the run does not end")


def is_killed(memory, world, point):
    """Whether a process that handles the ticket lived to reach this point, and was killed there."""
    if (child := os.fork()) == 0:
        try:
            points = itertools.count()
            at_each_commit(lambda: next(points) == point and os.kill(os.getpid(), signal.SIGKILL))
            see_through(memory, world)
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL), f"the process to be killed at point {point} ended with {status}"
    return status != 0


def outcome(memory, world):
    runs = sorted(memory.runs.list(), key=lambda run: run.id)
    return {
        "effects": world.effects(),
        "steps": [[step.name, step.status, step.result] for run in runs for step in run.steps],
        "runs": [[run.id, run.status, run.state] for run in runs],
        "approvals": sum(act.kind == "approved" for act in runs[0].interventions),
        "notes": [note.text for note in memory.list(session=runs[0].session, status="all")],
        "records": sorted([record.kind, record.text] for record in memory.list(status="all")),
    }


def attempt(store, folder, point):
    name = f"point-{point}"
    memory, world = store.view(dataset=name), World(folder / name)
    with contextlib.redirect_stdout(io.StringIO()):
        killed = point is not None and is_killed(memory, world, point)
        settled = see_through(memory, world)
    return {"killed": killed, "settled": settled, "outcome": outcome(memory, world)}


def main(url, folder, careless=False):
    if careless:  # A step of unknown outcome is then run again, as it would be with no record of its start.
        Run.step = functools.partialmethod(Run.step, idempotent=True)
    with Memory(url, embedder=HashEmbedder(), background=False) as store:
        undisturbed = attempt(store, Path(folder), None)
        print(json.dumps(undisturbed))
        gc.freeze()  # A collection in a fork would copy every page of the parent.
        for point in itertools.count():
            tried = attempt(store, Path(folder), point)
            print(json.dumps(tried))
            if not tried["killed"] or tried["outcome"] != undisturbed["outcome"]:
                return


if __name__ == "__main__":
    main(*sys.argv[1:])
