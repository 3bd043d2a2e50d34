"""`serve`: the store over HTTP.

`mcp`: the store as tools for an MCP client.

`ui`: the explorer, for one person on this machine.

Showing what Reverie does: `demo`.
"""

import signal
import sys
import threading
import webbrowser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Literal

from rich.text import Text
from typer import Option

from reverie import Memory
from reverie._protocol.base import DEFAULT_DATASET, or_omitted
from reverie.cli import display
from reverie.cli.invocation import Invocation
from reverie.cli.options import UsageError
from reverie.cli.terminal import console, notice, print_json, say, visible

if TYPE_CHECKING:
    from reverie.cli.demo_story import Scene

_MEGABYTE = 1_000_000


def serve(
    run: Invocation,
    host: Annotated[str, Option("--host", metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option("--port", metavar="N", help="0 takes any free port.")] = 8765,
    allow_host: Annotated[
        list[str] | None, Option("--allow-host", metavar="NAME", help="A name that clients reach this server by.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, Option("--allow-origin", metavar="URL", help="Another site whose pages may call it.")
    ] = None,
    max_body: Annotated[
        int | None, Option("--max-body", metavar="MB", min=1, help="The largest JSON body. Default: 32.")
    ] = None,
    max_upload: Annotated[
        int | None, Option("--max-upload", metavar="MB", min=1, help="The largest upload. Default: 100.")
    ] = None,
    rate: Annotated[
        float | None,
        Option("--rate", metavar="N", help="Requests a second for each key; 0 for no limit. Default: 200."),
    ] = None,
    llm_for_readers: Annotated[bool, Option("--llm-for-readers", help="Let read-only keys use the LLM.")] = False,
    grace: Annotated[
        int, Option("--grace", metavar="SECONDS", min=0, help="How long a shutdown waits for requests.")
    ] = 30,
    quiet: Annotated[bool, Option("--quiet", help="Log failures only, and not each request.")] = False,
) -> None:
    """Serve the API, MCP and the explorer over HTTP, to holders of keys."""
    from reverie import server

    if run.user or run.dataset():
        raise UsageError("--user and --dataset do not apply: each key has its own user, and each request its dataset")
    if run.is_remote:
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
    with listener, run.open(background=True) as memory:
        app = server.create_app(memory, settings)
        if not memory.access.keys.list():
            notice("note", "this store has no keys yet, so nobody can use it; run 'reverie keys create USER'")
        if not url.startswith(("http://127.", "http://localhost:", "http://[::1]:")):
            notice("warning", "keys and memories travel unencrypted; put a proxy with TLS in front of this server")
        run.show({"url": url}, lambda: say(("serving", "green"), " ", url))
        sys.stdout.flush()
        server.log_to_stderr(requests=not quiet)
        server.serve(app, listener, grace_seconds=grace)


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


NoBrowser = Annotated[bool, Option("--no-browser", help="Only print the explorer's link.")]


def ui(
    run: Invocation,
    port: Annotated[int, Option("--port", metavar="N", help="Default: any free port.", show_default=False)] = 0,
    no_browser: NoBrowser = False,
) -> None:
    """See and correct what is remembered, in your browser.

    The link that it prints signs one browser in, once. It listens on this machine only, until Ctrl-C.
    """
    if run.is_remote:
        raise UsageError("a server has the explorer already; open its address in a browser and give it your key")
    with run.open_existing() as memory:
        run.narrowed(memory)  # A mistyped --dataset is reported here, with near names.
        explore(run, memory, port=port, no_browser=no_browser)


def explore(run: Invocation, memory: Memory, *, port: int = 0, no_browser: bool) -> None:
    from reverie import server
    from reverie.server.explorer import SignInLink

    link = SignInLink(memory.whoami().user)
    listener, url = server.listen(port=port)
    with listener:
        app, address = server.create_app(memory, link.settings()), link.address(url, run.dataset())
        run.show({"url": url, "link": address}, lambda: say(("explorer", "green"), " ", address))
        sys.stdout.flush()
        notice("note", "the link works once; press Ctrl-C to stop")
        if not no_browser:  # Some browsers keep their caller waiting until they are closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.log_to_stderr(requests=False)
        server.serve(app, listener)


def demo(
    run: Invocation,
    ui: Annotated[bool, Option("--ui", help="Open the explorer on the demo's store.")] = False,
    no_browser: NoBrowser = False,
) -> None:
    """Watch an assistant remember, correct and forget, on a scratch store.

    Every result comes from the real engine. Your own store is not touched.
    """
    run.refuse_dataset("the demo makes its own datasets")
    if run.url is not None:
        raise UsageError("--url does not apply: the demo runs on a scratch store")
    if no_browser and not ui:
        raise UsageError("--no-browser applies only with --ui")
    with TemporaryDirectory(prefix="reverie-demo-") as folder:
        if ui:
            _explore(run, Path(folder), no_browser)
            return
        from reverie.cli import demo_story  # Keeps NumPy out of the other commands.

        scenes = demo_story.tell(Path(folder), run.embedder)
        if run.json:
            print_json(list(scenes))
            return
        for number, scene in enumerate(scenes, 1):
            _show(number, scene)
    say(("Now try your own:", "bold"))
    say('  reverie remember "The spare key is with Marta on the third floor."')
    say('  reverie recall "How do I get in if I am locked out?"')
    say("Or look through this story in your browser: reverie demo --ui")


def _explore(run: Invocation, folder: Path, no_browser: bool) -> None:
    import reverie.server  # noqa: F401 (a missing extra is reported before the wait, not after it)
    from reverie.cli import demo_story

    notice("note", "filling a scratch store")
    list(demo_story.tell(folder, run.embedder))
    demo_story.furnish(folder / demo_story.STORE, run.embedder)
    with run.open(url=folder / demo_story.STORE, user=None, llm=False) as memory:
        explore(run, memory, no_browser=no_browser)


def _show(number: int, scene: "Scene") -> None:
    out = console()
    display.wrapped(out, Text(scene.title, "bold"), Text(f"{number}. ", "bold"))
    for step in scene.steps:
        display.wrapped(out, Text(step.call, "cyan"), "   ")
        for line in step.result:
            display.wrapped(out, Text(visible(line)), Text("     > ", "dim"))
    out.print()
