"""A record's versions: `update`, `history` and `restore`."""

from typing import Annotated

from typer import Argument, Option

from reverie.cli import display, stdin
from reverie.cli.invocation import Invocation
from reverie.cli.options import Details, RecordId
from reverie.cli.parsing import UsageError
from reverie.cli.terminal import say


def update(
    run: Invocation,
    details: Details,
    id: RecordId,
    text: Annotated[str | None, Argument(metavar="TEXT", help="The corrected text; - is standard input.")] = None,
    no_categories: Annotated[bool, Option("--no-categories", help="Take all its categories off.")] = False,
) -> None:
    """Correct a record.

    The new version has a new id and keeps all that you do not change. The old one stays in the history.
    """
    if no_categories:
        if details.categories:
            raise UsageError("give --category or --no-categories, not both")
        details.categories = []
    if text is not None:
        text = stdin.text(text, "text")
    with run.open() as memory:
        saved = run.narrowed(memory, use_default=False).update(id, text, **details.given())
    run.show(saved, lambda: display.saved(saved))


def history(run: Invocation, id: RecordId) -> None:
    """Show every version of a record, oldest first."""
    with run.open_existing() as memory:
        versions = run.narrowed(memory, use_default=False).history(id)
    run.show(versions, lambda: display.records(versions, numbered=True))


def restore(run: Invocation, id: RecordId) -> None:
    """Make a superseded or expired record current again."""
    with run.open() as memory:
        record = run.narrowed(memory, use_default=False).restore(id)
    run.show(record, lambda: say(("restored", "green"), " ", record.id))
