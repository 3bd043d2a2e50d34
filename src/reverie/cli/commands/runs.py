"""Looking at runs and deciding for them: `runs`.

Measuring: `runs stats`.
"""

from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, TyperException

from reverie import Memory, NotFound, Pending, PermissionDenied, RunInfo
from reverie._protocol.base import or_omitted
from reverie._types.files import json_value
from reverie._types.runs import RunStatus
from reverie._types.validation import MAX_LIMIT
from reverie.cli import display, terminal
from reverie.cli.invocation import Invocation
from reverie.cli.options import UsageError
from reverie.cli.terminal import counted, say
from reverie.cli.thresholds import Thresholds

if TYPE_CHECKING:
    from reverie.evals.run_stats import Report


Id = Annotated[str, Argument(metavar="ID", help="The run.")]
Name = Annotated[str, Argument(metavar="NAME", help="The request, as 'reverie runs waiting' names it.")]
Reason = Annotated[str | None, Option(metavar="TEXT", help="Why.")]
Number = Annotated[
    int | None, Option(metavar="N", help="The request's number. Refuse if it has been asked again since.")
]


def runs(run: Invocation) -> None:
    """Look at runs, and decide for those that wait. A reply does not resume a run: entering it again does."""


def list_runs(
    run: Invocation,
    status: Annotated[
        RunStatus | None, Option("--status", metavar="STATUS", help="Only those with this status, such as waiting.")
    ] = None,
    limit: Annotated[int, Option("--limit", "-n", metavar="N", help="The most runs to list.")] = 100,
) -> None:
    """List the dataset's runs, newest first."""
    with run.open_existing() as memory:
        found = memory.runs.list(dataset=run.dataset(), status=status, limit=limit)
    run.show(found, lambda: display.listing(found))


def show(run: Invocation, id: Id) -> None:
    """Show a run's status, state and steps, what people did to it, and what it waits for."""
    with run.open_existing() as memory:
        info = memory.runs.get(id, dataset=run.dataset())
        texts = _evidence(memory, info.waiting)
    run.show(info, lambda: display.whole_run(info, texts))


def waiting(run: Invocation) -> None:
    """List the approvals, questions and steps of unknown outcome that wait on you, in every dataset, oldest first.

    With --dataset, list all that waits in that one.
    """
    with run.open_existing() as memory:
        found = memory.runs.waiting(dataset=run.dataset())
        texts = _evidence(memory, found)
    run.show(found, lambda: display.waiting(found, texts))


def _evidence(memory: Memory, waiting: list[Pending]) -> dict[str, str]:
    """Return the text of each record that these requests rest on, and of those that replace or dispute one."""
    texts: dict[str, str] = {}
    for pending in waiting:
        for id in (*pending.evidence, *chain.from_iterable(pending.updates.values())):
            with suppress(NotFound, PermissionDenied):  # It is then shown as unreadable.
                texts[id] = texts.get(id) or memory.get(id).text
    return texts


def approve(run: Invocation, id: Id, name: Name, reason: Reason = None, number: Number = None) -> None:
    """Allow the action that a run asked about. If its evidence has changed, you are told how, and asked again."""
    with run.open_existing() as memory:
        _replied(run, f"approved {name}", memory.runs.approve(id, name, reason, number=number, dataset=run.dataset()))


def reject(run: Invocation, id: Id, name: Name, reason: Reason = None, number: Number = None) -> None:
    """Refuse the action that a run asked about. The reason becomes a lesson in later briefings."""
    with run.open_existing() as memory:
        _replied(run, f"rejected {name}", memory.runs.reject(id, name, reason, number=number, dataset=run.dataset()))


def answer(
    run: Invocation,
    id: Id,
    name: Name,
    text: Annotated[str | None, Argument(metavar="TEXT", help="The answer, as text.")] = None,
    value: Annotated[str | None, Option(metavar="JSON", help="An answer that is not text, such as 3 or true.")] = None,
    number: Number = None,
) -> None:
    """Answer a run's question."""
    if (text is None) == (value is None):
        raise UsageError("give the answer either as TEXT or with --value")
    given = text if value is None else _json("--value", value)
    with run.open_existing() as memory:
        _replied(run, f"answered {name}", memory.runs.answer(id, name, given, number=number, dataset=run.dataset()))


def settle(
    run: Invocation,
    id: Id,
    name: Name,
    result: Annotated[str | None, Option(metavar="JSON", help="It was carried out, and this is its result.")] = None,
    error: Annotated[str | None, Option(metavar="TEXT", help="It failed, for this reason.")] = None,
    rerun: Annotated[bool, Option("--rerun", help="Run it again on the next resume.")] = False,
    number: Number = None,
) -> None:
    """Say what became of a step whose outcome is unknown."""
    if (result is not None) + (error is not None) + rerun != 1:
        raise UsageError("give exactly one of --result, --error and --rerun")
    outcome = {"error": error, "rerun": rerun} if result is None else {"result": _json("--result", result)}
    with run.open_existing() as memory:
        _replied(run, f"settled {name}", memory.runs.settle(id, name, **outcome, number=number, dataset=run.dataset()))


