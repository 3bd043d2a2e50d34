"""`memory.checkpoints`: stores snapshots of state for other agent frameworks, such as LangGraph."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any

from reverie._client.signatures import AsyncWrapper, arguments, awaited, public_methods
from reverie._protocol import checkpoints
from reverie._protocol.base import OMITTED, R
from reverie._protocol.checkpoints import Checkpoint, CheckpointThread
from reverie._transport import recent_records
from reverie._transport.handle import Handle
from reverie.errors import NotFound


@public_methods
class Checkpoints:
    """Threads of state snapshots for another framework's engine, from `memory.checkpoints`.

    A state is any JSON value. It is never recalled or shown to a model, and needs no embedder. Its author gets it
    back exactly, and other readers get it with credentials redacted. Ids are ordered as text, in each namespace.
    Reading needs the read right, `put` and `attach` the write right, `copy` both, and erasing the delete right.
    `memory.forget` erases threads too.

    A copy of a record in a state reads "[HIDDEN]" to a user who cannot read that record, and "[FORGOTTEN]" once the
    record is erased. A copy is a `context()`, a record as a dict, or a string with a sentence of a private record that
    this process has read. The plain text of a shared record is not a copy, since many threads may say the same.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def put(
        self,
        thread: str,
        state: Any,
        *,
        id: str | None = None,
        namespace: str = "",
        dataset: str | None = None,
        scope: str | None = None,
    ) -> str:
        """Store `state` in a `namespace`, and return its `id`, by default the next number. Reusing an id overwrites.

        Args:
            dataset, scope: Where the thread is kept, by default the handle's. Each scope has its own thread names.
        """
        request = checkpoints.Put.of(**arguments(locals()))
        return self._write(request, request.state)

    def attach(
        self,
        thread: str,
        id: str,
        attachments: dict[str, Any],
        *,
        namespace: str = "",
        replace: bool = True,
        dataset: str | None = None,
        scope: str | None = None,
    ) -> None:
        """Add named values to the checkpoint `id` in a `namespace`. It need not exist yet.

        Args:
            replace: If False, a name keeps its first value.
            dataset, scope: Where the thread is kept, by default the handle's. Each scope has its own thread names.
        """
        request = checkpoints.Attach.of(**arguments(locals()))
        self._write(request, request.attachments)

    def _write(self, request: checkpoints.Write[R], value: Any) -> R:
        """Send `request`, listing the private records whose text appears in `value` so that the store can hide it."""
        copies = recent_records.private_in_checkpoint(value, self._handle.caller.user)
        return self._handle.send(request.model_copy(update={"copies": copies}) if copies else request)

    def get(
        self,
        thread: str,
        id: str | None = None,
        *,
        namespace: str = "",
        dataset: str | None = None,
        scope: str | None = None,
    ) -> Checkpoint:
        """Return the checkpoint with this id, or else the last one in the `namespace`. Raise `NotFound` if none exists.

        Args:
            dataset, scope: Where the thread is kept, by default the handle's. Each scope has its own thread names.
        """
        if found := self.list(thread, id=id, namespace=namespace or "", limit=1, dataset=dataset, scope=scope):
            return found[0]
        raise NotFound(f"the thread {thread!r} has no checkpoint" + (f" {id!r}" if id else ""))

    def list(
        self,
        thread: str,
        *,
        id: str | None = None,
        namespace: str | None = None,
        before: str | None = None,
        limit: int | None = None,
        dataset: str | None = None,
        scope: str | None = None,
    ) -> builtins.list[Checkpoint]:
        """List checkpoints, highest `id` first, in one `namespace` or all.

        Args:
            limit, before: The most ids to list, and the id to continue from.
            dataset, scope: Where the thread is kept, by default the handle's. Each scope has its own thread names.
        """
        return self._handle.send(checkpoints.ListCheckpoints.of(**arguments(locals())))

    def threads(self, *, dataset: str | None = None, scope: str | None = None) -> builtins.list[CheckpointThread]:
        """List the threads of a `dataset` that are in or below a `scope`, oldest first."""
        return self._handle.send(checkpoints.ListThreads.of(dataset=dataset, scope=scope))

    def copy(self, thread: str, to: str, *, dataset: str | None = None, scope: str | None = None) -> None:
        """Copy all the checkpoints of `thread` to a new thread named `to`.

        Args:
            dataset, scope: Where the thread is kept, by default the handle's. Each scope has its own thread names.
        """
        self._handle.send(checkpoints.Copy.of(thread=thread, to=to, dataset=dataset, scope=scope))

    def prune(self, thread: str, *, keep: int = 1, dataset: str = OMITTED, scope: str = OMITTED) -> int:
        """Erase all but the last `keep` checkpoints of each namespace, and return how many were erased.

        Args:
            dataset, scope: Where the thread is kept, by default the handle's. Each scope has its own thread names.
        """
        return self._handle.send(checkpoints.Prune.of(thread=thread, keep=keep, dataset=dataset, scope=scope))

    def forget(
        self,
        thread: str,
        ids: Sequence[str] = OMITTED,
        *,
        namespace: str = OMITTED,
        dataset: str = OMITTED,
        scope: str = OMITTED,
    ) -> int:
        """Erase a thread's checkpoints, or only those with these `ids` or in this `namespace`, and return how many.

        Args:
            dataset, scope: Where the thread is kept, by default the handle's. Each scope has its own thread names.
        """
        return self._handle.send(checkpoints.ForgetCheckpoints.of(**arguments(locals())))


class AsyncCheckpoints(AsyncWrapper[Checkpoints]):
    """`Checkpoints` for asyncio, with the same methods, awaited."""

    put = awaited(Checkpoints.put)
    attach = awaited(Checkpoints.attach)
    get = awaited(Checkpoints.get)
    list = awaited(Checkpoints.list)
    threads = awaited(Checkpoints.threads)
    copy = awaited(Checkpoints.copy)
    prune = awaited(Checkpoints.prune)
    forget = awaited(Checkpoints.forget)
