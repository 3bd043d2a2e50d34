"""How one version ends when another begins.

Filing a note that arrived late where its date puts it in a history.

Putting off a record's expiry, which is no new version of it.

Versions that are dated ahead. Each waits for its date, so that it does not answer in place of today's.

Several current records under one key.

A key has one value, but others can stand beside the record in its slot: another person's copy of that value, and an
agent's different value, which disputes it. They have no slot, and they end when the key gets a new value.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from uuid import uuid4

from reverie._protocol.base import Caller
from reverie._protocol.write import Renew, Restore
from reverie._runtime import Runtime
from reverie._store import access, links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.insert import Appender, Indexed
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._types.records import Record, Saved
from reverie._write import derived
from reverie._write.authority import defers, precedence
from reverie._write.drafts import is_repeat, same_text, slot_of
from reverie._write.repeats import last_affirmed, repeat
from reverie.errors import Conflict, InvalidInput


def _cut(record: Record, at: datetime) -> datetime:
    """A record's end if its successor starts at `at`. It equals the start for a version that never held."""
    return max(record.at, min(at, record.until or at))


def ever_held(record: Record) -> bool:
    return record.until is None or record.until > record.at


def ended(record: Record, at: datetime) -> Record:
    """A record as it is once superseded by one that starts at `at`."""
    return replace(record, status="superseded", until=_cut(record, at))


def require_last(tx: Transaction, stored: Stored) -> None:
    """A version that ran out before its successor began is only expired, but its history has moved on all the same."""
    if (until := stored.record.until) and stored.record.status == "superseded" and stored.record.at <= tx.time < until:
        raise Conflict(
            f"the record {stored.record.id!r} already has a successor that starts on {until.isoformat()}; "
            "remember the new value for the time till then, or restore() this one to drop the successor"
        )
    if stored.record.status == "superseded" or links.adjacent(tx, stored, "later"):
        raise Conflict(
            f"the record {stored.record.id!r} is already superseded; find its current version with history()"
        )


def earlier_versions(tx: Transaction, stored: Stored, selection: Selection = UNRESTRICTED) -> list[Stored]:
    return records.with_seqs(tx, stored.dataset, selection, links.follow(tx, stored.dataset, [stored.seq], "earlier"))


def shorten(tx: Transaction, ended: Sequence[Stored], at: datetime) -> None:
    for version in ended:
        if (until := _cut(version.record, at)) != version.record.until:
            links.change_records(tx, version, until=until)


def end(tx: Transaction, reach: Selection, old: Stored, at: datetime) -> None:
    """Supersede a record by one that starts at `at`."""
    links.change_records(tx, old, superseded=True, until=_cut(old.record, at), slot=None)
    derived.end_with(tx, old, at)
    if at < old.record.at:
        # Someone else's private version is passed over, since a refusal would give it away.
        earlier = earlier_versions(tx, old, replace(reach, scope="/"))
        overlapping = [version for version in earlier if _cut(version.record, at) != version.record.until]
        access.require_reach(tx, old.dataset, reach, [version.seq for version in overlapping])
        shorten(tx, overlapping, at)


def vacate(tx: Transaction, reach: Selection, holder: Stored, at: datetime) -> None:
    """Free a slot for a record that starts at `at`. A holder that had already run out stays expired."""
    record = holder.record
    if record.status == "expired" and (record.key is None or (record.until and record.until <= at)):
        links.change_records(tx, holder, slot=None)
    else:
        end(tx, reach, holder, at)


def restore(runtime: Runtime, caller: Caller, request: Restore) -> Record:
    with runtime.store.write() as tx:
        stored = records.reload(tx, access.locate_and_lock(tx, caller, request.id, "write"))
        dataset, record = stored.dataset, stored.record
        if dataset.lapsed(tx.now):
            raise access.no_record(request.id)
        if record.status == "current":
            return record
        if record.derived:
            return _restore_derived(tx, stored)
        undone = records.with_seqs(tx, dataset, UNRESTRICTED, links.follow(tx, dataset, [stored.seq], "later"))
        slot = slot_of(record, stored.private_to)
        if slot and (holder := records.in_slot(tx, dataset, slot)) and holder.seq != stored.seq:
            if holder.record.derived:
                links.change_records(tx, holder, slot=None)
            else:
                undone.append(holder)
        if record.key:
            undone += records.beside_key(tx, dataset, record, stored.private_to)
        undone = list({version.seq: version for version in undone}.values())
        access.require_reach(tx, dataset, Selection.of(caller), [version.seq for version in undone])
        links.unlink_successors(tx, stored)
        for version in undone:
            links.change_records(tx, version, superseded=True, until=_cut(version.record, record.at), slot=None)
            derived.end_with(tx, version, record.at)
        links.link(tx, dataset, stored.seq, "replaces", [version.seq for version in undone])
        expires = record.expires if record.expires and record.expires > tx.time else None
        links.change_records(tx, stored, superseded=False, until=expires, expires=expires, slot=slot)
        derived.revive_with(tx, stored, expires)
        return records.reload(tx, stored).record


