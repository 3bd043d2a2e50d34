"""The write path, from a caller's notes to committed records. `write`, `_commit` and `_store` list its steps."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple, get_args

from reverie._models.embedder.protocol import Embedder
from reverie._protocol.agent import Mark
from reverie._protocol.base import Caller
from reverie._protocol.graph_edits import STATED
from reverie._protocol.write import Details, Note, Policy, Remember, Update
from reverie._runtime import Runtime
from reverie._store import access, claims, graph, jobs
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.insert import Indexed
from reverie._store.schema import UNJUDGED
from reverie._store.selection import Selection
from reverie._text.speakers import may_hold_claims
from reverie._types.records import AUTHORITY, CONSOLIDATED, Record, Saved
from reverie._write import privacy, session_expiry
from reverie._write.compare import Comparison
from reverie._write.drafts import Draft, Drafter, slot_of
from reverie._write.prepare import Prepared, admit, prepare
from reverie._write.statements import Statement, is_statement
from reverie._write.writer import Writer
from reverie.errors import Conflict, InvalidInput, Refused

#: The length of a lease on a job. A live worker renews it, so this is how long a dead one delays its jobs.
LEASE = timedelta(seconds=60)

#: One of the writers that race on a matter wins each round, so a small write can outlast this many rivals.
_MAX_RETRIES = 32
#: A batch with more notes than this takes too long to judge twice.
_MAX_RETRIED_NOTES = 200

#: Called for each dataset once it is locked.
_AfterLock = Callable[[Transaction, DatasetRow], None] | None
#: Called for each dataset once its notes are stored.
_AfterStore = Callable[[Transaction, DatasetRow, list[Saved]], None] | None
#: Entered before any dataset is locked. By the time it exits, the mapping holds each note's result.
_Around = Callable[[Transaction, Mapping[int, Saved]], AbstractContextManager[None]] | None


class Place(NamedTuple):
    """The dataset or session that a note is written to. It may not exist yet."""

    owner: str
    name: str
    is_session: bool


class _Batch(NamedTuple):
    """The notes of one write, with everything that is computed for them before the transaction."""

    notes: list[Note]
    prepared: list[Prepared]
    #: The embedder that made the vectors, or None if there are no vectors.
    embedder: Embedder | None
    correcting: bool


class _Judged(NamedTuple):
    """The judge's verdicts on one dataset's notes, which were reached before its lock was taken."""

    comparison: Comparison
    statements: dict[Indexed, Statement]
    #: If another writer adds a neighbour before the lock is taken, start again. Otherwise leave it to `improve`.
    may_retry: bool


class _Overtaken(Exception):
    """Raised to roll back a write that must be judged again, since another writer has added a neighbour."""


def remember(runtime: Runtime, caller: Caller, request: Remember) -> list[Saved]:
    return write(runtime, caller, request.notes)


def write(
    runtime: Runtime,
    caller: Caller,
    notes: Sequence[Note],
    *,
    correcting: bool = False,
    after_lock: _AfterLock = None,
    after_store: _AfterStore = None,
    around: _Around = None,
) -> list[Saved]:
    """Store `notes` atomically, and return a result for each. Pass `correcting` if they come from `update`.

    The other keywords are hooks, by which another feature commits its own changes in the same transaction. A hook can
    run again after a rollback, so it must change nothing but the store.
    """
    with runtime.store.read() as tx:  # First, so that a write that will be refused costs no embedding.
        embedder = runtime.embedding.embedder(tx)
        places = _group_by_place(tx, caller, notes)
        policies = {place: _read_policy(tx, place) for place in places}
    notes, redacted = _apply_policies(runtime, notes, places, policies)
    batch = _prepare_batch(runtime, embedder, notes, correcting)
    retries, saved = _MAX_RETRIES if len(notes) <= _MAX_RETRIED_NOTES else 0, None
    while saved is None:
        judged = _judge(runtime, caller, embedder, batch, places, may_retry=retries > 0)
        with suppress(_Overtaken):
            saved = _commit(runtime, caller, batch, judged, after_lock, after_store, around)
        retries -= 1
    return [replace(saved[number], redacted=kinds) if kinds else saved[number] for number, kinds in enumerate(redacted)]


def _commit(
    runtime: Runtime,
    caller: Caller,
    batch: _Batch,
    judged: Mapping[Place, _Judged],
    after_lock: _AfterLock,
    after_store: _AfterStore,
    around: _Around,
) -> dict[int, Saved]:
    """Write `batch` in one transaction, and return the results by each note's position in the batch."""
    saved: dict[int, Saved] = {}
    with runtime.store.write() as tx, around(tx, saved) if around else nullcontext():
        if batch.embedder is not None:
            runtime.embedding.confirm(tx, batch.embedder, claim=True)
        # Always locking in the same order means that two batches cannot wait for each other.
        for place, numbers in sorted(_group_by_place(tx, caller, batch.notes).items()):
            notes = [batch.notes[number] for number in numbers]
            dataset, may_read = _lock_and_check_rights(tx, caller, place, notes)
            if after_lock:
                after_lock(tx, dataset)
            statements = _check_neighbours(tx, dataset, judged[place]) if place in judged else {}
            drafts = _make_drafts(tx, caller, dataset, batch, numbers)
            results = _store(tx, caller, dataset, drafts, statements)
            if not may_read:
                results = [replace(result, related=[]) for result in results]
            if after_store:
                after_store(tx, dataset, results)
            if runtime.llm:
                queue_jobs(tx, dataset, list(zip(notes, drafts, results, strict=True)))
            saved.update(zip(numbers, results, strict=True))
    return saved


