"""Keeps derived records in step with their sources, when those end, are restored or are erased.

An extracted fact lasts while any of its sources does. Any other derived record mixes its sources, so it goes when
the first of them does. That includes a graph statement, whose sources are its evidence.
"""

from collections.abc import Collection
from datetime import datetime

from reverie._protocol.graph_edits import STATED
from reverie._store import copies, datasets, links, records, schema
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.erase import erase_records, erase_traces
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._types.records import AUTHORITY, CONSOLIDATED, Record
from reverie._write.drafts import slot_of

CURRENT = Selection(None, "/", status="current")


def is_plain_fact(record: Record) -> bool:
    """Return whether `record` is a fact, decision or lesson, as opposed to a graph statement or another kind."""
    return record.kind in CONSOLIDATED and not is_graph_statement(record)


def is_graph_statement(record: Record) -> bool:
    return record.key is not None and STATED in record.metadata


def _dependants(tx: Transaction, dataset: DatasetRow, gone: Collection[int], selection: Selection) -> list[Stored]:
    """Return the derived records in `selection` that must be removed if their sources `gone` are removed."""
    sources = links.derived_from(tx, dataset, gone)
    if not sources:
        return []
    others = {seq for own in sources.values() for seq in own} - set(gone)
    alive = {stored.seq for stored in records.with_seqs(tx, dataset, selection, others)}
    return [
        stored
        for stored in records.with_seqs(tx, dataset, selection, sources)
        if is_graph_statement(stored.record)
        or (stored.record.derived and not (is_plain_fact(stored.record) and sources[stored.seq] & alive))
    ]


