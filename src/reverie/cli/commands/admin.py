"""Commands that maintain a whole store: `flush`, `compact`, `reembed`, `backup` and `doctor`."""

from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Exit

from reverie import Health
from reverie.cli.invocation import Invocation
from reverie.cli.options import Overwrite, UsageError
from reverie.cli.terminal import count_of, echo, progress_bar

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


def flush(cli: Invocation) -> None:
    """Finish deferred work, such as embedding the records that have no vector."""
    with cli.open() as memory, progress_bar("Catching up") as bar:
        done = cli.view(memory, use_default=False).flush(progress=bar.report)
    summary = f"caught up on {count_of(done, 'record')}" if done else "nothing was waiting"
    cli.show_line({"records": done}, summary)


def compact(cli: Invocation) -> None:
    """Erase expired sessions, and free unused disk space."""
    cli.refuse_dataset("compact works on the whole store")
    with cli.open() as memory, progress_bar("Compacting"):
        before = memory.stats().size
        memory.compact()
        after = memory.stats().size
    change = "" if before is None or after is None else f" from {decimal(before)} to {decimal(after)}"
    cli.show_line({"size_before": before, "size": after}, f"compacted{change}")


def reembed(
    cli: Invocation,
    model: Annotated[
        str | None,
        Argument(metavar="MODEL", help="default, multilingual, hash, openai:MODEL, a Hugging Face name or a folder."),
    ] = None,
) -> None:
    """Embed the whole store again with a different model.

    The model can also be given with --embedder. If the work is interrupted, run the command again to resume.
    """
    cli.refuse_dataset("a store has one embedding model")
    if (model := cli.embedder if model is None else model) is None:
        raise UsageError("name the model to move to, as in 'reverie reembed multilingual'")
    with cli.open(embedder=model) as memory, progress_bar("Embedding") as bar:
        done = memory.reembed(model, progress=bar.report)
        name = memory.stats().embedder
    cli.show_line({"records": done, "embedder": name}, f"embedded {count_of(done, 'record')} with {name}")


def backup(
    cli: Invocation,
    file: Annotated[str, Argument(metavar="FILE", help="The file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Copy a SQLite store, even while it is in use. Open the copy with --url."""
    cli.refuse_dataset("a backup holds the whole store; export takes one dataset")
    if file == "-":
        raise UsageError("a backup needs a file; export can write to standard output")
    with cli.open_without_model() as memory, progress_bar("Copying"):
        size = memory.backup(file, overwrite=overwrite)
    cli.show_line({"size": size, "file": file}, f"copied {decimal(size)} to {file}")


def doctor(cli: Invocation) -> None:
    """Check the store and its embedding model, and say how to fix any fault.

    It changes nothing. The exit status is 1 if a check failed.
    """
    cli.refuse_dataset("doctor checks the whole store")
    with cli.open(read_only=True) as memory, progress_bar("Checking"):
        health = memory.doctor()
    cli.show(health, lambda: _print_health(health))
    if not health.ok:
        raise Exit(1)


def _print_health(health: Health) -> None:
    for check in health.checks:
        echo((f"{check.status:<8}", _STYLES[check.status]), f"{check.name:<10} {check.detail}")
        if check.advice:
            echo(" " * 19, (check.advice, "bold"))
