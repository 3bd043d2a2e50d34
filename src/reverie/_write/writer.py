"""Where a draft goes among the records already in its dataset: added, a repeat, or a new version."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from reverie._store import links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.insert import Appender
from reverie._store.records import Stored
from reverie._store.selection import Selection
from reverie._types.records import Record, Saved
from reverie._write import disputes, versions
from reverie._write.authority import any_defers, defers, is_agents, voices
from reverie._write.consolidate import Consolidator, Findings, Rewordings
from reverie._write.drafts import Draft, is_repeat, same_text
from reverie._write.repeats import last_affirmed, repeat, restated

_CURRENT = Selection(None, "/", status="current")


def _end_replaced(tx: Transaction, reach: Selection, draft: Draft) -> tuple[list[Stored], list[Stored]]:
    """End the records that a draft names in `replaces`. Return those, and the ones that it may only dispute."""
    replaced, disputed = [], []
    for named in draft.replaces:
        old = records.reload(tx, named)  # An earlier note may have changed it.
        versions.require_last(tx, old)
        may_defer = is_agents(draft.record) and not draft.corrects and old.record.status == "current"
        if may_defer and any_defers([draft.record], voices(tx, old)):
            disputed.append(old)
        else:
            versions.end(tx, reach, old, draft.record.at)
            replaced.append(old)
    return replaced, disputed


def _is_late(tx: Transaction, draft: Draft, holder: Stored) -> bool:
    """Return whether a draft belongs before the holder: it is dated so, or the holder still waits for its date."""
    if not (draft.dated or versions.is_still_to_come(tx, holder)):
        return False
    has_versions = draft.record.key or links.adjacent(tx, holder, "earlier")
    return bool(has_versions) and versions.is_late(draft.record, holder)


class Writer:
    """Writes drafts, in order, to one locked dataset. `cosines` is the embedder's range, if they have vectors."""

    def __init__(
        self,
        tx: Transaction,
        dataset: DatasetRow,
        reach: Selection,
        drafts: Sequence[Draft],
        cosines: tuple[float, float] | None,
        rewordings: Rewordings | None = None,
    ) -> None:
        self._tx, self._dataset, self._reach = tx, dataset, reach
        self._appender = Appender(tx, dataset)
        every = [one for draft in drafts for one in (draft, *draft.facts)]
        self._taken = self._appender.taken(draft.slot for draft in every if draft.slot)
        self._has_beside = any(draft.record.key for draft in drafts) and records.any_beside_key(tx, dataset)
        #: The records that are dated ahead, and may have gained an earlier version.
        self._ahead: set[int] = set()
        self._consolidator = Consolidator(self._appender, every, cosines, rewordings or Rewordings(asking=False))

    def close(self) -> None:
        self._appender.close()
        versions.hold_back(self._tx, self._dataset, self._ahead)

    def write(self, draft: Draft) -> Saved:
        saved, stored = self._place(draft, set())
        if stored is None or not draft.facts or stored.record.status == "superseded":
            return saved
        effects = [saved, *self.derive(stored, draft.facts)]
        if saved.outcome == "duplicate" and all(one.outcome in ("duplicate", "added") for one in effects):
            return saved
        related = [record for one in effects if one.outcome != "duplicate" for record in one.related]
        strongest = max((one.outcome for one in effects), key=("duplicate", "added", "disputed", "replaced").index)
        return Saved(saved.id, strongest, related)

    def derive(self, source: Stored, facts: Sequence[Draft]) -> list[Saved]:
        """Store facts that were read from a record, each consolidated by itself."""
        known = set(links.derived_from(self._tx, self._dataset, [source.seq]))
        siblings, results = {source.seq, *known}, []
        for fact in facts:
            saved, stored = self._place(replace(fact, read_from=source.record), siblings)
            results.append(saved)
            if stored and stored.seq not in siblings:
                siblings.add(stored.seq)
                links.link(self._tx, self._dataset, stored.seq, "derives", [source.seq])
        return results

    def _place(self, draft: Draft, siblings: set[int]) -> tuple[Saved, Stored | None]:
        """The result, and the record that now says this unless it went into a key's history."""
        replaced, disputed = _end_replaced(self._tx, self._reach, draft)
        holder, beside = self._holders(draft)
        if holder and draft.record.key and not draft.replaces:
            draft = replace(draft, record=versions.as_repeat(draft.record, holder.record))
        if holder and draft.record.key and versions.stands_beside(draft.record, holder.record):
            saved, stored = self._add_beside(draft, replaced, beside)
            return self._dispute(saved, stored, [holder, *beside, *disputed]), stored
        saved, placed = self._take_slot(draft, siblings, replaced, holder, beside)
        return self._dispute(saved, placed, disputed) if placed and disputed else saved, placed

    def _holders(self, draft: Draft) -> tuple[Stored | None, list[Stored]]:
        """Return the record in the draft's slot, and the others that are current under its key."""
        if not (draft.slot and draft.record.key and self._has_beside):
            return self._holder(draft.slot, stated=not draft.record.derived), []
        self._appender.flush()
        found = versions.holders(self._tx, self._dataset, draft.record, draft.private_to, draft.slot)
        return next(iter(found), None), found[1:]

    def _add_beside(self, draft: Draft, replaced: list[Stored], beside: list[Stored]) -> tuple[Saved, Stored]:
        """Store a keyed draft with no slot, since the key's holder stays current."""
        if not replaced and (own := next((old for old in beside if is_repeat(old.record, draft.record)), None)):
            return self._repeat(own, draft, Findings())
        self._has_beside = True
        replaced = [*replaced, *versions.end_beside(self._tx, self._reach, draft.record, beside)]
        stored = self._add(draft, draft.record, None, [draft.affirmed])
        return self._linked(stored, replaced) or Saved(stored.record.id, "added"), stored

    def _dispute(self, saved: Saved, stored: Stored, others: Sequence[Stored]) -> Saved:
        """Link a record to the current ones that it was meant to replace and could not."""
        self._appender.flush()
        current = records.with_seqs(self._tx, self._dataset, _CURRENT, {stored.seq, *(old.seq for old in others)})
        rivals = [old for old in current if not same_text(old.record.text, stored.record.text)]
        if not rivals or stored.seq not in {one.seq for one in current}:
            return saved
        disputes.dispute(self._tx, stored, rivals)
        related = [*(old.record for old in rivals), *(saved.related if saved.outcome != "duplicate" else [])]
        return Saved(saved.id, "disputed", list({record.id: record for record in related}.values()))

    def _take_slot(
        self, draft: Draft, siblings: set[int], replaced: list[Stored], holder: Stored | None, beside: list[Stored]
    ) -> tuple[Saved, Stored | None]:
        """Place a draft as a late note, a repeat, a new version or a new fact."""
        tx, new, slot, affirmed = self._tx, draft.record, draft.slot, [draft.affirmed]
        repeats = holder is not None and holder.record.status == "current" and is_repeat(holder.record, new)
        found = None
        if holder and not replaced:
            if _is_late(tx, draft, holder):
                self._note_ahead([holder])
                return versions.file(self._appender, self._reach, new, draft.indexed, holder), None
            if repeats and (found := self._consolidator.earlier_spell(new, holder)):
                holder = slot = None
            elif repeats:
                found = self._consolidator.examine(draft, {*siblings, holder.seq}, is_held=True)
                return self._repeat(holder, draft, found)
        elif holder and repeats and not (new.key or draft.corrects) and defers(new, holder.record):
            saved, _ = self._repeat(holder, draft, Findings())  # As its next version, the draft would take its place.
            return self._linked(holder, replaced) or saved, holder
        found = found or self._consolidator.examine(draft, siblings)
        if found.repeats:
            return self._repeat(found.repeats, draft, found)
        if repeats and not new.key and new.until and new.until <= tx.time:
            slot = None  # An expired statement of a fact has no quarrel with the current one.
        elif holder:
            versions.vacate(tx, self._reach, holder, new.at)
            if repeats:
                new = replace(new, sources=list(dict.fromkeys([*new.sources, *holder.record.sources])))
                affirmed += [holder.record.at, holder.affirmed]
            elif new.key and not draft.replaces:
                new = restated(holder.record, new)
            if repeats or new.key:
                replaced = [*replaced, holder, *versions.end_beside(tx, self._reach, new, beside)]
        stored = self._add(draft, new, slot, affirmed)
        self._note_ahead(found.outdated_by)
        settled = self._consolidator.settle(stored, draft.indexed, found)
        return self._linked(stored, replaced) or settled, stored

    def _add(self, draft: Draft, new: Record, slot: bytes | None, affirmed: list[datetime | None]) -> Stored:
        turn = next((old.turn for old in draft.replaces if old.record.thread == new.thread), None)
        last = last_affirmed(new.at, affirmed)
        seq = self._appender.add(new, draft.indexed, slot=slot, private_to=draft.private_to, turn=turn, affirmed=last)
        if slot:
            self._taken.add(slot)
        stored = Stored(self._dataset, seq, draft.private_to, turn, new, last)
        self._note_ahead([stored])
        return stored

    def _note_ahead(self, records: Sequence[Stored]) -> None:
        self._ahead.update(one.seq for one in records if one.record.at > self._tx.time)

    def _holder(self, slot: bytes | None, *, stated: bool) -> Stored | None:
        """What a caller states gets a record of its own, even if it has already been read from some text."""
        if slot is None or slot not in self._taken:
            return None
        self._appender.flush()
        holder = records.in_slot(self._tx, self._dataset, slot)
        if holder and holder.record.derived and stated:
            links.change_records(self._tx, holder, slot=None)
            return None
        return holder

    def _repeat(self, held: Stored, draft: Draft, found: Findings) -> tuple[Saved, Stored]:
        """Said again now, a fact also updates what was said since it was first."""
        tx, new = self._tx, draft.record
        self._appender.flush_for([held.seq])
        self._consolidator.changed(held)
        if new.derived and not held.record.derived:
            return Saved(held.record.id, "duplicate", [held.record]), held
        is_earlier = held.record.status == "current" and new.at < held.record.at and not new.key
        backdate = (
            is_earlier
            and not found.outdated_by
            and not links.follow(tx, held.dataset, [held.seq], "earlier", links.HISTORY)
        )
        saved = repeat(tx, held, new, backdate=backdate)
        if found.updates and held.record.status == "current":
            self._consolidator.settle(records.reload(tx, held), None, Findings(updates=found.updates))
        return saved, held

    def _linked(self, stored: Stored, earlier: Sequence[Stored]) -> Saved | None:
        """Put earlier versions in a record's history, and report it if any of them was superseded."""
        links.link(self._tx, self._dataset, stored.seq, "replaces", [old.seq for old in earlier])
        for old in earlier:
            self._consolidator.changed(old)
        ended = [records.reload(self._tx, old).record for old in earlier]
        superseded = [record for record in ended if record.status == "superseded"]
        return Saved(stored.record.id, "replaced", superseded) if superseded else None
