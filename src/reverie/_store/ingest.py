"""Queries on the records of an ingested document. Documents have no table, so everything is read from their records.

`document` is always a hash from `document_id`, and `texts` are hashes from `text_id`. "Live" means not superseded.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Select, and_, bindparam, exists, func, not_, or_, select

from reverie._protocol.base import up_to
from reverie._protocol.ingest import BATCH, KnownFile
from reverie._store import datasets
from reverie._store.backend import Clause, batched, label_id
from reverie._store.records import Stored, with_seqs
from reverie._store.schema import IN_DATASET, links, records
from reverie._store.selection import STATUS, Search
from reverie._types.records import Record
from reverie._types.validation import json_text

_PAGE = 10_000

_c = records.c
_LIVE = not_(_c.superseded)
# SQLite uses the partial indexes only in a query that they cover, so each search starts with one of these subqueries.
_indexed = records.alias("indexed").c
_NUMBERS = select(_indexed.seq).where(_indexed.dataset_id == bindparam("dataset"))
_OF_DOCUMENT = _NUMBERS.where(_indexed.document_id == bindparam("document"))
_ANY_OF_DOCUMENT = _OF_DOCUMENT.limit(1)
_PRIVATE = _NUMBERS.where(_indexed.private_to.is_not(None))
_AT_TURNS = _NUMBERS.where(
    _indexed.thread_id == bindparam("thread"), _indexed.turn.between(bindparam("first"), bindparam("last"))
)
_REPLACES = links.c.dataset_id == _c.dataset_id, links.c.relation == "replaces"
_IS_CORRECTION = exists().where(*_REPLACES, links.c.source == _c.seq)
_WAS_CORRECTED = exists().where(*_REPLACES, links.c.target == _c.seq)
_OTHER_EDITION = or_(_c.edition.is_(None), _c.edition.is_distinct_from(bindparam("edition")))


class DocumentSummary(NamedTuple):
    """The state of a document's records that are not superseded. Adding or removing any changes `checksum`."""

    checksum: int
    current: int
    #: The `records.stamp` that they all have, provided that none has expired.
    stamp: int | None
    #: The `records.edition` that they all have, provided that the ingest finished. Corrections are ignored.
    edition: int | None
    disk: str | None


class Group(NamedTuple):
    """A document's records that share a scope, privacy, author and correction flag. `last` is the newest's number."""

    scope: str
    private_to: str | None
    author: str
    is_correction: bool
    last: int


def document_id(source: str, thread: str) -> int:
    """Return the id of a thread's document. All threads named `source` or `source#...` belong to one document."""
    return label_id(source if f"{thread}#".startswith(f"{source}#") else json_text([source, thread]))


def document_of(record: Record) -> int | None:
    """Return the id of the document that a record belongs to, or None if it is not part of one."""
    if record.kind in ("passage", "message") and record.source and record.thread:
        return document_id(record.source, record.thread)
    return None


def text_id(title: str | None, speaker: str | None, text: str) -> int:
    """Hash a passage's title, speaker and text, which are all that its vectors depend on."""
    return label_id(f"{title or ''}\0{speaker or ''}\0{text}")


def has_records(search: Search, document: int) -> bool:
    """Return whether any user has stored the document. This quick check spares a new file the slower queries."""
    return bool(search.column(_ANY_OF_DOCUMENT, document=document))


def summarise(search: Search, document: int) -> DocumentSummary:
    """Return the count, checksum and file version of a document's records that are not superseded."""
    current = func.count().filter(STATUS["current"])
    query = _among(search, _OF_DOCUMENT, _c.stamp, _c.edition, _c.disk, func.sum(_c.seq), func.count(), current)
    query = query.where(_LIVE).group_by(_c.stamp, _c.edition, _c.disk)
    groups = search.rows(query, document=document)
    checksum, live, count = (int(sum(group[column] for group in groups)) for column in (3, 4, 5))
    ingested = [group for group in groups if group.edition is not None]
    is_finished = all(group.stamp is not None for group in ingested)
    return DocumentSummary(
        checksum,
        count,
        stamp=_only({group.stamp for group in groups}) if live == count else None,
        edition=_only({group.edition for group in ingested}) if is_finished else None,
        disk=_only({group.disk for group in groups} - {None}),
    )