def _store(
    tx: Transaction, caller: Caller, dataset: DatasetRow, drafts: list[Draft], statements: Mapping[Indexed, Statement]
) -> list[Saved]:
    """Store `drafts` in a locked dataset. If one is made private or moved, restrict its earlier versions too."""
    visible = Selection.of(caller)
    writer = Writer(tx, dataset, visible, drafts, statements)
    results = [writer.write(draft) for draft in drafts]
    writer.close()
    for draft in drafts:
        if draft.replaces:
            claims.carry_edits(tx, draft.replaces[0], draft.record.id, draft.record.text)
        if draft.private_to and draft.replaces:
            privacy.make_private(tx, dataset, [old.seq for old in draft.replaces], draft.private_to)
        if draft.corrects:
            privacy.move_history_up(tx, visible, draft.replaces[0], draft.record.written_scope)
    return results


def _group_by_place(tx: Transaction, caller: Caller, notes: Sequence[Note]) -> dict[Place, list[int]]:
    """Return, for each dataset or session, the positions in `notes` of the notes that go there."""
    known: dict[object, Place] = {}
    places = defaultdict(list)
    for number, note in enumerate(notes):
        caller.scope_for(note.scope)  # Raises if the caller may not write to that scope.
        address = note.session, note.dataset, note.replaces
        if address not in known:
            known[address] = _find_place(tx, caller, note)
        places[known[address]].append(number)
    return places


def _find_place(tx: Transaction, caller: Caller, note: Note) -> Place:
    replaced_in = [access.find_record(tx, caller, id, "write").dataset for id in note.replaces]
    places = {Place(dataset.owner, dataset.name, dataset.is_session) for dataset in replaced_in}
    if note.session:
        places.add(Place(caller.user, note.session, True))
    elif note.dataset or not places:
        places.add(Place(*access.write_target(tx, caller, note.dataset), False))
    if len(places) > 1:
        raise InvalidInput("replaces names a record in another dataset or session; a history stays in one")
    return places.pop()


def _read_policy(tx: Transaction, place: Place) -> Policy:
    return access.get_policy(tx, None if place.is_session else tx.find_dataset(place.owner, place.name))


