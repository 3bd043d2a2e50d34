"""Inserts records with their terms and vectors, and fills in vectors that were left for later."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from sqlalchemy import BigInteger, Select, bindparam, func, not_, or_, select

from reverie._store import claims, copies, datasets, ingest, keywords, records
from reverie._store import schema as s
from reverie._store.backend import Clause, DatasetRow, Transaction, Vector, batched, label_id, micros
from reverie._store.records import Stored
from reverie._store.selection import Selection
from reverie._text.speakers import may_hold_claims
from reverie._types.records import Record
from reverie._types.validation import json_text

#: How many records are inserted at a time, which bounds the memory that a large batch takes.
_GROUP = 5_000
#: How many slots one query looks up.
_SLOT_GROUP = 500

_LAST_TURN: Select[Any] = select(func.max(s.records.c.turn)).where(
    s.IN_DATASET,
    s.records.c.thread_id == bindparam("thread"),
    or_(s.records.c.private_to.is_(None), s.records.c.private_to == bindparam("reader")),
)

_COPY_WINDOW = s.vectors.insert().from_select(
    s.vectors.c.keys(),
    select(
        s.vectors.c.dataset_id,
        bindparam("new", type_=BigInteger),
        bindparam("to_seq", type_=BigInteger),
        s.vectors.c.embedding,
    ).where(s.vectors.c.dataset_id == bindparam("dataset"), s.vectors.c.serial == bindparam("old")),
)
_RECORD_COLUMNS = s.records.c.keys()
_UNEMBEDDED = select(s.records.c.seq).where(s.IN_DATASET, not_(s.records.c.embedded))


@dataclass(frozen=True, slots=True, eq=False)
class Indexed:
    """A text's terms and vectors, computed before the transaction so that no lock is held during embedding."""

    terms: keywords.Terms
    #: One row for each window of the text, or None to embed the text later.
    vectors: Vector | None


