"""Commands that look up records and datasets without a search, and that list and resolve conflicts."""

from dataclasses import asdict
from itertools import islice
from typing import Annotated, Literal

from rich.filesize import decimal
from rich.text import Text
from rich.tree import Tree as Branch
from typer import Argument, Option

from reverie import Dispute, Record, Stats, Status, Tree
from reverie.cli.display import print_fields, print_records, print_wrapped
from reverie.cli.invocation import Invocation
from reverie.cli.options import Filters, Limit, RecordId, Scope, Session, without_none
from reverie.cli.terminal import console, count_of, echo, escape, fields_of, notify, print_json


def get(
    cli: Invocation,
    id: Annotated[str | None, Argument(metavar="ID", help="A record's id, whatever its status.")] = None,
    key: Annotated[str | None, Option(metavar="NAME", help="Show the current record under this key.")] = None,
    scope: Annotated[str | None, Option(metavar="PATH", help="The scope of the key.")] = None,
    session: Annotated[str | None, Option(metavar="NAME", help="The session of the key.")] = None,
) -> None:
    """Show one record in full."""
    dataset = cli.dataset(use_default=session is None and id is None)
    with cli.open_existing() as memory:
        record = memory.get(id, key=key, dataset=dataset, scope=scope, session=session)
    cli.show(record, lambda: _print_record(record))


def _print_record(record: Record) -> None:
    """Print a record's full text, and then every other field that has a value."""
    values = fields_of(record)
    print_wrapped(console(), Text(escape(values.pop("text"), lines=True)))
    echo()
    print_fields({name: value for name, value in values.items() if value not in (None, [], {})})


def list_records(
    cli: Invocation,
    filters: Filters,
    status: Annotated[
        Literal[Status, "all"],
        Option("--status", metavar="STATUS", help="current, superseded, expired, scheduled or all."),
    ] = "current",
    session: Session = None,
    key: Annotated[str | None, Option(metavar="NAME", help="Only the records under this key.")] = None,
    limit: Annotated[int | None, Option("--limit", "-n", metavar="N", min=1, help="Show at most this many.")] = None,
) -> None:
    """List records in the order they were written."""
    dataset = cli.dataset(use_default=session is None)
    with cli.open_existing() as memory:
        listed = memory.list(dataset=dataset, session=session, status=status, key=key, **filters.keywords())
        records = islice(listed, limit)
        if cli.json:
            print_json(records)
        elif not print_records(records):
            notify("note", "there are no such records")


def history(cli: Invocation, id: RecordId) -> None:
    """Show every version of a record, oldest first."""
    with cli.open_existing() as memory:
        versions = cli.view(memory, use_default=False).history(id)
    cli.show(versions, lambda: print_records(versions, numbered=True))


def conflicts(cli: Invocation, scope: Scope = None, limit: Limit = 100) -> None:
    """Show the pairs of current facts that may not both be true, newest first."""
    with cli.open_existing() as memory:
        disputes = memory.conflicts(dataset=cli.dataset(), scope=scope, limit=limit)
    cli.show(disputes, lambda: _print_conflicts(disputes))


def _print_conflicts(disputes: list[Dispute]) -> None:
    for dispute in disputes:
        print_records([dispute.first, dispute.second])
        echo()
    advice = "; settle one with 'reverie resolve --keep ID --drop ID'" if disputes else ""
    echo(count_of(len(disputes), "conflict") + advice)


def resolve(
    cli: Invocation,
    keep: Annotated[list[str], Option(metavar="ID", help="The true fact. Give it twice if both are true.")],
    drop: Annotated[list[str] | None, Option(metavar="ID", help="The fact to mark as superseded.")] = None,
) -> None:
    """Resolve a conflict between two facts. The dropped fact stays in the history."""
    with cli.open_existing() as memory:
        kept = cli.view(memory, use_default=False).resolve(keep=keep, drop=drop)
    cli.show_line(kept, ("kept", "green"), " ", ", ".join(keep))


def datasets(cli: Invocation) -> None:
    """List the datasets that you can read."""
    with cli.open_existing() as memory:
        found = cli.view(memory, use_default=False).datasets()
    rows = [(one.name, one.owner, one.created_at.date().isoformat(), f"{one.records:,}") for one in found]
    advice = "there are no datasets yet; the first write makes one"
    cli.show_table(found, ("dataset", "owner", "created", "records"), rows, numbers=1, if_empty=advice)


def tree(cli: Invocation, scope: Scope = None) -> None:
    """Show a dataset's scopes, with the number of current records in each."""
    with cli.open_existing() as memory:
        root = memory.tree(dataset=cli.dataset(), scope=scope)
    cli.show(root, lambda: console().print(_to_branch(root, root.scope)))


def stats(cli: Invocation) -> None:
    """Count the records that you can read, in the whole store or in one dataset."""
    with cli.open_existing() as memory:
        counts = cli.view(memory).stats()
    cli.show(counts, lambda: print_fields(_format_stats(counts)))


def _to_branch(tree: Tree, name: str) -> Branch:
    branch = Branch(Text.assemble(escape(name), (f" ({tree.records:,})", "dim")), guide_style="dim")
    branch.children = [_to_branch(child, child.scope.rpartition("/")[2]) for child in tree.children]
    return branch


def _format_stats(counts: Stats) -> dict[str, object]:
    values = asdict(counts) | {
        "kinds": ", ".join(f"{kind} {count:,}" for kind, count in counts.kinds.items()) or None,
        "jobs": ", ".join(f"{status} {count:,}" for status, count in counts.jobs.items()) or None,
        "size": counts.size and decimal(counts.size),
    }
    return without_none(**values)
