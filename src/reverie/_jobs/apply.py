"""Checking and applying an LLM's review of a batch. Any part of the reply that fails its check is left out."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import uuid4

from reverie._graph import declarations
from reverie._jobs.claims import store_claims
from reverie._jobs.prompt import READ_LENGTH, Batch, Pair, facts_of, prompt_text
from reverie._models.llm.protocol import UnusableReply
from reverie._models.llm.tasks import Filing, Link, Links, Review, Turn, Turns
from reverie._protocol.base import up_to
from reverie._protocol.graph_edits import STATED, Attribute, GraphTypes, Relate
from reverie._runtime import Runtime
from reverie._store import links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.insert import Appender, Indexed
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Selection
from reverie._text.classify import checked_categories, checked_scope
from reverie._text.grounding import supported_facts, without_known
from reverie._text.sentences import sentences
from reverie._text.terms import STOP_WORDS
from reverie._types.records import Record
from reverie._types.validation import MAX_SCOPE
from reverie._write import subjects, versions
from reverie._write.authority import any_defers, either_defers, may_supersede, with_source_texts
from reverie._write.compare import Comparison
from reverie._write.consolidate import supersede
from reverie._write.drafts import Draft, derived_drafts
from reverie._write.prepare import MAX_FACTS, Fact, index
from reverie._write.remember import is_chat
from reverie._write.statements import Statement
from reverie._write.writer import Writer
from reverie.errors import InvalidInput

#: The most relations that are taken from one record, however many the model lists.
_MAX_RELATIONS = 60
#: A letter or digit of a script that puts spaces between its words.
_LETTER = r"[^\W\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]"
_CURRENT = Selection(None, "/", status="current")


class Changes:
    """The checked changes from one LLM reply. Build it outside a transaction, since it calls local models."""

    def __init__(self, runtime: Runtime, batch: Batch, review: Review | Links | Turns) -> None:
        self._runtime, self._batch = runtime, batch
        filings = {filing.n: filing for filing in review.records}
        self._filings = {one.seq: filings[n] for n, one in enumerate(batch.records, 1) if n in filings}
        verdicts = {ruling.n: ruling.verdict for ruling in review.pairs} if isinstance(review, Review) else {}
        self._verdicts = [(pair, verdicts[n]) for n, pair in enumerate(batch.pairs, 1) if n in verdicts]
        if (filings or verdicts) and not (self._filings or self._verdicts):
            raise UnusableReply("the LLM's reply was about none of the records that it was shown")
        self._embedder = runtime.embedder()
        self._facts = {one.seq: self._new_facts(one) for one in batch.records if one.seq in batch.known_facts}
        self._embedded = any(fact.indexed.vectors is not None for own in self._facts.values() for fact in own)
        self._relations = {one.seq: self._new_relations(one) for one in batch.records if one.seq in self._filings}
        drafts = {
            (one.seq, quote): _relations_record(one.record, quote, found)
            for one in batch.records
            for quote, found in self._relations.get(one.seq, {}).items()
        }
        indexed = index(runtime, self._embedder, list(drafts.values())) if drafts else []
        self._indexed = dict(zip(drafts, indexed, strict=True))
        self._embedded |= any(one.vectors is not None for one in indexed)
        self._statements: dict[Indexed, Statement] = {}
        for one in batch.records:
            if facts := self._facts.get(one.seq):
                comparison = Comparison(runtime, self._embedder, one.dataset)
                self._statements |= comparison.run_on_drafts(_fact_drafts(one, facts), one.record)

    def _new_facts(self, stored: Stored) -> list[Fact]:
        """Return the facts that the LLM found in a long record, if its text supports them and they are new."""
        source, filing = stored.record, self._filings.get(stored.seq)
        if not isinstance(filing, Filing) or not filing.facts:
            return []
        read = source.text[: 2 * READ_LENGTH]
        texts = supported_facts(filing.facts[:MAX_FACTS], read, said=source.at.date(), speaker=source.speaker)
        if not (texts := without_known(texts, self._batch.known_facts[stored.seq])):
            return []
        indexed = index(self._runtime, self._embedder, [replace(source, text=text) for text in texts])
        return list(map(Fact, texts, indexed))

    def _new_relations(self, stored: Stored) -> dict[str, list[Any]]:
        """Return the valid relations that the LLM found in a record, grouped by the text to store them with.

        A relation that an extracted fact states is stored with that fact's text, so that both end together.
        """
        text = prompt_text(stored)
        facts = [*self._batch.known_facts.get(stored.seq, ()), *(fact.text for fact in self._facts.get(stored.seq, ()))]
        by_fact: dict[str | None, list[dict[str, Any]]] = defaultdict(list)
        for link in self._filings[stored.seq].relations[:_MAX_RELATIONS]:
            with suppress(InvalidInput):
                relation = _check_relation(link, text, self._batch.types)
                fact = next((fact for fact in facts if all(_as_written(name, fact) for name in _names(relation))), None)
                if relation not in by_fact[fact]:
                    by_fact[fact].append(relation)
        by_quote: dict[str, list[Any]] = defaultdict(list)
        for fact, found in by_fact.items():
            by_quote[fact or _quote(text, found)] += found
        return by_quote

    def apply(self, tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
        """Write the changes for the records numbered `seqs`. The caller must hold their leases and lock `dataset`."""
        if self._embedded:
            self._runtime.embedding.confirm(tx, self._embedder, claim=True)
        for pair, verdict in self._verdicts:
            if pair.seq in seqs:
                _apply_verdict(tx, dataset, pair, verdict)
        for seq in sorted(self._filings.keys() & set(seqs)):
            for stored in records.with_seqs(tx, dataset, _CURRENT, [seq]):
                if isinstance(filing := self._filings[seq], Filing):
                    _classify(tx, stored, filing, self._batch.text)
                # A reply that leaves the claims out has not found that there are none.
                elif isinstance(filing, Turn) and "claims" in filing.model_fields_set and is_chat(stored.record):
                    store_claims(tx, stored, filing.claims, READ_LENGTH)
                if facts := self._facts.get(seq):
                    self._store_facts(tx, records.reload(tx, stored), facts)
                if self._relations[seq]:
                    self._store_relations(tx, records.reload(tx, stored))

    def _store_relations(self, tx: Transaction, source: Stored) -> None:
        """Store the relations found in `source`, with the current scope, privacy and dates of `source`."""
        ended = {one.record.text: one.record.until for one in facts_of(tx, source) if one.record.status == "superseded"}
        appender = Appender(tx, source.dataset)
        for quote, found in self._relations[source.seq].items():
            record = replace(_relations_record(source.record, quote, found), recorded_at=tx.time)
            if quote in ended:
                record = replace(record, status="superseded", until=ended[quote])
            seq = appender.add(record, self._indexed[source.seq, quote], slot=None, private_to=source.private_to)
            links.add_links(tx, source.dataset, seq, "derives", [source.seq])
        appender.close()

    def _store_facts(self, tx: Transaction, source: Stored, facts: list[Fact]) -> None:
        drafts = _fact_drafts(source, facts)
        writer = Writer(tx, source.dataset, UNRESTRICTED, drafts, self._statements)
        writer.derive(source, drafts)
        writer.close()


def _fact_drafts(source: Stored, facts: list[Fact]) -> list[Draft]:
    # The wording is the model's, so it has a model's authority: it can dispute a person's fact but not end it.
    return derived_drafts(replace(source.record, origin="model"), source.private_to, facts)


def _apply_verdict(tx: Transaction, dataset: DatasetRow, pair: Pair, verdict: str) -> None:
    """Resolve a dispute as the LLM ruled, if both records are still current and their authority allows it."""
    sides = {one.seq: one for one in records.with_seqs(tx, dataset, _CURRENT, [pair.older.seq, pair.newer.seq])}
    if len(sides) < 2:
        return
    older, newer = sides[pair.older.seq], sides[pair.newer.seq]
    replaces = (
        verdict == "replace"
        and older.last_stated <= newer.last_stated
        and may_supersede(newer.record, older.record)
        and not any_defers(with_source_texts(tx, newer), with_source_texts(tx, older))
        and not subjects.about_different_people(older.record, newer.record)
    )
    # Authority is checked for "both" too, since an agent's text could talk the model into that verdict.
    if replaces or (verdict == "both" and not either_defers(tx, older, newer)):
        disputes = links.Link(newer.seq, "disputes", older.seq), links.Link(older.seq, "disputes", newer.seq)
        # If no link is left to drop, a person resolved the dispute during the LLM call.
        if sum(links.remove_link(tx, dataset, link) for link in disputes) and replaces:
            supersede(tx, newer, older)
            versions.mark_scheduled(tx, dataset, [newer.seq])


def _classify(tx: Transaction, stored: Stored, filing: Filing, prompt: str) -> None:
    """Apply the LLM's scope, categories and importance to a record and its facts, unless the writer set them."""
    record, text = stored.record, stored.record.text[:READ_LENGTH]
    changes: dict[str, object] = {}
    scope = checked_scope(filing.scope, text, record.written_scope) if record.given_scope else None
    if scope and len(scope) <= MAX_SCOPE:
        # Never move a record into a scope that a caller named: it may be a customer's, which must hold no guesses.
        added = [one for one in up_to(scope, record.written_scope) if one != record.written_scope]
        if not added or not records.is_scope_given(tx, stored.dataset, added[-1]):
            changes["scope"] = scope
    if "categories" in record.inferred and (categories := checked_categories(filing.categories, text, prompt)):
        changes["topics"] = categories
    if "importance" in record.inferred and filing.importance is not None and 0 < filing.importance <= 1:
        changes["importance"] = filing.importance
    if changes:
        facts = facts_of(tx, stored)
        sources = links.sources_of(tx, stored.dataset, [fact.seq for fact in facts])
        for one in stored, *(fact for fact in facts if sources[fact.seq] == {stored.seq}):
            links.update_record(tx, one, **changes)


