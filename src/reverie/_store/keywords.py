"""The keyword index: an inverted index of hashed terms, searched with BM25."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BigInteger, Delete, bindparam, case, func, select

from reverie._store.backend import DatasetRow, Dialect, Prepared, Seqs, Transaction
from reverie._store.schema import IN_DATASET, OWN_CONTENTS, TERM, contents, postings, records, terms
from reverie._store.selection import Search, Selection, Visible, cached, join_ints, may_hide, split_ints

#: BM25's usual constants: how quickly repeats of a term stop counting, and how much a long record is penalised.
_K1, _B = 1.2, 0.75
#: Candidates are drawn from the rarest terms, up to this many postings. Commoner terms still add to the final score.
POSTINGS_BUDGET = 4_000
#: Spare candidates, so that a search is seldom left short once superseded records are filtered out.
_CANDIDATES_PER_RESULT = 4
#: Looking up one posting takes about as long as reading this many in order.
_LOOK_UP_COST = 4

Terms = NDArray[np.void]
Postings = dict[int, NDArray[np.int64]]
_NONE = np.empty(0, np.int64)
#: A posting is fetched as one integer: the record's number, shifted left by a byte that holds the weight.
_POSTING = postings.c.seq * 256 + postings.c.weight
_OWN_RECORD = (records.c.dataset_id == postings.c.dataset_id) & (records.c.seq == postings.c.seq)
_OWN_POSTINGS = postings.c.dataset_id == bindparam("dataset")
_OF_TERM = select(_POSTING.label("posting")).where(_OWN_POSTINGS, postings.c.term == bindparam("term"))
_NEWEST = _OF_TERM.order_by(postings.c.seq.desc()).limit(bindparam("budget")).subquery()
_NEWEST_POSTINGS = select(join_ints(_NEWEST.c.posting))
#: How many postings `latest_speakers` looks through, so that a narrow filter cannot make it read them all.
_MAX_SPEAKER_POSTINGS = 500


def pack_terms(counts: Mapping[int, int]) -> Terms:
    """Pack a map from term id to count into the array that is stored in the column `contents.terms`."""
    return np.array([(term, min(count, 255)) for term, count in counts.items()], TERM)


def saturation(count: NDArray[Any], relative_length: NDArray[Any]) -> NDArray[np.float64]:
    """Return BM25's term frequency factor, scaled to lie between 0 and 1."""
    return np.asarray(count / (count + _K1 * (1 - _B + _B * relative_length)), np.float64)


def index(tx: Transaction, dataset: DatasetRow, seqs: Sequence[int], packed: Sequence[Terms]) -> None:
    """Add the records `seqs`, with their `packed` terms, to the keyword index. Update the dataset's counters first."""
    every = _concatenate(packed)
    if not len(every):
        return
    owners = np.repeat(np.arange(len(packed)), [len(own) for own in packed])
    lengths = np.bincount(owners, every["count"])[owners]
    # Private records are left out of the average, or they would show in the order of other users' results.
    shared, length = dataset.records - dataset.private_records, dataset.length - dataset.private_length
    relative = lengths * shared / length if length else lengths * len(packed) / every["count"].sum()
    weights = np.ceil(255 * saturation(every["count"], relative))
    in_key_order = np.argsort(every["id"], kind="stable")
    columns = np.array([every["id"], np.array(seqs)[owners], weights.astype(np.int64)])[:, in_key_order]
    tx.insert(postings, list(zip(repeat(dataset.id), *columns.tolist())))
    _change_counts(tx, dataset, every["id"], +1)


def unindex(tx: Transaction, dataset: DatasetRow, seqs: Sequence[int], packed: Sequence[Terms]) -> None:
    """Remove the records `seqs`, with their `packed` terms, from the keyword index."""
    ids = _concatenate(packed)["id"]
    if not len(ids):
        return
    owners = np.repeat(seqs, [len(own) for own in packed])
    in_key_order = np.lexsort((owners, ids))
    ids, owners = ids[in_key_order], owners[in_key_order]
    tx.backend.run_pairs(tx, _delete_posting(tx.dialect), dataset.id, ids.tolist(), owners.tolist())
    unused = terms.c.dataset_id == dataset.id, tx.dialect.one_of(terms.c.term, "ids"), terms.c.records == 0
    tx.run(terms.delete().where(*unused), ids=_change_counts(tx, dataset, ids, -1))


