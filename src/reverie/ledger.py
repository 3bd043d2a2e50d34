"""What a run's events add up to. The process that drives a run and the store that reports on it read them alike."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from reverie.run_records import Event, Handoff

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
    "state": {"name": object, "state": dict},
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


#: What the fields' types do not say.
_RULES: dict[str, Callable[[dict[str, Any]], bool]] = {
    "left": lambda body: body["status"] in ("waiting", "open", "failed", "interrupted"),
    "ended": lambda body: 0 <= body["cost"] <= _MAX_COST,
    "approval": lambda body: _is_request(body, "action"),
    "ask": lambda body: _is_request(body, "options"),
    **dict.fromkeys(("finish", "stop"), _is_ending),
}


def is_well_formed(kind: str, body: object) -> bool:
    fields, rule = _FIELDS.get(kind, {}), _RULES.get(kind)
    return (
        isinstance(body, dict)
        and all(name in body and isinstance(body[name], fields[name]) for name in fields)
        and (rule is None or rule(body))
    )


@dataclass(slots=True)
class Call:
    """One journaled call. A step that is run again is opened again."""

    first: Event
    opened: Event
    closed: Event | None = None
    #: The checkpoint that held when it was last opened or closed, unless that was pruned.
    state: dict[str, Any] | None = None
    attempts: int = 0
    cost: float = 0.0
    #: For a step: it failed, and its error ended the block.
    fatal: bool = False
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
        self.state: dict[str, Any] | None = None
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
        self.steps += event.kind == "step" and event.key not in self.calls
        call = self.calls.setdefault(event.key, Call(event, event))
        call.opened, call.closed, call.state, call.fatal = event, None, self.state, False
        call.attempts += 1
        call.refusals = []

    def _close(self, call: Call, event: Event) -> None:
        if (event.kind == "reply") != (call.kind in REQUESTS):  # A run's own process cannot pass for a person's reply.
            return
        if event.kind == "reply" and event.body.get("loaded") and call.opened.body["asked"].get("approvers"):
            return  # Nor can a file that a user loaded speak for an approver.
        call.closed = event
        if event.kind == "ended":
            call.state = self.state if event.body["checkpointed"] else None
            call.attempts += event.body["retries"]
            call.cost += event.body["cost"]
            self.cost += event.body["cost"]

    def _note(self, event: Event) -> None:
        body = event.body
        match event.kind:
            case "start":
                self.start, self.agents, self.first_states = body, [body["agent"]], [body["state"]]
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
                self.state = body["state"]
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
        for call in reversed(self.calls.values()):
            call.fatal = call.outcome == "failed"
            if not call.parallel:
                break