def erased_with(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> set[int]:
    """Return the other records that must be erased with `seqs`, because they derive from them, however indirectly."""
    gone = set(seqs)
    while more := {stored.seq for stored in _dependants(tx, dataset, gone, UNRESTRICTED)} - gone:
        gone |= more
    return gone - set(seqs)


def erase(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Erase the records `seqs`, with everything derived or copied from them. A fact with another source stays."""
    gone = {*seqs, *erased_with(tx, dataset, seqs)}
    rebase_without(tx, dataset, gone)
    copied = copies.notes_of_records(tx, dataset, gone)
    erase_traces(tx, dataset, gone)
    erase_records(tx, dataset, gone)
    if own := copied.pop(dataset.id, set()) - gone:
        erase(tx, dataset, own)
    erase_in_each(tx, copied)


def erase_in_each(tx: Transaction, seqs: dict[int, set[int]]) -> None:
    """Lock each dataset whose id is a key of `seqs`, and erase the records listed for it."""
    found = datasets.matching(tx, schema.datasets.c.id.in_(seqs)) if seqs else []
    for dataset in datasets.lock_each(tx, found):
        erase(tx, dataset, seqs[dataset.id])


def rebase_without(tx: Transaction, dataset: DatasetRow, gone: set[int]) -> None:
    """Recompute the derived facts that outlive the source records `gone`, from their remaining sources alone."""
    left = {seq: own - gone for seq, own in links.derived_from(tx, dataset, gone).items() if seq not in gone}
    for fact in records.with_seqs(tx, dataset, UNRESTRICTED, left):
        if fact.record.derived and left[fact.seq]:
            _rebase(tx, fact, records.with_seqs(tx, dataset, UNRESTRICTED, left[fact.seq]))


def _rebase(tx: Transaction, fact: Stored, sources: list[Stored]) -> None:
    """Set the fields of `fact` as if it had been extracted from `sources` alone."""
    texts = [source.record for source in sorted(sources, key=lambda source: source.seq)]
    first = texts[0]
    columns: dict[str, object] = {
        "sources": list(dict.fromkeys(name for text in texts for name in text.sources)),
        "origin": max((text.origin for text in texts), key=AUTHORITY.__getitem__),
        "verified": any(text.verified for text in texts),
        "topics": first.categories,  # The column for inferred categories.
        "author": first.author,
    }
    if first.written_scope == fact.record.written_scope:
        columns |= {"scope": first.scope, "given_scope": first.given_scope}
    if fact.record.status == "current":
        ends = [text.until for text in texts if text.until]
        until = max(fact.record.at, *ends) if len(ends) == len(texts) else None
        if all(text.status == "superseded" for text in texts):
            columns |= {"superseded": True, "until": until, "slot": None}
        else:
            columns |= {"until": until, "expires": until}
    links.update_record(tx, fact, **columns)


def source_seqs(tx: Transaction, stored: Stored) -> set[int]:
    return links.sources_of(tx, stored.dataset, [stored.seq])[stored.seq]


def roots(tx: Transaction, stored: Stored) -> list[Stored]:
    """Return the original, caller-written records that `stored` is derived from, directly or indirectly."""
    found: dict[int, Stored] = {}
    frontier = {stored.seq}
    while frontier:
        seqs = {seq for own in links.sources_of(tx, stored.dataset, frontier).values() for seq in own}
        sources = records.with_seqs(tx, stored.dataset, UNRESTRICTED, seqs - found.keys())
        found |= {source.seq: source for source in sources}
        frontier = {source.seq for source in sources if source.record.derived}
    return [source for source in found.values() if not source.record.derived]


def originals(tx: Transaction, id: str, derived_in: int | None) -> list[str]:
    """Return the ids of the records whose erasure must also erase any copy of the record `id`.

    That is usually just `id`. A summary or similar record is often rewritten, so its sources are returned instead.
    `derived_in` is the id of the record's dataset if the record is derived, and otherwise None.
    """
    for dataset in datasets.matching(tx, schema.datasets.c.id == derived_in) if derived_in else ():
        stored = records.with_id(tx, dataset, UNRESTRICTED, id)
        if stored and not stored.record.is_extracted and (found := roots(tx, stored)):
            return [root.record.id for root in found]
    return [id]


def facts_by_text(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> dict[int, list[Stored]]:
    """Map each record number in `seqs` to the facts extracted from that record, if any, oldest first."""
    sources = links.derived_from(tx, dataset, seqs)
    found: dict[int, list[Stored]] = {}
    facts = records.with_seqs(tx, dataset, UNRESTRICTED, sources) if sources else []
    for fact in sorted(facts, key=lambda one: one.seq):
        for seq in sources[fact.seq].intersection(seqs) if is_plain_fact(fact.record) else ():
            found.setdefault(seq, []).append(fact)
    return found


def siblings(tx: Transaction, stored: Stored) -> set[int]:
    """Return the numbers of the records that are derived from the same texts as `stored`."""
    return set(links.derived_from(tx, stored.dataset, source_seqs(tx, stored))) if stored.record.derived else set()


def _quotes(sibling: Record, fact: Record) -> bool:
    """Return whether `sibling`, which is derived from the same text as `fact`, may repeat the words of `fact`."""
    return sibling.derived and (sibling.text == fact.text if is_graph_statement(sibling) else not sibling.is_extracted)


def _graph_statements_from(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> list[Stored]:
    found = records.with_seqs(tx, dataset, UNRESTRICTED, links.derived_from(tx, dataset, seqs))
    return [stored for stored in found if is_graph_statement(stored.record)]


def end_with(tx: Transaction, source: Stored, at: datetime) -> None:
    """Supersede, as of `at`, the records that derive from or quote `source`. Call this after superseding `source`."""
    texts = source_seqs(tx, source) if is_plain_fact(source.record) else set()
    quoting = [one for one in _dependants(tx, source.dataset, texts, CURRENT) if _quotes(one.record, source.record)]
    for stored in [*quoting, *_dependants(tx, source.dataset, [source.seq], CURRENT)]:
        links.update_record(tx, stored, superseded=True, until=max(stored.record.at, at), slot=None)
        end_with(tx, stored, at)


def _has_current_evidence(tx: Transaction, statement: Stored) -> bool:
    evidence = source_seqs(tx, statement)
    return len(records.with_seqs(tx, statement.dataset, CURRENT, evidence)) == len(evidence)


def revive(tx: Transaction, fact: Stored, expires: datetime | None) -> None:
    """Make `fact` and the graph statements that quote it current again, without displacing any current record."""
    slot = slot_of(fact.record, fact.private_to)
    holder = records.in_slot(tx, fact.dataset, slot) if slot else None
    is_free = holder is None or holder.seq == fact.seq
    links.update_record(tx, fact, superseded=False, until=expires, expires=expires, slot=slot if is_free else None)
    if is_plain_fact(fact.record):
        for stored in _graph_statements_from(tx, fact.dataset, source_seqs(tx, fact)):
            if _quotes(stored.record, fact.record) and _has_current_evidence(tx, stored):
                revive(tx, stored, expires)


def revive_with(tx: Transaction, source: Stored, expires: datetime | None) -> None:
    """Make current again the facts that ended only because `source`, the text that they came from, ended."""
    statements = _graph_statements_from(tx, source.dataset, [source.seq])
    supported = [one for one in statements if _has_current_evidence(tx, one)]
    for fact in [*supported, *facts_by_text(tx, source.dataset, [source.seq]).get(source.seq, [])]:
        record = fact.record
        ended_with_it = record.status != "current" and record.until == max(record.at, source.record.until or record.at)
        successors = links.follow_versions(tx, fact.dataset, [fact.seq], "later", links.HISTORY)
        if (record.derived or is_graph_statement(record)) and ended_with_it and not successors:
            revive(tx, fact, expires)
