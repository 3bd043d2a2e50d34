"""Requests that execute a run or manage runs from outside, and their results."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from reverie._protocol.base import Request, StrictModel, WriteRequest
from reverie._protocol.learning import Tools
from reverie._protocol.write import Note
from reverie._types import validation as v
from reverie._types.records import UtcTime
from reverie._types.runs import Event, EvidenceStatus, Pending, RunCheckpoint, RunInfo, RunStatus


def _from_seconds(value: object) -> object:
    """Convert a number of seconds to a timedelta. Return any other value unchanged."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    if not 0 < value < 1e10:
        raise ValueError("must be a number of seconds above zero, or a timedelta")
    return timedelta(seconds=value)


def _positive(span: timedelta) -> timedelta:
    if not span:
        raise ValueError("must be longer than zero")
    return span


Duration = Annotated[v.Span, BeforeValidator(_from_seconds), AfterValidator(_positive)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1)]


class RunSettings(StrictModel):
    """`memory.run`'s arguments, other than the state."""

    id: v.Name
    goal: v.Question | None = None
    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None
    agent: v.Name | None = None
    briefing: bool = True
    tools: Tools | None = None
    lease: Duration = timedelta(seconds=30)
    max_steps: Count | None = None
    max_time: Duration | None = None
    max_cost: Amount | None = None
    max_repeats: Count | None = None


class OfRun(StrictModel):
    """The base of requests about one run."""

    id: v.Name
    dataset: v.DatasetName | None = None


@dataclass(frozen=True, slots=True)
class Entered:
    """The result of starting or resuming a run: the run's journal so far.

    `leg` numbers the current agent's part of the run, and changes at each handoff. It is None if another process,
    `holder`, is executing the run. If this agent has already finished the run, no lease is taken.
    """

    holder: str | None
    leg: int | None
    scope: str
    status: RunStatus
    events: list[Event]
    session: str
    #: The steps and cost of its child runs, which count towards its limits.
    steps_below: int
    cost_below: float


class Copy(StrictModel):
    """A record that a journal entry quotes, with fragments of its text that locate the quotation in the entry."""

    record: v.Id
    fragments: v.Items[v.Storable[str]]
    #: True if the record is known to be from this store. If the store lacks it, it has then been erased.
    is_certain: bool = False


class Enter(OfRun, WriteRequest[Entered]):
    """Start or resume a run, and take the lease that stops other processes from executing it."""

    goal: v.Question | None = None
    scope: v.Scope | None = None
    agent: v.Name | None = None
    parent: v.Name | None = None
    state: dict[str, Any]
    lease: v.Name
    duration: Duration
    #: A lease to take over, because its process is known to be dead.
    replacing: v.Name | None = None
    #: Take no lease and change nothing, as for the child of a run that is over.
    replay_only: bool = False
    #: The records that the goal and the state quote.
    copies: v.Items[Copy] = ()


class Entry(StrictModel):
    """An event to add to a run's journal."""

    kind: Literal[
        "state", "briefing", "step", "ended", "approval", "ask", "void", "observe", "decide", "critique", "follow",
        "child", "handoff", "finish", "stop", "left",
    ]  # fmt: skip
    key: v.Storable[Annotated[str, Field(max_length=v.MAX_NAME)]] = ""
    body: dict[str, Any]
    copies: v.Items[Copy] = ()


@dataclass(frozen=True, slots=True)
class Appended:
    """The result of `Append`: the events that were stored, and the status of the run after them."""

    events: list[Event]
    status: RunStatus
    now: UtcTime


class Append(OfRun, WriteRequest[Appended]):
    """Renew a run's lease and add entries to its journal.

    A `note` is stored in the same transaction, and its id is added to the last entry.
    """

    lease: v.Name
    duration: Duration
    entries: v.Items[Entry] = ()
    note: Note | None = None
    #: The last journal position that the sender knows of, so that entries that it sends twice are stored once.
    since: Annotated[int, Field(ge=0, lt=2**31)] | None = None


class CheckEvidence(Request[dict[str, EvidenceStatus]]):
    """Return the current status, by id, of each record that an approval cites as evidence."""

    evidence: v.Many[v.Id]


@dataclass(frozen=True, slots=True)
class Objections:
    """Why an approval is no longer valid, because of its `evidence` or its `approver`. None means no objection."""

    evidence: str | None
    approver: str | None


class Recheck(OfRun, Request[Objections]):
    """Check that the approval `key` is still valid, given the current state of its evidence and `approvers`."""

    key: v.Name
    approvers: v.Some[v.UserName] | None = None


class GetRun(OfRun, Request[RunInfo]):
    """Return a run with its steps."""


class ListRuns(Request[list[RunInfo]]):
    """List runs."""

    dataset: v.DatasetName | None = None
    status: v.Some[RunStatus] | None = None
    limit: v.Limit = 100


class ListWaiting(Request[list[Pending]]):
    """List what waits for a person: approvals, questions, and steps whose outcome is unknown."""

    dataset: v.DatasetName | None = None


class Reply(OfRun, WriteRequest[RunInfo]):
    """Reply to something that a run is waiting for."""

    outcome: Literal["approved", "rejected", "answered", "done", "failed", "rerun"]
    name: v.Name
    number: int | None = None
    value: Any = None
    reason: v.Question | None = None


class Approve(Reply):
    """Approve an action that a run waits for."""

    outcome: Literal["approved"] = "approved"
    #: The same on each retry of one call, so that a refusal whose reply was lost is repeated.
    call_id: v.Name | None = None


class Reject(Reply):
    """Reject an action that a run waits for."""

    outcome: Literal["rejected"] = "rejected"


class CancelRun(OfRun, WriteRequest[RunInfo]):
    """Cancel a run permanently."""

    never_none = ("dataset",)
    reason: v.Question | None = None


class ForgetRun(OfRun, WriteRequest[int]):
    """Erase a run and its journal."""

    never_none = ("dataset",)


class ListRunCheckpoints(OfRun, Request[list[RunCheckpoint]]):
    """List the saved versions of a run's state."""


class PruneRun(OfRun, WriteRequest[int]):
    """Erase all but the newest saved versions of a run's state."""

    never_none = ("dataset",)
    keep: Annotated[int, Field(ge=1, lt=2**31)]
