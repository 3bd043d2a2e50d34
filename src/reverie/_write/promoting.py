"""Copying a session's notes into long-term memory, each once."""

from reverie._protocol.base import Caller
from reverie._protocol.keeping import Improve, LeftBehind
from reverie._protocol.write import Details, Note
from reverie._runtime import Runtime
from reverie._store import access, datasets, policies, records, transfer
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._types.records import Record, Saved
from reverie._write import remember
from reverie._write.policy import admit
from reverie.errors import Conflict, NotFound, Refused


def _note(record: Record, caller: Caller, dataset: str | None) -> Note:
    """What was not given in the session is inferred afresh, in the dataset."""
    given = {name: getattr(record, name) for name in Details.model_fields if name not in record.inferred}
    if record.scope == caller.scope:
        del given["scope"]
    return Note.of(**given, text=record.text, key=record.key, dataset=dataset)


def _waiting(tx: Transaction, caller: Caller, name: str, target: DatasetRow | None) -> list[Stored]:
    session = access.session(tx, caller, name)
    if session is None or session.lapsed(tx.now):
        raise NotFound(f"there is no session {name!r}, or it has expired")
    selection = Selection.of(caller, status="current")
    done = policies.promoted(tx, session, target) if target else set()
    notes = records.with_seqs(tx, session, selection, Search(tx, session, selection).everything().tolist())
    return sorted((note for note in notes if (note.seq, note.record.verified) not in done), key=lambda note: note.seq)


def promote(runtime: Runtime, caller: Caller, request: Improve) -> tuple[list[Saved], list[LeftBehind]]:
    names = list(dict.fromkeys(request.sessions))
    with runtime.store.read() as tx:
        owner, name = access.for_writing(tx, caller, request.dataset)
        target = datasets.named(tx, owner, name)
        policy = policies.get(tx, target)
        waiting = [note for session in names for note in _waiting(tx, caller, session, target)]

    chosen, notes, left = [], [], []
    for stored in waiting:
        record = stored.record
        try:
            if not record.verified and request.promote == "verified":
                raise Refused('it is not verified; promote="all" takes it')
            admit(note := _note(record, caller, request.dataset), policy, runtime.checks.get((owner, name)))
        except Refused as refusal:
            left.append(LeftBehind(record.id, record.text, str(refusal)))
        else:
            chosen.append(stored)
            notes.append(note)

    def remember_that(tx: Transaction, dataset: DatasetRow, saved: list[Saved]) -> None:
        still = {note.record.id for session in names for note in _waiting(tx, caller, session, dataset)}
        if not still.issuperset(note.record.id for note in chosen):
            raise Conflict("a session's notes were changed or promoted meanwhile; call improve again")
        seqs = transfer.numbers(tx, dataset, (one.id for one in saved))
        copies = [None if one.outcome == "duplicate" else seqs[one.id] for one in saved]
        policies.note_promoted(tx, zip(chosen, copies, strict=True), dataset)

    return remember.write(runtime, caller, notes, afterwards=remember_that) if notes else [], left
