"""What becomes of derived records when their sources end, come back or are erased.

A fact lives while any of its sources does. Anything else mixes its sources, so it goes with the first of them.
That includes a statement about the graph, whose sources are its evidence.
"""

from collections.abc import Collection
from datetime import datetime

from reverie._protocol.graph_edits import STATED
from reverie._store import datasets, records, schema
from reverie._store import erase as erase_store
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.copies import notes_of_records
from reverie._store.links import HISTORY, change_records, derived_from, follow, sources_of, touching
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._types.records import AUTHORITY, CONSOLIDATED, Record
from reverie._write.drafts import slot_of

_CURRENT = Selection(None, "/", status="current")


def is_part(record: Record) -> bool:
    """Whether a record that was read from a text is one of its facts, and not what it says about the graph."""
    return record.kind in CONSOLIDATED and not is_graph_statement(record)


def is_graph_statement(record: Record) -> bool:
    return record.key is not None and STATED in record.metadata


def _left_without(tx: Transaction, dataset: DatasetRow, gone: Collection[int], living: Selection) -> list[Stored]:
    """The derived records that cannot do without these."""
    sources = derived_from(tx, dataset, gone)
    if not sources:
        return []
    others = {seq for own in sources.values() for seq in own} - set(gone)
    alive = {stored.seq for stored in records.with_seqs(tx, dataset, living, others)}
    return [
        stored
        for stored in records.with_seqs(tx, dataset, living, sources)
        if is_graph_statement(stored.record)
        or (stored.record.derived and not (is_part(stored.record) and sources[stored.seq] & alive))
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
    rebase_without(tx, dataset, gone)
    copies = notes_of_records(tx, dataset, gone)
    erase_store.erase_traces(tx, dataset, gone)
    erase_store.erase(tx, dataset, gone)
    if own := copies.pop(dataset.id, set()) - gone:
        erase(tx, dataset, own)
    erase_in_each(tx, copies)


def erase_in_each(tx: Transaction, seqs: dict[int, set[int]]) -> None:
    """Lock each of these datasets in turn, and erase its records."""
    found = datasets.matching(tx, schema.datasets.c.id.in_(seqs)) if seqs else []
    for dataset in datasets.in_lock_order(found):
        if locked := tx.lock(dataset):
            erase(tx, locked, seqs[locked.id])


def rebase_without(tx: Transaction, dataset: DatasetRow, gone: set[int]) -> None:
    """Take what these records contributed out of the facts that have another source."""
    left = {seq: own - gone for seq, own in derived_from(tx, dataset, gone).items() if seq not in gone}
    for fact in records.with_seqs(tx, dataset, UNRESTRICTED, left):
        if fact.record.derived and left[fact.seq]:
            _rebase(tx, fact, records.with_seqs(tx, dataset, UNRESTRICTED, left[fact.seq]))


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
    change_records(tx, fact, **columns)


def roots(tx: Transaction, stored: Stored) -> list[Stored]:
    """The records that callers wrote and that this one comes from."""
    found: dict[int, Stored] = {}
    frontier = {stored.seq}
    while frontier:
        seqs = {seq for own in sources_of(tx, stored.dataset, frontier).values() for seq in own}
        sources = records.with_seqs(tx, stored.dataset, UNRESTRICTED, seqs - found.keys())
        found |= {source.seq: source for source in sources}
        frontier = {source.seq for source in sources if source.record.derived}
    return [source for source in found.values() if not source.record.derived]


def originals(tx: Transaction, id: str, derived_in: int | None) -> list[str]:
    """Return the records that a copy goes with. A summary is often made anew, so for one those are its sources."""
    for dataset in datasets.matching(tx, schema.datasets.c.id == derived_in) if derived_in else ():
        stored = records.with_id(tx, dataset, UNRESTRICTED, id)
        if stored and not stored.record.is_extracted and (found := roots(tx, stored)):
            return [root.record.id for root in found]
    return [id]


def parts(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> dict[int, list[Stored]]:
    """The facts of those of these texts that have any, whatever their status, oldest first."""
    sources = derived_from(tx, dataset, seqs)
    found: dict[int, list[Stored]] = {}
    for fact in sorted(
        records.with_seqs(tx, dataset, UNRESTRICTED, sources) if sources else [], key=lambda one: one.seq
    ):
        for seq in sources[fact.seq].intersection(seqs) if is_part(fact.record) else ():
            found.setdefault(seq, []).append(fact)
    return found


def _quotes(sibling: Record, fact: Record) -> bool:
    """Relations that a model read from one fact of a text have that fact's words."""
    return sibling.derived and (sibling.text == fact.text if is_graph_statement(sibling) else not sibling.is_extracted)


def _statements_on(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> list[Stored]:
    resting = records.with_seqs(tx, dataset, UNRESTRICTED, derived_from(tx, dataset, seqs))
    return [stored for stored in resting if is_graph_statement(stored.record)]


def end_with(tx: Transaction, source: Stored, at: datetime) -> None:
    """Supersede what was derived from a record that has just been superseded, and what quotes a text that says it."""
    links = [link for link in touching(tx, source.dataset, [source.seq]) if link.relation == "derives"]
    if not links:
        return
    texts = {link.target for link in links if link.source == source.seq and is_part(source.record)}
    quoting = [one for one in _left_without(tx, source.dataset, texts, _CURRENT) if _quotes(one.record, source.record)]
    for stored in [*quoting, *_left_without(tx, source.dataset, [source.seq], _CURRENT)]:
        change_records(tx, stored, superseded=True, until=max(stored.record.at, at), slot=None)
        end_with(tx, stored, at)


def _is_borne_out(tx: Transaction, statement: Stored) -> bool:
    evidence = sources_of(tx, statement.dataset, [statement.seq])[statement.seq]
    return len(records.with_seqs(tx, statement.dataset, _CURRENT, evidence)) == len(evidence)


def revive(tx: Transaction, fact: Stored, expires: datetime | None) -> None:
    """Make an extracted fact current again. It never takes the place of a record that says the same."""
    slot = slot_of(fact.record, fact.private_to)
    holder = records.in_slot(tx, fact.dataset, slot) if slot else None
    is_free = holder is None or holder.seq == fact.seq
    change_records(tx, fact, superseded=False, until=expires, expires=expires, slot=slot if is_free else None)
    if is_part(fact.record):
        for stored in _statements_on(tx, fact.dataset, sources_of(tx, fact.dataset, [fact.seq])[fact.seq]):
            if _quotes(stored.record, fact.record) and _is_borne_out(tx, stored):
                revive(tx, stored, expires)


def revive_with(tx: Transaction, source: Stored, expires: datetime | None) -> None:
    """Bring back the facts that ended with a text, and not those that something else had superseded."""
    statements = [one for one in _statements_on(tx, source.dataset, [source.seq]) if _is_borne_out(tx, one)]
    for fact in [*statements, *parts(tx, source.dataset, [source.seq]).get(source.seq, [])]:
        record = fact.record
        ended_with_it = record.status != "current" and record.until == max(record.at, source.record.until or record.at)
        successors = follow(tx, fact.dataset, [fact.seq], "later", HISTORY)
        if (record.derived or is_graph_statement(record)) and ended_with_it and not successors:
            revive(tx, fact, expires)
