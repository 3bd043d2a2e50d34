"""Records and tables, laid out for a person.

Runs, laid out for a person.
"""

import dataclasses
import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, time

from rich.console import Console
from rich.text import Text

from reverie import Match, Pending, Record, RunCheckpoint, RunInfo, RunStep, Saved
from reverie.cli.terminal import console, counted, notice, say, visible

# About six lines, so that one long document does not push the other results off the screen.
_PREVIEW = 500
_STYLES = {"added": "green", "replaced": "green", "current": "green", "superseded": "yellow", "expired": "yellow"}


def when(moment: datetime) -> str:
    """A UTC time in a form that options accept, without the time of day if it is midnight."""
    day = moment.date().isoformat()
    return day if moment.time() == time() else f"{day}T{moment:%H:%M:%S}Z"


def wrapped(out: Console, text: Text, lead: Text | str = "") -> None:
    """Print the text after `lead`, with its further lines indented to match."""
    indent = " " * len(lead)
    lines = text.wrap(out, max(out.width - len(lead), 20)) if out.is_terminal else text.split(allow_blank=True)
    for index, line in enumerate(lines):
        line.rstrip()
        out.print(Text.assemble(indent if index else lead, line), soft_wrap=True)


def records(found: Iterable[Record], *, numbered: bool = False, explain: bool = False) -> int:
    """Print each record's text with a line of details, and return how many there were."""
    out = console()
    count = 0
    for count, record in enumerate(found, 1):
        lead = Text(f"{count:>2}. " if numbered else "- ", "cyan")
        wrapped(out, _body(record, cut=out.is_terminal), lead)
        wrapped(out, _details(record), " " * len(lead))
        if isinstance(record, Match):
            notes = [f"conflicts with {rival.id}" for rival in record.conflicts]
            for note in [*notes, *(f"no longer true: {part}" for part in record.outdated)]:
                wrapped(out, Text(visible(note), "yellow"), " " * len(lead))
        if explain and isinstance(record, Match):
            reasons = ", ".join(f"{name} {share:+.2f}" for name, share in record.reasons.items())
            wrapped(out, Text(f"why: {visible(reasons)}", "dim"), " " * len(lead))
    return count


def whole(record: Record) -> None:
    """Print a record's full text, and every field that has a value."""
    out = console()
    wrapped(out, Text(visible(record.text, lines=True)))
    out.print()
    values = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    fields({name: value for name, value in values.items() if name != "text" and value not in (None, [], {})})


def saved(result: Saved) -> None:
    say((result.outcome, _STYLES.get(result.outcome, "yellow")), " ", result.id)
    if result.redacted:
        say(("  redacted: ", "dim"), ", ".join(result.redacted))
    out = console()
    for record in result.related:
        if record.id != result.id:
            wrapped(out, _body(record, cut=True), Text("  was: " if record.status != "current" else "  see: ", "dim"))


def fields(values: Mapping[str, object]) -> None:
    out = console()
    width = max(map(len, values)) + 2
    for name, value in values.items():
        wrapped(out, Text(visible(_value(value))), Text(name.replace("_", " ").ljust(width), "dim"))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, numbers_from: int, total: bool = False) -> None:
    """Columns from `numbers_from` on are aligned right. With `total`, the last row is set apart."""
    from rich import box
    from rich.table import Table

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        grid.add_column(heading, justify="right" if index >= numbers_from else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(visible(cell)) for cell in row))
    if total:
        grid.rows[-1].style = "bold"
    console().print(grid)


