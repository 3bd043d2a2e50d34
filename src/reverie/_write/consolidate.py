"""What a new fact means for those already held: it repeats one, updates some, or may conflict with them.

Repeats that only a model can confirm, without a model call ever holding up a transaction.

A write notes the pairs that it would like to have judged. Nearly always there are none, and it commits. Otherwise it
is rolled back, the model reads them, and it runs once more with the answers.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from uuid import uuid4

from reverie._models.entailment import Pair
from reverie._store import links, records
from reverie._store.backend import Transaction
from reverie._store.insert import Appender, Indexed
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._text.judge import Verdict, announces_change, judge
from reverie._text.judge.statements import parse
from reverie._text.judge.verdicts import could_repeat
from reverie._text.terms import STOP_WORDS
from reverie._types.records import AUTHORITY, CONSOLIDATED, Record, Saved
from reverie._write import versions
from reverie._write.authority import any_defers, is_agents, last_said, voices
from reverie._write.derived import is_graph_statement
from reverie._write.drafts import Draft, is_repeat, same_details, same_text
from reverie._write.neighbours import Neighbourhood
from reverie._write.prepare import has_parts
from reverie._write.repeats import last_affirmed

#: A write has no more pairs than this judged, which bounds what the model adds to a bulk load.
MOST_PAIRS = 1_000


class Unjudged(Exception):
    """Rolls back a write that has pairs for the model."""


class Rewordings:
    """What one write wants to know of pairs of an older and a newer text, and then what it was told."""

    def __init__(self, *, asking: bool) -> None:
        self._asking = asking
        self._wanted: dict[Pair, None] = {}
        self._confirmed: set[Pair] = set()

    @property
    def wanted(self) -> list[Pair]:
        return list(self._wanted)

    def repeats(self, older: str, newer: str) -> bool:
        if self._asking and len(self._wanted) < MOST_PAIRS and could_repeat(older, newer):
            self._wanted[older, newer] = None
        return (older, newer) in self._confirmed

    def require_answers(self) -> None:
        if self._wanted:
            raise Unjudged

    def answer(self, confirmed: set[Pair]) -> None:
        """Nothing more is asked after this, so a pair that another writer brings about meanwhile stays apart."""
        self._asking, self._wanted, self._confirmed = False, {}, confirmed


#: A longer text is no single statement, whatever its punctuation.
_LONGEST_STATEMENT = 1_000
#: A fact that was repeated under many request ids would otherwise dispute every copy of its rival.
_MOST_DISPUTES = 20
_ROLES = ("user", "human", "customer", "client", "visitor", "guest", "caller", "patient", "speaker", "me")
_FIRST_PERSON = re.compile(rf"\b(?:i|im|ive|my|me|mine|myself)\b|^(?:the )?(?:{'|'.join(_ROLES)})\b", re.IGNORECASE)
_OWN = re.compile(r"\b(?:I|[Mm]y|[Ww]e|[Oo]ur)\b")
_GROUP = re.compile(r"\b(?:[Ww]e|[Oo]urs?|us)\b(?!-)")
_CAPITALISED = re.compile(r"\b[^\W\d_a-z]\w*")


def _is_claim(record: Record) -> bool:
    """Whether a record says one thing. A long text has its facts."""
    if record.kind not in CONSOLIDATED or len(record.text) > _LONGEST_STATEMENT or is_graph_statement(record):
        return False
    return record.derived or not has_parts(record.text)


def is_statement(record: Record) -> bool:
    """Whether a record can be merged or superseded. A key is the caller's own way of versioning."""
    return not record.key and _is_claim(record)


def statements(home: str, private_to: str | None) -> Selection:
    """The facts that one with this given scope and private author may be compared with."""
    return Selection(None, "/", status="current", kinds=tuple(sorted(CONSOLIDATED)), peers=(home, private_to))


def _person(record: Record) -> tuple[str | None, str | None]:
    """Return who said a record. A role such as "user" is another person for each author, and a name is not."""
    is_named = record.speaker is not None and record.speaker.casefold() not in _ROLES
    return record.speaker, None if is_named else record.author


def about_different_people(one: Record, other: Record) -> bool:
    """Return whether two people said them, and either is about the one who said it."""
    same = _person(one) == _person(other) or any(
        named.speaker == unnamed.author and not unnamed.speaker for named, unnamed in ((one, other), (other, one))
    )
    return not same and any(_is_about_its_speaker(record.text) for record in (one, other))


