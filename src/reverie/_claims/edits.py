"""Corrects, pins and forgets the entries of a profile. Each ruling is kept with its record, so it lasts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from reverie._claims import upkeep
from reverie._protocol.base import Caller
from reverie._protocol.profile import ForgetEntry, UpdateEntry
from reverie._protocol.write import Details, Note
from reverie._runtime import Runtime
from reverie._store import access, claims, links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.claims import Claim
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._text.excerpts import ELLIPSIS
from reverie._text.speakers import is_by_a_person
from reverie._types.claims import ClaimEdit, Span, entry_id, parse_entry_id
from reverie._types.records import Right, Saved
from reverie._write import forget, remember
from reverie.errors import Conflict, NotFound, PermissionDenied


def update_entry(runtime: Runtime, caller: Caller, request: UpdateEntry) -> Saved:
    with runtime.store.read() as tx:
        source, claim = _find(tx, caller, request.id, "write")
    if request.text is not None and request.text != claim.text:
        return _correct(runtime, caller, request, source, claim)
    with runtime.store.write() as tx:
        tx.lock(source.dataset)
        source, claim = _find(tx, caller, request.id, "write")
        if request.pinned is False and source.record.pinned:
            raise Conflict(f"this entry is pinned with its whole record; update {source.record.id!r} to unpin it")
        pinned = claim.pinned if request.pinned is None else request.pinned
        _rule(tx, source, _as_stated(claim, pinned=pinned))
    return Saved(request.id, "duplicate" if pinned == claim.pinned else "replaced")


def _correct(runtime: Runtime, caller: Caller, request: UpdateEntry, source: Stored, claim: Claim) -> Saved:
    """Store the new text as a message of the entry's person, and mark the old words as ended by it."""
    old, pinned = source.record, claim.pinned if request.pinned is None else request.pinned
    kept = {
        "speaker": old.speaker if is_by_a_person(old) else None,
        "scope": old.written_scope,
        "private": old.private,
        "metadata": old.metadata,
    }
    place = {"session": old.session} if old.session else {"dataset": f"{old.owner}/{old.dataset}"}
    if caller.confined and not old.session:
        place = {}
    note = Note.of(text=request.text, kind="message", verified=old.verified, **kept, **place)

    def rule(tx: Transaction, dataset: DatasetRow, saved: list[Saved]) -> None:
        _, current = _find(tx, caller, request.id, "write")
        _end(tx, dataset, _same_as(tx, dataset, current), saved[0].id)
        new = _give_to_author(tx, dataset, saved[0].id, source)
        _rule(tx, new, ClaimEdit(0, len(new.record.text), claim.topic, "pinned" if pinned else "stated"))

    [saved] = remember.write(runtime, caller, [note], after_store=rule)
    return replace(saved, id=entry_id(saved.id, 0), outcome="replaced", related=[old])


def forget_entry(runtime: Runtime, caller: Caller, request: ForgetEntry) -> int:
    """Store each record that has the entry's words again without them, and erase its earlier versions."""
    with runtime.store.read() as tx:
        busy = upkeep.behind(runtime, tx, [_find(tx, caller, request.id, "delete")[0].dataset])
    upkeep.catch_up(runtime, busy)  # A repeat that is still unread would bring the entry back.
    with runtime.store.read() as tx:
        source, claim = _find(tx, caller, request.id, "delete")
        said = _by_record(tx, source.dataset, _same_as(tx, source.dataset, claim))
    if request.dry_run:
        return len(said)
    rests = [(old, _without(old.record.text, own)) for old, own in said if old.record.status == "current"]
    kept = [(old, rest) for old, rest in rests if any(map(str.isalnum, rest)) and not request.sources]

    def prepare(tx: Transaction, dataset: DatasetRow) -> None:
        """Keep what the entry had replaced out of the profile, since forgetting it does not make that true."""
        _, current = _find(tx, caller, request.id, "delete")
        same = _same_as(tx, dataset, current)
        _end(tx, dataset, [old for one in same for old in claims.pointing_at(tx, dataset, one, "replaces")], None)
        cut = {one.key for one in same}
        for stored, own in _by_record(tx, dataset, claims.of_records(tx, dataset, {seq for seq, _ in cut}).values()):
            # A model might not find a message's other claims again, once it has a gap.
            _rule(tx, stored, *(_as_stated(one, pinned=one.pinned) for one in own if one.key not in cut))

    def erase(tx: Transaction, dataset: DatasetRow, saved: Sequence[Saved]) -> None:
        for (old, _), new in zip(kept, saved, strict=True):
            _give_to_author(tx, dataset, new.id, old)
        forget.erase_with_history(tx, caller, dataset, {old.seq for old, _ in said})

    if kept:
        notes = [Note.of(**_details(old), text=rest, replaces=old.record.id) for old, rest in kept]
        remember.write(runtime, caller, notes, correcting=True, after_lock=prepare, after_store=erase)
    else:
        with runtime.store.write() as tx:
            dataset = access.lock_record(tx, caller, source.record.id, "delete").dataset
            prepare(tx, dataset)
            erase(tx, dataset, [])
    return len(said)