def _value(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case datetime():
            return when(value)
        case list():
            return ", ".join(value)
        case dict():
            return json.dumps(value, ensure_ascii=False)
    return str(value)


def _body(record: Record, *, cut: bool) -> Text:
    text = record.text.strip()
    shown = text[:_PREVIEW] if cut else text
    body = Text()
    # A document's first passage often begins with its title.
    title = None if text.startswith(f"{record.title}\n") else record.title
    if label := record.speaker or title:
        body.append(f"{visible(label)}: ", "bold")
    body.append(visible(shown, lines=True))
    if rest := len(text) - len(shown):
        body.append(f"... ({counted(rest, 'more character')})", "dim")
    return body


def _details(record: Record) -> Text:
    place = f"session {record.session}" if record.dataset is None else record.dataset
    parts = [
        record.kind,
        when(record.at) + (f" to {when(record.until)}" if record.until else ""),
        place + record.scope.removesuffix("/"),
        record.key and f"key {record.key}",
        record.source and f"from {record.citation}",
        "private" if record.private else None,
        f"score {record.score:.2f}" if isinstance(record, Match) else None,
        record.id,
    ]
    details = Text()
    if record.status != "current":
        details.append(f"{record.status}  ", _STYLES.get(record.status, "yellow"))
    return details.append(visible("  ".join(filter(None, parts))), "dim")


# About two lines, so that one large result does not bury the other steps. What awaits a decision is never cut.
_RUN_PREVIEW = 200
_REPLIES = {"approval": "approve or reject", "ask": "answer", "step": "outcome unknown, settle"}
_VERBS = {"approval": "approve", "ask": "answer", "step": "settle"}
_FIELDS = "id", "goal", "status", "outcome", "reason", "dataset", "scope", "author", "agent", "parent", "children"
_MORE_FIELDS = (
    "started_at",
    "updated_at",
    "resumes",
    "cost",
    "state",
    "observations",
    "decisions",
    "followed",
    "episode",
)


def listing(found: list[RunInfo]) -> None:
    if not found:
        notice("note", "there are no such runs")
        return
    rows = [(one.id, one.status, _cut(one.goal), when(one.updated_at), f"{len(one.steps):,}") for one in found]
    table(("run", "status", "goal", "updated", "steps"), rows, numbers_from=4)


def whole_run(info: RunInfo, texts: dict[str, str]) -> None:
    fields({name: value for name in (*_FIELDS, *_MORE_FIELDS) if (value := getattr(info, name))})
    if info.steps or info.handoffs or info.interventions:
        say()
    for step in info.steps:
        _step(step)
    for handoff in info.handoffs:
        say(("handed off", "bold"), f" by {handoff.sender} to {handoff.to}", _after_colon(handoff.status))
    for act in info.interventions:
        what = f" {act.name}" if act.name else ""
        say((act.kind, "bold"), f"{what} by {act.by} at {when(act.at)}", _after_colon(act.reason))
    for pending in info.waiting:
        say()
        _pending(pending, texts)


def waiting(found: list[Pending], texts: dict[str, str]) -> None:
    for index, pending in enumerate(found):
        if index:
            say()
        _pending(pending, texts)
    if not found:
        notice("note", "nothing is waiting")


def checkpoints(found: list[RunCheckpoint]) -> None:
    for one in found:
        say((f"{one.number} {one.name or 'start'}", "bold"), (f" {when(one.at)} ", "dim"), _json(one.state))
    if not found:
        notice("note", "the run has no checkpoints")


def _step(step: RunStep) -> None:
    tries = f", {counted(step.attempts, 'attempt')}" if step.attempts > 1 else ""
    ending = f"-> {_json(step.result)}" if step.ok else step.error or ""
    say((step.name, "bold"), f" {_cut(_json(step.args))} ", (step.status + tries, "green" if step.ok else "yellow"))
    if ending:
        say((f"  {_cut(ending)}", "dim"))


def _pending(pending: Pending, texts: dict[str, str]) -> None:
    say((f"{pending.run} {pending.name}", "bold"), (f"  {_REPLIES[pending.kind]}", "yellow"))
    details = {
        "dataset": pending.dataset,
        "question": pending.question,
        "options": None if pending.options is None else _json(pending.options),
        "arguments" if pending.kind == "step" else "action": None if pending.action is None else _json(pending.action),
        "reason": pending.reason,
        "approvers": pending.approvers,
        "changed": pending.changed,
        "asked again": pending.voided,
        "idempotency key": pending.idempotency_key,
        "since": pending.since,
        "number": str(pending.number),
    }
    fields({f"  {name}": value for name, value in details.items() if value is not None})
    for id, standing in pending.evidence.items():
        say(("  evidence ", "dim"), f"{id} ({standing}): {texts.get(id, 'you cannot read it')}")
        for update in pending.updates.get(id, ()):
            say(("    now ", "yellow"), f"{update}: {texts.get(update, 'you cannot read it')}")
    if pending.may_decide:
        where = ["--dataset", pending.dataset, "--number", str(pending.number)]
        say((f"  {shlex.join(['reverie', 'runs', _VERBS[pending.kind], pending.run, pending.name, *where])}", "dim"))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _cut(text: str) -> str:
    return (
        text
        if len(text) <= _RUN_PREVIEW
        else f"{text[:_RUN_PREVIEW]}... ({counted(len(text) - _RUN_PREVIEW, 'more character')})"
    )


def _after_colon(text: str | None) -> str:
    return f": {text}" if text else ""
