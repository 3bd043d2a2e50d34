"""Giving a stored document its file's new path. Its records keep their ids, dates and links."""

from dataclasses import replace
from pathlib import PurePosixPath

from reverie._store import ingest, links, records, relations
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.schema import POSITIONS, label_id, to_json
from reverie._store.selection import Search

#: Records are read in groups of this many, which bounds the memory that a large file takes.
_GROUP = 2_000


def move(search: Search, old: str, new: str) -> int:
    """Move every version of the file `old` to the source `new`, and return how many records that is."""
    tx, dataset = search.tx, search.dataset
    seqs = ingest.numbers(search, ingest.document_id(old, old))
    for start in range(0, len(seqs), _GROUP):
        group = set(seqs[start : start + _GROUP])
        moved = records.with_seqs(tx, dataset, UNRESTRICTED, group)
        ingest.change_each(search, {stored.seq: _columns(stored, old, new) for stored in moved})
        for stored in records.with_seqs(tx, dataset, UNRESTRICTED, relations.derived_from(tx, dataset, group)):
            if stored.record.derived and old in stored.record.sources:
                links.change(tx, stored, sources=_renamed(stored.record.sources, old, new))
    return len(seqs)


def _renamed(sources: list[str], old: str, new: str) -> list[str]:
    return list(dict.fromkeys(new if source == old else source for source in sources))


def _title(source: str) -> str:
    path = PurePosixPath(source)
    return " ".join((path.with_suffix("") if path.suffix.lower() == ".gz" else path).stem.split())


def _columns(stored: Stored, old: str, new: str) -> dict[str, object]:
    record = stored.record
    place = {key: value for key in POSITIONS if isinstance(value := record.metadata.get(key), int)}
    headings = record.metadata.get("headings")
    has_own_title = record.title != _title(old) or (isinstance(headings, list) and headings[:1] == [record.title])
    if not has_own_title:
        record = replace(record, title=_title(new))
    thread = new + (record.thread or old).removeprefix(old)
    return {
        "sources": to_json(_renamed(record.sources, old, new)),
        "thread": thread,
        "thread_id": label_id(thread),
        "document_id": ingest.document_id(new, thread),
        "text_id": ingest.text_id(record.title, record.speaker, record.text),
        "place": to_json(place if has_own_title else place | {"title": record.title}),
    }
