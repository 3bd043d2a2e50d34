"""The keyword index: which records have a term, and how rare it is in their dataset."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Select, Text, bindparam, cast, func, select

from reverie.store.backend import DatasetRow, Dialect, Transaction
from reverie.store.schema import TERM, postings, records, terms
from reverie.store.selection import Search, Selection, cached

#: BM25's usual constants: how soon repeats stop counting, and how much length is held against a record.
K1, B = 1.2, 0.75
#: Candidates come from the rarest terms, up to this many postings. Commoner terms still count towards their score.
POSTINGS_BUDGET = 4_000

Terms = NDArray[np.void]


def pack(counts: Mapping[int, int]) -> Terms:
    return np.array([(term, min(count, 255)) for term, count in counts.items()], TERM)


def saturation(count: NDArray[Any], relative_length: NDArray[Any]) -> NDArray[np.float64]:
    """BM25's term frequency factor, scaled to lie between 0 and 1."""
    return np.asarray(count / (count + K1 * (1 - B + B * relative_length)), np.float64)


@cached
def _count_more(dialect: Dialect) -> Any:
    insert = dialect.upsert(terms)
    total = terms.c.records + insert.excluded.records
    return insert.on_conflict_do_update(index_elements=["dataset_id", "term"], set_={"records": total})


def _count(tx: Transaction, dataset: DatasetRow, ids: NDArray[np.int32], sign: int) -> list[int]:
    counts = sorted(Counter(ids.tolist()).items())
    changes = [{"dataset_id": dataset.id, "term": term, "records": sign * count} for term, count in counts]
    tx.connection.execute(_count_more(tx.dialect), changes)
    return [term for term, _ in counts]


def add(tx: Transaction, dataset: DatasetRow, seqs: Sequence[int], packed: Sequence[Terms]) -> None:
    """Index records that the dataset's counters already include."""
    sizes, every = [len(own) for own in packed], np.concatenate(packed)
    if not len(every):
        return
    lengths = np.repeat([own["count"].sum() for own in packed], sizes)
    weights = np.ceil(255 * saturation(every["count"], lengths * dataset.records / dataset.length))
    table = np.column_stack([np.full(len(every), dataset.id), every["id"], np.repeat(seqs, sizes), weights])
    tx.insert(postings, table[np.argsort(every["id"], kind="stable")].astype(np.int64).tolist())
    _count(tx, dataset, every["id"], +1)


def remove(tx: Transaction, dataset: DatasetRow, seqs: Sequence[int], packed: Sequence[Terms]) -> None:
    ids = np.concatenate(packed)["id"]
    if not len(ids):
        return
    owners = np.repeat(seqs, [len(own) for own in packed])
    posting = postings.delete().where(
        postings.c.dataset_id == dataset.id, postings.c.term == bindparam("t"), postings.c.seq == bindparam("s")
    )
    tx.connection.execute(
        posting, [{"t": t, "s": s} for t, s in sorted(zip(ids.tolist(), owners.tolist(), strict=True))]
    )
    unused = terms.c.dataset_id == dataset.id, tx.dialect.one_of(terms.c.term, "ids"), terms.c.records == 0
    tx.run(terms.delete().where(*unused), ids=_count(tx, dataset, ids, -1))


@cached
def _frequencies(dialect: Dialect) -> Select[Any]:
    wanted = terms.c.dataset_id == bindparam("dataset"), dialect.one_of(terms.c.term, "terms")
    return select(terms.c.term, terms.c.records).where(*wanted)


def frequencies(tx: Transaction, dataset: DatasetRow, ids: Iterable[int]) -> dict[int, int]:
    """How many of the dataset's records have each term. Terms that none has are left out."""
    return {row.term: row.records for row in tx.rows(_frequencies(tx.dialect), dataset=dataset.id, terms=list(ids))}


@cached
def _postings(dialect: Dialect) -> Select[Any, str]:
    """A term's postings as one string, which is read several times faster than as rows."""
    packed = func.aggregate_strings(cast(postings.c.seq * 256 + postings.c.weight, Text), " ")
    wanted = postings.c.dataset_id == bindparam("dataset"), dialect.one_of(postings.c.term, "terms")
    return select(postings.c.term, packed).where(*wanted).group_by(postings.c.term)


@cached
def _newest_postings(dialect: Dialect, selection: Selection) -> Select[Any]:
    own = (records.c.dataset_id == postings.c.dataset_id) & (records.c.seq == postings.c.seq)
    wanted = postings.c.dataset_id == bindparam("dataset"), postings.c.term == bindparam("term")
    return (
        select(postings.c.seq * 256 + postings.c.weight)
        .where(*wanted, select(records.c.seq).where(own, selection.test(dialect)).exists())
        .order_by(postings.c.seq.desc())
        .limit(bindparam("budget"))
    )


def best(search: Search, weights: Mapping[int, float], counts: Mapping[int, int], count: int) -> list[int]:
    """The `count` selected records that match the weighted terms best. `counts` are the terms' `frequencies`."""
    tx, dataset = search.tx, search.dataset
    budget = max(POSTINGS_BUDGET, count)
    waiting = sorted((term for term in weights if term in counts), key=counts.__getitem__)
    read: dict[int, NDArray[np.int64]] = {}
    found: list[int] = []
    while waiting and len(found) < count:  # Goes round again only if the filter left too few.
        affordable = int(np.searchsorted(np.cumsum([counts[term] for term in waiting]), budget, side="right"))
        if affordable:
            for term, packed in tx.rows(_postings(tx.dialect), dataset=dataset.id, terms=waiting[:affordable]):
                read[term] = np.fromstring(packed, np.int64, sep=" ")
        else:
            newest = _newest_postings(tx.dialect, search.selection)
            read[waiting[0]] = np.array(tx.column(newest, dataset=dataset.id, term=waiting[0], budget=budget), np.int64)
        del waiting[: affordable or 1]
        seqs, owners = np.unique(np.concatenate(list(read.values())) >> 8, return_inverse=True)
        scores = np.bincount(owners, np.concatenate([(own & 255) * weights[term] for term, own in read.items()]))
        found = search.admit(seqs[np.lexsort((-seqs, -scores))], count)
    return found
