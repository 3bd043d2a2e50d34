"""Filing a note that arrived late where its date puts it in a history."""

from dataclasses import replace
from datetime import datetime
from uuid import uuid4

from reverie._store import links, records, repeat_days
from reverie._store.backend import Transaction
from reverie._store.insert import Appender, Indexed
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._types.records import Record, Saved
from reverie._write import versions
from reverie._write.repeats import last_affirmed, repeat
from reverie._write.slots import is_repeat, same_text, slot_of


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
    if own and _affirmed_after(own[-1], new.at) and (resumed := repeat_days.first_after(tx, own[-1], new.at)):
        first, after = _split(appender, own[-1], new.at, resumed)
        before = [first]
    else:
        after = min((old for old in [holder, *line] if old.record.at > new.at), key=lambda old: old.record.at)
        if new.key:  # Without a key, nothing says that the note and an earlier version cannot both have held.
            versions.shorten(tx, holding, new.at)

    unbroken = (new.until is None or new.until >= after.record.at) and (new.key or not holding)
    if unbroken and _slot(after) == _slot(holder) and is_repeat(after.record, new):
        return repeat(tx, after, new, backdate=True)
    seq = appender.add(versions.ended(new, after.record.at), indexed, slot=None, private_to=holder.private_to)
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
    return [old for old in versions.earlier_versions(tx, holder, reach) if versions.ever_held(old.record)]


def _split(appender: Appender, host: Stored, at: datetime, resumed: datetime) -> tuple[Stored, Stored]:
    """Part a version that another interrupts at `at`. The later part keeps the id, so a current record stays so."""
    tx = appender.tx
    first = appender.copy(host, versions.ended(replace(host.record, id=str(uuid4())), at))
    earlier = links.adjacent(tx, host, "earlier")
    links.unlink(tx, host, earlier)
    links.link(tx, host.dataset, first.seq, "replaces", earlier)
    links.change(tx, host, at=resumed, affirmed=last_affirmed(resumed, [host.affirmed]))
    return first, records.reload(tx, host)