def _restore_derived(tx: Transaction, stored: Stored) -> Record:
    """A part of a text holds again. What superseded it stays, since that is no version of the text."""
    if not stored.record.is_extracted:
        raise InvalidInput("this record is derived from others and cannot be restored; improve() makes it afresh")
    if not any(source.record.status == "current" for source in derived.roots(tx, stored)):
        raise Conflict("this fact was read from a text that is no longer current; restore that text instead")
    links.unlink_successors(tx, stored)
    derived.revive(tx, stored, stored.record.expires)
    return records.reload(tx, stored).record


def is_late(new: Record, holder: Stored) -> bool:
    """Whether the record that holds a note's slot was said after the note's date."""
    if new.key is None:
        return holder.record.status == "current" and new.at < holder.record.at
    differs = not same_text(holder.record.text, new.text)
    return new.at < holder.record.at or (differs and _affirmed_after(holder, new.at) is not None)


def file(appender: Appender, reach: Selection, new: Record, indexed: Indexed, holder: Stored) -> Saved:
    """Put a late note between the versions before and after it, or fold it into one of them that says the same."""
    tx, dataset = appender.tx, appender.dataset
    line = _neighbours(tx, reach, holder, new.at) if new.at < holder.record.at else [holder]
    before = sorted((old for old in line if old.record.at <= new.at), key=lambda old: old.record.at)
    holding = [old for old in before if old.record.until is None or old.record.until > new.at]
    own = [old for old in holding if _slot(old) == _slot(holder)]
    for old in own:
        if is_repeat(old.record, new):
            return repeat(tx, old, new)
    if own and _affirmed_after(own[-1], new.at) and (resumed := links.first_repeat_after(tx, own[-1], new.at)):
        first, after = _split(appender, own[-1], new.at, resumed)
        before = [first]
    else:
        after = min((old for old in [holder, *line] if old.record.at > new.at), key=lambda old: old.record.at)
        if new.key:  # Without a key, nothing says that the note and an earlier version cannot both have held.
            shorten(tx, holding, new.at)

    unbroken = (new.until is None or new.until >= after.record.at) and (new.key or not holding)
    if unbroken and _slot(after) == _slot(holder) and is_repeat(after.record, new):
        return repeat(tx, after, new, backdate=True)
    seq = appender.add(ended(new, after.record.at), indexed, slot=None, private_to=holder.private_to)
    previous = [old.seq for old in before[-1:]]
    links.unlink(tx, after, previous)
    links.link(tx, dataset, after.seq, "replaces", [seq])
    links.link(tx, dataset, seq, "replaces", previous)
    if new.at <= tx.time < after.record.at and holding:  # It is today's value, and the holder is still to come.
        return Saved(new.id, "replaced", [records.reload(tx, old).record for old in holding])
    return Saved(new.id, "added")


def _slot(stored: Stored) -> bytes | None:
    return slot_of(stored.record, stored.private_to)


def _affirmed_after(stored: Stored, at: datetime) -> datetime | None:
    """When a version was last said again, if that was after `at` and while it held."""
    affirmed, until = stored.affirmed, stored.record.until
    return affirmed if affirmed and at < affirmed and (until is None or affirmed < until) else None


def _neighbours(tx: Transaction, reach: Selection, holder: Stored, at: datetime) -> list[Stored]:
    """Versions in reach that ever held, among which are the last to start by `at` and the first after it."""
    if holder.record.key:
        seqs = [*links.nearest(tx, holder, at, "earlier"), *links.nearest(tx, holder, at, "later")]
        near = records.with_seqs(tx, holder.dataset, UNRESTRICTED, seqs)
        following = max(near, key=lambda old: old.record.at)
        others = set(links.adjacent(tx, following, "earlier")) - set(seqs)
        # Only a history that came from another key or scope has to be read whole.
        if not others or all(
            _slot(old) == _slot(holder) for old in records.with_seqs(tx, holder.dataset, reach, others)
        ):
            return near
    return [old for old in earlier_versions(tx, holder, reach) if ever_held(old.record)]