def update_live(search: Search, document: int, **columns: object) -> None:
    """Set `columns` on a document's records that pass the search's filter and are not superseded."""
    own = IN_DATASET, _c.seq.in_(_OF_DOCUMENT), search.selection.test(search.tx.dialect), _LIVE
    change = records.update().where(*own).values(columns)
    search.tx.run(change, dataset=search.dataset.id, document=document, now=search.tx.now)


def change_all(search: Search, seqs: Collection[int], **columns: object) -> None:
    if seqs:
        change = records.update().where(IN_DATASET, search.tx.dialect.one_of(_c.seq, "seqs")).values(columns)
        search.tx.run(change, dataset=search.dataset.id, seqs=list(seqs))


def change_each(search: Search, changes: Mapping[int, Mapping[str, object]]) -> None:
    """Update many records. `changes` maps a record's number to its new values, and all must name the same columns."""
    if changes:
        statement = records.update().where(IN_DATASET, _c.seq == bindparam("number"))
        values = [{"dataset": search.dataset.id, "number": seq, **columns} for seq, columns in changes.items()]
        search.tx.connection.execute(statement, values)


def record_seqs(search: Search, document: int) -> list[int]:
    """Return the numbers of a document's records that pass the search's filter, including superseded ones."""
    return search.column(_among(search, _OF_DOCUMENT, _c.seq), document=document)


def shared_records(search: Search, document: int) -> Sequence[tuple[int, str]]:
    """Return the number and author of each of a document's records that is not private, oldest first."""
    query = _among(search, _OF_DOCUMENT, _c.seq, _c.author).where(_c.private_to.is_(None)).order_by(_c.seq)
    return search.rows(query, document=document)


def make_shared(search: Search, seqs: Collection[int]) -> None:
    """Make the private records `seqs` of a locked dataset visible to all its readers."""
    change_all(search, seqs, private_to=None)
    datasets.adjust_private_counts(search.tx, search.dataset, seqs, sign=-1)


def superseded_scopes(search: Search, document: int) -> Sequence[tuple[int, str]]:
    """Return the number and scope of each of a document's superseded records."""
    query = _among(search, _OF_DOCUMENT, _c.seq, _c.scope).where(_c.superseded)
    return search.rows(query, document=document)


def newest_record(search: Search, document: int) -> Stored | None:
    """Return a document's newest record that passes the search's filter, even if it is superseded, or None."""
    if not has_records(search, document):
        return None
    query = _among(search, _OF_DOCUMENT, func.max(_c.seq))
    [seq] = search.column(query, document=document)
    return None if seq is None else with_seqs(search.tx, search.dataset, search.selection, [seq])[0]


def oldest_ids(search: Search, document: int, count: int, *, beside: Stored | None = None) -> list[str]:
    """Return the ids of a document's first `count` records, superseded or not.

    If the record `beside` is given, count only records that have the same privacy, in its scope or a parent scope.
    """
    query = _among(search, _OF_DOCUMENT, _c.id).order_by(_c.seq).limit(count)
    if beside:  # Earlier versions may have been moved to a parent scope.
        query = query.where(_c.private_to == beside.private_to, _c.scope.in_(up_to(beside.record.scope, "/")))
    return search.column(query, document=document)


def live_groups(search: Search, document: int) -> list[Group]:
    """Group a document's records by scope, privacy, author and whether they are corrections. Skip superseded ones."""
    if not has_records(search, document):
        return []
    own = _among(search, _OF_DOCUMENT, _c.scope, _c.private_to, _c.author, _IS_CORRECTION.label("corrects"), _c.seq)
    c = own.where(_LIVE).subquery().c
    fields = c.scope, c.private_to, c.author, c.corrects
    query = select(*fields, func.max(c.seq)).group_by(*fields)
    return [Group(*row) for row in search.rows(query, document=document)]


