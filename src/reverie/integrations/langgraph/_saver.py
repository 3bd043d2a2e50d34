"""`ReverieSaver`: LangGraph's checkpointer, on `memory.checkpoints`. Pending writes are stored as attachments."""

from __future__ import annotations

import asyncio
import builtins
import heapq
from base64 import b64decode, b64encode
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint import base
from langgraph.checkpoint.base import Checkpoint, CheckpointTuple
from langgraph.checkpoint.serde import types
from langgraph.checkpoint.serde.base import SerializerProtocol

import reverie
from reverie import AsyncMemory, InvalidInput, Memory, NotFound, PermissionDenied
from reverie._client.signatures import awaited
from reverie.integrations.langgraph import _serde

#: A checkpoint's namespace and id.
_Key = tuple[str, str]

#: These types are in beta, and earlier LangGraph releases lack them.
_TRANSCRIPT_POINTERS = tuple(
    getattr(types, name) for name in ("_TranscriptWrite", "_TranscriptRef") if hasattr(types, name)
)
#: How many checkpoints are fetched at once, and how many one call erases.
_PAGE_SIZE, _ERASE_BATCH = 50, 1_000


class ReverieSaver(base.BaseCheckpointSaver[int]):
    """A LangGraph checkpointer in the dataset and scope of `memory`, acting as its user. A view can set these."""

    def __init__(self, memory: Memory | AsyncMemory, *, serde: SerializerProtocol | None = None) -> None:
        super().__init__(serde=serde)
        self._memory = memory_opener(memory)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: base.CheckpointMetadata,
        new_versions: base.ChannelVersions,
    ) -> RunnableConfig:
        thread, namespace = _thread_and_namespace(config)
        parent = base.get_checkpoint_id(config)
        expanded = _expand_transcripts(checkpoint, lambda: self.get_tuple(config) if parent else None)
        state = {
            "checkpoint": self._dump(expanded),
            "metadata": self._dump(base.get_checkpoint_metadata(config, metadata)),
            "parent": parent,
        }
        id = self._memory().checkpoints.put(thread, {"langgraph": state}, id=checkpoint["id"], namespace=namespace)
        return _config(thread, namespace, id)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        thread, namespace = _thread_and_namespace(config)
        # An ordinary write keeps its first value. An error, interrupt or resume (index < 0) replaces the last one.
        groups: dict[bool, dict[str, Any]] = defaultdict(dict)
        for number, (channel, value) in enumerate(writes):
            index = base.WRITES_IDX_MAP.get(channel, number)
            groups[index < 0][f"{task_id}:{index}"] = [task_path, task_id, index, channel, self._dump(value)]
        id = config["configurable"]["checkpoint_id"]
        for replace, group in groups.items():
            self._memory().checkpoints.attach(thread, id, group, namespace=namespace, replace=replace)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread, namespace = _thread_and_namespace(config)
        id = base.get_checkpoint_id(config) or None
        found = self._memory().checkpoints.list(thread, id=id, namespace=namespace, limit=1)
        return self._to_tuple(found[0]) if found else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        given = (config or {}).get("configurable", {})
        threads = [_thread_and_namespace({"configurable": given})[0]] if "thread_id" in given else self._threads()
        where = {"id": given.get("checkpoint_id") or None, "namespace": given.get("checkpoint_ns")}
        start = base.get_checkpoint_id(before) if before else None
        listings = [self._checkpoints(thread, start, **where) for thread in threads]
        found: Iterator[reverie.Checkpoint] = iter(heapq.merge(*listings, key=lambda saved: saved.id, reverse=True))
        if filter:
            found = (one for one in found if all(self._metadata(one).get(k) == v for k, v in filter.items()))
        yield from map(self._to_tuple, islice(found, None if limit is None else max(limit, 0)))

    def get_transcript(self, *, config: RunnableConfig, ref: Any) -> Any:
        """Always raise `InvalidInput`. `TranscriptChannel` requires this method, but does not call it on this saver."""
        raise InvalidInput("ReverieSaver stores no transcript pointers; the messages are in get_tuple's checkpoint")

    def delete_thread(self, thread_id: str) -> None:
        self._memory().checkpoints.forget(str(thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        runs = set(_names(run_ids))
        for thread in self._threads() if runs else ():
            found = ((saved, self._metadata(saved).get("run_id")) for saved in self._checkpoints(thread))
            self._erase(thread, [(saved.namespace, saved.id) for saved, run in found if run and str(run) in runs])

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._memory().checkpoints.copy(str(source_thread_id), str(target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest", keep: int = 1) -> None:
        """Keep the last `keep` checkpoints of each namespace, and the ancestors that their delta channels replay."""
        if strategy not in ("keep_latest", "delete"):
            raise InvalidInput(f"strategy must be 'keep_latest' or 'delete', not {strategy!r:.60}")
        if not isinstance(keep, int) or keep < 1:
            raise InvalidInput(f"keep must be a whole number from 1, not {keep!r:.60}")
        for thread in _names(thread_ids):
            if strategy == "delete":
                self.delete_thread(thread)
            else:
                self._erase(thread, _prunable(map(self._to_tuple, self._checkpoints(thread)), keep))

    def _open(self) -> ReverieSaver:
        """Return `self`. The `awaited` wrapper calls this to get the object whose synchronous methods it runs."""
        return self

    aput = awaited(put)
    aput_writes = awaited(put_writes)
    aget_tuple = awaited(get_tuple)
    aget_transcript = awaited(get_transcript)
    adelete_thread = awaited(delete_thread)
    adelete_for_runs = awaited(delete_for_runs)
    acopy_thread = awaited(copy_thread)
    aprune = awaited(prune)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while page := await asyncio.to_thread(lambda: [*islice(found, _PAGE_SIZE)]):
            for one in page:
                yield one

    def _threads(self) -> builtins.list[str]:
        """Return the names of the threads in the handle's own scope, and not below it."""
        memory = self._memory()
        scope = memory.tree().scope
        return [thread.name for thread in memory.checkpoints.threads() if thread.scope == scope]

    def _checkpoints(self, thread: str, before: str | None = None, **where: Any) -> Iterator[reverie.Checkpoint]:
        """Yield the checkpoints that LangGraph wrote in `thread`, newest first."""
        while page := self._memory().checkpoints.list(thread, before=before, limit=_PAGE_SIZE, **where):
            yield from filter(_written_by_langgraph, page)
            if len(page) < _PAGE_SIZE:
                return
            before = page[-1].id

    def _erase(self, thread: str, keys: Sequence[_Key]) -> None:
        ids = defaultdict(list)
        for namespace, id in keys:
            ids[namespace].append(id)
        for namespace, batch in ids.items():
            for start in range(0, len(batch), _ERASE_BATCH):
                self._memory().checkpoints.forget(thread, batch[start : start + _ERASE_BATCH], namespace=namespace)

    def _to_tuple(self, saved: reverie.Checkpoint) -> CheckpointTuple:
        if not _written_by_langgraph(saved):
            raise InvalidInput(f"the thread {saved.thread!r} was not written by LangGraph; use another thread_id")
        state = saved.state["langgraph"]
        writes = sorted(saved.attachments.values(), key=lambda write: write[:3])
        return CheckpointTuple(
            _config(saved.thread, saved.namespace, saved.id),
            self._load(state["checkpoint"]),
            self._metadata(saved),
            _config(saved.thread, saved.namespace, state["parent"]) if state["parent"] else None,
            [(task, channel, self._load(value)) for _, task, _, channel, value in writes],
        )

    def _metadata(self, saved: reverie.Checkpoint) -> Any:
        return self._load(saved.state["langgraph"]["metadata"])

    def _dump(self, value: object) -> builtins.list[str]:
        encoding, data = self.serde.dumps_typed(value)
        return [encoding, b64encode(data).decode()]

    def _load(self, dumped: Sequence[str]) -> Any:
        if dumped[0] == "withheld":
            raise PermissionDenied(
                "another user wrote this checkpoint, and the store cannot redact its encoding; read it as that user, "
                "or use the default serde and install the langgraph extra where the store runs"
            )
        return _serde.load(self.serde, dumped[0], b64decode(dumped[1]))


def memory_opener(memory: Memory | AsyncMemory) -> Callable[[], Memory]:
    """Return a function that gives the synchronous `Memory` for `memory`. Calling it may block to open the store."""
    if isinstance(memory, AsyncMemory):
        return memory._open
    if isinstance(memory, Memory):
        return lambda: memory
    raise InvalidInput(f"memory must be a Memory or an AsyncMemory, not {type(memory).__name__}")


def _config(thread: str, namespace: str, id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": id}}


def _thread_and_namespace(config: RunnableConfig) -> tuple[str, str]:
    given = config.get("configurable", {})
    if given.get("thread_id") is None:
        raise InvalidInput('the config needs a thread, as in {"configurable": {"thread_id": "trip-1"}}')
    return str(given["thread_id"]), given.get("checkpoint_ns") or ""


def _written_by_langgraph(saved: reverie.Checkpoint) -> bool:
    return isinstance(saved.state, dict) and "langgraph" in saved.state


def _names(given: Sequence[str]) -> list[str]:
    """Return `given` as a list of strings. A single string is one name, and not a sequence of letters."""
    return [given] if isinstance(given, str) else [*map(str, given)]


class _Node(NamedTuple):
    parent: _Key | None
    #: The channels that have been written to, but whose values the snapshot does not hold.
    absent: frozenset[str]


def _prunable(newest_first: Iterable[CheckpointTuple], keep: int) -> list[_Key]:
    """Return the checkpoints that can be erased while the last `keep` of each namespace stay usable.

    A `DeltaChannel`'s value is in only some snapshots, and is otherwise replayed from the ancestors' writes. Erasing
    one of those ancestors would silently shorten the value.
    """
    nodes: dict[_Key, _Node] = {}
    deltas: set[str] = set()
    for saved in newest_first:
        config, checkpoint = saved.config["configurable"], saved.checkpoint
        before = saved.parent_config
        parent = (config["checkpoint_ns"], before["configurable"]["checkpoint_id"]) if before else None
        absent = frozenset(checkpoint["channel_versions"].keys() - checkpoint["channel_values"].keys())
        nodes[config["checkpoint_ns"], config["checkpoint_id"]] = _Node(parent, absent)
        deltas.update(saved.metadata.get("counters_since_delta_snapshot") or ())

    seen: Counter[str] = Counter()
    needed: set[_Key] = set()
    for key, node in nodes.items():
        seen[key[0]] += 1
        if seen[key[0]] > keep:
            continue
        needed.add(key)
        missing, path = node.absent & deltas, {key}
        while missing and node.parent in nodes and node.parent not in path:
            path.add(node.parent)
            node = nodes[node.parent]
            missing &= node.absent
        needed |= path
    return [key for key in nodes if key not in needed]


def _expand_transcripts(checkpoint: Checkpoint, parent: Callable[[], CheckpointTuple | None]) -> Checkpoint:
    """Replace each `TranscriptChannel` pointer in `checkpoint` with the full list of messages.

    A pointer has only the new messages, and the rest come from `parent`. The channel can load a plain list too.
    """
    values = checkpoint["channel_values"]
    pointers: dict[str, Any] = {
        name: value for name, value in values.items() if isinstance(value, _TRANSCRIPT_POINTERS)
    }
    if not pointers:
        return checkpoint
    before = saved.checkpoint["channel_values"] if (saved := parent()) else {}
    messages = {}
    for name, pointer in pointers.items():
        new = [entry.value for entry in getattr(pointer, "entries", ())]
        messages[name] = [*before.get(name, [])[: pointer.head - len(new)], *new]
        if len(messages[name]) != pointer.head:
            raise NotFound(f"the checkpoint that held the earlier messages of {name!r} was erased during the run")
    return {**checkpoint, "channel_values": values | messages}
