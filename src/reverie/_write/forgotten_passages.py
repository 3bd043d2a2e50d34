"""Keeping a passage that was forgotten by its id out of later ingests of its document.

Its mark hashes its text with the id of one of the document's oldest records. So the mark follows a rename, and it
matches nothing, and confirms no guess at the text, once the whole document has been forgotten.
"""

from collections.abc import Collection, Mapping

from reverie._protocol.write import Note
from reverie._store import ingest, records, removals
from reverie._store.selection import Search
from reverie._types.records import Record

#: An ingest looks only at the oldest. The others take over if that one is erased too.
_ANCHORS = 8


def _mark(anchor: str, entry: Record | Note, turn: int | None) -> int:
    """A message's turn is part of it, since a conversation may well say the same again."""
    return removals.of_passage(anchor, entry.text, turn if entry.kind == "message" else None)


def add(search: Search, seqs: Collection[int]) -> None:
    """Mark those of these records that belong to a document, before they are erased."""
    for stored in records.with_seqs(search.tx, search.dataset, search.selection, seqs):
        if (document := ingest.document_of(stored.record)) is not None:
            anchors = ingest.oldest_ids(search, document, _ANCHORS + len(seqs), beside=stored)
            removals.add(search.tx, (_mark(anchor, stored.record, stored.turn) for anchor in anchors))


def among(search: Search, document: int, notes: Mapping[tuple[str, int], Note]) -> set[tuple[str, int]]:
    """Return the thread and the turn of each of these passages that was forgotten."""
    anchors = ingest.oldest_ids(search, document, 1) if notes else []
    marks = {at: _mark(anchor, note, at[1]) for anchor in anchors for at, note in notes.items()}
    found = removals.among(search.tx, marks.values())
    return {at for at, mark in marks.items() if mark in found}
