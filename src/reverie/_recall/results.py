"""Turning ranked candidates into matches.

An extracted fact is shown as the text that it came from, conflicting records stay together, and retired procedures
are left out.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field, fields, replace
from itertools import takewhile
from operator import attrgetter
from typing import Literal

from reverie._claims.changes import Change, changes_of
from reverie._protocol.learning import followed_category
from reverie._recall.candidates import Pool
from reverie._store import links, records
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._text.dates import relative_days
from reverie._text.excerpts import excerpt
from reverie._text.terms import terms
from reverie._types.records import CONSOLIDATED, Match, Record
from reverie._write.authority import precedence

Outcome = Literal["succeeded", "failed"]

_EXCERPT_LENGTH = 500
#: Copies of one person's fact beyond this many are ranked after every other match.
_MAX_COPIES = 3
#: How many failures in a row retire a procedure that fails at least half the time, and how many retire any other.
_DOUBTFUL_STREAK, _HOPELESS_STREAK = 3, 8
#: A procedure's outcomes come from at most this many of the newest episodes that followed it.
_MAX_EPISODES = 500
#: Besides the latest, this many of the turns that followed a changed claim may be placed before it.
_STEPS = 8
#: A later turn that is no match by itself is brought in for a sure change to a hit this high: the second if the changed
#: words are asked about. Doing so for every change pushed evidence out of the top ten.
_TOP_RANKS, _WORDED_RANKS = 3, 5
_RECORD_FIELDS = [field.name for field in fields(Record)]
_record_values = attrgetter(*_RECORD_FIELDS)


@dataclass(frozen=True, slots=True, eq=False)
class Hit:
    """A search result. `matched` is the record that was ranked. `shown` is that record or the text it came from."""

    matched: Stored
    shown: Stored
    #: The records that dispute `matched`.
    conflicts: list["Hit"] = field(default_factory=list)
    #: The facts of the shown text that have since been superseded, and the ids of what superseded them.
    outdated: list[str] = field(default_factory=list)
    corrected_by: set[str] = field(default_factory=set)
    #: The claims in the shown text that later ones changed, and hits for those later records that pass the filters.
    changes: list[Change] = field(default_factory=list)
    later: dict[int, "Hit"] = field(default_factory=dict)


#: A hit and its reasons: what each signal adds to its score.
_ScoredHit = tuple[Hit, dict[str, float]]


def load_best(searches: Sequence[Search], pool: Pool, order: list[int], count: int) -> dict[int, Hit]:
    """Load the top candidates in `order`, enough to make `count` matches. Return {index in `pool`: hit}."""

    def load(chosen: list[int]) -> dict[int, Hit]:
        loaded: dict[tuple[int, int], Hit] = {}
        for i, search in enumerate(searches):
            if seqs := [pool.seqs[index] for index in chosen if pool.datasets[index] == i]:
                found = records.with_seqs(search.tx, search.dataset, search.selection, seqs)
                outcomes = procedure_outcomes(search, found)
                not_retired = [one for one in found if not is_retired(outcomes.get(one.seq, ()))]
                loaded |= {(i, seq): hit for seq, hit in load_hits(search, not_retired).items()}
        return {index: hit for index in chosen if (hit := loaded.get((int(pool.datasets[index]), pool.seqs[index])))}

    # Several extracted facts may come from one text and make a single match, so load one more for each of them.
    needed = count + int(pool.is_derived[order[: 4 * count]].sum())
    best = load(order[:needed])
    return best | load(order[needed:]) if surplus_copies(best.values()) else best


def load_hits(search: Search, ranked: Sequence[Stored]) -> dict[int, Hit]:
    """Return {seq: hit} for the `ranked` records, skipping extracted facts whose source text the search filters out."""
    linked = _LinkedRecords(search, ranked)
    return _with_changes(search, {stored.seq: hit for stored in ranked if (hit := linked.hit(stored))})


def _with_changes(search: Search, hits: dict[int, Hit]) -> dict[int, Hit]:
    """Return `hits` with the changes to their claims."""
    if not (changes := changes_of(search, [hit.shown for hit in hits.values()])):
        return hits
    latest = {
        later.seq: later for own in changes.values() for one in own for later in (*one.since[:_STEPS], *one.since[-1:])
    }
    changes |= changes_of(search, [stored for seq, stored in latest.items() if seq not in changes])
    later = {
        seq: Hit(latest[seq], latest[seq], changes=changes.get(seq, [])) for seq in search.keep_selected(list(latest))
    }
    return {seq: replace(hit, changes=changes.get(hit.shown.seq, []), later=later) for seq, hit in hits.items()}


class _LinkedRecords:
    """The records linked to the `ranked` ones (sources, newer versions, conflicts) that pass the search's filters."""

    def __init__(self, search: Search, ranked: Sequence[Stored]) -> None:
        self._search = search
        self.selected = {stored.seq: stored for stored in ranked}
        self.targets: dict[tuple[int, str], set[int]] = defaultdict(set)
        self.sources: dict[tuple[int, str], set[int]] = defaultdict(set)
        self._expanded: set[int] = set()
        frontier = {stored.seq for stored in ranked if stored.record.kind in CONSOLIDATED}
        frontier = self._load_links(frontier, {stored.seq for stored in ranked if stored.record.kind == "passage"})
        for _ in range(3):  # A fact's text, that text's other facts, and what superseded or disputes those.
            frontier = self._load_links(frontier)
        self._is_linked = bool(self.targets)

    def _load_links(self, seqs: set[int], passages: Set[int] = frozenset()) -> set[int]:
        """Load the links of the records `seqs`, the disputes of `passages`, and the linked records.

        Return the records whose links are needed next.
        """
        search, to_load, ends = self._search, set(), set()
        self._expanded |= seqs
        for source, relation, target in links.touching(search.tx, search.dataset, seqs | passages):
            if relation != "disputes" and source not in seqs and target not in seqs:
                continue
            self.targets[source, relation].add(target)
            self.sources[target, relation].add(source)
            if relation not in links.HISTORY:
                ends |= {source, target}
                to_load |= {source, target} if relation == "derives" else set()
            elif target in seqs:
                ends.add(source)
        if unknown := ends - self._expanded - self.selected.keys():
            found = records.with_seqs(search.tx, search.dataset, search.selection, unknown)
            self.selected |= {stored.seq: stored for stored in found}
            to_load |= {stored.seq for stored in found if stored.record.derived}
        return to_load - self._expanded

    def _selected_among(self, seqs: Iterable[int]) -> list[Stored]:
        return [self.selected[seq] for seq in sorted(seqs, reverse=True) if seq in self.selected]

    def _disputing(self, stored: Stored) -> set[int]:
        return self.targets[stored.seq, "disputes"] | self.sources[stored.seq, "disputes"]

    def _record_to_show(self, stored: Stored) -> Stored | None:
        if not stored.record.is_extracted:
            return stored
        return max(self._selected_among(self.targets[stored.seq, "derives"]), key=precedence, default=None)

    def _outdated_facts(self, text: Stored) -> list[Stored]:
        """Return the facts extracted from `text` that were superseded as of the time that the recall asks about."""
        search, seqs = self._search, self.sources[text.seq, "derives"]
        if seqs <= self.selected.keys():
            return []
        # The recall's filters must not hide that a text which passes them is partly outdated.
        everything, as_of = Selection(search.selection.reader, "/", today=True), search.selection.as_of
        ended, still_true = [], set()
        for fact in sorted(records.with_seqs(search.tx, search.dataset, everything, seqs), key=lambda fact: fact.seq):
            record = fact.record
            if record.kind not in CONSOLIDATED or (as_of and record.at > as_of):
                continue
            if record.status == "superseded" and not (as_of and record.until and record.until > as_of):
                ended.append(fact)
            else:
                still_true.add(record.text)
        not_restated = [fact for fact in ended if fact.record.text not in still_true]
        return [fact for fact in not_restated if not self._is_superseded_elsewhere(fact)]

    def _is_superseded_elsewhere(self, fact: Stored) -> bool:
        """Return whether `fact` was replaced only by records that fail the `where` filter, such as another site's."""
        tx, dataset, selection = self._search.tx, self._search.dataset, self._search.selection
        if not selection.where:
            return False
        later = links.follow_versions(tx, dataset, [fact.seq], "later", links.HISTORY)
        stated = {text for seq, own in links.sources_of(tx, dataset, later).items() for text in own or [seq]}
        visible, names = Selection(selection.reader, "/"), {condition.path[0] for condition in selection.where}
        successors = records.with_seqs(tx, dataset, visible, stated)
        if not successors or any(names.isdisjoint(one.record.metadata) for one in successors):
            return False
        same_values = Selection(selection.reader, "/", where=selection.where)
        return not Search(tx, dataset, same_values).keep_selected(list(stated))

    def hit(self, stored: Stored, *, with_conflicts: bool = True) -> Hit | None:
        if (shown := self._record_to_show(stored)) is None:
            return None
        if not self._is_linked:
            return Hit(stored, shown)
        disputing = self._disputing(stored)
        if shown.record.kind == "passage" and (of_passage := self._selected_among(self._disputing(shown))):
            # The dispute is about the whole passage, even if a fact that was extracted from it matched.
            stored, disputing = shown, disputing | {other.seq for other in of_passage}
        disputed = self._selected_among(disputing)
        conflicts = [self.hit(other, with_conflicts=False) for other in disputed] if with_conflicts else []
        outdated = self._outdated_facts(shown)
        successors = self._selected_among(
            seq for fact in outdated for relation in links.HISTORY for seq in self.sources[fact.seq, relation]
        )
        return Hit(
            stored,
            shown,
            [other for other in conflicts if other and other.shown.seq != shown.seq],
            list(dict.fromkeys(fact.record.text for fact in outdated)),
            {found.record.id for found in map(self._record_to_show, successors) if found},
        )


