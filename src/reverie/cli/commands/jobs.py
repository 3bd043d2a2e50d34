"""The `jobs` and `worker` commands, for the queue of background LLM work."""

import signal
import time
from typing import Annotated, Literal

from typer import Argument, Option

from reverie import Job, Memory, StoreError
from reverie.cli.display import format_time
from reverie.cli.invocation import Invocation
from reverie.cli.options import Limit, UsageError, without_none
from reverie.cli.terminal import count_of, echo, notify


def jobs(
    cli: Invocation,
    action: Annotated[
        Literal["list", "retry", "cancel"], Argument(metavar="ACTION", help="list, retry or cancel.")
    ] = "list",
    id: Annotated[
        str | None, Argument(metavar="ID", help="The job to retry or cancel. Default: all in the dataset.")
    ] = None,
    status: Annotated[
        Literal["pending", "running", "parked", "failed"] | None,
        Option("--status", metavar="STATUS", help="List only pending, running, parked or failed jobs."),
    ] = None,
    limit: Limit = 100,
) -> None:
    """List, retry or cancel unfinished LLM jobs. A job has the same id as its record."""
    if id if action == "list" else status:
        raise UsageError("an id goes with retry or cancel, and --status with list")
    with cli.open_existing() as memory:
        if action == "list":
            found = memory.jobs.list(dataset=cli.dataset(), status=status, limit=limit)
            cli.show(found, lambda: _print_jobs(found))
            return
        change, verb = (memory.jobs.retry, "queued") if action == "retry" else (memory.jobs.cancel, "cancelled")
        count = change(**without_none(id=id, dataset=cli.dataset(use_default=id is None)))
    cli.show_line({"jobs": count}, f"{verb} {count_of(count, 'job')}")


def _print_jobs(found: list[Job]) -> None:
    for job in found:
        due = f", due {format_time(job.due)}" if job.due and job.status != "running" else ""
        echo((job.status, "bold"), f" {job.id} in {job.dataset}, {count_of(job.attempts, 'attempt')}{due}")
        if job.error:
            echo((f"  {job.error}", "dim"))
    if not found:
        notify("note", "there are no unfinished jobs")


def worker(
    cli: Invocation,
    once: Annotated[bool, Option("--once", help="Stop when no job is due.")] = False,
    poll: Annotated[float, Option(metavar="SECONDS", min=0.01, max=3600, help="How often to look for jobs.")] = 2.0,
) -> None:
    """Run LLM jobs until stopped. Any number of workers can share a store."""
    # Treat SIGTERM like Ctrl-C, so that running jobs go back in the queue when a service manager stops the worker.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with cli.open_existing() as memory:
            view = cli.view(memory)
            if view.stats().llm is None:
                raise UsageError("a worker needs an LLM; give --llm or set REVERIE_LLM")
            if once:
                _report(cli, view.flush())
            while not once:
                _run_due_jobs(cli, view)
                time.sleep(poll)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _run_due_jobs(cli: Invocation, memory: Memory) -> None:
    """Run the jobs that are due. A temporary failure of the store is only a warning, so that the worker carries on."""
    try:
        if done := memory.flush():
            _report(cli, done)
    except StoreError as error:
        if not error.retryable and error.code != "outcome_unknown":
            raise
        notify("warning", str(error))


def _report(cli: Invocation, done: int) -> None:
    cli.show_line({"records": done}, f"finished {count_of(done, 'record')}")
