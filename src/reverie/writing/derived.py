"""What becomes of derived records when their sources end, come back or are erased.

A fact lives while any of its sources does. Anything else mixes its sources, so it goes with the first of them.
"""

from collections.abc import Collection
from datetime import datetime

from reverie.records import AUTHORITY, CONSOLIDATED
from reverie.store import erasure, relations, rows, versions
from reverie.store.backend import DatasetRow, Transaction
from reverie.store.rows import UNRESTRICTED, Stored
from reverie.store.selection import Selection
from reverie.writing.slots import slot_of

_CURRENT = Selection(None, "/", status="current")


def _left_without(tx: Transaction, dataset: DatasetRow, gone: Collection[int], living: Selection) -> list[Stored]:
    """The derived records that cannot do without these."""
    sources = relations.derived_from(tx, dataset, gone)
    if not sources:
        return []
    others = {seq for own in sources.values() for seq in own} - set(gone)
    alive = {stored.seq for stored in rows.with_seqs(tx, dataset, living, others)}
    return [
        stored
        for stored in rows.with_seqs(tx, dataset, living, sources)
        if stored.record.derived and not (stored.record.kind in CONSOLIDATED and sources[stored.seq] & alive)
    ]


def erased_with(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> set[int]:
    """All that must go with these records, however indirectly it was derived."""
    gone = set(seqs)
    while more := {stored.seq for stored in _left_without(tx, dataset, gone, UNRESTRICTED)} - gone:
        gone |= more
    return gone - set(seqs)


def erase(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Erase records with what was derived from them. A fact that has another source keeps nothing of these."""
    gone = {*seqs, *erased_with(tx, dataset, seqs)}
    left = {seq: own - gone for seq, own in relations.derived_from(tx, dataset, gone).items() if seq not in gone}
    for fact in rows.with_seqs(tx, dataset, UNRESTRICTED, left):
        if fact.record.derived:
            _rebase(tx, fact, rows.with_seqs(tx, dataset, UNRESTRICTED, left[fact.seq]))
    erasure.erase(tx, dataset, gone)


def _rebase(tx: Transaction, fact: Stored, sources: list[Stored]) -> None:
    """Make a fact what it would have been had it been read from these alone."""
    texts = [source.record for source in sorted(sources, key=lambda source: source.seq)]
    first = texts[0]
    columns: dict[str, object] = {
        "sources": list(dict.fromkeys(name for text in texts for name in text.sources)),
        "origin": max((text.origin for text in texts), key=AUTHORITY.__getitem__),
        "verified": any(text.verified for text in texts),
        "topics": first.categories,
        "author": first.author,
    }
    if first.home == fact.record.home:
        columns |= {"scope": first.scope, "given_scope": first.given_scope}
    if fact.record.status == "current":
        ends = [text.until for text in texts if text.until]
        until = max(fact.record.at, *ends) if len(ends) == len(texts) else None
        if all(text.status == "superseded" for text in texts):
            columns |= {"superseded": True, "until": until, "slot": None}
        else:
            columns |= {"until": until, "expires": until}
    versions.change(tx, fact, **columns)


def roots(tx: Transaction, stored: Stored) -> list[Stored]:
    """The records that callers wrote and that this one comes from."""
    found: dict[int, Stored] = {}
    frontier = {stored.seq}
    while frontier:
        seqs = {seq for own in relations.sources_of(tx, stored.dataset, frontier).values() for seq in own}
        sources = rows.with_seqs(tx, stored.dataset, UNRESTRICTED, seqs - found.keys())
        found |= {source.seq: source for source in sources}
        frontier = {source.seq for source in sources if source.record.derived}
    return [source for source in found.values() if not source.record.derived]


def parts(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> dict[int, list[Stored]]:
    """The facts of those of these texts that have any, whatever their status, oldest first."""
    sources = relations.derived_from(tx, dataset, seqs)
    found: dict[int, list[Stored]] = {}
    for fact in sorted(rows.with_seqs(tx, dataset, UNRESTRICTED, sources) if sources else [], key=lambda one: one.seq):
        for seq in sources[fact.seq].intersection(seqs) if fact.record.kind in CONSOLIDATED else ():
            found.setdefault(seq, []).append(fact)
    return found


def end_with(tx: Transaction, source: Stored, at: datetime) -> None:
    """Supersede what was derived from a record that has just been superseded, and what quotes a text that says it."""
    links = [link for link in relations.touching(tx, source.dataset, [source.seq]) if link.relation == "derives"]
    if not links:
        return
    texts = {link.target for link in links if link.source == source.seq and source.record.kind in CONSOLIDATED}
    quoting = [one for one in _left_without(tx, source.dataset, texts, _CURRENT) if not one.record.is_extracted]
    for stored in [*quoting, *_left_without(tx, source.dataset, [source.seq], _CURRENT)]:
        versions.change(tx, stored, superseded=True, until=max(stored.record.at, at), slot=None)
        end_with(tx, stored, at)


def revive(tx: Transaction, fact: Stored, expires: datetime | None) -> None:
    """Make an extracted fact current again. It never takes the place of a record that says the same."""
    slot = slot_of(fact.record, fact.private_to)
    holder = rows.in_slot(tx, fact.dataset, slot) if slot else None
    is_free = holder is None or holder.seq == fact.seq
    versions.change(tx, fact, superseded=False, until=expires, expires=expires, slot=slot if is_free else None)


def revive_with(tx: Transaction, source: Stored, expires: datetime | None) -> None:
    """Bring back the facts that ended with a text, and not those that something else had superseded."""
    for fact in parts(tx, source.dataset, [source.seq]).get(source.seq, []):
        record = fact.record
        ended_with_it = record.status != "current" and record.until == max(record.at, source.record.until or record.at)
        successors = versions.follow(tx, fact.dataset, [fact.seq], "later", versions.HISTORY)
        if record.derived and ended_with_it and not successors:
            revive(tx, fact, expires)
