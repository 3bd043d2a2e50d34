"""Inserts a note that arrives late, after newer versions, at the right date in a record's history."""

from dataclasses import replace
from datetime import datetime
from uuid import uuid4

from reverie._store import links, records
from reverie._store.backend import Transaction
from reverie._store.insert import Appender
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._types.records import Record, Saved
from reverie._write import repeats, versions
from reverie._write.authority import may_supersede
from reverie._write.consolidate import Findings, next_stated, supersede, was_valid
from reverie._write.drafts import Draft, is_repeat, same_text, slot_of


def predates(new: Record, holder: Stored) -> bool:
    """Return whether `new` is dated before `holder`, the stored record with the same key or text.

    A different value for a key also counts as earlier if `holder` was repeated after that value's date.
    """
    if new.key is None:
        return holder.record.status == "current" and new.at < holder.record.at
    differs = not same_text(holder.record.text, new.text)
    return new.at < holder.record.at or (differs and _was_repeated_after(holder, new.at))


def insert_version(appender: Appender, visible: Selection, draft: Draft, holder: Stored) -> Saved:
    """Insert a backdated `draft` into the history of the record `holder`, or merge it into an identical version."""
    tx, dataset, new = appender.tx, appender.dataset, draft.record
    nearby = _versions_around(tx, visible, holder, new.at) if new.at < holder.record.at else [holder]
    before = sorted((old for old in nearby if old.record.at <= new.at), key=lambda old: old.record.at)
    valid_then = [old for old in before if old.record.until is None or old.record.until > new.at]
    in_slot = [old for old in valid_then if _slot(old) == _slot(holder)]
    for old in in_slot:
        if is_repeat(old.record, new):
            return repeats.merge(tx, old, new)
    last = in_slot[-1] if in_slot else None
    if last and _was_repeated_after(last, new.at) and (resumed := links.first_repeat_after(tx, last, new.at)):
        # `last` was stated again after the draft's date, so it held both before and after the draft.
        first = _split(appender, last, new.at, resumed)
        earlier = links.adjacent_versions(tx, last, "earlier")
        links.unlink(tx, last, earlier)
        links.add_links(tx, dataset, first.seq, "replaces", earlier)
        before, after = [first], records.reload(tx, last)
    else:
        after = min((old for old in [holder, *nearby] if old.record.at > new.at), key=lambda old: old.record.at)
        if new.key:  # Without a key, nothing says that the note and an earlier version cannot both have held.
            versions.shorten(tx, valid_then, new.at)

    leaves_no_gap = (new.until is None or new.until >= after.record.at) and (new.key or not valid_then)
    if leaves_no_gap and _slot(after) == _slot(holder) and is_repeat(after.record, new):
        return repeats.merge(tx, after, new, backdate=True)
    ended = versions.as_superseded(new, after.record.at)
    seq = appender.add(ended, draft.indexed, slot=None, private_to=holder.private_to)
    previous = [old.seq for old in before[-1:]]
    links.unlink(tx, after, previous)
    links.add_links(tx, dataset, after.seq, "replaces", [seq])
    links.add_links(tx, dataset, seq, "replaces", previous)
    if new.at <= tx.time < after.record.at and valid_then:  # It is today's value, and the holder is still to come.
        return Saved(new.id, "replaced", [records.reload(tx, old).record for old in valid_then])
    return Saved(new.id, "added")


def insert_outdated_fact(appender: Appender, late: Stored, found: Findings) -> None:
    """Store the backdated fact `late` as superseded by the facts that outdate it, as if it had been written first."""
    tx, new = appender.tx, late.record
    appender.flush()
    after = [old for old in found.history if old.record.at > new.at]
    successor = min([*found.outdated_by, *after], key=lambda old: old.record.at)
    supersede(tx, successor, late)
    if successor.record.at < new.at and not successor.record.derived and may_supersede(new, successor.record):
        # The successor was stated both before and after the late fact, so it held twice.
        first = _split(appender, successor, new.at, next_stated(tx, successor, new.at))
        links.add_links(tx, late.dataset, late.seq, "supersedes", [first.seq])
    before = [old for old in found.history if was_valid(old, new.at) and may_supersede(new, old.record)]
    for old in *before, *found.updates:
        supersede(tx, late, old)


def _slot(stored: Stored) -> bytes | None:
    return slot_of(stored.record, stored.private_to)


def _was_repeated_after(stored: Stored, at: datetime) -> bool:
    """Return whether the last repeat of `stored` came after `at`, and while `stored` was still valid."""
    affirmed, until = stored.affirmed, stored.record.until
    return affirmed is not None and at < affirmed and (until is None or affirmed < until)


def _versions_around(tx: Transaction, visible: Selection, holder: Stored, at: datetime) -> list[Stored]:
    """Return versions of `holder` that were once valid, including those just before and just after the time `at`."""
    if holder.record.key:
        seqs = [*links.nearest_version(tx, holder, at, "earlier"), *links.nearest_version(tx, holder, at, "later")]
        nearest = records.with_seqs(tx, holder.dataset, UNRESTRICTED, seqs)
        following = max(nearest, key=lambda old: old.record.at)
        others = set(links.adjacent_versions(tx, following, "earlier")) - set(seqs)
        preceding = records.with_seqs(tx, holder.dataset, visible, others) if others else []
        # Only a history that came from another key or scope has to be read whole.
        if all(_slot(old) == _slot(holder) for old in preceding):
            return nearest
    return [old for old in versions.earlier_versions(tx, holder, visible) if versions.was_ever_valid(old.record)]


def _split(appender: Appender, stored: Stored, at: datetime, resumed: datetime) -> Stored:
    """Split the period of `stored` in two: add a copy that ends at `at`, and restart the original at `resumed`.

    Return the copy. The original keeps the id, so that a current record stays current.
    """
    first = appender.copy(stored, versions.as_superseded(replace(stored.record, id=str(uuid4())), at))
    links.update_record(appender.tx, stored, at=resumed, affirmed=repeats.last_affirmed(resumed, [stored.affirmed]))
    return first
