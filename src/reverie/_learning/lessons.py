"""Critiques of an agent's work, and the rule by which they become lessons.

Each critique is one record, so it can be forgotten like any other. It is a `lesson`, or a `trace` until it recurs.
"""

import hashlib
import json
import math
from collections.abc import Sequence
from contextlib import suppress

from reverie._learning.suggest import latest
from reverie._models.embedder.protocol import Embedder
from reverie._protocol.base import Caller
from reverie._protocol.learning import Critique, Critiqued
from reverie._protocol.recall import Recall
from reverie._protocol.write import Note
from reverie._recall.recall import recall
from reverie._runtime import Runtime
from reverie._store import access, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.selection import Selection
from reverie._text.record_copies import COPY_OF, is_replies_id
from reverie._text.redaction.redact import redact
from reverie._text.similarity import wording_key
from reverie._text.terms import terms
from reverie._types.records import Record
from reverie._types.validation import MAX_LABEL, conditions
from reverie._write import remember

#: The `where` filter for the records that critiques made.
CRITIQUES = {"critique": {"$in": ["reviewer", "evaluator"]}}
#: How many earlier critiques are compared with a new one.
_MAX_COMPARED = 12
#: Two critiques above this similarity say the same thing. A question and its answer score 1. A lower threshold matches
#: much that only shares a topic, while a wrong match costs no more than a lesson that comes early.
_SAME_SIMILARITY = 1.3


class _ConcurrentCritique(Exception):
    """Raised to roll back and retry a critique, because another was stored after the comparison was made."""


def critique(runtime: Runtime, caller: Caller, request: Critique) -> Critiqued:
    """Store feedback on an agent's work. It becomes a lesson at once if from a reviewer, and otherwise if it recurs."""
    while True:
        with suppress(_ConcurrentCritique):
            return _critique(runtime, caller, request)


def _critique(runtime: Runtime, caller: Caller, request: Critique) -> Critiqued:
    with runtime.store.read() as tx:
        dataset = tx.find_dataset(*access.write_target(tx, caller, request.dataset))
        if dataset:
            access.check_rights(tx, caller, dataset, "read")
        embedder = runtime.embedding.embedder(tx)
    is_reviewer = request.by == "reviewer"
    earlier = _similar_critiques(runtime, caller, request, embedder) if dataset and not is_reviewer else []
    lesson = _covering_lesson(earlier, request)
    is_lesson = is_reviewer or (lesson is None and any(not _same_attempt(one, request) for one in earlier))

    def require_no_newer(tx: Transaction, locked: DatasetRow) -> None:
        others = Selection.of(caller, request.scope, where=conditions(CRITIQUES))
        if not is_reviewer and records.page(tx, locked, others, dataset.last_seq if dataset else 0, 1):
            raise _ConcurrentCritique

    note = _note(caller, request, is_lesson, lesson)
    if dataset and note.key:
        with runtime.store.read() as tx:
            same_key = latest(tx, dataset, Selection.of(caller, note.scope, key=note.key, status="current"))
        # Feedback that is sent again gets the kind and metadata that it got before, which makes it a duplicate.
        if first := next((one.record for one in same_key if one.record.scope == note.scope), None):
            note = note.model_copy(update={"kind": first.kind, "metadata": first.metadata})
    [saved] = remember.write(runtime, caller, [note], after_lock=require_no_newer)
    with runtime.store.read() as tx:
        kept = access.find_record(tx, caller, saved.id).record
    return Critiqued(kept.id, kept if kept.kind == "lesson" else lesson)


def _note(caller: Caller, request: Critique, is_lesson: bool, covering: Record | None) -> Note:
    is_reviewer = request.by == "reviewer"
    about = {"critique": request.by, "goal": request.goal, "approach": request.approach, "run": request.run}
    # A key makes a resend a duplicate, and keeps consolidation from merging the same words about another approach.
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


def _same_attempt(earlier: Record, request: Critique) -> bool:
    attempt = earlier.metadata.get("run"), earlier.metadata.get("approach")
    return request.run is not None and attempt in _as_stored(request.run, request.approach)


def _covering_lesson(earlier: Sequence[Record], request: Critique) -> Record | None:
    """Return the lesson in `earlier` that already covers the critique `request` (same goal and approach), or None.

    `earlier` is sorted by similarity. "Too short" is similar to "too long", so a lesson on one could keep the other
    from being learned. The search therefore stops at closer feedback that was already attributed to a lesson.
    """
    for one in earlier:
        about = one.metadata.get("goal"), request.approach and one.metadata.get("approach")
        if one.kind == "lesson" and about in _as_stored(request.goal, request.approach):
            return one
        if "lesson" in one.metadata and not _same_attempt(one, request):
            return None
    return None


def _as_stored(*texts: str | None) -> list[tuple[str | None, ...]]:
    """Return the two forms in which `texts` may have been stored: unchanged, and redacted."""
    return [texts, tuple(text and redact(text)[0] for text in texts)]


def _similar_critiques(runtime: Runtime, caller: Caller, request: Critique, embedder: Embedder) -> list[Record]:
    """Return the stored critiques that say the same as `request`, the most similar first."""
    question = Recall.of(
        question=request.text,
        datasets=request.dataset,
        scope=request.scope,
        where=CRITIQUES,
        limit=_MAX_COMPARED,
        depth="fast",
    )
    found = recall(runtime, caller, question)
    scored = zip(found, _similarities(runtime, embedder, request.text, [match.text for match in found]), strict=True)
    ranked = sorted(scored, key=lambda pair: (pair[1], pair[0].kind == "lesson"), reverse=True)
    return [match for match, score in ranked if score > _SAME_SIMILARITY]


def _similarities(runtime: Runtime, embedder: Embedder, text: str, others: Sequence[str]) -> list[float]:
    """Return how similar `text` is to each of `others`: infinity if worded the same, and 0 if no word is shared."""
    vectors = runtime.embedding.try_embed(embedder, [text, *others]) if others else None
    cosines = runtime.embedding.try_cosine_range(embedder) if vectors else None

    def similarity(number: int, other: str) -> float:
        if wording_key(other) == wording_key(text):
            return math.inf
        if not (vectors and cosines and terms(other) & terms(text)):
            return 0.0
        unrelated, related = cosines
        return round((float((vectors[number] @ vectors[0].T).max()) - unrelated) / (related - unrelated), 2)

    return [similarity(number, other) for number, other in enumerate(others, 1)]
