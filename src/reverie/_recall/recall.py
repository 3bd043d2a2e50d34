"""Runs a recall: parse the question, embed it, search, rerank and build the result. No model runs in a transaction."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from reverie._admin import maintenance
from reverie._claims import upkeep
from reverie._models.embedder.protocol import Embedder, embed_query
from reverie._models.embedder.providers import cosine_range
from reverie._protocol.agent import reserved_conditions
from reverie._protocol.base import Caller
from reverie._protocol.recall import Found, Recall
from reverie._recall import confidence, results, signals, successors
from reverie._recall.candidates import Collector, QueryVectors
from reverie._recall.question import Question, add_first_person, find_speakers, split_with_llm
from reverie._recall.signals import Comparison, ScoredPool, SignalScores
from reverie._runtime import Runtime
from reverie._store import access, records, schema
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.selection import Search, Selection
from reverie._text.excerpts import excerpt
from reverie._types.records import Lens, Record
from reverie._write import session_expiry
from reverie._write.prepare import text_to_embed
from reverie.errors import ModelError

#: Below this confidence, depth "auto" runs the deep search. A higher threshold gained nothing.
_DEEP_SEARCH_CONFIDENCE = 0.75
#: One recall embeds at most this many of the records that were written while the embedder was failing.
_MAX_VECTORS_FILLED = 64
#: The first hop starts from this many of the best candidates (the seeds), and each seed brings in this many more.
_SEEDS, _CANDIDATES_PER_SEED = 3, 20
#: The reranker reads this many of the best hits, each cut to this many characters.
_RERANKED, _RERANKED_LENGTH = 24, 700
#: The default reranker gives about -11 to an unrelated text, and over -10 even to a loose rewording.
_UNRELATED_LOGIT = -10.5
#: With no `where`, a recall leaves out every customer's traces and all of CrewAI's private records.
_WITHHELD_BY_DEFAULT = reserved_conditions()


@dataclass(frozen=True, slots=True)
class Effort:
    """How much work one search does."""

    candidates: int  # Taken from each dataset by keywords, and as many again by vectors.
    with_neighbours: int  # This many of the best candidates bring in the turns around them.
    hops: int  # How many times entities are followed from the best candidates.


#: On the evaluation sets, 50 candidates and 16 with neighbours found no more than this, and took longer.
FAST = Effort(candidates=32, with_neighbours=12, hops=1)
_DEEP = Effort(candidates=150, with_neighbours=32, hops=2)


@dataclass(frozen=True, slots=True)
class _Call:
    runtime: Runtime
    caller: Caller
    request: Recall
    embedder: Embedder
    datasets: list[DatasetRow]
    selection: Selection  # The records that pass the request's filters.
    readable: Selection  # The records that the caller may read, whatever the filters.
    question: Question
    speakers: list[str]
    started: int


@dataclass(frozen=True, slots=True)
class _Ranking:
    """The result of one search. `hits` maps the index of each top candidate to its loaded record, best first."""

    scored: ScoredPool
    relevance: SignalScores  # The scores before the lens is applied.
    final_scores: SignalScores
    hits: dict[int, results.Hit]
    confidence: float
    predecessors: dict[int, Record]  # For the reranker: the superseded versions through which hits matched.


def recall(runtime: Runtime, caller: Caller, request: Recall, *, runners_up: int = 0) -> Found:
    """Return the records that best match a question, with a confidence and the question's parts that none covers.

    `runners_up` adds that many matches from beyond the request's limit, and changes nothing else.
    """
    count = request.limit + runners_up
    call = _prepare(runtime, caller, request)
    if not call.datasets:
        return _build_result(call, None, count)
    query = _embed_question(call, [call.question.subject])
    if query:
        _fill_missing_vectors(call)
    starts_deep = request.depth == "deep" and request.method == "hybrid"
    ranking = None if starts_deep else _rank(call, query, FAST, count)
    if starts_deep or _needs_deep_search(request, ranking, count):
        query = _add_clause_vectors(call, query) if query else None
        ranking = _rank(call, query, _DEEP, max(count, _RERANKED))
        if query and ranking and ranking.hits:
            ranking = _rerank(call, ranking)
    _renew_session(call)
    return _build_result(call, ranking, count)


def _prepare(runtime: Runtime, caller: Caller, request: Recall) -> _Call:
    """Check the caller's rights, parse the question, find the speakers that it names, and read any new messages."""
    selection, readable = selection_for(caller, request), Selection.of(caller)
    with runtime.store.read() as tx:
        embedder = runtime.embedding.embedder(tx)
        datasets = datasets_to_search(tx, caller, request)
        question = Question(request.question, request.now or request.as_of or tx.time)
        searches = [Search(tx, dataset, selection) for dataset in datasets]
        speakers = find_speakers(question, searches, readable) if request.method == "hybrid" else []
        unread = upkeep.behind(runtime, tx, datasets)
    upkeep.catch_up(runtime, unread)
    return _Call(runtime, caller, request, embedder, datasets, selection, readable, question, speakers, tx.now)


