"""What a run's events add up to. The process that drives a run and the store that reports on it read them alike."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from reverie._types.runs import Event, Handoff
from reverie._types.state_deltas import History, is_delta

#: The calls that wait for a person's "reply".
REQUESTS = frozenset({"approval", "ask"})
#: Events that record a call by the run's code. A "step" is closed by "ended" or "settled".
CALLS = REQUESTS | {"step", "observe", "decide", "critique", "follow", "child", "handoff", "finish"}
#: Events that come from outside the run.
INTERVENTIONS = frozenset({"reply", "settled", "cancel"})


_CALL = {"name": str, "parallel": bool, "leg": int}
_REPLY = {"outcome": str, "value": object, "reason": object}
#: What is read from each kind of event. A load takes entries as they come, so one may lack it.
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
    are_names = _are_texts(body.get("mutated", {})) and _is_list_of_texts(body.get("fields", []))
    return 0 <= body["cost"] <= _MAX_COST and are_changes and are_names


def _are_texts(mapping: object) -> bool:
    return isinstance(mapping, dict) and _is_list_of_texts(list(mapping.values()))


def _is_list_of_texts(items: object) -> bool:
    return isinstance(items, list) and all(isinstance(item, str) for item in items)


#: What the fields' types do not say.
_RULES: dict[str, Callable[[dict[str, Any]], bool]] = {
    "left": lambda body: body["status"] in ("waiting", "open", "failed", "interrupted"),
    "state": lambda body: isinstance(body["state"], dict) if "state" in body else is_delta(body.get("changes")),
    "step": lambda body: _are_texts(body.get("objects", {})),
    "ended": _is_step_end,
    "approval": lambda body: _is_request(body, "action"),
    "ask": lambda body: _is_request(body, "options"),
    **dict.fromkeys(("finish", "stop"), _is_ending),
}


def is_well_formed(kind: str, body: object) -> bool:
    fields, rule = _FIELDS.get(kind, {}), _RULES.get(kind)
    return (
        isinstance(body, dict)
        and all(name in body and isinstance(body[name], fields[name]) for name in fields)
        and _are_texts(body.get("secrets", {}))
        and (rule is None or rule(body))
    )


@dataclass(slots=True)
class Call:
    """One journaled call. A step that is run again is opened again."""

    first: Event
    opened: Event
    closed: Event | None = None
    #: How many checkpoints there were when it was last opened or closed. It is 0 if they were pruned.
    checkpoint: int = 0
    #: For a parallel step: how far `Ledger.shared` had come when it ended.
    shared: int = 0
    attempts: int = 0
    cost: float = 0.0
    #: For a step: why its last attempt failed, or left its outcome unknown.
    error: str | None = None
    #: For a step: its last attempt had no effect, or its caller said that the effect may repeat.
    repeatable: bool = False
    #: For a step: the block did not get past it, and a resume runs it again.
    fatal: bool = False
    #: For a step: its error ended the block, and it may have had its effect. Only a person can have it run again.
    blocking: bool = False
    #: For an approval: each time that approving it was refused because its evidence had changed.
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


class Ledger:
    def __init__(self, events: Iterable[Event]) -> None:
        self.start: dict[str, Any] = {}
        self.calls: dict[str, Call] = {}
        self.checkpoints = History({})
        #: The fields of the state as parallel steps left them. Pruning does not touch these.
        self.shared = History({})
        #: The credentials among steps' arguments that other entries repeat, with their markers.
        self.secrets: dict[str, str] = {}
        #: The attributes of arguments that steps have changed, each with every digest that it has had.
        self.mutated: dict[str, set[str]] = {}
        #: The steps that a server answered with an error and that may have had their effect, by name and arguments.
        self.doubted: dict[str, Call] = {}
        #: A leg is one agent's part of a run. These are each leg's agent, first state and briefing.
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
        #: A step that was opened before this position is no longer being carried out.
        self.abandoned_before = 0
        self._active_at: datetime | None = None
        self._failure: str | None = None
        self._blamed: list[Call] = []
        self.add(events)

    @property
    def goal(self) -> str:
        return str(self.start["goal"])

    def of_kind(self, *kinds: str) -> list[Call]:
        return [call for call in self.calls.values() if call.kind in kinds]

    def seconds_at(self, now: datetime) -> float:
        return self.seconds + (max((now - self._active_at).total_seconds(), 0) if self._active_at else 0)

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.kind in INTERVENTIONS:
                self.interventions.append(event)
            elif event.kind != "refused":
                self._time(event)
            if event.kind in CALLS:
                self._open(event)
            elif event.kind in ("ended", "settled", "reply") and event.key in self.calls:
                self._close(self.calls[event.key], event)
            self._note(event)

    def _time(self, event: Event) -> None:
        if event.kind != "enter":
            self.seconds = self.seconds_at(event.at)
        self._active_at = None if event.kind == "left" else event.at

    def _open(self, event: Event) -> None:
        if event.key not in self.calls:
            self.steps += event.kind == "step"
            if not event.body["parallel"]:
                self._unblock()
        call = self.calls.setdefault(event.key, Call(event, event))
        call.opened, call.closed, call.checkpoint, call.error = event, None, len(self.checkpoints), None
        call.fatal = call.blocking = False
        call.repeatable = event.body.get("idempotent", False)
        call.attempts += 1
        call.refusals = []

    def _close(self, call: Call, event: Event) -> None:
        if (event.kind == "reply") != (call.kind in REQUESTS):  # A run's own process cannot pass for a person's reply.
            return
        if event.kind == "reply" and event.body.get("loaded") and call.opened.body["asked"].get("approvers"):
            return  # Nor can a file that a user loaded speak for an approver.
        body, outcome = event.body, event.body["outcome"]
        call.closed, call.blocking = None if outcome == "unknown" else event, False
        call.error = body["reason"] if outcome in ("failed", "unknown") else None
        if event.kind == "settled":
            call.fatal, call.repeatable = outcome == "rerun", outcome != "done"
        elif event.kind == "ended":
            self._end(call, body)

    def _end(self, call: Call, body: dict[str, Any]) -> None:
        if call.closed:
            call.checkpoint = len(self.checkpoints) if body["checkpointed"] else 0
        if "shared" in body:
            self.shared.add({"changes": body["shared"]})
            call.shared = len(self.shared)
        given = call.opened.body.get("objects", {})
        for label, digest in body.get("mutated", {}).items():
            self.mutated.setdefault(label, set()).update((given.get(label, ""), digest))
        if "doubted" in body:
            self.doubted[body["doubted"]] = call
        call.repeatable = body.get("repeatable", call.repeatable)
        call.attempts += body["retries"]
        call.cost += body["cost"]
        self.cost += body["cost"]

    def _note(self, event: Event) -> None:
        body = event.body
        self.secrets |= body.get("secrets", {})
        match event.kind:
            case "start":
                self.start, self.agents, self.first_states = body, [body["agent"]], [body["state"]]
                self.checkpoints = History(body["state"])
            case "enter":
                self.resumes += body["resumes"]
                self.abandoned_before, self.reason, self._failure = event.position, None, None
            case "left":
                self.abandoned_before = event.position
                if not self.ending:
                    self.reason = body["reason"]
                if body["status"] == "failed":
                    self._failure = body["reason"]
                    self._blame()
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

    def _blame(self) -> None:
        """Mark the failures that the code did not get past. It chose its way by the others, so those must replay."""
        self._unblock()
        for call in reversed(self.calls.values()):
            if call.outcome == "failed":
                call.fatal, call.blocking = call.repeatable, not call.repeatable
                self._blamed.append(call)
            if not call.parallel:
                break

    def _unblock(self) -> None:
        """Clear the failures that were replayed and that the code has now got past."""
        while self._blamed:
            self._blamed.pop().blocking = False
