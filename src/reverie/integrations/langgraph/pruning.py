"""Which checkpoints a thread can do without.

A `DeltaChannel` is in only some snapshots. In the others its value is replayed from the ancestors' writes, and to erase
one of those would silently shorten it.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from langgraph.checkpoint.base import CheckpointTuple

Place = tuple[str, str]


class _Node(NamedTuple):
    parent: Place | None
    #: The channels that have been written to, but whose values the snapshot does not hold.
    absent: frozenset[str]


def spent(newest_first: Iterable[CheckpointTuple], keep: int) -> list[Place]:
    """The namespace and id of each checkpoint that the last `keep` of its namespace do not need."""
    nodes: dict[Place, _Node] = {}
    deltas: set[str] = set()
    for saved in newest_first:
        own, checkpoint = saved.config["configurable"], saved.checkpoint
        before = saved.parent_config
        parent = (own["checkpoint_ns"], before["configurable"]["checkpoint_id"]) if before else None
        absent = frozenset(checkpoint["channel_versions"].keys() - checkpoint["channel_values"].keys())
        nodes[own["checkpoint_ns"], own["checkpoint_id"]] = _Node(parent, absent)
        deltas.update(saved.metadata.get("counters_since_delta_snapshot") or ())

    seen: Counter[str] = Counter()
    needed: set[Place] = set()
    for place, node in nodes.items():
        seen[place[0]] += 1
        if seen[place[0]] > keep:
            continue
        needed.add(place)
        missing, path = node.absent & deltas, {place}
        while missing and node.parent in nodes and node.parent not in path:
            path.add(node.parent)
            node = nodes[node.parent]
            missing &= node.absent
        needed |= path
    return [place for place in nodes if place not in needed]