def selection_for(caller: Caller, request: Recall) -> Selection:
    hidden = reserved_conditions(request.where) if request.where else _WITHHELD_BY_DEFAULT
    return Selection.filtered(caller, request, status="current", as_of=request.as_of, withheld=hidden)


def datasets_to_search(tx: Transaction, caller: Caller, request: Recall) -> list[DatasetRow]:
    named = [access.require_dataset(tx, caller, name, "read") for name in request.datasets or [None]]
    if request.session:
        named.append(access.find_session(tx, caller, request.session))
    return list({dataset.id: dataset for dataset in named if dataset and not dataset.is_expired(tx.now)}.values())


def _embed_question(call: _Call, texts: list[str]) -> QueryVectors | None:
    """Embed the question or its clauses. Return None if the recall is to use keywords alone."""
    if call.request.method == "keywords":
        return None
    try:
        vectors = [embed_query(call.embedder, *add_first_person(text, call.speakers)) for text in texts]
        return QueryVectors(vectors, *cosine_range(call.embedder))
    except ModelError as error:
        if call.request.method == "vectors":
            raise
        call.runtime.embedding.warn(error)
        return None


def _fill_missing_vectors(call: _Call) -> None:
    """Embed some of the records that were written while the embedder was failing."""
    if not call.caller.read_only and any(dataset.unembedded for dataset in call.datasets):
        searched = schema.datasets.c.id.in_([dataset.id for dataset in call.datasets])
        try:
            maintenance.fill_vectors(call.runtime, searched, _MAX_VECTORS_FILLED, call.readable)
        except ModelError as error:
            call.runtime.embedding.warn(error)


def _rank(call: _Call, query: QueryVectors | None, effort: Effort, count: int) -> _Ranking | None:
    """Search the datasets, rank the candidates and load enough for `count` matches. Return None if there are none."""
    request, weights = call.request, signals.load_weights()
    with call.runtime.store.read() as tx:
        if query:
            call.runtime.embedding.confirm(tx, call.embedder)
        searches = [Search(tx, dataset, call.selection) for dataset in datasets_to_search(tx, call.caller, request)]
        collector = Collector(searches, query, call.readable)
        is_hybrid = request.method == "hybrid"
        if is_hybrid:
            scored = hybrid_search(collector, call.question, effort, request.limit, weights.ranking)
        else:
            scored = _baseline_search(collector, call.question, request)
        if scored is None:
            return None
        relevance = scored.by_signal
        if collector.inherited:
            relevance = signals.credit_successors(scored, collector.own_pool(), list(collector.inherited))
        final_scores = _apply_lens(call, scored, relevance) if is_hybrid else relevance
        order = np.lexsort((-scored.totals, -final_scores.total()))
        if is_hybrid:
            order = order[scored.is_related[order]]
        hits = results.load_best(collector.searches, scored.comparison.pool, order.tolist(), count)
        predecessors = _load_predecessors(collector, scored, list(hits)[:_RERANKED]) if effort is _DEEP else {}
    estimate = confidence.estimate(scored, request.limit, weights)
    return _Ranking(scored, relevance, final_scores, hits, estimate, predecessors)


def _load_predecessors(collector: Collector, scored: ScoredPool, among: Iterable[int]) -> dict[int, Record]:
    """Return {index: superseded version} for the candidates in `among` that matched through such a version."""
    heirs = collector.inherited.keys() & among
    found: dict[int, Record] = {}
    for i, search in enumerate(collector.searches):
        own = (index for index in sorted(heirs) if scored.comparison.pool.datasets[index] == i)
        if seqs := {index: collector.inherited[index].predecessor for index in own}:
            loaded = records.with_seqs(
                search.tx, search.dataset, successors.superseded(search.selection), seqs.values()
            )
            by_seq = {stored.seq: stored.record for stored in loaded}
            found |= {index: by_seq[seq] for index, seq in seqs.items() if seq in by_seq}
    return found


def _apply_lens(call: _Call, scored: ScoredPool, relevance: SignalScores) -> SignalScores:
    return signals.apply_lens(call.request.lens or call.caller.lens or Lens(), scored.comparison, relevance)


def hybrid_search(
    collector: Collector, question: Question, effort: Effort, limit: int, weights: Mapping[str, float]
) -> ScoredPool | None:
    """Find and score candidates by keywords, vectors, adjacent messages and shared entities, or return None."""
    corpus, count = collector.corpus, max(effort.candidates, limit)
    collector.fetch_frequencies(question.terms)
    # Entities, titles and dates mostly repeat what the words say, so they count for half.
    halved = {term: corpus.rarity(term) / 2 for term in question.terms if term in corpus.frequencies}
    collector.add_by_terms(halved | {word: corpus.rarity(word) for word in question.words}, count)
    collector.add_by_vectors(count, for_successors=True)
    if not collector.load_with_successors(question, count):
        return None
    comparison = Comparison(question, collector.pool(), corpus)
    scored = ScoredPool(comparison, signals.own_features(comparison), weights)
    collector.add_neighbours(comparison.pool, scored.best_by_score_or_match(effort.with_neighbours))
    return _follow_entities(collector, scored, effort)