def _find(tx: Transaction, caller: Caller, id: str, right: Right) -> tuple[Stored, Claim]:
    """Return the record and the claim of the entry `id`. Only its author or the dataset's owner may change it."""
    record_id, start = parse_entry_id(id) or (id, -1)
    source = access.find_record(tx, caller, record_id, right)
    access.check_rights(tx, caller, source.dataset, "read")
    if (claim := claims.of_records(tx, source.dataset, [source.seq]).get((source.seq, start))) is None:
        raise NotFound(f"there is no entry {id!r}; profile() has the current ones")
    if source.record.author != caller.user and not access.controls(caller, source.dataset.owner):
        raise PermissionDenied("only its author or the dataset's owner can change an entry of a profile")
    return source, claim


def _same_as(tx: Transaction, dataset: DatasetRow, claim: Claim) -> list[Claim]:
    """Return the claims that make one entry: `claim`, its repeats and the words that corrected it."""
    later = claims.of_records(tx, dataset, [claim.next_seq or 0]).values() if claim.relation == "corrects" else ()
    return [claim, *claims.repeats_of(tx, dataset, claim), *(one for one in later if one.key == claim.next)]


def _by_record(tx: Transaction, dataset: DatasetRow, found: Iterable[Claim]) -> list[tuple[Stored, list[Claim]]]:
    grouped = defaultdict(list)
    for claim in found:
        grouped[claim.seq].append(claim)
    return [(stored, grouped[stored.seq]) for stored in records.with_seqs(tx, dataset, UNRESTRICTED, grouped)]


def _end(tx: Transaction, dataset: DatasetRow, ended: list[Claim], by: str | None) -> None:
    """Rule that the claims `ended` no longer hold, nor their repeats, nor any that they had replaced."""
    found = {claim.key: claim for claim in ended}
    for claim in (waiting := list(found.values())):
        for relation in ("replaces", "repeats"):
            waiting += [
                one for one in claims.pointing_at(tx, dataset, claim, relation) if found.setdefault(one.key, one) is one
            ]
    for stored, own in _by_record(tx, dataset, found.values()):
        _rule(tx, stored, *(ClaimEdit(claim.start, claim.stop, claim.topic, "ended", by) for claim in own))


def _as_stated(claim: Claim, *, pinned: bool) -> ClaimEdit:
    return ClaimEdit(claim.start, claim.stop, claim.topic, "pinned" if pinned else "stated")


def _rule(tx: Transaction, stored: Stored, *edits: ClaimEdit) -> None:
    """Add `edits` to a record, in place of earlier ones on the same words, and apply them to its claims."""
    spans = [Span(edit.start, edit.stop, edit.topic) for edit in edits]
    others = [old for old in claims.edits_of(stored) if not any(span.overlaps(old.start, old.stop) for span in spans)]
    claims.save_edits(tx, stored.dataset, stored.record.id, [*others, *edits])
    for edit in edits:
        claims.apply_edit(tx, stored, edit)


def _give_to_author(tx: Transaction, dataset: DatasetRow, id: str, old: Stored) -> Stored:
    """Make the new record `id` belong to the author of `old`, whose profile it is, if the dataset's owner wrote it."""
    if (new := records.with_id(tx, dataset, Selection(None, "/"), id)) is None:
        raise access.no_record(id)
    links.update_record(tx, new, author=old.record.author, private_to=old.private_to)
    return records.reload(tx, new)


def _details(stored: Stored) -> dict[str, Any]:
    record = stored.record
    kept = {name: getattr(record, name) for name in Details.model_fields if name not in record.inferred}
    return kept | {"scope": None, "private": None}  # A new version inherits these.


def _without(text: str, cut: list[Claim]) -> str:
    for claim in sorted(cut, reverse=True):
        text = text[: claim.start] + ELLIPSIS + text[claim.stop :]
    return text
