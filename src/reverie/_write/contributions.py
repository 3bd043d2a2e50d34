"""Erasing what one contributor wrote, out of histories that others wrote in too."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from reverie._store import links, records, relations
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import UNRESTRICTED, Stored
from reverie._write import derived
from reverie._write.slots import same_text, slot_of


def erase(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Erase exactly these records, and close the gaps that they leave in histories.

    A version that only pinned or otherwise restated someone else's gives its time back to that one. A version that said
    something else revives nothing.
    """
    gone = set(seqs)
    later: dict[int, list[int]] = defaultdict(list)
    for link in relations.touching(tx, dataset, gone):
        if link.relation == "replaces":
            later[link.target].append(link.source)
    heirs = {}
    bridges = set()
    for survivor in records.with_seqs(tx, dataset, UNRESTRICTED, later.keys() - gone):
        following = list(_erased_after(survivor.seq, later, gone))
        bridges |= {
            (successor, survivor.seq) for seq in following for successor in later.get(seq, ()) if successor not in gone
        }
        versions_after = {one.seq: one for one in records.with_seqs(tx, dataset, UNRESTRICTED, following)}
        for seq in following:
            if not same_text(versions_after[seq].record.text, survivor.record.text):
                break
            heirs[survivor.seq] = survivor, versions_after[seq]
    derived.erase(tx, dataset, gone)
    for source, target in bridges - _linked(tx, dataset, {target for _, target in bridges}):
        links.link(tx, dataset, source, "replaces", [target])
    for survivor, last in heirs.values():
        _take_over(tx, survivor, last)


def _erased_after(seq: int, later: dict[int, list[int]], gone: set[int]) -> Iterator[int]:
    """Yield the unbroken line of erased versions that follows a record, in order."""
    seen = set[int]()
    while following := [one for one in later.get(seq, ()) if one in gone and one not in seen]:
        seen.add(seq := following[0])
        yield seq


def _linked(tx: Transaction, dataset: DatasetRow, seqs: set[int]) -> set[tuple[int, int]]:
    return {(link.source, link.target) for link in relations.touching(tx, dataset, seqs) if link.relation == "replaces"}


def _take_over(tx: Transaction, survivor: Stored, erased: Stored) -> None:
    """Let a record hold for as long as its erased restatement did."""
    record = survivor.record
    if record.derived:
        return
    if erased.record.status == "superseded":
        if ends := [end for end in (erased.record.until, record.expires) if end]:
            links.change(tx, survivor, until=max(record.at, min(ends)))
        return
    slot = slot_of(record, survivor.private_to)
    if slot is None or records.in_slot(tx, survivor.dataset, slot) is None:
        links.change(tx, survivor, superseded=False, until=record.expires, slot=slot)
        derived.revive_with(tx, survivor, record.expires)
