"""Ends, restores, renews and schedules the versions of a record.

A key has one value, held by the record in the key's slot. Two sorts of record can coexist with that holder: another
person's copy of the value, and an agent's different value, which disputes it. They have no slot, and they end when the
key gets a new value.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from reverie._protocol.base import Caller
from reverie._protocol.write import Renew, Restore
from reverie._runtime import Runtime
from reverie._store import access, claims, links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._types.records import Record
from reverie._write import derived
from reverie._write.authority import defers, precedence
from reverie._write.drafts import is_repeat, same_text, slot_of
from reverie.errors import Conflict, InvalidInput

_SCHEDULED = Selection(None, "/", status="scheduled", today=True)
#: A date that is less than this far ahead may be a mistake: a local time that was read as UTC, or a fast clock.
_MAX_CLOCK_SKEW = timedelta(days=1)


def end(tx: Transaction, visible: Selection, old: Stored, at: datetime) -> None:
    """Supersede `old` as of `at`, and shorten any earlier version that lasts past `at`.

    Raise `PermissionDenied` if such a version is outside `visible`, the records that the caller can see.
    """
    _mark_superseded(tx, old, at)
    if at < old.record.at:
        # Someone else's private version is skipped, since a refusal would reveal it.
        earlier = earlier_versions(tx, old, replace(visible, scope="/"))
        overlapping = [version for version in earlier if _end_time(version.record, at) != version.record.until]
        access.require_reach(tx, old.dataset, visible, [version.seq for version in overlapping])
        shorten(tx, overlapping, at)


def _mark_superseded(tx: Transaction, old: Stored, at: datetime) -> None:
    until = _end_time(old.record, at)
    links.update_record(tx, old, superseded=True, until=until, slot=None)
    if until == old.record.at:  # It never held, so it outdates nothing.
        claims.reset(tx, [old])
    else:
        claims.release(tx, old)
    if any(link.relation == "derives" for link in links.touching(tx, old.dataset, [old.seq])):
        derived.end_with(tx, old, at)


def _end_time(record: Record, at: datetime) -> datetime:
    """Return when `record` ends if its successor starts at `at`. That is never before its own start."""
    return max(record.at, min(at, record.until or at))


def as_superseded(record: Record, at: datetime) -> Record:
    return replace(record, status="superseded", until=_end_time(record, at))


def was_ever_valid(record: Record) -> bool:
    """Return whether `record` was valid for any length of time, rather than ended as soon as it began."""
    return record.until is None or record.until > record.at


def shorten(tx: Transaction, past: Sequence[Stored], at: datetime) -> None:
    """Make each of the `past` versions end no later than `at`."""
    for version in past:
        if (until := _end_time(version.record, at)) != version.record.until:
            links.update_record(tx, version, until=until)


def free_slot(tx: Transaction, visible: Selection, holder: Stored, at: datetime) -> None:
    """Make way for a record that starts at `at`: supersede `holder`, or just release its unique hash if it expired."""
    record = holder.record
    if record.status == "expired" and (record.key is None or (record.until and record.until <= at)):
        links.update_record(tx, holder, slot=None)
    else:
        end(tx, visible, holder, at)


def require_last(tx: Transaction, stored: Stored) -> None:
    """Raise `Conflict` if `stored` has a later version, even one that began only after `stored` had expired."""
    record, until = stored.record, stored.record.until
    if until and record.status == "superseded" and record.at <= tx.time < until:
        raise Conflict(
            f"the record {record.id!r} already has a successor that starts on {until.isoformat()}; "
            "remember the new value for the time till then, or restore() this one to drop the successor"
        )
    if record.status == "superseded" or links.adjacent_versions(tx, stored, "later"):
        raise Conflict(f"the record {record.id!r} is already superseded; find its current version with history()")


def earlier_versions(tx: Transaction, stored: Stored, selection: Selection = UNRESTRICTED) -> list[Stored]:
    seqs = links.follow_versions(tx, stored.dataset, [stored.seq], "earlier")
    return records.with_seqs(tx, stored.dataset, selection, seqs)


def restore(runtime: Runtime, caller: Caller, request: Restore) -> Record:
    """Make an ended record current again, and supersede the versions that followed it."""
    with runtime.store.write() as tx:
        stored = records.reload(tx, access.lock_record(tx, caller, request.id, "write"))
        dataset, record = stored.dataset, stored.record
        if dataset.is_expired(tx.now):
            raise access.no_record(request.id)
        if record.status == "current":
            return record
        if record.derived:
            return _restore_derived(tx, stored)
        undone = records.with_seqs(tx, dataset, UNRESTRICTED, links.follow_versions(tx, dataset, [stored.seq], "later"))
        slot = slot_of(record, stored.private_to)
        if slot and (holder := records.in_slot(tx, dataset, slot)) and holder.seq != stored.seq:
            if holder.record.derived:
                links.update_record(tx, holder, slot=None)
            else:
                undone.append(holder)
        if record.key:
            undone += records.others_with_key(tx, dataset, record, stored.private_to)
        undone = list({version.seq: version for version in undone}.values())
        access.require_reach(tx, dataset, Selection.of(caller), [version.seq for version in undone])
        links.unlink_successors(tx, stored)
        for version in undone:
            _mark_superseded(tx, version, record.at)
        links.add_links(tx, dataset, stored.seq, "replaces", [version.seq for version in undone])
        expires = record.expires if record.expires and record.expires > tx.time else None
        links.update_record(tx, stored, superseded=False, until=expires, expires=expires, slot=slot)
        derived.revive_with(tx, stored, expires)
        claims.reset(tx, [stored])
        return records.reload(tx, stored).record


def _restore_derived(tx: Transaction, stored: Stored) -> Record:
    """Make the extracted fact `stored` current again, without ending the fact that superseded it."""
    if not stored.record.is_extracted:
        raise InvalidInput("this record is derived from others and cannot be restored; improve() makes it afresh")
    if not any(source.record.status == "current" for source in derived.roots(tx, stored)):
        raise Conflict("this fact was read from a text that is no longer current; restore that text instead")
    links.unlink_successors(tx, stored)
    derived.revive(tx, stored, stored.record.expires)
    return records.reload(tx, stored).record


def renew(runtime: Runtime, caller: Caller, request: Renew) -> Record:
    """Postpone a current record's expiry, without making a new version."""
    with runtime.store.write() as tx:
        stored = access.lock_record(tx, caller, request.id, "write")
        record = stored.record
        if record.status != "current":
            raise Conflict(f"the record {record.id!r} is {record.status}; only a current one can be renewed")
        expires = tx.time + request.expires if isinstance(request.expires, timedelta) else request.expires
        if record.expires and record.until == record.expires < expires:
            links.update_record(tx, stored, expires=expires, until=expires)
        return records.reload(tx, stored).record


