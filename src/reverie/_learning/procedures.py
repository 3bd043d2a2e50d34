"""Stores learned procedures. Each update learns all of them again, and writes only those that have changed."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple
from uuid import NAMESPACE_URL, uuid5

from reverie._claims import upkeep
from reverie._learning.episodes import read_episode
from reverie._learning.induce import Induced, induce
from reverie._learning.suggest import as_procedure, latest
from reverie._models.llm.tasks import NAME, quote_sections
from reverie._protocol.base import Caller, up_to
from reverie._protocol.learning import Learn
from reverie._protocol.write import Improve, Improved
from reverie._recall.results import Outcome
from reverie._runtime import Runtime, warn_fallback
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
_MAX_EPISODES = 2_000
_NAME_LENGTH, _DESCRIPTION_LENGTH = 80, 400
_REPLY_TOKENS = 150
_GOALS_SHOWN = 8


class _Learned(NamedTuple):
    procedure: Induced
    scope: str
    private_to: str | None
    #: The successful and the failed episodes that it is based on, oldest first.
    sources: list[Stored]


def improve(runtime: Runtime, caller: Caller, request: Improve) -> Improved:
    """Run `_write.improve`, and then find the claims in the dataset's chats and the procedures in its episodes."""
    report = improve_write.improve(runtime, caller, request)
    upkeep.improve(runtime, caller, request.dataset)
    return replace(report, procedures=_refresh(runtime, caller, request.dataset))


def learn(runtime: Runtime, caller: Caller, request: Learn) -> int:
    with runtime.store.read() as tx:
        if dataset := access.require_dataset(tx, caller, request.dataset, "write"):
            access.check_rights(tx, caller, dataset, "read", "write")
    return _refresh(runtime, caller, request.dataset)


def _refresh(runtime: Runtime, caller: Caller, name: str | None) -> int:
    """Bring a dataset's procedures up to date with its episodes, and return the number that were written."""
    with runtime.store.read() as tx:
        if (dataset := access.find_dataset(tx, caller, name, "write")) is None:
            return 0
        episodes = latest(tx, dataset, Selection.of(caller, status="current", kinds=("episode",)), _MAX_EPISODES)
        old = [one for one in latest(tx, dataset, Selection.of(caller, kinds=("procedure",))) if one.record.derived]
    wanted: dict[str, tuple[Record, _Learned]] = {}
    for learned in _learn(episodes, caller.scope):
        record = _build_record(runtime, caller, learned, old)
        wanted.setdefault(record.id, (record, learned))
    stored_metadata = {one.record.id: one.record.metadata for one in old if one.record.status == "current"}
    changed = [pair for id, pair in wanted.items() if stored_metadata.get(id) != pair[0].metadata]
    obsolete = {one.record.id for one in old} - wanted.keys()
    return _write(runtime, caller, dataset, changed, obsolete) if changed or obsolete else 0


def _learn(episodes: Sequence[Stored], top: str) -> Iterator[_Learned]:
    """Learn procedures for each episode's scope and its parents up to `top`, keeping users' private episodes apart."""
    parsed = {one.record.id: episode for one in episodes if (episode := read_episode(one.record))}
    pools: dict[tuple[str, str | None], list[Stored]] = defaultdict(list)
    for stored in (one for one in episodes if one.record.id in parsed):
        for scope in up_to(stored.record.scope, top):
            pools[scope, stored.private_to].append(stored)
    seen: set[object] = set()
    # Narrowest first, so that a wider scope adds a procedure only if it has further episodes for it.
    for (scope, private_to), pool in sorted(pools.items(), key=lambda item: -len(item[0][0])):
        if (members := tuple(one.seq for one in pool)) in seen:
            continue
        seen.add(members)
        for procedure in induce([parsed[one.record.id] for one in pool]):
            ids = frozenset(episode.id for episode in (*procedure.episodes, *procedure.similar))
            if (same := (ids, *(step.tool for step in procedure.steps))) not in seen:
                seen.add(same)
                yield _Learned(procedure, scope, private_to, [one for one in pool if one.record.id in ids])


def _required_calls(steps: Sequence[dict[str, Any]]) -> list[object]:
    return [[step["tool"], sorted(step["args"])] for step in steps if not step["optional"]]


