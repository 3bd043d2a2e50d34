"""From notes to records: find where each goes, lock those datasets, and write them all or none.

Which writes leave a job for an LLM.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

from reverie._protocol.base import Caller
from reverie._protocol.graph_edits import STATED
from reverie._protocol.write import Details, Note, Policy, Remember, Update
from reverie._runtime import Runtime
from reverie._store import access, graph, jobs
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.selection import Selection
from reverie._types.records import AUTHORITY, CONSOLIDATED, Record, Saved
from reverie._write import agent, privacy, session_expiry
from reverie._write.consolidate import Rewordings, Unjudged, is_statement
from reverie._write.drafts import Draft, Drafter, slot_of
from reverie._write.policy import admit
from reverie._write.prepare import prepare
from reverie._write.writer import Writer
from reverie.errors import Conflict, InvalidInput, Refused

#: A worker renews its lease while it lives, so this is how long a dead one holds its jobs up.
LEASE = timedelta(seconds=60)


def is_reviewed(record: Record) -> bool:
    """Of any other record, a model reads only the relations."""
    return record.kind in CONSOLIDATED and not record.key


def _needs_review(record: Record, saved: Saved) -> bool:
    is_settled = is_statement(record) and not (record.inferred or record.given_scope or saved.related)
    return is_reviewed(record) and not is_settled


def _feeds_graph(record: Record) -> bool:
    """A keyed fact is often rewritten many times, so it waits for `graph.build`, like the other kinds."""
    return (is_reviewed(record) or record.kind in ("message", "passage")) and STATED not in record.metadata


def queue(tx: Transaction, dataset: DatasetRow, written: Sequence[tuple[Note, Draft, Saved]]) -> None:
    """A caller who waits runs the job, so no worker finds it due unless that caller dies."""
    if dataset.is_session:
        return
    automatic = graph.get_types(tx, dataset).automatic
    new = [
        (saved.id, note.wait)
        for note, draft, saved in written
        if saved.id == draft.record.id
        and (_needs_review(draft.record, saved) or (automatic and _feeds_graph(draft.record)))
    ]
    jobs.add(tx, dataset, [id for id, waits in new if not waits], tx.time)
    jobs.add(tx, dataset, [id for id, waits in new if waits], tx.time + LEASE)


class Place(NamedTuple):
    owner: str
    name: str
    is_session: bool


def remember(runtime: Runtime, caller: Caller, request: Remember) -> list[Saved]:
    return write(runtime, caller, request.notes)


def update(runtime: Runtime, caller: Caller, request: Update) -> Saved:
    with runtime.store.read() as tx:
        old = access.locate(tx, caller, request.id, "write").record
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
    changes["metadata"] = agent.without_marks((kept | changes)["metadata"], old.metadata)
    return write(runtime, caller, [Note.of(**kept | changes, replaces=old.id)], correcting=True)[0]


def write(
    runtime: Runtime,
    caller: Caller,
    notes: Sequence[Note],
    *,
    correcting: bool = False,
    alongside: Callable[[Transaction, DatasetRow], None] | None = None,
    afterwards: Callable[[Transaction, DatasetRow, list[Saved]], None] | None = None,
    around: Callable[[Transaction, Mapping[int, Saved]], AbstractContextManager[None]] | None = None,
) -> list[Saved]:
    """`alongside` is called with each dataset once it is locked, and what it does commits with the notes.

    `afterwards` is the same, once they are written, and `around` encloses the whole write, before any lock. Each may
    be called again after a rollback, so it must change nothing but the store.
    """
    with runtime.store.read() as tx:
        embedder = runtime.embedding.embedder(tx)
        places = _places(tx, caller, notes)  # So that a write that will be refused costs no embedding.
        rules = {place: _policy(tx, place) for place in places}
    notes, redacted = _admitted(runtime, notes, places, rules)
    prepared = prepare(runtime, embedder, notes)
    embedded = any(own.indexed.vectors is not None for own in prepared)
    has_facts = any((note.kind or "fact") in CONSOLIDATED and not note.key for note in notes)
    cosines = runtime.embedding.cosines(embedder) if embedded and has_facts else None
    rewordings = Rewordings(asking=runtime.entailment.is_on)

    def commit() -> dict[int, Saved]:
        saved: dict[int, Saved] = {}
        with runtime.store.write() as tx, around(tx, saved) if around else nullcontext():
            if embedded:
                runtime.embedding.confirm(tx, embedder, claim=True)
            # Always locking in the same order means that two batches cannot wait for each other.
            for place, numbers in sorted(_places(tx, caller, notes).items()):
                dataset = lock_place(tx, caller, place, [notes[number] for number in numbers])
                held = access.check(tx, caller, dataset, "write")
                if any(notes[number].replaces for number in numbers):
                    access.check(tx, caller, dataset, "read")
                if alongside:
                    alongside(tx, dataset)
                drafter = Drafter(tx, caller, dataset, correcting=correcting)
                drafts = [drafter.draft(notes[number], prepared[number]) for number in numbers]
                _refuse_forks(drafts)
                writer = Writer(tx, dataset, Selection.of(caller), drafts, cosines, rewordings)
                for number, result in zip(numbers, map(writer.write, drafts), strict=True):
                    saved[number] = result if "read" in held else replace(result, related=[])
                writer.close()
                for draft in drafts:
                    if draft.private_to and draft.replaces:
                        privacy.make_private(tx, dataset, [old.seq for old in draft.replaces], draft.private_to)
                    if correcting:
                        privacy.withdraw_history(tx, Selection.of(caller), draft.replaces[0], draft.record.home)
                if afterwards:
                    afterwards(tx, dataset, [saved[number] for number in numbers])
                if runtime.llm:
                    written = [(notes[n], own, saved[n]) for n, own in zip(numbers, drafts, strict=True)]
                    queue(tx, dataset, written)
            rewordings.require_answers()
        return saved

    try:
        saved = commit()
    except Unjudged:
        rewordings.answer(runtime.entailment.equivalent(embedder, rewordings.wanted))
        saved = commit()
    return [replace(saved[number], redacted=kinds) if kinds else saved[number] for number, kinds in enumerate(redacted)]


def _policy(tx: Transaction, place: Place) -> Policy:
    return access.get_policy(tx, None if place.is_session else tx.find_dataset(place.owner, place.name))


def _admitted(
    runtime: Runtime, notes: Sequence[Note], places: dict[Place, list[int]], rules: dict[Place, Policy]
) -> tuple[list[Note], list[list[str]]]:
    """The notes as their datasets' policies leave them, and what was redacted from each."""
    admitted, redacted = list(notes), [list[str]() for _ in notes]
    for place, numbers in places.items():
        check = None if place.is_session else runtime.checks.get((place.owner, place.name))
        for number in numbers:
            try:
                admitted[number], redacted[number] = admit(notes[number], rules[place], check)
            except Refused as refusal:
                raise Refused(f"notes[{number}]: {refusal}" if len(notes) > 1 else str(refusal)) from refusal.__cause__
    return admitted, redacted


