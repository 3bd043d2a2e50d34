"""What becomes of an LLM's review. Code checks every part, and a part that fails its check is left out.

The relations that an LLM read in a batch: which of them its texts bear out, and the records that keep those.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import uuid4

from reverie._graph import declarations
from reverie._jobs.prompt import READ_LENGTH, Batch, Pair, facts_of, shown
from reverie._models.embedder.protocol import Embedder
from reverie._models.llm import tasks
from reverie._models.llm.protocol import UnusableReply
from reverie._models.llm.tasks import Filing, Links, Review
from reverie._protocol.base import up_to
from reverie._protocol.graph_edits import STATED, Attribute, GraphTypes, Relate
from reverie._runtime import Runtime
from reverie._store import links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.insert import Appender
from reverie._store.links import Link, drop, sources_of
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._text.classify import checked_categories, checked_scope
from reverie._text.grounding import supported_facts, without_known
from reverie._text.judge import could_replace
from reverie._text.sentences import sentences
from reverie._text.terms import STOP_WORDS
from reverie._types.records import Record
from reverie._types.validation import MAX_SCOPE
from reverie._write import versions
from reverie._write.authority import any_defers, either_defers, last_said, voices
from reverie._write.consolidate import may_supersede, supersede
from reverie._write.drafts import derived_drafts
from reverie._write.prepare import MOST_FACTS, Fact, index
from reverie._write.writer import Writer
from reverie.errors import InvalidInput

#: No more than this are taken from one record, however many the model lists.
_MOST_RELATIONS = 60
#: A letter or digit of a script that puts spaces between its words.
_LETTER = r"[^\W\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]"


def _as_written(name: str, text: str) -> str | None:
    """The name as the text spells it. Neither "Ana" is in "Anatole" nor "INC-24" in "INC-2417"."""
    words = r"\s+".join(map(re.escape, name.split()))
    pattern = rf"(?<!{_LETTER}){words}(?!{_LETTER}|[-.]\d)"
    found = re.search(pattern, text) or re.search(pattern, text, re.IGNORECASE)
    return " ".join(found[0].split()) if found and name else None


def _is_a_word_only(name: str) -> bool:
    """Whether it is a word such as "It", and no acronym such as "IT"."""
    return name.lower() in STOP_WORDS and not (len(name) > 1 and name.isupper())


def _value(attribute: Attribute, written: str) -> object:
    value: object = next((one for one in attribute.choices if str(one).lower() == written.lower()), written)
    if isinstance(value, str) and attribute.kind not in ("string", "any"):
        with suppress(ValueError):
            value = json.loads(written.lower())
    declarations.check_value(attribute, value)
    return value


def _attributes(link: tasks.Link, defined: Sequence[Attribute], text: str) -> dict[str, object]:
    """Those that are defined, well typed and, unless they are a yes or a no, in the text."""
    found = {}
    for name, _, written in (given.partition("=") for given in link.attributes):
        attribute = declarations.find_named(defined, name.strip())
        if attribute and (attribute.kind == "boolean" or _as_written(written.strip(), text)):
            with suppress(InvalidInput):
                found[attribute.name] = _value(attribute, written.strip())
    return found


def _checked(link: tasks.Link, text: str, types: GraphTypes) -> dict[str, Any]:
    """The relation as metadata states it. Raises `InvalidInput` if the text or the types rule it out."""
    subject, target = _as_written(link.subject, text), _as_written(link.object, text)
    if not subject or not target or subject == target or _is_a_word_only(subject) or _is_a_word_only(target):
        raise InvalidInput("the text does not name both ends")
    is_value = link.object_type.lower() == "value"
    ends = {"value": target} if is_value else {"object": target, "object_type": link.object_type or None}
    given = Relate.of(subject=subject, subject_type=link.subject_type or None, predicate=link.predicate, **ends)
    entity = declarations.find_named(types.entities, given.subject_type)
    if is_value and entity and (attribute := declarations.find_named(entity.attributes, given.predicate)):
        _value(attribute, target)
        return declarations.relation_metadata(replace(types, relations=()), given)
    defined = declarations.find_named(types.relations, given.predicate)
    attributes = _attributes(link, defined.attributes if defined else (), text)
    return declarations.relation_metadata(types, Relate.of(**dict(given) | {"attributes": attributes}))


def _names(relation: Mapping[str, Any]) -> tuple[str, str]:
    return relation["subject"], relation.get("object") or relation["value"]


def _quote(text: str, found: Sequence[Mapping[str, Any]]) -> str:
    """The sentences that name these relations' ends. The index finds the record by them, and none is the model's."""
    names = {name for relation in found for name in _names(relation)}
    every = (sentence for line in text.splitlines() for sentence in sentences(line))
    quote = " ".join(sentence for sentence in every if any(_as_written(name, sentence) for name in names))
    return quote if all(_as_written(name, quote) for name in names) else text


def _by_quote(links: Sequence[tasks.Link], text: str, facts: Sequence[str], types: GraphTypes) -> dict[str, list[Any]]:
    """A relation that one of the text's facts states is kept under that fact's words, and ends with it."""
    groups: dict[str | None, list[dict[str, Any]]] = defaultdict(list)
    for link in links[:_MOST_RELATIONS]:
        with suppress(InvalidInput):
            own = _checked(link, text, types)
            fact = next((fact for fact in facts if all(_as_written(name, fact) for name in _names(own))), None)
            if own not in groups[fact]:
                groups[fact].append(own)
    quoted: dict[str, list[Any]] = defaultdict(list)
    for fact, found in groups.items():
        quoted[fact or _quote(text, found)] += found
    return quoted


def _record(source: Record, quote: str, found: list[Any]) -> Record:
    """Derived, it is in no listing. Keyed, it takes no part in consolidation."""
    id = str(uuid4())
    bare = replace(source, thread=None, title=None, speaker=None, pinned=False, verified=False, feedback=0)
    return replace(
        bare,
        id=id,
        key=f"{STATED}:{id}",
        text=quote,
        kind="fact",
        origin="model",
        derived=True,
        metadata={STATED: {"relations": found}},
    )


class Relations:
    """Made with no transaction open, since it needs the embedder."""

    def __init__(
        self, runtime: Runtime, embedder: Embedder, batch: Batch, links: Mapping[int, list[tasks.Link]]
    ) -> None:
        self._found = {
            one.seq: _by_quote(links[one.seq], shown(one), batch.known.get(one.seq, []), batch.types)
            for one in batch.records
            if links.get(one.seq)
        }
        wanted = {
            (one.seq, quote): _record(one.record, quote, found)
            for one in batch.records
            for quote, found in self._found.get(one.seq, {}).items()
        }
        indexed = index(runtime, embedder, list(wanted.values())) if wanted else []
        self._indexed = dict(zip(wanted, indexed, strict=True))
        self.embedded = any(own.vectors is not None for own in indexed)

    def store(self, tx: Transaction, source: Stored) -> None:
        """They take the source's scope, readers and period as those are now."""
        if not (groups := self._found.get(source.seq)):
            return
        source = records.reload(tx, source)
        ended = {one.record.text: one.record.until for one in facts_of(tx, source) if one.record.status == "superseded"}
        appender = Appender(tx, source.dataset)
        for quote, found in groups.items():
            record = replace(_record(source.record, quote, found), recorded_at=tx.time)
            if quote in ended:
                record = replace(record, status="superseded", until=ended[quote])
            seq = appender.add(record, self._indexed[source.seq, quote], slot=None, private_to=source.private_to)
            links.link(tx, source.dataset, seq, "derives", [source.seq])
        appender.close()


