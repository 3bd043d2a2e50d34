"""Decides, under the lock, what the judge's verdicts do. Authority, pins and speakers can make an update a dispute."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from reverie._models.judge import Verdict
from reverie._store import links, records
from reverie._store.backend import Transaction
from reverie._store.insert import Appender, Indexed
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.schema import LINK_ONLY
from reverie._types.records import Record
from reverie._write import subjects, versions
from reverie._write.authority import any_defers, may_supersede, with_source_texts
from reverie._write.derived import CURRENT
from reverie._write.drafts import TEXT_BYTES, Draft, is_repeat, same_details, same_text, slot_of
from reverie._write.statements import Peers, Statement


@dataclass
class Findings:
    """The stored facts that a new fact repeats, updates or conflicts with."""

    repeats: Stored | None = None
    updates: list[Stored] = field(default_factory=list)
    #: Current facts that are dated after the draft and update it.
    outdated_by: list[Stored] = field(default_factory=list)
    #: Superseded facts that update the draft or that it updates, by their dates.
    history: list[Stored] = field(default_factory=list)
    conflicts: list[Stored] = field(default_factory=list)
    #: A fact that says the same as the draft, but cannot be merged with it because their details differ.
    copy_of: Stored | None = None
    #: The value for the column `judge_due`.
    judge_due: int | None = None


class Consolidator:
    """Turns the `statements` of a `Comparison` into findings about a locked dataset. It changes no record."""

    def __init__(self, appender: Appender, statements: Mapping[Indexed, Statement]) -> None:
        self._appender, self._tx, self._statements = appender, appender.tx, statements
        self._placed: dict[Statement, tuple[int, str]] = {}

    def placed(self, draft: Draft, stored: Stored) -> None:
        """Note that `draft` became, or was merged into, the record `stored`. Later drafts may be related to it."""
        if statement := self._statements.get(draft.indexed):
            self._placed[statement] = stored.seq, stored.record.id

    def findings(self, draft: Draft, siblings: set[int]) -> Findings:
        """Return the stored facts that `draft` repeats, updates or conflicts with.

        `siblings` come from the same text as `draft` and are skipped, since a text is taken to agree with itself.
        """
        new, statement = draft.record, self._statements.get(draft.indexed)
        if draft.keeps_meaning:
            return self._inherited(draft.replaces[0])
        if statement is None or (new.until and new.until <= self._tx.time):
            return Findings()
        found = Findings(judge_due=statement.judge_due, conflicts=self._contradicted_by_agent(draft, statement))
        for old, verdict in self._related(draft, statement):
            if old.seq in siblings:
                continue
            if old.record.status == "superseded":
                self._add_past(found, draft, old, verdict)
            elif old.record.status == "current" and verdict == "repeats":
                self._add_repeat(found, draft, old)
            elif old.record.status == "current":
                self._add_change(found, draft, old, is_sure=verdict == "replaces")
        return found

    def find_earlier_period(self, draft: Draft, held: Stored) -> Findings | None:
        """Handle `draft`, a backdated repeat of `held`, if the fact had another value between their two dates.

        Return findings that place `draft` in the history before that value, or None if it is an ordinary repeat.
        """
        new = draft.record
        if new.at >= held.record.at or new.key or draft.indexed not in self._statements:
            return None
        self._appender.flush()
        seqs = links.follow_versions(self._tx, held.dataset, [held.seq], "earlier", ("supersedes",))
        earlier = records.with_seqs(self._tx, held.dataset, UNRESTRICTED, seqs)
        past = [old for old in earlier if versions.was_ever_valid(old.record)]
        if not any(old.record.at > new.at for old in past):
            return None
        repeats = next((old for old in past if was_valid(old, new.at) and is_repeat(old.record, new)), None)
        return Findings(repeats=repeats, outdated_by=[held], history=self.findings(draft, set()).history)

    def _add_repeat(self, found: Findings, draft: Draft, old: Stored) -> None:
        new = draft.record
        if not same_details(old.record, new):
            found.copy_of = found.copy_of or old
        elif draft.replaces:  # It must become a record of its own, which `improve` can then merge.
            found.judge_due = found.judge_due if same_text(old.record.text, new.text) else LINK_ONLY
        elif _may_merge(new, old.record):
            found.repeats = found.repeats or old

    def _add_change(self, found: Findings, draft: Draft, old: Stored, *, is_sure: bool) -> None:
        new = draft.record
        if draft.last_stated < old.last_stated:
            (found.outdated_by if is_sure and may_supersede(old.record, new) else found.conflicts).append(old)
        else:
            is_clear = is_sure and may_supersede(new, old.record) and self._sources_allow(draft, old)
            (found.updates if is_clear else found.conflicts).append(old)

    def _add_past(self, found: Findings, draft: Draft, old: Stored, verdict: Verdict) -> None:
        if verdict == "replaces" and versions.was_ever_valid(old.record):
            found.history.append(old)
        elif verdict == "repeats" and was_valid(old, draft.record.at):
            self._add_repeat(found, draft, old)

    def _inherited(self, old: Stored) -> Findings:
        """Return findings for a new version of `old` that says the same: its open disputes, and no new verdicts."""
        disputes = [link for link in links.touching(self._tx, old.dataset, [old.seq]) if link.relation == "disputes"]
        others = {end for link in disputes for end in (link.source, link.target)} - {old.seq}
        conflicts = records.with_seqs(self._tx, old.dataset, CURRENT, others) if others else []
        return Findings(conflicts=conflicts, judge_due=old.judge_due)

    def _related(self, draft: Draft, statement: Statement) -> list[tuple[Stored, Verdict]]:
        """Load the records that `statement` is related to, with their copies that differ only in details."""
        found: dict[int, tuple[Stored, Verdict]] = {}
        for other, verdict in statement.related:
            for old in [*self._load([other]), *self._copies(draft, other, verdict, statement.person or other.person)]:
                is_others = subjects.about_different_people(old.record, draft.record) and old.record.kind != "passage"
                if not is_others and Peers.of(old.record, old.private_to) == statement.peers:
                    found.setdefault(old.seq, (old, verdict))
        return list(found.values())

    def _copies(self, draft: Draft, other: Statement, verdict: Verdict, person: str | None) -> list[Stored]:
        """Return the current facts with the text of `other`. For a repeat, only the one that `draft` could join."""
        slot = slot_of(replace(draft.record, text=other.record.text), draft.private_to)
        if slot is None or other.record.status == "superseded":
            return []
        if verdict == "repeats":
            self._appender.flush()
            return list(filter(None, [records.in_slot(self._tx, self._appender.dataset, slot)]))
        copies = other.peers.current(said_by=person)
        return records.with_slot_prefix(self._tx, self._appender.dataset, copies, slot[:TEXT_BYTES])

    def _load(self, statements: Sequence[Statement]) -> list[Stored]:
        """Load the records that `statements` are now. Ids are checked, in case the dataset was made anew."""
        ids = dict(self._placed.get(one, (one.seq or 0, one.record.id)) for one in statements)
        self._appender.flush_for(ids)
        found = records.with_seqs(self._tx, self._appender.dataset, UNRESTRICTED, ids) if ids else []
        return [stored for stored in found if stored.record.id == ids[stored.seq]]

    def _defers(self, draft: Draft, old: Stored) -> bool:
        """Return whether `draft` is an agent's, and `old` or one of its source texts is pinned or more trusted."""
        if not draft.is_from_agent:
            return False
        self._appender.flush()
        return any_defers([draft.extracted_from or draft.record], with_source_texts(self._tx, old))

    def _sources_allow(self, draft: Draft, old: Stored) -> bool:
        """Return whether `draft` may update `old`, given the pins, origins and speakers of their source texts."""
        if self._defers(draft, old):
            return False
        if not old.record.derived:
            return True
        self._appender.flush()
        texts = with_source_texts(self._tx, old)
        # In format 1, an extracted fact has no speaker of its own.
        theirs = (replace(old.record, speaker=text.speaker, author=text.author, pinned=text.pinned) for text in texts)
        return not any(one.pinned or subjects.may_differ_in_group(draft.record, one) for one in theirs)

    def _contradicted_by_agent(self, draft: Draft, statement: Statement) -> list[Stored]:
        """Return the pinned or more trusted facts that an agent's `draft` contradicts, even those with another key."""
        return [
            old
            for old in self._load(statement.contradicts)
            if old.record.status == "current"
            and Peers.of(old.record, old.private_to) == statement.peers
            and not (draft.record.key and draft.record.key == old.record.key)
            and self._defers(draft, old)
        ]


def _may_merge(new: Record, old: Record) -> bool:
    if old.derived and not new.derived:  # What a caller states must not come to depend on a text.
        return False
    return same_text(old.text, new.text) or not subjects.may_differ_in_subject(new, old)


def was_valid(stored: Stored, at: datetime) -> bool:
    """Return whether the ended record `stored` was valid at the time `at`."""
    return stored.record.at <= at < (stored.record.until or at)


def supersede(tx: Transaction, newer: Stored, older: Stored) -> None:
    """Mark `older` as superseded by `newer`. `older` stays in the history, and can be restored."""
    start = newer.record.at if newer.record.at >= older.record.at else next_stated(tx, newer, older.record.at)
    versions.end(tx, UNRESTRICTED, older, start)
    links.add_links(tx, newer.dataset, newer.seq, "supersedes", [older.seq])


def next_stated(tx: Transaction, stored: Stored, after: datetime) -> datetime:
    """Return when `stored` was first repeated after the time `after`, or else when it was last stated."""
    return links.first_repeat_after(tx, stored, after) or stored.last_stated
