"""Erasing: `forget`."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option, TyperException

from reverie._protocol.base import or_omitted
from reverie.cli import stdin
from reverie.cli.groups import OptionGroup
from reverie.cli.invocation import Invocation
from reverie.cli.parsing import UsageError, time_or_duration
from reverie.cli.terminal import counted, say


def _selector(name: str, metavar: str | None, help: str, **more: Any) -> Any:
    return Option(name, metavar=metavar, help=help, rich_help_panel="Selectors", **more)


@dataclass
class Selectors(OptionGroup):
    scope: Annotated[str | None, _selector("--scope", "PATH", "This scope and those below it.")] = None
    session: Annotated[str | None, _selector("--session", "NAME", "This session.")] = None
    key: Annotated[str | None, _selector("--key", "NAME", "Every version under this key.")] = None
    source: Annotated[str | None, _selector("--source", "TEXT", "What came from this source, file or folder.")] = None
    categories: Annotated[list[str] | None, _selector("--category", "NAME", "This category. Repeat it for more.")] = (
        None
    )
    older_than: Annotated[
        object,
        _selector("--older-than", "WHEN", "What was last said before a time, or a span ago.", parser=time_or_duration),
    ] = None
    # `--user` says who is acting, so it must never select what is erased.
    of_user: Annotated[str | None, _selector("--of-user", "NAME", "All that this user wrote or owns.")] = None
    everything: Annotated[bool | None, _selector("--everything", None, "All your own datasets and sessions.")] = None


def forget(
    run: Invocation,
    selectors: Selectors,
    id: Annotated[str | None, Argument(metavar="ID", help="The record to erase.")] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
    sources: Annotated[bool, Option("--sources", help="For a derived record: erase what it was made from.")] = False,
    derived: Annotated[
        bool, Option("--derived", help="Keep the records, and erase only what was made from them.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Count the records and erase nothing.")] = False,
) -> None:
    """Erase records for good, with their earlier versions.

    A record must match every selector. Unless you give an id, you are asked first; in a script, pass --yes.

    'reverie forget --dataset NAME' erases that dataset. Before the word forget, --dataset only narrows the other
    selectors, and erases nothing by itself.
    """
    chosen = selectors.given()
    if "of_user" in chosen:
        chosen["user"] = chosen.pop("of_user")
    if id is None and not chosen and not run.datasets:
        raise UsageError(
            "say what to forget: an id, a selector such as --scope, 'forget --dataset NAME', or --everything"
        )
    if (dataset := run.dataset(use_default=id is None and selectors.session is None)) is not None:
        chosen["dataset"] = dataset
    if derived:
        chosen["derived"] = True
    with run.open_existing() as memory:
        if id is None and not (yes or dry_run):
            _confirm(memory.forget(dry_run=True, **chosen), chosen)
        count = memory.forget(or_omitted(id), sources=sources, dry_run=dry_run, **chosen)
    verb = "would forget" if dry_run else "forgot"
    run.show({"records": count, "dry_run": dry_run}, lambda: say(f"{verb} {counted(count, 'record')}"))


def _confirm(count: int, chosen: dict[str, Any]) -> None:
    selected = ", ".join(
        name if value is True else f"{name.replace('_', ' ')} {' or '.join(value) if type(value) is list else value}"
        for name, value in chosen.items()
    )
    what = f"{counted(count, 'record')} ({selected})"
    journals_too = chosen.keys() <= {"dataset", "scope", "user", "everything"}
    warning = "Any runs and checkpoints there go too. " if journals_too else ""
    if not stdin.is_terminal():
        raise UsageError(f"this would erase {what}, and there is no terminal to ask on; pass --yes to go ahead")
    if not stdin.confirm(f"Erase {what}? {warning}This cannot be undone."):
        raise TyperException("nothing was erased")
