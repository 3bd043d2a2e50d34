"""Commands that serve a store: `serve` over HTTP, `mcp` over standard streams, and `ui` to a local browser."""

import signal
import sys
import threading
import webbrowser
from typing import Annotated, Literal

from typer import Option

from reverie import Memory
from reverie._protocol.base import DEFAULT_DATASET
from reverie.cli.invocation import Invocation
from reverie.cli.options import UsageError, without_none
from reverie.cli.terminal import notify

NoBrowser = Annotated[bool, Option("--no-browser", help="Print the link without opening a browser.")]

_MEGABYTE = 1_000_000


def serve(
    cli: Invocation,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", help="The port. 0 picks a free one.")] = 8765,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A host name that clients use. Can be repeated.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="URL", help="A web origin that may call it. Can be repeated.")
    ] = None,
    max_body: Annotated[int | None, Option(metavar="MB", min=1, help="The largest JSON body. Default: 32.")] = None,
    max_upload: Annotated[int | None, Option(metavar="MB", min=1, help="The largest upload. Default: 100.")] = None,
    rate: Annotated[
        float | None, Option(metavar="N", help="Requests a second per key, or 0 for no limit. Default: 200.")
    ] = None,
    llm_for_readers: Annotated[bool, Option("--llm-for-readers", help="Let read-only keys use the LLM.")] = False,
    grace: Annotated[int, Option(metavar="SECONDS", min=0, help="How long a shutdown waits for requests.")] = 30,
    quiet: Annotated[bool, Option("--quiet", help="Log failures only, and not each request.")] = False,
) -> None:
    """Serve the API, MCP and the explorer over HTTP. Clients need an API key."""
    from reverie import server

    if cli.user or cli.dataset():
        raise UsageError("--user and --dataset do not apply: each key has its own user, and each request its dataset")
    if cli.is_remote:
        raise UsageError("--url or REVERIE_URL names a server; give --url the store itself, a file or a database")
    settings = server.Settings.of(
        hosts=[*(allow_host or []), *([host] if host.strip() and ":" not in host else [])],
        origins=allow_origin,
        max_body_bytes=max_body and max_body * _MEGABYTE,
        max_upload_bytes=max_upload and max_upload * _MEGABYTE,
        rate=rate,
        llm_for_readers=llm_for_readers,
    )
    listener, url = server.listen(host, port)
    with listener, cli.open(background=True) as memory:
        app = server.create_app(memory, settings)
        if not memory.access.keys.list():
            notify("note", "this store has no keys yet, so nobody can use it; run 'reverie keys create USER'")
        if not url.startswith(("http://127.", "http://localhost:", "http://[::1]:")):
            notify("warning", "keys and memories travel unencrypted; put a proxy with TLS in front of this server")
        cli.show_line({"url": url}, ("serving", "green"), " ", url)
        sys.stdout.flush()
        server.log_to_stderr(requests=not quiet)
        server.serve(app, listener, grace_seconds=grace)


def mcp(
    cli: Invocation,
    scope: Annotated[str | None, Option(metavar="PATH", help="Limit the tools to this scope.")] = None,
    max_tokens: Annotated[int | None, Option(metavar="N", help="The size limit of a reply. Default: 2000.")] = None,
    protect: Annotated[
        Literal["record", "user"],
        Option(metavar="ORIGIN", help="record or user. Tools cannot replace records of this or a more trusted origin."),
    ] = "record",
) -> None:
    """Serve one dataset to an MCP client, over standard input and output."""
    from reverie.mcp import serve_stdio

    # A blocked read of standard input cannot be cancelled, so Ctrl-C would otherwise wait for another line.
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        serve_stdio(lambda: _open_dataset(cli), max_tokens=max_tokens, protect=protect, **without_none(scope=scope))
    finally:
        signal.signal(signal.SIGINT, previous)


def _open_dataset(cli: Invocation) -> Memory:
    """Open the store, with --dataset or the default dataset as the one that calls use."""
    dataset = DEFAULT_DATASET if (named := cli.dataset()) is None else named
    memory = cli.open(dataset=dataset, background=True)
    # A read-only server cannot create the dataset, so the name may be a typo. But another program may create it later.
    if cli.read_only and not memory.view(dataset=dataset).datasets():
        notify("warning", f"there is no dataset {dataset!r} that you can use, so nothing is recalled until there is")
    return memory


def ui(
    cli: Invocation,
    port: Annotated[int, Option(metavar="N", help="The port. Default: any free one.", show_default=False)] = 0,
    no_browser: NoBrowser = False,
) -> None:
    """Browse and correct the store in your web browser.

    The printed link signs in one browser, once. The server listens on this machine only, until Ctrl-C.
    """
    if cli.is_remote:
        raise UsageError("a server has the explorer already; open its address in a browser and give it your key")
    with cli.open_existing() as memory:
        cli.view(memory)  # A mistyped --dataset is reported here, with similar names.
        serve_explorer(cli, memory, port=port, no_browser=no_browser)


def serve_explorer(cli: Invocation, memory: Memory, *, port: int = 0, no_browser: bool) -> None:
    """Serve the explorer on localhost with a one-time sign-in link, until Ctrl-C."""
    from reverie import server
    from reverie.server._explorer import SignInLink

    link = SignInLink(memory.whoami().user)
    listener, url = server.listen(port=port)
    with listener:
        app, address = server.create_app(memory, link.settings()), link.address(url, cli.dataset())
        cli.show_line({"url": url, "link": address}, ("explorer", "green"), " ", address)
        sys.stdout.flush()
        notify("note", "the link works once; press Ctrl-C to stop")
        if not no_browser:  # Opening some browsers blocks until they are closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.log_to_stderr(requests=False)
        server.serve(app, listener)
