"""Tracks copies of records' text, so that erasing a record erases its copies too.

The table `copies` lists the journals whose entries hold a copy. The table `quotations` lists the records that can hold
one: traces of calls that were given the record, and notes into which a run copied a private record or a person's reply.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sqlalchemy import literal, select, true

from reverie._store import datasets, journals, runs
from reverie._store import schema as s
from reverie._store.backend import Clause, DatasetRow, Transaction, batched
from reverie._text import checkpoint_copies, record_copies
from reverie._text.record_copies import COPY_OF, FORGOTTEN
from reverie._types.records import Record

#: The fields of an entry that a replay does not read, so that a run can resume without them.
_NOT_REPLAYED = frozenset({"args", "reason", "goal", "copies", "secrets"})
#: How many ids one statement names.
_GROUP = 500
#: Precedes the id in a note's rows of `quotations`, to tell them from a trace's.
_NOTE_PREFIX = "copy:"
_MAX_ID_LENGTH = 64

_copy, _quotation = s.copies.c, s.quotations.c
_QUOTING = select(_quotation.dataset_id, _quotation.seq)


def flag_if_broken(kind: str, before: dict[str, Any], after: dict[str, Any], cause: str) -> dict[str, Any]:
    """Return the edited run entry `after`, flagged as "withheld" for `cause` if the edit makes it unfit to replay."""

    def replayed(body: dict[str, Any]) -> dict[str, Any]:
        fields = body | body["asked"] | {"asked": None} if isinstance(body.get("asked"), dict) else body
        return {name: value for name, value in fields.items() if name not in _NOT_REPLAYED}

    is_intact = kind in ("left", "briefing") or replayed(before) == replayed(after)
    return after if is_intact else {"withheld": cause} | after


def not_erased(tx: Transaction, dataset: DatasetRow, ids: Collection[str]) -> dict[str, int | None]:
    """Return the `ids` whose records were not erased. A derived record maps to its dataset's id, any other to None."""
    found: dict[str, int | None] = {}
    c = s.records.c
    # Every index of records starts with the dataset, so each dataset costs one lookup. Try `dataset` first.
    for where in (c.dataset_id == dataset.id, c.dataset_id.in_(select(s.datasets.c.id))):
        wanted = [id for id in ids if id not in found]
        for group in batched(wanted, _GROUP):  # With `one_of`, SQLite would scan the whole dataset.
            # The lock makes an erasure wait until the new copy is indexed. An erasure under way counts as done.
            query = select(c.id, c.dataset_id, c.derived).where(where, c.id.in_(group))
            rows = tx.rows(query.with_for_update(read=True, key_share=True, skip_locked=True) if tx.locked else query)
            found |= {id: dataset_id if derived else None for id, dataset_id, derived in rows}
    # An id that is still in `copies` was not erased: its session expired, or a load did not bring the record along.
    if missing := [id for id in ids if id not in found]:
        indexed = select(_copy.record).where(_copy.dataset_id == dataset.id, tx.dialect.one_of(_copy.record, "ids"))
        found |= dict.fromkeys(tx.column(indexed, ids=missing))
    return found


def erase_copies(tx: Transaction, ids: list[str]) -> None:
    """Erase the copies of the records `ids` from all journals, and stop any run that cannot resume without them."""
    _erase(tx, tx.rows(select(s.copies).where(tx.dialect.one_of(_copy.record, "ids")), ids=ids))


def erase_copies_of_dataset(tx: Transaction, dropped: DatasetRow) -> None:
    """Erase the copies of all records in a dataset or session that is about to be dropped.

    If `dropped` is a session that merely expired, unfinished runs keep their copies, since a run may wait for years.
    """
    ids = select(s.records.c.id).where(s.records.c.dataset_id == dropped.id)
    links = tx.rows(select(s.copies).where(_copy.record.in_(ids), _copy.dataset_id != dropped.id))
    _erase(tx, links, spare_unfinished=dropped.is_expired(tx.now))


def erase_from_runs(tx: Transaction, dataset: DatasetRow, runs: Iterable[journals.Journal], id: str) -> None:
    """Erase from `runs` all text that was copied from `id`, which identifies a record or one user's replies."""
    holders = set(tx.column(select(_copy.journal).where(_copy.record == id, _copy.dataset_id == dataset.id)))
    for run in runs:
        if run.journal in holders:
            _erase_from_journal(tx, dataset, run, {id})


def add_quotations(tx: Transaction, dataset: DatasetRow, seq: int, record: Record) -> None:
    """Store which other records the new `record` quotes, so that erasing any of them also erases `record`."""
    ids = quoted_by(record)
    if isinstance(copied := record.metadata.get(COPY_OF), list):
        valid = (id for id in copied if isinstance(id, str) and len(id) <= _MAX_ID_LENGTH and id.isprintable())
        ids.update(_NOTE_PREFIX + id for id in valid)
    tx.insert(s.quotations, [(dataset.id, seq, id) for id in ids])


