"""A recall from start to end. Models run between its transactions, never in one."""

from dataclasses import dataclass

import numpy as np

from reverie._admin import maintenance
from reverie._models.embedder.protocol import Embedder, embed_query
from reverie._models.embedder.providers import cosine_range
from reverie._protocol.agent import withheld
from reverie._protocol.base import Caller
from reverie._protocol.recall import Found, Recall
from reverie._recall import question, results, search, speakers
from reverie._recall.candidates import Gatherer, Meaning
from reverie._recall.confidence import confidence, gaps, vouched
from reverie._recall.question import Question
from reverie._recall.rank import shipped, through
from reverie._recall.results import Hit
from reverie._recall.search import DEEP, FAST, Effort, Evidence
from reverie._recall.signals import Parts
from reverie._runtime import Runtime
from reverie._store import access, records, schema
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.selection import Search, Selection
from reverie._text.excerpts import excerpt
from reverie._types.records import Lens, Match
from reverie._write import session_expiry
from reverie._write.prepare import searchable
from reverie.errors import ModelError

#: Under this confidence, `auto` goes deeper. Going deeper for surer questions gained nothing.
UNSURE = 0.75
#: A recall first embeds up to this many of its datasets' records that were written while the embedder was failing.
_CATCH_UP = 64
#: The cross-encoder reads this many of the best, each cut to this many characters.
_RERANKED, _RERANKED_LENGTH = 24, 700
#: The default cross-encoder gives about -11 to whatever is unrelated, and over -10 even to a loose rewording.
_UNRELATED_VERDICT = -10.5


@dataclass(frozen=True)
class _Pass:
    """What one pass found: the best candidates' hits, by their index in the pool and best first."""

    evidence: Evidence
    confidence: float
    hits: dict[int, Hit]
    parts: Parts


def recall(runtime: Runtime, caller: Caller, request: Recall, *, runners_up: int = 0) -> Found:
    """`runners_up` adds that many matches from beyond the limit, and changes nothing else."""
    return _Recall(runtime, caller, request, request.limit + runners_up).run()


