"""How one version ends when another begins."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from reverie._protocol.base import Caller
from reverie._protocol.write import Restore
from reverie._runtime import Runtime
from reverie._store import access, links, records
from reverie._store.backend import Transaction
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._types.records import Record
from reverie._write import derived
from reverie._write.slots import slot_of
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
            links.change(tx, version, until=until)


def end(tx: Transaction, reach: Selection, old: Stored, at: datetime) -> None:
    """Supersede a record by one that starts at `at`."""
    links.change(tx, old, superseded=True, until=_cut(old.record, at), slot=None)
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
        links.change(tx, holder, slot=None)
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
                links.change(tx, holder, slot=None)
            else:
                undone.append(holder)
        if record.key:
            undone += records.beside_key(tx, dataset, record, stored.private_to)
        undone = list({version.seq: version for version in undone}.values())
        access.require_reach(tx, dataset, Selection.of(caller), [version.seq for version in undone])
        links.unlink_successors(tx, stored)
        for version in undone:
            links.change(tx, version, superseded=True, until=_cut(version.record, record.at), slot=None)
            derived.end_with(tx, version, record.at)
        links.link(tx, dataset, stored.seq, "replaces", [version.seq for version in undone])
        expires = record.expires if record.expires and record.expires > tx.time else None
        links.change(tx, stored, superseded=False, until=expires, expires=expires, slot=slot)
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