def _places(tx: Transaction, caller: Caller, notes: Sequence[Note]) -> dict[Place, list[int]]:
    """The numbers of the notes that go to each dataset or session."""
    known: dict[object, Place] = {}
    places = defaultdict(list)
    for number, note in enumerate(notes):
        caller.scope_for(note.scope)
        address = note.session, note.dataset, note.replaces
        if address not in known:
            known[address] = _place(tx, caller, note)
        places[known[address]].append(number)
    return places


def _place(tx: Transaction, caller: Caller, note: Note) -> Place:
    homes = [access.locate(tx, caller, id, "write").dataset for id in note.replaces]
    places = {Place(home.owner, home.name, home.is_session) for home in homes}
    if note.session:
        places.add(Place(caller.user, note.session, True))
    elif note.dataset or not places:
        places.add(Place(*access.for_writing(tx, caller, note.dataset), False))
    if len(places) > 1:
        raise InvalidInput("replaces names a record in another dataset or session; a history stays in one")
    return places.pop()


def lock_place(tx: Transaction, caller: Caller, place: Place, notes: Sequence[Note]) -> DatasetRow:
    """Lock the dataset or the session that these notes go to."""
    if place.is_session:
        is_history = any(note.kind == "message" or note.pinned for note in notes)
        return session_expiry.open_for_writing(tx, place.owner, place.name, caller.session_idle, is_history=is_history)
    return access.lock_for_writing(tx, caller, place.owner, place.name)


def _refuse_forks(drafts: Sequence[Draft]) -> None:
    """No note may replace a record that an earlier note of the batch has superseded."""
    ended: set[int] = set()
    filled: set[bytes | None] = set()
    for draft in drafts:
        for old in draft.replaces:
            if old.seq in ended or (old.record.key and slot_of(old.record, old.private_to) in filled):
                raise Conflict(f"the record {old.record.id!r} is superseded by two notes of this batch")
            ended.add(old.seq)
        filled.add(draft.slot)