def frequencies(tx: Transaction, dataset: DatasetRow, ids: Iterable[int]) -> dict[int, int]:
    """Return how many of the dataset's records have each of the terms `ids`. Unused terms are left out."""
    return dict(tx.rows(_frequencies(tx.dialect), dataset=dataset.id, terms=list(ids)))


def visible_frequencies(search: Search, ids: Iterable[int], visible: Visible | None) -> dict[int, int]:
    """Return how many records have each of the terms `ids`, counting only records that the caller can see."""
    counts = frequencies(search.tx, search.dataset, ids)
    if visible is None:
        return counts
    if common := [term for term, count in counts.items() if len(visible.listed) * _LOOK_UP_COST < count]:
        listed = _read(search, common, visible.listed)
        for term in common:
            own = listed.get(term, _NONE)
            if visible.lists_hidden:
                counts[term] -= len(own)
            else:
                counts[term], visible.postings[term] = len(own), own
    counts |= {term: len(own) for term, own in _read_visible(search, list(counts.keys() - common), visible).items()}
    return {term: count for term, count in counts.items() if count}


def best_matches(
    search: Search, weights: Mapping[int, float], counts: Mapping[int, int], count: int, visible: Visible | None = None
) -> list[int]:
    """Return the `count` best BM25 matches for the terms in `weights`. `counts` gives each term's record count."""
    rarest = sorted((term for term in weights if term in counts), key=counts.__getitem__)
    budget = max(POSTINGS_BUDGET, _CANDIDATES_PER_RESULT * count)
    affordable = bisect_right(list(accumulate(counts[term] for term in rarest)), budget)
    read = _read_visible(search, rarest[:affordable], visible)
    ranked = _ranked(read, weights)
    if affordable < len(rarest) and len(ranked) < _CANDIDATES_PER_RESULT * count:
        read[rarest[affordable]] = _read_newest(search, rarest[affordable], budget, visible)
        ranked = _ranked(read, weights)
    if affordable == len(rarest):
        return search.first_selected(ranked, count)
    found = search.first_selected(ranked[:budget], count)
    if len(found) == count:
        return found
    return search.first_selected(_ranked(_read_selected(search, rarest, counts, budget), weights), count)


def latest_speakers(search: Search, reach: Selection, term: int, limit: int) -> list[str | None]:
    """Return the speaker of each of the newest `limit` records with `term`, or None where it is not a message."""
    query = _latest_speakers(search.tx.dialect, search.selection, reach if may_hide(search.dataset, reach) else None)
    return search.column(query, term=term, limit=limit)


def records_with(search: Search, ids: Sequence[int]) -> dict[int, Seqs]:
    """Return, in ascending order, the numbers of all the records with each of the terms `ids`, ignoring the filter."""
    return {term: np.sort(found >> 8) for term, found in _read(search, ids).items()}


def _concatenate(packed: Sequence[Terms]) -> Terms:
    """Concatenate term arrays as raw bytes. `np.concatenate` is slower, since it compares every array's fields."""
    return np.frombuffer(b"".join([own.tobytes() for own in packed]), TERM)


@cached
def _count_change(dialect: Dialect) -> Any:
    change = select(bindparam("dataset", type_=BigInteger), *dialect.pairs())
    insert = dialect.upsert(terms).from_select(["dataset_id", "term", "records"], change)
    total = terms.c.records + insert.excluded.records
    return insert.on_conflict_do_update(index_elements=["dataset_id", "term"], set_={"records": total})


def _change_counts(tx: Transaction, dataset: DatasetRow, ids: NDArray[np.int32], sign: int) -> list[int]:
    """Add `sign` (1 or -1) to the record count of each term in `ids`, once per occurrence. Return the distinct ids."""
    distinct, totals = np.unique(ids, return_counts=True)
    counted: list[int] = distinct.tolist()
    tx.backend.run_pairs(tx, _count_change(tx.dialect), dataset.id, counted, (sign * totals).tolist())
    return counted


@cached
def _delete_posting(dialect: Dialect) -> Delete:
    term, seq = dialect.pairs()
    return postings.delete().where(_OWN_POSTINGS, postings.c.term == term, postings.c.seq == seq)


@cached
def _frequencies(dialect: Dialect) -> Prepared:
    wanted = terms.c.dataset_id == bindparam("dataset"), dialect.one_of(terms.c.term, "terms")
    return Prepared(select(terms.c.term, terms.c.records).where(*wanted))