def _is_about_its_speaker(text: str) -> bool:
    """As are "I live in Leeds", "The user lives in Leeds" and "Lives in Leeds"."""
    statement = parse(text)
    return bool(_FIRST_PERSON.search(text) or (statement and not statement.subject))


def _names(text: str) -> set[str]:
    names = {word for word in _CAPITALISED.findall(text) if word.lower() not in STOP_WORDS}
    return names | {"I"} if _OWN.search(text) else names


def _may_differ_in_subject(one: Record, other: Record) -> bool:
    """Read from two texts, "The status is open" and "The status is closed" may each be about its own text's subject."""
    is_one_document = not set(one.sources).isdisjoint(other.sources)
    return one.derived and other.derived and not is_one_document and _names(one.text).isdisjoint(_names(other.text))


def _may_differ_in_group(one: Record, other: Record) -> bool:
    """Two speakers' "we" may be one team or two households."""
    are_two = one.speaker and other.speaker and _person(one) != _person(other)
    return bool(are_two and any(_GROUP.search(record.text) for record in (one, other)))


def may_supersede(newer: Record, older: Record) -> bool:
    """A weaker origin never does, nor does a passing fact end a lasting one, nor anything a pinned one."""
    if _may_differ_in_subject(newer, older) or _may_differ_in_group(newer, older):
        return False
    is_passing = newer.expires is not None and (older.expires is None or older.expires > newer.expires)
    return AUTHORITY[newer.origin] >= AUTHORITY[older.origin] and not is_passing and not older.pinned


def _next_said(tx: Transaction, stored: Stored, after: datetime) -> datetime:
    return links.first_repeat_after(tx, stored, after) or last_said(stored)


def supersede(tx: Transaction, newer: Stored, older: Stored) -> None:
    """End a fact automatically. It stays in the history, and `restore` undoes this."""
    start = newer.record.at if newer.record.at >= older.record.at else _next_said(tx, newer, older.record.at)
    versions.end(tx, UNRESTRICTED, older, start)
    links.link(tx, newer.dataset, newer.seq, "supersedes", [older.seq])


def absorb(tx: Transaction, kept: Stored, repeat: Stored) -> None:
    """Make a stored repeat a version of the fact that it repeats, one that never held by itself."""
    versions.end(tx, UNRESTRICTED, repeat, repeat.record.at)
    links.link(tx, kept.dataset, kept.seq, "replaces", [repeat.seq])


@dataclass
class Findings:
    """How a draft stands to its neighbours."""

    repeats: Stored | None = None
    updates: list[Stored] = field(default_factory=list)
    #: These were said later and update it.
    outdated_by: list[Stored] = field(default_factory=list)
    conflicts: list[Stored] = field(default_factory=list)
    #: It says the same as this one, but with other details.
    copy_of: Stored | None = None


