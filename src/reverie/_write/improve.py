"""`improve`: promote session notes, apply the retention policy, merge repeats, and summarise.

Copying a session's notes into long-term memory, each once.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from reverie._protocol.agent import has_audience
from reverie._protocol.base import Caller
from reverie._protocol.write import Details, Improve, Improved, LeftBehind, Note
from reverie._runtime import Runtime
from reverie._store import access, datasets, graph, keywords, records, transfer
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.insert import Appender, Indexed
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._text.judge import judge
from reverie._text.terms import terms
from reverie._types.records import Record, Saved
from reverie._write import consolidate, derived, remember, repeats, summaries
from reverie._write.drafts import same_details
from reverie._write.neighbours import Neighbourhood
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
    done = datasets.promoted(tx, session, target) if target else set()
    notes = records.with_seqs(tx, session, selection, Search(tx, session, selection).everything().tolist())
    return sorted((note for note in notes if (note.seq, note.record.verified) not in done), key=lambda note: note.seq)


def promote(runtime: Runtime, caller: Caller, request: Improve) -> tuple[list[Saved], list[LeftBehind]]:
    names = list(dict.fromkeys(request.sessions))
    with runtime.store.read() as tx:
        owner, name = access.for_writing(tx, caller, request.dataset)
        target = tx.find_dataset(owner, name)
        policy = access.get_policy(tx, target)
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
        datasets.note_promoted(tx, zip(chosen, copies, strict=True), dataset)

    return remember.write(runtime, caller, notes, afterwards=remember_that) if notes else [], left


_PAGE = 1_000
#: Of each text, only this much is held while a dataset is surveyed. It is more than any one statement.
_HELD_LENGTH = 1_200


def improve(runtime: Runtime, caller: Caller, request: Improve) -> Improved:
    with runtime.store.read() as tx:
        if request.sessions:
            found = tx.find_dataset(*access.for_writing(tx, caller, request.dataset))
        else:
            found = access.require(tx, caller, request.dataset, "write")
        if found:
            access.check(tx, caller, found, "read", "write")
    promoted, left_behind = promote(runtime, caller, request) if request.sessions else ([], [])
    with runtime.store.read() as tx:
        if (dataset := access.find(tx, caller, request.dataset, "write")) is None:
            return Improved(promoted, left_behind, 0, 0, 0)
        records = list(_survey(tx, caller, dataset))
        over = [one.seq for one in _past_retention(tx, dataset, records)]
        repeats = list(_repeats(tx, dataset, records))
        may_erase = "delete" in access.rights(tx, caller, dataset)

    erased = merged = 0
    if repeats or (over and may_erase):
        with runtime.store.write() as tx:
            if locked := tx.lock(dataset):
                may_erase = "delete" in access.check(tx, caller, locked, "read", "write")
                merged = sum(_merge(tx, locked, *pair) for pair in repeats)
                erased = _erase(tx, locked, over) if may_erase else 0
        with runtime.store.read() as tx:
            records = list(_survey(tx, caller, dataset))
    return Improved(promoted, left_behind, merged, erased, summaries.refresh(runtime, caller, dataset, records))


def _survey(tx: Transaction, caller: Caller, dataset: DatasetRow) -> Iterator[Stored]:
    after = 0
    while page := records.page(tx, dataset, Selection.of(caller, stated=True), after, _PAGE):
        for stored in page:
            record = stored.record
            if record.key == graph.KEY:
                continue
            metadata = record.metadata if record.derived or (record.private and has_audience(record)) else {}
            brief = replace(record, text=record.text[:_HELD_LENGTH], metadata=metadata)
            yield replace(stored, record=brief)
        after = page[-1].seq


def _repeats(tx: Transaction, dataset: DatasetRow, records: Sequence[Stored]) -> Iterator[tuple[int, int]]:
    """Reworded repeats that got past a write, as an update or a load lets them, each after the fact it repeats."""
    peers: dict[tuple[str, str | None], list[tuple[Stored, Indexed]]] = defaultdict(list)
    for stored in records:
        if stored.record.status == "current" and consolidate.is_statement(stored.record):
            indexed = Indexed(keywords.pack(terms(stored.record.text)), None)
            peers[stored.record.home, stored.private_to].append((stored, indexed))
    for key, facts in peers.items():
        near = Neighbourhood(Appender(tx, dataset), consolidate.statements(*key), [own for _, own in facts])
        seen = {stored.seq for stored, _ in facts}
        for stored, indexed in facts:
            for old in near.by_words(indexed):
                is_earlier = old.seq < stored.seq and old.seq in seen
                if is_earlier and judge(old.record.text, stored.record.text) == "same" and _can_merge(tx, old, stored):
                    yield old.seq, stored.seq
                    break


def _can_merge(tx: Transaction, kept: Stored, surveyed: Stored) -> bool:
    """The survey holds no metadata, so the record is read again unless the rest of its details already differ."""
    differs = not same_details(replace(kept.record, metadata=surveyed.record.metadata), surveyed.record)
    return not differs and same_details(kept.record, records.reload(tx, surveyed).record)


def _merge(tx: Transaction, dataset: DatasetRow, kept: int, repeat: int) -> bool:
    """The repeat stays in the fact's history, and is forgotten with it."""
    pair = {one.seq: one for one in records.with_seqs(tx, dataset, Selection(None, "/", "current"), [kept, repeat])}
    if len(pair) < 2:
        return False
    repeats.repeat(tx, pair[kept], pair[repeat].record, backdate=pair[repeat].record.at < pair[kept].record.at)
    consolidate.absorb(tx, pair[kept], pair[repeat])
    return True


def _past_retention(tx: Transaction, dataset: DatasetRow, records: Sequence[Stored]) -> list[Stored]:
    """Return the expired records that the policy no longer keeps. Expiry alone erases nothing."""
    retention = access.get_policy(tx, dataset).retention
    return [
        one
        for one in records
        if one.record.expires and one.record.expires <= tx.time and one.record.kind in retention
        if tx.time - max(one.record.at, one.record.recorded_at) >= retention[one.record.kind]
    ]


def _erase(tx: Transaction, dataset: DatasetRow, seqs: Sequence[int]) -> int:
    over = _past_retention(tx, dataset, records.with_seqs(tx, dataset, records.UNRESTRICTED, seqs))
    derived.erase(tx, dataset, {one.seq for one in over})
    return sum(not one.record.derived for one in over)
