"""Extraction of entity mentions and relations from stored records, with their periods, evidence and disputes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache, partial

from reverie._graph.declarations import parse_declaration
from reverie._graph.subgraph import last_end
from reverie._protocol.graph import Claim, RecordExtraction
from reverie._store import links, records
from reverie._store.selection import Search, Selection
from reverie._text.facts import parse_json_record, without_context
from reverie._text.graph.extract import extract_graph
from reverie._text.graph.names import Extraction, Mention, Triple
from reverie._text.terms import terms
from reverie._types.records import CONSOLIDATED, Record

#: Texts over this many characters go in a much smaller cache, so that the two caches stay in the tens of MB.
_SHORT_LENGTH = 1_500
_extract_short = lru_cache(maxsize=20_000)(extract_graph)
_extract_long = lru_cache(maxsize=48)(extract_graph)


class Extractor:
    """Extracts entities and relations from the records of one graph query, handling each record only once."""

    def __init__(self, search: Search, as_of: datetime | None) -> None:
        self._search, self._as_of = search, as_of
        self._visible = search.selection.unfiltered()
        self._extracted: set[int] = set()
        self._loaded: dict[int, Record] = {}
        self._linked: set[int] = set()
        self._sources: dict[int, set[int]] = defaultdict(set)
        self._derived: dict[int, set[int]] = defaultdict(set)
        self._disputes: dict[int, set[int]] = defaultdict(set)
        #: The loaded records, by id.
        self.records: dict[str, Record] = {}

    def __len__(self) -> int:
        return len(self._extracted)

    def extract(self, seqs: Collection[int], *, follow: bool = True) -> list[RecordExtraction]:
        """Return the extractions of the records in `seqs` that name an entity and have not been extracted yet.

        A fact that was taken from a longer text is skipped. With `follow`, that text is extracted in its place.
        """
        if not (new := set(seqs) - self._extracted):
            return []
        self._extracted |= new
        found = self._load(new, self._search.selection)
        facts = {seq for seq in found if _is_extracted_fact(self._loaded[seq])}
        originals = [seq for seq in found if seq not in facts and not _is_derivative(self._loaded[seq])]
        self._load_links(found)
        linked = self._load_linked(originals, self._sources, self._derived, self._disputes)
        self._load_links(linked)
        self._load_linked(linked, self._sources, self._disputes)
        results = [result for seq in originals if (result := self._extract_record(seq)).mentions]
        return results + self.extract({text for fact in facts for text in self._sources[fact]} if follow else ())

    def _load(self, seqs: Collection[int], selection: Selection) -> list[int]:
        found = records.with_seqs(self._search.tx, self._search.dataset, selection, seqs) if seqs else []
        for stored in found:
            self._loaded[stored.seq] = self.records[stored.record.id] = stored.record
        return [stored.seq for stored in found]

    def _load_links(self, seqs: Collection[int]) -> None:
        new = set(seqs) - self._linked
        self._linked |= new
        for source, relation, target in links.touching(self._search.tx, self._search.dataset, new):
            if relation == "derives":
                self._sources[source].add(target)
                self._derived[target].add(source)
            elif relation == "disputes":
                self._disputes[source].add(target)
                self._disputes[target].add(source)

    def _load_linked(self, seqs: Collection[int], *tables: dict[int, set[int]]) -> list[int]:
        """Load the readable records that are linked to `seqs` in any of the link `tables`, and return their seqs."""
        others = {other for table in tables for seq in seqs for other in table.get(seq, ())}
        self._load([seq for seq in others if seq not in self._loaded], self._visible)
        return self._only_visible(others)

    def _only_visible(self, seqs: Iterable[int]) -> list[int]:
        return sorted(seq for seq in seqs if seq in self._loaded)

    def _holds(self, seq: int) -> bool:
        """Return whether the record `seq` is current or, if the query has an `as_of` time, had not ended by then."""
        record = self._loaded[seq]
        if self._as_of is None:
            return record.status == "current"
        return record.until is None or record.until > self._as_of

    def _is_disputed(self, seq: int) -> bool:
        others = self._only_visible(self._disputes.get(seq, ()))
        return any(self._holds(one) and not (self._as_of and self._loaded[one].at > self._as_of) for one in others)

    def _extract_record(self, seq: int) -> RecordExtraction:
        record = self._loaded[seq]
        sources = self._only_visible(self._sources.get(seq, ())) if record.derived else []
        until, holds, _ = validity = self._validity(seq, sources)
        # The evidence is what was written, so an extracted fact is replaced by the texts that it came from.
        texts = [
            text
            for one in sources
            for text in (self._only_visible(self._sources[one]) if _is_extracted_fact(self._loaded[one]) else [one])
        ]
        ids = tuple(dict.fromkeys(self._loaded[text].id for text in texts)) or (record.id,)
        build = partial(
            RecordExtraction, seq=seq, at=record.at, until=until, holds=holds, origin=record.origin, evidence=ids
        )
        if declared := parse_declaration(record):
            claims = tuple(Claim(triple, *validity, attributes) for triple, attributes in declared.triples)
            attributes = declared.attributes or {}
            return build(form=declared.form, mentions=declared.mentions, claims=claims, attributes=attributes)
        extraction = _extract_text(record)
        claims = tuple(
            Claim(triple, *(self._validity(seq, facts) if facts else validity))
            for triple, facts in self._triples_with_facts(seq, extraction)
        )
        ends = (end for one in claims for end in (one.triple.subject, one.triple.object) if isinstance(end, Mention))
        names = (name for pair in extraction.aliases for name in pair)
        mentions = tuple(dict.fromkeys((*extraction.mentions, *ends, *names)))
        return build(form="text", mentions=mentions, claims=claims, aliases=extraction.aliases)

    def _validity(self, seq: int, sources: Sequence[int]) -> tuple[datetime | None, bool, bool]:
        """Return (end time, is still true, is disputed) for a relation that rests on the record `seq` and `sources`."""
        record = self._loaded[seq]
        until = min(filter(None, [record.until, last_end([self._loaded[one].until for one in sources])]), default=None)
        holds = self._holds(seq) and (not sources or any(map(self._holds, sources)))
        return until and max(until, record.at), holds, any(map(self._is_disputed, (seq, *sources)))

    def _triples_with_facts(self, seq: int, extraction: Extraction) -> Iterator[tuple[Triple, list[int]]]:
        """Yield each relation in the record `seq` with the extracted facts that state it. It ends when they do."""
        facts = [
            fact
            for fact in self._only_visible(self._derived.get(seq, ()))
            if self._loaded[fact].kind in CONSOLIDATED and parse_declaration(self._loaded[fact]) is None
        ]
        covered = set()
        if facts and parse_json_record(self._loaded[seq].text) is None:
            for fact in facts:
                for triple in _extract_text(self._loaded[fact]).triples:
                    covered.add((triple.subject.key, triple.predicate))
                    yield triple, [fact]
        fact_terms = {fact: terms(self._loaded[fact].text).keys() for fact in facts}
        for triple in extraction.triples:
            if (triple.subject.key, triple.predicate) not in covered:
                yield triple, _facts_stating(triple, fact_terms) if facts else []


def _extract_text(record: Record) -> Extraction:
    extract = _extract_short if len(record.text) <= _SHORT_LENGTH else _extract_long
    is_row = record.metadata.get("shape") == "row"
    text = without_context(record.text)
    return extract(text, kind=record.kind, title=record.title, speaker=record.speaker, is_row=is_row)


def _is_extracted_fact(record: Record) -> bool:
    return record.is_extracted and parse_declaration(record) is None


def _is_derivative(record: Record) -> bool:
    """Return whether `record` is a summary or a learned procedure, neither of which adds anything to the graph."""
    return record.kind == "summary" or (record.kind == "procedure" and record.derived)


def _facts_stating(triple: Triple, fact_terms: Mapping[int, Collection[int]]) -> list[int]:
    """Return the facts that best state `triple`: they contain its object, and the most words of the rest of it."""
    target = terms(triple.object if isinstance(triple.object, str) else triple.object.name)
    rest = terms(f"{triple.subject.name} {triple.predicate.replace('_', ' ')}")
    shared = {
        fact: sum(term in present for term in rest)
        for fact, present in fact_terms.items()
        if all(term in present for term in target)
    }
    best = max(shared.values(), default=0)
    return [fact for fact, count in shared.items() if count == best > 0]
