"""Dataset upkeep: promotes session notes, applies the retention policy, merges repeats and refreshes summaries."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from reverie._protocol.agent import is_reserved
from reverie._protocol.base import Caller
from reverie._protocol.write import Details, Improve, Improved, LeftBehind, Note
from reverie._runtime import Runtime
from reverie._store import access, datasets, graph, keywords, links, records, transfer
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.insert import Appender, Indexed
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._text.judge import judge
from reverie._text.terms import terms
from reverie._types.records import Record, Saved
from reverie._write import consolidate, derived, remember, repeats, summaries, versions
from reverie._write.drafts import same_details
from reverie._write.prepare import admit
from reverie.errors import Conflict, NotFound, Refused

#: A scan of a dataset keeps only this many characters of each text in memory. No single statement is longer.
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
        scanned = list(_scan(tx, caller, dataset))
        overdue = [one.seq for one in _past_retention(tx, dataset, scanned)]
        pairs = list(_find_repeats(tx, dataset, scanned))
        may_erase = "delete" in access.rights(tx, caller, dataset)

    erased = merged = 0
    if pairs or (overdue and may_erase):
        with runtime.store.write() as tx:
            if locked := tx.lock(dataset):
                may_erase = "delete" in access.check_rights(tx, caller, locked, "read", "write")
                merged = sum(_merge(tx, locked, *pair) for pair in pairs)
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
        if record.key != graph.TYPES_KEY:
            metadata = record.metadata if record.derived or (record.private and is_reserved(record)) else {}
            yield replace(stored, record=replace(record, text=record.text[:_SCANNED_LENGTH], metadata=metadata))


def _find_repeats(tx: Transaction, dataset: DatasetRow, scanned: Sequence[Stored]) -> Iterator[tuple[int, int]]:
    """Yield the seqs of each pair of facts that say the same in other words, the earlier fact first."""
    peers: dict[tuple[str, str | None], list[tuple[Stored, Indexed]]] = defaultdict(list)
    for stored in scanned:
        if stored.record.status == "current" and consolidate.is_statement(stored.record):
            indexed = Indexed(keywords.pack_terms(terms(stored.record.text)), None)
            peers[stored.record.written_scope, stored.private_to].append((stored, indexed))
    for key, facts in peers.items():
        batch = [indexed for _, indexed in facts]
        finder = consolidate.CandidateFinder(Appender(tx, dataset), consolidate.comparable_facts(*key), batch)
        seen = {stored.seq for stored, _ in facts}
        for stored, indexed in facts:
            for old in finder.by_words(indexed):
                is_earlier = old.seq < stored.seq and old.seq in seen
                if is_earlier and judge(old.record.text, stored.record.text) == "same" and _can_merge(tx, old, stored):
                    yield old.seq, stored.seq
                    break


def _can_merge(tx: Transaction, kept: Stored, scanned: Stored) -> bool:
    """Return whether two facts agree in author, metadata and other details. Reload `scanned` to get its metadata."""
    same_but_for_metadata = same_details(replace(kept.record, metadata=scanned.record.metadata), scanned.record)
    return same_but_for_metadata and same_details(kept.record, records.reload(tx, scanned).record)


def _merge(tx: Transaction, dataset: DatasetRow, kept: int, repeat: int) -> bool:
    """Merge the fact `repeat` into `kept`, as its earlier version. Do nothing and return False if either has ended."""
    pair = {one.seq: one for one in records.with_seqs(tx, dataset, derived.CURRENT, [kept, repeat])}
    if len(pair) < 2:
        return False
    repeats.merge(tx, pair[kept], pair[repeat].record, backdate=pair[repeat].record.at < pair[kept].record.at)
    versions.end(tx, records.UNRESTRICTED, pair[repeat], pair[repeat].record.at)
    links.add_links(tx, dataset, kept, "replaces", [repeat])
    return True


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
