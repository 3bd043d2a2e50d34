"""What a command reads from standard input: a text, or the answer to a question."""

import sys
from typing import IO

from reverie._types.lines import text_lines
from reverie.cli import terminal
from reverie.cli.parsing import UsageError

NAME = "standard input"


def is_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def stream() -> IO[bytes]:
    if sys.stdin is None:
        raise UsageError("standard input is closed")
    return sys.stdin.buffer


def text(argument: str | None, what: str) -> str:
    """The argument itself, or standard input if the argument is '-' or was left out of a pipeline."""
    if argument not in (None, "-"):
        return argument
    if argument is None and is_terminal():
        raise UsageError(f"give the {what} as an argument, or pipe it in")
    return "".join(text_lines(stream(), NAME)).rstrip("\n")


def confirm(question: str) -> bool:
    terminal.console(stderr=True).print(f"{terminal.visible(question)} [y/N] ", end="", soft_wrap=True)
    return stream().readline().strip().lower() in (b"y", b"yes")
