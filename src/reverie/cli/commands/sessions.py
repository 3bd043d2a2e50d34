"""The `sessions` command."""

from typing import Annotated, Any, Literal

from rich.text import Text
from typer import Argument, Option

from reverie import Memory, NotFound, SessionInfo
from reverie._documents.messages import as_json, parse_message
from reverie.cli.display import format_time, print_wrapped
from reverie.cli.invocation import Invocation
from reverie.cli.options import UsageError
from reverie.cli.terminal import console, count_of, escape

Strategy = Literal["sliding", "summary", "facts"]


def sessions(
    cli: Invocation,
    action: Annotated[
        Literal["list", "show", "clean"], Argument(metavar="ACTION", help="list, show or clean.")
    ] = "list",
    id: Annotated[str | None, Argument(metavar="ID", help="The session to show.")] = None,
    max_tokens: Annotated[int | None, Option(metavar="N", help="Show the context window of this size.")] = None,
    strategy: Annotated[
        Strategy | None, Option("--strategy", metavar="NAME", help="The window's strategy: sliding, summary or facts.")
    ] = None,
) -> None:
    """List your sessions, show the messages of one, or erase the expired ones."""
    cli.refuse_dataset("a session is in no dataset")
    if (action == "show") != (id is not None):
        raise UsageError("show takes a session's id, and list and clean take none")
    if (max_tokens is not None and id is None) or (strategy and max_tokens is None):
        raise UsageError("--max-tokens goes with show, and --strategy with --max-tokens")
    with cli.open_existing() as memory:
        if id is not None:
            _show_session(cli, memory, id, max_tokens, strategy or "sliding")
        elif action == "clean":
            count = memory.clean_sessions()
            cli.show_line({"sessions": count}, f"erased {count_of(count, 'expired session')}")
        else:
            _show_sessions(cli, memory.sessions())


def _show_sessions(cli: Invocation, found: list[SessionInfo]) -> None:
    rows = []
    for one in found:
        expires = format_time(one.expires) if one.expires else "never"
        rows.append((one.id, format_time(one.created_at), expires, f"{one.messages:,}", f"{one.notes:,}"))
    headings = "session", "started", "expires", "messages", "notes"
    cli.show_table(found, headings, rows, numbers=2, if_empty="you have no sessions")


def _show_session(cli: Invocation, memory: Memory, id: str, max_tokens: int | None, strategy: Strategy) -> None:
    if all(one.id != id for one in memory.sessions()):
        raise NotFound(f"there is no session {id!r}, or it has expired")
    session = memory.view(read_only=True).session(id)  # Read-only, so that its idle time is not reset.
    if max_tokens is None:
        pinned, messages = session.pinned(), session.messages()
        cli.show({"pinned": pinned, "messages": messages}, lambda: _print_messages(pinned, messages))
    else:
        window = session.window(max_tokens, strategy=strategy)
        cli.show(window, lambda: _print_messages([], window.messages))


def _print_messages(pinned: list[str], messages: list[dict[str, Any]]) -> None:
    lines = [("pinned", text) for text in pinned]
    for message in map(parse_message, messages):
        lines += [(message.role, message.text)] if message.text else []
        lines += [("call", f"{call.name} {as_json(call.args)}") for call in message.calls]
        lines += [("error" if result.is_error else "result", result.content) for result in message.results]
    out = console()
    for label, text in lines:
        print_wrapped(out, Text(escape(text, lines=True)), Text(f"{label:<10}", "cyan"))
