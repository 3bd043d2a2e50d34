"""Conversations: `sessions`."""

from typing import Annotated, Any, Literal

from rich.text import Text
from typer import Argument, Option

from reverie import Memory, NotFound, SessionInfo
from reverie._documents.messages import as_json, parse_message
from reverie._protocol.sessions import Strategy
from reverie.cli import display
from reverie.cli.invocation import Invocation
from reverie.cli.options import UsageError
from reverie.cli.terminal import console, counted, notice, say, visible


def sessions(
    run: Invocation,
    action: Annotated[
        Literal["list", "show", "clean"], Argument(metavar="ACTION", help="list, show or clean.")
    ] = "list",
    id: Annotated[str | None, Argument(metavar="ID", help="The session to show.")] = None,
    max_tokens: Annotated[int | None, Option(metavar="N", help="Show the window that fits this budget.")] = None,
    strategy: Annotated[
        Strategy | None, Option("--strategy", metavar="NAME", help="The window's: sliding, summary or facts.")
    ] = None,
) -> None:
    """List your sessions, show one's messages, or erase those that have expired."""
    run.refuse_dataset("a session is in no dataset")
    if (action == "show") != (id is not None):
        raise UsageError("show takes a session's id, and list and clean take none")
    if (max_tokens is not None and id is None) or (strategy and max_tokens is None):
        raise UsageError("--max-tokens goes with show, and --strategy with --max-tokens")
    with run.open_existing() as memory:
        if id is not None:
            _show(run, memory, id, max_tokens, strategy or "sliding")
        elif action == "clean":
            count = memory.clean_sessions()
            run.show({"sessions": count}, lambda: say(f"erased {counted(count, 'expired session')}"))
        else:
            found = memory.sessions()
            run.show(found, lambda: _list(found))


def _list(found: list[SessionInfo]) -> None:
    if not found:
        notice("note", "you have no sessions")
        return
    rows = (
        [
            one.id,
            display.when(one.created_at),
            display.when(one.expires) if one.expires else "never",
            f"{one.messages:,}",
            f"{one.notes:,}",
        ]
        for one in found
    )
    display.table(["session", "started", "expires", "messages", "notes"], rows, numbers_from=3)


def _show(run: Invocation, memory: Memory, id: str, max_tokens: int | None, strategy: Strategy) -> None:
    if all(one.id != id for one in memory.sessions()):
        raise NotFound(f"there is no session {id!r}, or it has expired")
    session = memory.view(read_only=True).session(id)  # Looking does not keep it alive.
    if max_tokens is None:
        pinned, messages = session.pinned(), session.messages()
        run.show({"pinned": pinned, "messages": messages}, lambda: _print(pinned, messages))
    else:
        window = session.window(max_tokens, strategy=strategy)
        run.show(window, lambda: _print([], window.messages))


def _print(pinned: list[str], messages: list[dict[str, Any]]) -> None:
    lines = [("pinned", text) for text in pinned]
    for message in map(parse_message, messages):
        lines += [(message.role, message.text)] if message.text else []
        lines += [("call", f"{call.name} {as_json(call.args)}") for call in message.calls]
        lines += [("error" if result.is_error else "result", result.content) for result in message.results]
    out = console()
    for label, text in lines:
        display.wrapped(out, Text(visible(text, lines=True)), Text(f"{label:<10}", "cyan"))
