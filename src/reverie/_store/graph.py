"""Queries for the knowledge graph: records that mention or declare an entity, and a dataset's graph types."""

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
from reverie._store.records import Stored, newest, with_seqs
from reverie._store.schema import IN_DATASET, contents, postings, records
from reverie._store.selection import Search, Selection, cached

#: Each term is a join, and PostgreSQL takes minutes to plan hundreds, so only this many of the rarest are used.
_MAX_TERMS = 16
#: The key of the record that holds a dataset's graph types. As a record, they are versioned, exported and erased.
TYPES_KEY = "reverie:graph-types"

_CURRENT_TYPES = Selection("", "/", status="current", key=TYPES_KEY)


def with_terms(search: Search, terms: Collection[int], size: int, among: Sequence[int] | None = None) -> list[int]:
    """Return the numbers of the newest `size` records that have all of `terms`, optionally only from `among`.

    The search's filter is applied before the limit, so the result reveals nothing about other records.
    """
    if not terms:
        return newest(search, size, below=None, containing=None)
    if len(terms) > 1:
        counts = keywords.frequencies(search.tx, search.dataset, terms)
        if len(counts) < len(terms):
            return []
        terms = sorted(counts, key=counts.__getitem__)[:_MAX_TERMS]
    wanted = {f"term{number}": term for number, term in enumerate(terms)}
    query = _with_terms(search.tx.dialect, search.selection, len(terms), among is not None)
    return search.column(query, size=size, seqs=among, **wanted)


def page_after(search: Search, after: int, size: int) -> list[int]:
    """Return the next `size` record numbers above `after` that pass the search's filter, in ascending order."""
    selected = select(records.c.seq).where(IN_DATASET, records.c.seq > after, search.selection.test(search.tx.dialect))
    return search.column(selected.order_by(records.c.seq).limit(size))


class Declarations(NamedTuple):
    """The numbers of the records that describe an entity or say whether two names match, scanned up to `last_seq`."""

    last_seq: int = 0
    identities: tuple[int, ...] = ()
    descriptions: tuple[int, ...] = ()


#: A cache for each store and dataset. Contents never change and numbers are not reused, so each row is scanned once.
_declared: WeakKeyDictionary[object, dict[tuple[int, int], Declarations]] = WeakKeyDictionary()


def find_declarations(tx: Transaction, dataset: DatasetRow, key: str) -> Declarations:
    """Find the records whose `metadata[key]` describes or identifies an entity, without checking read access."""
    known = _declared.setdefault(tx.backend, {})
    found = known.get((dataset.id, dataset.created_at), Declarations())
    if found.last_seq < dataset.last_seq:
        c = contents.c
        new = c.dataset_id == dataset.id, c.seq > found.last_seq, c.seq <= dataset.last_seq
        declares = c.metadata.contains(f'"{key}":{{'), not_(c.metadata.contains(f'"{key}":{{"relations":'))
        rows = tx.rows(select(c.seq, c.metadata.contains('"entity":')).where(*new, *declares))
        found = known[dataset.id, dataset.created_at] = Declarations(
            dataset.last_seq,
            (*found.identities, *(seq for seq, describes in rows if not describes)),
            (*found.descriptions, *(seq for seq, describes in rows if describes)),
        )
    return found


def get_types(tx: Transaction, dataset: DatasetRow | None) -> GraphTypes:
    """Return the entity and relation types set for a dataset's knowledge graph, which are empty by default."""
    for stored in type_records(tx, dataset) if dataset else ():
        # An unrelated note under this key must not make the dataset's writes fail.
        with suppress(ValidationError):
            return _adapter().validate_python(stored.record.metadata.get(TYPES_KEY))
    return GraphTypes()


def type_records(tx: Transaction, dataset: DatasetRow) -> list[Stored]:
    """Return a list of the record that holds a dataset's entity and relation types, or an empty list."""
    seqs = Search(tx, dataset, _CURRENT_TYPES).all_seqs().tolist()
    return [one for one in with_seqs(tx, dataset, _CURRENT_TYPES, seqs) if one.record.scope == "/"] if seqs else []


def types_as_metadata(types: GraphTypes) -> dict[str, Any]:
    return {TYPES_KEY: _adapter().dump_python(types, mode="json"), STATED: {"relations": []}}


@cached
def _with_terms(dialect: Dialect, selection: Selection, terms: int, among: bool) -> Select[Any]:
    """Build a query for the newest records that have all the terms bound to `term0`, `term1` and so on."""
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


@cache
def _adapter() -> TypeAdapter[GraphTypes]:
    return TypeAdapter(GraphTypes)
