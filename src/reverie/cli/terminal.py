"""Standard input, output and error. Results go to standard output, and everything else to standard error."""

import codecs
import dataclasses
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Any

from rich.console import Console
from rich.text import Text
from typer import TyperException

from reverie import Progress
from reverie._types.files import text_lines
from reverie.cli.options import UsageError

STDIN_NAME = "standard input"
# Characters that a terminal acts on instead of showing: controls, line separators and text direction overrides.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Wide enough that no table is squeezed when it goes to a file or another program.
_UNLIMITED_WIDTH = 100_000


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with status 1.


def console(*, stderr: bool = False) -> Console:
    """Return a Rich console that reads no markup, and wraps lines only on a terminal."""
    result = _Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not result.is_terminal:
        result.width = _UNLIMITED_WIDTH
    return result


def escape(text: str, *, lines: bool = False) -> str:
    """Return `text` with its control characters written as escapes. `lines` keeps line breaks and tabs."""
    shown = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n") if lines else text)
    return shown if lines else shown.replace("\n", r"\n").replace("\t", r"\t")


def echo(*parts: str | tuple[str, str]) -> None:
    """Print one line on standard output, escaped. Each part is a text, or a pair of a text and its style."""
    styled = [(escape(part), "") if isinstance(part, str) else (escape(part[0]), part[1]) for part in parts]
    console().print(Text.assemble(*styled), soft_wrap=True)


def print_text(text: str) -> None:
    """Print a text that may have many lines, with its control characters escaped."""
    console().print(escape(text, lines=True), soft_wrap=True)


def notify(label: str, message: str) -> None:
    """Print `message` as one line on standard error, after a label such as "error" or "note"."""
    style = {"error": "bold red", "warning": "bold yellow"}.get(label, "dim")
    line = escape(" ".join(part.strip() for part in message.split("\n")))
    console(stderr=True).print(Text.assemble((f"{label}: ", style), line), soft_wrap=True)


def count_of(number: int, noun: str) -> str:
    """Return the number with its noun, as in "1 record" or "1,200 records"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def print_json(result: object) -> None:
    """Print `result` as one JSON value. An iterator is streamed as an array."""
    if not isinstance(result, Iterator):
        sys.stdout.write(_to_json(result, indent=2) + "\n")
        return
    sys.stdout.write("[")
    for index, item in enumerate(result):
        sys.stdout.write(f"{',' if index else ''}\n  {_to_json(item)}")
    sys.stdout.write("\n]\n")


def fields_of(instance: Any) -> dict[str, Any]:
    """Return a dataclass's fields by name. Unlike `asdict`, it leaves nested dataclasses as they are."""
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def _to_json(value: object, indent: int | None = None) -> str:
    is_utf8 = codecs.lookup(sys.stdout.encoding or "ascii").name == "utf-8"
    text = json.dumps(value, default=_json_default, ensure_ascii=not is_utf8, indent=indent)
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _json_default(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        return fields_of(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


@dataclass(frozen=True)
class ProgressBar:
    _update: Callable[..., None]

    def advance(self, steps: int) -> None:
        self._update(advance=steps)

    def report(self, progress: Progress) -> None:
        self._update(completed=progress.done, total=progress.done + progress.remaining)


@contextmanager
def progress_bar(label: str, total: int | None = None) -> Iterator[ProgressBar]:
    """Show a progress bar on standard error, if that is a terminal. The bar pulses until the total is known."""
    stderr = console(stderr=True)
    if not stderr.is_interactive:
        yield ProgressBar(lambda **_: None)
        return

    from rich import progress as rich

    columns = rich.TextColumn(label), rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeElapsedColumn()
    with rich.Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as display:
        task = display.add_task(label, total=total)
        yield ProgressBar(lambda **change: display.update(task, **change))


def stdin_is_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def open_stdin() -> IO[bytes]:
    if sys.stdin is None:
        raise UsageError("standard input is closed")
    return sys.stdin.buffer


def read_text(argument: str | None, what: str) -> str:
    """Return `argument`, or read standard input if it is '-' or missing. `what` names the text in an error."""
    if argument not in (None, "-"):
        return argument
    if argument is None and stdin_is_terminal():
        raise UsageError(f"give the {what} as an argument, or pipe it in")
    return "".join(text_lines(open_stdin(), STDIN_NAME)).rstrip("\n")


def confirm(question: str, risk: str) -> None:
    """Ask `question` before an erasure, and raise unless the answer is yes.

    With no terminal to ask on, raise a usage error that begins with `risk`.
    """
    if not stdin_is_terminal():
        raise UsageError(f"{risk}, and there is no terminal to ask on; pass --yes to go ahead")
    console(stderr=True).print(f"{escape(question)} This cannot be undone. [y/N] ", end="", soft_wrap=True)
    if open_stdin().readline().strip().lower() not in (b"y", b"yes"):
        raise TyperException("nothing was erased")
