"""Finding where an expected fact is lost on its way from the store to a model's answer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np

from reverie._models.embedder.protocol import Embedder, embed_queries, embed_query
from reverie._models.embedder.providers import cosine_range
from reverie._protocol.agent import reserved_conditions
from reverie._protocol.base import Caller, within
from reverie._protocol.recall import Diagnose, Diagnosis, Found, Stage
from reverie._recall import states_fact
from reverie._recall.candidates import Collector, QueryVectors
from reverie._recall.recall import recall
from reverie._recall.states_fact import Closeness, Likeness
from reverie._runtime import Runtime
from reverie._store import access, links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._text.prompt_context import pack_with_report
from reverie._text.quoting import OPEN_TAG, quote_inline
from reverie._text.redaction.redact import redact
from reverie._text.terms import terms
from reverie._types.records import Match, Record
from reverie._types.validation import Condition
from reverie.errors import ModelError

#: Candidates from each search of a dataset, and in total. A record that states a fact nearly always ranks first.
_PER_DATASET, _MAX_READ = 30, 200
#: Recognising a rewording takes a call to the embedder, so only this many of the best candidates are tried.
_MAX_COMPARED = 8
_MAX_TERMS = 128
#: The fact's rank is looked for among this many matches beyond the recall's limit.
_RUNNERS_UP = 500
_QUOTE_LENGTH = 120
_FILTERS = ("kinds", "categories", "where", "since", "before")
_TRUNCATION_NOTICE = re.compile(r"\d+ (?:cut short|left out|found, but left out)")
_REMEDIES = {
    "recency": 'use a lens with less weight on recency, such as "relevance"',
    "importance": 'raise its importance or use the lens "relevance"',
    "feedback": "clear the votes with feedback(..., helpful=None)",
}


def diagnose(runtime: Runtime, caller: Caller, request: Diagnose) -> Diagnosis:
    """Run the recall, find the records that state the expected fact, and report the stage at which it is lost."""
    caller = caller.model_copy(update={"read_only": True})  # Such a recall renews no session and embeds nothing.
    ranking = recall(runtime, caller, request.recall, runners_up=_RUNNERS_UP)
    shown = ranking[: request.recall.limit]
    hidden = reserved_conditions(request.recall.where)
    stating, nearest = _find_fact(runtime, caller, request.expect, shown, hidden)
    if not stating and (as_stored := redact(request.expect)[0]) != request.expect:
        stating, nearest = _find_fact(runtime, caller, as_stored, shown, hidden)
    with runtime.store.read() as tx:
        exclusions = [next(_exclusions(tx, caller, request, stored), None) for stored in stating]
    diagnoses = [
        excluded or _diagnose_rank(request, ranking, stored.record)
        for stored, excluded in zip(stating, exclusions, strict=True)
    ]
    # Any one record that states the fact would do, so the one that got furthest is the one to explain.
    return max(diagnoses, key=_progress, default=None) or _never_written(nearest)


def _find_fact(
    runtime: Runtime, caller: Caller, expect: str, recalled: Sequence[Record], hidden: tuple[Condition, ...]
) -> tuple[list[Stored], Record | None]:
    """Return the readable records that state `expect` most exactly or, if there are none, one that resembles it.

    A record whose metadata matches `hidden` is found only by its id. The `recalled` records are tried too, since a
    short fragment can be in more records than a search returns.
    """
    selection = Selection.of(caller)
    with runtime.store.read() as tx:
        embedder = runtime.embedding.embedder(tx)
        if named := list(_with_ids(tx, access.recallable(tx, caller), selection, [expect.strip()])):
            return named, None
    try:
        query = QueryVectors([embed_query(embedder, expect)], *cosine_range(embedder))
    except ModelError as error:
        runtime.embedding.warn(error)
        query = None
    with runtime.store.read() as tx:
        if query:
            runtime.embedding.confirm(tx, embedder)
        readable = access.recallable(tx, caller)
        searches = [Search(tx, dataset, replace(selection, withheld=hidden)) for dataset in readable]
        candidates = _similar_records(searches, selection, expect, query)
        ids = [record.id for record in recalled if _likeness(expect, record, None)]
        candidates += _with_ids(tx, readable, selection, ids)
    likenesses = [_likeness(expect, stored.record, None) for stored in candidates]
    if query and not any(likenesses):
        closeness = partial(_closeness, runtime, embedder, query)
        likenesses = [_likeness(expect, stored.record, closeness) for stored in candidates[:_MAX_COMPARED]]
    if best := max(likenesses, default=Likeness.NONE):
        return [stored for stored, own in zip(candidates, likenesses, strict=False) if own == best], None
    wanted = terms(expect).keys()
    similar = (one.record for one in candidates if 2 * len(wanted & terms(one.record.text).keys()) >= len(wanted) > 0)
    return [], next(similar, None)


def _likeness(expect: str, record: Record, closeness: Closeness | None) -> Likeness:
    heading = " ".join(filter(None, [record.title, record.speaker]))
    return states_fact.likeness(expect, record.text, heading, closeness)


def _with_ids(tx: Transaction, among: list[DatasetRow], selection: Selection, ids: list[str]) -> Iterator[Stored]:
    return filter(None, (records.with_id(tx, dataset, selection, id) for id in ids for dataset in among))


def _closeness(runtime: Runtime, model: Embedder, query: QueryVectors, texts: list[str], passage: str) -> list[float]:
    try:
        vectors = embed_queries(model, [*texts, passage])
    except ModelError as error:
        runtime.embedding.warn(error)
        return [0.0] * len(texts)
    cosines = vectors[:-1] @ vectors[-1]
    return list(((cosines - query.unrelated) / (query.matching - query.unrelated)).tolist())


def _similar_records(
    searches: list[Search], readable: Selection, expect: str, query: QueryVectors | None
) -> list[Stored]:
    """Return the records that are most like `expect`, best first."""
    collector, words = Collector(searches, query, readable), list(terms(expect))[:_MAX_TERMS]
    collector.add_by_words(words, _PER_DATASET)
    collector.add_by_vectors(_PER_DATASET)
    if not collector.load():
        return []
    pool = collector.pool()
    scores = np.nan_to_num(pool.closeness) + (pool.counts(words) > 0).sum(axis=1) / max(len(words), 1)
    best = [(searches[pool.datasets[i]], pool.seqs[i]) for i in np.argsort(-scores, kind="stable")[:_MAX_READ]]
    return [stored for one, seq in best for stored in records.with_seqs(one.tx, one.dataset, one.selection, [seq])]


def _progress(diagnosis: Diagnosis) -> tuple[int, int]:
    """Return a sort key for how far a fact got towards the answer: by the stage reached, and then by its rank."""
    return get_args(Stage).index(diagnosis.stage), -(diagnosis.rank or 2**31)


def _quoted(record: Record) -> str:
    return quote_inline(record.text, _QUOTE_LENGTH)


def _never_written(nearest: Record | None) -> Diagnosis:
    similar = f" The nearest, {_quoted(nearest)} ({nearest.id}), does not seem to say the same." if nearest else ""
    return Diagnosis(
        "never_written",
        f"No record that you can read states this: it was never written for you, or has been forgotten.{similar}",
        "Store it with remember. If it is stored in quite other words, pass that record's id as expect.",
    )


def _exclusions(tx: Transaction, caller: Caller, request: Diagnose, stored: Stored) -> Iterator[Diagnosis]:
    """Yield the reasons why the recall left the record `stored` out of its search. Only the first is reliable."""
    asked, record, dataset = request.recall, stored.record, stored.dataset

    def lost(stage: Stage, explanation: str, advice: str) -> Diagnosis:
        return Diagnosis(stage, f"{_quoted(record)} {explanation}.", advice, record)

    def passes(**conditions: Any) -> bool:
        return bool(records.with_seqs(tx, dataset, Selection.browsing(caller, **conditions), [stored.seq]))

    searched = (access.find_dataset(tx, caller, name, "read") for name in asked.datasets or [None])
    if dataset.is_session:
        if dataset.is_expired(tx.now):
            explanation = f"was in the session {dataset.name!r}, which has expired"
            yield lost("expired", explanation, "Remember it in a dataset.")
        if dataset.name != asked.session:
            yield lost("other_session", f"is in the session {dataset.name!r}", f"Recall with session={dataset.name!r}.")
    elif dataset.id not in {one.id for one in searched if one}:
        name = dataset.name if dataset.owner == caller.user else f"{dataset.owner}/{dataset.name}"
        yield lost("other_dataset", f"is in the dataset {name!r}, which was not searched", f"Add {name!r} to datasets.")
    if not within(record.scope, scope := caller.scope_for(asked.scope)):
        advice = f"Recall with scope={record.scope!r}, or with no scope."
        yield lost("other_scope", f"is in the scope {record.scope!r}, outside {scope!r}", advice)

    selection = Selection.filtered(caller, asked)
    held = f"from {record.at.isoformat()}" + (f" until {record.until.isoformat()}" if record.until else "")
    restore = f"If it is still true, restore({record.id!r}). To see what held then, pass as_of."
    if asked.as_of:
        if not passes(as_of=asked.as_of):
            explanation = f"holds {held}, so as_of={asked.as_of.isoformat()} leaves it out"
            yield lost("filtered", explanation, "Give an as_of in that time.")
    elif record.status == "superseded" and not passes(status="current", **{n: getattr(selection, n) for n in _FILTERS}):
        later_seqs = links.follow_versions(tx, dataset, [stored.seq], "later")
        later = records.with_seqs(tx, dataset, Selection.of(caller), later_seqs)
        newest = max(later, key=lambda version: version.seq).record if later else None
        by = f" by {_quoted(newest)} ({newest.id})" if newest else ""
        yield lost("superseded", f"held {held}, and was superseded{by}", restore)
    elif record.status == "scheduled":
        yield lost("filtered", f"holds {held}, which is still to come", "Give an as_of in that time.")
    elif record.status == "expired":
        yield lost("expired", f"held {held}, and has expired", restore)

    if not passes(withheld=reserved_conditions(asked.where)):
        yield lost("filtered", "is kept for one customer or user", "Name them in where.")
    if failed := [name for name in _FILTERS if getattr(asked, name) and not passes(**{name: getattr(selection, name)})]:
        names = " and ".join(failed)
        yield lost("filtered", f"does not pass the filter on {names}", f"Widen or drop {names}.")


def _diagnose_rank(request: Diagnose, ranking: Found, record: Record) -> Diagnosis:
    """Explain what happened to a `record` that passed the recall's filters: outranked, unused or found."""
    found = replace(ranking, matches=ranking[: request.recall.limit])
    rank = next((rank for rank, match in enumerate(ranking, 1) if match.id == record.id), None)
    if rank is None:
        return Diagnosis(
            "outranked",
            f"{_quoted(record)} was judged unrelated to the question: they share too little in words and meaning.",
            'Ask in words closer to the record\'s, try depth="deep", or store it with the subject that it is about.',
            record,
            outranked_by=found.matches,
        )
    match = ranking[rank - 1]
    if rank > len(found):
        stage, detail, advice = _diagnose_outranked(match, found[-1], rank, len(found))
    else:
        stage, detail, advice = _diagnose_use(request, found, match)
    return Diagnosis(stage, f"{_quoted(record)} is at rank {rank}{detail}.", advice, match, rank, found[: rank - 1])


