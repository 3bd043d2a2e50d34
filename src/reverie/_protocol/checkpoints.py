"""Requests about threads of checkpoints, and their results."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from reverie._protocol.base import R, Request
from reverie._types import validation as v
from reverie._types.records import UtcTime

_UNINDEXABLE = re.compile("[\0-\x1f\ud800-\udfff]")


def _indexable(limit: int) -> AfterValidator:
    """Return a validator for a name that PostgreSQL can index: no control characters, at most `limit` bytes."""

    def check(name: str) -> str:
        if _UNINDEXABLE.search(name):
            raise ValueError(f"{name!r:.60} has a control character or a lone surrogate")
        if (size := len(name.encode())) > limit:
            raise ValueError(f"takes {size:,} bytes; the limit is {limit:,}")
        return name

    return AfterValidator(check)


# A namespace and an id share an index entry, which PostgreSQL limits to 2,700 bytes.
ThreadName = Annotated[v.Id, _indexable(1_024)]
CheckpointId = Annotated[v.Id, _indexable(256)]
Namespace = Annotated[str, _indexable(2_000)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Checkpoint:
    """One snapshot in a thread.

    Attributes:
        thread, namespace, id, author, at: Where it is, who stored it, and when.
        state, attachments: The snapshot, which is any JSON value, and the named values that were attached to it.
    """

    thread: str
    namespace: str
    id: str
    state: Any
    attachments: dict[str, Any]
    author: str
    at: UtcTime


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckpointThread:
    """A thread of checkpoints.

    Attributes:
        name, scope, author, created_at, updated_at: Where it is, who started it and when, and when it last changed.
    """

    name: str
    scope: str
    author: str
    created_at: UtcTime
    updated_at: UtcTime


class ListThreads(Request[list[CheckpointThread]]):
    """List the threads of checkpoints in a dataset."""

    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None


class OfThread(Request[R]):
    """The base of requests about one thread of checkpoints."""

    thread: ThreadName
    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None


class Write(OfThread[R]):
    """The base of requests that store a value in a thread."""

    writes = True
    #: For each private record that the value quotes, the fragments of text by which the quotation is found.
    copies: dict[v.Id, v.Storable[list[str]]] = Field(default_factory=dict)


class Put(Write[str]):
    """Store a checkpoint, and return its id."""

    state: v.State
    id: CheckpointId | None = None
    namespace: Namespace = ""


class Attach(Write[None]):
    """Add named values to a checkpoint."""

    id: CheckpointId
    attachments: dict[v.Label, v.State]
    namespace: Namespace = ""
    replace: bool = True


class ListCheckpoints(OfThread[list[Checkpoint]]):
    """List a thread's checkpoints, newest first."""

    id: CheckpointId | None = None
    namespace: Namespace | None = None
    before: CheckpointId | None = None
    limit: v.Limit | None = None


class Copy(OfThread[None]):
    """Copy a thread's checkpoints to the thread `to`."""

    writes = True
    to: ThreadName


class Prune(OfThread[int]):
    """Erase all but a thread's newest checkpoints, and return how many were erased."""

    writes = True
    never_none = ("dataset", "scope")
    keep: Annotated[int, Field(ge=1)]


class ForgetCheckpoints(OfThread[int]):
    """Erase some or all of a thread's checkpoints, and return how many."""

    writes = True
    never_none = ("ids", "namespace", "dataset", "scope")
    ids: v.Some[CheckpointId] | None = None
    namespace: Namespace | None = None
