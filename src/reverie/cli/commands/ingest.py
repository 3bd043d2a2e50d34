"""Reading files: `ingest`."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Exit, Option

from reverie._types.records import Origin
from reverie._types.reports import Ingested
from reverie.cli import terminal
from reverie.cli.invocation import Invocation
from reverie.cli.options import OptionGroup, UsageError, json_object, time_or_duration
from reverie.cli.terminal import say, working

_STYLES = {
    "added": "green",
    "updated": "green",
    "moved": "green",
    "failed": "bold red",
    "flaw": "red",
    "missing": "yellow",
}


def _detail(name: str, metavar: str | None, help: str, **more: Any) -> Any:
    return Option(name, metavar=metavar, help=help, rich_help_panel="Details of every passage", **more)


@dataclass
class Details(OptionGroup):
    scope: Annotated[str | None, _detail("--scope", "PATH", "Where they belong, such as /handbook.")] = None
    source: Annotated[str | None, _detail("--source", "TEXT", "What to call the file or folder.")] = None
    title: Annotated[str | None, _detail("--title", "TEXT", "A title in place of the document's own.")] = None
    at: Annotated[str | None, _detail("--at", "TIME", "When it was written.")] = None
    expires: Annotated[
        object, _detail("--expires", "WHEN", "When it stops being true: a time or a span.", parser=time_or_duration)
    ] = None
    origin: Annotated[Origin | None, _detail("--origin", "ORIGIN", "Who says so, such as record or tool.")] = None
    confidence: Annotated[float | None, _detail("--confidence", "0..1", "How sure it is.")] = None
    importance: Annotated[float | None, _detail("--importance", "0..1", "How much it matters.")] = None
    categories: Annotated[list[str] | None, _detail("--category", "NAME", "A category. Repeat it for more.")] = None
    metadata: Annotated[object, _detail("--metadata", "JSON", "Your own data.", parser=json_object)] = None
    verified: Annotated[bool | None, _detail("--verified/--unverified", None, "Whether it was checked.")] = None
    private: Annotated[bool | None, _detail("--private/--shared", None, "Whether only you see it.")] = None
    pinned: Annotated[bool | None, _detail("--pinned/--unpinned", None, "Whether it is pinned.")] = None


def ingest(
    run: Invocation,
    details: Details,
    paths: Annotated[
        list[str] | None, Argument(metavar="PATH...", help="Files and folders; - is standard input.")
    ] = None,
    name: Annotated[
        str | None, Option(metavar="FILE", help="A file name for standard input, which gives its format.")
    ] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="The encoding of text. Default: detected.")] = None,
    session: Annotated[str | None, Option(metavar="NAME", help="Keep it in this session and in no dataset.")] = None,
    prune: Annotated[
        bool | None,
        Option(
            "--prune/--no-prune",
            help="Retire every file that a folder lacks, or none. Default: those that were surely deleted.",
        ),
    ] = None,
) -> None:
    """Store files, folders and chat transcripts as passages that cite their place.

    Running it again does only what changed, and finishes a run that was interrupted. The exit status is 1 if a file,
    or a part of one, could not be read.
    """
    if not paths and terminal.is_terminal():
        raise UsageError("name the files or folders to ingest, or pipe one in")
    what = [terminal.stream() if path == "-" else path for path in dict.fromkeys(paths or ["-"])]
    options = details.given()
    options.update(dataset=run.dataset(use_default=session is None), session=session, name=name, encoding=encoding)
    with run.open() as memory, working("Ingesting") as bar:
        report = memory.ingest(what, prune=prune, progress=bar.report, **options)
    run.show({"ok": report.ok, "counts": report.counts, "files": report.files}, lambda: _show(report))
    if not report.ok:
        raise Exit(1)


def _show(report: Ingested) -> None:
    for label, line in report.lines():
        say((f"{label:<8}", _STYLES.get(label, "dim")), line)
    say(report.summary)
