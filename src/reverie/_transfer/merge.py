"""Stores records from an export file: applies the dataset's write policy, then merges them with existing records."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple
from uuid import NAMESPACE_URL, uuid5

from reverie._protocol.base import Caller
from reverie._protocol.transfer import RecordLine
from reverie._protocol.write import Details, Note, Policy, WriteCheck
from reverie._store import claims, links, records, removals, transfer
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.insert import Appender, Indexed
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.schema import LINK_ONLY
from reverie._store.selection import Selection
from reverie._text.redaction.redact import redact
from reverie._types.claims import ClaimEdit
from reverie._types.records import Record
from reverie._types.reports import Loaded
from reverie._write import repeats, versions
from reverie._write.drafts import expiry, is_repeat, slot_of
from reverie._write.prepare import admit
from reverie.errors import Refused

#: A line of a file, and the record that it becomes.
Pair = tuple[Record, RecordLine]


class Incoming(NamedTuple):
    """A loaded record that is ready to store, with its line in the file and its search terms and vectors."""

    record: Record
    line: RecordLine
    indexed: Indexed
    private_to: str | None


def alternate_id(dataset: removals.Place, id: str) -> str:
    """Return the deterministic id that an imported record gets in `dataset` if another dataset already uses `id`."""
    return str(uuid5(NAMESPACE_URL, f"reverie:{dataset.is_session}/{dataset.owner}/{dataset.name}/{id}"))


def find_records(tx: Transaction, dataset: DatasetRow, ids: Iterable[str]) -> dict[str, tuple[str, int]]:
    """Look up an export file's record `ids` in `dataset`, and map each one found to its stored id and `seq`."""
    names = {name: id for id in ids for name in (id, alternate_id(dataset, id))}
    return {names[name]: (name, seq) for name, seq in transfer.seqs_by_id(tx, dataset, names).items()}


def source_ids(line: RecordLine) -> list[str]:
    """Return the ids of the records that `line` was derived from."""
    return [link.target for link in line.links if line.derived and (link.relation, link.source) == ("derives", line.id)]


def apply_policy(
    pairs: Sequence[Pair], stored: Mapping[str, Record], policy: Policy, check: WriteCheck | None, now: datetime
) -> tuple[list[Pair], Loaded]:
    """Return the records that `policy` and `check` accept, with their changes applied, and counts for the report.

    A derived record is dropped if its sources are missing. `stored` has the sources already in the dataset, by file id.
    """
    kept, present, report = list[Pair](), dict(stored), Loaded()
    for record, line in pairs:
        named = source_ids(line)
        sources = [present[id] for id in named if id in present]
        # A summary quotes all its sources, so it needs them all. An extracted fact needs only one.
        if len(sources) < len(named) and not (sources and record.is_extracted):
            report += Loaded(ignored=1)
            continue
        try:
            rules = (Policy(redact=policy.redact), None) if record.derived else (policy, check)
            record, is_redacted = _apply_to_record(record, *rules, now)
        except Refused:
            report += Loaded(refused=1)
            continue
        if policy.retention and sources and record.is_extracted and record.until is None:
            ends = [source.expires for source in sources if source.expires]
            record = replace(record, expires=max(ends), until=max(ends)) if len(ends) == len(sources) else record
        report += Loaded(redacted=int(is_redacted))
        present[line.id] = record
        kept.append((record, line))
    return kept, report


def _apply_to_record(record: Record, policy: Policy, check: WriteCheck | None, now: datetime) -> tuple[Record, bool]:
    """Apply the write policy to `record`, and return the result and whether it was redacted. May raise `Refused`."""
    given = {name: getattr(record, name) for name in (*Details.model_fields, "text", "key", "dataset", "session")}
    given["categories"] = tuple(record.categories)
    note, kinds = admit(Note.model_construct(**given), policy, check)
    changes: dict[str, Any] = {name: new for name, old in given.items() if (new := getattr(note, name)) is not old}
    if "categories" in changes:
        changes["categories"] = list(changes["categories"])
    if "expires" in changes:
        changes["expires"] = expiry(note, now)
        changes["until"] = record.until or changes["expires"]
    if policy.redact and (sources := [*dict.fromkeys(redact(one)[0] for one in record.sources)]) != record.sources:
        changes["sources"] = sources
    return replace(record, **changes) if changes else record, bool(kinds) or "sources" in changes


