"""The two output streams. Results go to standard output, and all else to standard error.

A progress bar on standard error. It shows only on a terminal, and leaves nothing behind.

What a command reads from standard input: a text, or the answer to a question.
"""

import codecs
import dataclasses
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import IO

from rich.console import Console
from rich.text import Text

from reverie import Progress
from reverie._types.files import text_lines
from reverie.cli.options import UsageError

# What a terminal acts on instead of showing: control characters, line separators and overrides of text direction.
_ACTIVE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Wide enough that no table is squeezed when it goes to a file or another program.
_UNLIMITED = 100_000


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


def console(*, stderr: bool = False) -> Console:
    """A console that takes every string literally, and breaks lines only on a terminal."""
    made = _Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = _UNLIMITED
    return made


def visible(text: str, *, lines: bool = False) -> str:
    """The text with its control characters spelt out. Line breaks and tabs are kept only if `lines`."""
    shown = _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n") if lines else text)
    return shown if lines else shown.replace("\n", r"\n").replace("\t", r"\t")


def say(*parts: str | tuple[str, str]) -> None:
    """Print one line of a result. A part is a text, or a text and its style."""
    styled = [(visible(part), "") if isinstance(part, str) else (visible(part[0]), part[1]) for part in parts]
    console().print(Text.assemble(*styled), soft_wrap=True)


def notice(label: str, message: str) -> None:
    """Print one line on standard error."""
    style = {"error": "bold red", "warning": "bold yellow"}.get(label, "dim")
    line = visible(" ".join(part.strip() for part in message.split("\n")))
    console(stderr=True).print(Text.assemble((f"{label}: ", style), line), soft_wrap=True)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def print_json(result: object) -> None:
    """Print one JSON value. An iterator becomes an array that is written as it is read."""
    if not isinstance(result, Iterator):
        sys.stdout.write(_json(result, indent=2) + "\n")
        return
    sys.stdout.write("[")
    for index, item in enumerate(result):
        sys.stdout.write(f"{',' if index else ''}\n  {_json(item)}")
    sys.stdout.write("\n]\n")


def _json(value: object, indent: int | None = None) -> str:
    is_utf8 = codecs.lookup(sys.stdout.encoding or "ascii").name == "utf-8"
    text = json.dumps(value, default=_plain, ensure_ascii=not is_utf8, indent=indent)
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"{type(value).__name__} has no JSON form")


@dataclass(frozen=True)
class Bar:
    _update: Callable[..., None]

    def advance(self, steps: int) -> None:
        self._update(advance=steps)

    def report(self, progress: Progress) -> None:
        self._update(completed=progress.done, total=progress.done + progress.remaining)


@contextmanager
def working(label: str, total: int | None = None) -> Iterator[Bar]:
    """Show that work is going on. The bar pulses until the total is known."""
    stderr = console(stderr=True)
    if not stderr.is_interactive:
        yield Bar(lambda **_: None)
        return

    from rich import progress as rich

    columns = rich.TextColumn(label), rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeElapsedColumn()
    with rich.Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as display:
        task = display.add_task(label, total=total)
        yield Bar(lambda **change: display.update(task, **change))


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
    console(stderr=True).print(f"{visible(question)} [y/N] ", end="", soft_wrap=True)
    return stream().readline().strip().lower() in (b"y", b"yes")
