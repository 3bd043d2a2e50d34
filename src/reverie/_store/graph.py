"""Finding the records that may name an entity, and those whose metadata says what an entity is.

A dataset's graph types. They are in a keyed record, so they are versioned, exported and erased like any other.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Select, bindparam, exists, not_, select

from reverie._protocol.graph_edits import STATED, GraphTypes
from reverie._store import keywords
from reverie._store.backend import DatasetRow, Dialect, Transaction
from reverie._store.records import Stored, with_seqs
from reverie._store.schema import contents, postings, records
from reverie._store.selection import IN_DATASET, Search, Selection, cached

#: Each term is a join, and PostgreSQL takes minutes to plan hundreds. The rarest find the candidates.
_MOST_TERMS = 16


@cached
def _holding(dialect: Dialect, selection: Selection, terms: int, among: bool) -> Select[Any]:
    first = postings.c
    tests = [first.dataset_id == bindparam("dataset"), first.term == bindparam("term0")]
    for number in range(1, terms):
        other = postings.alias().c
        has_term = other.term == bindparam(f"term{number}")
        tests.append(exists().where(other.dataset_id == bindparam("dataset"), has_term, other.seq == first.seq))
    if among:
        tests.append(dialect.one_of(first.seq, "seqs"))
    tests.append(exists().where(IN_DATASET, records.c.seq == first.seq, selection.test(dialect)))
    return select(first.seq).where(*tests).order_by(first.seq.desc()).limit(bindparam("size"))


@cached
def _newest(dialect: Dialect, selection: Selection) -> Select[Any]:
    selected = select(records.c.seq).where(IN_DATASET, selection.test(dialect))
    return selected.order_by(records.c.seq.desc()).limit(bindparam("size"))


def holding(search: Search, terms: Collection[int], size: int, among: Sequence[int] | None = None) -> list[int]:
    """The newest selected records with these terms. Only they count towards `size`, so it gives no other away."""
    tx, dataset = search.tx, search.dataset
    if not terms:
        return list(tx.column(_newest(tx.dialect, search.selection), dataset=dataset.id, size=size))
    if len(terms) > 1:
        counts = keywords.frequencies(tx, dataset, terms)
        if len(counts) < len(terms):
            return []
        terms = sorted(counts, key=counts.__getitem__)[:_MOST_TERMS]
    wanted: dict[str, object] = {f"term{number}": term for number, term in enumerate(terms)}
    query = _holding(tx.dialect, search.selection, len(terms), among is not None)
    return list(tx.column(query, dataset=dataset.id, size=size, **wanted, **({} if among is None else {"seqs": among})))


def following(search: Search, after: int, size: int) -> list[int]:
    """The next selected records, in the order in which they were written."""
    selected = select(records.c.seq).where(IN_DATASET, records.c.seq > after, search.selection.test(search.tx.dialect))
    return list(search.tx.column(selected.order_by(records.c.seq).limit(size), dataset=search.dataset.id))


class Declared(NamedTuple):
    """Records up to `last_seq`, whoever may read them, that may join or part names, or describe an entity."""

    last_seq: int = 0
    identities: tuple[int, ...] = ()
    descriptions: tuple[int, ...] = ()


#: Contents never change and their numbers are never reused, so each row is looked at once in a process.
_declared: WeakKeyDictionary[object, dict[tuple[int, int], Declared]] = WeakKeyDictionary()


def declared(tx: Transaction, dataset: DatasetRow, key: str) -> Declared:
    """The records with `key` in their metadata, other than those that state relations."""
    known = _declared.setdefault(tx.backend, {})
    found = known.get((dataset.id, dataset.created_at), Declared())
    if found.last_seq < dataset.last_seq:
        c = contents.c
        new = c.dataset_id == dataset.id, c.seq > found.last_seq, c.seq <= dataset.last_seq
        states = c.metadata.contains(f'"{key}":{{'), not_(c.metadata.contains(f'"{key}":{{"relations":'))
        rows = tx.rows(select(c.seq, c.metadata.contains('"entity":')).where(*new, *states))
        found = known[dataset.id, dataset.created_at] = Declared(
            dataset.last_seq,
            (*found.identities, *(seq for seq, describes in rows if not describes)),
            (*found.descriptions, *(seq for seq, describes in rows if describes)),
        )
    return found


KEY = "reverie:graph-types"

_SHARED = Selection("", "/", status="current", key=KEY)


@cache
def _adapter() -> TypeAdapter[GraphTypes]:
    return TypeAdapter(GraphTypes)


def types_as_metadata(types: GraphTypes) -> dict[str, Any]:
    return {KEY: _adapter().dump_python(types, mode="json"), STATED: {"relations": []}}


def type_records(tx: Transaction, dataset: DatasetRow) -> list[Stored]:
    """The current record, if there is one."""
    seqs = Search(tx, dataset, _SHARED).everything().tolist()
    return [one for one in with_seqs(tx, dataset, _SHARED, seqs) if one.record.scope == "/"] if seqs else []


def get_types(tx: Transaction, dataset: DatasetRow | None) -> GraphTypes:
    for stored in type_records(tx, dataset) if dataset else ():
        # Some other note under this key defines nothing, and must not stop the dataset's writes.
        with suppress(ValidationError):
            return _adapter().validate_python(stored.record.metadata.get(KEY))
    return GraphTypes()
