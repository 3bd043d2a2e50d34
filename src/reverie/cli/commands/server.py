"""`serve`: the store over HTTP."""

import sys
from typing import Annotated

from typer import Option

from reverie.cli.invocation import Invocation
from reverie.cli.parsing import UsageError
from reverie.cli.terminal import notice, say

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
