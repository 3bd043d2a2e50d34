"""Feedback on an agent's work, and when it becomes a lesson.

Each critique is one record, so it is forgotten like any other: a `lesson`, or a `trace` while it has not recurred.
"""

import hashlib
import json
from collections.abc import Sequence

from reverie.briefing import Critiqued
from reverie.models.embedder import Embedder
from reverie.recall.recalling import recall
from reverie.records import Record
from reverie.requests import Caller, Note, Recall
from reverie.requests.briefing import Critique
from reverie.runtime import Runtime
from reverie.store import access, datasets, rows
from reverie.store.backend import DatasetRow, Transaction
from reverie.store.selection import Selection
from reverie.text.redacting import redact
from reverie.text.repeats import gist
from reverie.text.terms import terms
from reverie.values import MAX_LABEL, conditions
from reverie.writing import remembering

#: The `where` filter for the records that critiques made.
CRITIQUES = {"critique": {"$in": ["reviewer", "evaluator"]}}
#: Earlier critiques that are compared with a new one.
_COMPARED = 12
#: On the embedder's scale, where a question and its answer are at 1. Most rewordings of short feedback are above it.
_REWORDED_CLOSENESS = 1.3


class _Overtaken(Exception):
    """Rolls back a critique that was judged before another one arrived."""


def critique(runtime: Runtime, caller: Caller, request: Critique) -> Critiqued:
    while True:
        try:
            return _critique(runtime, caller, request)
        except _Overtaken:
            continue


def _critique(runtime: Runtime, caller: Caller, request: Critique) -> Critiqued:
    with runtime.store.read() as tx:
        dataset = datasets.named(tx, *access.for_writing(tx, caller, request.dataset))
        if dataset:
            access.check(tx, caller, dataset, "read")
        embedder = runtime.embedding.embedder(tx)
    earlier = _said_before(runtime, caller, request, embedder) if dataset else []
    lesson = next((one for one in earlier if one.kind == "lesson" and _covers(one, request)), None)
    if request.by == "reviewer":
        is_lesson = True
    else:
        is_lesson = lesson is None and any(not _same_attempt(one, request) for one in earlier)

    def require_no_newer(tx: Transaction, locked: DatasetRow) -> None:
        others = Selection.of(caller, request.scope, where=conditions(CRITIQUES))
        if request.by == "evaluator" and rows.page(tx, locked, others, dataset.last_seq if dataset else 0, 1):
            raise _Overtaken

    [saved] = remembering.write(runtime, caller, [_note(caller, request, is_lesson)], alongside=require_no_newer)
    with runtime.store.read() as tx:
        kept = access.locate(tx, caller, saved.id).record
    return Critiqued(kept.id, kept if kept.kind == "lesson" else lesson)


def _note(caller: Caller, request: Critique, is_lesson: bool) -> Note:
    is_reviewer = request.by == "reviewer"
    about = {"critique": request.by, "goal": request.goal, "approach": request.approach, "run": request.run}
    # A key makes a resend a repeat, and keeps consolidation from merging the same words about another approach.
    digest = hashlib.blake2b(json.dumps([request.text, about]).encode(), digest_size=12).hexdigest()
    return Note.of(
        text=request.text,
        kind="lesson" if is_lesson else "trace",
        key=f"critique:{digest}" if is_reviewer or request.run else None,
        title=request.goal and request.goal.strip()[:MAX_LABEL],
        origin="user" if is_reviewer else "agent",
        verified=is_reviewer,
        metadata={name: value for name, value in about.items() if value is not None},
        scope=caller.scope_for(request.scope),
        dataset=request.dataset,
    )


def _same_attempt(earlier: Record, request: Critique) -> bool:
    attempt = earlier.metadata.get("run"), earlier.metadata.get("approach")
    return request.run is not None and attempt in _as_stored(request.run, request.approach)


def _covers(lesson: Record, request: Critique) -> bool:
    """Whether a lesson leaves nothing for this feedback to add: it has the goal, and any approach that was rejected."""
    about = lesson.metadata.get("goal"), request.approach and lesson.metadata.get("approach")
    return about in _as_stored(request.goal, request.approach)


def _as_stored(*texts: str | None) -> list[tuple[str | None, ...]]:
    return [texts, tuple(text and redact(text)[0] for text in texts)]


def _said_before(runtime: Runtime, caller: Caller, request: Critique, embedder: Embedder) -> list[Record]:
    question = Recall.of(
        question=request.text,
        datasets=request.dataset,
        scope=request.scope,
        where=CRITIQUES,
        limit=_COMPARED,
        depth="fast",
    )
    found = recall(runtime, caller, question)
    verdicts = _reworded(runtime, embedder, request.text, [match.text for match in found])
    return [match for match, is_alike in zip(found, verdicts, strict=True) if is_alike]


def _reworded(runtime: Runtime, embedder: Embedder, text: str, others: Sequence[str]) -> list[bool]:
    vectors = runtime.embedding.documents(embedder, [text, *others]) if others else None
    cosines = runtime.embedding.cosines(embedder) if vectors else None
    if not (vectors and cosines):
        return [gist(other) == gist(text) for other in others]
    least = cosines[0] + _REWORDED_CLOSENESS * (cosines[1] - cosines[0])
    return [
        gist(other) == gist(text) or bool((own @ vectors[0].T).max() > least and terms(other) & terms(text))
        for other, own in zip(others, vectors[1:], strict=True)
    ]