class Merger:
    """Writes imported records, in order, to one locked dataset. `trusted` skips the check for ids used elsewhere."""

    def __init__(self, tx: Transaction, caller: Caller, dataset: DatasetRow, *, trusted: bool) -> None:
        self._tx, self._dataset, self._trusted = tx, dataset, trusted
        self._reach = Selection.of(caller)
        self._appender = Appender(tx, dataset)
        #: The `seq` of each record that is stored or linked to, by its id in the file.
        self._seqs: dict[str, int] = {}
        self._slots: set[bytes] = set()
        self._turns: dict[str, set[int]] = {}

    def write(self, batch: Sequence[Incoming]) -> Loaded:
        self._prefetch(batch)
        ids = [incoming.record.id for incoming in batch]
        used = set() if self._trusted else transfer.used_elsewhere(self._tx, self._dataset, ids)
        report = Loaded()
        for incoming in batch:
            record, line = incoming.record, incoming.line
            if record.id in self._seqs:
                report += Loaded(existing=1)
                continue
            merged = self._add(incoming, alternate_id(self._dataset, record.id) if record.id in used else record.id)
            reassigned = (record.author, incoming.private_to) != (line.author, line.private_to)
            report += Loaded(added=1, merged=int(merged), reassigned=int(reassigned))
        self._appender.close()
        future = [self._seqs[one.line.id] for one in batch if one.record.at > self._tx.time]
        versions.mark_scheduled(self._tx, self._dataset, future)
        return report

    def _prefetch(self, batch: Sequence[Incoming]) -> None:
        """Look up the stored ids, deduplication keys and turns for all of `batch`, to avoid queries for each record."""
        tx, dataset, lines = self._tx, self._dataset, [incoming.line for incoming in batch]
        linked = {id for line in lines for link in line.links for id in (link.source, link.target)}
        found = find_records(tx, dataset, linked | {line.id for line in lines})
        self._seqs = {id: seq for id, (_, seq) in found.items()}
        slots = (slot_of(one.record, one.private_to) for one in batch)
        self._slots = self._appender.taken_slots(filter(None, slots))
        wanted = defaultdict(set)
        for line in lines:
            if line.thread:
                wanted[line.thread].add(line.turn or 0)
        self._turns = {thread: transfer.taken_turns(tx, dataset, thread, turns) for thread, turns in wanted.items()}

    def _add(self, incoming: Incoming, id: str) -> bool:
        """Store `incoming` under `id`, and return whether it was merged with a record of the same key or text."""
        tx, line, new = self._tx, incoming.line, replace(incoming.record, id=id)
        by_source = repeats.load_by_source(new, line.by_source)
        history = [link for link in line.links if link.relation == "replaces"]
        earlier = self._linked([link.target for link in history if link.target != line.id])
        later = self._linked([link.source for link in history if link.source != line.id])
        for old in earlier:  # It is still current here if it was exported or loaded before it was replaced.
            if old.record.status != "superseded" and not _has_ended(old.record, new.at):
                versions.end(tx, self._reach, old, new.at)
        for old in self._linked([link.source for link in line.links if link.source_current]):
            self._restore(old)
        if later and new.status != "superseded" and not _has_ended(new, later[0].record.at):
            new = versions.as_superseded(new, later[0].record.at)

        slot, holder = self._claim_slot(new, incoming)
        if holder and _loses_to(new, holder.record):
            if not _has_ended(new, holder.record.at):
                new = versions.as_superseded(new, holder.record.at)
            slot, later = None, [*later, holder]
            if is_repeat(new, holder.record):
                sources = list(dict.fromkeys([*holder.record.sources, *new.sources]))
                merged = repeats.merge_by_source(holder, new, by_source)
                links.update_record(tx, holder, sources=sources, by_source=merged)
        elif holder:
            versions.free_slot(tx, self._reach, holder, new.at)
            earlier.append(holder)

        turn = self._choose_turn(line, [*earlier, *later])
        seq = self._appender.add(
            new,
            incoming.indexed,
            slot=slot,
            private_to=incoming.private_to,
            turn=turn,
            affirmed=line.affirmed,
            judge_due=LINK_ONLY if slot and not new.key else None,
        )
        self._seqs[line.id] = seq
        if by_source:
            self._appender.flush()
            stored = Stored(self._dataset, seq, incoming.private_to, turn, new, None)
            links.update_record(tx, stored, by_source=by_source)
        if line.claim_edits and new.text == line.text:  # Redaction would have moved the words.
            self._appender.flush()
            claims.save_edits(tx, self._dataset, id, (ClaimEdit(**dict(edit)) for edit in line.claim_edits))
        if slot:
            self._slots.add(slot)
        links.add_links(tx, self._dataset, seq, "replaces", [old.seq for old in earlier])
        for successor in {one.seq for one in later}:
            links.add_links(tx, self._dataset, successor, "replaces", [seq])
        self._add_links(seq, new, line)
        if holder and new.key:
            self._order_history(seq if slot else holder.seq)
        return holder is not None

    def _claim_slot(self, new: Record, incoming: Incoming) -> tuple[bytes | None, Stored | None]:
        """Return the deduplication key (slot) for `new`, and the stored record with that key to merge with, if any."""
        tx, slot = self._tx, None if new.status == "superseded" else slot_of(new, incoming.private_to)
        if slot is None or slot not in self._slots:
            return slot, None
        self._appender.flush()
        if (holder := records.in_slot(tx, self._dataset, slot)) is None:
            return slot, None
        has_expired = _has_ended(holder.record, new.at if new.key else max(tx.time, new.recorded_at))
        # A derived record is never merged, so that it stays with the texts that it came from.
        if has_expired or (holder.record.derived and not new.derived):
            links.update_record(tx, holder, slot=None)
            return slot, None
        return (None, None) if new.derived or self._can_coexist(new, holder, incoming.line) else (slot, holder)

    def _can_coexist(self, new: Record, held: Stored, line: RecordLine) -> bool:
        """Return whether `new` stays separate from the stored record `held`, although their key or text is the same."""
        if not new.key:  # Another user's fact stays separate, even though the caller becomes its author.
            return _has_ended(new, self._tx.time) or new.author != line.author
        ends = [id for link in line.links if link.relation == "disputes" for id in (link.source, link.target)]
        disputes_it = held.seq in {self._seqs.get(id) for id in ends}
        coexists = versions.coexists_with(new, held.record) or versions.coexists_with(held.record, new)
        return not _has_ended(new, self._tx.time) and (disputes_it or coexists)

    def _add_links(self, seq: int, new: Record, line: RecordLine) -> None:
        """Store the links from `line` to other records, except the "replaces" links, which `_add` stores."""
        for link in (link for link in line.links if link.relation != "replaces"):
            for other in self._linked([link.target if link.source == line.id else link.source]):
                source, target = (seq, other.seq) if link.source == line.id else (other.seq, seq)
                if link.relation == "supersedes" and source == seq and other.record.status == "current":
                    versions.end(self._tx, self._reach, other, new.at)
                links.add_links(self._tx, self._dataset, source, link.relation, [target])

    def _linked(self, ids: list[str]) -> list[Stored]:
        """Return the stored records for the export file's `ids`, leaving out any that the caller cannot read."""
        if not (seqs := {self._seqs[id] for id in ids if id in self._seqs}):
            return []
        self._appender.flush()
        return records.with_seqs(self._tx, self._dataset, self._reach, seqs)

    def _restore(self, old: Stored) -> None:
        """Make the superseded record `old` current again, unless another record has replaced it."""
        tx, slot = self._tx, slot_of(old.record, old.private_to)
        if old.record.status != "superseded" or links.follow_versions(tx, self._dataset, [old.seq], "later"):
            return
        if slot is None or records.in_slot(tx, self._dataset, slot) is None:
            expires = old.record.expires if old.record.expires and old.record.expires > tx.time else None
            links.update_record(tx, old, superseded=False, until=expires, expires=expires, slot=slot)
            self._slots.update([slot] if slot else [])

    def _choose_turn(self, line: RecordLine, other_versions: Sequence[Stored]) -> int | None:
        """Return a record's position in its thread: the exported one if free, else another version's, else the next."""
        if line.thread is None:
            return None
        taken, turn = self._turns[line.thread], line.turn
        # A file's passages share their turns with its earlier versions and its other copies.
        is_of_file = line.kind == "passage" and line.thread in line.sources
        if turn is None or (turn in taken and not is_of_file):
            their_turns = [one.turn for one in other_versions if one.turn and one.record.thread == line.thread]
            turn = turn if turn in their_turns else their_turns[0] if their_turns else max(taken, default=0) + 1
        taken.add(turn or 0)
        return turn

    def _order_history(self, current: int) -> None:
        """Make each earlier version of the record `current` end when the next begins, after merging two histories."""
        self._appender.flush()
        [head] = records.with_seqs(self._tx, self._dataset, UNRESTRICTED, [current])
        slot = slot_of(head.record, head.private_to)
        history = [
            old
            for old in versions.earlier_versions(self._tx, head)
            if versions.was_ever_valid(old.record) and slot_of(old.record, old.private_to) == slot
        ]
        for old, following in pairwise([*sorted(history, key=lambda old: old.record.at), head]):
            versions.shorten(self._tx, [old], following.record.at)


def _loses_to(new: Record, held: Record) -> bool:
    """Return whether the stored record `held` stays current, because the imported `new` repeats it or is older."""
    if is_repeat(new, held) and held.status == "current":
        return True
    return (new.at, new.recorded_at) < (held.at, held.recorded_at)


def _has_ended(record: Record, by: datetime) -> bool:
    return record.until is not None and record.until <= by