@cached
def _postings(dialect: Dialect, *, among: bool) -> Prepared:
    wanted = [_OWN_POSTINGS, dialect.one_of(postings.c.term, "terms")]
    if among:
        wanted.append(dialect.one_of(postings.c.seq, "seqs"))
    return Prepared(select(postings.c.term, join_ints(_POSTING)).where(*wanted).group_by(postings.c.term))


def _read(search: Search, ids: Sequence[int], among: Seqs | None = None) -> Postings:
    """Fetch the postings of the terms `ids`, optionally only for the records `among`."""
    if among is None:
        rows = search.rows(_postings(search.tx.dialect, among=False), terms=ids) if ids else []
    else:
        rows = search.rows(_postings(search.tx.dialect, among=True), terms=ids, seqs=among.tolist())
    return {term: split_ints(found) for term, found in rows}


def _read_visible(search: Search, ids: Sequence[int], visible: Visible | None) -> Postings:
    """Fetch the postings of the terms `ids` for the records that the caller can see, and cache them in `visible`."""
    if visible is None:
        return _read(search, ids)
    if read := _read(search, [term for term in ids if term not in visible.postings]):
        shown = visible.shows(np.concatenate(list(read.values())) >> 8)
        flags = np.split(shown, list(accumulate(map(len, read.values())))[:-1])
        visible.postings.update({term: own[kept] for (term, own), kept in zip(read.items(), flags, strict=True)})
    return {term: visible.postings[term] for term in sorted(ids)}  # In the database's order, so sums round the same.


def _read_newest(search: Search, term: int, budget: int, visible: Visible | None) -> NDArray[np.int64]:
    """Fetch the newest postings of `term` that the caller can see, up to `budget` of them."""
    if visible and term in visible.postings:
        return np.sort(visible.postings[term])[-budget:]
    hidden = search.dataset.records - visible.records if visible else 0
    found = split_ints(search.column(_NEWEST_POSTINGS, term=term, budget=budget + hidden)[0])
    return np.sort(found[visible.shows(found >> 8)])[-budget:] if visible else found


def _ranked(read: Postings, weights: Mapping[int, float]) -> Seqs:
    """Return the record numbers in the postings `read`, best score first. Ties go to the newer record."""
    if not any(map(len, read.values())):
        return _NONE
    every = np.concatenate(list(read.values()))
    gains = (every & 255) * np.array([weights[term] for term in read]).repeat([len(own) for own in read.values()])
    every >>= 8
    by_record = every.argsort(kind="stable")
    seqs = every[by_record]
    starts = np.concatenate([[True], seqs[1:] != seqs[:-1]]).nonzero()[0]
    return seqs[starts[np.add.reduceat(gains[by_record], starts).argsort(kind="stable")[::-1]]]


def _read_selected(search: Search, rarest: Sequence[int], counts: Mapping[int, int], budget: int) -> Postings:
    """Fetch the postings that pass the search's filter, rarest term first, until there are at least `budget`."""
    selected = search.cached_seqs()
    read: Postings = {}
    for term in rarest:
        look_up = len(selected) * _LOOK_UP_COST < counts[term]
        for own in _read(search, [term], selected if look_up else None).values():
            read[term] = own[np.isin(own >> 8, selected)]
        if sum(map(len, read.values())) >= budget:
            break
    return read


@cached
def _latest_speakers(dialect: Dialect, selection: Selection, reach: Selection | None) -> Prepared:
    older = postings.alias("older").c
    farthest = select(older.seq).where(older.dataset_id == bindparam("dataset"), older.term == bindparam("term"))
    if reach:
        seen = select(records.c.seq).where(IN_DATASET, records.c.seq == older.seq, reach.test(dialect))
        farthest = farthest.where(seen.correlate(older.seq.table).exists())
    farthest = farthest.order_by(older.seq.desc()).offset(_MAX_SPEAKER_POSTINGS).limit(1)
    return Prepared(
        select(case((records.c.kind == "message", contents.c.speaker)))
        .select_from(postings.join(records, _OWN_RECORD).join(contents, OWN_CONTENTS))
        .where(_OWN_POSTINGS, postings.c.term == bindparam("term"))
        .where(postings.c.seq > func.coalesce(farthest.scalar_subquery(), 0), selection.test(dialect))
        .order_by(postings.c.seq.desc())
        .limit(bindparam("limit"))
    )
