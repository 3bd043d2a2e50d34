"""The `export` and `load` commands, which move data between stores."""

import sys
from typing import Annotated

from typer import Argument, Option

from reverie import Loaded
from reverie.cli.invocation import Invocation
from reverie.cli.options import UsageError, without_none
from reverie.cli.terminal import count_of, echo, open_stdin, progress_bar, stdin_is_terminal


def export(
    cli: Invocation,
    file: Annotated[
        str, Argument(metavar="FILE", help="The file, gzipped if it ends in .gz. Default: standard output.")
    ] = "-",
    secrets: Annotated[
        bool, Option("--secrets", help="Keep the credentials in other users' runs, checkpoints and histories.")
    ] = False,
) -> None:
    """Write everything that you can read, or one --dataset, as JSON Lines.

    The export has every version and link, but no vectors. The store can stay in use meanwhile.
    """
    options = without_none(dataset=cli.dataset(), secrets=secrets)
    with cli.open_without_model() as memory:
        if file == "-" and sys.stdout.isatty():  # A progress bar would overwrite the output.
            memory.export(sys.stdout, **options)
            return
        with progress_bar("Exporting") as bar:
            target = sys.stdout.buffer if file == "-" else file
            count = memory.export(target, progress=bar.report, **options)
    if file != "-":
        cli.show_line({"records": count, "file": file}, f"exported {count_of(count, 'record')} to {file}")


def load(
    cli: Invocation,
    file: Annotated[str | None, Argument(metavar="FILE", help="An export. Default: standard input.")] = None,
    erased: Annotated[bool, Option("--erased", help="Also load records that were erased after the export.")] = False,
) -> None:
    """Add the contents of an export to the store.

    With --dataset, every record goes into that dataset. If loading is interrupted, run the command again to finish.
    """
    if file is None and stdin_is_terminal():
        raise UsageError("name the file to load, or pipe it in")
    options = without_none(dataset=cli.dataset(), erased=erased)
    with cli.open() as memory, progress_bar("Loading") as bar:
        source = open_stdin() if file is None or file == "-" else file
        report = memory.load(source, progress=bar.report, **options)
    cli.show(report, lambda: _print_report(report))


def _print_report(report: Loaded) -> None:
    echo(f"loaded {count_of(report.added, 'record')}")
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
            echo(f"{note}: {count:,}")
