"""`ui`: the explorer, for one person on this machine."""

import sys
import threading
import webbrowser
from typing import Annotated

from typer import Option

from reverie import Memory
from reverie.cli.invocation import Invocation
from reverie.cli.parsing import UsageError
from reverie.cli.terminal import notice, say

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
    from reverie.server.explorer.signing_in import SignInLink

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
