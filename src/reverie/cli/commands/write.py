"""Writing: `remember`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from reverie import InvalidInput
from reverie._types.lines import json_lines, open_file
from reverie.cli import display, stdin
from reverie.cli.invocation import Invocation
from reverie.cli.options import Details
from reverie.cli.parsing import UsageError
from reverie.cli.progress import working
from reverie.cli.terminal import counted, say
from reverie.evals.batches import located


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
    text = stdin.text(text, "text")
    with run.open() as memory:
        saved = memory.remember(text, **options)
    run.show(saved, lambda: display.saved(saved))


def _remember_lines(run: Invocation, file: str, options: dict[str, Any]) -> None:
    name = stdin.NAME if file == "-" else file
    numbers: list[int] = []

    def notes() -> Iterator[Any]:
        with nullcontext(stdin.stream()) if file == "-" else open_file(Path(file)) as stream:
            for number, note in json_lines(stream, name):
                numbers.append(number)
                yield note
        if not numbers:
            raise InvalidInput(f"{name} holds no notes")

    with run.open() as memory, working("Remembering"), located(lambda index: f"{name}, line {numbers[index]}"):
        results = memory.remember_many(notes(), **options)
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in Counter(r.outcome for r in results).items())
    run.show(iter(results), lambda: say(f"{counted(len(results), 'note')}: {outcomes}"))