def _diagnose_outranked(match: Match, last: Match, rank: int, limit: int) -> tuple[Stage, str, str]:
    """Return the stage, explanation and advice for a `match` that ranked below `last`, the last result shown."""
    leads = {name: last.reasons.get(name, 0) - match.reasons.get(name, 0) for name in last.reasons | match.reasons}
    causes = sorted((name for name in leads if leads[name] >= 0.0005), key=lambda name: -leads[name])[:3]
    why = "leads it on " + ", ".join(f"{name} ({leads[name]:+.3f})" for name in causes) if causes else "ties with it"
    remedy = _REMEDIES.get(causes[0] if causes else "", "ask more specifically, or give it helpful feedback")
    explanation = f", past the limit of {limit}. The last result, {_quoted(last)} ({last.id}), {why}"
    return "outranked", explanation, f"Raise limit to {rank}, or {remedy}."


def _diagnose_use(request: Diagnose, found: Found, match: Match) -> tuple[Stage, str, str]:
    """Return the stage, explanation and advice for a recalled match, by checking the prompt and the response."""
    if request.expect.strip() == match.id:
        fact = states_fact.best_passage(match.text, found.question)
    elif states_fact.contains(match.text, request.expect):
        fact = request.expect
    else:
        fact = states_fact.best_passage(match.text, request.expect)

    def is_in(text: str) -> bool:
        return any(states_fact.likeness(form, text) > Likeness.NONE for form in (fact, request.expect))

    prompt = request.context
    if prompt is None or not is_in(prompt):
        advice = "Raise max_tokens, or narrow the recall so that less comes before it."
        if request.max_tokens is not None:
            shown = pack_with_report(found.question, found.matches, gaps=found.gaps, max_tokens=request.max_tokens)
            if shown.repeats.get(match.id, match.id) not in shown.whole and not is_in(shown.text):
                return "cut_from_context", f", but did not fit a context of {request.max_tokens} tokens", advice
        elif prompt and OPEN_TAG in prompt and _TRUNCATION_NOTICE.search(prompt):
            return "cut_from_context", ", but the context in the prompt had no room for it", advice
        if prompt is not None:
            advice = "Put found.context() in the prompt, and check that nothing truncates it afterwards."
            return "not_in_prompt", ", but is not in the prompt, so it never reached the model", advice
    if request.response is not None and not states_fact.response_uses(request.response, fact, found.question):
        explanation = f"{'' if prompt is None else ' and in the prompt'}, but the response does not use it"
        return "unused", explanation, "Tell the model to answer from the memories, and put them next to the question."
    return "found", " of the results", "Nothing needs to change."
