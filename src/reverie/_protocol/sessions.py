"""Requests about a session's messages, and their results."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from reverie._protocol.base import Request, StrictModel, WriteRequest
from reverie._types import validation as v
from reverie._types.records import UtcTime

#: The prefix of a pinned constraint's key.
PIN = "pin:"

Strategy = Literal["sliding", "summary", "facts"]
Size = Annotated[int, Field(ge=1, lt=2**63)]


@dataclass(frozen=True, slots=True)
class SessionInfo:
    """A session that has not expired.

    Attributes:
        id, messages, notes: Its id, and the number of its messages and of its other current records.
        created_at, expires: When it began, and when it expires, or None if it has no lifetime.
    """

    id: str
    messages: int
    notes: int
    created_at: UtcTime
    expires: UtcTime | None


@dataclass(frozen=True, slots=True)
class Digest:
    """A summary of a conversation, as lists of its main points. Each list is oldest first."""

    decisions: list[str] = field(default_factory=list)
    open_questions: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    next_action: list[str] = field(default_factory=list)
    facts: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Transcript:
    """A session's stored messages and pinned constraints.

    `ids` has each message's record id. `digest` is the LLM's summary of the first `digested` messages.
    """

    messages: list[dict[str, Any]] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    pinned: list[str] = field(default_factory=list)
    digest: Digest = field(default_factory=Digest)
    digested: int = 0


@dataclass(frozen=True, slots=True)
class Window:
    """The part of a conversation that fits a model's context.

    Attributes:
        messages, tokens: What to send to the model, and its size.
        system, turns: The same in two parts, for an API that takes the system prompt separately.
        dropped, trimmed: How many stored messages were left out, and how many had their tool output cut.
        summary: The text that stands in for what was left out.
    """

    messages: list[dict[str, Any]]
    system: str
    turns: list[dict[str, Any]]
    tokens: int
    dropped: int
    trimmed: int
    summary: str | None


class SessionOptions(StrictModel):
    """The arguments of `Memory.session`."""

    id: v.Name
    idle: v.Span | None = None


class Pin(StrictModel):
    """The arguments of `Session.pin` and `Session.unpin`."""

    text: v.Text | None = None
    key: v.Name | None = None


class WindowOptions(StrictModel):
    """The arguments of `Session.window`."""

    max_tokens: Size
    strategy: Strategy = "sliding"
    max_messages: Size | None = None
    max_tool_tokens: Size | None = None
    llm: bool = False


class Constraint(StrictModel):
    """A text that is pinned to a session, so that it is always included in the context sent to the model."""

    text: v.Text
    key: v.Label


class AddMessages(WriteRequest[list[str]]):
    """Append messages to a session, then apply `pin`. `idle` sets how long the session lasts without use."""

    session: v.Name
    messages: Annotated[v.Items[v.ChatMessage], Field(max_length=v.MAX_BATCH)]
    pin: Constraint | None = None
    idle: v.Span | None = None


class ReadTranscript(Request[Transcript]):
    """Return a session's messages. With `renew`, also restart the countdown to the session's expiry."""

    session: v.Name
    renew: bool = False
    idle: v.Span | None = None


class Condense(WriteRequest[Transcript]):
    """Have the LLM extend the session's summary up to the message whose record id is `through`."""

    session: v.Name
    through: v.Id


class ListSessions(Request[list[SessionInfo]]):
    """List the caller's sessions that have not expired."""


class CleanSessions(WriteRequest[int]):
    """Erase the sessions that have expired."""
