"""Reading without a question: `get` and `list`.

A record's versions: `update`, `history` and `restore`.

Facts that may not both be true: `conflicts` and `resolve`.

What a store holds: `datasets`, `tree` and `stats`.
"""

from dataclasses import asdict
from itertools import islice
from typing import Annotated, Literal

from rich.filesize import decimal
from rich.text import Text
from rich.tree import Tree as Branch
from typer import Argument, Option

from reverie import Dispute, Stats, Tree
from reverie._types.records import Status
from reverie.cli import display, terminal
from reverie.cli.invocation import Invocation
from reverie.cli.options import Details, Filters, RecordId, UsageError
from reverie.cli.terminal import console, counted, notice, print_json, say, visible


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
        text = terminal.text(text, "text")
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


def conflicts(
    run: Invocation,
    scope: Annotated[str | None, Option(metavar="PATH", help="Only in this scope and those below it.")] = None,
    limit: Annotated[int, Option("--limit", "-n", metavar="N", help="The most pairs to show.")] = 100,
) -> None:
    """Show the pairs of current facts that may not both be true, newest first."""
    with run.open_existing() as memory:
        disputes = memory.conflicts(dataset=run.dataset(), scope=scope, limit=limit)
    run.show(disputes, lambda: _show(disputes))


def _show(disputes: list[Dispute]) -> None:
    for dispute in disputes:
        display.records([dispute.first, dispute.second])
        say("")
    advice = "; settle one with 'reverie resolve --keep ID --drop ID'" if disputes else ""
    say(counted(len(disputes), "conflict") + advice)


def resolve(
    run: Invocation,
    keep: Annotated[list[str], Option(metavar="ID", help="The fact that is true. Give it twice if both are.")],
    drop: Annotated[list[str] | None, Option(metavar="ID", help="The fact that it supersedes.")] = None,
) -> None:
    """Settle a conflict. What is dropped stays in the history."""
    with run.open_existing() as memory:
        kept = run.narrowed(memory, use_default=False).resolve(keep=keep, drop=drop)
    run.show(kept, lambda: say(("kept", "green"), " ", ", ".join(keep)))


def datasets(run: Invocation) -> None:
    """List the datasets that you can read."""
    with run.open_existing() as memory:
        found = run.narrowed(memory, use_default=False).datasets()
    if run.json:
        print_json(found)
    elif found:
        rows = [(one.name, one.owner, one.created_at.date().isoformat(), f"{one.records:,}") for one in found]
        display.table(("dataset", "owner", "created", "records"), rows, numbers_from=3)
    else:
        notice("note", "there are no datasets yet; the first write makes one")


def tree(
    run: Invocation, scope: Annotated[str | None, Option(metavar="PATH", help="Start at this scope.")] = None
) -> None:
    """Show a dataset's scopes, with the number of current records in each."""
    with run.open_existing() as memory:
        root = memory.tree(dataset=run.dataset(), scope=scope)
    run.show(root, lambda: console().print(_branch(root, root.scope)))


def stats(run: Invocation) -> None:
    """Count what you can read, in the whole store or in one dataset."""
    with run.open_existing() as memory:
        counts = run.narrowed(memory).stats()
    run.show(counts, lambda: display.fields(_readable(counts)))


def _branch(tree: Tree, name: str) -> Branch:
    branch = Branch(Text.assemble(visible(name), (f" ({tree.records:,})", "dim")), guide_style="dim")
    branch.children = [_branch(child, child.scope.rpartition("/")[2]) for child in tree.children]
    return branch


def _readable(counts: Stats) -> dict[str, object]:
    values = asdict(counts) | {
        "kinds": ", ".join(f"{kind} {count:,}" for kind, count in counts.kinds.items()) or None,
        "jobs": ", ".join(f"{status} {count:,}" for status, count in counts.jobs.items()) or None,
        "size": counts.size and decimal(counts.size),
    }
    return {name: value for name, value in values.items() if value is not None}
