"""Fitting loaded records among those that a dataset already has.

Passing loaded records through their dataset's write policy, as any other write.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from reverie._protocol import transfer as m
from reverie._protocol.base import Caller
from reverie._protocol.transfer import Link, RecordLine
from reverie._protocol.write import Details, Note, Policy, WriteCheck
from reverie._store import links as links_store
from reverie._store import records, removals, transfer
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.insert import Appender, Indexed
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._text.redaction.redact import redact
from reverie._types.records import Record
from reverie._types.reports import Loaded
from reverie._write import repeats, versions
from reverie._write.drafts import expiry, is_repeat, slot_of
from reverie._write.policy import admit
from reverie.errors import Refused


@dataclass(frozen=True, slots=True)
class Arrival:
    record: Record
    line: RecordLine
    indexed: Indexed
    private_to: str | None


def stand_in(dataset: removals.Place, id: str) -> str:
    """The id of a copy whose own is used in another dataset. It is always the same, so a second load finds it."""
    return str(uuid5(NAMESPACE_URL, f"reverie:{dataset.is_session}/{dataset.owner}/{dataset.name}/{id}"))


def located(tx: Transaction, dataset: DatasetRow, ids: Iterable[str]) -> dict[str, tuple[str, int]]:
    """Return the id and the `seq` that the dataset has for each of these ids of a file, if it has the record."""
    names = {name: id for id in ids for name in (id, stand_in(dataset, id))}
    return {names[name]: (name, seq) for name, seq in transfer.numbers(tx, dataset, names).items()}


def _over(record: Record, by: datetime) -> bool:
    return record.until is not None and record.until <= by


class Merger:
    """Writes arrivals, in order, to one locked dataset. The ids of a `trusted` file are taken to be unique."""

    def __init__(self, tx: Transaction, caller: Caller, dataset: DatasetRow, *, trusted: bool) -> None:
        self._tx, self._dataset, self._trusted = tx, dataset, trusted
        self._reach = Selection.of(caller)
        self._appender = Appender(tx, dataset)
        #: By the id that the file uses.
        self._seqs: dict[str, int] = {}
        self._slots: set[bytes] = set()
        self._turns: dict[str, set[int]] = {}

    def write(self, arrivals: Sequence[Arrival]) -> Loaded:
        self._survey(arrivals)
        ids = [arrival.record.id for arrival in arrivals]
        used = set() if self._trusted else transfer.used_elsewhere(self._tx, self._dataset, ids)
        report = Loaded()
        for arrival in arrivals:
            record, line = arrival.record, arrival.line
            if record.id in self._seqs:
                report += Loaded(existing=1)
                continue
            merged = self._add(arrival, stand_in(self._dataset, record.id) if record.id in used else record.id)
            reassigned = (record.author, arrival.private_to) != (line.author, line.private_to)
            report += Loaded(added=1, merged=int(merged), reassigned=int(reassigned))
        self._appender.close()
        ahead = [self._seqs[one.line.id] for one in arrivals if one.record.at > self._tx.time]
        versions.hold_back(self._tx, self._dataset, ahead)
        return report

    def _survey(self, arrivals: Sequence[Arrival]) -> None:
        """Ask once for the ids, slots and turns that the whole page will need."""
        tx, dataset, lines = self._tx, self._dataset, [arrival.line for arrival in arrivals]
        linked = {id for line in lines for link in line.links for id in (link.source, link.target)}
        self._seqs = {id: seq for id, (_, seq) in located(tx, dataset, linked | {line.id for line in lines}).items()}
        self._slots = self._appender.taken(filter(None, (slot_of(one.record, one.private_to) for one in arrivals)))
        wanted = defaultdict(set)
        for line in lines:
            if line.thread:
                wanted[line.thread].add(line.turn or 0)
        self._turns = {thread: transfer.turns(tx, dataset, thread, turns) for thread, turns in wanted.items()}

    def _add(self, arrival: Arrival, id: str) -> bool:
        """Store one record, and say whether it had to be merged with a current one."""
        tx, new = self._tx, replace(arrival.record, id=id)
        by_source = repeats.loaded(new, arrival.line.by_source)
        history = [link for link in arrival.line.links if link.relation == "replaces"]
        earlier = self._linked([link.target for link in history if link.target != arrival.line.id])
        later = self._linked([link.source for link in history if link.source != arrival.line.id])
        for old in earlier:  # It is still current if it was exported, or loaded, before it was replaced.
            if old.record.status != "superseded" and not _over(old.record, new.at):
                versions.end(tx, self._reach, old, new.at)
        restored = [link.source for link in arrival.line.links if link.source_current]
        for old in self._linked(restored):
            self._revive(old)
        if later and new.status != "superseded" and not _over(new, later[0].record.at):
            new = versions.ended(new, later[0].record.at)

        slot = None if new.status == "superseded" else slot_of(new, arrival.private_to)
        rival = self._rival(new, slot) if slot else None
        if rival and (new.derived or rival.record.derived):  # An extracted fact stays with its own texts.
            if new.derived:
                slot = None
            else:
                links_store.change_records(tx, rival, slot=None)
            rival = None
        elif rival and not new.key and _over(new, tx.time):
            rival = slot = None  # An expired statement of a fact has no quarrel with a later one.
        elif rival and not new.key and new.author != arrival.line.author:
            rival = slot = None  # It is someone else's statement, though the loader has become its author.
        elif rival and new.key and self._both_hold(new, rival, arrival.line):
            rival = slot = None
        elif rival and _gives_way(new, rival.record):
            if not _over(new, rival.record.at):
                new = versions.ended(new, rival.record.at)
            slot, later = None, [*later, rival]
            if is_repeat(new, rival.record):
                names = list(dict.fromkeys([*rival.record.sources, *new.sources]))
                links_store.change_records(
                    tx, rival, sources=names, by_source=repeats.with_loaded(rival, new, by_source)
                )
        elif rival:
            versions.vacate(tx, self._reach, rival, new.at)
            earlier.append(rival)

        turn = self._turn(arrival.line, [*earlier, *later])
        seq = self._appender.add(
            new, arrival.indexed, slot=slot, private_to=arrival.private_to, turn=turn, affirmed=arrival.line.affirmed
        )
        self._seqs[arrival.line.id] = seq
        if by_source:
            self._appender.flush()
            links_store.change_records(
                tx, Stored(self._dataset, seq, arrival.private_to, turn, new, None), by_source=by_source
            )
        if slot:
            self._slots.add(slot)
        links_store.link(tx, self._dataset, seq, "replaces", [old.seq for old in earlier])
        for successor in {one.seq for one in later}:
            links_store.link(tx, self._dataset, successor, "replaces", [seq])
        self._relate(seq, new, [link for link in arrival.line.links if link.relation != "replaces"], arrival.line.id)
        if rival and new.key:
            self._untangle(seq if slot else rival.seq)
        return rival is not None

    def _both_hold(self, new: Record, held: Stored, line: RecordLine) -> bool:
        """Return whether two records are current side by side under one key, as a write would have left them."""
        ends = [id for link in line.links if link.relation == "disputes" for id in (link.source, link.target)]
        disputes_it = held.seq in {self._seqs.get(id) for id in ends}
        is_beside = versions.stands_beside(new, held.record) or versions.stands_beside(held.record, new)
        return not _over(new, self._tx.time) and (disputes_it or is_beside)

    def _relate(self, seq: int, new: Record, links: Sequence[Link], id: str) -> None:
        """Add the links that consolidation and derivation made."""
        for link in links:
            for other in self._linked([link.target if link.source == id else link.source]):
                source, target = (seq, other.seq) if link.source == id else (other.seq, seq)
                if link.relation == "supersedes" and source == seq and other.record.status == "current":
                    versions.end(self._tx, self._reach, other, new.at)
                links_store.link(self._tx, self._dataset, source, link.relation, [target])

    def _linked(self, ids: list[str]) -> list[Stored]:
        """Those of the records that are here and within the caller's reach. A link to any other is dropped."""
        if not (seqs := {self._seqs[id] for id in ids if id in self._seqs}):
            return []
        self._appender.flush()
        return records.with_seqs(self._tx, self._dataset, self._reach, seqs)

    def _revive(self, old: Stored) -> None:
        """Make current a record that was restored after its own line, unless another has since taken its place."""
        tx, slot = self._tx, slot_of(old.record, old.private_to)
        if old.record.status != "superseded" or links_store.follow(tx, self._dataset, [old.seq], "later"):
            return
        if slot is None or records.in_slot(tx, self._dataset, slot) is None:
            expires = old.record.expires if old.record.expires and old.record.expires > tx.time else None
            links_store.change_records(tx, old, superseded=False, until=expires, expires=expires, slot=slot)
            self._slots.update([slot] if slot else [])

    def _rival(self, new: Record, slot: bytes) -> Stored | None:
        """The record that holds the slot, unless it had run out in time to leave it free."""
        if slot not in self._slots:
            return None
        self._appender.flush()
        holder = records.in_slot(self._tx, self._dataset, slot)
        if holder and _over(holder.record, new.at if new.key else max(self._tx.time, new.recorded_at)):
            links_store.change_records(self._tx, holder, slot=None)
            return None
        return holder

    def _turn(self, line: RecordLine, relatives: Sequence[Stored]) -> int | None:
        """Its own turn if that is free, else that of its other versions, else one after the thread's last."""
        if line.thread is None:
            return None
        taken, turn = self._turns[line.thread], line.turn
        # A file's passages share their turns with its earlier versions and its other copies.
        is_of_file = line.kind == "passage" and line.thread in line.sources
        if turn is None or (turn in taken and not is_of_file):
            theirs = [one.turn for one in relatives if one.turn and one.record.thread == line.thread]
            turn = turn if turn in theirs else theirs[0] if theirs else max(taken, default=0) + 1
        taken.add(turn or 0)
        return turn

    def _untangle(self, current: int) -> None:
        """Two histories of one key have become one, in which each version must end when the next begins."""
        self._appender.flush()
        [head] = records.with_seqs(self._tx, self._dataset, UNRESTRICTED, [current])
        slot = slot_of(head.record, head.private_to)
        line = [
            old
            for old in versions.earlier_versions(self._tx, head)
            if versions.ever_held(old.record) and slot_of(old.record, old.private_to) == slot
        ]
        for old, following in pairwise([*sorted(line, key=lambda old: old.record.at), head]):
            versions.shorten(self._tx, [old], following.record.at)


