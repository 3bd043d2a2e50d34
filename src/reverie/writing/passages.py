"""Putting a batch of a document's passages at their turns. What is there stays, and no text is embedded twice."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from reverie.records import Record, Saved
from reverie.requests import Caller, Note
from reverie.requests.documents import Filing, Passage, Placed, Put
from reverie.requests.keeping import Policy, WriteCheck
from reverie.runtime import Runtime
from reverie.store import access, datasets, documents, policies
from reverie.store.appending import Appender, Indexed
from reverie.store.backend import Transaction
from reverie.store.rows import Stored
from reverie.store.selection import Search, Selection
from reverie.writing import queueing, superseding
from reverie.writing.drafts import DEFAULT_CONFIDENCE, DEFAULT_IMPORTANCE, Drafter, expiry
from reverie.writing.indexing import Prepared, index, terms_of
from reverie.writing.policy import admit
from reverie.writing.remembering import Place, lock_place

#: Fields that a stored passage has just as its note gave them.
_PLAIN = ("text", "kind", "title", "speaker")


def thread_of(filing: Filing, branch: str | None = None) -> str:
    return (filing.thread or filing.source) + (f"#{branch}" if branch else "")


def document_of(filing: Filing) -> int:
    return documents.document_id(filing.source, thread_of(filing))


def _place(tx: Transaction, caller: Caller, filing: Filing) -> Place:
    caller.scope_for(filing.scope)
    if filing.session:
        return Place(caller.user, filing.session, True)
    return Place(*access.for_writing(tx, caller, filing.dataset), False)


def looking(tx: Transaction, caller: Caller, filing: Filing, *, lock: bool = False) -> Search | None:
    """The records that this ingest may keep or replace, or None if their dataset has yet to be started.

    Those are never another user's private ones, even for admin. Nor does a private copy end what someone else shared.
    """
    place = _place(tx, caller, filing)
    found = datasets.named(tx, place.owner, place.name, is_session=place.is_session)
    dataset = datasets.lock(tx, found) if found and lock else found
    if dataset is None or dataset.lapsed(tx.now):
        return None
    shares = "read" in access.check(tx, caller, dataset, "write") and not filing.private
    return Search(tx, dataset, Selection(caller.user, caller.scope, author=None if shares else caller.user))


def admitted(
    filing: Filing, passages: Sequence[Passage], policy: Policy, check: WriteCheck | None
) -> list[tuple[Note, list[str]]]:
    shared = Note.model_construct(text="", **dict(filing))
    own = (
        {
            "text": passage.text,
            "kind": passage.kind,
            "thread": thread_of(filing, passage.branch),
            "title": filing.title or passage.title,
            "speaker": passage.speaker,
            "origin": filing.origin or passage.origin,
            "at": passage.at or filing.at,
            "metadata": (filing.metadata or {}) | passage.place,
        }
        for passage in passages
    )
    notes = [admit(shared.model_copy(update=fields), policy, check) for fields in own]
    # The source is how the document is found again, so it is kept as it came. `ingesting.naming` has redacted it.
    return [(note.model_copy(update={"source": filing.source}) if kinds else note, kinds) for note, kinds in notes]


def _says(old: Record, note: Note, scope: str) -> bool:
    """Whether a record is what the note would have become, had it been written when the record was."""
    at = note.at or old.recorded_at
    return (
        old.expires == expiry(note, old.recorded_at)
        and (old.status == "current" or not isinstance(note.expires, timedelta))
        and all(getattr(old, name) == getattr(note, name) for name in _PLAIN)
        and (old.at, old.scope, old.origin, old.metadata) == (at, scope, note.origin or "user", note.metadata)
        and (old.private, old.verified, old.pinned) == (bool(note.private), bool(note.verified), bool(note.pinned))
        and old.categories == list(dict.fromkeys(note.categories or ()))
        and old.confidence == (DEFAULT_CONFIDENCE if note.confidence is None else note.confidence)
        and old.importance == (DEFAULT_IMPORTANCE if note.importance is None else note.importance)
    )


class _Batch:
    def __init__(self, caller: Caller, request: Put, notes: Sequence[Note]) -> None:
        self.document, self.scope = document_of(request.filing), caller.scope_for(request.filing.scope)
        self.notes = {(note.thread or "", one.turn): note for note, one in zip(notes, request.passages, strict=True)}
        self.texts = {at: documents.text_id(note.title, note.speaker, note.text) for at, note in self.notes.items()}

    def compare(self, search: Search | None) -> tuple[dict[tuple[str, int], Stored], list[Stored]]:
        """The records that are right as they are, by thread and turn, and the others at these turns."""
        turns = defaultdict(list)
        for thread, turn in self.notes:
            turns[thread].append(turn)
        kept, stale = {}, []
        for thread, own in turns.items():
            for old in documents.at_turns(search, self.document, thread, min(own), max(own)) if search else ():
                at = thread, old.turn or 0
                if at in self.notes and at not in kept and _says(old.record, self.notes[at], self.scope):
                    kept[at] = old
                elif at in self.notes:
                    stale.append(old)
        return kept, stale


def put(runtime: Runtime, caller: Caller, request: Put) -> Placed:
    filing = request.filing
    with runtime.store.read() as tx:
        embedder, place = runtime.embedding.embedder(tx), _place(tx, caller, filing)
        search = looking(tx, caller, filing)
        policy = policies.get(tx, search.dataset if search else None)
    check = None if place.is_session else runtime.checks.get((place.owner, place.name))
    notes, kinds = zip(*admitted(filing, request.passages, policy, check), strict=True)
    batch, redacted = _Batch(caller, request, notes), frozenset[str]().union(*kinds)

    with runtime.store.read() as tx:
        search = looking(tx, caller, filing)
        kept, stale = batch.compare(search)
        if len(kept) == len(batch.notes) and not stale:
            return Placed(kept=len(kept), checksum=sum(old.seq for old in kept.values()), redacted=redacted)
        wanted = {text: batch.notes[at] for at, text in batch.texts.items() if at not in kept}
        known = documents.embedded(search, batch.document, wanted) if search else {}
    new = {text: note for text, note in wanted.items() if text not in known}
    fresh = dict(zip(new, index(runtime, embedder, list(new.values())), strict=True)) if new else {}
    now = runtime.store.time()
    indexed = {text: fresh.get(text) or Indexed(terms_of(note, now), None) for text, note in wanted.items()}

    with runtime.store.write() as tx:
        if any(own.vectors is not None for own in fresh.values()):
            runtime.embedding.confirm(tx, embedder, claim=True)
        dataset = lock_place(tx, caller, place)
        search = looking(tx, caller, filing)
        kept, stale = batch.compare(search)  # Another process may have been here meanwhile.
        drafter, appender = Drafter(tx, caller, dataset, correcting=False), Appender(tx, dataset)
        votes = {documents.text_id(old.record.title, old.record.speaker, old.record.text): old for old in stale}
        seqs, lenders, written = [old.seq for old in kept.values()], {}, []
        for at, note in batch.notes.items():
            if at in kept:
                continue
            text = batch.texts[at]
            own = indexed[text] if text in indexed else Indexed(terms_of(note, now), None)
            draft = drafter.draft(note, Prepared(own, []))
            record = replace(draft.record, feedback=votes[text].record.feedback) if text in votes else draft.record
            seqs.append(appender.add(record, own, slot=None, private_to=draft.private_to, turn=at[1]))
            written.append((note, draft, Saved(record.id, "added")))
            if text in known:
                lenders[seqs[-1]] = known[text]
        appender.borrow_vectors(lenders)
        appender.close()
        for old in stale:
            successor = batch.notes[old.record.thread or "", old.turn or 0]
            superseding.end(tx, Selection.of(caller), old, successor.at or tx.time)
        if runtime.llm:
            queueing.queue(tx, dataset, written)
    return Placed(len(written), len(kept), len(stale), sum(seqs), redacted)
