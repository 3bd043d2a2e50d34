"""Where a note goes among the records already in its dataset: added, a repeat, or a new version."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from reverie.records import Record, Saved
from reverie.store import rows, versions
from reverie.store.appending import Appender, Indexed
from reverie.store.backend import DatasetRow, Transaction
from reverie.store.rows import Stored
from reverie.store.selection import Selection
from reverie.writing import backfilling, repeating, superseding
from reverie.writing.slots import same_text


@dataclass(frozen=True, slots=True)
class Draft:
    """A record that is ready to be stored."""

    record: Record
    indexed: Indexed
    private_to: str | None
    slot: bytes | None
    replaces: Sequence[Stored]
    #: The caller gave `at`, so the record may belong earlier in a history.
    dated: bool
    #: When the record that this corrects was last said again.
    affirmed: datetime | None


class Writer:
    """Writes drafts, in order, to one locked dataset."""

    def __init__(self, tx: Transaction, dataset: DatasetRow, reach: Selection, drafts: Sequence[Draft]) -> None:
        self._tx, self._dataset, self._reach = tx, dataset, reach
        self._appender = Appender(tx, dataset)
        self._taken = self._appender.taken(draft.slot for draft in drafts if draft.slot)

    def close(self) -> None:
        self._appender.close()

    def write(self, draft: Draft) -> Saved:
        tx, new, slot, affirmed = self._tx, draft.record, draft.slot, [draft.affirmed]
        replaced = [rows.reload(tx, old) for old in draft.replaces]  # An earlier note may have changed them.
        for old in replaced:
            superseding.require_last(tx, old)
            superseding.end(tx, self._reach, old, new.at)
        holder = self._holder(slot)
        repeats = holder is not None and holder.record.status == "current" and same_text(holder.record.text, new.text)
        if holder and not replaced:
            if draft.dated and backfilling.is_late(new, holder):
                return backfilling.file(self._appender, self._reach, new, draft.indexed, holder)
            if repeats:
                return repeating.repeat(tx, holder, new)
        if repeats and not new.key and new.until and new.until <= tx.time:
            slot = None  # An expired statement of a fact has no quarrel with the current one.
        elif holder:
            superseding.vacate(tx, self._reach, holder, new.at)
            if repeats:
                new = replace(new, sources=list(dict.fromkeys([*new.sources, *holder.record.sources])))
                affirmed += [holder.record.at, holder.affirmed]
            if repeats or new.key:
                replaced.append(holder)
        turn = next((old.turn for old in draft.replaces if old.record.thread == new.thread), None)
        last = repeating.last_affirmed(new.at, affirmed)
        seq = self._appender.add(new, draft.indexed, slot=slot, private_to=draft.private_to, turn=turn, affirmed=last)
        if slot:
            self._taken.add(slot)
        return self._linked(seq, new.id, replaced) or Saved(new.id, "added")

    def _holder(self, slot: bytes | None) -> Stored | None:
        if slot is None or slot not in self._taken:
            return None
        self._appender.flush()
        return rows.in_slot(self._tx, self._dataset, slot)

    def _linked(self, seq: int, id: str, earlier: Sequence[Stored]) -> Saved | None:
        """Put earlier versions in a record's history, and report it if any of them was superseded."""
        versions.link(self._tx, self._dataset, seq, "replaces", [old.seq for old in earlier])
        ended = [rows.reload(self._tx, old).record for old in earlier]
        superseded = [record for record in ended if record.status == "superseded"]
        return Saved(id, "replaced", superseded) if superseded else None
