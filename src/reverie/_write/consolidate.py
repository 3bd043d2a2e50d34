"""Compares a new fact with similar stored facts, to find those that it repeats, updates or conflicts with."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache, cached_property, partial
from itertools import islice

import numpy as np

from reverie._models.entailment import ParaphraseCheck
from reverie._store import keywords, links, records
from reverie._store.backend import Transaction, Vector
from reverie._store.insert import Appender, Indexed
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Search, Selection
from reverie._text.judge import Verdict, announces_change, judge
from reverie._text.judge.statements import parse
from reverie._text.terms import STOP_WORDS, TermKind
from reverie._types.records import AUTHORITY, CONSOLIDATED, Record
from reverie._write import versions
from reverie._write.authority import any_defers, with_source_texts
from reverie._write.derived import is_graph_statement
from reverie._write.drafts import TEXT_BYTES, Draft, is_repeat, same_details, same_text, slot_of
from reverie._write.prepare import has_parts

#: A fact is looked up by this many of its rarest words, each among this many of the newest facts with that word.
_LOOKUP_WORDS, _NEWEST_PER_WORD = 6, 200
#: The rarest words are always looked up. Any other word is skipped if more records than the maximum have it.
_ALWAYS_LOOKED_UP, _MAX_FREQUENCY = 2, 1_000
#: How many candidates are judged. An outdated fact is nearly always among its update's three nearest.
_NEAREST_BY_WORDS, _NEAREST_BY_MEANING = 6, 3
#: A candidate must share this fraction of a fact's words, weighted by their rarity.
_MIN_SHARED = 0.1
#: A fact's vector is compared with at most this many of the vectors that its own batch has added.
_MAX_BATCH_VECTORS = 500
#: A longer text is not a single statement, whatever its punctuation.
_MAX_STATEMENT_LENGTH = 1_000

#: Speakers that name a role and not a person.
_ROLES = ("user", "human", "customer", "client", "visitor", "guest", "caller", "patient", "speaker", "me")
_FIRST_PERSON = re.compile(rf"\b(?:i|im|ive|my|me|mine|myself)\b|^(?:the )?(?:{'|'.join(_ROLES)})\b", re.IGNORECASE)
_I_OR_WE = re.compile(r"\b(?:I|[Mm]y|[Ww]e|[Oo]ur)\b")
_WE = re.compile(r"\b(?:[Ww]e|[Oo]urs?|us)\b(?!-)")
_CAPITALISED = re.compile(r"\b[^\W\d_a-z]\w*")


@dataclass
class Findings:
    """The stored facts that a new fact repeats, updates or conflicts with."""

    repeats: Stored | None = None
    updates: list[Stored] = field(default_factory=list)
    #: Facts that are dated after the draft and update it.
    outdated_by: list[Stored] = field(default_factory=list)
    conflicts: list[Stored] = field(default_factory=list)
    #: A fact that says the same as the draft, but cannot be merged with it because their details differ.
    copy_of: Stored | None = None


class Consolidator:
    """Compares a batch of new facts with the facts stored in a locked dataset. It changes no record.

    `cosines` are the embedder's typical similarities for unrelated and for matching texts, or None without vectors.
    `paraphrases` is None unless an entailment model is set.
    """

    def __init__(
        self,
        appender: Appender,
        drafts: Sequence[Draft],
        cosines: tuple[float, float] | None,
        paraphrases: ParaphraseCheck | None,
    ) -> None:
        self._appender, self._tx, self._cosines, self._paraphrases = appender, appender.tx, cosines, paraphrases
        self._is_single = len(drafts) == 1
        groups: dict[tuple[str, str | None], list[Indexed]] = defaultdict(list)
        for draft in drafts:
            if draft.record.kind in CONSOLIDATED:
                groups[draft.record.written_scope, draft.private_to].append(draft.indexed)
        self._finders = {key: CandidateFinder(appender, comparable_facts(*key), group) for key, group in groups.items()}
        self._finders_with_keys = {
            key: CandidateFinder(appender, replace(comparable_facts(*key), scope=key[0], peers=None), group)
            for key, group in groups.items()
        }

    def added(self, stored: Stored, indexed: Indexed) -> None:
        """Register the newly added record `stored`, so that the rest of the batch is compared with it too."""
        if is_statement(stored.record):
            self._finders[stored.record.written_scope, stored.private_to].add(stored, indexed)

    def changed(self, stored: Stored) -> None:
        """Evict `stored` from the caches, because it has changed in the store."""
        for finders in self._finders, self._finders_with_keys:
            if finder := finders.get((stored.record.written_scope, stored.private_to)):
                finder.evict(stored.seq)

    def compare(self, draft: Draft, siblings: set[int], *, is_exact_repeat: bool = False) -> Findings:
        """Return the stored facts that `draft` repeats, updates or conflicts with.

        `siblings` come from the same text as `draft` and are skipped, since a text is taken to agree with itself.
        """
        new, found = draft.record, Findings()
        if new.until and new.until <= self._tx.time:
            return found
        if draft.is_from_agent:
            found.conflicts += self._contradicted_by_agent(draft)
        if draft.replaces or not is_statement(new):
            return found
        undecided = []
        for old, verdict, closeness in self._judge_candidates(draft):
            if old.seq in siblings or not is_statement(old.record) or _about_different_people(old.record, new):
                continue
            # A fact that the caller stated must not come to depend on a text that it can also be extracted from.
            may_merge = new.derived or not old.record.derived
            if verdict in ("apart", "conflicts") and may_merge:
                undecided.append(old)
            if verdict == "same" and not same_details(old.record, new):
                found.copy_of = found.copy_of or old
            elif verdict == "same":
                if may_merge:
                    found.repeats = found.repeats or old
            elif new.at < old.last_stated:
                reverse = judge(new.text, old.record.text, closeness)
                if reverse in ("replaces", "conflicts"):
                    is_clear = reverse == "replaces" and may_supersede(old.record, new)
                    (found.outdated_by if is_clear else found.conflicts).append(old)
                elif verdict != "apart" and self._defers(draft, old):
                    found.conflicts.append(old)
            elif verdict != "apart":
                is_clear = verdict == "replaces" and may_supersede(new, old.record) and self._sources_allow(draft, old)
                (found.updates if is_clear else found.conflicts).append(old)
        if found.outdated_by:
            found.repeats = found.repeats or self._find_repeat_in_history(new, found.outdated_by)
        elif self._paraphrases and not (found.repeats or is_exact_repeat):
            found.repeats = _find_paraphrase(self._paraphrases, new, undecided)
        return found

    def find_earlier_period(self, new: Record, held: Stored) -> Findings | None:
        """Handle `new`, a backdated repeat of `held`, if the fact had another value between their two dates.

        Return findings that place `new` in the history before that value, or None if it is an ordinary repeat.
        """
        if new.at >= held.record.at or not is_statement(new):
            return None
        if not any(old.record.at > new.at for old in self.superseded_by([held])):
            return None
        return Findings(repeats=self._find_repeat_in_history(new, [held]), outdated_by=[held])

    def superseded_by(self, later: Sequence[Stored]) -> list[Stored]:
        """Return the facts that `later` superseded automatically, even indirectly. Skip any that was never valid."""
        self._appender.flush()
        tx, dataset = self._tx, self._appender.dataset
        seqs = links.follow_versions(tx, dataset, [old.seq for old in later], "earlier", ("supersedes",))
        earlier = records.with_seqs(tx, dataset, UNRESTRICTED, seqs)
        return [old for old in earlier if versions.was_ever_valid(old.record)]

    def _find_repeat_in_history(self, new: Record, later: Sequence[Stored]) -> Stored | None:
        valid = (old for old in self.superseded_by(later) if old.record.at <= new.at < (old.record.until or new.at))
        return next((old for old in valid if is_repeat(old.record, new)), None)

    def _judge_candidates(self, draft: Draft) -> Iterator[tuple[Stored, Verdict, float | None]]:
        """Yield (stored fact, how `draft` relates to it, vector similarity or None) for each similar fact."""
        new, vectors = draft.record, draft.indexed.vectors
        finder = self._finders[new.written_scope, draft.private_to]
        nearest = {old.seq: old for old in finder.by_words(draft.indexed)}
        closeness: dict[int, float] = {}
        # "We moved to MySQL" shares no word with the fact that it updates, whichever of the two is written first.
        may_share_no_word = announces_change(new.text) or (draft.dated and self._is_single)
        if self._cosines and vectors is not None and may_share_no_word:
            unrelated, matching = self._cosines
            for old, cosine in finder.by_meaning(vectors[0]):
                nearest[old.seq], closeness[old.seq] = old, (cosine - unrelated) / (matching - unrelated)
        closeness_by_text = {old.record.text: closeness[seq] for seq, old in nearest.items() if seq in closeness}
        by_text: dict[str, dict[int, Stored]] = defaultdict(dict)
        for old in nearest.values():
            by_text[old.record.text][old.seq] = old
        for text, copies in by_text.items():
            verdict = "same" if same_text(text, new.text) else judge(text, new.text, closeness_by_text.get(text))
            if verdict in ("replaces", "conflicts"):  # These apply to every copy of the text, however many there are.
                copies |= {old.seq: old for old in finder.copies_of(next(iter(copies.values())))}
            for old in copies.values():
                yield old, verdict, closeness_by_text.get(text)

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
        ours = replace(draft.record, speaker=(draft.extracted_from or draft.record).speaker)
        if not ours.speaker:
            return True
        self._appender.flush()
        texts = with_source_texts(self._tx, old)
        theirs = (replace(old.record, speaker=text.speaker, author=text.author) for text in texts)
        return not any(_may_differ_in_group(ours, one) for one in theirs)

    def _contradicted_by_agent(self, draft: Draft) -> list[Stored]:
        """Return the pinned or more trusted facts that an agent's `draft` contradicts.

        This covers what `compare` otherwise skips: facts with keys, and drafts that name records to replace.
        """
        new, group = draft.record, (draft.record.written_scope, draft.private_to)
        if is_graph_statement(new) or not _says_one_thing(new):
            return []
        return [
            old
            for old in self._finders_with_keys[group].by_words(draft.indexed)
            if (old.record.written_scope, old.private_to) == group
            and (new.key != old.record.key or (draft.replaces and not new.key))
            and old.seq not in {one.seq for one in draft.replaces}
            and not is_graph_statement(old.record)
            and _says_one_thing(old.record)
            and not _about_different_people(old.record, new)
            and judge(old.record.text, new.text) in ("replaces", "conflicts")
            and self._defers(draft, old)
        ]


class CandidateFinder:
    """Finds the few current facts in `selection` that a new fact could repeat or update.

    One finder serves a whole `batch` with few queries, and also finds the facts that the batch has added.
    """

    def __init__(self, appender: Appender, selection: Selection, batch: Sequence[Indexed]) -> None:
        self._appender, self._batch = appender, batch
        #: The dataset as last committed, so that no vector that may yet be rolled back gets into the process's cache.
        self._search = Search(appender.tx, copy(appender.committed), selection)
        self._newest_with = cache(partial(keywords.newest_with, self._search))
        self._added_by_word: dict[int, list[int]] = defaultdict(list)
        self._added_by_text: dict[str, list[int]] = defaultdict(list)
        self._added_vectors: list[tuple[int, Vector]] = []
        self._cache: dict[int, Stored | None] = {}

    def add(self, stored: Stored, indexed: Indexed) -> None:
        self._cache[stored.seq] = stored
        self._added_by_text[stored.record.text].append(stored.seq)
        for word in _words(indexed):
            self._added_by_word[word].append(stored.seq)
        if indexed.vectors is not None:
            self._added_vectors.append((stored.seq, indexed.vectors[0]))

    def evict(self, seq: int) -> None:
        self._cache.pop(seq, None)

    def by_words(self, indexed: Indexed) -> list[Stored]:
        """Return the facts that share the most words with `indexed`, each word weighted by its rarity."""
        total, added = self._appender.dataset.records + 1, self._added_by_word
        counts = {word: self._frequencies.get(word, 0) + len(added.get(word, ())) for word in _words(indexed)}
        rarity = {word: math.log(1 + total / max(count, 1)) for word, count in counts.items()}
        shared: dict[int, float] = defaultdict(float)
        for rank, word in enumerate(sorted(filter(counts.get, counts), key=counts.__getitem__)[:_LOOKUP_WORDS]):
            if rank < _ALWAYS_LOOKED_UP or counts[word] <= _MAX_FREQUENCY:
                stored = self._newest_with(word, _NEWEST_PER_WORD) if word in self._frequencies else []
                for seq in {*stored, *added.get(word, ())[-_NEWEST_PER_WORD:]}:
                    shared[seq] += rarity[word]
        threshold = _MIN_SHARED * sum(rarity.values())
        return self._load_best([(-score, -seq) for seq, score in shared.items() if score >= threshold])

    def by_meaning(self, vector: Vector) -> list[tuple[Stored, float]]:
        """Return the facts nearest to `vector`, each with its cosine similarity."""
        index, cosines = self._search.vector_index, {}
        if self._search.dataset.vectors and (seqs := index.nearest(self._search, vector, _NEAREST_BY_MEANING)):
            cosines = dict(zip(seqs, index.similarities(self._search, vector, np.array(seqs)).tolist(), strict=True))
        cosines |= {seq: float(added @ vector) for seq, added in self._added_vectors[-_MAX_BATCH_VECTORS:]}
        nearest = self._load(heapq.nlargest(_NEAREST_BY_MEANING, cosines, key=cosines.__getitem__))
        return [(stored, cosines[stored.seq]) for stored in nearest]

    def copies_of(self, stored: Stored) -> list[Stored]:
        """Return the current facts with the same text as `stored`, even if their author or metadata differs."""
        prefix = (slot_of(stored.record, stored.private_to) or b"")[:TEXT_BYTES]
        committed = records.with_slot_prefix(self._search.tx, self._appender.dataset, self._search.selection, prefix)
        return [*committed, *self._load(self._added_by_text.get(stored.record.text, ()))]

    @cached_property
    def _frequencies(self) -> dict[int, int]:
        words = {word for indexed in self._batch for word in _words(indexed)}
        return keywords.frequencies(self._search.tx, self._search.dataset, words)

    def _load_best(self, scored: list[tuple[float, int]]) -> list[Stored]:
        """Load the best-scoring facts, limiting the copies of each text so that they cannot crowd out others."""
        heapq.heapify(scored)
        by_text: dict[str, list[Stored]] = defaultdict(list)
        wanted = 2 * _NEAREST_BY_WORDS
        while scored:
            found = self._load(-heapq.heappop(scored)[1] for _ in range(min(wanted, len(scored))))
            known = len(by_text)
            for stored in found:
                by_text[stored.record.text].append(stored)
            if len(by_text) >= _NEAREST_BY_WORDS or len(by_text) - known == len(found):
                break
            wanted *= 4
        return [one for copies in islice(by_text.values(), _NEAREST_BY_WORDS) for one in copies[:_NEAREST_BY_WORDS]]

    def _load(self, seqs: Iterable[int]) -> list[Stored]:
        """Return the records among `seqs` that are still current, from the cache where possible."""
        seqs = list(seqs)
        if unknown := [seq for seq in seqs if seq not in self._cache]:
            self._appender.flush_for(unknown)
            self._cache |= dict.fromkeys(unknown)
            found = records.with_seqs(self._search.tx, self._appender.dataset, self._search.selection, unknown)
            self._cache |= {stored.seq: stored for stored in found}
        return [stored for seq in seqs if (stored := self._cache[seq])]


def _words(indexed: Indexed) -> list[int]:
    """Return the ids of the search terms that are plain words. The lowest two bits of an id give its kind."""
    return [term for term in indexed.terms["id"].tolist() if term & 3 == TermKind.WORD]


def comparable_facts(given_scope: str, private_to: str | None) -> Selection:
    """Build a filter for the current facts with no key that were written to `given_scope` with the same privacy."""
    return Selection(None, "/", status="current", kinds=tuple(sorted(CONSOLIDATED)), peers=(given_scope, private_to))


def is_statement(record: Record) -> bool:
    """Return whether `record` is one short fact with no key, and so may be merged or superseded automatically."""
    return not record.key and _says_one_thing(record)


def _says_one_thing(record: Record) -> bool:
    is_short_fact = record.kind in CONSOLIDATED and len(record.text) <= _MAX_STATEMENT_LENGTH
    return is_short_fact and (record.derived or not has_parts(record.text))


def _find_paraphrase(check: ParaphraseCheck, new: Record, among: Sequence[Stored]) -> Stored | None:
    mergeable = (old for old in among if same_details(new, old.record) and not _may_differ_in_subject(new, old.record))
    return next((old for old in mergeable if check.is_paraphrase(old.record.text, new.text)), None)


def may_supersede(newer: Record, older: Record) -> bool:
    """Return whether `newer`, whose text updates `older`, is allowed to supersede it automatically.

    It is not if it is less trusted or expires sooner, if `older` is pinned, or if their subjects may differ.
    """
    if _may_differ_in_subject(newer, older) or _may_differ_in_group(newer, older):
        return False
    expires_sooner = newer.expires is not None and (older.expires is None or older.expires > newer.expires)
    return AUTHORITY[newer.origin] >= AUTHORITY[older.origin] and not expires_sooner and not older.pinned


def supersede(tx: Transaction, newer: Stored, older: Stored) -> None:
    """Mark `older` as superseded by `newer`. `older` stays in the history, and can be restored."""
    start = newer.record.at if newer.record.at >= older.record.at else next_stated(tx, newer, older.record.at)
    versions.end(tx, UNRESTRICTED, older, start)
    links.add_links(tx, newer.dataset, newer.seq, "supersedes", [older.seq])


def next_stated(tx: Transaction, stored: Stored, after: datetime) -> datetime:
    """Return when `stored` was first repeated after the time `after`, or else when it was last stated."""
    return links.first_repeat_after(tx, stored, after) or stored.last_stated


def _person(record: Record) -> tuple[str | None, str | None]:
    """Return a key that identifies who said `record`: the speaker if named, or else the speaker's role and author."""
    is_named = record.speaker is not None and record.speaker.casefold() not in _ROLES
    return record.speaker, None if is_named else record.author


