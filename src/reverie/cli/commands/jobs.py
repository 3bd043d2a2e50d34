"""Work that waits for an LLM: `jobs` and `worker`."""

import signal
import time
from typing import Annotated, Literal

from typer import Argument, Option

from reverie import Job, Memory, StoreError
from reverie._protocol.base import or_omitted
from reverie._types.records import JobStatus
from reverie.cli import display
from reverie.cli.invocation import Invocation
from reverie.cli.options import UsageError
from reverie.cli.terminal import counted, notice, say


def jobs(
    run: Invocation,
    action: Annotated[
        Literal["list", "retry", "cancel"], Argument(metavar="ACTION", help="list, retry or cancel.")
    ] = "list",
    id: Annotated[
        str | None, Argument(metavar="ID", help="The job to retry or cancel. Default: the dataset's.")
    ] = None,
    status: Annotated[
        JobStatus | None, Option("--status", metavar="STATUS", help="List only pending, running, parked or failed.")
    ] = None,
    limit: Annotated[int, Option("--limit", "-n", metavar="N", help="The most jobs to list.")] = 100,
) -> None:
    """List, retry or cancel the LLM work that is not done. A job has its record's id."""
    if id if action == "list" else status:
        raise UsageError("an id goes with retry or cancel, and --status with list")
    with run.open_existing() as memory:
        if action == "list":
            found = memory.jobs.list(dataset=run.dataset(), status=status, limit=limit)
            run.show(found, lambda: _show(found))
            return
        change, did = (memory.jobs.retry, "queued") if action == "retry" else (memory.jobs.cancel, "cancelled")
        count = change(or_omitted(id), dataset=or_omitted(run.dataset(use_default=id is None)))
    run.show({"jobs": count}, lambda: say(f"{did} {counted(count, 'job')}"))


def _show(found: list[Job]) -> None:
    for job in found:
        due = f", due {display.when(job.due)}" if job.due and job.status != "running" else ""
        say((job.status, "bold"), f" {job.id} in {job.dataset}, {counted(job.attempts, 'attempt')}{due}")
        if job.error:
            say((f"  {job.error}", "dim"))
    if not found:
        notice("note", "there are no unfinished jobs")


def worker(
    run: Invocation,
    once: Annotated[bool, Option("--once", help="Stop when no job is due.")] = False,
    poll: Annotated[float, Option(metavar="SECONDS", min=0.01, max=3600, help="How often to look for jobs.")] = 2.0,
) -> None:
    """Run LLM jobs until stopped. Any number of workers can share a store."""
    # A service manager's stop then puts the jobs in hand back, as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with run.open_existing() as memory:
            view = run.narrowed(memory)
            if view.stats().llm is None:
                raise UsageError("a worker needs an LLM; give --llm or set REVERIE_LLM")
            if once:
                _report(run, view.flush())
            while not once:
                _round(run, view)
                time.sleep(poll)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _round(run: Invocation, memory: Memory) -> None:
    try:
        if done := memory.flush():
            _report(run, done)
    except StoreError as error:
        if not error.retryable and error.code != "outcome_unknown":
            raise
        notice("warning", str(error))


def _report(run: Invocation, done: int) -> None:
    run.show({"records": done}, lambda: say(f"finished {counted(done, 'record')}"))
