"""Requests that drive a run, and those that oversee runs from outside."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from reverie._protocol.base import Checked, Request
from reverie._protocol.learning import Tools
from reverie._protocol.write import Note
from reverie._types import validation as v
from reverie._types.runs import Event, Pending, RunCheckpoint, RunInfo, RunStatus, Standing


def _from_seconds(value: object) -> object:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if is_number and not 0 < value < 1e10:  # type: ignore[operator]
        raise ValueError("must be a number of seconds above zero, or a timedelta")
    return timedelta(seconds=value) if is_number else value  # type: ignore[arg-type]


def _positive(span: timedelta) -> timedelta:
    if not span:
        raise ValueError("must be longer than zero")
    return span


Duration = Annotated[v.Span, BeforeValidator(_from_seconds), AfterValidator(_positive)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1)]


class RunSettings(Checked):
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


class OfRun(Checked):
    id: v.Name
    dataset: v.DatasetName | None = None


@dataclass(frozen=True, slots=True)
class Entered:
    """With no `leg`, the lease `holder` is in the way. A run that is over for this agent is entered without a lease."""

    holder: str | None
    leg: int | None
    scope: str
    status: RunStatus
    events: list[Event]
    session: str
    #: What its descendants have used, which counts towards its limits.
    steps_below: int
    cost_below: float


class Copy(Checked):
    """A record that an entry holds, in whole or in part, and the fragments by which it is found there."""

    record: v.Id
    fragments: v.Items[v.Storable[str]]
    #: It is known to be from this store, so if the store lacks it, it has been erased.
    is_certain: bool = False


class Enter(OfRun, Request[Entered]):
    writes = True
    goal: v.Question | None = None
    scope: v.Scope | None = None
    agent: v.Name | None = None
    parent: v.Name | None = None
    state: dict[str, Any]
    lease: v.Name
    duration: Duration
    #: A lease whose process is known to be dead.
    replacing: v.Name | None = None
    #: Take no lease and change nothing, as for the child of a run that is over.
    replay_only: bool = False
    #: The records that the goal and the state hold.
    copies: v.Items[Copy] = ()


class Entry(Checked):
    """An event for the journal."""

    kind: Literal[
        "state", "briefing", "step", "ended", "approval", "ask", "void", "observe", "decide", "critique", "follow",
        "child", "handoff", "finish", "stop", "left",
    ]  # fmt: skip
    key: v.Storable[Annotated[str, Field(max_length=v.MAX_NAME)]] = ""
    body: dict[str, Any]
    copies: v.Items[Copy] = ()


@dataclass(frozen=True, slots=True)
class Appended:
    events: list[Event]
    status: RunStatus
    now: datetime


class Append(OfRun, Request[Appended]):
    """Renew a lease and add entries. A `note` is written with them, and the last one is told its id."""

    writes = True
    lease: v.Name
    duration: Duration
    entries: v.Items[Entry] = ()
    note: Note | None = None
    #: The last position that the writer knows of. With it, entries that are sent again are not stored again.
    since: Annotated[int, Field(ge=0, lt=2**31)] | None = None


class Weigh(Request[dict[str, Standing]]):
    evidence: v.Many[v.Id]


@dataclass(frozen=True, slots=True)
class Objections:
    """Why an approval, or the request for it, no longer holds."""

    evidence: str | None
    approver: str | None


class Recheck(OfRun, Request[Objections]):
    """Check the approval under `key` against its evidence as it now stands, and against these `approvers`."""

    key: v.Name
    approvers: v.Some[v.UserName] | None = None


class GetRun(OfRun, Request[RunInfo]):
    pass


class ListRuns(Request[list[RunInfo]]):
    dataset: v.DatasetName | None = None
    status: v.Some[RunStatus] | None = None
    limit: v.Limit = 100


class ListWaiting(Request[list[Pending]]):
    dataset: v.DatasetName | None = None


class Reply(OfRun, Request[RunInfo]):
    writes = True
    outcome: Literal["approved", "rejected", "answered", "done", "failed", "rerun"]
    name: v.Name
    number: int | None = None
    value: Any = None
    reason: v.Question | None = None


class Approve(Reply):
    outcome: Literal["approved"] = "approved"
    #: The same on each try of one call, so that a refusal which was lost on the way is given again.
    call_id: v.Name | None = None


class Reject(Reply):
    outcome: Literal["rejected"] = "rejected"


class CancelRun(OfRun, Request[RunInfo]):
    writes = True
    never_none = ("dataset",)
    reason: v.Question | None = None


class ForgetRun(OfRun, Request[int]):
    writes = True
    never_none = ("dataset",)


class ListRunCheckpoints(OfRun, Request[list[RunCheckpoint]]):
    pass


class PruneRun(OfRun, Request[int]):
    writes = True
    never_none = ("dataset",)
    keep: Annotated[int, Field(ge=1, lt=2**31)]
