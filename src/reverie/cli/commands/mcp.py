"""`mcp`: the store as tools for an MCP client."""

import signal
from typing import Annotated, Literal

from typer import Option

from reverie import Memory
from reverie._protocol.base import DEFAULT_DATASET, or_omitted
from reverie.cli.invocation import Invocation
from reverie.cli.terminal import notice


def mcp(
    run: Invocation,
    scope: Annotated[str | None, Option("--scope", metavar="PATH", help="Reach only this scope.")] = None,
    max_tokens: Annotated[
        int | None, Option("--max-tokens", metavar="N", help="The longest reply. Default: 2000.")
    ] = None,
    protect: Annotated[
        Literal["record", "user"],
        Option("--protect", metavar="ORIGIN", help="record or user: tools cannot displace this origin or a higher."),
    ] = "record",
) -> None:
    """Serve one dataset to an MCP client, over standard input and output."""
    from reverie.mcp import serve_stdio

    # A blocked read of standard input cannot be cancelled, so Ctrl-C would otherwise wait for another line.
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        serve_stdio(lambda: _open(run), scope=or_omitted(scope), max_tokens=max_tokens, protect=protect)
    finally:
        signal.signal(signal.SIGINT, previous)


def _open(run: Invocation) -> Memory:
    dataset = DEFAULT_DATASET if (named := run.dataset()) is None else named
    memory = run.open(dataset=dataset, background=True)
    # This server cannot make the dataset, so a mistyped name would stay empty. Another program may yet make it.
    if run.read_only and not memory.view(dataset=dataset).datasets():
        notice("warning", f"there is no dataset {dataset!r} that you can use, so nothing is recalled until there is")
    return memory