def surplus_copies(ranked: Iterable[Hit]) -> set[Hit]:
    """Return the hits that duplicate the text of higher-ranked hits, beyond the `_MAX_COPIES` that are allowed."""
    seen: Counter[object] = Counter()
    surplus = set()
    for hit in ranked:
        record = hit.shown.record
        if record.kind in CONSOLIDATED and hit.matched is hit.shown and not record.key:
            fact = record.text, record.speaker, record.author, record.written_scope, hit.shown.dataset.id
            seen[fact] += 1
            if seen[fact] > _MAX_COPIES and not relative_days(record.text, record.at.date()):
                surplus.add(hit)
    return surplus


def build_matches(question: str, ranked: Sequence[_ScoredHit], limit: int) -> list[Match]:
    """Return up to `limit` matches for the `ranked` hits, best first.

    A record that corrects a hit is placed just before it. Conflicting records are placed together, by authority.
    """
    entries = _best_per_record(ranked)
    found: dict[str, Match] = {}
    for hit, reasons in entries.values():
        if len(found) >= limit:
            break
        if hit.shown.record.id in found:
            continue
        corrections = [entries[id][0] for id in entries if id in hit.corrected_by] if hit.corrected_by else []
        corrections += _later_turns(question, hit, entries, len(found))
        sides = [hit, *hit.conflicts]
        if hit.conflicts:
            sides.sort(key=lambda side: precedence(side.matched), reverse=True)
        for side in [*corrections, *sides]:
            if (id := side.shown.record.id) not in found:
                known, own = entries.get(id, (side, {}))
                adjustment = sum(reasons.values()) - sum(own.values())
                conflicts = [*known.conflicts, *([hit] if side in hit.conflicts else [])]
                found[id] = _match(question, side, own | {"conflict": adjustment} if adjustment else own, conflicts)
    return list(found.values())[:limit]


