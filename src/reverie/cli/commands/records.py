"""Reading without a question: `get` and `list`."""

from itertools import islice
from typing import Annotated, Literal

from typer import Argument, Option

from reverie._types.records import Status
from reverie.cli import display
from reverie.cli.invocation import Invocation
from reverie.cli.options import Filters
from reverie.cli.terminal import notice, print_json


def get(
    run: Invocation,
    id: Annotated[str | None, Argument(metavar="ID", help="A record's id, whatever its status.")] = None,
    key: Annotated[str | None, Option(metavar="NAME", help="Show the current record under this key.")] = None,
    scope: Annotated[str | None, Option(metavar="PATH", help="The scope of the key.")] = None,
    session: Annotated[str | None, Option(metavar="NAME", help="The session of the key.")] = None,
) -> None:
    """Show one record in full."""
    dataset = run.dataset(use_default=session is None and id is None)
    with run.open_existing() as memory:
        record = memory.get(id, key=key, dataset=dataset, scope=scope, session=session)
    run.show(record, lambda: display.whole(record))


def list_records(
    run: Invocation,
    filters: Filters,
    status: Annotated[
        Literal[Status, "all"],
        Option("--status", metavar="STATUS", help="current, superseded, expired, scheduled or all."),
    ] = "current",
    session: Annotated[str | None, Option(metavar="NAME", help="List this session instead of a dataset.")] = None,
    key: Annotated[str | None, Option(metavar="NAME", help="Only the records under this key.")] = None,
    limit: Annotated[int | None, Option("--limit", "-n", metavar="N", min=1, help="Stop after this many.")] = None,
) -> None:
    """List records in the order they were written."""
    dataset = run.dataset(use_default=session is None)
    with run.open_existing() as memory:
        listed = memory.list(dataset=dataset, session=session, status=status, key=key, **filters.given())
        records = islice(listed, limit)
        if run.json:
            print_json(records)
        elif not display.records(records):
            notice("note", "there are no such records")
