"""Stores each draft as a new record, a repeat, a new version or one side of a dispute. `_place` lists the cases."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from reverie._store import links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.insert import Appender, Indexed
from reverie._store.records import Stored
from reverie._store.selection import Selection
from reverie._types.records import Saved
from reverie._write import backfill, derived, disputes, repeats, versions
from reverie._write.authority import any_defers, defers, with_source_texts
from reverie._write.consolidate import Consolidator, Findings, supersede
from reverie._write.drafts import Draft, is_repeat, same_text
from reverie._write.statements import Statement

#: Without a limit, a fact that was repeated under many request ids would dispute every copy of a conflicting fact.
_MAX_DISPUTES = 20
_WEAKEST_OUTCOME_FIRST = ("duplicate", "added", "disputed", "replaced")


class Writer:
    """Writes a batch of prepared records (drafts), in order, to one locked dataset. Call `close` at the end.

    `visible` selects the records that the caller can see. `statements` has the judge's verdicts, from a `Comparison`.
    """

    def __init__(
        self,
        tx: Transaction,
        dataset: DatasetRow,
        visible: Selection,
        drafts: Sequence[Draft],
        statements: Mapping[Indexed, Statement],
    ) -> None:
        self._tx, self._dataset, self._visible = tx, dataset, visible
        self._appender = Appender(tx, dataset)
        with_facts = [one for draft in drafts for one in (draft, *draft.facts)]
        self._taken_slots = self._appender.taken_slots(draft.slot for draft in with_facts if draft.slot)
        self._has_coexisting = any(draft.record.key for draft in drafts) and records.has_others_with_key(tx, dataset)
        #: The records that start in the future, and may have gained an earlier version.
        self._future: set[int] = set()
        self._consolidator = Consolidator(self._appender, statements)

    def write(self, draft: Draft) -> Saved:
        """Store `draft` and its extracted facts. Return one result, with the most significant of their outcomes."""
        outdated = self._outdated_facts(draft) if draft.facts and draft.replaces else {}
        saved, stored = self._place(draft, set())
        if stored is None or not draft.facts or stored.record.status == "superseded":
            return saved
        if kept := {outdated[fact.record.text].seq for fact in draft.facts if fact.record.text in outdated}:
            for seq in kept - links.derived_from(self._tx, self._dataset, [stored.seq]).keys():
                links.add_links(self._tx, self._dataset, seq, "derives", [stored.seq])
        results = [saved, *self.derive(stored, [fact for fact in draft.facts if fact.record.text not in outdated])]
        if saved.outcome == "duplicate" and all(one.outcome in ("duplicate", "added") for one in results):
            return saved
        related = [record for one in results if one.outcome != "duplicate" for record in one.related]
        return Saved(saved.id, max((one.outcome for one in results), key=_WEAKEST_OUTCOME_FIRST.index), related)

    def derive(self, source: Stored, facts: Sequence[Draft]) -> list[Saved]:
        """Store `facts`, which were extracted from `source`, and link each one to `source`."""
        siblings, results = {source.seq, *links.derived_from(self._tx, self._dataset, [source.seq])}, []
        for fact in facts:
            saved, stored = self._place(replace(fact, extracted_from=source.record), siblings)
            results.append(saved)
            if stored and stored.seq not in siblings:
                siblings.add(stored.seq)
                links.add_links(self._tx, self._dataset, stored.seq, "derives", [source.seq])
        return results

    def apply_verdicts(self, draft: Draft, stored: Stored) -> bool:
        """Apply the verdicts on `draft`, which was stored unjudged as `stored`. Return whether it was merged."""
        found = self._consolidator.findings(draft, {stored.seq, *derived.siblings(self._tx, stored)})
        kept = found.repeats if not stored.record.derived else None
        if kept and kept.record.status == "current":
            repeats.merge(self._tx, kept, stored.record, backdate=stored.record.at < kept.record.at)
            versions.end(self._tx, records.UNRESTRICTED, stored, stored.record.at)
            links.add_links(self._tx, self._dataset, kept.seq, "replaces", [stored.seq])
            self._apply_findings(records.reload(self._tx, kept), Findings(updates=found.updates))
            return True
        self._track_future([stored, *found.outdated_by])
        if found.outdated_by:
            backfill.insert_outdated_fact(self._appender, stored, found)
        else:
            self._apply_findings(stored, Findings(updates=found.updates))
            disputes.open_disputes(self._tx, stored, found.conflicts[:_MAX_DISPUTES])
        return False

    def close(self) -> None:
        self._appender.close()
        if self._future:
            versions.mark_scheduled(self._tx, self._dataset, self._future)

    def _outdated_facts(self, draft: Draft) -> dict[str, Stored]:
        """Return, by text, the corrected or superseded facts of the texts that `draft` is a new version of.

        A sentence that the new version leaves as it was must stay outdated, or it would undo its own correction.
        """
        self._appender.flush()
        by_text = derived.facts_by_text(self._tx, self._dataset, [old.seq for old in draft.replaces])
        facts = [fact for own in by_text.values() for fact in own if fact.private_to == draft.private_to]
        current = {fact.record.text for fact in facts if fact.record.status != "superseded"}
        return {
            fact.record.text: fact
            for fact in facts
            if fact.record.text not in current and (draft.corrects or links.adjacent_versions(self._tx, fact, "later"))
        }

    def _place(self, draft: Draft, siblings: set[int]) -> tuple[Saved, Stored | None]:
        """Store one draft. Return the result and the stored record, which is None if it became a past version.

        The holder is the record that already has the draft's key or, without a key, exactly its text and details.
        `siblings` are the records that come from the same text as `draft`.
        """
        replaced, disputed = self._end_replaced(draft) if draft.replaces else ([], [])
        holder, coexisting = self._find_holder(draft)
        if holder and draft.record.key and not draft.replaces:
            draft = replace(draft, record=versions.complete_if_repeat(draft.record, holder.record))

        if holder is None:
            saved, stored = self._consolidate(draft, None, replaced, siblings)
        elif draft.record.key and versions.coexists_with(draft.record, holder.record):
            saved, stored = self._add_coexisting(draft, coexisting, replaced)
            disputed = [holder, *coexisting, *disputed]
        elif not replaced and _is_late(self._tx, draft, holder):
            self._track_future([holder])
            return backfill.insert_version(self._appender, self._visible, draft, holder), None
        elif not replaced and _is_exact_repeat(draft, holder):
            saved, stored = self._merge_exact_repeat(draft, holder, siblings)
        elif draft.record.key:
            saved, stored = self._add_key_version(draft, holder, coexisting, replaced)
        elif _is_exact_repeat(draft, holder):
            saved, stored = self._replace_with_repeat(draft, holder, replaced)
        else:  # The holder is not current, so the fact is stated afresh.
            saved, stored = self._consolidate(draft, holder, replaced, siblings)
        self._consolidator.placed(draft, stored)
        return self._dispute(saved, stored, disputed) if disputed else saved, stored

    def _end_replaced(self, draft: Draft) -> tuple[list[Stored], list[Stored]]:
        """Supersede the records that `draft` replaces. Return those, and the ones that an agent may only dispute."""
        replaced, disputed = [], []
        for named in draft.replaces:
            old = records.reload(self._tx, named)  # An earlier note may have changed it.
            versions.require_last(self._tx, old)
            may_defer = draft.is_from_agent and not draft.corrects and old.record.status == "current"
            if may_defer and any_defers([draft.record], with_source_texts(self._tx, old)):
                disputed.append(old)
            else:
                versions.end(self._tx, self._visible, old, draft.record.at)
                replaced.append(old)
        return replaced, disputed

    def _find_holder(self, draft: Draft) -> tuple[Stored | None, list[Stored]]:
        """Return the stored record with the key or exact fact of `draft`, if any, and that key's other values."""
        if draft.slot and draft.record.key and self._has_coexisting:
            self._appender.flush()
            found = versions.rank_under_key(self._tx, self._dataset, draft.record, draft.private_to, draft.slot)
            return next(iter(found), None), found[1:]
        if draft.slot is None or draft.slot not in self._taken_slots:
            return None, []
        self._appender.flush()
        holder = records.in_slot(self._tx, self._dataset, draft.slot)
        # What a caller states gets a record of its own, even if the same fact was already extracted from a text.
        if holder and holder.record.derived and not draft.record.derived:
            links.update_record(self._tx, holder, slot=None)
            return None, []
        return holder, []

    def _consolidate(
        self, draft: Draft, outdated_holder: Stored | None, replaced: list[Stored], siblings: set[int]
    ) -> tuple[Saved, Stored]:
        """Compare `draft` with similar facts. Merge it into a fact that it repeats, or else add it as a record."""
        found = self._consolidator.findings(draft, siblings)
        if found.repeats:
            return self._merge(draft, found.repeats, found)
        if outdated_holder:
            versions.free_slot(self._tx, self._visible, outdated_holder, draft.record.at)
        return self._add(draft, found, replaced)

    def _add_coexisting(self, draft: Draft, coexisting: list[Stored], replaced: list[Stored]) -> tuple[Saved, Stored]:
        """Store `draft` as a secondary value of its key, leaving the key's main value current."""
        if not replaced and (same := next((old for old in coexisting if is_repeat(old.record, draft.record)), None)):
            return self._merge(draft, same, Findings())
        self._has_coexisting = True
        ended = versions.end_coexisting(self._tx, self._visible, draft.record, coexisting)
        return self._add(replace(draft, slot=None), Findings(), [*replaced, *ended])

    def _merge_exact_repeat(self, draft: Draft, holder: Stored, siblings: set[int]) -> tuple[Saved, Stored]:
        """Merge `draft` into the identical `holder`, unless the fact had another value between their two dates."""
        found = self._consolidator.find_earlier_period(draft, holder)
        if found is None:
            found = self._consolidator.findings(draft, {*siblings, holder.seq})
            return self._merge(draft, holder, found)
        if found.repeats:
            return self._merge(draft, found.repeats, found)
        return self._add(replace(draft, slot=None), found, [])

    def _add_key_version(
        self, draft: Draft, holder: Stored, coexisting: list[Stored], replaced: list[Stored]
    ) -> tuple[Saved, Stored]:
        """Store `draft` as the next version of `holder`, the record that has the same key."""
        found = self._consolidator.findings(draft, set())
        versions.free_slot(self._tx, self._visible, holder, draft.record.at)
        if _is_exact_repeat(draft, holder):
            draft = repeats.inherit_sources(draft, holder)
        elif not draft.replaces:
            draft = replace(draft, record=repeats.inherit_trust(draft.record, holder.record))
        ended = versions.end_coexisting(self._tx, self._visible, draft.record, coexisting)
        return self._add(draft, found, [*replaced, holder, *ended])

    def _replace_with_repeat(self, draft: Draft, holder: Stored, replaced: list[Stored]) -> tuple[Saved, Stored]:
        """Store a `draft` that replaces the records `replaced`, but is identical to the current record `holder`."""
        new = draft.record
        if not draft.corrects and defers(new, holder.record):  # An agent's draft must not take the holder's place.
            saved, _ = self._merge(draft, holder, Findings())
            return self._link_replaced(holder, replaced) or saved, holder
        found = self._consolidator.findings(draft, set())
        if new.until and new.until <= self._tx.time:  # A draft that has already expired leaves the holder current.
            return self._add(replace(draft, slot=None), found, replaced)
        versions.free_slot(self._tx, self._visible, holder, new.at)
        return self._add(repeats.inherit_sources(draft, holder), found, [*replaced, holder])

    def _add(self, draft: Draft, found: Findings, replaced: list[Stored]) -> tuple[Saved, Stored]:
        """Insert `draft`, apply the updates and conflicts in `found`, and link `replaced` as earlier versions."""
        new, slot, private_to = draft.record, draft.slot, draft.private_to
        turn = next((old.turn for old in draft.replaces if old.record.thread == new.thread), None)
        affirmed = draft.affirmed if draft.affirmed and draft.affirmed > new.at else None
        seq = self._appender.add(
            new,
            draft.indexed,
            slot=slot,
            private_to=private_to,
            turn=turn,
            affirmed=affirmed,
            judge_due=found.judge_due,
        )
        stored = Stored(self._dataset, seq, private_to, turn, new, affirmed)
        if slot:
            self._taken_slots.add(slot)
        self._track_future([stored, *found.outdated_by])

        saved = Saved(new.id, "added")
        if found.outdated_by:
            backfill.insert_outdated_fact(self._appender, stored, found)
        elif found.updates or found.conflicts or found.copy_of:
            saved = self._apply_findings(stored, found)
        return self._link_replaced(stored, replaced) or saved, stored

    def _merge(self, draft: Draft, held: Stored, found: Findings) -> tuple[Saved, Stored]:
        """Merge `draft` into `held`, the record that it repeats, and supersede the facts in `found.updates`."""
        tx, new = self._tx, draft.record
        self._appender.flush_for([held.seq])
        if new.derived and not held.record.derived:
            return Saved(held.record.id, "duplicate", [held.record]), held
        is_earlier = held.record.status == "current" and new.at < held.record.at and not new.key
        may_backdate = is_earlier and not found.outdated_by
        backdate = may_backdate and not links.follow_versions(tx, held.dataset, [held.seq], "earlier", links.HISTORY)
        saved = repeats.merge(tx, held, new, backdate=backdate)
        if found.updates and held.record.status == "current":
            self._apply_findings(records.reload(tx, held), Findings(updates=found.updates))
        return saved, held

    def _apply_findings(self, stored: Stored, found: Findings) -> Saved:
        """Supersede the facts that `stored` updates, and open disputes with the facts that it conflicts with."""
        tx, new, copy = self._tx, stored.record, found.copy_of
        self._appender.flush_for([old.seq for old in found.updates])
        for old in found.updates:
            supersede(tx, stored, old)
        if copy and (new.metadata != copy.record.metadata or new.categories != copy.record.categories):
            # A filter that leaves out the copy must still see that the older facts were updated.
            links.add_links(tx, self._dataset, stored.seq, "supersedes", links.superseded_by(tx, copy, _MAX_DISPUTES))
        conflicts = list({old.seq: old for old in found.conflicts}.values())[:_MAX_DISPUTES]
        links.add_links(tx, self._dataset, stored.seq, "disputes", [old.seq for old in conflicts])
        related = [records.reload(tx, old).record for old in found.updates] + [old.record for old in conflicts]
        return Saved(new.id, "replaced" if found.updates else "disputed" if related else "added", related)

    def _link_replaced(self, stored: Stored, replaced: Sequence[Stored]) -> Saved | None:
        """Link `replaced` as earlier versions of `stored`. Return the result, or None if none was superseded."""
        if not replaced:
            return None
        links.add_links(self._tx, self._dataset, stored.seq, "replaces", [old.seq for old in replaced])
        ended = [records.reload(self._tx, old).record for old in replaced]
        superseded = [record for record in ended if record.status == "superseded"]
        return Saved(stored.record.id, "replaced", superseded) if superseded else None

    def _dispute(self, saved: Saved, stored: Stored, others: Sequence[Stored]) -> Saved:
        """Open a dispute between `stored` and each of `others` with a different text. Return `saved`, updated."""
        self._appender.flush()
        current = records.with_seqs(
            self._tx, self._dataset, derived.CURRENT, {stored.seq, *(old.seq for old in others)}
        )
        differing = [old for old in current if not same_text(old.record.text, stored.record.text)]
        if not differing or stored.seq not in {one.seq for one in current}:
            return saved
        disputes.open_disputes(self._tx, stored, differing)
        related = [*(old.record for old in differing), *(saved.related if saved.outcome != "duplicate" else [])]
        return Saved(saved.id, "disputed", list({record.id: record for record in related}.values()))

    def _track_future(self, candidates: Sequence[Stored]) -> None:
        self._future.update(one.seq for one in candidates if one.record.at > self._tx.time)


def _is_exact_repeat(draft: Draft, holder: Stored) -> bool:
    return holder.record.status == "current" and is_repeat(holder.record, draft.record)


def _is_late(tx: Transaction, draft: Draft, holder: Stored) -> bool:
    """Return whether `draft` is dated before the stored record `holder`, and so belongs earlier in its history."""
    if not (draft.dated or versions.is_planned(tx, holder)):
        return False
    has_versions = draft.record.key or links.adjacent_versions(tx, holder, "earlier")
    return bool(has_versions) and backfill.predates(draft.record, holder)
