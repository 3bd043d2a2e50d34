"""Dataset upkeep: promotes session notes, judges pending facts, applies retention and refreshes summaries."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reverie._protocol.agent import is_reserved
from reverie._protocol.base import Caller
from reverie._protocol.write import Details, Improve, Improved, LeftBehind, Note
from reverie._runtime import Runtime
from reverie._store import access, datasets, graph, records, transfer
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._types.records import Record, Saved
from reverie._write import derived, remember, summaries
from reverie._write.pending import judge_pending
from reverie._write.prepare import admit
from reverie.errors import Conflict, NotFound, Refused

#: A scan of a dataset keeps only this many characters of each text in memory.
_SCANNED_LENGTH = 1_200


def improve(runtime: Runtime, caller: Caller, request: Improve) -> Improved:
    with runtime.store.read() as tx:
        if request.sessions:
            found = tx.find_dataset(*access.write_target(tx, caller, request.dataset))
        else:
            found = access.require_dataset(tx, caller, request.dataset, "write")
        if found:
            access.check_rights(tx, caller, found, "read", "write")
    promoted, left_behind = _promote(runtime, caller, request) if request.sessions else ([], [])
    with runtime.store.read() as tx:
        if (dataset := access.find_dataset(tx, caller, request.dataset, "write")) is None:
            return Improved(promoted, left_behind, 0, 0, 0)
    merged = judge_pending(runtime, caller, dataset)
    with runtime.store.read() as tx:
        scanned = list(_scan(tx, caller, dataset))
        overdue = [one.seq for one in _past_retention(tx, dataset, scanned)]
        may_erase = "delete" in access.rights(tx, caller, dataset)

    erased = 0
    if overdue and may_erase:
        with runtime.store.write() as tx:
            if locked := tx.lock(dataset):
                may_erase = "delete" in access.check_rights(tx, caller, locked, "read", "write")
                erased = _erase_past_retention(tx, locked, overdue) if may_erase else 0
        with runtime.store.read() as tx:
            scanned = list(_scan(tx, caller, dataset))
    return Improved(promoted, left_behind, merged, erased, summaries.refresh(runtime, caller, dataset, scanned))


def _promote(runtime: Runtime, caller: Caller, request: Improve) -> tuple[list[Saved], list[LeftBehind]]:
    """Copy session notes into the dataset, skipping any copied before. Return the results and the refused notes."""
    names = list(dict.fromkeys(request.sessions))
    with runtime.store.read() as tx:
        owner, name = access.write_target(tx, caller, request.dataset)
        target = tx.find_dataset(owner, name)
        policy = access.get_policy(tx, target)
        waiting = [note for session in names for note in _unpromoted(tx, caller, session, target)]

    chosen, notes, left = [], [], []
    for stored in waiting:
        record = stored.record
        try:
            if not record.verified and request.promote == "verified":
                raise Refused('it is not verified; promote="all" takes it')
            admit(note := _as_note(record, caller, request.dataset), policy, runtime.checks.get((owner, name)))
        except Refused as refusal:
            left.append(LeftBehind(record.id, record.text, str(refusal)))
        else:
            chosen.append(stored)
            notes.append(note)

    def record_promotion(tx: Transaction, dataset: DatasetRow, saved: list[Saved]) -> None:
        unpromoted = {note.record.id for session in names for note in _unpromoted(tx, caller, session, dataset)}
        if not unpromoted.issuperset(note.record.id for note in chosen):
            raise Conflict("a session's notes were changed or promoted meanwhile; call improve again")
        seqs = transfer.seqs_by_id(tx, dataset, (one.id for one in saved))
        copies = [None if one.outcome == "duplicate" else seqs[one.id] for one in saved]
        datasets.add_promotions(tx, zip(chosen, copies, strict=True), dataset)

    return remember.write(runtime, caller, notes, after_store=record_promotion) if notes else [], left


def _as_note(record: Record, caller: Caller, dataset: str | None) -> Note:
    """Return a note that copies `record` into `dataset`. Its inferred fields are left out, to be inferred again."""
    given = {name: getattr(record, name) for name in Details.model_fields if name not in record.inferred}
    if record.scope == caller.scope:
        del given["scope"]
    return Note.of(**given, text=record.text, key=record.key, dataset=dataset)


def _unpromoted(tx: Transaction, caller: Caller, name: str, target: DatasetRow | None) -> list[Stored]:
    """Return the current notes of the session `name` that have not been copied to `target`, oldest first."""
    session = access.find_session(tx, caller, name)
    if session is None or session.is_expired(tx.now):
        raise NotFound(f"there is no session {name!r}, or it has expired")
    selection = Selection.of(caller, status="current")
    done = datasets.promoted_notes(tx, session, target) if target else set()
    notes = records.with_seqs(tx, session, selection, Search(tx, session, selection).all_seqs().tolist())
    return sorted((note for note in notes if (note.seq, note.record.verified) not in done), key=lambda note: note.seq)


def _scan(tx: Transaction, caller: Caller, dataset: DatasetRow) -> Iterator[Stored]:
    """Yield the records of `dataset` that `caller` can see. To save memory, cut long texts and unneeded metadata."""
    for stored in records.read_all(tx, dataset, Selection.of(caller, stated=True)):
        record = stored.record
        if record.key == graph.TYPES_KEY:
            continue
        needs_metadata = record.derived or (record.private and is_reserved(record))
        if len(record.text) > _SCANNED_LENGTH or (record.metadata and not needs_metadata):
            cut = replace(
                record, text=record.text[:_SCANNED_LENGTH], metadata=record.metadata if needs_metadata else {}
            )
            stored = replace(stored, record=cut)
        yield stored


def _past_retention(tx: Transaction, dataset: DatasetRow, candidates: Sequence[Stored]) -> list[Stored]:
    """Return the `candidates` that have expired and are also older than the policy's retention for their kind."""
    retention = access.get_policy(tx, dataset).retention
    return [
        one
        for one in candidates
        if one.record.expires and one.record.expires <= tx.time and one.record.kind in retention
        if tx.time - max(one.record.at, one.record.recorded_at) >= retention[one.record.kind]
    ]


def _erase_past_retention(tx: Transaction, dataset: DatasetRow, seqs: Sequence[int]) -> int:
    """Erase the records in `seqs` that are past their retention period. Return the count, excluding derived records."""
    overdue = _past_retention(tx, dataset, records.with_seqs(tx, dataset, records.UNRESTRICTED, seqs))
    derived.erase(tx, dataset, {one.seq for one in overdue})
    return sum(not one.record.derived for one in overdue)