def _later_turns(question: str, hit: Hit, entries: dict[str, _ScoredHit], rank: int) -> list[Hit]:
    """Return the hits to place before `hit`: the records that changed those of its claims that `question` may be about.

    One turn can end a matter and open another, so the last turn that has the question's words comes after the latest.
    """
    if not hit.changes:
        return []
    found, asked, ranks = [], terms(question).keys(), {id: rank for rank, id in enumerate(entries)}
    for change in hit.changes:
        shared = asked & terms(hit.shown.record.text[change.start : change.stop]).keys()
        since = [hit.later[one.seq] for one in change.since if one.seq in hit.later]
        is_ranked = any(one.shown.record.id in entries for one in since)
        if since and (is_ranked or (change.is_sure and rank < (_WORDED_RANKS if shared else _TOP_RANKS))):
            worded = [one for one in since if shared and shared <= terms(one.shown.record.text).keys()]
            found.append([since[-1], *worded[-1:]])
    found.sort(key=lambda turns: ranks.get(turns[0].shown.record.id, len(ranks)))
    return [entries.get(one.shown.record.id, (one,))[0] for turns in found for one in turns]


def _best_per_record(ranked: Sequence[_ScoredHit]) -> dict[str, _ScoredHit]:
    """Return {record id: best hit for that record} in rank order, with excess duplicates of a text moved to the end."""
    entries: dict[str, _ScoredHit] = {}
    surplus = surplus_copies(hit for hit, _ in ranked)
    for hit, reasons in sorted(ranked, key=lambda entry: entry[0] in surplus) if surplus else ranked:
        best, own = entries.setdefault(hit.shown.record.id, (hit, reasons))
        # A text's best fact becomes its excerpt, unless the question's words are elsewhere in the text.
        is_excerpt = hit.matched is not hit.shown and ("keywords" in reasons or "keywords" not in own)
        if is_excerpt and best.matched is best.shown:
            entries[hit.shown.record.id] = hit, own
    return entries


