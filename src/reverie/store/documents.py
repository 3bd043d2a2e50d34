"""Finding the records of an ingested document. There is no ledger: the records themselves say what was stored."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Select, and_, bindparam, func, not_, or_, select

from reverie.records import Record
from reverie.store import rows
from reverie.store.backend import Test
from reverie.store.rows import Stored
from reverie.store.schema import label_id, records, to_json
from reverie.store.selection import IN_DATASET, STATUS, Search

_PAGE = 10_000

_c = records.c
_LIVE = not_(_c.superseded)
# SQLite takes an index only for a query that needs no other column, so each search starts with one that does not.
_indexed = records.alias("indexed").c
_NUMBERS = select(_indexed.seq).where(_indexed.dataset_id == bindparam("dataset"))
_OF_DOCUMENT = _NUMBERS.where(_indexed.document_id == bindparam("document"))
_AT_TURNS = _NUMBERS.where(
    _indexed.thread_id == bindparam("thread"), _indexed.turn.between(bindparam("first"), bindparam("last"))
)


class Tally(NamedTuple):
    """Of a document's records that are not superseded. Any that comes or goes changes `checksum`."""

    checksum: int
    current: int
    first: int | None
    stamp: int | None


def document_id(source: str, thread: str) -> int:
    """A file's threads are named after it, and are one document. Any other thread is a document by itself."""
    return label_id(source if f"{thread}#".startswith(f"{source}#") else to_json([source, thread]))


def document_of(record: Record) -> int | None:
    if record.kind in ("passage", "message") and record.source and record.thread:
        return document_id(record.source, record.thread)
    return None


def text_id(title: str | None, speaker: str | None, text: str) -> int:
    """A hash of all that a record's vectors depend on."""
    return label_id(f"{title or ''}\0{speaker or ''}\0{text}")


def _among(search: Search, numbers: Select[Any], *columns: Any) -> Select[Any]:
    return select(*columns).where(IN_DATASET, _c.seq.in_(numbers), search.selection.test(search.tx.dialect))


def tally(search: Search, document: int) -> Tally:
    columns = func.sum(_c.seq), func.count().filter(STATUS["current"]), func.min(_c.seq), func.max(_c.stamp)
    query = _among(search, _OF_DOCUMENT, *columns).where(_LIVE)
    [(checksum, *rest)] = search.tx.rows(query, dataset=search.dataset.id, document=document)
    return Tally(int(checksum or 0), *rest)


def stamp(search: Search, document: int, seq: int, value: int) -> None:
    """Put the stamp on one of a document's records, and on no other."""
    stamped = _among(search, _OF_DOCUMENT, _c.seq).where(_c.stamp.is_not(None))
    change = records.update().where(IN_DATASET, _c.seq == bindparam("number"))
    for old in search.tx.column(stamped, dataset=search.dataset.id, document=document):
        search.tx.run(change, dataset=search.dataset.id, number=old, stamp=None)
    search.tx.run(change, dataset=search.dataset.id, number=seq, stamp=value)


def at_turns(search: Search, document: int, thread: str, first: int, last: int) -> list[Stored]:
    """The records from one turn to another that are not superseded."""
    tx, dataset = search.tx, search.dataset
    if not (seqs := tx.column(_AT_TURNS, dataset=dataset.id, thread=label_id(thread), first=first, last=last)):
        return []
    live = select(_c.seq).where(IN_DATASET, tx.dialect.one_of(_c.seq, "seqs"), _LIVE)
    found = rows.with_seqs(tx, dataset, search.selection, tx.column(live, dataset=dataset.id, seqs=seqs))
    return [stored for stored in found if document_of(stored.record) == document]


def turns(search: Search, document: int) -> dict[int, int]:
    """The `text_id` at each turn of a document of one thread."""
    query = _among(search, _OF_DOCUMENT, _c.turn, _c.text_id).where(_LIVE)
    return dict(search.tx.rows(query, dataset=search.dataset.id, document=document))


def last_turns(search: Search, document: int, skip: int) -> list[tuple[str, int]]:
    query = _among(search, _OF_DOCUMENT, _c.thread, func.max(_c.turn)).where(_LIVE).group_by(_c.thread)
    page = query.order_by(_c.thread).offset(skip).limit(_PAGE)
    return [tuple(row) for row in search.tx.rows(page, dataset=search.dataset.id, document=document)]


def embedded(search: Search, document: int, texts: Collection[int]) -> dict[int, int]:
    """For each of these texts that the document has ever held with vectors, one record that did."""
    tx, found = search.tx, dict[int, int]()
    numbers = _OF_DOCUMENT.where(tx.dialect.one_of(_indexed.text_id, "texts"))
    query = _among(search, numbers, _c.text_id, _c.seq).where(_c.embedded)
    # A text that fills a file must not be read once for every copy of it, so the search is cut short and narrowed.
    limited = _among(search, numbers.limit(4 * len(texts)), _c.text_id, _c.seq).where(_c.embedded)
    for statement in limited, query:
        while (wanted := [text for text in texts if text not in found]) and (
            more := tx.rows(statement, dataset=search.dataset.id, document=document, texts=wanted)
        ):
            found.update(more)
    return found


def earlier_copies(search: Search, seqs: Collection[int]) -> set[int]:
    """The superseded records that held these passages before they moved."""
    tx, dataset = search.tx, search.dataset.id
    query = select(_c.document_id, _c.text_id).where(IN_DATASET, tx.dialect.one_of(_c.seq, "seqs"))
    texts: dict[int, set[int]] = {}
    for document, text in tx.rows(query.where(_c.document_id.is_not(None)), dataset=dataset, seqs=list(seqs)):
        texts.setdefault(document, set()).add(text)
    numbers = _OF_DOCUMENT.where(tx.dialect.one_of(_indexed.text_id, "texts"))
    copies = _among(search, numbers, _c.seq).where(_c.superseded)
    return {seq for id, own in texts.items() for seq in tx.column(copies, dataset=dataset, document=id, texts=[*own])}


def _in_folder(folder: str) -> Test:
    prefix = folder.rstrip("/") + "/"
    return and_(_c.document_id.is_not(None), func.substr(_c.thread, 1, len(prefix)) == prefix)


def sources_in(search: Search, folder: str, skip: int) -> list[str]:
    query = select(_c.sources).where(IN_DATASET, _in_folder(folder), _LIVE, search.selection.test(search.tx.dialect))
    page = query.distinct().order_by(_c.sources).offset(skip).limit(_PAGE)
    return [json.loads(sources)[0] for sources in search.tx.column(page, dataset=search.dataset.id)]


def at_path(search: Search, path: str, *, or_below: bool) -> set[int]:
    """Every version of a file's passages, or of those of all the files in a folder."""
    own = _c.document_id == label_id(path)
    wanted = or_(own, _in_folder(path)) if or_below else own
    query = select(_c.seq).where(IN_DATASET, wanted, search.selection.test(search.tx.dialect))
    return set(search.tx.column(query, dataset=search.dataset.id))