def is_planned(tx: Transaction, stored: Stored) -> bool:
    """Return whether `stored` is deliberately dated in the future, so that an undated note must not replace it."""
    ahead = stored.record.at - tx.time
    return ahead > _MAX_CLOCK_SKEW or (
        ahead > timedelta(0) and bool(records.with_seqs(tx, stored.dataset, _SCHEDULED, [stored.seq]))
    )


def mark_scheduled(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Mark as scheduled each record in `seqs` that starts in the future and follows a version that is valid today.

    A scheduled version waits for its date, so that recall does not return it in place of today's.
    """
    for stored in records.with_seqs(tx, dataset, UNRESTRICTED, seqs) if seqs else ():
        if stored.record.at > tx.time:
            earlier = links.follow_versions(tx, dataset, [stored.seq], "earlier", links.HISTORY)
            spans = ((old.record.at, old.record.until) for old in records.with_seqs(tx, dataset, UNRESTRICTED, earlier))
            if any(start <= tx.time and (end is None or end > tx.time) for start, end in spans):
                links.update_record(tx, stored, scheduled=True)


def complete_if_repeat(new: Record, holder: Record) -> Record:
    """Fill in the details that `new` omits from `holder`, its key's current record, if `new` otherwise repeats it.

    If it does not, return `new` unchanged. Stored as a new version, such a repeat would hide the omitted details.
    """
    if holder.status != "current" or not same_text(new.text, holder.text) or is_repeat(new, holder):
        return new
    completed = _fill_details(new, holder)
    return completed if is_repeat(completed, holder) else new


def _fill_details(new: Record, holder: Record) -> Record:
    """Return `new` with any missing categories, metadata, title and thread taken from `holder`."""
    if "categories" in new.inferred and "categories" not in holder.inferred:
        new = replace(new, categories=holder.categories, inferred=[one for one in new.inferred if one != "categories"])
    left_out = {name: getattr(holder, name) for name in ("metadata", "title", "thread") if not getattr(new, name)}
    return replace(new, **left_out)


def coexists_with(new: Record, holder: Record) -> bool:
    """Return whether `new` is stored beside `holder`, the current record with the same key, instead of replacing it."""
    is_another_person = (new.author, new.speaker) != (holder.author, holder.speaker)
    if holder.status != "current" or not (is_another_person or defers(new, holder)) or is_repeat(new, holder):
        return False
    as_same_person = replace(new, author=holder.author, speaker=holder.speaker)
    return defers(new, holder) or is_repeat(_fill_details(as_same_person, holder), holder)


def end_coexisting(tx: Transaction, visible: Selection, new: Record, coexisting: list[Stored]) -> list[Stored]:
    """Supersede and return the records in `coexisting`, a key's secondary values, that its new value `new` replaces."""
    replaced = [old for old in coexisting if not coexists_with(new, old.record)]
    for old in replaced:
        end(tx, visible, old, new.at)
    return replaced


def rank_under_key(
    tx: Transaction, dataset: DatasetRow, record: Record, private_to: str | None, slot: bytes
) -> list[Stored]:
    """Return the records that have the key of `record` and are not superseded, the most trusted first.

    The first becomes the key's main value, by taking over `slot`, the key's unique hash.
    """
    in_slot = records.in_slot(tx, dataset, slot)
    found = [*filter(None, [in_slot]), *records.others_with_key(tx, dataset, record, private_to)]
    found.sort(key=lambda one: (one.record.status == "current", precedence(one)[:2]), reverse=True)  # Not by date.
    if found and found[0] is not in_slot:
        if in_slot:
            links.update_record(tx, in_slot, slot=None)
        links.update_record(tx, found[0], slot=slot)
    return found
