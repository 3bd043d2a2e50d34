"""Moving and checking a store: `export`, `load`, `backup` and `doctor`."""

import sys
from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Exit, Option

from reverie import Health, Loaded, Memory
from reverie._protocol.base import or_omitted
from reverie.cli import terminal
from reverie.cli.invocation import Invocation
from reverie.cli.options import UsageError
from reverie.cli.terminal import counted, say, working

#: For commands that embed nothing, so that they work whatever is wrong with the configured model.
_NO_MODEL = "hash"
_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


def _open_without_model(run: Invocation) -> Memory:
    return run.open(read_only=True, embedder=None if run.is_remote else _NO_MODEL)


def export(
    run: Invocation,
    file: Annotated[
        str, Argument(metavar="FILE", help="Where to write; a name in .gz is compressed. Default: standard output.")
    ] = "-",
    secrets: Annotated[
        bool, Option("--secrets", help="Keep the credentials in other users' runs, checkpoints and histories.")
    ] = False,
) -> None:
    """Write all that you can read, or one --dataset, as JSON Lines.

    It holds every version and link, and no vectors. The store can be in use meanwhile.
    """
    dataset = or_omitted(run.dataset())
    with _open_without_model(run) as memory:
        if file == "-" and sys.stdout.isatty():  # As text, which a progress bar would write over.
            memory.export(sys.stdout, dataset=dataset, secrets=secrets)
            return
        with working("Exporting") as bar:
            target = sys.stdout.buffer if file == "-" else file
            count = memory.export(target, dataset=dataset, secrets=secrets, progress=bar.report)
    if file != "-":
        run.show({"records": count, "file": file}, lambda: say(f"exported {counted(count, 'record')} to {file}"))


def load(
    run: Invocation,
    file: Annotated[str | None, Argument(metavar="FILE", help="An export. Default: standard input.")] = None,
    erased: Annotated[bool, Option("--erased", help="Also bring back what was erased since the export.")] = False,
) -> None:
    """Add an export's contents to the store.

    With --dataset, the records of all its datasets go into that one. If the work is interrupted, the same command
    finishes it.
    """
    if file is None and terminal.is_terminal():
        raise UsageError("name the file to load, or pipe it in")
    dataset = or_omitted(run.dataset())
    with run.open() as memory, working("Loading") as bar:
        source = terminal.stream() if file is None or file == "-" else file
        report = memory.load(source, dataset=dataset, erased=erased, progress=bar.report)
    run.show(report, lambda: _show_loaded(report))


def _show_loaded(report: Loaded) -> None:
    say(f"loaded {counted(report.added, 'record')}")
    notes = {
        "already here": report.existing,
        "merged with a current record": report.merged,
        "stored under your name instead of their author's": report.reassigned,
        "runs and checkpoint threads added": report.journals,
        "runs and checkpoint threads already here": report.existing_journals,
        "left out, as erased since the export": report.erased,
        "refused by the write policy": report.refused,
        "with credentials redacted": report.redacted,
        "lines ignored (access rules, or sessions that are expired or out of reach)": report.ignored,
    }
    for note, count in notes.items():
        if count:
            say(f"{note}: {count:,}")


def backup(
    run: Invocation,
    file: Annotated[str, Argument(metavar="FILE", help="Where to put the copy.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Copy a SQLite store, even while it is in use.

    The copy is a store: open it with --url.
    """
    run.refuse_dataset("a backup holds the whole store; export takes one dataset")
    if file == "-":
        raise UsageError("a backup needs a file; export can write to standard output")
    with _open_without_model(run) as memory, working("Copying"):
        size = memory.backup(file, overwrite=overwrite)
    run.show({"size": size, "file": file}, lambda: say(f"copied {decimal(size)} to {file}"))


def doctor(run: Invocation) -> None:
    """Check the store and its embedding model, and say what to do about any fault.

    It changes nothing. The exit status is 1 if a check failed.
    """
    run.refuse_dataset("doctor checks the whole store")
    with run.open(read_only=True) as memory, working("Checking"):
        health = memory.doctor()
    run.show(health, lambda: _show_health(health))
    if not health.ok:
        raise Exit(1)


def _show_health(health: Health) -> None:
    for check in health.checks:
        say((f"{check.status:<8}", _STYLES[check.status]), f"{check.name:<10} {check.detail}")
        if check.advice:
            say(" " * 19, (check.advice, "bold"))
