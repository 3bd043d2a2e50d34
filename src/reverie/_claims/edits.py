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
from reverie._store.selection import Search, Selection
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
    kept = {"scope": old.written_scope, "private": old.private, "metadata": old.metadata, "expires": old.expires}
    kept |= {"speaker": old.speaker if is_by_a_person(old) else None, "verified": old.verified}
    note = Note.of(
        text=request.text, kind="message", dataset=None if caller.confined else f"{old.owner}/{old.dataset}", **kept
    )

    def rule(tx: Transaction, dataset: DatasetRow, saved: list[Saved]) -> None:
        same = _same_as(tx, caller, dataset, _find(tx, caller, request.id, "write")[1], only_current=True)
        _end_replaced(tx, dataset, same, saved[0].id)
        for stored, own in _by_record(tx, dataset, same):
            _rule(tx, stored, *(ClaimEdit(one.start, one.stop, one.topic, "ended", saved[0].id) for one in own))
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
        same = _same_as(tx, caller, source.dataset, claim, only_current=False)
        said = _by_record(tx, source.dataset, same)
    if request.dry_run:
        return len(said)
    rests = [(old, own, _without(old.record.text, own)) for old, own in said if old.record.status == "current"]
    kept = [(old, own, rest) for old, own, rest in rests if any(map(str.isalnum, rest)) and not request.sources]
    edits: dict[int, list[ClaimEdit]] = {}

    def prepare(tx: Transaction, dataset: DatasetRow) -> None:
        _find(tx, caller, request.id, "delete")
        _end_replaced(tx, dataset, same, None)
        edits.update({old.seq: _edits_of_rest(tx, records.reload(tx, old), own) for old, own, _ in kept})

    def erase(tx: Transaction, dataset: DatasetRow, saved: Sequence[Saved]) -> None:
        for (old, _, rest), new in zip(kept, saved, strict=True):
            if _give_to_author(tx, dataset, new.id, old).record.text == rest:  # Redaction would have moved the words.
                claims.save_edits(tx, dataset, new.id, edits[old.seq])
        forget.erase_with_history(tx, caller, dataset, {old.seq for old, _ in said})

    if kept:
        notes = [Note.of(**_details(old), text=rest, replaces=old.record.id) for old, _, rest in kept]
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
    claim = claims.of_records(tx, source.dataset, [source.seq]).get((source.seq, start))
    if claim is None or source.dataset.is_session:
        raise NotFound(f"there is no entry {id!r}; profile() has the current ones")
    if source.record.author != caller.user and not access.controls(caller, source.dataset.owner):
        raise PermissionDenied("only its author or the dataset's owner can change an entry of a profile")
    return source, claim


def _same_as(tx: Transaction, caller: Caller, dataset: DatasetRow, claim: Claim, *, only_current: bool) -> list[Claim]:
    """Return the claims that make one entry with `claim`: those with its words, their repeats and their corrections."""
    alike = claims.with_same_words(Search(tx, dataset, Selection.of(caller)), claim)
    return claims.with_repeats(tx, dataset, [claim, *(one for one in alike if one.until is None or not only_current)])


def _by_record(tx: Transaction, dataset: DatasetRow, found: Iterable[Claim]) -> list[tuple[Stored, list[Claim]]]:
    grouped = defaultdict(list)
    for claim in found:
        grouped[claim.seq].append(claim)
    return [(stored, grouped[stored.seq]) for stored in records.with_seqs(tx, dataset, UNRESTRICTED, grouped)]


def _end_replaced(tx: Transaction, dataset: DatasetRow, entry: list[Claim], by: str | None) -> None:
    """Keep ended the claims that `entry` replaced, since correcting or forgetting it does not make them true again."""
    own = {claim.key for claim in entry}
    for replaced in [old for claim in entry for old in claims.pointing_at(tx, dataset, claim, "replaces")]:
        for stored, ended in _by_record(tx, dataset, claims.with_repeats(tx, dataset, [replaced])):
            edits = (
                ClaimEdit(one.start, one.stop, one.topic, "ended", by, replaced.until)
                for one in ended
                if one.key not in own
            )
            _rule(tx, stored, *edits)


def _edits_of_rest(tx: Transaction, stored: Stored, cut: list[Claim]) -> list[ClaimEdit]:
    """Return edits that keep the other claims of `stored` once `cut` are gone, as a model might not find them again."""
    others = claims.of_records(tx, stored.dataset, [stored.seq]).values()
    edits = {one.start: _as_stated(one, pinned=False) for one in others if not one.is_correction}
    edits |= {edit.start: edit for edit in claims.edits_of(stored)}
    moved = []
    for edit in (edit for edit in edits.values() if all(edit.start != one.start for one in cut)):
        shift = sum(one.stop - one.start - len(ELLIPSIS) for one in cut if one.start < edit.start)
        moved.append(replace(edit, start=edit.start - shift, stop=edit.stop - shift))
    return moved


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