class Appender:
    """Buffers new records for a locked dataset. `flush` inserts them, and `close` also saves the dataset's counters."""

    def __init__(self, tx: Transaction, dataset: DatasetRow) -> None:
        self.tx, self.dataset = tx, dataset
        self._waiting: list[tuple[int, Indexed]] = []
        self._records: list[Sequence[object]] = []
        self._contents: list[Sequence[object]] = []
        #: The last turn of each thread that each user can see. The user None sees only shared records.
        self._turns: dict[tuple[str, str | None], int] = {}

    def taken_slots(self, slots: Iterable[bytes]) -> set[bytes]:
        """Return which of `slots`, the unique hashes of keys and facts, already belong to a stored record."""
        query = select(s.records.c.slot).where(s.IN_DATASET, s.records.c.slot.in_(bindparam("slots", expanding=True)))
        groups = batched(list(slots), _SLOT_GROUP)
        return {slot for group in groups for slot in self.tx.column(query, dataset=self.dataset.id, slots=group)}

    def add(
        self,
        record: Record,
        indexed: Indexed,
        *,
        slot: bytes | None,
        private_to: str | None,
        turn: int | None = None,
        affirmed: datetime | None = None,
        judge_due: int | None = None,
    ) -> int:
        """Buffer a record, update the dataset's counters, and return the record's number."""
        dataset, length = self.dataset, sum(indexed.terms["count"].tolist())
        dataset.last_seq += 1
        dataset.records += 1
        dataset.length += length
        if private_to is not None:
            dataset.private_records += 1
            dataset.private_length += length
        dataset.unembedded += indexed.vectors is None
        document = ingest.document_of(record) if record.thread else None
        row = {
            "dataset_id": dataset.id,
            "seq": dataset.last_seq,
            "superseded": record.status == "superseded",
            "at": micros(record.at),
            "until": record.until and micros(record.until),
            "private_to": private_to,
            "thread_id": record.thread and label_id(record.thread),
            "turn": record.thread and (turn or self._next_turn(record.thread, private_to)),
            "length": length,
            "embedded": indexed.vectors is not None,
            "recorded_at": micros(record.recorded_at),
            "expires": record.expires and micros(record.expires),
            "affirmed": affirmed and micros(affirmed),
            "slot": slot,
            "judge_due": judge_due,
            "read_by": s.UNREAD if may_hold_claims(record) else None,
            "claim_edits": None,
            "key_id": record.key and label_id(record.key),
            "document_id": document,
            "text_id": document and ingest.text_id(record.title, record.speaker, record.text),
            **dict.fromkeys(("scheduled", "stamp", "edition", "fingerprint", "disk", "place", "by_source")),
            "sources": json_text(record.sources),
            "inferred": json_text(record.inferred),
            "topics": json_text(record.categories) if "categories" in record.inferred else None,
        }
        self.tx.added_unread |= row["read_by"] is not None
        self._records.append(tuple([row[name] if name in row else getattr(record, name) for name in _RECORD_COLUMNS]))
        categories = "[]" if row["topics"] else json_text(record.categories)
        words = record.speaker, record.title, indexed.terms.tobytes(), categories
        self._contents.append((dataset.id, dataset.last_seq, *words, json_text(record.metadata), record.text))
        if record.metadata:
            copies.add_quotations(self.tx, dataset, dataset.last_seq, record)
        self._waiting.append((dataset.last_seq, indexed))
        if len(self._waiting) == _GROUP:
            self.flush()
        return dataset.last_seq

    def copy(self, original: Stored, record: Record) -> Stored:
        """Add `record` as a copy of `original`, reusing its search terms and vectors. The texts must be the same."""
        tx, dataset, c = self.tx, self.dataset, s.contents.c
        [terms] = tx.column(select(c.terms).where(c.dataset_id == dataset.id, c.seq == original.seq))
        indexed = Indexed(np.frombuffer(terms, s.TERM), None)
        seq = self.add(record, indexed, slot=None, private_to=original.private_to, turn=original.turn)
        self.copy_vectors({seq: original.seq})
        return Stored(dataset, seq, original.private_to, original.turn, record, None)

    def copy_vectors(self, sources: dict[int, int]) -> None:
        """Copy vectors to new records. `sources` maps each new record's number to the number to copy from."""
        self.flush()
        if not sources:
            return
        tx, dataset, v = self.tx, self.dataset, s.vectors.c
        windows = defaultdict(list)
        query = select(v.seq, v.serial).where(v.dataset_id == dataset.id, tx.dialect.one_of(v.seq, "seqs"))
        for seq, serial in sorted(map(tuple, tx.rows(query, seqs=list(sources.values())))):
            windows[seq].append(serial)
        copied = [seq for seq, source in sources.items() if source in windows]
        for seq in copied:
            for serial in windows[sources[seq]]:
                dataset.last_vector += 1
                dataset.vectors += 1
                tx.run(_COPY_WINDOW, dataset=dataset.id, old=serial, new=dataset.last_vector, to_seq=seq)
        _mark_embedded(tx, dataset, copied)

    def _next_turn(self, thread: str, private_to: str | None) -> int:
        """Return the next position in `thread`, ignoring others' private records so that no gap reveals them."""
        if (thread, private_to) not in self._turns:
            [last] = self.tx.column(_LAST_TURN, dataset=self.dataset.id, thread=label_id(thread), reader=private_to)
            self._turns[thread, private_to] = last or 0
        turn = max(self._turns[thread, private_to], self._turns.get((thread, None), 0)) + 1
        self._turns[thread, private_to] = turn
        return turn

    def flush_for(self, seqs: Iterable[int]) -> None:
        """Insert the buffered records now if any of the records `seqs` is among them."""
        if self._waiting and any(seq >= self._waiting[0][0] for seq in seqs):
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        self.tx.insert(s.records, self._records)
        self.tx.insert(s.contents, self._contents)
        seqs, terms = [seq for seq, _ in self._waiting], [own.terms for _, own in self._waiting]
        keywords.index(self.tx, self.dataset, seqs, terms)
        _add_vectors(self.tx, self.dataset, {seq: own.vectors for seq, own in self._waiting if own.vectors is not None})
        self._waiting, self._records, self._contents = [], [], []

    def close(self) -> None:
        self.flush()
        self.tx.save_dataset(self.dataset)


