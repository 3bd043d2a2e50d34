"""The copies of records that runs and threads of checkpoints hold, and erasing them with their records.

An entry lists its copies under "copies", and the table `copies` leads from a record's id to the journals.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import select

from reverie._store import datasets, entries, journals, runs
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction
from reverie._text import checkpoint_copies, record_copies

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
        if dataset := datasets.lock(tx, found):
            numbers = [number for home, number in holders if home == dataset.id]
            for run in journals.matching(tx, dataset, s.journals.c.journal.in_(numbers)):
                if not lapsed or runs.is_over(tx, run):
                    _erase_in(tx, dataset, run, holders[dataset.id, run.journal])


def _erase_in(tx: Transaction, dataset: DatasetRow, run: journals.Journal, ids: set[str]) -> None:
    is_broken = False
    for entry in entries.read(tx, run):
        if entry.kind == "handoff":  # The next agent replays nothing from before it.
            is_broken = False
        if run.kind == "checkpoints":
            if not ids.isdisjoint(checkpoint_copies.marks_of(entry.body)):
                entries.rewrite(
                    tx, run, entry.position, checkpoint_copies.without(entry.body, ids, record_copies.FORGOTTEN)
                )
        elif not ids.isdisjoint(record_copies.marks_of(entry.body)):
            body = flagged(
                entry.kind,
                entry.body,
                record_copies.without(entry.kind, entry.body, ids, record_copies.FORGOTTEN),
                "forgotten",
            )
            entries.rewrite(tx, run, entry.position, body)
            is_broken |= "withheld" in body
    for group in _groups(sorted(ids)):
        tx.run(s.copies.delete().where(_c.dataset_id == dataset.id, _c.journal == run.journal, _c.record.in_(group)))
    # A process that is driving the run has the values, and may finish it. Only a resume is refused.
    if is_broken and (run.lease_until or 0) <= tx.now:
        runs.stop(tx, dataset, run.name, None)
