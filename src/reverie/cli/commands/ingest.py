"""The `ingest` command, which stores files and folders."""

from typing import Annotated

from typer import Argument, Exit, Option

from reverie import Ingested
from reverie.cli.invocation import Invocation
from reverie.cli.options import Details, Session, UsageError
from reverie.cli.terminal import echo, open_stdin, progress_bar, stdin_is_terminal

_PRUNE_HELP = "Retire all files that are missing from a folder, or none. Default: only those certain to be deleted."
_STYLES = {
    "added": "green",
    "updated": "green",
    "moved": "green",
    "failed": "bold red",
    "flaw": "red",
    "missing": "yellow",
}


def ingest(
    cli: Invocation,
    details: Details,
    paths: Annotated[
        list[str] | None, Argument(metavar="PATH...", help="Files and folders, or - for standard input.")
    ] = None,
    name: Annotated[
        str | None, Option(metavar="FILE", help="A file name for standard input, to tell its format.")
    ] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="The text encoding. Default: detected.")] = None,
    session: Session = None,
    prune: Annotated[bool | None, Option("--prune/--no-prune", help=_PRUNE_HELP)] = None,
) -> None:
    """Store files, folders and chat transcripts as passages that cite where they came from.

    Running it again stores only what changed, and finishes interrupted work. The record details apply to every passage:
    --source replaces the path of the file or folder, and --title the document's title. The exit status is 1 if a file,
    or part of one, could not be read.
    """
    if not paths and stdin_is_terminal():
        raise UsageError("name the files or folders to ingest, or pipe one in")
    sources = [open_stdin() if path == "-" else path for path in dict.fromkeys(paths or ["-"])]
    options = details.keywords()
    options.update(dataset=cli.dataset(use_default=session is None), session=session, name=name, encoding=encoding)
    with cli.open() as memory, progress_bar("Ingesting") as bar:
        report = memory.ingest(sources, prune=prune, progress=bar.report, **options)
    cli.show({"ok": report.ok, "counts": report.counts, "files": report.files}, lambda: _print_report(report))
    if not report.ok:
        raise Exit(1)


def _print_report(report: Ingested) -> None:
    for label, line in report.lines():
        echo((f"{label:<8}", _STYLES.get(label, "dim")), line)
    echo(report.summary)
