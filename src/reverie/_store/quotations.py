"""Which records each trace's call was given. A model may have repeated one in its own words, so they go together."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import select, true

from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction
from reverie._types.records import Record


def used_by(record: Record) -> set[str]:
    """Return the ids of the records that a trace's call was given, or none for any other record."""
    used = record.metadata.get("used") if record.kind == "trace" and "function" in record.metadata else None
    return {id for id in used if isinstance(id, str) and len(id) == len(record.id)} if isinstance(used, list) else set()


def add(tx: Transaction, dataset: DatasetRow, seq: int, trace: Record) -> None:
    """Index a new trace by the records that it used."""
    tx.insert(s.quotations, [(dataset.id, seq, id) for id in used_by(trace)])


def traces_of(
    tx: Transaction, dataset: DatasetRow, seqs: Collection[int] | None, *, of_traces: bool = False
) -> dict[int, set[int]]:
    """Return, by dataset, the traces that used these records, or any of the dataset's if `seqs` is None.

    A trace that used another is left out, unless `of_traces`. Each recalls those before it, so erasing one would take
    all that follow.
    """
    q, quoted, own = s.quotations.c, s.records.c, s.records.alias("own").c
    # A load keeps ids, so a trace means the record in its own dataset if there is one.
    has_its_own = select(own.seq).where(own.dataset_id == q.dataset_id, own.id == q.record).exists()
    query = select(q.dataset_id, q.seq).where(
        quoted.dataset_id == dataset.id,
        quoted.id == q.record,
        true() if of_traces else quoted.kind != "trace",
        (q.dataset_id == dataset.id) | ~has_its_own,
    )
    found = defaultdict(set)
    rows = tx.rows(query) if seqs is None else tx.rows(query.where(tx.dialect.one_of(quoted.seq, "seqs")), seqs=[*seqs])
    for home, seq in rows:
        found[home].add(seq)
    return found
