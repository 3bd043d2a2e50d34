"""Procedures as derived records: `improve` makes them afresh, and writes those that have changed."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple
from uuid import NAMESPACE_URL, uuid5

import numpy as np

from reverie._learning.episodes import read_episode
from reverie._learning.induce import Induced, induce
from reverie._learning.suggest import as_procedure, latest
from reverie._models.llm.tasks import NAME, quoted
from reverie._protocol.base import Caller, up_to
from reverie._protocol.learning import Learn
from reverie._protocol.write import Improve, Improved
from reverie._recall.results import Outcome
from reverie._runtime import Runtime, fall_back
from reverie._store import access, erase, links, records
from reverie._store.backend import DatasetRow
from reverie._store.insert import Appender
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._text.redaction.redact import redact
from reverie._types.records import Record
from reverie._write import improve as improve_write
from reverie._write.prepare import index
from reverie.errors import ModelError

#: Only this many of the newest episodes are learned from.
MOST_EPISODES = 2_000
_NAME_LENGTH, _DESCRIPTION_LENGTH = 80, 400
_REPLY_TOKENS = 150
_GOALS_SHOWN = 8


class _Learned(NamedTuple):
    procedure: Induced
    scope: str
    private_to: str | None
    #: Every episode that it says anything of, oldest first.
    sources: list[Stored]


def improve(runtime: Runtime, caller: Caller, request: Improve) -> Improved:
    report = improve_write.improve(runtime, caller, request)
    return replace(report, procedures=_refresh(runtime, caller, request.dataset))


def learn(runtime: Runtime, caller: Caller, request: Learn) -> int:
    with runtime.store.read() as tx:
        if dataset := access.require(tx, caller, request.dataset, "write"):
            access.check(tx, caller, dataset, "read", "write")
    return _refresh(runtime, caller, request.dataset)


def _refresh(runtime: Runtime, caller: Caller, name: str | None) -> int:
    with runtime.store.read() as tx:
        if (dataset := access.find(tx, caller, name, "write")) is None:
            return 0
        episodes = latest(tx, dataset, Selection.of(caller, status="current", kinds=("episode",)), MOST_EPISODES)
        old = [one for one in latest(tx, dataset, Selection.of(caller, kinds=("procedure",))) if one.record.derived]
    wanted: dict[str, tuple[Record, _Learned]] = {}
    for learned in _learn(episodes, caller.scope):
        record = _record(runtime, caller, learned, old)
        wanted.setdefault(record.id, (record, learned))
    standing = {one.record.id: one.record.metadata for one in old if one.record.status == "current"}
    fresh = [own for id, own in wanted.items() if standing.get(id) != own[0].metadata]
    unwanted = {one.record.id for one in old} - wanted.keys()
    return _write(runtime, caller, dataset, fresh, unwanted) if fresh or unwanted else 0


def _learn(episodes: Sequence[Stored], top: str) -> Iterator[_Learned]:
    """Each scope learns from all that is within it, and private episodes only with others of their author's."""
    read = {one.record.id: episode for one in episodes if (episode := read_episode(one.record))}
    pools: dict[tuple[str, str | None], list[Stored]] = defaultdict(list)
    for stored in (one for one in episodes if one.record.id in read):
        for scope in up_to(stored.record.scope, top):
            pools[scope, stored.private_to].append(stored)
    seen: set[object] = set()
    # Narrowest first, so that a wider scope adds a procedure only if it has more to go on.
    for (scope, private_to), pool in sorted(pools.items(), key=lambda item: -len(item[0][0])):
        if (members := tuple(one.seq for one in pool)) in seen:
            continue
        seen.add(members)
        for procedure in induce([read[one.record.id] for one in pool]):
            ids = frozenset(episode.id for episode in (*procedure.episodes, *procedure.similar))
            if (same := (ids, *(step.tool for step in procedure.steps))) not in seen:
                seen.add(same)
                yield _Learned(procedure, scope, private_to, [one for one in pool if one.record.id in ids])


def _calls(steps: Sequence[dict[str, Any]]) -> list[object]:
    return [[step["tool"], sorted(step["args"])] for step in steps if not step["optional"]]


def _earlier(learned: _Learned, steps: list[dict[str, Any]], old: Sequence[Stored]) -> Record | None:
    """The stored procedure that this is, or is the next version of."""
    ids = {episode.id for episode in learned.procedure.episodes}
    peers = [
        one.record
        for one in old
        if (one.record.scope, one.private_to) == (learned.scope, learned.private_to)
        and one.record.metadata["subroutine"] == learned.procedure.subroutine
    ]
    same = (one for one in peers if _calls(one.metadata["steps"]) == _calls(steps))
    akin = (one for one in peers if 2 * len(ids.intersection(one.metadata["episodes"])) > len(one.metadata["episodes"]))
    return next(same, None) or (None if learned.procedure.subroutine else next(akin, None))