def _about_different_people(one: Record, other: Record) -> bool:
    """Return whether different people said the two records, and either record is about its own speaker."""
    same = _person(one) == _person(other) or any(
        named.speaker == unnamed.author and not unnamed.speaker for named, unnamed in ((one, other), (other, one))
    )
    return not same and any(_is_about_its_speaker(record.text) for record in (one, other))


def _is_about_its_speaker(text: str) -> bool:
    """Return whether `text` is like "I live in Leeds", "The user lives in Leeds" or "Lives in Leeds"."""
    statement = parse(text)
    return bool(_FIRST_PERSON.search(text) or (statement and not statement.subject))


def _names(text: str) -> set[str]:
    """Return the capitalised words in `text` other than stop words, and "I" if it is in the first person."""
    names = {word for word in _CAPITALISED.findall(text) if word.lower() not in STOP_WORDS}
    return names | {"I"} if _I_OR_WE.search(text) else names


def _may_differ_in_subject(one: Record, other: Record) -> bool:
    """Return whether two extracted facts may be about different things, because they share no source and no name."""
    share_a_source = not set(one.sources).isdisjoint(other.sources)
    return one.derived and other.derived and not share_a_source and _names(one.text).isdisjoint(_names(other.text))


def _may_differ_in_group(one: Record, other: Record) -> bool:
    """Return whether the records have different speakers and either says "we", which may mean different groups."""
    have_different_speakers = one.speaker and other.speaker and _person(one) != _person(other)
    return bool(have_different_speakers and any(_WE.search(record.text) for record in (one, other)))
