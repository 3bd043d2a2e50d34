"""A recall from start to end."""

import math
from dataclasses import fields

import numpy as np

from reverie.errors import ModelError
from reverie.records import Found, Match, Record
from reverie.requests import Caller, Recall
from reverie.runtime import Runtime
from reverie.store import access, candidates, keywords, rows, schema
from reverie.store.backend import DatasetRow, Transaction, Vector
from reverie.store.selection import Search, Selection
from reverie.text.dates import periods
from reverie.text.terms import terms
from reverie.writing import sessions, upkeep

#: Each of keywords and vectors proposes at least this many records from each dataset.
_CANDIDATES = 50
#: A recall first embeds up to this many of its datasets' records that were written while the embedder was failing.
_CATCH_UP = 64
_WEIGHTS = {
    "hybrid": {"keywords": 1.0, "meaning": 1.0, "date": 5.0},
    "keywords": {"keywords": 1.0},
    "vectors": {"meaning": 1.0},
}
_RECORD_FIELDS = [field.name for field in fields(Record)]


def _places(tx: Transaction, caller: Caller, request: Recall) -> list[DatasetRow]:
    found = [access.require(tx, caller, name, "read") for name in request.datasets or [None]]
    if request.session:
        found.append(access.session(tx, caller, request.session))
    return list({place.id: place for place in found if place and not place.lapsed(tx.now)}.values())


def recall(runtime: Runtime, caller: Caller, request: Recall) -> Found:
    selection = Selection.filtered(caller, request, status="current", as_of=request.as_of)
    with runtime.store.read() as tx:
        embedder, places = runtime.embedding.embedder(tx), _places(tx, caller, request)
    if not places:
        return Found(request.question, [])
    vector = None if request.method == "keywords" else runtime.embedding.question(embedder, request.question)
    if vector is not None and not caller.read_only and any(place.unembedded for place in places):
        try:
            upkeep.fill_vectors(runtime, schema.datasets.c.id.in_([place.id for place in places]), _CATCH_UP)
        except ModelError as error:
            runtime.embedding.warn(error)

    with runtime.store.read() as tx:
        if vector is not None:
            runtime.embedding.confirm(tx, embedder)
        places = _places(tx, caller, request)
        matches = _rank([Search(tx, place, selection) for place in places], request, vector)
    for place in places:
        if place.is_session:
            sessions.renew(runtime, caller, place, tx.now)
    return Found(request.question, matches)


def _rank(searches: list[Search], request: Recall, vector: Vector | None) -> list[Match]:
    if not searches:
        return []
    count = max(_CANDIDATES, request.limit)
    asked = [] if request.method == "vectors" else list(terms(request.question))
    counts = [keywords.frequencies(search.tx, search.dataset, asked) for search in searches]
    total = max(sum(search.dataset.records for search in searches), 1)
    average = max(sum(search.dataset.length for search in searches) / total, 1)
    having = {term: sum(own.get(term, 0) for own in counts) for term in asked}
    rarity = {term: math.log(1 + (total - n + 0.5) / (n + 0.5)) for term, n in having.items()}

    when = periods(request.question, (request.now or searches[0].tx.time).date())
    pool, lexical, dated = [], [], []
    cosines: list[float] = []
    for search, own in zip(searches, counts, strict=True):
        index = search.tx.backend.vectors
        seqs = keywords.best(search, rarity, own, count)
        if vector is not None:
            seqs += index.nearest(search, vector, count)
        loaded = candidates.load(search, seqs)
        for seq, length, blob, at, text in loaded:
            said = periods(text, schema.instant(at).date()) if when else []
            dated.append(any(a.first <= b.last and b.first <= a.last for a in when for b in said))
            held = np.frombuffer(blob, schema.TERM)
            held = held[np.isin(held["id"], asked)]
            factors = keywords.saturation(held["count"], np.array(length / average))
            lexical.append(float(factors @ [rarity[term] for term in held["id"].tolist()]))
            pool.append((search, seq))
        numbers = np.array([row[0] for row in loaded], np.int64)
        cosines += [math.nan] * len(loaded) if vector is None else index.similarities(search, vector, numbers).tolist()
    if not pool:
        return []

    signals = {"keywords": _standardised(lexical), "meaning": _standardised(cosines), "date": np.array(dated)}
    parts = {name: weight * signals[name] for name, weight in _WEIGHTS[request.method].items()}
    scores = np.sum(list(parts.values()), axis=0)
    matches = []
    for place in np.argsort(-scores, kind="stable")[: request.limit]:
        search, seq = pool[place]
        record = rows.with_seqs(search.tx, search.dataset, search.selection, [seq])[0].record
        reasons = {name: float(part[place]) for name, part in parts.items()}
        held_fields = {name: getattr(record, name) for name in _RECORD_FIELDS}
        matches.append(Match(**held_fields, score=float(scores[place]), reasons=reasons))
    return matches


def _standardised(values: list[float]) -> Vector:
    """Z-scores, with zero where a value is missing."""
    scores = np.array(values, np.float32)
    known = scores[~np.isnan(scores)]
    return np.nan_to_num((scores - known.mean()) / (known.std() + 1e-6)) if len(known) else np.zeros_like(scores)