def _gives_way(new: Record, held: Record) -> bool:
    """A repeat gives way to the record that is here, and a key's earlier value to its later one."""
    if is_repeat(new, held) and held.status == "current":
        return True
    return (new.at, new.recorded_at) < (held.at, held.recorded_at)


Pair = tuple[Record, m.RecordLine]


def policy_of(line: m.DatasetLine) -> Policy:
    retention = {kind: timedelta(seconds=seconds) for kind, seconds in line.retention.items()}
    return Policy(line.require_verified, retention, line.redact)


def sources_of(line: m.RecordLine) -> list[str]:
    """Return the ids of the earlier records that a derived one was made from."""
    return [link.target for link in line.links if line.derived and (link.relation, link.source) == ("derives", line.id)]


def admitted(
    pairs: Sequence[Pair], stored: Mapping[str, Record], policy: Policy, check: WriteCheck | None, now: datetime
) -> tuple[list[Pair], Loaded]:
    """Return the records that may be stored, as the policy leaves them, and the counts of what it did.

    `stored` holds the sources that the dataset already has, by their ids in the file.
    """
    kept, present, report = list[Pair](), dict(stored), Loaded()
    for record, line in pairs:
        named = sources_of(line)
        sources = [present[id] for id in named if id in present]
        # A summary quotes each of its sources, and a fact needs only one that says it.
        if len(sources) < len(named) and not (sources and record.is_extracted):
            report += Loaded(ignored=1)
            continue
        try:
            rules = (Policy(redact=policy.redact), None) if record.derived else (policy, check)
            record, is_redacted = _admit(record, *rules, now)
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


def _admit(record: Record, policy: Policy, check: WriteCheck | None, now: datetime) -> tuple[Record, bool]:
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