def private_duplicates(search: Search, document: int, fingerprint: int) -> list[tuple[str, str, str | None]]:
    """Return (user, source, location hash) for each other private document with the same content `fingerprint`."""
    among = _PRIVATE.where(_indexed.fingerprint == bindparam("fingerprint"))
    query = select(_c.private_to, _c.sources, _c.disk).where(IN_DATASET, _c.seq.in_(among), _c.document_id != document)
    found = search.rows(query.distinct(), fingerprint=fingerprint)
    return [(user, json.loads(sources)[0], disk) for user, sources, disk in found]


def private_files(search: Search, user: str) -> list[tuple[str, str]]:
    """Return the source and the hashed disk location of each file that is private to someone other than `user`."""
    among = _PRIVATE.where(_indexed.fingerprint.is_not(None), _indexed.private_to != user)
    query = select(_c.sources, _c.disk).where(IN_DATASET, _c.seq.in_(among), _LIVE, _c.disk.is_not(None)).distinct()
    return [(json.loads(sources)[0], disk) for sources, disk in search.rows(query)]


def live_texts(search: Search, document: int, count: int | None = None) -> Iterator[str]:
    """Yield the texts of a document's records that are not superseded, or of only the first `count`."""
    query = _among(search, _OF_DOCUMENT, _c.seq).where(_LIVE).order_by(_c.turn, _c.seq).limit(count)
    seqs = search.column(query, document=document)
    for batch in batched(seqs, BATCH):
        yield from (stored.record.text for stored in with_seqs(search.tx, search.dataset, search.selection, batch))


def outside_edition(
    search: Search, document: int, edition: int | None, texts: Collection[int]
) -> Sequence[tuple[int, int]]:
    """Return (text hash, record number) for the passages in `texts` not yet assigned to the file version `edition`."""
    query = _among(search, _with_texts(search), _c.text_id, _c.seq).where(_LIVE, _OTHER_EDITION)
    return search.rows(query.order_by(_c.turn, _c.seq), document=document, edition=edition, texts=list(texts))


def corrected(search: Search, document: int, texts: Collection[int]) -> list[Stored]:
    """Return a document's records that a caller has replaced with a correction, among the text hashes `texts`."""
    query = _among(search, _with_texts(search), _c.seq).where(_c.superseded, _WAS_CORRECTED)
    seqs = search.column(query, document=document, texts=list(texts))
    return with_seqs(search.tx, search.dataset, search.selection, seqs) if seqs else []


def at_turns(search: Search, document: int, thread: str, first: int, last: int) -> dict[int, int | None]:
    """Map record number to file version for the passages at positions `first` to `last` of `thread`."""
    # Adding 0 rules out the index of documents, so that the index of turns is used.
    query = _among(search, _AT_TURNS, _c.seq, _c.edition).where(_LIVE, _c.document_id + 0 == document)
    found = search.rows(query, thread=label_id(thread), first=first, last=last)
    return dict(sorted(map(tuple, found)))


def texts_by_turn(search: Search, document: int) -> dict[int, int]:
    """Map each passage's position to the hash of its text, for a document that has a single thread."""
    query = _among(search, _OF_DOCUMENT, _c.turn, _c.text_id).where(_LIVE)
    return dict(search.rows(query, document=document))


def last_turns(search: Search, document: int, edition: int | None, skip: int) -> list[tuple[str, int]]:
    """Return a page of (thread, last position) for the passages that are not from the file version `edition`."""
    query = _among(search, _OF_DOCUMENT, _c.thread, func.max(_c.turn)).where(_LIVE, _OTHER_EDITION)
    page = query.group_by(_c.thread).order_by(_c.thread).offset(skip).limit(_PAGE)
    return [tuple(row) for row in search.rows(page, document=document, edition=edition)]