def _check_relation(link: Link, text: str, types: GraphTypes) -> dict[str, Any]:
    """Return the metadata for the LLM's relation `link`. Raise `InvalidInput` unless it fits `text` and `types`."""
    subject, target = _as_written(link.subject, text), _as_written(link.object, text)
    if not subject or not target or subject == target or _is_stop_word(subject) or _is_stop_word(target):
        raise InvalidInput("the text does not name both ends")
    is_value = link.object_type.lower() == "value"
    ends = {"value": target} if is_value else {"object": target, "object_type": link.object_type or None}
    given = Relate.of(subject=subject, subject_type=link.subject_type or None, predicate=link.predicate, **ends)
    entity = declarations.find_named(types.entities, given.subject_type)
    if is_value and entity and (attribute := declarations.find_named(entity.attributes, given.predicate)):
        _parse_attribute(attribute, target)
        return declarations.relation_metadata(replace(types, relations=()), given)
    defined = declarations.find_named(types.relations, given.predicate)
    attributes = _valid_attributes(link, defined.attributes if defined else (), text)
    return declarations.relation_metadata(types, Relate.of(**dict(given) | {"attributes": attributes}))


def _valid_attributes(link: Link, defined: Sequence[Attribute], text: str) -> dict[str, object]:
    """Return the attributes of `link` that are defined, have the right type and, unless boolean, appear in `text`."""
    found = {}
    for name, _, written in (given.partition("=") for given in link.attributes):
        attribute = declarations.find_named(defined, name.strip())
        if attribute and (attribute.kind == "boolean" or _as_written(written.strip(), text)):
            with suppress(InvalidInput):
                found[attribute.name] = _parse_attribute(attribute, written.strip())
    return found


