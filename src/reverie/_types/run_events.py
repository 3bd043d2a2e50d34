"""The events in a run's journal: their expected shapes, and the history that they add up to.

Both the process that executes a run and the store that reports on it read a journal through `RunHistory`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from reverie._types.runs import Event, Handoff
from reverie._types.state_deltas import StateHistory, is_delta

#: The kinds of call that wait for a person's "reply" event.
REQUESTS = frozenset({"approval", "ask"})
#: Events that record a call by the run's code. A "step" is closed by "ended" or "settled".
_CALLS = REQUESTS | {"step", "observe", "decide", "critique", "follow", "child", "handoff", "finish"}
#: Events that come from outside the run.
_INTERVENTIONS = frozenset({"reply", "settled", "cancel"})

_CALL = {"name": str, "parallel": bool, "leg": int}
_REPLY = {"outcome": str, "value": object, "reason": object}
#: The required fields of each kind of event. An imported journal is not validated, so it may lack some.
_FIELDS: dict[str, dict[str, Any]] = {
    "start": {"goal": str, "token": str, "agent": object, "state": dict},
    "enter": {"resumes": int},
    "left": {"status": str, "reason": object},
    "state": {"name": object},
    "briefing": {"leg": int, "ids": object},
    "step": _CALL | {"args": dict, "idempotent": bool},
    "ended": _REPLY | {"retries": int, "cost": int | float, "checkpointed": bool},
    "follow": _CALL | {"procedure": str},
    "child": _CALL | {"run": str},
    "handoff": _CALL | {"state": dict, "status": object, "evidence": list, "questions": list, "constraints": list},
    "cancel": {"reason": object},
    "refused": {"versions": dict, "voided": str},
    **dict.fromkeys(("reply", "settled"), _REPLY),
    **dict.fromkeys(("critique", "finish"), _CALL),
    **dict.fromkeys(("observe", "decide"), _CALL | {"record": str}),
    **dict.fromkeys(REQUESTS, _CALL | {"asked": dict, "voided": object}),
}
#: Low enough that no sum of costs overflows.
_MAX_COST = 1e200


def _are_ids(items: object) -> bool:
    return isinstance(items, list | dict) and all(isinstance(item, str) and "\0" not in item for item in items)


def _is_request(body: dict[str, Any], needed: str) -> bool:
    asked = body["asked"]
    are_names = _are_ids(asked.get("evidence", [])) and _are_ids(asked.get("approvers", []))
    return needed in asked and are_names and isinstance(asked.get("options"), list | None)


def _is_ending(body: dict[str, Any]) -> bool:
    return body.get("status") in ("succeeded", "failed", "stopped") and _are_ids(body.get("followed", []))


def _is_step_end(body: dict[str, Any]) -> bool:
    are_changes = is_delta(body.get("changes", {})) and is_delta(body.get("shared", {}))
    are_names = _is_dict_of_strings(body.get("mutated", {})) and _is_list_of_strings(body.get("fields", []))
    return 0 <= body["cost"] <= _MAX_COST and are_changes and are_names


def _is_dict_of_strings(mapping: object) -> bool:
    return isinstance(mapping, dict) and _is_list_of_strings(list(mapping.values()))


def _is_list_of_strings(items: object) -> bool:
    return isinstance(items, list) and all(isinstance(item, str) for item in items)


#: The checks that the types in `_FIELDS` cannot express.
_RULES: dict[str, Callable[[dict[str, Any]], bool]] = {
    "left": lambda body: body["status"] in ("waiting", "open", "failed", "interrupted"),
    "state": lambda body: isinstance(body["state"], dict) if "state" in body else is_delta(body.get("changes")),
    "step": lambda body: _is_dict_of_strings(body.get("objects", {})),
    "ended": _is_step_end,
    "approval": lambda body: _is_request(body, "action"),
    "ask": lambda body: _is_request(body, "options"),
    **dict.fromkeys(("finish", "stop"), _is_ending),
}


def is_well_formed(kind: str, body: object) -> bool:
    """Return whether `body` has the fields that are read from an event of this `kind`."""
    fields, rule = _FIELDS.get(kind, {}), _RULES.get(kind)
    return (
        isinstance(body, dict)
        and all(name in body and isinstance(body[name], fields[name]) for name in fields)
        and _is_dict_of_strings(body.get("secrets", {}))
        and (rule is None or rule(body))
    )


@dataclass(slots=True)
class Call:
    """The journal's events for one call by a run's code, such as a step or an approval, including any reruns."""

    #: The events that opened the call the first time and the last time, and the one that holds its outcome.
    first: Event
    opened: Event
    closed: Event | None = None
    #: How many checkpoints there were when it was last opened or closed. It is 0 if they were pruned.
    checkpoint: int = 0
    #: For a parallel step: the length of `RunHistory.shared` when the step ended.
    shared: int = 0
    attempts: int = 0
    cost: float = 0.0
    #: For a step: why its last attempt failed, or left its outcome unknown.
    error: str | None = None
    #: For a step: its last attempt had no effect, or its caller allowed the effect to repeat.
    repeatable: bool = False
    #: For a step: its error made the run fail, and a resume runs it again.
    will_rerun: bool = False
    #: For a step: its error made the run fail, but it may have had its effect, so a person must allow a rerun.
    needs_settling: bool = False
    #: For an approval: the attempts to approve it that were refused because its evidence had changed.
    refusals: list[Event] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.opened.kind

    @property
    def name(self) -> str:
        return str(self.opened.body["name"])

    @property
    def parallel(self) -> bool:
        return bool(self.first.body["parallel"])

    @property
    def outcome(self) -> str | None:
        return self.closed.body["outcome"] if self.closed else None


class RunHistory:
    """What a run has done so far, built by applying its journal's events in order."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.start: dict[str, Any] = {}
        self.calls: dict[str, Call] = {}
        self.checkpoints = StateHistory({})
        #: The state's fields as parallel steps left them. These are kept when checkpoints are pruned.
        self.shared = StateHistory({})
        #: Each attribute of an argument that a step has mutated, and every digest that it has had.
        self.mutated: dict[str, set[str]] = {}
        #: The steps that got an error response but may have had their effect, by hash of name and arguments.
        self.in_doubt: dict[str, Call] = {}
        #: A leg is one agent's part of a run, between handoffs. These hold each leg's agent, first state and briefing.
        self.agents: list[str | None] = []
        self.first_states: list[dict[str, Any]] = []
        self.briefings: dict[int, Any] = {}
        self.handoffs: list[Handoff] = []
        self.interventions: list[Event] = []
        self.ending: Event | None = None
        self.reason: str | None = None
        self.resumes = 0
        self.steps = 0
        self.cost = 0.0
        self.seconds = 0.0
        #: A step that was opened before this journal position is not running any more.
        self.abandoned_before = 0
        self._active_at: datetime | None = None
        self._failure: str | None = None
        self._final_failures: list[Call] = []
        self.add(events)

    @property
    def goal(self) -> str:
        return str(self.start["goal"])

    def of_kind(self, *kinds: str) -> list[Call]:
        return [call for call in self.calls.values() if call.kind in kinds]

    def seconds_at(self, now: datetime) -> float:
        """Return how many seconds the run has spent executing up to `now`, not counting pauses."""
        return self.seconds + (max((now - self._active_at).total_seconds(), 0) if self._active_at else 0)

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.kind in _INTERVENTIONS:
                self.interventions.append(event)
            elif event.kind != "refused":
                self._count_time(event)
            if event.kind in _CALLS:
                self._open(event)
            elif event.kind in ("ended", "settled", "reply") and event.key in self.calls:
                self._close(self.calls[event.key], event)
            self._update_run(event)

    def _count_time(self, event: Event) -> None:
        if event.kind != "enter":
            self.seconds = self.seconds_at(event.at)
        self._active_at = None if event.kind == "left" else event.at

    def _open(self, event: Event) -> None:
        """Record the start of a call, or of another attempt at a step."""
        if event.key not in self.calls:
            self.steps += event.kind == "step"
            if not event.body["parallel"]:
                self._clear_final_failures()
        call = self.calls.setdefault(event.key, Call(event, event))
        call.opened, call.closed, call.checkpoint, call.error = event, None, len(self.checkpoints), None
        call.will_rerun = call.needs_settling = False
        call.repeatable = event.body.get("idempotent", False)
        call.attempts += 1
        call.refusals = []

    def _close(self, call: Call, event: Event) -> None:
        """Record the outcome of `call` from its "ended", "settled" or "reply" event."""
        if (event.kind == "reply") != (call.kind in REQUESTS):  # The run's own process must not forge a reply.
            return
        if event.kind == "reply" and event.body.get("loaded") and call.opened.body["asked"].get("approvers"):
            return  # Anyone can edit an export, so an imported reply does not count as an approver's.
        body, outcome = event.body, event.body["outcome"]
        call.closed, call.needs_settling = None if outcome == "unknown" else event, False
        call.error = body["reason"] if outcome in ("failed", "unknown") else None
        if event.kind == "settled":
            call.will_rerun, call.repeatable = outcome == "rerun", outcome != "done"
        elif event.kind == "ended":
            self._end_step(call, body)

    def _end_step(self, call: Call, body: dict[str, Any]) -> None:
        """Record what a step's "ended" event says about its state changes, mutated arguments, retries and cost."""
        if call.closed:
            call.checkpoint = len(self.checkpoints) if body["checkpointed"] else 0
        if "shared" in body:
            self.shared.add({"changes": body["shared"]})
            call.shared = len(self.shared)
        given = call.opened.body.get("objects", {})
        for label, digest in body.get("mutated", {}).items():
            self.mutated.setdefault(label, set()).update((given.get(label, ""), digest))
        if "doubted" in body:
            self.in_doubt[body["doubted"]] = call
        call.repeatable = body.get("repeatable", call.repeatable)
        call.attempts += body["retries"]
        call.cost += body["cost"]
        self.cost += body["cost"]

    def _update_run(self, event: Event) -> None:
        """Update the run-wide fields, such as its agents, state and reason for stopping, from `event`."""
        body = event.body
        match event.kind:
            case "start":
                self.start, self.agents, self.first_states = body, [body["agent"]], [body["state"]]
                self.checkpoints = StateHistory(body["state"])
            case "enter":
                self.resumes += body["resumes"]
                self.abandoned_before, self.reason, self._failure = event.position, None, None
            case "left":
                self.abandoned_before = event.position
                if not self.ending:
                    self.reason = body["reason"]
                if body["status"] == "failed":
                    self._failure = body["reason"]
                    self._mark_final_failures()
            case "refused" if event.key in self.calls:
                self.calls[event.key].refusals.append(event)
            case "state":
                self.checkpoints.add(body)
            case "briefing":
                self.briefings[body["leg"]] = body["ids"]
            case "void":
                self.calls.pop(event.key, None)
            case "handoff":
                self.agents.append(body["name"])
                self.first_states.append(body["state"])
                passed = {name: body[name] for name in ("status", "evidence", "questions", "constraints")}
                sender = self.agents[-2] or event.author
                self.handoffs.append(Handoff(sender=sender, to=body["name"], goal=self.goal, **passed))
            case "finish" | "stop" | "cancel":
                # Cancelling a failed run keeps its cause. The canceller's reason is among the interventions.
                self.ending, self.reason = event, self._failure or body.get("reason")

    def _mark_final_failures(self) -> None:
        """Mark the steps whose errors made the run fail, so that a resume may run them again.

        Earlier failures must be replayed as failures, since the run's code handled them and branched on them.
        """
        self._clear_final_failures()
        for call in reversed(self.calls.values()):
            if call.outcome == "failed":
                call.will_rerun, call.needs_settling = call.repeatable, not call.repeatable
                self._final_failures.append(call)
            if not call.parallel:
                break

    def _clear_final_failures(self) -> None:
        """Stop requiring a person's decision on the failed steps that the run's code has since moved past."""
        while self._final_failures:
            self._final_failures.pop().needs_settling = False
