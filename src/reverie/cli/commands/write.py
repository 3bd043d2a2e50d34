"""Writing: `remember`.

Erasing: `forget`.

What goes into long-term memory and stays there: `extract`, `improve` and `policy`.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, TyperException

from reverie import Improved, InvalidInput, Policy
from reverie._protocol.base import or_omitted
from reverie._types.files import json_lines, open_file
from reverie.cli import display, terminal
from reverie.cli.invocation import Invocation
from reverie.cli.options import Details, OptionGroup, UsageError, duration, time_or_duration
from reverie.cli.terminal import counted, say, working
from reverie.evals._setup import located


def remember(
    run: Invocation,
    details: Details,
    text: Annotated[str | None, Argument(metavar="TEXT", help="What to remember. Default: standard input.")] = None,
    key: Annotated[str | None, Option(metavar="NAME", help="Supersede what is stored under this key.")] = None,
    replaces: Annotated[
        list[str] | None, Option(metavar="ID", help="Supersede this record. Repeat it for more.")
    ] = None,
    session: Annotated[str | None, Option(metavar="NAME", help="Keep it in this session and in no dataset.")] = None,
    wait: Annotated[bool, Option("--wait", help="Have the LLM review it now, and leave no job.")] = False,
    jsonl: Annotated[
        str | None, Option(metavar="FILE", help="Read many notes from a JSON Lines file; - is standard input.")
    ] = None,
) -> None:
    """Store a text, or many.

    With --jsonl, each line is a JSON string, or an object with "text" and the library's keywords, such as
    {"text": "Standup is at 09:00.", "key": "standup"}. Options are the defaults for every line. Either all lines are
    stored or none is.
    """
    dataset = run.dataset(use_default=session is None and not replaces)
    options = details.given()
    options.update(dataset=dataset, session=session, key=key, replaces=replaces, wait=wait)
    if jsonl is not None:
        if text is not None:
            raise UsageError("give a text or --jsonl, not both")
        _remember_lines(run, jsonl, options)
        return
    text = terminal.text(text, "text")
    with run.open() as memory:
        saved = memory.remember(text, **options)
    run.show(saved, lambda: display.saved(saved))


def _remember_lines(run: Invocation, file: str, options: dict[str, Any]) -> None:
    name = terminal.NAME if file == "-" else file
    numbers: list[int] = []

    def notes() -> Iterator[Any]:
        with nullcontext(terminal.stream()) if file == "-" else open_file(Path(file)) as stream:
            for number, note in json_lines(stream, name):
                numbers.append(number)
                yield note
        if not numbers:
            raise InvalidInput(f"{name} holds no notes")

    with run.open() as memory, working("Remembering"), located(lambda index: f"{name}, line {numbers[index]}"):
        results = memory.remember_many(notes(), **options)
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in Counter(r.outcome for r in results).items())
    run.show(iter(results), lambda: say(f"{counted(len(results), 'note')}: {outcomes}"))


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
    if not terminal.is_terminal():
        raise UsageError(f"this would erase {what}, and there is no terminal to ask on; pass --yes to go ahead")
    if not terminal.confirm(f"Erase {what}? {warning}This cannot be undone."):
        raise TyperException("nothing was erased")


def extract(
    run: Invocation,
    text: Annotated[str | None, Argument(metavar="TEXT", help="The text to read. Default: standard input.")] = None,
    at: Annotated[str | None, Option(metavar="WHEN", help="When it was said. Default: now.")] = None,
    speaker: Annotated[str | None, Option(metavar="NAME", help="Who 'I' is.")] = None,
) -> None:
    """Show the self-contained facts in a text, one a line. Nothing is stored."""
    text = terminal.text(text, "text")
    with run.open() as memory:
        facts = memory.extract(text, at=at, speaker=speaker)
    run.show(facts, lambda: _lines(facts))


def _lines(facts: list[str]) -> None:
    for fact in facts:
        say(fact)


def improve(
    run: Invocation,
    sessions: Annotated[
        list[str] | None, Option("--session", metavar="NAME", help="Promote its verified notes. Repeat it for more.")
    ] = None,
    promote_all: Annotated[bool, Option("--promote-all", help="Promote unverified notes too.")] = False,
) -> None:
    """Promote session notes, apply the retention policy, merge repeats, refresh summaries and learn procedures."""
    with run.open_existing() as memory, working("Improving"):
        report = memory.improve(run.dataset(), sessions=sessions, promote="all" if promote_all else "verified")
    run.show(report, lambda: _improved(report))


def _improved(report: Improved) -> None:
    counts = {"promoted": len(report.promoted), "left_behind": len(report.left_behind)}
    counts |= {"merged": report.merged, "erased": report.erased}
    display.fields(counts | {"summaries": report.summaries, "procedures": report.procedures})
    for note in report.left_behind:
        say(("left behind", "yellow"), f" {note.id}: {note.reason}")


def policy(
    run: Invocation,
    require_verified: Annotated[
        bool | None, Option("--require-verified/--allow-unverified", help="Whether unverified notes are refused.")
    ] = None,
    redact: Annotated[bool | None, Option("--redact/--no-redact", help="Whether credentials are taken out.")] = None,
    retain: Annotated[
        list[str] | None, Option(metavar="KIND=SPAN", help="Such as message=30d. Repeat it; it replaces the old list.")
    ] = None,
    retain_all: Annotated[bool, Option("--retain-all", help="Keep every kind for good.")] = False,
) -> None:
    """Show or change a dataset's write policy."""
    if retain and retain_all:
        raise UsageError("give --retain or --retain-all, not both")
    retention: Any = dict(map(_retention, retain or [])) if retain or retain_all else None
    with run.open() as memory:
        rules = memory.policy(run.dataset(), require_verified=require_verified, retention=retention, redact=redact)
    run.show(_in_seconds(rules), lambda: _policy(rules))


def _retention(rule: str) -> tuple[str, timedelta]:
    kind, equals, span = rule.partition("=")
    if not equals:
        raise UsageError(f"--retain takes KIND=SPAN, such as message=30d, not {rule!r}")
    return kind, duration(span)


def _in_seconds(rules: Policy) -> dict[str, object]:
    retention = {kind: span.total_seconds() for kind, span in rules.retention.items()}
    return {"require_verified": rules.require_verified, "retention": retention, "redact": rules.redact}


def _policy(rules: Policy) -> None:
    retention = [f"{kind} for {span}".removesuffix(", 0:00:00") for kind, span in rules.retention.items()]
    display.fields(
        {"require_verified": rules.require_verified, "retention": retention or "none", "redact": rules.redact}
    )
