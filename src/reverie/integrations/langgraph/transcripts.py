"""A `TranscriptChannel` hands over only its new messages. It also loads a plain list, so a snapshot holds them all."""

from collections.abc import Callable
from typing import Any

from langgraph.checkpoint.base import Checkpoint, CheckpointTuple
from langgraph.checkpoint.serde import types

from reverie import NotFound

#: In beta, and absent from earlier releases.
_POINTERS = tuple(getattr(types, name) for name in ("_TranscriptWrite", "_TranscriptRef") if hasattr(types, name))


def made_whole(checkpoint: Checkpoint, parent: Callable[[], CheckpointTuple | None]) -> Checkpoint:
    """Each transcript becomes the messages that it shares with the parent checkpoint, and then its new ones."""
    values = checkpoint["channel_values"]
    pointers: dict[str, Any] = {name: value for name, value in values.items() if isinstance(value, _POINTERS)}
    if not pointers:
        return checkpoint
    before = saved.checkpoint["channel_values"] if (saved := parent()) else {}
    whole = {}
    for name, pointer in pointers.items():
        new = [entry.value for entry in getattr(pointer, "entries", ())]
        whole[name] = [*before.get(name, [])[: pointer.head - len(new)], *new]
        if len(whole[name]) != pointer.head:
            raise NotFound(f"the checkpoint that held the earlier messages of {name!r} was erased during the run")
    return {**checkpoint, "channel_values": values | whole}