def _apply_policies(
    runtime: Runtime, notes: Sequence[Note], places: dict[Place, list[int]], policies: dict[Place, Policy]
) -> tuple[list[Note], list[list[str]]]:
    """Apply each dataset's write policy to its `notes`. Return the notes, and the kinds of credential redacted."""
    admitted, redacted = list(notes), [list[str]() for _ in notes]
    for place, numbers in places.items():
        check = None if place.is_session else runtime.checks.get((place.owner, place.name))
        for number in numbers:
            try:
                admitted[number], redacted[number] = admit(notes[number], policies[place], check)
            except Refused as refusal:
                raise Refused(f"notes[{number}]: {refusal}" if len(notes) > 1 else str(refusal)) from refusal.__cause__
    return admitted, redacted


def _prepare_batch(runtime: Runtime, embedder: Embedder, notes: list[Note], correcting: bool) -> _Batch:
    """Index `notes` and extract their facts. This calls the embedder, so no transaction may be open."""
    prepared = prepare(runtime, embedder, notes)
    has_vectors = any(one.indexed.vectors is not None for one in prepared)
    return _Batch(notes, prepared, embedder if has_vectors else None, correcting)


def _judge(
    runtime: Runtime, caller: Caller, embedder: Embedder, batch: _Batch, places: dict[Place, list[int]], may_retry: bool
) -> dict[Place, _Judged]:
    """Compare the facts in `batch` with their neighbours. This calls the judge, so no transaction may be open."""
    judged, has_agent = {}, any(note.origin == "agent" for note in batch.notes)
    for place, numbers in places.items():
        if facts := [number for number in numbers if _is_compared(batch.notes[number], has_agent)]:
            with runtime.store.read() as tx:
                found = tx.find_dataset(place.owner, place.name, is_session=place.is_session)
                drafts = _make_drafts(tx, caller, found or DatasetRow.empty(*place), batch, facts)
            comparison = Comparison(runtime, embedder, found)
            judged[place] = _Judged(comparison, comparison.run_on_drafts(drafts), may_retry)
    return judged


def _is_compared(note: Note, has_agent: bool) -> bool:
    """Return whether the judge may read `note`. One with a key matters only if an agent could contradict it."""
    return (note.kind or "fact") in CONSOLIDATED and (has_agent or not note.key)


def _check_neighbours(tx: Transaction, dataset: DatasetRow, judged: _Judged) -> dict[Indexed, Statement]:
    """Return the verdicts in `judged`, after checking that no other writer has added a neighbour since."""
    overtaken = judged.comparison.overtaken(tx, dataset)
    if overtaken and judged.may_retry:
        raise _Overtaken
    for statement in overtaken:
        statement.judge_due = UNJUDGED
    return judged.statements


def _lock_and_check_rights(tx: Transaction, caller: Caller, place: Place, notes: list[Note]) -> tuple[DatasetRow, bool]:
    """Lock a dataset or session and check that the caller may write to it. Return it, and whether they may read it."""
    dataset = lock_place(tx, caller, place, notes)
    rights = access.check_rights(tx, caller, dataset, "write")
    if any(note.replaces for note in notes):
        access.check_rights(tx, caller, dataset, "read")
    return dataset, "read" in rights


def lock_place(tx: Transaction, caller: Caller, place: Place, notes: Sequence[Note]) -> DatasetRow:
    """Lock the dataset or session that `notes` go to. Create it if it is missing and would belong to the caller."""
    if place.is_session:
        is_history = any(note.kind == "message" or note.pinned for note in notes)
        return session_expiry.open_for_writing(tx, place.owner, place.name, caller.session_idle, is_history=is_history)
    return access.lock_for_writing(tx, caller, place.owner, place.name)