def _match(question: str, hit: Hit, reasons: dict[str, float], conflicts: Sequence[Hit]) -> Match:
    text, disputing = hit.matched.record.text, [other.matched.record for other in conflicts]
    later = [change.later.record for change in hit.changes if change.later]
    changed = [hit.shown.record.text[change.start : change.stop] for change in hit.changes if change.is_sure]
    return Match(
        **dict(zip(_RECORD_FIELDS, _record_values(hit.shown.record), strict=True)),
        score=sum(reasons.values()),
        reasons=reasons,
        excerpt=excerpt(text, question, _EXCERPT_LENGTH) if len(text) > _EXCERPT_LENGTH else text,
        conflicts=list({other.id: other for other in [*disputing, *later]}.values()),
        outdated=list(dict.fromkeys([*hit.outdated, *changed])),
    )


def is_retired(history: Sequence[Outcome]) -> bool:
    """Return whether a procedure has failed too often to be suggested. `history` is its outcomes, oldest first."""
    streak = len([*takewhile("failed".__eq__, reversed(history))])
    is_doubtful = history.count("failed") >= history.count("succeeded")
    return streak >= (_DOUBTFUL_STREAK if is_doubtful else _HOPELESS_STREAK)


def procedure_outcomes(search: Search, stored: Sequence[Stored]) -> dict[int, list[Outcome]]:
    """Return the outcomes of each learned procedure in `stored`, by `seq` and oldest first.

    They are read from the episodes that followed the procedure, so that a failure counts at once.
    """
    if not (procedures := [one for one in stored if one.record.derived and one.record.kind == "procedure"]):
        return {}
    tx, dataset = search.tx, search.dataset
    sources = links.sources_of(tx, dataset, [one.seq for one in procedures])
    found = {
        one.seq: dict(zip(sorted(sources[one.seq]), one.record.metadata["outcomes"], strict=False))
        for one in procedures
    }
    by_category = {followed_category(one.record.id): one.seq for one in procedures}
    reader, scope = search.selection.reader, search.selection.scope
    episodes = Selection(reader, scope, "current", kinds=("episode",), categories=tuple(by_category))
    newest = Search(tx, dataset, episodes).all_seqs()[-_MAX_EPISODES:].tolist()
    for one in records.with_seqs(tx, dataset, episodes, newest):
        for category in by_category.keys() & one.record.categories:
            found[by_category[category]][one.seq] = "succeeded" if one.record.metadata.get("success") else "failed"
    return {seq: [outcome for _, outcome in sorted(own.items()) if outcome] for seq, own in found.items()}
