"""The plain values that describe runs."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

RunStatus = Literal[
    "running", "open", "waiting", "ready", "handed_off", "interrupted", "succeeded", "failed", "stopped", "cancelled"
]
StepStatus = Literal["running", "done", "failed", "paused", "unknown"]
#: How a piece of evidence stands. One that was forgotten, or is hidden from the caller, is "missing".
Standing = Literal["current", "superseded", "expired", "disputed", "missing"]


@dataclass(frozen=True, slots=True)
class Event:
    """One entry of a run's journal. The events of one call share a `key`."""

    position: int
    kind: str
    key: str
    author: str
    at: datetime
    body: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Noted:
    """The record that holds an observation or a decision."""

    id: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class RunStep:
    """A call of `run.step`. `attempts` and `cost` add up over its retries and reruns."""

    name: str
    args: dict[str, Any]
    status: StepStatus
    result: Any
    error: str | None
    attempts: int
    cost: float
    started_at: datetime
    ended_at: datetime | None
    idempotency_key: str

    @property
    def ok(self) -> bool:
        return self.status == "done"


@dataclass(frozen=True, slots=True, kw_only=True)
class Pending:
    """What a person must do before a run can go on: approve an action, answer a question or settle a step."""

    run: str
    #: Where the run is, as `approve` and the other replies take it: `owner/name` if it is not the reader's own.
    dataset: str
    kind: Literal["approval", "ask", "step"]
    name: str
    #: Changes when it is asked again, so that a reply can be tied to what its author saw.
    number: int
    since: datetime
    #: An approval's action, or a step's arguments.
    action: Any = None
    reason: str | None = None
    #: The users and groups who may decide an approval. None is anyone with the `read` and `write` rights.
    approvers: list[str] | None = None
    #: Whether whoever is looking may reply.
    may_decide: bool = True
    #: Each record's id, and how it stands.
    evidence: dict[str, Standing] = field(default_factory=dict)
    #: For evidence that is not current, the ids of the records that now replace or dispute it, or a sentence of it.
    updates: dict[str, list[str]] = field(default_factory=dict)
    #: How the evidence has changed since this was asked. Approving is then refused, and it gets a new `number`.
    changed: str | None = None
    #: The evidence that whoever is looking cannot read: it is private, in another's session, or gone.
    unreadable: list[str] = field(default_factory=list)
    question: str | None = None
    options: list[Any] | None = None
    #: Why the earlier request is void, if this one repeats it.
    voided: str | None = None
    idempotency_key: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Intervention:
    """Something that a person did to a run."""

    kind: Literal["approved", "rejected", "answered", "settled", "cancelled"]
    name: str | None
    by: str
    at: datetime
    reason: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Handoff:
    """What one agent passes to the next."""

    sender: str
    to: str
    goal: str
    status: str | None
    evidence: list[str]
    questions: list[str]
    constraints: list[str]


@dataclass(frozen=True, slots=True)
class Rejection:
    """An approach that was turned down, and why."""

    approach: str
    feedback: str | None
    by: str


@dataclass(frozen=True, slots=True)
class RunCheckpoint:
    """A run's state at one moment, and the call that it was saved with."""

    number: int
    name: str | None
    at: datetime
    state: dict[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class RunInfo:
    """All that is known of a run. Until it is `finished`, entering it resumes it."""

    id: str
    dataset: str
    scope: str
    author: str
    goal: str
    status: RunStatus
    finished: bool
    #: What `finish` was told, or why the run is not going on.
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
    #: The ids of the records that it wrote, and of the procedures that it followed.
    observations: list[str]
    decisions: list[str]
    followed: list[str]
    briefed: bool
    resumes: int
    #: Its children's is included.
    cost: float
    #: The time that it was being driven, which leaves out pauses.
    seconds: float
    started_at: datetime
    updated_at: datetime
