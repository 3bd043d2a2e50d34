"""Runs, laid out for a person."""

import json
import shlex

from reverie import Pending, RunCheckpoint, RunInfo, RunStep
from reverie.cli import display
from reverie.cli.terminal import counted, notice, say

# About two lines, so that one large result does not bury the other steps. What awaits a decision is never cut.
_PREVIEW = 200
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
    rows = [(one.id, one.status, _cut(one.goal), display.when(one.updated_at), f"{len(one.steps):,}") for one in found]
    display.table(("run", "status", "goal", "updated", "steps"), rows, numbers_from=4)


def whole(info: RunInfo, texts: dict[str, str]) -> None:
    display.fields({name: value for name in (*_FIELDS, *_MORE_FIELDS) if (value := getattr(info, name))})
    if info.steps or info.handoffs or info.interventions:
        say()
    for step in info.steps:
        _step(step)
    for handoff in info.handoffs:
        say(("handed off", "bold"), f" by {handoff.sender} to {handoff.to}", _after_colon(handoff.status))
    for act in info.interventions:
        what = f" {act.name}" if act.name else ""
        say((act.kind, "bold"), f"{what} by {act.by} at {display.when(act.at)}", _after_colon(act.reason))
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
        say((f"{one.number} {one.name or 'start'}", "bold"), (f" {display.when(one.at)} ", "dim"), _json(one.state))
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
    display.fields({f"  {name}": value for name, value in details.items() if value is not None})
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
        text if len(text) <= _PREVIEW else f"{text[:_PREVIEW]}... ({counted(len(text) - _PREVIEW, 'more character')})"
    )


def _after_colon(text: str | None) -> str:
    return f": {text}" if text else ""
