"""From stored records to what they say: with its period, its evidence, and whether it is disputed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache

from reverie._graph.declarations import declaration
from reverie._protocol.graph import Claim, Testimony
from reverie._store import links, records
from reverie._store.selection import Search, Selection
from reverie._text.facts import parsed, without_context
from reverie._text.graph.extract import read
from reverie._text.graph.names import Mention, Reading, Triple
from reverie._text.terms import terms
from reverie._types.records import CONSOLIDATED, Record

#: Texts up to this length are kept by the thousand, and longer ones by the dozen, so a cache stays in tens of MB.
_SHORT = 1_500
_read_short = lru_cache(maxsize=20_000)(read)
_read_long = lru_cache(maxsize=48)(read)


def _reading(record: Record) -> Reading:
    reader = _read_short if len(record.text) <= _SHORT else _read_long
    is_row = record.metadata.get("shape") == "row"
    text = without_context(record.text)
    return reader(text, kind=record.kind, title=record.title, speaker=record.speaker, is_row=is_row)


def _is_part(record: Record) -> bool:
    return record.is_extracted and declaration(record) is None


def _is_digest(record: Record) -> bool:
    """A summary only repeats other records, and a learned procedure has slots where they have names."""
    return record.kind == "summary" or (record.kind == "procedure" and record.derived)


def _last_end(ends: Iterable[datetime | None]) -> datetime | None:
    """When the last of some periods ends. None is never."""
    every = list(ends)
    known = [end for end in every if end]
    return max(known) if known and len(known) == len(every) else None


def _first_end(*ends: datetime | None) -> datetime | None:
    return min(filter(None, ends), default=None)


class Hearing:
    """Reads each selected record once. Whatever else it loads, the caller may see too, though it may have ended."""

    def __init__(self, search: Search, as_of: datetime | None) -> None:
        self._search, self._as_of = search, as_of
        self._visible = search.selection.unfiltered()
        self._heard: set[int] = set()
        self._loaded: dict[int, Record] = {}
        self._linked: set[int] = set()
        self._sources: dict[int, set[int]] = defaultdict(set)
        self._derived: dict[int, set[int]] = defaultdict(set)
        self._rivals: dict[int, set[int]] = defaultdict(set)
        #: By id.
        self.records: dict[str, Record] = {}

    def __len__(self) -> int:
        return len(self._heard)

    def hear(self, seqs: Collection[int], *, follow: bool = True) -> list[Testimony]:
        """What the new ones among these records say. An extracted fact stands for its texts, if `follow`."""
        if not (new := set(seqs) - self._heard):
            return []
        self._heard |= new
        found = self._load(new, self._search.selection)
        parts = {seq for seq in found if _is_part(self._loaded[seq])}
        whole = [seq for seq in found if seq not in parts and not _is_digest(self._loaded[seq])]
        self._link(found)
        near = self._around(whole, self._sources, self._derived, self._rivals)
        self._link(near)
        self._around(near, self._sources, self._rivals)
        heard = [testimony for seq in whole if (testimony := self._testimony(seq)).mentions]
        return heard + self.hear({text for part in parts for text in self._sources[part]} if follow else ())

    def _load(self, seqs: Collection[int], selection: Selection) -> list[int]:
        found = records.with_seqs(self._search.tx, self._search.dataset, selection, seqs) if seqs else []
        for stored in found:
            self._loaded[stored.seq] = self.records[stored.record.id] = stored.record
        return [stored.seq for stored in found]

    def _link(self, seqs: Collection[int]) -> None:
        new = set(seqs) - self._linked
        self._linked |= new
        for source, relation, target in links.touching(self._search.tx, self._search.dataset, new):
            if relation == "derives":
                self._sources[source].add(target)
                self._derived[target].add(source)
            elif relation == "disputes":
                self._rivals[source].add(target)
                self._rivals[target].add(source)

    def _around(self, seqs: Collection[int], *links: dict[int, set[int]]) -> list[int]:
        """Load the visible records at the other end of these links."""
        others = {other for link in links for seq in seqs for other in link.get(seq, ())}
        self._load([seq for seq in others if seq not in self._loaded], self._visible)
        return self._seen(others)

    def _seen(self, seqs: Iterable[int]) -> list[int]:
        return sorted(seq for seq in seqs if seq in self._loaded)

    def _holds(self, seq: int) -> bool:
        record = self._loaded[seq]
        if self._as_of is None:
            return record.status == "current"
        return record.until is None or record.until > self._as_of

    def _is_disputed(self, seq: int) -> bool:
        rivals = self._seen(self._rivals.get(seq, ()))
        return any(self._holds(one) and not (self._as_of and self._loaded[one].at > self._as_of) for one in rivals)

    def _testimony(self, seq: int) -> Testimony:
        record = self._loaded[seq]
        sources = self._seen(self._sources.get(seq, ())) if record.derived else []
        base = self._claim_basis(seq, sources)
        texts = [
            text
            for source in sources
            for text in (self._seen(self._sources[source]) if _is_part(self._loaded[source]) else [source])
        ]
        heard = Testimony(
            seq=seq,
            form="text",
            at=record.at,
            until=base[0],
            holds=base[1],
            origin=record.origin,
            evidence=tuple(dict.fromkeys(self._loaded[text].id for text in texts)) or (record.id,),
            mentions=(),
        )
        if stated := declaration(record):
            claims = tuple(Claim(triple, *base, attributes) for triple, attributes in stated.triples)
            attributes = stated.attributes or {}
            return replace(heard, form=stated.form, mentions=stated.mentions, claims=claims, attributes=attributes)
        reading = _reading(record)
        said = list(self._said(seq, reading))
        claims = tuple(Claim(triple, *(self._claim_basis(seq, facts) if facts else base)) for triple, facts in said)
        ends = (end for triple, _ in said for end in (triple.subject, triple.object) if isinstance(end, Mention))
        names = (name for pair in reading.aliases for name in pair)
        mentions = tuple(dict.fromkeys((*reading.mentions, *ends, *names)))
        return replace(heard, mentions=mentions, claims=claims, aliases=reading.aliases)

    def _claim_basis(self, seq: int, grounds: Sequence[int]) -> tuple[datetime | None, bool, bool]:
        """The end, `holds` and `disputed` of what a record says for as long as any of `grounds` lasts."""
        record = self._loaded[seq]
        until = _first_end(record.until, _last_end(self._loaded[one].until for one in grounds))
        holds = self._holds(seq) and (not grounds or any(map(self._holds, grounds)))
        return until and max(until, record.at), holds, any(map(self._is_disputed, (seq, *grounds)))

    def _said(self, seq: int, reading: Reading) -> Iterator[tuple[Triple, list[int]]]:
        """A text's triples, each with the facts that were extracted from the text and say it."""
        facts = [
            fact
            for fact in self._seen(self._derived.get(seq, ()))
            if self._loaded[fact].kind in CONSOLIDATED and declaration(self._loaded[fact]) is None
        ]
        if not facts:
            yield from ((triple, []) for triple in reading.triples)
            return
        covered = set()
        if parsed(self._loaded[seq].text) is None:
            for fact in facts:
                for triple in _reading(self._loaded[fact]).triples:
                    covered.add((triple.subject.key, triple.predicate))
                    yield triple, [fact]
        words = {fact: terms(self._loaded[fact].text).keys() for fact in facts}
        for triple in reading.triples:
            if (triple.subject.key, triple.predicate) not in covered:
                yield triple, _saying(triple, words)


def _saying(triple: Triple, words: Mapping[int, Collection[int]]) -> list[int]:
    """Of the facts that have a triple's object, those that have the most of its predicate and subject."""
    target = terms(triple.object if isinstance(triple.object, str) else triple.object.name)
    rest = terms(f"{triple.subject.name} {triple.predicate.replace('_', ' ')}")
    shared = {
        fact: sum(term in own for term in rest) for fact, own in words.items() if all(term in own for term in target)
    }
    most = max(shared.values(), default=0)
    return [fact for fact, count in shared.items() if count == most > 0]