def _make_drafts(
    tx: Transaction, caller: Caller, dataset: DatasetRow, batch: _Batch, numbers: list[int]
) -> list[Draft]:
    """Return drafts of the notes at positions `numbers`. Raise `Conflict` if two would supersede the same record."""
    drafter = Drafter(tx, caller, dataset, correcting=batch.correcting)
    drafts = [drafter.draft(batch.notes[number], batch.prepared[number]) for number in numbers]
    ended: set[int] = set()
    taken_slots: set[bytes | None] = set()
    for draft in drafts:
        for old in draft.replaces:
            if old.seq in ended or (old.record.key and slot_of(old.record, old.private_to) in taken_slots):
                raise Conflict(f"the record {old.record.id!r} is superseded by two notes of this batch")
            ended.add(old.seq)
        taken_slots.add(draft.slot)
    return drafts


def queue_jobs(tx: Transaction, dataset: DatasetRow, written: Sequence[tuple[Note, Draft, Saved]]) -> None:
    """Queue an LLM job for each new record in `written` that the LLM should review, or read for claims or relations.

    A caller who passed `wait` runs the job itself. Workers get that job only after `LEASE`, in case the caller died.
    """
    if dataset.is_session:
        return
    builds_graph = graph.get_types(tx, dataset).automatic
    new = [
        (saved.id, note.wait)
        for note, draft, saved in written
        if saved.id == draft.record.id
        and (_needs_review(draft.record, saved) or (builds_graph and _feeds_graph(draft.record)))
    ]
    jobs.enqueue(tx, dataset, [id for id, waits in new if not waits], tx.time)
    jobs.enqueue(tx, dataset, [id for id, waits in new if waits], tx.time + LEASE)


def is_reviewed(record: Record) -> bool:
    """Return whether an LLM job may classify and consolidate `record`, and not only extract graph relations."""
    return record.kind in CONSOLIDATED and not record.key


def is_chat(record: Record) -> bool:
    """Return whether an LLM job reads `record` for claims."""
    return record.kind == "message" and may_hold_claims(record)


def _needs_review(record: Record, saved: Saved) -> bool:
    """Return whether an LLM could improve `record`: by splitting it, classifying it or judging what it relates to."""
    is_settled = is_statement(record) and not (record.inferred or record.given_scope or saved.related)
    return is_reviewed(record) and not is_settled


def _feeds_graph(record: Record) -> bool:
    # A keyed fact is often rewritten many times, so it waits for `graph.build`, like the other kinds.
    return (is_reviewed(record) or record.kind in ("message", "passage")) and STATED not in record.metadata


def update(runtime: Runtime, caller: Caller, request: Update) -> Saved:
    """Write a new version of a record, which keeps every field that `request` does not change."""
    with runtime.store.read() as tx:
        old = access.find_record(tx, caller, request.id, "write").record
    kept: dict[str, Any] = {name: getattr(old, name) for name in [*Details.model_fields, "text"]}
    kept["categories"] = tuple(old.categories)
    changes = {name: getattr(request, name) for name in request.model_fields_set - {"id"}}
    if old.status == "current" and all(kept[name] == value for name, value in changes.items()):
        return Saved(old.id, "duplicate", [old])
    if old.is_extracted and request.private and not old.private and changes.get("text", old.text) == old.text:
        raise InvalidInput("this fact was read from a text that would still show it; make that text private instead")
    for name in [*old.inferred, *(["scope"] if old.given_scope else [])]:
        del kept[name]  # What was inferred must not come to count as given.
    if changes.get("text", old.text) != old.text and AUTHORITY[old.origin] < AUTHORITY["user"]:
        kept["origin"] = "user"  # Or the agent could undo the correction by repeating its mistake.
    # A framework's `reset` erases the records that it tagged, and must not erase a person's correction.
    changes["metadata"] = {
        name: value
        for name, value in (kept | changes)["metadata"].items()
        if name not in get_args(Mark) or value != old.metadata.get(name)
    }
    return write(runtime, caller, [Note.of(**kept | changes, replaces=old.id)], correcting=True)[0]