def quoted_by(record: Record) -> set[str]:
    """Return the ids of the memories given to the call that a trace record logs. Other kinds of record have none."""
    used = record.metadata.get("used") if record.kind == "trace" and "function" in record.metadata else None
    return {id for id in used if isinstance(id, str) and len(id) == len(record.id)} if isinstance(used, list) else set()


def notes_of_records(tx: Transaction, dataset: DatasetRow, seqs: Collection[int] | None) -> dict[int, set[int]]:
    """Find the notes that copy text from the records `seqs` (None for all). Return their numbers by dataset id."""
    return _quoting(tx, dataset, seqs, _quotation.record == literal(_NOTE_PREFIX) + s.records.c.id)


def notes_of_replies(tx: Transaction, id: str) -> dict[int, set[int]]:
    """Find the notes that copy a user's replies to runs, tracked as `id`. Return their numbers by dataset id."""
    return _by_dataset(tx.rows(_QUOTING.where(_quotation.record == _NOTE_PREFIX + id)))


def traces_of(
    tx: Transaction, dataset: DatasetRow, seqs: Collection[int] | None, *, of_traces: bool = False
) -> dict[int, set[int]]:
    """Find the traces of calls that were given the records `seqs` (None for all). Return their numbers by dataset id.

    Traces among `seqs` are ignored unless `of_traces` is true. Each call recalls the traces before it, so otherwise
    erasing one trace would erase all later ones.
    """
    quoted = s.records.c
    return _quoting(tx, dataset, seqs, _quotation.record == quoted.id, true() if of_traces else quoted.kind != "trace")


def _erase(tx: Transaction, links: Iterable[Sequence[Any]], *, spare_unfinished: bool = False) -> None:
    """Erase copied record text from journals. Each of `links` is a (dataset id, journal number, record id) row."""
    holders: dict[tuple[int, int], set[str]] = defaultdict(set)
    for dataset_id, number, id in links:
        holders[dataset_id, number].add(id)
    if not holders:
        return
    affected = datasets.matching(tx, s.datasets.c.id.in_({dataset_id for dataset_id, _ in holders}))
    for dataset in datasets.lock_each(tx, affected):
        numbers = [number for dataset_id, number in holders if dataset_id == dataset.id]
        for run in journals.matching(tx, dataset, s.journals.c.journal.in_(numbers)):
            if not spare_unfinished or runs.is_over(tx, run):
                _erase_from_journal(tx, dataset, run, holders[dataset.id, run.journal])


def _erase_from_journal(tx: Transaction, dataset: DatasetRow, run: journals.Journal, ids: set[str]) -> None:
    """Replace the text of the records `ids` with a placeholder throughout a run or a thread of checkpoints."""
    is_broken = False
    for entry in journals.read_entries(tx, run):
        if entry.kind == "handoff":  # The next agent replays nothing from before the handoff.
            is_broken = False
        if run.kind == "checkpoints":
            if not ids.isdisjoint(checkpoint_copies.marks_of(entry.body)):
                erased = checkpoint_copies.replace_copies(entry.body, ids, FORGOTTEN)
                journals.rewrite_entry(tx, run, entry.position, erased)
        elif not ids.isdisjoint(record_copies.marks_of(entry.body)):
            erased = record_copies.replace_copies(entry.kind, entry.body, ids, FORGOTTEN)
            body = flag_if_broken(entry.kind, entry.body, erased, "forgotten")
            journals.rewrite_entry(tx, run, entry.position, body)
            is_broken |= "withheld" in body
    own = _copy.dataset_id == dataset.id, _copy.journal == run.journal
    tx.run(s.copies.delete().where(*own, tx.dialect.one_of(_copy.record, "ids")), ids=list(ids))
    # A process that is executing the run has the values in memory, and may finish it. Only a resume is refused.
    if is_broken and (run.lease_until or 0) <= tx.now:
        runs.stop(tx, dataset, run.name, None)


def _by_dataset(rows: Iterable[Sequence[int]]) -> dict[int, set[int]]:
    found = defaultdict(set)
    for dataset_id, seq in rows:
        found[dataset_id].add(seq)
    return found


def _quoting(tx: Transaction, dataset: DatasetRow, seqs: Collection[int] | None, *join: Clause) -> dict[int, set[int]]:
    """Find the records that quote `seqs`, joined by the SQL conditions `join`. Return their numbers by dataset id."""
    quoted, own = s.records.c, s.records.alias("own").c
    # A load keeps ids, so several datasets may have one id. It then means the record in the quoting dataset.
    has_its_own = select(own.seq).where(own.dataset_id == _quotation.dataset_id, own.id == quoted.id).exists()
    query = _QUOTING.where(quoted.dataset_id == dataset.id, *join)
    query = query.where((_quotation.dataset_id == dataset.id) | ~has_its_own)
    if seqs is None:
        return _by_dataset(tx.rows(query))
    return _by_dataset(tx.rows(query.where(tx.dialect.one_of(quoted.seq, "seqs")), seqs=[*seqs]))