class Consolidator:
    """Judges a batch's drafts in one locked dataset. `cosines` is the embedder's range, if there are vectors."""

    def __init__(
        self, appender: Appender, drafts: Sequence[Draft], cosines: tuple[float, float] | None, rewordings: Rewordings
    ) -> None:
        self._rewordings = rewordings
        self._appender, self._tx, self._cosines = appender, appender.tx, cosines
        self._is_single = len(drafts) == 1
        peers: dict[tuple[str, str | None], list[Indexed]] = defaultdict(list)
        for draft in drafts:
            if draft.record.kind in CONSOLIDATED:
                peers[draft.record.home, draft.private_to].append(draft.indexed)
        self._near = {key: Neighbourhood(appender, statements(*key), batch) for key, batch in peers.items()}
        self._near_with_keys = {
            key: Neighbourhood(appender, replace(statements(*key), scope=key[0], peers=None), batch)
            for key, batch in peers.items()
        }

    def changed(self, stored: Stored) -> None:
        """Say that a record was changed by other means."""
        for neighbourhoods in self._near, self._near_with_keys:
            if near := neighbourhoods.get((stored.record.home, stored.private_to)):
                near.changed(stored.seq)

    def examine(self, draft: Draft, siblings: set[int], *, is_held: bool = False) -> Findings:
        """`siblings` came from the same text, which is taken to agree with itself. `is_held`: word for word."""
        new, found = draft.record, Findings()
        if new.until and new.until <= self._tx.time:
            return found
        found.conflicts += self._contested(draft)
        if draft.replaces or not is_statement(new):
            return found
        undecided = []
        for old, verdict, closeness in self._judged(draft):
            if old.seq in siblings or not is_statement(old.record) or about_different_people(old.record, new):
                continue
            if verdict in ("apart", "conflicts") and (new.derived or not old.record.derived):
                undecided.append(old)
            if verdict == "same" and not same_details(old.record, new):
                found.copy_of = found.copy_of or old
            elif verdict == "same":
                # A fact that the caller stated must not come to depend on some text that it can also be read from.
                if new.derived or not old.record.derived:
                    found.repeats = found.repeats or old
            elif new.at < last_said(old):
                late = judge(new.text, old.record.text, closeness)
                if late in ("replaces", "conflicts"):
                    settled = late == "replaces" and may_supersede(old.record, new)
                    (found.outdated_by if settled else found.conflicts).append(old)
                elif verdict != "apart" and self._defers(draft, old):
                    found.conflicts.append(old)
            elif verdict != "apart":
                settled = (
                    verdict == "replaces" and may_supersede(new, old.record) and not self._texts_object(draft, old)
                )
                (found.updates if settled else found.conflicts).append(old)
        found.repeats = found.repeats or self._repeated_in_history(new, found.outdated_by)
        if not (found.repeats or found.outdated_by or is_held):
            found.repeats = next((old for old in undecided if self._rewords(new, old.record)), None)
        return found

    def _judged(self, draft: Draft) -> Iterator[tuple[Stored, Verdict, float | None]]:
        """Yield each neighbour with its verdict. An update is for every copy of a text, however many there are."""
        new, near = draft.record, self._near[draft.record.home, draft.private_to]
        by_text: dict[str, dict[int, Stored]] = defaultdict(dict)
        closenesses: dict[str, float] = {}
        for old, closeness in self._neighbours(draft):
            by_text[old.record.text][old.seq] = old
            closenesses |= {} if closeness is None else {old.record.text: closeness}
        for text, copies in by_text.items():
            verdict = "same" if same_text(text, new.text) else judge(text, new.text, closenesses.get(text))
            if verdict in ("replaces", "conflicts"):
                copies |= {old.seq: old for old in near.copies_of(next(iter(copies.values())))}
            for old in copies.values():
                yield old, verdict, closenesses.get(text)

    def _defers(self, draft: Draft, old: Stored) -> bool:
        if not is_agents(voice := draft.read_from or draft.record):
            return False
        self._appender.flush()
        return any_defers([voice], voices(self._tx, old))

    def _texts_object(self, draft: Draft, old: Stored) -> bool:
        """Return whether what extracted facts lack rules out an update: their texts' pins, origins or speakers."""
        if self._defers(draft, old):
            return True
        ours = replace(draft.record, speaker=(draft.read_from or draft.record).speaker)
        if not ours.speaker:
            return False
        self._appender.flush()
        theirs = (replace(old.record, speaker=text.speaker, author=text.author) for text in voices(self._tx, old))
        return any(_may_differ_in_group(ours, one) for one in theirs)

    def _contested(self, draft: Draft) -> list[Stored]:
        """The stronger records that an agent contradicts, where a key or `replaces` keeps the two from being judged."""
        new, place = draft.record, (draft.record.home, draft.private_to)
        if not (is_agents(draft.read_from or new) and _is_claim(new)):
            return []
        return [
            old
            for old in self._near_with_keys[place].by_words(draft.indexed)
            if (old.record.home, old.private_to) == place
            and (new.key != old.record.key or (draft.replaces and not new.key))
            and old.seq not in {one.seq for one in draft.replaces}
            and _is_claim(old.record)
            and not about_different_people(old.record, new)
            and judge(old.record.text, new.text) in ("replaces", "conflicts")
            and self._defers(draft, old)
        ]

    def _rewords(self, new: Record, old: Record) -> bool:
        may_be_one = same_details(new, old) and not _may_differ_in_subject(new, old)
        return may_be_one and self._rewordings.repeats(old.text, new.text)

    def earlier_spell(self, new: Record, held: Stored) -> Findings | None:
        """Findings for a repeat that is dated before some other value that the held fact has superseded."""
        if new.at >= held.record.at or not is_statement(new):
            return None
        if not any(old.record.at > new.at for old in self._past([held])):
            return None
        return Findings(repeats=self._repeated_in_history(new, [held]), outdated_by=[held])

    def _neighbours(self, draft: Draft) -> list[tuple[Stored, float | None]]:
        near, vectors = self._near[draft.record.home, draft.private_to], draft.indexed.vectors
        found: dict[int, tuple[Stored, float | None]] = {old.seq: (old, None) for old in near.by_words(draft.indexed)}
        # "We moved to MySQL" shares no word with what it updates, and neither does that fact if it arrives late.
        may_share_nothing = announces_change(draft.record.text) or (draft.dated and self._is_single)
        if self._cosines and vectors is not None and may_share_nothing:
            unrelated, matching = self._cosines
            for old, cosine in near.by_meaning(vectors[0]):
                found[old.seq] = old, (cosine - unrelated) / (matching - unrelated)
        return list(found.values())

    def _past(self, later: Sequence[Stored]) -> list[Stored]:
        """The facts that these ones ended, automatically and in turn."""
        if not later:
            return []
        self._appender.flush()
        tx, first = self._tx, later[0]
        seqs = links.follow(tx, first.dataset, [old.seq for old in later], "earlier", ("supersedes",))
        return [
            old for old in records.with_seqs(tx, first.dataset, UNRESTRICTED, seqs) if versions.ever_held(old.record)
        ]

    def _repeated_in_history(self, new: Record, later: Sequence[Stored]) -> Stored | None:
        held_then = (old for old in self._past(later) if old.record.at <= new.at < (old.record.until or new.at))
        return next((old for old in held_then if is_repeat(old.record, new)), None)

    def settle(self, stored: Stored, indexed: Indexed | None, found: Findings) -> Saved:
        """Act on the findings. `stored` was just added, with `indexed`, or else it is the fact that was repeated."""
        tx, new = self._tx, stored.record
        if indexed and is_statement(new):
            self._near[new.home, stored.private_to].add(stored, indexed)
        if indexed and found.outdated_by:
            self._file_in_the_past(stored, found.outdated_by)
            return Saved(new.id, "added")
        self._appender.flush_for([old.seq for old in found.updates])
        for old in found.updates:
            supersede(tx, stored, old)
            self.changed(old)
        if indexed and found.copy_of:
            self._follow_copy(stored, found.copy_of)
        conflicts = list({old.seq: old for old in found.conflicts}.values())[:_MOST_DISPUTES]
        links.link(tx, stored.dataset, stored.seq, "disputes", [old.seq for old in conflicts])
        related = [records.reload(tx, old).record for old in found.updates] + [old.record for old in conflicts]
        return Saved(new.id, "replaced" if found.updates else "disputed" if related else "added", related)

    def _follow_copy(self, stored: Stored, copy: Stored) -> None:
        """Link a fact to what its copy superseded, so that a filter that leaves the copy out sees the update too."""
        if stored.record.metadata != copy.record.metadata or stored.record.categories != copy.record.categories:
            ended = links.superseded_by(self._tx, copy, _MOST_DISPUTES)
            links.link(self._tx, stored.dataset, stored.seq, "supersedes", ended)

    def _file_in_the_past(self, late: Stored, later: Sequence[Stored]) -> None:
        """Give a fact that arrived after its update the period that it would have had."""
        tx, new, past = self._tx, late.record, self._past(later)
        after = [old for old in past if old.record.at > new.at and judge(new.text, old.record.text) == "replaces"]
        successor = min([*later, *after], key=lambda old: old.record.at)
        supersede(tx, successor, late)
        self.changed(late)
        if successor.record.at < new.at and not successor.record.derived and may_supersede(new, successor.record):
            self._interrupt(successor, late)
        for old in past:
            held_then = old.record.at <= new.at < (old.record.until or new.at)
            if held_then and may_supersede(new, old.record) and judge(old.record.text, new.text) == "replaces":
                supersede(tx, late, old)

    def _interrupt(self, held: Stored, late: Stored) -> None:
        """A fact that was said both before and after a late one held twice. The second spell keeps the id."""
        first = self._appender.copy(held, versions.ended(replace(held.record, id=str(uuid4())), late.record.at))
        links.link(self._tx, held.dataset, late.seq, "supersedes", [first.seq])
        resumed = _next_said(self._tx, held, late.record.at)
        links.change_records(self._tx, held, at=resumed, affirmed=last_affirmed(resumed, [held.affirmed]))
        self.changed(held)
