"""Feedback on an agent's work, and when it becomes a lesson.

Each critique is one record, so it is forgotten like any other: a `lesson`, or a `trace` while it has not recurred.
"""

import hashlib
import json
import math
from collections.abc import Sequence

from reverie._models.embedder.protocol import Embedder
from reverie._protocol.base import Caller
from reverie._protocol.learning import Critique, Critiqued
from reverie._protocol.recall import Recall
from reverie._protocol.write import Note
from reverie._recall.recall import recall
from reverie._runtime import Runtime
from reverie._store import access, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.selection import Search, Selection
from reverie._text.record_copies import COPY_OF, is_replies_id
from reverie._text.redaction.redact import redact
from reverie._text.similarity import gist
from reverie._text.terms import terms
from reverie._types.records import Record
from reverie._types.validation import MAX_LABEL, conditions
from reverie._write import remember

#: The `where` filter for the records that critiques made.
CRITIQUES = {"critique": {"$in": ["reviewer", "evaluator"]}}
#: Earlier critiques that are compared with a new one.
_COMPARED = 12
#: On the embedder's scale, where a question and its answer are at 1. A lower one takes in much that is only
#: about the same thing, and taking two remarks for one costs no more than an early lesson.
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
        dataset = tx.find_dataset(*access.for_writing(tx, caller, request.dataset))
        if dataset:
            access.check(tx, caller, dataset, "read")
        embedder = runtime.embedding.embedder(tx)
    is_reviewer = request.by == "reviewer"
    earlier = _said_before(runtime, caller, request, embedder) if dataset and not is_reviewer else []
    lesson = _covering(earlier, request)
    is_lesson = is_reviewer or (lesson is None and any(not _same_attempt(one, request) for one in earlier))

    def require_no_newer(tx: Transaction, locked: DatasetRow) -> None:
        others = Selection.of(caller, request.scope, where=conditions(CRITIQUES))
        if not is_reviewer and records.page(tx, locked, others, dataset.last_seq if dataset else 0, 1):
            raise _Overtaken

    note = _note(caller, request, is_lesson, lesson)
    if dataset and note.key:
        with runtime.store.read() as tx:
            note = _as_resend(
                Search(tx, dataset, Selection.of(caller, note.scope, key=note.key, status="current")), note
            )
    [saved] = remember.write(runtime, caller, [note], alongside=require_no_newer)
    with runtime.store.read() as tx:
        kept = access.locate(tx, caller, saved.id).record
    return Critiqued(kept.id, kept if kept.kind == "lesson" else lesson)


def _note(caller: Caller, request: Critique, is_lesson: bool, covering: Record | None) -> Note:
    is_reviewer = request.by == "reviewer"
    about = {"critique": request.by, "goal": request.goal, "approach": request.approach, "run": request.run}
    # A key makes a resend a repeat, and keeps consolidation from merging the same words about another approach.
    digest = hashlib.blake2b(json.dumps([request.text, about]).encode(), digest_size=12).hexdigest()
    about["lesson"] = covering.id if covering else None
    copied = {COPY_OF: list(request.copy_of)} if request.copy_of else {}
    return Note.of(
        text=request.text,
        kind="lesson" if is_lesson else "trace",
        key=f"critique:{digest}" if is_reviewer or request.run else None,
        title=request.goal and request.goal.strip()[:MAX_LABEL],
        origin="user" if is_reviewer else "agent",
        verified=is_reviewer,
        private=None if all(map(is_replies_id, request.copy_of)) else True,
        metadata={name: value for name, value in about.items() if value is not None} | copied,
        scope=caller.scope_for(request.scope),
        dataset=request.dataset,
    )


def _as_resend(under_its_key: Search, note: Note) -> Note:
    """Give feedback that was sent before the kind and metadata that it got then, so that it is a repeat."""
    tx, dataset, selection = under_its_key.tx, under_its_key.dataset, under_its_key.selection
    for stored in records.with_seqs(tx, dataset, selection, under_its_key.everything().tolist()):
        if stored.record.scope == note.scope:
            return note.model_copy(update={"kind": stored.record.kind, "metadata": stored.record.metadata})
    return note


def _same_attempt(earlier: Record, request: Critique) -> bool:
    attempt = earlier.metadata.get("run"), earlier.metadata.get("approach")
    return request.run is not None and attempt in _as_stored(request.run, request.approach)


def _covering(earlier: Sequence[Record], request: Critique) -> Record | None:
    """The lesson that already says this. `earlier` has the closest first.

    "Too short" is close to "too long". So that one cannot keep the other from ever being learned, feedback that
    was put down to a lesson stands for itself once something comes that is closer to it than to that lesson.
    """
    for one in earlier:
        if one.kind == "lesson" and _covers(one, request):
            return one
        if "lesson" in one.metadata and not _same_attempt(one, request):
            return None
    return None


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
    alike = zip(found, _likeness(runtime, embedder, request.text, [match.text for match in found]), strict=True)
    ranked = sorted(alike, key=lambda pair: (pair[1], pair[0].kind == "lesson"), reverse=True)
    return [match for match, likeness in ranked if likeness > _REWORDED_CLOSENESS]


def _likeness(runtime: Runtime, embedder: Embedder, text: str, others: Sequence[str]) -> list[float]:
    """On the embedder's scale. It is infinite for the same words, and nothing with no word in common."""
    vectors = runtime.embedding.documents(embedder, [text, *others]) if others else None
    cosines = runtime.embedding.cosines(embedder) if vectors else None

    def likeness(number: int, other: str) -> float:
        if gist(other) == gist(text):
            return math.inf
        if not (vectors and cosines and terms(other) & terms(text)):
            return 0.0
        unrelated, related = cosines
        return round((float((vectors[number] @ vectors[0].T).max()) - unrelated) / (related - unrelated), 2)

    return [likeness(number, other) for number, other in enumerate(others, 1)]
