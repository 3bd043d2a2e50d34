"""Work on a whole store: `flush`, `compact` and `reembed`."""

from typing import Annotated

from rich.filesize import decimal
from typer import Argument

from reverie.cli.invocation import Invocation
from reverie.cli.options import UsageError
from reverie.cli.terminal import counted, say, working


def flush(run: Invocation) -> None:
    """Finish work that was put off, such as missing vectors."""
    with run.open() as memory, working("Catching up") as bar:
        done = run.narrowed(memory, use_default=False).flush(progress=bar.report)
    summary = f"caught up on {counted(done, 'record')}" if done else "nothing was waiting"
    run.show({"records": done}, lambda: say(summary))


def compact(run: Invocation) -> None:
    """Erase expired sessions, and give unused space back to the disk."""
    run.refuse_dataset("compact works on the whole store")
    with run.open() as memory, working("Compacting"):
        before = memory.stats().size
        memory.compact()
        after = memory.stats().size
    change = "" if before is None or after is None else f" from {decimal(before)} to {decimal(after)}"
    run.show({"size_before": before, "size": after}, lambda: say(f"compacted{change}"))


def reembed(
    run: Invocation,
    model: Annotated[
        str | None,
        Argument(metavar="MODEL", help="default, multilingual, hash, openai:MODEL, a Hugging Face name or a folder."),
    ] = None,
) -> None:
    """Move the whole store to another embedding model.

    The model can also be given with --embedder. If the work is interrupted, the same command resumes it.
    """
    run.refuse_dataset("a store has one embedding model")
    if (model := run.embedder if model is None else model) is None:
        raise UsageError("name the model to move to, as in 'reverie reembed multilingual'")
    with run.open(embedder=model) as memory, working("Embedding") as bar:
        done = memory.reembed(model, progress=bar.report)
        name = memory.stats().embedder
    run.show({"records": done, "embedder": name}, lambda: say(f"embedded {counted(done, 'record')} with {name}"))
