"""Where a note goes among the records already in its dataset: added, a repeat, or a new version."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from reverie.records import AUTHORITY, Record, Saved
from reverie.store import rows, versions
from reverie.store.appending import Appender, Indexed
from reverie.store.backend import DatasetRow, Transaction
from reverie.store.rows import Stored
from reverie.writing import superseding
from reverie.writing.slots import same_text


@dataclass(frozen=True, slots=True)
class Draft:
    """A record that is ready to be stored."""

    record: Record
    indexed: Indexed
    private_to: str | None
    slot: bytes | None
    replaces: Sequence[Stored]
    #: The caller gave `at`, so a keyed record may belong earlier in its key's history.
    dated: bool


class Writer:
    """Writes drafts, in order, to one locked dataset."""

    def __init__(self, tx: Transaction, dataset: DatasetRow, drafts: Sequence[Draft]) -> None:
        self._tx, self._dataset = tx, dataset
        self._appender = Appender(tx, dataset)
        self._taken = self._appender.taken(draft.slot for draft in drafts if draft.slot)

    def close(self) -> None:
        self._appender.close()

    def write(self, draft: Draft) -> Saved:
        tx, new = self._tx, draft.record
        for old in draft.replaces:
            superseding.end(tx, old, new.at)
        replaced = list(draft.replaces)
        if holder := self._holder(draft.slot):
            if holder.record.status == "current" and same_text(holder.record.text, new.text):
                repeated = self._repeat(holder, new)
                return self._linked(holder.seq, repeated.id, replaced) or Saved(repeated.id, "duplicate", [repeated])
            if new.key and draft.dated and not replaced and new.at < holder.record.at:
                return self._backfill(draft, holder)
            superseding.vacate(tx, holder, new.at)
            if new.key:
                replaced.append(holder)
        turn = next((old.turn for old in draft.replaces if old.record.thread == new.thread), None)
        seq = self._appender.add(new, draft.indexed, slot=draft.slot, private_to=draft.private_to, turn=turn)
        if draft.slot:
            self._taken.add(draft.slot)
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

    def _repeat(self, held: Stored, new: Record) -> Record:
        old = held.record
        expires = old.expires and new.expires and max(old.expires, new.expires)
        wanted = {
            "sources": [*old.sources, *(source for source in new.sources if source not in old.sources)],
            "expires": expires,
            "until": expires,
            "origin": max(old.origin, new.origin, key=AUTHORITY.__getitem__),
            "verified": old.verified or new.verified,
            "pinned": old.pinned or new.pinned,
        }
        if changes := {name: value for name, value in wanted.items() if value != getattr(old, name)}:
            versions.change(self._tx, held, **changes)
            return rows.reload(self._tx, held).record
        return old

    def _backfill(self, draft: Draft, holder: Stored) -> Saved:
        """File a keyed record that arrived late between the versions before and after it."""
        tx, new = self._tx, draft.record
        line = [old for old in superseding.earlier_versions(tx, holder) if superseding.ever_held(old.record)]
        for old in line:
            # An earlier version may be private or in another scope, and so not the caller's to see.
            same_place = (old.private_to, old.record.scope) == (draft.private_to, new.scope)
            if same_place and old.record.at == new.at and same_text(old.record.text, new.text):
                return Saved(old.record.id, "duplicate", [old.record])
        before = [old for old in line if old.record.at <= new.at]
        after = min((old for old in [holder, *line] if old.record.at > new.at), key=lambda old: old.record.at)
        superseding.shorten(tx, before, new.at)
        past = replace(new, status="superseded", until=min(after.record.at, new.until or after.record.at))
        seq = self._appender.add(past, draft.indexed, slot=None, private_to=draft.private_to)
        versions.link(tx, self._dataset, after.seq, "replaces", [seq])
        latest_first = sorted(before, key=lambda old: old.record.at, reverse=True)
        versions.link(tx, self._dataset, seq, "replaces", [old.seq for old in latest_first[:1]])
        return Saved(new.id, "added")