def _follow_entities(collector: Collector, scored: ScoredPool, effort: Effort) -> ScoredPool:
    """Add the records that share a rare entity with the best candidates (the seeds), and score by every signal."""
    c = scored.comparison
    seeds: dict[int, float] = {}
    for hop in range(effort.hops):
        best = scored.choose_seeds(_SEEDS + hop)
        new_seeds = {seed: weight / 2**hop for seed, weight in best.items() if seed not in seeds}
        if hop and not new_seeds:
            break
        seeds |= new_seeds
        collector.fetch_frequencies(term for seed in new_seeds for term in signals.link_terms(c, seed))
        for seed in new_seeds:
            collector.add_by_terms(signals.hop_query(c, seed), _CANDIDATES_PER_SEED)
        if collector.load():
            c = Comparison(c.question, collector.pool(), c.corpus)
        features = signals.own_features(c) | signals.context_features(c) | signals.hop_features(c, seeds)
        scored = ScoredPool(c, features, scored.weights)
    return scored


def _baseline_search(collector: Collector, question: Question, request: Recall) -> ScoredPool | None:
    """Collect and score candidates by keywords alone or by vectors alone. Return None if there are none."""
    if request.method == "keywords":
        collector.add_by_words(question.words, max(request.limit, _DEEP.candidates))
    else:
        collector.add_by_vectors(request.limit)
    if not collector.load():
        return None
    c = Comparison(question, collector.pool(), collector.corpus, by_speaker=False)
    features = {"keywords": c.bm25} if request.method == "keywords" else {"meaning": c.closeness}
    return ScoredPool(c, features, dict.fromkeys(features, 1.0))


def _needs_deep_search(request: Recall, fast: _Ranking | None, count: int) -> bool:
    """Return whether the `fast` search had such low confidence, or so many duplicates, that a deep one is needed."""
    if fast is None or request.depth != "auto" or request.method != "hybrid":
        return False
    copies = len(results.surplus_copies(fast.hits.values()))
    return fast.confidence < _DEEP_SEARCH_CONFIDENCE or (copies > count > len(fast.hits) - copies)


def _add_clause_vectors(call: _Call, query: QueryVectors) -> QueryVectors:
    """Return `query` plus a vector for each clause of the question. The LLM splits it only at depth "deep"."""
    llm = call.runtime.llm if call.request.depth == "deep" else None
    clauses = split_with_llm(llm, call.question) if llm else call.question.clauses()
    if clauses and (embedded := _embed_question(call, clauses)):
        return query._replace(vectors=query.vectors + embedded.vectors)
    return query


def _rerank(call: _Call, ranking: _Ranking) -> _Ranking:
    """Reorder the top results with the reranker, if one is set, and drop weak results that it scores as unrelated."""
    scored, question, best = ranking.scored, call.question.text, list(ranking.hits)[:_RERANKED]
    read = [*(ranking.hits[index].matched.record for index in best), *ranking.predecessors.values()]
    texts = [excerpt(text_to_embed(record), question, _RERANKED_LENGTH) for record in read]
    logits = call.runtime.reranking.score(call.embedder, question, texts)
    if logits is None:
        return ranking
    # A successor gets the better of its own score and its superseded version's.
    heirs = [best.index(index) for index in ranking.predecessors]
    logits, inherited = logits[: len(best)].copy(), logits[len(best) :]
    logits[heirs] = np.maximum(logits[heirs], inherited)
    boost = np.zeros(len(scored.totals))
    boost[best] = scored.weights["reranker.verdict"] * (logits - logits.min())
    final_scores = _apply_lens(call, scored, ranking.relevance.plus(reranker=boost))
    totals = final_scores.total()
    hits = dict(sorted(ranking.hits.items(), key=lambda entry: -totals[entry[0]]))
    for index in np.array(best)[(logits < _UNRELATED_LOGIT) & scored.is_loose_match[best]].tolist():
        del hits[index]
    # Chat turns do not raise the confidence: one on the right subject often scores high without holding the answer.
    other_logits = logits[~scored.comparison.pool.is_message[best]]
    floor = confidence.from_reranker(float(other_logits.max())) if len(other_logits) else 0
    return replace(
        ranking, final_scores=final_scores, hits=hits, confidence=max(ranking.confidence, floor) if hits else 0.0
    )


def _renew_session(call: _Call) -> None:
    for dataset in call.datasets:
        if dataset.is_session:
            session_expiry.renew(call.runtime, call.caller, dataset, call.started)


def _build_result(call: _Call, ranking: _Ranking | None, count: int) -> Found:
    question = call.question
    if ranking is None:
        return Found(question.text, [], 0.0, confidence.find_gaps(question, None, 0.0))
    reasons = ranking.final_scores.reasons(list(ranking.hits))
    hits = [hit if call.request.method == "hybrid" else replace(hit, later={}) for hit in ranking.hits.values()]
    matches = results.build_matches(question.text, list(zip(hits, reasons, strict=True)), count)
    gaps = confidence.find_gaps(question, ranking.scored.comparison.pool, ranking.confidence)
    return Found(question.text, matches, ranking.confidence, gaps)