def _previous_version(learned: _Learned, calls: list[object], old: Sequence[Stored]) -> Record | None:
    """Return the stored version of a `learned` procedure: one with the same `calls`, or mostly the same episodes."""
    ids = {episode.id for episode in learned.procedure.episodes}
    peers = [
        one.record
        for one in old
        if (one.record.scope, one.private_to) == (learned.scope, learned.private_to)
        and one.record.metadata["subroutine"] == learned.procedure.subroutine
    ]
    same = (one for one in peers if _required_calls(one.metadata["steps"]) == calls)
    overlapping = (one for one in peers if 2 * len(ids & set(one.metadata["episodes"])) > len(one.metadata["episodes"]))
    return next(same, None) or (None if learned.procedure.subroutine else next(overlapping, None))


def _build_record(runtime: Runtime, caller: Caller, learned: _Learned, old: Sequence[Stored]) -> Record:
    procedure, newest = learned.procedure, learned.sources[-1].record
    steps = [asdict(step) for step in procedure.steps]
    # The id is a hash of the calls, so the episodes that followed a procedure still count after it is learned again.
    calls = _required_calls(steps)
    identity = [newest.owner, newest.dataset, learned.scope, learned.private_to, procedure.subroutine, calls]
    id, version, named = str(uuid5(NAMESPACE_URL, json.dumps(identity))), 1, None
    if earlier := _previous_version(learned, calls, old):
        previous = earlier.metadata
        id = earlier.id if _required_calls(previous["steps"]) == calls else id
        version = previous["version"] + (id != earlier.id)
        named = (previous["name"], previous["description"]) if id == earlier.id and previous["description"] else None
    name, description = named or _name_and_describe(runtime, procedure)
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
    # Leave out the first line. It has the counts of successes and failures, which change without a new write.
    return replace(record, text=str(as_procedure(record, [])).partition("\n")[2])


def _name_and_describe(runtime: Runtime, procedure: Induced) -> tuple[str, str | None]:
    """Return a procedure's name and, if an LLM is set, a description. The LLM is never shown an episode itself."""
    if runtime.llm:
        goals = "\n".join([procedure.name, *map(" ".join, procedure.cues[:-1][:_GOALS_SHOWN])])
        shown = quote_sections(("Goals:", redact(goals)[0]), ("Steps:", "\n".join(map(str, procedure.steps))))
        try:
            reply = runtime.llm.ask(NAME, shown, _REPLY_TOKENS)
            if not (reply.name and reply.description):
                raise ModelError("the LLM gave a procedure no name or no description")
            return reply.name[:_NAME_LENGTH], reply.description[:_DESCRIPTION_LENGTH]
        except ModelError as error:
            warn_fallback(error, "the procedure is named after its goal or its tools")
    return procedure.name, None


def _write(
    runtime: Runtime, caller: Caller, dataset: DatasetRow, new: Sequence[tuple[Record, _Learned]], obsolete: set[str]
) -> int:
    """Erase the `obsolete` procedures, store the `new` ones, and return how many were stored."""
    embedder = runtime.embedder()
    indexed = index(runtime, embedder, [record for record, _ in new]) if new else []
    written, current = 0, Selection.of(caller, status="current")
    with runtime.store.write() as tx:
        if (locked := tx.lock(dataset)) is None:
            return 0
        access.check_rights(tx, caller, locked, "read", "write")
        if any(entry.vectors is not None for entry in indexed):
            runtime.embedding.confirm(tx, embedder, claim=True)
        ids = obsolete | {record.id for record, _ in new}
        replaced = (records.with_id(tx, locked, records.UNRESTRICTED, id) for id in ids)
        erase.erase_records(tx, locked, [one.seq for one in replaced if one])
        appender = Appender(tx, locked)
        for (record, learned), entry in zip(new, indexed, strict=True):
            seqs = [source.seq for source in learned.sources]
            if len(Search(tx, locked, current).keep_selected(seqs)) < len(seqs):
                continue  # An episode was forgotten or corrected meanwhile, so its content must not be stored.
            seq = appender.add(record, entry, slot=None, private_to=learned.private_to)
            links.add_links(tx, locked, seq, "derives", seqs)
            written += 1
        appender.close()
    return written
