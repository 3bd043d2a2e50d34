"""Reading whole records."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, select

from reverie.records import Record, Status
from reverie.store.backend import DatasetRow, Dialect, Transaction
from reverie.store.prepared import Prepared
from reverie.store.schema import contents, instant, records
from reverie.store.selection import IN_DATASET, OWN_CONTENTS, Selection, cached

_CONTENT = [contents.c[name] for name in ("speaker", "title", "categories", "metadata", "text")]
_NAMES = [str(column.name) for column in (*records.c, *_CONTENT)]

#: For the writer, which must keep a dataset consistent whoever is asking. Never for what a caller is shown.
UNRESTRICTED = Selection(reader=None, scope="/")


@dataclass(frozen=True, slots=True)
class Stored:
    """A record, with its place in the store."""

    dataset: DatasetRow
    seq: int
    private_to: str | None
    turn: int | None
    record: Record
    affirmed: datetime | None


def _list(packed: str) -> list[str]:
    """Most are empty, and need no parsing."""
    return [] if packed == "[]" else json.loads(packed)


def _stored(dataset: DatasetRow, row: Sequence[Any], now: int) -> Stored:
    column = dict(zip(_NAMES, row, strict=True))
    until = column["until"]
    if dataset.idle_until is not None and dataset.lapsed(now):
        until = dataset.idle_until if until is None else min(until, dataset.idle_until)
    status: Status = "current" if until is None or until > now else "expired"
    sources = _list(column["sources"])
    record = Record(
        id=column["id"],
        text=column["text"],
        kind=column["kind"],
        status="superseded" if column["superseded"] else status,
        dataset=None if dataset.is_session else dataset.name,
        session=dataset.name if dataset.is_session else None,
        owner=dataset.owner,
        author=column["author"],
        scope=column["scope"],
        key=column["key"],
        at=instant(column["at"]),
        recorded_at=instant(column["recorded_at"]),
        until=None if until is None else instant(until),
        expires=None if column["expires"] is None else instant(column["expires"]),
        source=sources[0] if sources else None,
        sources=sources,
        origin=column["origin"],
        verified=column["verified"],
        confidence=column["confidence"],
        importance=column["importance"],
        categories=_list(column["topics"] or column["categories"]),
        metadata={} if column["metadata"] == "{}" else json.loads(column["metadata"]),
        private=column["private_to"] is not None,
        pinned=column["pinned"],
        speaker=column["speaker"],
        thread=column["thread"],
        title=column["title"],
        feedback=column["feedback"],
        derived=column["derived"],
        given_scope=column["given_scope"],
        inferred=_list(column["inferred"]),
    )
    affirmed = None if column["affirmed"] is None else instant(column["affirmed"])
    return Stored(dataset, column["seq"], column["private_to"], column["turn"], record, affirmed)


@cached
def _query(dialect: Dialect, selection: Selection, by: str) -> Prepared:
    query = select(records, *_CONTENT).join(contents, OWN_CONTENTS).where(IN_DATASET, selection.test(dialect))
    if by == "page":
        return Prepared(
            query.where(records.c.seq > bindparam("value")).order_by(records.c.seq).limit(bindparam("size"))
        )
    if by == "seq":
        return Prepared(query.where(dialect.one_of(records.c.seq, "value")))
    return Prepared(query.where(records.c[by] == bindparam("value")))


def _load(tx: Transaction, dataset: DatasetRow, selection: Selection, by: str, **parameters: object) -> list[Stored]:
    found = tx.rows(_query(tx.dialect, selection, by), dataset=dataset.id, **parameters)
    return [_stored(dataset, row, tx.now) for row in found]


def with_seqs(tx: Transaction, dataset: DatasetRow, selection: Selection, seqs: Iterable[int]) -> list[Stored]:
    return _load(tx, dataset, selection, "seq", value=list(seqs))


def reload(tx: Transaction, stored: Stored) -> Stored:
    return with_seqs(tx, stored.dataset, UNRESTRICTED, [stored.seq])[0]


def with_id(tx: Transaction, dataset: DatasetRow, selection: Selection, id: str) -> Stored | None:
    return next(iter(_load(tx, dataset, selection, "id", value=id)), None)


def in_slot(tx: Transaction, dataset: DatasetRow, slot: bytes) -> Stored | None:
    return next(iter(_load(tx, dataset, UNRESTRICTED, "slot", value=slot)), None)


def page(tx: Transaction, dataset: DatasetRow, selection: Selection, after: int, size: int) -> list[Stored]:
    return _load(tx, dataset, selection, "page", value=after, size=size)