def embedded_texts(search: Search, document: int, texts: Collection[int]) -> dict[int, int]:
    """Map each text hash in `texts` to the number of a record of the document whose vectors can be reused for it."""
    found: dict[int, int] = {}
    query = _among(search, _with_texts(search), _c.text_id, _c.seq).where(_c.embedded)
    # A file may repeat one text throughout. To avoid reading every copy, take a few rows and ask again for the rest.
    limited = _among(search, _with_texts(search).limit(4 * len(texts)), _c.text_id, _c.seq).where(_c.embedded)
    for statement in limited, query:
        while wanted := [text for text in texts if text not in found]:
            if not (more := search.rows(statement, document=document, texts=wanted)):
                break
            found.update(more)
    return found


def earlier_copies(search: Search, seqs: Collection[int]) -> set[int]:
    """Return the superseded records that have the same document and text as any of `seqs`."""
    query = select(_c.document_id, _c.text_id).where(IN_DATASET, search.tx.dialect.one_of(_c.seq, "seqs"))
    texts: dict[int, set[int]] = {}
    for document, text in search.rows(query.where(_c.document_id.is_not(None)), seqs=list(seqs)):
        texts.setdefault(document, set()).add(text)
    copies = _among(search, _with_texts(search), _c.seq).where(_c.superseded)
    return {seq for id, own in texts.items() for seq in search.column(copies, document=id, texts=[*own])}


def files_in(search: Search, folder: str, user: str, skip: int) -> list[KnownFile]:
    """Return a page of the documents in `folder`. Only one record of each is read, however large the file."""
    smallest = select(func.min(_indexed.document_id).label("id")).where(_indexed.dataset_id == bindparam("dataset"))
    ids = smallest.where(_indexed.document_id.is_not(None)).cte("ids", recursive=True)
    next_id = smallest.where(_indexed.document_id > ids.c.id).scalar_subquery()
    ids = ids.union_all(select(next_id).where(ids.c.id.is_not(None)))

    def one_record(*tests: Clause) -> Any:
        selected = IN_DATASET, _c.seq == _indexed.seq, search.selection.test(search.tx.dialect), *tests
        among = _NUMBERS.where(_indexed.document_id == ids.c.id, exists().where(*selected).correlate_except(records))
        return among.limit(1).correlate(ids).scalar_subquery()

    # A correction has no fingerprint or disk, so it represents the document only if no other live record can.
    one = func.coalesce(one_record(_LIVE, not_(_IS_CORRECTION)), one_record(_LIVE), one_record())
    query = select(_c.sources, _c.superseded, _c.author, _c.private_to, _c.scope, _c.fingerprint, _c.disk)
    query = query.where(IN_DATASET, _c.seq.in_(select(one).select_from(ids)), _in_folder(folder))
    rows = search.rows(query.order_by(_c.sources, _c.seq).offset(skip).limit(_PAGE))
    return [
        KnownFile(json.loads(sources)[0], not superseded, author == user, private_to is not None, *rest)
        for sources, superseded, author, private_to, *rest in rows
    ]


def at_path(search: Search, path: str, *, or_below: bool) -> set[int]:
    """Return all versions of the passages of the file at `path` and, with `or_below`, of the files under `path`."""
    own = _c.document_id == label_id(path)
    wanted = or_(own, _in_folder(path)) if or_below else own
    query = select(_c.seq).where(IN_DATASET, wanted, search.selection.test(search.tx.dialect))
    return set(search.column(query))


def _among(search: Search, numbers: Select[Any], *columns: Any) -> Select[Any]:
    """Build a query for `columns` of the records that the subquery `numbers` lists and the search's filter passes."""
    return select(*columns).where(IN_DATASET, _c.seq.in_(numbers), search.selection.test(search.tx.dialect))


def _with_texts(search: Search) -> Select[Any]:
    return _OF_DOCUMENT.where(search.tx.dialect.one_of(_indexed.text_id, "texts"))


def _only(values: set[Any]) -> Any:
    return next(iter(values)) if len(values) == 1 else None


def _in_folder(folder: str) -> Clause:
    prefix = folder.rstrip("/") + "/"
    return and_(_c.document_id.is_not(None), func.substr(_c.thread, 1, len(prefix)) == prefix)
