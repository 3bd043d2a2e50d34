"""The plain values that describe runs."""

from dataclasses import dataclass, field
from typing import Any, Literal

from reverie._types.records import UtcTime

RunStatus = Literal[
    "running", "open", "waiting", "ready", "handed_off", "interrupted", "succeeded", "failed", "stopped", "cancelled"
]
StepStatus = Literal["running", "done", "failed", "paused", "unknown"]
#: The status of a record of evidence. One that was forgotten, or is hidden from the caller, is "missing".
EvidenceStatus = Literal["current", "superseded", "expired", "disputed", "missing"]


@dataclass(frozen=True, slots=True)
class Event:
    """One entry of a run's journal. The events of one call share a `key`."""

    position: int
    kind: str
    key: str
    author: str
    at: UtcTime
    body: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Noted:
    """The record that holds a run's observation or decision.

    Attributes:
        id, text: The record's id and text.
    """

    id: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class RunStep:
    """One call of `run.step`.

    Attributes:
        name, args, idempotency_key: Its name, its arguments, and the key that is the same on every attempt.
        status, result, error: "running", "done", "failed", "paused" or "unknown", and what it returned or raised.
        attempts, cost, started_at, ended_at: Its totals over all retries and reruns, and when it began and ended.
    """

    name: str
    args: dict[str, Any]
    status: StepStatus
    result: Any
    error: str | None
    attempts: int
    cost: float
    started_at: UtcTime
    ended_at: UtcTime | None
    idempotency_key: str

    @property
    def ok(self) -> bool:
        """Whether it is done."""
        return self.status == "done"


@dataclass(frozen=True, slots=True, kw_only=True)
class Pending:
    """What a person must do before a run can go on: approve an action, answer a question or settle a step.

    Attributes:
        run, name, dataset, number: What to pass to a reply. `number` changes when the request is asked again.
        kind, since: "approval", "ask" or "step", and when it began to wait.
        action, reason: An approval's action or a step's arguments, and the reason that was given.
        question, options: A question, and the answers that it allows.
        idempotency_key: A step's key, for finding out what became of it.
        approvers, may_decide: Who may decide, where None is anyone who may write, and whether you may.
        evidence, updates: The status of each record of evidence, and the ids of what now replaces or disputes it.
        unreadable: The ids of the evidence that you cannot read.
        changed: How the evidence has changed since it was asked. Approving is then refused, and it is asked again.
        voided: Why the earlier request is void, if this one repeats it.
    """

    run: str
    dataset: str
    kind: Literal["approval", "ask", "step"]
    name: str
    number: int
    since: UtcTime
    action: Any = None
    reason: str | None = None
    approvers: list[str] | None = None
    may_decide: bool = True
    evidence: dict[str, EvidenceStatus] = field(default_factory=dict)
    updates: dict[str, list[str]] = field(default_factory=dict)
    changed: str | None = None
    unreadable: list[str] = field(default_factory=list)
    question: str | None = None
    options: list[Any] | None = None
    voided: str | None = None
    idempotency_key: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Intervention:
    """Something that a person did to a run.

    Attributes:
        kind, name: "approved", "rejected", "answered", "settled" or "cancelled", and the request that it was for.
        by, at, reason: Who did it, when and why.
    """

    kind: Literal["approved", "rejected", "answered", "settled", "cancelled"]
    name: str | None
    by: str
    at: UtcTime
    reason: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Handoff:
    """What one agent passes to the next.

    Attributes:
        sender, to, goal: The two agents, and the run's goal.
        status, evidence, questions, constraints: How far the work got, records' ids, open questions and rules to keep.
    """

    sender: str
    to: str
    goal: str
    status: str | None
    evidence: list[str]
    questions: list[str]
    constraints: list[str]


@dataclass(frozen=True, slots=True)
class Rejection:
    """An approach that was rejected during a run.

    Attributes:
        approach, feedback, by: What was tried, why it was rejected, and by whom.
    """

    approach: str
    feedback: str | None
    by: str


@dataclass(frozen=True, slots=True)
class RunCheckpoint:
    """A run's state at one moment.

    Attributes:
        number, name, at, state: Its position, the call that it was saved with, its time, and the state.
    """

    number: int
    name: str | None
    at: UtcTime
    state: dict[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class RunInfo:
    """All that is stored about a run.

    Attributes:
        id, dataset, scope, goal, agent, author: As for `Memory.run`, and the user who started it.
        status, finished: Its status, and whether it is over. An unfinished run can be resumed.
        outcome, reason: What `finish` was told, and why the run is waiting, was stopped or failed.
        parent, children, session, episode: The ids of its parent run, child runs, session and episode.
        state, steps, waiting, interventions, handoffs: Its last state, and each `RunStep`, `Pending`, `Intervention`
            and `Handoff`.
        observations, decisions, followed: The ids of the records that it wrote and the procedures that it followed.
        briefed, resumes: Whether it had a briefing, and how often it was resumed.
        cost, seconds: Its cost, with that of its children, and its working time, without pauses.
        started_at, updated_at: When it started, and when it last changed.
    """

    id: str
    dataset: str
    scope: str
    author: str
    goal: str
    status: RunStatus
    finished: bool
    outcome: str | None
    reason: str | None
    agent: str | None
    parent: str | None
    children: list[str]
    session: str
    episode: str | None
    state: dict[str, Any]
    steps: list[RunStep]
    waiting: list[Pending]
    interventions: list[Intervention]
    handoffs: list[Handoff]
    observations: list[str]
    decisions: list[str]
    followed: list[str]
    briefed: bool
    resumes: int
    cost: float
    seconds: float
    started_at: UtcTime
    updated_at: UtcTime
