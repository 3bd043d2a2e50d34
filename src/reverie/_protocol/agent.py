"""Requests that agents' tools and frameworks make. Each checks whose a record is in the transaction that changes it."""

from dataclasses import dataclass
from typing import Literal

from reverie._protocol.base import Request
from reverie._protocol.disputes import Resolve
from reverie._types import validation as v

#: A metadata key that says which framework wrote a record.
Mark = Literal["crewai_written", "cognee_write"]
#: The lowest origin that an agent may not change at all.
Protect = Literal["record", "user"]


@dataclass(frozen=True, slots=True)
class Removal:
    """How many versions were erased, or that the record was retired and can be restored."""

    erased: int
    retired: bool


class AgentForget(Request[Removal]):
    """Erase a record if it is the agent's own, and otherwise retire it."""

    writes = True
    id: v.Id
    protect: Protect = "record"


class AgentResolve(Request[bool]):
    """Settle a dispute unless that would overrule a person, and return whether it was settled."""

    writes = True
    resolve: Resolve
    protect: Protect = "record"


class Reset(Request[int]):
    """Erase what the caller wrote through one framework, all or nothing, and return how many records went."""

    writes = True
    mark: Mark
    scope: v.Scope | None = None
    #: Every dataset that the caller owns, in place of the handle's.
    all_datasets: bool = False
    #: The caller's sessions too.
    sessions: bool = False