def cancel(run: Invocation, id: Id, reason: Reason = None) -> None:
    """End a run and its children for good. A step that is under way finishes, and no other begins."""
    with run.open_existing() as memory:
        info = memory.runs.cancel(id, reason, dataset=or_omitted(run.dataset()))
    run.show(info, lambda: say(f"{info.id} is {info.status}"))


def forget(
    run: Invocation, id: Id, yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False
) -> None:
    """Erase a run with its episode, its session and its children. Verified observations and decisions stay.

    Entering its id afterwards does every step again, so you are asked first if it is unfinished.
    """
    with run.open_existing() as memory:
        if not yes and not memory.runs.get(id, dataset=run.dataset()).finished:
            if not terminal.is_terminal():
                raise UsageError(f"the run {id!r} is unfinished, and there is no terminal to ask on; pass --yes")
            if not terminal.confirm(f"Erase the unfinished run {id!r}? This cannot be undone."):
                raise TyperException("nothing was erased")
        count = memory.runs.forget(id, dataset=or_omitted(run.dataset()))
    run.show({"runs": count}, lambda: say(f"forgot {counted(count, 'run')}"))


def checkpoints(run: Invocation, id: Id) -> None:
    """List each state that a run has had, oldest first."""
    with run.open_existing() as memory:
        found = memory.runs.checkpoints(id, dataset=run.dataset())
    run.show(found, lambda: display.checkpoints(found))


def prune(
    run: Invocation, id: Id, keep: Annotated[int, Option(metavar="N", help="How many of the newest to keep.")] = 1
) -> None:
    """Erase a run's older checkpoints. It can still be resumed."""
    with run.open_existing() as memory:
        count = memory.runs.prune(id, keep=keep, dataset=or_omitted(run.dataset()))
    run.show({"checkpoints": count}, lambda: say(f"pruned {counted(count, 'checkpoint')}"))


def _json(option: str, text: str) -> Any:
    try:
        return json_value(text)
    except ValueError as error:
        raise UsageError(f"""{option}: {error}; write JSON, such as 3, null or '"some text"'""") from None


def _replied(run: Invocation, did: str, info: RunInfo) -> None:
    run.show(info, lambda: say(f"{did}; {info.id} is {info.status}"))


VERBS: dict[str, Callable[..., None]] = {
    "list": list_runs,
    "show": show,
    "waiting": waiting,
    "approve": approve,
    "reject": reject,
    "answer": answer,
    "settle": settle,
    "cancel": cancel,
    "forget": forget,
    "checkpoints": checkpoints,
    "prune": prune,
}


_MISSES_SHOWN = 20


def stats(
    run: Invocation,
    thresholds: Thresholds,
    expected: Annotated[
        Path | None, Option(metavar="FILE", help="The routes and tools that runs should take, in JSON Lines.")
    ] = None,
    limit: Annotated[
        int, Option("--limit", "-n", metavar="N", help="Read only the newest N runs, with their children.")
    ] = MAX_LIMIT,
) -> None:
    """Show completion, choices, recovery, repeated work, intervention and cost, with and without a briefing."""
    from reverie.evals import expected_runs, run_stats  # Keeps them out of every other command's start.

    wanted = expected_runs.read_expected(expected) if expected else []
    with run.open_existing() as memory:
        report = run_stats.evaluate(memory, wanted, dataset=run.dataset(), limit=limit)
    run.show(report, lambda: _show(report))
    thresholds.enforce(report)


def _show(report: "Report") -> None:
    columns = report.overall, report.briefing["with"], report.briefing["without"]
    rows = [(name, *(_cell(getattr(column, name)) for column in columns)) for name in report.overall.__slots__]
    display.table(("measure", "overall", "with a briefing", "without"), rows, numbers_from=1)
    if report.misses:
        say()
        rows = [
            (miss.run, miss.choice, *(", ".join(map(str, names)) or "-" for names in (miss.expected, miss.actual)))
            for miss in report.misses[:_MISSES_SHOWN]
        ]
        display.table(("run", "missed", "expected", "actual"), rows, numbers_from=4)
    if len(report.misses) > _MISSES_SHOWN:
        say((f"And {len(report.misses) - _MISSES_SHOWN:,} more, which --json lists.", "dim"))


def _cell(figure: object) -> str:
    if isinstance(figure, float):
        return f"{figure:,.2f}" if figure >= 1 else f"{figure:.3g}"
    return "-" if figure is None else str(figure)
