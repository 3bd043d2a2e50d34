"""Requests from agents and their frameworks, and the rules for which records an agent may see and change."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from reverie._protocol.base import Request, WriteRequest
from reverie._protocol.records import Resolve
from reverie._types import validation as v
from reverie._types.records import AUTHORITY, Origin, Record
from reverie._types.validation import Condition, conditions
from reverie.errors import PermissionDenied

#: A metadata key that says which framework wrote a record.
Mark = Literal["crewai_written", "cognee_write"]
#: The lowest origin that an agent may not change at all.
Protect = Literal["record", "user"]

#: Metadata keys that reserve a record for one end user of a handle that serves many. Such a record stays out of
#: summaries, briefings and the graph, and out of any recall whose `where` does not ask for it.
CUSTOMER, CREWAI_PRIVATE, CREWAI_PRIVATE_TO = "trace_customer", "crewai_private", "crewai_private_to"

#: For each condition that matches reserved records, the `where` keys that ask for such records.
_RESERVED = {
    Condition((CUSTOMER,), "$gte", '""'): {(CUSTOMER,)},
    Condition((CREWAI_PRIVATE,), "$eq", "true"): {(CREWAI_PRIVATE,), (CREWAI_PRIVATE_TO,)},
}


@dataclass(frozen=True, slots=True)
class Removal:
    """The result of `AgentForget`: the number of versions erased, or whether the record was hidden instead."""

    erased: int
    retired: bool


class AgentForget(WriteRequest[Removal]):
    """Erase a record if an agent wrote it. Otherwise only hide it from recall, so that a person can restore it."""

    id: v.Id
    protect: Protect = "record"


class AgentResolve(WriteRequest[bool]):
    """Resolve a conflict between facts unless that would overrule a person, and return whether it was resolved."""

    resolve: Resolve
    protect: Protect = "record"


class Reset(WriteRequest[int]):
    """Erase all that the caller wrote through one framework, such as CrewAI, atomically. Return how many records."""

    mark: Mark
    scope: v.Scope | None = None
    #: Reset every dataset that the caller owns, not only the handle's.
    all_datasets: bool = False
    #: Also reset the caller's sessions.
    sessions: bool = False


class Complete(Request[str]):
    """Send a caller's own prompt to the store's LLM, and return the text of the reply."""

    prompt: v.Text
    system: v.Text | None = None
    #: Recalled records, already quoted.
    context: v.Text | None = None
    #: The JSON Schema of the reply, if it is not to be plain text.
    shape: v.Metadata | None = None
    max_tokens: Annotated[int, Field(ge=1, le=1_000_000)] = 2_000


def is_reserved(record: Record) -> bool:
    """Return whether the metadata of `record` restricts it to one customer or to one CrewAI source."""
    return CUSTOMER in record.metadata or record.metadata.get(CREWAI_PRIVATE) is True


def reserved_conditions(where: Mapping[str, Any] | None = None) -> tuple[Condition, ...]:
    """Return conditions that match records restricted to a customer or a CrewAI source, unless `where` selects one."""
    asked = {condition.path for condition in conditions(where or {}) if condition.operator in ("$eq", "$in")}
    return tuple(condition for condition, keys in _RESERVED.items() if asked.isdisjoint(keys))


def belongs_to_person(record: Record) -> bool:
    """Return whether `record` counts as a person's: it is pinned or verified, or its origin outranks an agent."""
    return AUTHORITY[record.origin] > AUTHORITY["agent"] or record.pinned or record.verified


def protection_reason(record: Record, protect: Origin) -> str | None:
    """Return why tools may not change a record, or None if they may."""
    if AUTHORITY[record.origin] >= AUTHORITY[protect]:
        return f"has the origin {record.origin!r} and is protected from tools"
    return "is pinned and is protected from tools" if record.pinned and record.status == "current" else None


def refuse_protected(records: Iterable[Record], protect: Origin, act: str = "change") -> None:
    """Raise `PermissionDenied` if tools may not change one of `records`. `act` is the verb for the message."""
    for record in records:
        if reason := protection_reason(record, protect):
            raise PermissionDenied(
                f"this would {act} the record {record.id}, which {reason}; if it is wrong, tell the user"
            )