class _Recall:
    def __init__(self, runtime: Runtime, caller: Caller, request: Recall, count: int) -> None:
        self.runtime, self.caller, self.request, self.count = runtime, caller, request, count
        self.selection = Selection.filtered(
            caller, request, status="current", as_of=request.as_of, withheld=withheld(request.where)
        )
        self.reach = Selection.of(caller)
        self.lens = request.lens or caller.lens or Lens()
        with runtime.store.read() as tx:
            self.embedder: Embedder = runtime.embedding.embedder(tx)
            self.places = self._places(tx)
            self.question = Question.read(request.question, request.now or request.as_of or tx.time)
            searches = [Search(tx, place, self.selection) for place in self.places]
            self.speakers = speakers.speakers(self.question, searches, self.reach) if request.method == "hybrid" else []
        self.started = tx.now

    def run(self) -> Found:
        request, found = self.request, None
        if self.places:
            meaning = self._meaning([self.question.subject])
            self._catch_up(meaning)
            if request.depth != "deep" or request.method != "hybrid":
                found = self._pass(meaning, FAST, self.count)
            unsure = request.depth == "auto" and found is not None and self._is_worth_going_deeper(found)
            if request.method == "hybrid" and (unsure or request.depth == "deep"):
                found = self._deeper(meaning)
        for place in self.places:
            if place.is_session:
                session_expiry.renew(self.runtime, self.caller, place, self.started)
        if found is None:
            return Found(request.question, [], 0.0, gaps(self.question, None, 0.0))
        unsupported = gaps(self.question, found.evidence, found.confidence)
        return Found(request.question, self._matches(found), found.confidence, unsupported)

    def _is_worth_going_deeper(self, found: _Pass) -> bool:
        copies = len(results.surplus_copies(found.hits.values()))
        return found.confidence < UNSURE or (copies > self.count > len(found.hits) - copies)

    def _places(self, tx: Transaction) -> list[DatasetRow]:
        found = [access.require(tx, self.caller, name, "read") for name in self.request.datasets or [None]]
        if self.request.session:
            found.append(access.session(tx, self.caller, self.request.session))
        return list({place.id: place for place in found if place and not place.lapsed(tx.now)}.values())

    def _meaning(self, texts: list[str]) -> Meaning | None:
        if self.request.method == "keywords":
            return None
        try:
            vectors = [embed_query(self.embedder, *speakers.wordings(text, self.speakers)) for text in texts]
            return Meaning(vectors, *cosine_range(self.embedder))
        except ModelError as error:
            if self.request.method == "vectors":
                raise
            self.runtime.embedding.warn(error)
            return None

    def _catch_up(self, meaning: Meaning | None) -> None:
        if meaning and not self.caller.read_only and any(place.unembedded for place in self.places):
            try:
                among = schema.datasets.c.id.in_([place.id for place in self.places])
                maintenance.fill_vectors(self.runtime, among, _CATCH_UP, self.reach)
            except ModelError as error:
                self.runtime.embedding.warn(error)

    def _pass(self, meaning: Meaning | None, effort: Effort, count: int) -> _Pass | None:
        request, weights = self.request, shipped()
        with self.runtime.store.read() as tx:
            if meaning:
                self.runtime.embedding.confirm(tx, self.embedder)
            gatherer = Gatherer([Search(tx, place, self.selection) for place in self._places(tx)], meaning, self.reach)
            if request.method == "hybrid":
                evidence = search.search(gatherer, self.question, effort, request.limit, weights.ranking)
            else:
                signal = "keywords" if request.method == "keywords" else "meaning"
                evidence = search.baseline(gatherer, self.question, request.limit, signal)
            if evidence is None:
                return None
            if request.method == "hybrid":
                parts, shown = through(self.lens, evidence, evidence.parts), evidence.related
            else:
                parts, shown = evidence.parts, np.ones(len(evidence.scores), np.bool_)
            order = np.lexsort((-evidence.scores, -parts.total()))
            hits = _hits(gatherer, evidence, order[shown[order]].tolist(), count)
        return _Pass(evidence, confidence(evidence, request.limit, weights), hits, parts)

    def _parts(self) -> list[str]:
        """Only a caller who asked for depth pays for an LLM."""
        llm = self.runtime.llm if self.request.depth == "deep" else None
        return question.split(llm, self.question) if llm else self.question.parts()

    def _deeper(self, meaning: Meaning | None) -> _Pass | None:
        """More candidates, another hop, each clause by itself, and then the cross-encoder."""
        if meaning and (clauses := self._parts()) and (of_clauses := self._meaning(clauses)):
            meaning = meaning._replace(vectors=meaning.vectors + of_clauses.vectors)
        found = self._pass(meaning, DEEP, max(self.count, _RERANKED))
        if found is None or not found.hits or meaning is None:
            return found
        best = list(found.hits)[:_RERANKED]
        texts = [
            excerpt(searchable(found.hits[index].matched.record), self.question.text, _RERANKED_LENGTH)
            for index in best
        ]
        verdicts = self.runtime.reranking.score(self.embedder, self.question.text, texts)
        if verdicts is None:
            return found
        lift = np.zeros(len(found.evidence.scores))
        lift[best] = shipped().ranking["reranker.verdict"] * (verdicts - verdicts.min())
        parts = through(self.lens, found.evidence, found.evidence.parts.plus(reranker=lift))
        scores = parts.total()
        hits = dict(sorted(found.hits.items(), key=lambda entry: -scores[entry[0]]))
        alike = found.evidence.only_resembles
        for index in np.array(best)[(verdicts < _UNRELATED_VERDICT) & alike[best]].tolist():
            del hits[index]
        # A chat turn on the right subject often gets a high verdict without holding the answer.
        stated = verdicts[~found.evidence.comparison.pool.is_message[best]]
        sure = max(found.confidence, vouched(float(stated.max())) if len(stated) else 0)
        return _Pass(found.evidence, sure if hits else 0.0, hits, parts)

    def _matches(self, found: _Pass) -> list[Match]:
        reasons = found.parts.reasons(list(found.hits))
        return results.matches(self.question.text, list(zip(found.hits.values(), reasons, strict=True)), self.count)


def _hits(gatherer: Gatherer, evidence: Evidence, order: list[int], count: int) -> dict[int, Hit]:
    """Enough of the best for `count` matches, given that several facts may stand for one text."""
    first = count + int(evidence.comparison.pool.is_derived[order[: 4 * count]].sum())
    hits = _load_hits(gatherer, evidence, order[:first])
    if results.surplus_copies(hits.values()):
        hits |= _load_hits(gatherer, evidence, order[first:])
    return hits


def _load_hits(gatherer: Gatherer, evidence: Evidence, chosen: list[int]) -> dict[int, Hit]:
    pool = evidence.comparison.pool
    loaded: dict[tuple[int, int], Hit] = {}
    for place, searched in enumerate(gatherer.searches):
        if seqs := [pool.seqs[index] for index in chosen if pool.places[index] == place]:
            ranked = results.in_force(
                searched, records.with_seqs(searched.tx, searched.dataset, searched.selection, seqs)
            )
            loaded |= {(place, seq): hit for seq, hit in results.hits(searched, ranked).items()}
    return {index: hit for index in chosen if (hit := loaded.get((int(pool.places[index]), pool.seqs[index])))}
