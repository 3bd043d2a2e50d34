"""The commands under `reverie runs`, which inspect runs and reply to their requests. `stats` is in evals.py."""

import json
import shlex
from contextlib import suppress
from itertools import chain
from typing import Annotated, Any

from typer import Argument, Option

from reverie import Memory, NotFound, Pending, PermissionDenied, RunCheckpoint, RunInfo, RunStatus, RunStep
from reverie._types.files import parse_json
from reverie.cli.display import format_time, print_fields
from reverie.cli.invocation import Invocation
from reverie.cli.options import Limit, UsageError, Yes, without_none
from reverie.cli.terminal import confirm, count_of, echo, notify

Id = Annotated[str, Argument(metavar="ID", help="The run's id.")]
Name = Annotated[str, Argument(metavar="NAME", help="The request's name, from 'reverie runs waiting'.")]
Reason = Annotated[str | None, Option(metavar="TEXT", help="Your reason.")]
Number = Annotated[
    int | None, Option(metavar="N", help="The request's number. Fail if a newer request has replaced it.")
]

# About two lines, so that one large result does not hide the other steps. A request for a decision is never cut.
_PREVIEW_CHARACTERS = 200
#: For each kind of request, the label that says what it needs, and the command that replies to it.
_REPLY_LABELS = {"approval": "approve or reject", "ask": "answer", "step": "outcome unknown, settle"}
_REPLY_COMMANDS = {"approval": "approve", "ask": "answer", "step": "settle"}
#: The fields of a run that `show` prints.
_NAME_FIELDS = "id", "goal", "status", "outcome", "reason", "dataset", "scope", "author", "agent", "parent", "children"
_TIME_FIELDS = "started_at", "updated_at"
_WORK_FIELDS = "resumes", "cost", "state", "observations", "decisions", "followed", "episode"


def list_runs(
    cli: Invocation,
    status: Annotated[
        RunStatus | None, Option("--status", metavar="STATUS", help="Only those with this status, such as waiting.")
    ] = None,
    limit: Limit = 100,
) -> None:
    """List the dataset's runs, newest first."""
    with cli.open_existing() as memory:
        found = memory.runs.list(dataset=cli.dataset(), status=status, limit=limit)
    headings = "run", "status", "goal", "updated", "steps"
    rows = [
        (one.id, one.status, _shorten(one.goal), format_time(one.updated_at), f"{len(one.steps):,}") for one in found
    ]
    cli.show_table(found, headings, rows, numbers=1, if_empty="there are no such runs")


def show(cli: Invocation, id: Id) -> None:
    """Show a run's status, state and steps, the replies that it got, and what it is waiting for."""
    with cli.open_existing() as memory:
        info = memory.runs.get(id, dataset=cli.dataset())
        texts = _read_evidence(memory, info.waiting)
    cli.show(info, lambda: _print_run(info, texts))


def waiting(cli: Invocation) -> None:
    """List the requests that wait for you, oldest first: approvals, questions and steps whose outcome is unknown.

    It covers every dataset. With --dataset, it lists all the requests in that one, whoever they wait for.
    """
    with cli.open_existing() as memory:
        found = memory.runs.waiting(dataset=cli.dataset())
        texts = _read_evidence(memory, found)
    cli.show(found, lambda: _print_waiting(found, texts))


def approve(cli: Invocation, id: Id, name: Name, reason: Reason = None, number: Number = None) -> None:
    """Approve the action that a run asked about.

    If its evidence has changed, you are shown the change and must approve again.
    """
    with cli.open_existing() as memory:
        info = memory.runs.approve(id, name, reason, number=number, dataset=cli.dataset())
    _show_reply(cli, f"approved {name}", info)


def reject(cli: Invocation, id: Id, name: Name, reason: Reason = None, number: Number = None) -> None:
    """Reject the action that a run asked about. The reason becomes a lesson in later briefings."""
    with cli.open_existing() as memory:
        info = memory.runs.reject(id, name, reason, number=number, dataset=cli.dataset())
    _show_reply(cli, f"rejected {name}", info)


