"""Several current records under one key.

A key has one value, but others can stand beside the record in its slot: another person's copy of that value, and an
agent's different value, which disputes it. They have no slot, and they end when the key gets a new value.
"""

from dataclasses import replace

from reverie._store import links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import Stored
from reverie._store.selection import Selection
from reverie._types.records import Record
from reverie._write import versions
from reverie._write.authority import defers, precedence
from reverie._write.slots import is_repeat, same_text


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
        versions.end(tx, reach, old, new.at)
    return ended


def holders(tx: Transaction, dataset: DatasetRow, record: Record, private_to: str | None, slot: bytes) -> list[Stored]:
    """Return the records under a record's key that nothing has superseded, the strongest first and in the slot."""
    in_slot = records.in_slot(tx, dataset, slot)
    beside = records.beside_key(tx, dataset, record, private_to)
    found = [*filter(None, [in_slot]), *beside]
    found.sort(key=lambda one: (one.record.status == "current", precedence(one)[:2]), reverse=True)
    if found and found[0] is not in_slot:
        if in_slot:
            links.change(tx, in_slot, slot=None)
        links.change(tx, found[0], slot=slot)
    return found
