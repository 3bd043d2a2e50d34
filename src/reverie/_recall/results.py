"""From ranked records to matches: a fact stands for the text it was read from, and rivals stay together.

A procedure's record of success, which is read from its episodes so that a failure counts at once.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from itertools import takewhile
from operator import attrgetter
from typing import Literal

from reverie._protocol.learning import following
from reverie._store import links, records
from reverie._store.records import Stored, with_seqs
from reverie._store.selection import Search, Selection
from reverie._text.dates import days_meant
from reverie._text.excerpts import excerpt
from reverie._types.records import CONSOLIDATED, Match, Record
from reverie._write.authority import precedence

_EXCERPT = 500
#: Further copies of one person's fact come after every other match.
_MOST_COPIES = 3
_RECORD_FIELDS = [field.name for field in fields(Record)]
_record_values = attrgetter(*_RECORD_FIELDS)


@dataclass(frozen=True, slots=True, eq=False)
class Hit:
    """`matched` is what was ranked, and `shown` is that record or the text that it was read from."""

    matched: Stored
    shown: Stored
    rivals: list["Hit"] = field(default_factory=list)
    #: The facts of the shown text that have since been superseded, and the ids of what superseded them.
    outdated: list[str] = field(default_factory=list)
    corrected_by: set[str] = field(default_factory=set)


class _Web:
    """The selected records around some ranked ones, and the links between them."""

    def __init__(self, search: Search, ranked: Sequence[Stored]) -> None:
        self._search = search
        self.selected = {stored.seq: stored for stored in ranked}
        self.targets: dict[tuple[int, str], set[int]] = defaultdict(set)
        self.sources: dict[tuple[int, str], set[int]] = defaultdict(set)
        self._visited: set[int] = set()
        frontier = {stored.seq for stored in ranked if stored.record.kind in CONSOLIDATED}
        for _ in range(4):  # A fact, its text, that text's other facts, and what superseded or disputes those.
            frontier = self._visit(frontier)

    def _visit(self, seqs: set[int]) -> set[int]:
        search, onward, ends = self._search, set(), set()
        self._visited |= seqs
        for source, relation, target in links.touching(search.tx, search.dataset, seqs):
            self.targets[source, relation].add(target)
            self.sources[target, relation].add(source)
            if relation not in links.HISTORY:
                ends |= {source, target}
                onward |= {source, target} if relation == "derives" else set()
            elif target in seqs:
                ends.add(source)
        if unknown := ends - self._visited - self.selected.keys():
            found = records.with_seqs(search.tx, search.dataset, search.selection, unknown)
            self.selected |= {stored.seq: stored for stored in found}
            onward |= {stored.seq for stored in found if stored.record.derived}
        return onward - self._visited

    def _among(self, seqs: Iterable[int]) -> list[Stored]:
        return [self.selected[seq] for seq in sorted(seqs, reverse=True) if seq in self.selected]

    def shown(self, stored: Stored) -> Stored | None:
        if not stored.record.is_extracted:
            return stored
        return max(self._among(self.targets[stored.seq, "derives"]), key=precedence, default=None)

    def _outdated(self, text: Stored) -> list[Stored]:
        """A text's facts that had been superseded by the time asked about, and have not come to hold again."""
        search, parts = self._search, self.sources[text.seq, "derives"]
        if parts <= self.selected.keys():
            return []
        # The recall's filters must not hide that a part of what they let through is outdated.
        everything, as_of = Selection(search.selection.reader, "/", today=True), search.selection.as_of
        ended, holding = [], set()
        for part in sorted(records.with_seqs(search.tx, search.dataset, everything, parts), key=lambda part: part.seq):
            record = part.record
            if record.kind not in CONSOLIDATED or (as_of and record.at > as_of):
                continue
            if record.status == "superseded" and not (as_of and record.until and record.until > as_of):
                ended.append(part)
            else:
                holding.add(record.text)
        return [part for part in ended if part.record.text not in holding and not self._changed_elsewhere(part)]

    def _changed_elsewhere(self, part: Stored) -> bool:
        """Return whether all that superseded a fact has another value for the recall's `where`, as another site has."""
        tx, dataset, selection = self._search.tx, self._search.dataset, self._search.selection
        if not selection.where:
            return False
        later = links.follow(tx, dataset, [part.seq], "later", links.HISTORY)
        stated = {text for seq, own in links.sources_of(tx, dataset, later).items() for text in own or [seq]}
        visible, names = Selection(selection.reader, "/"), {condition.path[0] for condition in selection.where}
        successors = records.with_seqs(tx, dataset, visible, stated)
        if not successors or any(names.isdisjoint(one.record.metadata) for one in successors):
            return False
        return not Search(tx, dataset, Selection(selection.reader, "/", where=selection.where)).among(list(stated))

    def hit(self, stored: Stored, *, with_rivals: bool = True) -> Hit | None:
        if (shown := self.shown(stored)) is None:
            return None
        if not self._visited:  # Nothing among the ranked can have links.
            return Hit(stored, shown)
        disputed = self._among(self.targets[stored.seq, "disputes"] | self.sources[stored.seq, "disputes"])
        rivals = [self.hit(rival, with_rivals=False) for rival in disputed] if with_rivals else []
        outdated = self._outdated(shown)
        successors = self._among(
            seq for part in outdated for relation in links.HISTORY for seq in self.sources[part.seq, relation]
        )
        return Hit(
            stored,
            shown,
            [rival for rival in rivals if rival and rival.shown.seq != shown.seq],
            list(dict.fromkeys(part.record.text for part in outdated)),
            {found.record.id for found in map(self.shown, successors) if found},
        )


