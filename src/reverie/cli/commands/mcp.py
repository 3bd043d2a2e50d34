"""`mcp`: the store as tools for an MCP client."""

import signal
from typing import Annotated, Literal

from typer import Option

from reverie.cli.invocation import Invocation
from reverie.requests import DEFAULT_DATASET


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

    dataset = run.dataset() or DEFAULT_DATASET
    # A blocked read of standard input cannot be cancelled, so Ctrl-C would otherwise wait for another line.
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        serve_stdio(
            lambda: run.open(dataset=dataset, background=True), scope=scope, max_tokens=max_tokens, protect=protect
        )
    finally:
        signal.signal(signal.SIGINT, previous)