def _record(runtime: Runtime, caller: Caller, learned: _Learned, old: Sequence[Stored]) -> Record:
    procedure, newest = learned.procedure, learned.sources[-1].record
    steps = [asdict(step) for step in procedure.steps]
    # The id follows from the calls, so the episodes that followed a procedure still count once it is made again.
    identity = [newest.owner, newest.dataset, learned.scope, learned.private_to, procedure.subroutine, _calls(steps)]
    id, version, named = str(uuid5(NAMESPACE_URL, json.dumps(identity))), 1, None
    if earlier := _earlier(learned, steps, old):
        was = earlier.metadata
        id = earlier.id if _calls(was["steps"]) == _calls(steps) else id
        version = was["version"] + (id != earlier.id)
        named = (was["name"], was["description"]) if id == earlier.id and was["description"] else None
    name, description = named or _named(runtime, procedure)
    outcomes: dict[str, Outcome] = {one.id: "failed" for one in procedure.similar if procedure.was_followed(one)}
    outcomes |= {one.id: "succeeded" for one in procedure.episodes}
    now = runtime.store.time()
    expires = min((one.record.expires for one in learned.sources if one.record.expires), default=None)
    metadata = {
        "name": name,
        "description": description,
        "version": version,
        "steps": steps,
        "prerequisites": procedure.prerequisites,
        "pitfalls": procedure.pitfalls(),
        "subroutine": procedure.subroutine,
        "cues": procedure.cues,
        "episodes": [episode.id for episode in procedure.episodes],
        "outcomes": [outcomes.get(one.record.id) for one in learned.sources],
    }
    record = Record(
        id=id,
        text="",
        title=name,
        kind="procedure",
        status="current",
        dataset=newest.dataset,
        session=None,
        owner=newest.owner,
        author=learned.private_to or caller.user,
        scope=learned.scope,
        private=learned.private_to is not None,
        metadata=metadata,
        at=min(newest.at, now),
        recorded_at=now,
        until=expires,
        expires=expires,
        origin="model",
        derived=True,
        importance=0.6,
        confidence=1.0,
        key=None,
        source=None,
        speaker=None,
        thread=None,
        sources=[],
        categories=[],
        verified=False,
        pinned=False,
    )
    # The first line holds its record of success, which changes without the text being written again.
    return replace(record, text=str(as_procedure(record, [])).partition("\n")[2])


def _named(runtime: Runtime, procedure: Induced) -> tuple[str, str | None]:
    """An LLM is shown slots and the words of goals, and never an episode."""
    if runtime.llm:
        goals = "\n".join([procedure.name, *map(" ".join, procedure.cues[:-1][:_GOALS_SHOWN])])
        shown = quoted(("Goals:", redact(goals)[0]), ("Steps:", "\n".join(map(str, procedure.steps))))
        try:
            reply = runtime.llm.ask(NAME, shown, _REPLY_TOKENS)
            if not (reply.name and reply.description):
                raise ModelError("the LLM gave a procedure no name or no description")
            return reply.name[:_NAME_LENGTH], reply.description[:_DESCRIPTION_LENGTH]
        except ModelError as error:
            fall_back(error, "the procedure is named after its goal or its tools")
    return procedure.name, None


def _write(
    runtime: Runtime, caller: Caller, dataset: DatasetRow, fresh: Sequence[tuple[Record, _Learned]], unwanted: set[str]
) -> int:
    embedder = runtime.embedder()
    indexed = index(runtime, embedder, [record for record, _ in fresh]) if fresh else []
    written, current = 0, Selection.of(caller, status="current")
    with runtime.store.write() as tx:
        if (locked := tx.lock(dataset)) is None:
            return 0
        access.check(tx, caller, locked, "read", "write")
        if any(own.vectors is not None for own in indexed):
            runtime.embedding.confirm(tx, embedder, claim=True)
        replaced = (
            records.with_id(tx, locked, records.UNRESTRICTED, id) for id in unwanted | {one.id for one, _ in fresh}
        )
        erase.erase(tx, locked, [one.seq for one in replaced if one])
        appender = Appender(tx, locked)
        for (record, learned), own in zip(fresh, indexed, strict=True):
            seqs = [source.seq for source in learned.sources]
            if len(Search(tx, locked, current).admit(np.array(seqs), len(seqs))) < len(seqs):
                continue  # An episode was forgotten or corrected meanwhile, and nothing of it may come back.
            seq = appender.add(record, own, slot=None, private_to=learned.private_to)
            links.link(tx, locked, seq, "derives", seqs)
            written += 1
        appender.close()
    return written
