"""Print records, tables and lists of fields for a person to read."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, time

from rich.console import Console
from rich.text import Text

from reverie import Match, Record, Saved
from reverie.cli.terminal import console, count_of, echo, escape, notify

# About six lines, so that one long document does not push the other results off the screen.
_PREVIEW_CHARACTERS = 500
_STYLES = {"added": "green", "replaced": "green", "current": "green", "superseded": "yellow", "expired": "yellow"}


def format_time(moment: datetime) -> str:
    """Format a UTC time as options accept it, leaving out the time of day at midnight."""
    day = moment.date().isoformat()
    return day if moment.time() == time() else f"{day}T{moment:%H:%M:%S}Z"


def print_wrapped(out: Console, text: Text, prefix: Text | str = "") -> None:
    """Print `text` after `prefix`, and indent its later lines to match. Lines are wrapped only on a terminal."""
    indent = " " * len(prefix)
    lines = text.wrap(out, max(out.width - len(prefix), 20)) if out.is_terminal else text.split(allow_blank=True)
    for index, line in enumerate(lines):
        line.rstrip()
        out.print(Text.assemble(indent if index else prefix, line), soft_wrap=True)


def print_records(found: Iterable[Record], *, numbered: bool = False, explain: bool = False) -> int:
    """Print each record's text with a line of details, and return how many there were."""
    out = console()
    count = 0
    for count, record in enumerate(found, 1):
        prefix = Text(f"{count:>2}. " if numbered else "- ", "cyan")
        print_wrapped(out, _format_body(record, cut=out.is_terminal), prefix)
        print_wrapped(out, _format_details(record), " " * len(prefix))
        if isinstance(record, Match):
            notes = [f"conflicts with {other.id}" for other in record.conflicts]
            for note in [*notes, *(f"no longer true: {part}" for part in record.outdated)]:
                print_wrapped(out, Text(escape(note), "yellow"), " " * len(prefix))
            if explain:
                reasons = ", ".join(f"{name} {share:+.2f}" for name, share in record.reasons.items())
                print_wrapped(out, Text(f"why: {escape(reasons)}", "dim"), " " * len(prefix))
    return count


def print_saved(result: Saved) -> None:
    """Print the outcome of a write, and the records that it replaced or is related to."""
    echo((result.outcome, _STYLES.get(result.outcome, "yellow")), " ", result.id)
    if result.redacted:
        echo(("  redacted: ", "dim"), ", ".join(result.redacted))
    out = console()
    for record in result.related:
        if record.id != result.id:
            label = "see" if record.status == "current" else "was"
            print_wrapped(out, _format_body(record, cut=True), Text(f"  {label}: ", "dim"))


def print_fields(values: Mapping[str, object]) -> None:
    """Print names and values in two aligned columns."""
    out = console()
    width = max(map(len, values)) + 2
    for name, value in values.items():
        print_wrapped(out, Text(escape(_format_value(value))), Text(name.replace("_", " ").ljust(width), "dim"))


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], *, numbers: int = 0, total: bool = False, if_empty: str = ""
) -> None:
    """Print a table whose last `numbers` columns are aligned right, or the note `if_empty` if there are no rows.

    With `total`, the last row is bold.
    """
    if not rows:
        notify("note", if_empty)
        return

    from rich import box
    from rich.table import Table

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        grid.add_column(heading, justify="right" if index >= len(headings) - numbers else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(escape(cell)) for cell in row))
    if total:
        grid.rows[-1].style = "bold"
    console().print(grid)


def _format_value(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case datetime():
            return format_time(value)
        case list():
            return ", ".join(value)
        case dict():
            return json.dumps(value, ensure_ascii=False)
    return str(value)


def _format_body(record: Record, *, cut: bool) -> Text:
    """Return a record's text after its speaker or title. `cut` shortens a long text."""
    text = record.text.strip()
    shown = text[:_PREVIEW_CHARACTERS] if cut else text
    body = Text()
    # A document's first passage often begins with its title.
    title = None if text.startswith(f"{record.title}\n") else record.title
    if label := record.speaker or title:
        body.append(f"{escape(label)}: ", "bold")
    body.append(escape(shown, lines=True))
    if rest := len(text) - len(shown):
        body.append(f"... ({count_of(rest, 'more character')})", "dim")
    return body


def _format_details(record: Record) -> Text:
    """Return the line that goes under a record's text, with its kind, dates, scope, source and id."""
    place = f"session {record.session}" if record.dataset is None else record.dataset
    parts = [
        record.kind,
        format_time(record.at) + (f" to {format_time(record.until)}" if record.until else ""),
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
    return details.append(escape("  ".join(filter(None, parts))), "dim")
