"""`memory.checkpoints`: opaque, ordered state snapshots by thread, for other frameworks' engines."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, Unpack

from reverie._protocol import checkpoints as c
from reverie._protocol.base import OMITTED, R
from reverie._protocol.checkpoints import Checkpoint, CheckpointThread
from reverie._text import recent_records
from reverie._transport.handle import Handle, awaited, public
from reverie.errors import NotFound


class Where(TypedDict, total=False):
    """A thread's name is its own in one scope of one dataset. Both default to the handle's."""

    dataset: str | None
    scope: str | None


class Checkpoints:
    """A thread's checkpoints are JSON, are ordered by id within each namespace, and are never recalled."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @public
    def put(
        self, thread: str, state: Any, *, id: str | None = None, namespace: str = "", **where: Unpack[Where]
    ) -> str:
        """Store a snapshot and return its id, by default the next number. An id that is used again gets this state."""
        request = c.Put.of(thread=thread, state=state, id=id, namespace=namespace, **where)
        return self._write(request, request.state)

    @public
    def attach(
        self,
        thread: str,
        id: str,
        attachments: dict[str, Any],
        *,
        namespace: str = "",
        replace: bool = True,
        **where: Unpack[Where],
    ) -> None:
        """Add named values to a checkpoint, even before it is put. Without `replace`, a name keeps its first value."""
        request = c.Attach.of(
            thread=thread, id=id, attachments=attachments, namespace=namespace, replace=replace, **where
        )
        self._write(request, request.attachments)

    def _write(self, request: c.Write[R], value: Any) -> R:
        copies = recent_records.private_in_checkpoint(value, self._handle.caller.user)
        return self._handle.send(request.model_copy(update={"copies": copies}) if copies else request)

    @public
    def get(self, thread: str, id: str | None = None, *, namespace: str = "", **where: Unpack[Where]) -> Checkpoint:
        """The checkpoint with this id, or the namespace's last."""
        if found := self.list(thread, id=id, namespace=namespace or "", limit=1, **where):
            return found[0]
        raise NotFound(f"the thread {thread!r} has no checkpoint" + (f" {id!r}" if id else ""))

    @public
    def list(
        self,
        thread: str,
        *,
        id: str | None = None,
        namespace: str | None = None,
        before: str | None = None,
        limit: int | None = None,
        **where: Unpack[Where],
    ) -> builtins.list[Checkpoint]:
        """Checkpoints by falling id, from one namespace or all. `limit` counts ids, and `before` continues from one."""
        return self._handle.send(
            c.ListCheckpoints.of(thread=thread, id=id, namespace=namespace, before=before, limit=limit, **where)
        )

    @public
    def threads(self, **where: Unpack[Where]) -> builtins.list[CheckpointThread]:
        """The threads in a scope and below it, oldest first."""
        return self._handle.send(c.ListThreads.of(**where))

    @public
    def copy(self, thread: str, to: str, **where: Unpack[Where]) -> None:
        """Start a new thread with all that this one holds."""
        self._handle.send(c.Copy.of(thread=thread, to=to, **where))

    @public
    def prune(self, thread: str, *, keep: int = 1, **where: Unpack[Where]) -> int:
        """Erase all but the last `keep` checkpoints of each namespace, and return how many went."""
        return self._handle.send(c.Prune.of(thread=thread, keep=keep, **where))

    @public
    def forget(
        self, thread: str, ids: Sequence[str] = OMITTED, *, namespace: str = OMITTED, **where: Unpack[Where]
    ) -> int:
        """Erase a thread, or only some of its checkpoints, and return how many went."""
        return self._handle.send(c.ForgetCheckpoints.of(thread=thread, ids=ids, namespace=namespace, **where))


class AsyncCheckpoints:
    """`Checkpoints`' methods, awaited."""

    def __init__(self, open: Callable[[], Checkpoints]) -> None:
        self._open = open

    put = awaited(Checkpoints.put)
    attach = awaited(Checkpoints.attach)
    get = awaited(Checkpoints.get)
    list = awaited(Checkpoints.list)
    threads = awaited(Checkpoints.threads)
    copy = awaited(Checkpoints.copy)
    prune = awaited(Checkpoints.prune)
    forget = awaited(Checkpoints.forget)