def _parse_attribute(attribute: Attribute, written: str) -> object:
    value: object = next((one for one in attribute.choices if str(one).lower() == written.lower()), written)
    if isinstance(value, str) and attribute.kind not in ("string", "any"):
        with suppress(ValueError):
            value = json.loads(written.lower())
    declarations.check_value(attribute, value)
    return value


def _relations_record(source: Record, quote: str, found: list[Any]) -> Record:
    """Build the record that stores the relations `found` in `source`. It is never listed or merged with others."""
    id = str(uuid4())
    cleared = replace(source, thread=None, title=None, speaker=None, pinned=False, verified=False, feedback=0)
    return replace(
        cleared,
        id=id,
        key=f"{STATED}:{id}",
        text=quote,
        kind="fact",
        origin="model",
        derived=True,
        metadata={STATED: {"relations": found}},
    )


def _quote(text: str, found: Sequence[Mapping[str, Any]]) -> str:
    """Return the sentences of `text` that name the subjects and objects of `found`, or all of `text` as a fallback."""
    names = {name for relation in found for name in _names(relation)}
    every = (sentence for line in text.splitlines() for sentence in sentences(line))
    quote = " ".join(sentence for sentence in every if any(_as_written(name, sentence) for name in names))
    return quote if all(_as_written(name, quote) for name in names) else text


def _names(relation: Mapping[str, Any]) -> tuple[str, str]:
    return relation["subject"], relation.get("object") or relation["value"]


def _as_written(name: str, text: str) -> str | None:
    """Find `name` as whole words in `text`, and return it as spelled there, or None. "A-24" is not in "A-2417"."""
    words = r"\s+".join(map(re.escape, name.split()))
    pattern = rf"(?<!{_LETTER}){words}(?!{_LETTER}|[-.]\d)"
    found = re.search(pattern, text) or re.search(pattern, text, re.IGNORECASE)
    return " ".join(found[0].split()) if found and name else None


def _is_stop_word(name: str) -> bool:
    """Return whether `name` is a word such as "It", and not an acronym such as "IT"."""
    return name.lower() in STOP_WORDS and not (len(name) > 1 and name.isupper())
