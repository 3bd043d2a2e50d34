"""Finding the records that state an expected fact, among all that the caller may read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reverie._models.embedder.closeness import cosine_range
from reverie._models.embedder.protocol import Embedder, embed_queries, embed_query
from reverie._protocol.base import Caller
from reverie._recall.candidates import Gatherer, Meaning
from reverie._recall.states_fact import Closeness, Likeness, likeness
from reverie._runtime import Runtime
from reverie._store import places, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._text.terms import terms
from reverie._types.records import Record
from reverie._types.validation import Condition
from reverie.errors import ModelError

#: From each dataset by each means, and in all. A record that states a fact is nearly always its best match.
_PER_PLACE, _MOST_READ = 30, 200
#: Telling a rewording takes a call to the embedder, so only this many of the best are tried.
_MOST_COMPARED = 8
_MOST_TERMS = 128


class Sought(NamedTuple):
    """The records that state the fact most exactly. If there is none, `nearest` may be one that resembles it."""

    holders: list[Stored]
    nearest: Record | None = None


def seek(
    runtime: Runtime, caller: Caller, expect: str, recalled: Sequence[Record], withheld: tuple[Condition, ...]
) -> Sought:
    """Find the records that state `expect`. One that is `withheld` is found only by its id.

    `recalled` are tried too, since a short fragment can be in more records than a search returns.
    """
    selection = Selection.of(caller)
    with runtime.store.read() as tx:
        embedder = runtime.embedding.embedder(tx)
        if named := list(_with_ids(tx, places.recallable(tx, caller), selection, [expect.strip()])):
            return Sought(named)
    meaning = _meaning(runtime, embedder, expect)
    with runtime.store.read() as tx:
        if meaning:
            runtime.embedding.confirm(tx, embedder)
        readable = places.recallable(tx, caller)
        searches = [Search(tx, place, replace(selection, withheld=withheld)) for place in readable]
        candidates = _candidates(searches, selection, expect, meaning)
        ids = [record.id for record in recalled if _likeness(expect, record, None)]
        candidates += _with_ids(tx, readable, selection, ids)
    likenesses = [_likeness(expect, stored.record, None) for stored in candidates]
    if meaning and not any(likenesses):
        closeness = _closeness(runtime, embedder, meaning)
        likenesses = [_likeness(expect, stored.record, closeness) for stored in candidates[:_MOST_COMPARED]]
    if best := max(likenesses, default=Likeness.NONE):
        return Sought([stored for stored, own in zip(candidates, likenesses, strict=False) if own == best])
    wanted = terms(expect).keys()
    similar = (one.record for one in candidates if 2 * len(wanted & terms(one.record.text).keys()) >= len(wanted) > 0)
    return Sought([], next(similar, None))


def _likeness(expect: str, record: Record, closeness: Closeness | None) -> Likeness:
    return likeness(expect, record.text, " ".join(filter(None, [record.title, record.speaker])), closeness)


def _with_ids(tx: Transaction, among: list[DatasetRow], selection: Selection, ids: list[str]) -> Iterator[Stored]:
    return filter(None, (records.with_id(tx, place, selection, id) for id in ids for place in among))


def _meaning(runtime: Runtime, embedder: Embedder, text: str) -> Meaning | None:
    try:
        return Meaning([embed_query(embedder, text)], *cosine_range(embedder))
    except ModelError as error:
        runtime.embedding.warn(error)
        return None


def _closeness(runtime: Runtime, embedder: Embedder, meaning: Meaning) -> Closeness:
    def closeness(texts: list[str], passage: str) -> list[float]:
        try:
            vectors = embed_queries(embedder, [*texts, passage])
        except ModelError as error:
            runtime.embedding.warn(error)
            return [0.0] * len(texts)
        cosines = vectors[:-1] @ vectors[-1]
        return list(((cosines - meaning.unrelated) / (meaning.matching - meaning.unrelated)).tolist())

    return closeness


def _candidates(searches: list[Search], reach: Selection, expect: str, meaning: Meaning | None) -> list[Stored]:
    """Return the records that are most like the expected text, best first."""
    gatherer, words = Gatherer(searches, meaning, reach), list(terms(expect))[:_MOST_TERMS]
    gatherer.look_up(words)
    gatherer.by_terms({word: gatherer.corpus.rarity(word) for word in words}, _PER_PLACE)
    gatherer.by_meaning(_PER_PLACE)
    if not gatherer.load():
        return []
    pool = gatherer.pool()
    scores = np.nan_to_num(pool.closeness) + (pool.counts(words) > 0).sum(axis=1) / max(len(words), 1)
    best = [(searches[pool.places[i]], pool.seqs[i]) for i in np.argsort(-scores, kind="stable")[:_MOST_READ]]
    return [stored for at, seq in best for stored in records.with_seqs(at.tx, at.dataset, at.selection, [seq])]
