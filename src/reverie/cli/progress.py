"""A progress bar on standard error. It shows only on a terminal, and leaves nothing behind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from reverie import Progress
from reverie.cli import terminal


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
    stderr = terminal.console(stderr=True)
    if not stderr.is_interactive:
        yield Bar(lambda **_: None)
        return

    from rich import progress as rich

    columns = rich.TextColumn(label), rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeElapsedColumn()
    with rich.Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as display:
        task = display.add_task(label, total=total)
        yield Bar(lambda **change: display.update(task, **change))