def answer(
    cli: Invocation,
    id: Id,
    name: Name,
    text: Annotated[str | None, Argument(metavar="TEXT", help="The answer, as text.")] = None,
    value: Annotated[str | None, Option(metavar="JSON", help="An answer that is not text, such as 3 or true.")] = None,
    number: Number = None,
) -> None:
    """Answer a run's question."""
    if (text is None) == (value is None):
        raise UsageError("give the answer either as TEXT or with --value")
    given = text if value is None else _parse_json("--value", value)
    with cli.open_existing() as memory:
        info = memory.runs.answer(id, name, given, number=number, dataset=cli.dataset())
    _show_reply(cli, f"answered {name}", info)


def settle(
    cli: Invocation,
    id: Id,
    name: Name,
    result: Annotated[str | None, Option(metavar="JSON", help="The step succeeded, with this result.")] = None,
    error: Annotated[str | None, Option(metavar="TEXT", help="The step failed, with this error.")] = None,
    rerun: Annotated[bool, Option("--rerun", help="Run the step again when the run resumes.")] = False,
    number: Number = None,
) -> None:
    """Record the outcome of a step that was interrupted, so that its run can resume."""
    if (result is not None) + (error is not None) + rerun != 1:
        raise UsageError("give exactly one of --result, --error and --rerun")
    outcome = {"error": error, "rerun": rerun} if result is None else {"result": _parse_json("--result", result)}
    with cli.open_existing() as memory:
        info = memory.runs.settle(id, name, **outcome, number=number, dataset=cli.dataset())
    _show_reply(cli, f"settled {name}", info)


def cancel(cli: Invocation, id: Id, reason: Reason = None) -> None:
    """Cancel a run and its children permanently. A step that is running finishes, and no other starts."""
    with cli.open_existing() as memory:
        info = memory.runs.cancel(id, reason, **without_none(dataset=cli.dataset()))
    cli.show_line(info, f"{info.id} is {info.status}")


def forget(cli: Invocation, id: Id, yes: Yes = False) -> None:
    """Erase a run with its episode, its session and its children. Verified observations and decisions stay.

    A new run with the same id repeats every step, so you are asked to confirm if the run is unfinished.
    """
    with cli.open_existing() as memory:
        if not yes and not memory.runs.get(id, dataset=cli.dataset()).finished:
            confirm(f"Erase the unfinished run {id!r}?", f"the run {id!r} is unfinished")
        count = memory.runs.forget(id, **without_none(dataset=cli.dataset()))
    cli.show_line({"runs": count}, f"forgot {count_of(count, 'run')}")


def checkpoints(cli: Invocation, id: Id) -> None:
    """List each state that a run has had, oldest first."""
    with cli.open_existing() as memory:
        found = memory.runs.checkpoints(id, dataset=cli.dataset())
    cli.show(found, lambda: _print_checkpoints(found))


def prune(
    cli: Invocation, id: Id, keep: Annotated[int, Option(metavar="N", help="How many of the newest to keep.")] = 1
) -> None:
    """Erase a run's older checkpoints. It can still be resumed."""
    with cli.open_existing() as memory:
        count = memory.runs.prune(id, keep=keep, **without_none(dataset=cli.dataset()))
    cli.show_line({"checkpoints": count}, f"pruned {count_of(count, 'checkpoint')}")


def _read_evidence(memory: Memory, waiting: list[Pending]) -> dict[str, str]:
    """Return the texts, by id, of the records that the requests cite and of those that replace or dispute them."""
    texts: dict[str, str] = {}
    for pending in waiting:
        for id in (*pending.evidence, *chain.from_iterable(pending.updates.values())):
            with suppress(NotFound, PermissionDenied):  # It is then shown as unreadable.
                texts[id] = texts.get(id) or memory.get(id).text
    return texts


