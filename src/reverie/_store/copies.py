"""The copies of records that runs and threads of checkpoints hold, and erasing them with their records.

An entry lists its copies under "copies", and the table `copies` leads from a record's id to the journals.

The records into which a run copied a private record or a person's reply. They are erased with what they copy.

Which records each trace's call was given. A model may have repeated one in its own words, so they go together.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import literal, select, true

from reverie._store import datasets, journals, runs
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction
from reverie._text import checkpoint_copies, record_copies
from reverie._text.record_copies import COPY_OF
from reverie._types.records import Record

#: A replay does not read these fields, so a run can resume without them.
_DISPENSABLE = frozenset({"args", "reason", "goal", "copies", "secrets"})
#: How many ids one statement names.
_GROUP = 500

_c = s.copies.c


def flagged(kind: str, before: dict[str, Any], after: dict[str, Any], cause: str) -> dict[str, Any]:
    """Return a changed body, with the cause under "withheld" if a replay would read something that has changed."""

    def needed(body: dict[str, Any]) -> dict[str, Any]:
        fields = body | body["asked"] | {"asked": None} if isinstance(body.get("asked"), dict) else body
        return {name: value for name, value in fields.items() if name not in _DISPENSABLE}

    return after if kind in ("left", "briefing") or needed(before) == needed(after) else {"withheld": cause} | after


def existing(tx: Transaction, dataset: DatasetRow, ids: Collection[str]) -> dict[str, int | None]:
    """Return those of these ids that have not been erased, each with its dataset if it is derived from others."""
    found: dict[str, int | None] = {}
    c = s.records.c
    # Every index of records starts with the dataset, so each dataset costs a probe. The run's own is the likeliest.
    for where in (c.dataset_id == dataset.id, c.dataset_id.in_(select(s.datasets.c.id))):
        for group in _groups([id for id in ids if id not in found]):
            # The lock makes an erasure wait until the copy can be found. One that is under way counts as done.
            query = select(c.id, c.dataset_id, c.derived).where(where, c.id.in_(group))
            rows = tx.rows(query.with_for_update(read=True, key_share=True, skip_locked=True) if tx.locked else query)
            found |= {id: home if derived else None for id, home, derived in rows}
    for group in _groups(
        [id for id in ids if id not in found]
    ):  # These lapsed with a session, or stayed behind a load.
        found |= dict.fromkeys(tx.column(select(_c.record).where(_c.dataset_id == dataset.id, _c.record.in_(group))))
    return found


def _groups(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + _GROUP] for start in range(0, len(ids), _GROUP))


def erase(tx: Transaction, ids: list[str]) -> None:
    """Erase the copies of these records, in every dataset. A run that could not resume without one is stopped."""
    _erase(tx, [row for group in _groups(ids) for row in tx.rows(select(s.copies).where(_c.record.in_(group)))])


def erase_from(tx: Transaction, dropped: DatasetRow) -> None:
    """Erase the copies of the records in a dataset or session that is about to be dropped.

    If it is a session that only lapsed, an unfinished run keeps its copies, since it may wait for years.
    """
    ids = select(s.records.c.id).where(s.records.c.dataset_id == dropped.id)
    links = tx.rows(select(s.copies).where(_c.record.in_(ids), _c.dataset_id != dropped.id))
    _erase(tx, links, lapsed=dropped.lapsed(tx.now))


def erase_in(tx: Transaction, dataset: DatasetRow, runs: Iterable[journals.Journal], id: str) -> None:
    """Erase the copies with this id from these runs of a locked dataset."""
    holders = set(tx.column(select(_c.journal).where(_c.record == id, _c.dataset_id == dataset.id)))
    for run in runs:
        if run.journal in holders:
            _erase_in(tx, dataset, run, {id})


def _erase(tx: Transaction, links: Iterable[Sequence[Any]], *, lapsed: bool = False) -> None:
    holders: dict[tuple[int, int], set[str]] = defaultdict(set)
    for home, number, id in links:
        holders[home, number].add(id)
    if not holders:
        return
    homes = datasets.matching(tx, s.datasets.c.id.in_({home for home, _ in holders}))
    for found in datasets.in_lock_order(homes):
        if dataset := tx.lock(found):
            numbers = [number for home, number in holders if home == dataset.id]
            for run in journals.matching(tx, dataset, s.journals.c.journal.in_(numbers)):
                if not lapsed or runs.is_over(tx, run):
                    _erase_in(tx, dataset, run, holders[dataset.id, run.journal])


def _erase_in(tx: Transaction, dataset: DatasetRow, run: journals.Journal, ids: set[str]) -> None:
    is_broken = False
    for entry in journals.read_entries(tx, run):
        if entry.kind == "handoff":  # The next agent replays nothing from before it.
            is_broken = False
        if run.kind == "checkpoints":
            if not ids.isdisjoint(checkpoint_copies.marks_of(entry.body)):
                journals.rewrite_entry(
                    tx, run, entry.position, checkpoint_copies.without(entry.body, ids, record_copies.FORGOTTEN)
                )
        elif not ids.isdisjoint(record_copies.marks_of(entry.body)):
            body = flagged(
                entry.kind,
                entry.body,
                record_copies.without(entry.kind, entry.body, ids, record_copies.FORGOTTEN),
                "forgotten",
            )
            journals.rewrite_entry(tx, run, entry.position, body)
            is_broken |= "withheld" in body
    for group in _groups(sorted(ids)):
        tx.run(s.copies.delete().where(_c.dataset_id == dataset.id, _c.journal == run.journal, _c.record.in_(group)))
    # A process that is driving the run has the values, and may finish it. Only a resume is refused.
    if is_broken and (run.lease_until or 0) <= tx.now:
        runs.stop(tx, dataset, run.name, None)


#: Sets these rows of `quotations` apart from those of traces.
_PREFIX = "copy:"
_ID_LENGTH = 64

_q = s.quotations.c


def add_note(tx: Transaction, dataset: DatasetRow, seq: int, record: Record) -> None:
    """Index a new record by the ids in its metadata's "copy_of"."""
    if isinstance(copied := record.metadata.get(COPY_OF), list):
        ids = {id for id in copied if isinstance(id, str) and len(id) <= _ID_LENGTH and id.isprintable()}
        tx.insert(s.quotations, [(dataset.id, seq, _PREFIX + id) for id in ids])


def notes_of_records(tx: Transaction, dataset: DatasetRow, seqs: Collection[int] | None) -> dict[int, set[int]]:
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


def notes_of_replies(tx: Transaction, id: str) -> dict[int, set[int]]:
    """Return, by dataset, the records that copy the replies with this id."""
    return _by_dataset(tx.rows(select(_q.dataset_id, _q.seq).where(_q.record == _PREFIX + id)))


def _by_dataset(rows: Iterable[Sequence[int]]) -> dict[int, set[int]]:
    found = defaultdict(set)
    for home, seq in rows:
        found[home].add(seq)
    return found


def quoted_by(record: Record) -> set[str]:
    """Return the ids of the records that a trace's call was given, or none for any other record."""
    used = record.metadata.get("used") if record.kind == "trace" and "function" in record.metadata else None
    return {id for id in used if isinstance(id, str) and len(id) == len(record.id)} if isinstance(used, list) else set()


def add_quotations(tx: Transaction, dataset: DatasetRow, seq: int, trace: Record) -> None:
    """Index a new trace by the records that it used."""
    tx.insert(s.quotations, [(dataset.id, seq, id) for id in quoted_by(trace)])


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
