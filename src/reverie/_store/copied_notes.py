"""The records into which a run copied a private record or a person's reply. They are erased with what they copy."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import literal, select

from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction
from reverie._text.record_copies import COPY_OF
from reverie._types.records import Record

#: Sets these rows of `quotations` apart from those of traces.
_PREFIX = "copy:"
_ID_LENGTH = 64

_q = s.quotations.c


def add(tx: Transaction, dataset: DatasetRow, seq: int, record: Record) -> None:
    """Index a new record by the ids in its metadata's "copy_of"."""
    if isinstance(copied := record.metadata.get(COPY_OF), list):
        ids = {id for id in copied if isinstance(id, str) and len(id) <= _ID_LENGTH and id.isprintable()}
        tx.insert(s.quotations, [(dataset.id, seq, _PREFIX + id) for id in ids])


def of_records(tx: Transaction, dataset: DatasetRow, seqs: Collection[int] | None) -> dict[int, set[int]]:
    """Return, by dataset, the records that copy these, or any of the dataset's if `seqs` is None."""
    copied, own = s.records.c, s.records.alias("own").c
    # A load keeps ids, so a copy is of the record in its own dataset if there is one.
    has_its_own = select(own.seq).where(own.dataset_id == _q.dataset_id, own.id == copied.id).exists()
    query = select(_q.dataset_id, _q.seq).where(
        copied.dataset_id == dataset.id,
        _q.record == literal(_PREFIX) + copied.id,
        (_q.dataset_id == dataset.id) | ~has_its_own,
    )
    if seqs is None:
        return _by_dataset(tx.rows(query))
    return _by_dataset(tx.rows(query.where(tx.dialect.one_of(copied.seq, "seqs")), seqs=[*seqs]))


def of_replies(tx: Transaction, id: str) -> dict[int, set[int]]:
    """Return, by dataset, the records that copy the replies with this id."""
    return _by_dataset(tx.rows(select(_q.dataset_id, _q.seq).where(_q.record == _PREFIX + id)))


def _by_dataset(rows: Iterable[Sequence[int]]) -> dict[int, set[int]]:
    found = defaultdict(set)
    for home, seq in rows:
        found[home].add(seq)
    return found