def _split(appender: Appender, host: Stored, at: datetime, resumed: datetime) -> tuple[Stored, Stored]:
    """Part a version that another interrupts at `at`. The later part keeps the id, so a current record stays so."""
    tx = appender.tx
    first = appender.copy(host, ended(replace(host.record, id=str(uuid4())), at))
    earlier = links.adjacent(tx, host, "earlier")
    links.unlink(tx, host, earlier)
    links.link(tx, host.dataset, first.seq, "replaces", earlier)
    links.change_records(tx, host, at=resumed, affirmed=last_affirmed(resumed, [host.affirmed]))
    return first, records.reload(tx, host)


def renew(runtime: Runtime, caller: Caller, request: Renew) -> Record:
    with runtime.store.write() as tx:
        stored = access.locate_and_lock(tx, caller, request.id, "write")
        record = stored.record
        if record.status != "current":
            raise Conflict(f"the record {record.id!r} is {record.status}; only a current one can be renewed")
        expires = tx.time + request.expires if isinstance(request.expires, timedelta) else request.expires
        if record.expires and record.until == record.expires < expires:
            links.change_records(tx, stored, expires=expires, until=expires)
        return records.reload(tx, stored).record


_WAITING = Selection(None, "/", status="scheduled", today=True)
#: A time that is ahead by less may be a local time that was read as UTC, or come from a fast clock.
_SKEW = timedelta(days=1)


def is_still_to_come(tx: Transaction, stored: Stored) -> bool:
    """Return whether a record is a plan for later, which a note with no date of its own must leave in place."""
    ahead = stored.record.at - tx.time
    return ahead > _SKEW or (
        ahead > timedelta(0) and bool(records.with_seqs(tx, stored.dataset, _WAITING, [stored.seq]))
    )


def hold_back(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Mark as scheduled those of these records that start later and follow a version that has already begun."""
    for stored in records.with_seqs(tx, dataset, UNRESTRICTED, seqs) if seqs else ():
        if stored.record.at > tx.time:
            earlier = links.follow(tx, dataset, [stored.seq], "earlier", links.HISTORY)
            spans = ((old.record.at, old.record.until) for old in records.with_seqs(tx, dataset, UNRESTRICTED, earlier))
            if any(start <= tx.time and (end is None or end > tx.time) for start, end in spans):
                links.change_records(tx, stored, scheduled=True)


def _filled_in(new: Record, holder: Record) -> Record:
    """Return a record with the holder's details in place of those that it leaves out."""
    if "categories" in new.inferred and "categories" not in holder.inferred:
        new = replace(new, categories=holder.categories, inferred=[one for one in new.inferred if one != "categories"])
    left_out = {name: getattr(holder, name) for name in ("metadata", "title", "thread") if not getattr(new, name)}
    return replace(new, **left_out)


def as_repeat(new: Record, holder: Record) -> Record:
    """Return a keyed record as a repeat of the holder if it only says less. As a version, it would hide the rest."""
    if holder.status != "current" or not same_text(new.text, holder.text) or is_repeat(new, holder):
        return new
    filled = _filled_in(new, holder)
    return filled if is_repeat(filled, holder) else new


def stands_beside(new: Record, holder: Record) -> bool:
    """Return whether a keyed record leaves the key's holder current, where it would otherwise be its next version."""
    is_another_voice = (new.author, new.speaker) != (holder.author, holder.speaker)
    if holder.status != "current" or not (is_another_voice or defers(new, holder)) or is_repeat(new, holder):
        return False
    in_its_voice = replace(new, author=holder.author, speaker=holder.speaker)
    return defers(new, holder) or is_repeat(_filled_in(in_its_voice, holder), holder)


def end_beside(tx: Transaction, reach: Selection, new: Record, beside: list[Stored]) -> list[Stored]:
    """End those of the records beside a key's holder that a new value replaces, and return them."""
    ended = [old for old in beside if not stands_beside(new, old.record)]
    for old in ended:
        end(tx, reach, old, new.at)
    return ended


def holders(tx: Transaction, dataset: DatasetRow, record: Record, private_to: str | None, slot: bytes) -> list[Stored]:
    """Return the records under a record's key that nothing has superseded, the strongest first and in the slot."""
    in_slot = records.in_slot(tx, dataset, slot)
    beside = records.beside_key(tx, dataset, record, private_to)
    found = [*filter(None, [in_slot]), *beside]
    found.sort(key=lambda one: (one.record.status == "current", precedence(one)[:2]), reverse=True)
    if found and found[0] is not in_slot:
        if in_slot:
            links.change_records(tx, in_slot, slot=None)
        links.change_records(tx, found[0], slot=slot)
    return found