_CURRENT = Selection(None, "/", status="current")


class Changes:
    """Made with no transaction open, since new facts need the embedder, and then applied under the dataset's lock."""

    def __init__(self, runtime: Runtime, batch: Batch, review: Review | Links) -> None:
        self._runtime, self._batch = runtime, batch
        filings = {filing.n: filing for filing in review.records}
        self._filings = {one.seq: filings[n] for n, one in enumerate(batch.records, 1) if n in filings}
        verdicts = {ruling.n: ruling.verdict for ruling in review.pairs} if isinstance(review, Review) else {}
        self._verdicts = [(pair, verdicts[n]) for n, pair in enumerate(batch.pairs, 1) if n in verdicts]
        if (filings or verdicts) and not (self._filings or self._verdicts):
            raise UnusableReply("the LLM's reply was about none of the records that it was shown")
        self._embedder = runtime.embedder()
        self._facts = {one.seq: self._new_facts(one) for one in batch.records if one.seq in batch.known}
        self._embedded = any(fact.indexed.vectors is not None for own in self._facts.values() for fact in own)
        links = {seq: filing.relations for seq, filing in self._filings.items()}
        known = {seq: [*own, *(fact.text for fact in self._facts[seq])] for seq, own in batch.known.items()}
        self._relations = Relations(runtime, self._embedder, replace(batch, known=known), links)
        self._embedded |= self._relations.embedded
        self._cosines = runtime.embedding.cosines(self._embedder) if self._embedded else None

    def _new_facts(self, stored: Stored) -> list[Fact]:
        source, filing = stored.record, self._filings.get(stored.seq)
        if not isinstance(filing, Filing) or not filing.facts:
            return []
        read = source.text[: 2 * READ_LENGTH]
        texts = supported_facts(filing.facts[:MOST_FACTS], read, said=source.at.date(), speaker=source.speaker)
        if not (texts := without_known(texts, self._batch.known[stored.seq])):
            return []
        indexed = index(self._runtime, self._embedder, [replace(source, text=text) for text in texts])
        return list(map(Fact, texts, indexed))

    def apply(self, tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
        """For these records only: the others' jobs have been erased, cancelled or taken over."""
        if self._embedded:
            self._runtime.embedding.confirm(tx, self._embedder, claim=True)
        for pair, verdict in self._verdicts:
            if pair.seq in seqs:
                _rule(tx, dataset, pair, verdict)
        for seq in sorted(self._filings.keys() & set(seqs)):
            for stored in records.with_seqs(tx, dataset, _CURRENT, [seq]):
                if isinstance(filing := self._filings[seq], Filing):
                    _file(tx, stored, filing, self._batch.text)
                if facts := self._facts.get(seq):
                    self._derive(tx, records.reload(tx, stored), facts)
                self._relations.store(tx, stored)

    def _derive(self, tx: Transaction, source: Stored, facts: list[Fact]) -> None:
        # The wording is the model's, so it has a model's authority: it can dispute a person's fact but not end it.
        drafts = derived_drafts(replace(source.record, origin="model"), source.private_to, facts)
        writer = Writer(tx, source.dataset, UNRESTRICTED, drafts, self._cosines)
        writer.derive(source, drafts)
        writer.close()


def _file(tx: Transaction, stored: Stored, filing: Filing, prompt: str) -> None:
    """Change only what was inferred."""
    record, text = stored.record, stored.record.text[:READ_LENGTH]
    changes: dict[str, object] = {}
    if record.given_scope and (scope := checked_scope(filing.scope, text, record.home)) and len(scope) <= MAX_SCOPE:
        # A scope that a caller named may be a customer's, where a filter on it must not find a guess.
        below_home = [one for one in up_to(scope, record.home) if one != record.home]
        if not below_home or not records.is_given(tx, stored.dataset, below_home[-1]):
            changes["scope"] = scope
    if "categories" in record.inferred and (categories := checked_categories(filing.categories, text, prompt)):
        changes["topics"] = categories
    if "importance" in record.inferred and filing.importance is not None and 0 < filing.importance <= 1:
        changes["importance"] = filing.importance
    if changes:
        facts = facts_of(tx, stored)
        sources = sources_of(tx, stored.dataset, [fact.seq for fact in facts])
        for one in stored, *(fact for fact in facts if sources[fact.seq] == {stored.seq}):
            links.change_records(tx, one, **changes)


def _rule(tx: Transaction, dataset: DatasetRow, pair: Pair, verdict: str) -> None:
    sides = {one.seq: one for one in records.with_seqs(tx, dataset, _CURRENT, [pair.older.seq, pair.newer.seq])}
    if len(sides) < 2:
        return
    older, newer = sides[pair.older.seq], sides[pair.newer.seq]
    replaces = (
        verdict == "replace"
        and last_said(older) <= last_said(newer)
        and may_supersede(newer.record, older.record)
        and not any_defers(voices(tx, newer), voices(tx, older))
        and could_replace(older.record.text, newer.record.text)
    )
    # An agent's text could talk the model into "both".
    if replaces or (verdict == "both" and not either_defers(tx, older, newer)):
        links = Link(newer.seq, "disputes", older.seq), Link(older.seq, "disputes", newer.seq)
        # With no link left, a person has settled it while the model was thinking.
        if sum(drop(tx, dataset, link) for link in links) and replaces:
            supersede(tx, newer, older)
            versions.hold_back(tx, dataset, [newer.seq])
