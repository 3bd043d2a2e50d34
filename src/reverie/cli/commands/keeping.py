"""What goes into long-term memory and stays there: `extract`, `improve` and `policy`."""

from datetime import timedelta
from typing import Annotated, Any

from typer import Argument, Option

from reverie import Improved, Policy
from reverie.cli import display, stdin
from reverie.cli.invocation import Invocation
from reverie.cli.parsing import UsageError, duration
from reverie.cli.progress import working
from reverie.cli.terminal import say


def extract(
    run: Invocation,
    text: Annotated[str | None, Argument(metavar="TEXT", help="The text to read. Default: standard input.")] = None,
    at: Annotated[str | None, Option(metavar="WHEN", help="When it was said. Default: now.")] = None,
    speaker: Annotated[str | None, Option(metavar="NAME", help="Who 'I' is.")] = None,
) -> None:
    """Show the self-contained facts in a text, one a line. Nothing is stored."""
    text = stdin.text(text, "text")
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
