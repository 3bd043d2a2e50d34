"""What a store holds: `datasets`, `tree` and `stats`."""

from dataclasses import asdict
from typing import Annotated

from rich.filesize import decimal
from rich.text import Text
from rich.tree import Tree as Branch
from typer import Option

from reverie import Stats, Tree
from reverie.cli import display
from reverie.cli.invocation import Invocation
from reverie.cli.terminal import console, notice, print_json, visible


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