def _parse_json(option: str, text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError as error:
        raise UsageError(f"""{option}: {error}; write JSON, such as 3, null or '"some text"'""") from None


def _show_reply(cli: Invocation, action: str, info: RunInfo) -> None:
    cli.show_line(info, f"{action}; {info.id} is {info.status}")


def _print_run(info: RunInfo, texts: dict[str, str]) -> None:
    names = _NAME_FIELDS + _TIME_FIELDS + _WORK_FIELDS
    print_fields({name: value for name in names if (value := getattr(info, name))})
    if info.steps or info.handoffs or info.interventions:
        echo()
    for step in info.steps:
        _print_step(step)
    for handoff in info.handoffs:
        echo(("handed off", "bold"), f" by {handoff.sender} to {handoff.to}", _after_colon(handoff.status))
    for event in info.interventions:
        what = f" {event.name}" if event.name else ""
        echo((event.kind, "bold"), f"{what} by {event.by} at {format_time(event.at)}", _after_colon(event.reason))
    for pending in info.waiting:
        echo()
        _print_request(pending, texts)


def _print_waiting(found: list[Pending], texts: dict[str, str]) -> None:
    for index, pending in enumerate(found):
        if index:
            echo()
        _print_request(pending, texts)
    if not found:
        notify("note", "nothing is waiting")


def _print_checkpoints(found: list[RunCheckpoint]) -> None:
    for one in found:
        echo((f"{one.number} {one.name or 'start'}", "bold"), (f" {format_time(one.at)} ", "dim"), _to_json(one.state))
    if not found:
        notify("note", "the run has no checkpoints")


def _print_step(step: RunStep) -> None:
    tries = f", {count_of(step.attempts, 'attempt')}" if step.attempts > 1 else ""
    ending = f"-> {_to_json(step.result)}" if step.ok else step.error or ""
    status = step.status + tries, "green" if step.ok else "yellow"
    echo((step.name, "bold"), f" {_shorten(_to_json(step.args))} ", status)
    if ending:
        echo((f"  {_shorten(ending)}", "dim"))


def _print_request(pending: Pending, texts: dict[str, str]) -> None:
    """Print a waiting request, its evidence from `texts`, and the command that replies to it."""
    echo((f"{pending.run} {pending.name}", "bold"), (f"  {_REPLY_LABELS[pending.kind]}", "yellow"))
    action_label = "arguments" if pending.kind == "step" else "action"
    details = {
        "dataset": pending.dataset,
        "question": pending.question,
        "options": None if pending.options is None else _to_json(pending.options),
        action_label: None if pending.action is None else _to_json(pending.action),
        "reason": pending.reason,
        "approvers": pending.approvers,
        "changed": pending.changed,
        "asked again": pending.voided,
        "idempotency key": pending.idempotency_key,
        "since": pending.since,
        "number": str(pending.number),
    }
    print_fields({f"  {name}": value for name, value in details.items() if value is not None})
    for id, status in pending.evidence.items():
        echo(("  evidence ", "dim"), f"{id} ({status}): {texts.get(id, 'you cannot read it')}")
        for update in pending.updates.get(id, ()):
            echo(("    now ", "yellow"), f"{update}: {texts.get(update, 'you cannot read it')}")
    if pending.may_decide:
        where = ["--dataset", pending.dataset, "--number", str(pending.number)]
        command = ["reverie", "runs", _REPLY_COMMANDS[pending.kind], pending.run, pending.name, *where]
        echo((f"  {shlex.join(command)}", "dim"))


def _to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _shorten(text: str) -> str:
    rest = len(text) - _PREVIEW_CHARACTERS
    return f"{text[:_PREVIEW_CHARACTERS]}... ({count_of(rest, 'more character')})" if rest > 0 else text


def _after_colon(text: str | None) -> str:
    return f": {text}" if text else ""
