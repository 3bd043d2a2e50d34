"""Commands that change records: `remember`, `update`, `restore`, `forget`, `extract`, `improve` and `policy`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from reverie import Improved, InvalidInput
from reverie._types.files import json_lines, open_file
from reverie.cli.display import print_fields, print_saved
from reverie.cli.invocation import Invocation
from reverie.cli.options import NoteDetails, RecordId, Selectors, Session, UsageError, Yes, parse_duration, without_none
from reverie.cli.terminal import STDIN_NAME, confirm, count_of, echo, fields_of, open_stdin, progress_bar, read_text
from reverie.evals._files import note_errors_at


def remember(
    cli: Invocation,
    details: NoteDetails,
    text: Annotated[str | None, Argument(metavar="TEXT", help="What to remember. Default: standard input.")] = None,
    key: Annotated[str | None, Option(metavar="NAME", help="Supersede the current record under this key.")] = None,
    replaces: Annotated[list[str] | None, Option(metavar="ID", help="Supersede this record. Can be repeated.")] = None,
    session: Session = None,
    wait: Annotated[bool, Option("--wait", help="Run the LLM's review now, instead of queuing a job.")] = False,
    jsonl: Annotated[
        str | None, Option(metavar="FILE", help="Read notes from this JSON Lines file, or - for standard input.")
    ] = None,
) -> None:
    """Store a text, or many with --jsonl.

    Each line for --jsonl is a JSON string, or an object with "text" and any of the library's keywords, such as
    {"text": "Standup is at 09:00.", "key": "standup"}. Options are the defaults for every line. Either all lines are
    stored or none is.
    """
    dataset = cli.dataset(use_default=session is None and not replaces)
    options = details.keywords()
    options.update(dataset=dataset, session=session, key=key, replaces=replaces, wait=wait)
    if jsonl is not None:
        if text is not None:
            raise UsageError("give a text or --jsonl, not both")
        _remember_lines(cli, jsonl, options)
        return
    text = read_text(text, "text")
    with cli.open() as memory:
        saved = memory.remember(text, **options)
    cli.show(saved, lambda: print_saved(saved))


def _remember_lines(cli: Invocation, file: str, options: dict[str, Any]) -> None:
    """Store the notes in a JSON Lines file in one write. An error names the line that caused it."""
    name = STDIN_NAME if file == "-" else file
    numbers: list[int] = []

    def notes() -> Iterator[Any]:
        with nullcontext(open_stdin()) if file == "-" else open_file(Path(file)) as stream:
            for number, note in json_lines(stream, name):
                numbers.append(number)
                yield note
        if not numbers:
            raise InvalidInput(f"{name} holds no notes")

    with (
        cli.open() as memory,
        progress_bar("Remembering"),
        note_errors_at(lambda index: f"{name}, line {numbers[index]}"),
    ):
        results = memory.remember_many(notes(), **options)
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in Counter(r.outcome for r in results).items())
    cli.show_line(iter(results), f"{count_of(len(results), 'note')}: {outcomes}")


def update(
    cli: Invocation,
    details: NoteDetails,
    id: RecordId,
    text: Annotated[str | None, Argument(metavar="TEXT", help="The corrected text, or - for standard input.")] = None,
    no_categories: Annotated[bool, Option("--no-categories", help="Remove all its categories.")] = False,
) -> None:
    """Correct a record.

    The new version has a new id, and keeps every field that you do not change. The old one stays in the history.
    """
    if no_categories:
        if details.categories:
            raise UsageError("give --category or --no-categories, not both")
        details.categories = []
    if text is not None:
        text = read_text(text, "text")
    with cli.open() as memory:
        saved = cli.view(memory, use_default=False).update(id, text, **details.keywords())
    cli.show(saved, lambda: print_saved(saved))


def restore(cli: Invocation, id: RecordId) -> None:
    """Make a superseded or expired record current again."""
    with cli.open() as memory:
        record = cli.view(memory, use_default=False).restore(id)
    cli.show_line(record, ("restored", "green"), " ", record.id)


def forget(
    cli: Invocation,
    selectors: Selectors,
    id: Annotated[str | None, Argument(metavar="ID", help="The record to erase.")] = None,
    yes: Yes = False,
    sources: Annotated[bool, Option("--sources", help="For a derived record, erase its sources.")] = False,
    derived: Annotated[bool, Option("--derived", help="Erase only what was derived from the records.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Count the records and erase nothing.")] = False,
) -> None:
    """Erase records permanently, with their earlier versions.

    A record must match every selector. Unless you give an id, you are asked to confirm; in a script, pass --yes.

    'reverie forget --dataset NAME' erases that dataset. Before the word forget, --dataset only narrows the other
    selectors, and erases nothing by itself.
    """
    chosen = selectors.keywords()
    if "of_user" in chosen:
        chosen["user"] = chosen.pop("of_user")
    if id is None and not chosen and not cli.datasets:
        raise UsageError(
            "say what to forget: an id, a selector such as --scope, 'forget --dataset NAME', or --everything"
        )
    if (dataset := cli.dataset(use_default=id is None and selectors.session is None)) is not None:
        chosen["dataset"] = dataset
    if derived:
        chosen["derived"] = True
    with cli.open_existing() as memory:
        if id is None and not (yes or dry_run):
            _confirm_erasure(memory.forget(dry_run=True, **chosen), chosen)
        count = memory.forget(**without_none(id=id), sources=sources, dry_run=dry_run, **chosen)
    verb = "would forget" if dry_run else "forgot"
    cli.show_line({"records": count, "dry_run": dry_run}, f"{verb} {count_of(count, 'record')}")


def _confirm_erasure(count: int, chosen: dict[str, Any]) -> None:
    """Ask whether to erase the `count` records that the selectors in `chosen` match."""
    selected = ", ".join(
        name if value is True else f"{name.replace('_', ' ')} {' or '.join(value) if type(value) is list else value}"
        for name, value in chosen.items()
    )
    what = f"{count_of(count, 'record')} ({selected})"
    journals_too = chosen.keys() <= {"dataset", "scope", "user", "everything"}
    warning = " Any runs and checkpoints there go too." if journals_too else ""
    confirm(f"Erase {what}?{warning}", f"this would erase {what}")


def extract(
    cli: Invocation,
    text: Annotated[str | None, Argument(metavar="TEXT", help="The text to read. Default: standard input.")] = None,
    at: Annotated[str | None, Option(metavar="TIME", help="When it was said. Default: now.")] = None,
    speaker: Annotated[str | None, Option(metavar="NAME", help="The name that replaces the word I.")] = None,
) -> None:
    """Print the self-contained facts in a text, one on each line. Nothing is stored."""
    text = read_text(text, "text")
    with cli.open() as memory:
        facts = memory.extract(text, at=at, speaker=speaker)
    cli.show(facts, lambda: _print_facts(facts))


def _print_facts(facts: list[str]) -> None:
    for fact in facts:
        echo(fact)


def improve(
    cli: Invocation,
    sessions: Annotated[
        list[str] | None, Option("--session", metavar="NAME", help="Promote this session's notes. Can be repeated.")
    ] = None,
    promote_all: Annotated[bool, Option("--promote-all", help="Promote unverified notes too.")] = False,
) -> None:
    """Tidy a dataset, and learn from its episodes.

    It promotes verified session notes to the dataset, applies the retention policy, merges duplicates, refreshes
    summaries and learns procedures.
    """
    with cli.open_existing() as memory, progress_bar("Improving"):
        report = memory.improve(cli.dataset(), sessions=sessions, promote="all" if promote_all else "verified")
    cli.show(report, lambda: _print_improved(report))


def _print_improved(report: Improved) -> None:
    counts = {"promoted": len(report.promoted), "left_behind": len(report.left_behind)}
    counts |= {"merged": report.merged, "erased": report.erased}
    print_fields(counts | {"summaries": report.summaries, "procedures": report.procedures})
    for note in report.left_behind:
        echo(("left behind", "yellow"), f" {note.id}: {note.reason}")


def policy(
    cli: Invocation,
    require_verified: Annotated[
        bool | None, Option("--require-verified/--allow-unverified", help="Whether unverified notes are refused.")
    ] = None,
    redact: Annotated[bool | None, Option("--redact/--no-redact", help="Whether credentials are removed.")] = None,
    retain: Annotated[
        list[str] | None,
        Option(metavar="KIND=SPAN", help="A retention rule, such as message=30d. Can be repeated."),
    ] = None,
    retain_all: Annotated[bool, Option("--retain-all", help="Keep every kind for ever.")] = False,
) -> None:
    """Show or change a dataset's write policy.

    The --retain rules that you give replace all the old ones.
    """
    if retain and retain_all:
        raise UsageError("give --retain or --retain-all, not both")
    retention: Any = dict(map(_parse_retention, retain or [])) if retain or retain_all else None
    with cli.open() as memory:
        rules = memory.policy(cli.dataset(), require_verified=require_verified, retention=retention, redact=redact)
    seconds = {kind: span.total_seconds() for kind, span in rules.retention.items()}
    spans = [f"{kind} for {span}".removesuffix(", 0:00:00") for kind, span in rules.retention.items()]
    shown = fields_of(rules) | {"retention": spans or "none"}
    cli.show(fields_of(rules) | {"retention": seconds}, lambda: print_fields(shown))


def _parse_retention(rule: str) -> tuple[str, timedelta]:
    kind, equals, span = rule.partition("=")
    if not equals:
        raise UsageError(f"--retain takes KIND=SPAN, such as message=30d, not {rule!r}")
    return kind, parse_duration(span)
