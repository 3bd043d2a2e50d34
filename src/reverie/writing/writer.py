"""Where a draft goes among the records already in its dataset: added, a repeat, or a new version."""

from collections.abc import Sequence
from dataclasses import replace

from reverie.records import Saved
from reverie.store import relations, rows, versions
from reverie.store.appending import Appender
from reverie.store.backend import DatasetRow, Transaction
from reverie.store.rows import Stored
from reverie.store.selection import Selection
from reverie.writing import backfilling, repeating, superseding
from reverie.writing.consolidating import Consolidator, Findings
from reverie.writing.deferring import defers
from reverie.writing.drafts import Draft
from reverie.writing.rewording import Rewordings
from reverie.writing.slots import same_text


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
        self._consolidator = Consolidator(self._appender, every, cosines, rewordings or Rewordings(asking=False))

    def close(self) -> None:
        self._appender.close()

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
        known = set(relations.derived_from(self._tx, self._dataset, [source.seq]))
        siblings, results = {source.seq, *known}, []
        for fact in facts:
            saved, stored = self._place(replace(fact, read_from=source.record), siblings)
            results.append(saved)
            if stored and stored.seq not in siblings:
                siblings.add(stored.seq)
                versions.link(self._tx, self._dataset, stored.seq, "derives", [source.seq])
        return results

    def _place(self, draft: Draft, siblings: set[int]) -> tuple[Saved, Stored | None]:
        """The result, and the record that now says this unless it went into a key's history."""
        tx, new, slot, affirmed = self._tx, draft.record, draft.slot, [draft.affirmed]
        replaced = [rows.reload(tx, old) for old in draft.replaces]  # An earlier note may have changed them.
        for old in replaced:
            superseding.require_last(tx, old)
            superseding.end(tx, self._reach, old, new.at)
        holder = self._holder(slot, stated=not new.derived)
        repeats = holder is not None and holder.record.status == "current" and same_text(holder.record.text, new.text)
        found = None
        if holder and not replaced:
            has_versions = new.key or versions.adjacent(tx, holder, "earlier")
            if draft.dated and has_versions and backfilling.is_late(new, holder):
                return backfilling.file(self._appender, self._reach, new, draft.indexed, holder), None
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
        stored = Stored(self._dataset, seq, draft.private_to, turn, new, last)
        settled = self._consolidator.settle(stored, draft.indexed, found)
        return self._linked(stored, replaced) or settled, stored

    def _holder(self, slot: bytes | None, *, stated: bool) -> Stored | None:
        """What a caller states gets a record of its own, even if it has already been read from some text."""
        if slot is None or slot not in self._taken:
            return None
        self._appender.flush()
        holder = rows.in_slot(self._tx, self._dataset, slot)
        if holder and holder.record.derived and stated:
            versions.change(self._tx, holder, slot=None)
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
            and not versions.follow(tx, held.dataset, [held.seq], "earlier", versions.HISTORY)
        )
        saved = repeating.repeat(tx, held, new, backdate=backdate)
        if found.updates and held.record.status == "current":
            self._consolidator.settle(rows.reload(tx, held), None, Findings(updates=found.updates))
        return saved, held

    def _linked(self, stored: Stored, earlier: Sequence[Stored]) -> Saved | None:
        """Put earlier versions in a record's history, and report it if any of them was superseded."""
        versions.link(self._tx, self._dataset, stored.seq, "replaces", [old.seq for old in earlier])
        for old in earlier:
            self._consolidator.changed(old)
        ended = [rows.reload(self._tx, old).record for old in earlier]
        superseded = [record for record in ended if record.status == "superseded"]
        return Saved(stored.record.id, "replaced", superseded) if superseded else None
