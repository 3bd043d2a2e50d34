"""What becomes of an LLM's review. Code checks every part, and a part that fails its check is left out."""

from collections.abc import Collection
from dataclasses import replace

from reverie._jobs.prompt import READ_LENGTH, Batch, Pair, facts_of
from reverie._jobs.relating import Relations
from reverie._models.llm.protocol import UnusableReply
from reverie._models.llm.tasks import Filing, Links, Review
from reverie._protocol.base import up_to
from reverie._runtime import Runtime
from reverie._store import links, neighbours, records, relations
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.relations import Link
from reverie._store.selection import Selection
from reverie._text.filing import checked_categories, checked_scope
from reverie._text.grounding import supported_facts, without_known
from reverie._text.judge import could_replace
from reverie._types.validation import MAX_SCOPE
from reverie._write import schedule
from reverie._write.authority import any_defers, either_defers, last_said, voices
from reverie._write.consolidate import may_supersede, supersede
from reverie._write.drafts import derived_drafts
from reverie._write.prepare import MOST_FACTS, Fact, index
from reverie._write.writer import Writer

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
        if not below_home or not neighbours.is_given(tx, stored.dataset, below_home[-1]):
            changes["scope"] = scope
    if "categories" in record.inferred and (categories := checked_categories(filing.categories, text, prompt)):
        changes["topics"] = categories
    if "importance" in record.inferred and filing.importance is not None and 0 < filing.importance <= 1:
        changes["importance"] = filing.importance
    if changes:
        facts = facts_of(tx, stored)
        sources = relations.sources_of(tx, stored.dataset, [fact.seq for fact in facts])
        for one in stored, *(fact for fact in facts if sources[fact.seq] == {stored.seq}):
            links.change(tx, one, **changes)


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
        if sum(relations.drop(tx, dataset, link) for link in links) and replaces:
            supersede(tx, newer, older)
            schedule.hold_back(tx, dataset, [newer.seq])