def count_unembedded(tx: Transaction, among: Clause, reach: Selection = records.UNRESTRICTED) -> int:
    """Count the records that have no vectors and pass the filter `reach`, in the datasets that match `among`."""
    return int(tx.column(_unembedded_in(tx, among, reach, func.count(s.records.c.seq)))[0])


def unembedded(tx: Transaction, among: Clause, reach: Selection, limit: int) -> list[Stored]:
    """Return up to `limit` records that have no vectors and pass `reach`, from one dataset that matches `among`."""
    for id in tx.column(_unembedded_in(tx, among, reach, s.records.c.dataset_id).limit(1)):
        [dataset] = datasets.matching(tx, s.datasets.c.id == id)
        seqs = tx.column(_UNEMBEDDED.where(reach.test(tx.dialect)).limit(limit), dataset=id)
        return records.with_seqs(tx, dataset, records.UNRESTRICTED, seqs)
    return []


def fill_vectors(tx: Transaction, dataset: DatasetRow, windows: dict[int, Vector]) -> None:
    """Store vectors by record number, skipping records that were erased or embedded by someone else meanwhile."""
    if (locked := tx.lock(dataset)) is None:
        return
    listed = tx.dialect.one_of(s.records.c.seq, "seqs")
    seqs = sorted(tx.column(_UNEMBEDDED.where(listed), dataset=locked.id, seqs=list(windows)))
    _add_vectors(tx, locked, {seq: windows[seq] for seq in seqs})
    _mark_embedded(tx, locked, seqs)
    tx.save_dataset(locked)


def extend_vectors(tx: Transaction, dataset: DatasetRow, more: dict[int, tuple[int, Vector]]) -> None:
    """Give records of a locked dataset more vectors. `more` maps each to how many of its own to keep, and the new ones.

    All are stored again, since a cache needs a record's vectors to be adjacent. A record that has none is left alone.
    """
    v, own = s.vectors.c, defaultdict(list)
    theirs = v.dataset_id == dataset.id, tx.dialect.one_of(v.seq, "seqs")
    for _, seq, embedding in sorted(
        map(tuple, tx.rows(select(v.serial, v.seq, v.embedding).where(*theirs), seqs=list(more)))
    ):
        own[seq].append(tx.backend.vectors.decode(embedding))
    dataset.vectors -= tx.run(s.vectors.delete().where(*theirs), seqs=list(more)).rowcount
    _add_vectors(tx, dataset, {seq: np.vstack([*kept[: more[seq][0]], more[seq][1]]) for seq, kept in own.items()})
    tx.save_dataset(dataset)


def clear_vectors(tx: Transaction) -> None:
    """Delete every vector in the store, and mark every record as not embedded."""
    c = s.datasets.c
    tx.run(s.vectors.delete())
    claims.clear_points(tx)
    tx.run(s.records.update().values(embedded=False))
    tx.run(s.datasets.update().values(unembedded=c.records, vectors=0, vector_epoch=c.vector_epoch + 1))


def _mark_embedded(tx: Transaction, dataset: DatasetRow, seqs: list[int]) -> None:
    change = s.records.update().where(s.IN_DATASET, tx.dialect.one_of(s.records.c.seq, "seqs"))
    tx.run(change.values(embedded=True), dataset=dataset.id, seqs=seqs)
    dataset.unembedded -= len(seqs)


def _add_vectors(tx: Transaction, dataset: DatasetRow, windows: dict[int, Vector]) -> None:
    if not windows:
        return
    seqs = [seq for seq, matrix in windows.items() for _ in range(len(matrix))]
    encoded = tx.backend.vectors.encode(np.concatenate(list(windows.values())))
    numbered = enumerate(zip(seqs, encoded, strict=True), dataset.last_vector + 1)
    tx.insert(s.vectors, [(dataset.id, serial, seq, embedding) for serial, (seq, embedding) in numbered])
    dataset.last_vector += len(seqs)
    dataset.vectors += len(seqs)


def _unembedded_in(tx: Transaction, among: Clause, reach: Selection, *columns: Any) -> Select[Any]:
    holders = select(s.datasets.c.id).where(among, s.datasets.c.unembedded > 0)
    c = s.records.c
    return select(*columns).where(c.dataset_id.in_(holders), not_(c.embedded), reach.test(tx.dialect))