def hits(search: Search, ranked: Sequence[Stored]) -> dict[int, Hit]:
    """By `seq`. A fact whose text is not selected is left out."""
    web = _Web(search, ranked)
    return {stored.seq: hit for stored in ranked if (hit := web.hit(stored))}


def surplus_copies(ranked: Iterable[Hit]) -> set[Hit]:
    """Return the hits that only repeat better ones, as a fact does that was written under many request ids."""
    seen: Counter[object] = Counter()
    surplus = set()
    for hit in ranked:
        record = hit.shown.record
        if record.kind in CONSOLIDATED and hit.matched is hit.shown and not record.key:
            seen[said := (record.text, record.speaker, record.author, record.home, hit.shown.dataset.id)] += 1
            if seen[said] > _MOST_COPIES and not days_meant(record.text, record.at.date()):
                surplus.add(hit)
    return surplus


def matches(question: str, ranked: Sequence[tuple[Hit, dict[str, float]]], limit: int) -> list[Match]:
    """`ranked` has each hit's reasons, best first."""
    entries: dict[str, tuple[Hit, dict[str, float]]] = {}
    surplus = surplus_copies(hit for hit, _ in ranked)
    for hit, reasons in sorted(ranked, key=lambda entry: entry[0] in surplus) if surplus else ranked:
        best, own = entries.setdefault(hit.shown.record.id, (hit, reasons))
        # A text's best fact speaks for it, unless the question's words are elsewhere in the text.
        speaks = hit.matched is not hit.shown and ("keywords" in reasons or "keywords" not in own)
        if speaks and best.matched is best.shown:
            entries[hit.shown.record.id] = hit, own
    found: dict[str, Match] = {}
    for hit, reasons in entries.values():
        if len(found) >= limit:
            break
        corrections = [entries[id][0] for id in entries if id in hit.corrected_by] if hit.corrected_by else []
        sides = [hit, *hit.rivals]
        if hit.rivals:
            sides.sort(key=lambda side: precedence(side.matched), reverse=True)
        for side in [] if hit.shown.record.id in found else [*corrections, *sides]:
            if (id := side.shown.record.id) not in found:
                known, own = entries.get(id, (side, {}))
                lift = sum(reasons.values()) - sum(own.values())
                rivals = [*known.rivals, *([hit] if side in hit.rivals else [])]
                found[id] = _match(question, side, own | {"conflict": lift} if lift else own, rivals)
    return list(found.values())[:limit]


def _match(question: str, hit: Hit, reasons: dict[str, float], rivals: Sequence[Hit]) -> Match:
    record = hit.shown.record
    return Match(
        **dict(zip(_RECORD_FIELDS, _record_values(record), strict=True)),
        score=sum(reasons.values()),
        reasons=reasons,
        excerpt=excerpt(hit.matched.record.text, question, _EXCERPT),
        conflicts=list({rival.matched.record.id: rival.matched.record for rival in rivals}.values()),
        outdated=hit.outdated,
    )


Outcome = Literal["succeeded", "failed"]

#: Failures in a row that retire a procedure: the first if it has failed as often as not, the second in any case.
_DOUBTFUL_STREAK, _HOPELESS_STREAK = 3, 8
#: Of the episodes that said that they followed a procedure, this many of the newest are counted.
_MOST_FOLLOWERS = 500


def is_retired(history: Sequence[Outcome]) -> bool:
    streak = len([*takewhile("failed".__eq__, reversed(history))])
    is_doubtful = history.count("failed") >= history.count("succeeded")
    return streak >= (_DOUBTFUL_STREAK if is_doubtful else _HOPELESS_STREAK)


def histories(search: Search, records: Sequence[Stored]) -> dict[int, list[Outcome]]:
    """For the learned procedures among these, by seq: how the episodes that followed each ended, oldest first."""
    if not (procedures := [one for one in records if one.record.derived and one.record.kind == "procedure"]):
        return {}
    tx, dataset = search.tx, search.dataset
    sources = links.sources_of(tx, dataset, [one.seq for one in procedures])
    found = {
        one.seq: dict(zip(sorted(sources[one.seq]), one.record.metadata["outcomes"], strict=False))
        for one in procedures
    }
    marks = {following(one.record.id): one.seq for one in procedures}
    guided = Selection(
        search.selection.reader, search.selection.scope, "current", kinds=("episode",), categories=tuple(marks)
    )
    newest = Search(tx, dataset, guided).everything()[-_MOST_FOLLOWERS:].tolist()
    for one in with_seqs(tx, dataset, guided, newest):
        for mark in marks.keys() & one.record.categories:
            found[marks[mark]][one.seq] = "succeeded" if one.record.metadata.get("success") else "failed"
    return {seq: [outcome for _, outcome in sorted(own.items()) if outcome] for seq, own in found.items()}


def in_force(search: Search, records: Sequence[Stored]) -> list[Stored]:
    """The records without the procedures that are retired."""
    known = histories(search, records)
    return [one for one in records if not is_retired(known.get(one.seq, ()))]
