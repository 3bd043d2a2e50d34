"""Writes one batch of a document's passages. Unchanged text keeps its record, even if it has moved in the file."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from reverie._documents.model import extension
from reverie._ingest import visibility
from reverie._protocol.base import Caller
from reverie._protocol.ingest import Filing, Passage, Put, PutCounts
from reverie._protocol.write import Note, Policy, WriteCheck
from reverie._runtime import Runtime
from reverie._store import access, ingest, links, records
from reverie._store.backend import Transaction, label_id
from reverie._store.insert import Appender, Indexed
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.schema import POSITIONS, UNJUDGED
from reverie._store.selection import Search, Selection
from reverie._text.excerpts import ELLIPSIS
from reverie._types.records import Record, Saved
from reverie._types.validation import json_text
from reverie._write import forget, remember, versions
from reverie._write.drafts import Drafter, expiry
from reverie._write.prepare import Prepared, admit, index, terms_of
from reverie._write.remember import Place, lock_place

#: The metadata keys that say where a passage is in its file.
PLACE_KEYS = frozenset({*POSITIONS, "headings", "sheet", "shape"})
#: A record is kept only if it matches the ingest in each of these options that the ingest gives.
_COMPARED = ("at", "origin", "verified", "pinned", "confidence", "importance")
#: Records with the same text can differ in their time or headings, so this many spare candidates are loaded.
_EXTRA_CANDIDATES = 8
_PROSE_EXTENSIONS = ("", "txt", "text", "md", "markdown", "rst", "html", "htm", "pdf", "docx")

#: A thread and a turn in it.
_Position = tuple[str, int]


def thread_of(filing: Filing, branch: str | None = None) -> str:
    return (filing.thread or filing.source) + (f"#{branch}" if branch else "")


def document_of(filing: Filing) -> int:
    return ingest.document_id(filing.source, thread_of(filing))


def _destination(tx: Transaction, caller: Caller, filing: Filing) -> Place:
    caller.scope_for(filing.scope)  # Raises if the caller may not write to that scope.
    if filing.session:
        return Place(caller.user, filing.session, True)
    return Place(*access.write_target(tx, caller, filing.dataset), False)


def search_document(tx: Transaction, caller: Caller, filing: Filing, *, lock: bool = False) -> Search | None:
    """Return a search of the records that this ingest may keep or replace, or None if their dataset does not exist.

    It never includes another user's private records, even for admin. A private ingest sees only the caller's records.
    """
    place = _destination(tx, caller, filing)
    found = tx.find_dataset(place.owner, place.name, is_session=place.is_session)
    dataset = tx.lock(found) if found and lock else found
    if dataset is None or dataset.is_expired(tx.now):
        return None
    is_private = filing.private or filing.own_copy
    sees_others = "read" in access.check_rights(tx, caller, dataset, "write") and not is_private
    copy = (filing.copy_in, caller.user if is_private else None) if filing.copy_in else None
    selection = Selection(caller.user, caller.scope, author=None if sees_others else caller.user, peers=copy)
    return Search(tx, dataset, selection)


def put(runtime: Runtime, caller: Caller, request: Put) -> PutCounts:
    """Apply the write policy, embed the texts that are new, and then write the batch in one transaction."""
    filing = request.filing
    with runtime.store.read() as tx:
        embedder, place = runtime.embedding.embedder(tx), _destination(tx, caller, filing)
        search = search_document(tx, caller, filing)
        policy = access.get_policy(tx, search.dataset if search else None)
    check = None if place.is_session else runtime.checks.get((place.owner, place.name))
    inherited = {name: value for name, value in request.inherited or () if getattr(filing, name) is None}
    notes, kinds = zip(*make_notes(filing.model_copy(update=inherited), request.passages, policy, check), strict=True)
    batch, redacted = _Batch(request, notes), frozenset[str]().union(*kinds)

    with runtime.store.read() as tx:
        search = search_document(tx, caller, filing)
        wanted = {batch.texts[at]: batch.notes[at] for at in batch.compare(search).wanted}
        embedded = {}  # For each text that the document has held before, a record whose vectors can be copied.
        if search and ingest.has_records(search, batch.document):
            embedded = ingest.embedded_texts(search, batch.document, wanted)
    new = {text: note for text, note in wanted.items() if text not in embedded}
    fresh = dict(zip(new, index(runtime, embedder, list(new.values())), strict=True)) if new else {}
    now = runtime.store.time()
    indexed = {text: fresh.get(text) or Indexed(terms_of(note, now), None) for text, note in wanted.items()}

    with runtime.store.write() as tx:
        if any(entry.vectors is not None for entry in fresh.values()):
            runtime.embedding.confirm(tx, embedder, claim=True)
        dataset = lock_place(tx, caller, place, notes)
        found = batch.compare(search_document(tx, caller, filing))  # Another process may have written meanwhile.
        drafter, appender = Drafter(tx, caller, dataset, correcting=False), Appender(tx, dataset)
        seqs, vector_sources, written = [], {}, []
        for at in found.wanted:
            note, text = batch.notes[at], batch.texts[at]
            entry = indexed[text] if text in indexed else Indexed(terms_of(note, now), None)
            draft = drafter.draft(note, Prepared(entry, []))
            record = replace(draft.record, feedback=found.votes[text]) if found.votes.get(text) else draft.record
            due = UNJUDGED if _is_short_note(request) else None
            seqs.append(appender.add(record, entry, slot=None, private_to=draft.private_to, turn=at[1], judge_due=due))
            written.append((note, draft, Saved(record.id, "added")))
            if text in embedded:
                vector_sources[seqs[-1]] = embedded[text]
        appender.copy_vectors(vector_sources)
        appender.close()
        locked, kept = Search(tx, dataset, UNRESTRICTED), list(found.kept.values())
        moved = batch.update_positions(locked, found.kept, seqs)
        changed = moved | visibility.update_kept(locked, caller, filing, kept)
        for old in found.stale:
            versions.end(tx, Selection.of(caller), old, batch.notes[_position(old)].at or tx.time)
        if runtime.llm:
            remember.queue_jobs(tx, dataset, written)
    checksum = sum(seqs) + sum(old.seq for old in kept)
    return PutCounts(len(written), len(kept), len(found.stale), checksum, redacted, len(changed))


def _is_short_note(request: Put) -> bool:
    """Return whether the document is one passage of prose. The judge compares those with other documents."""
    first, *others = request.passages
    is_prose = first.kind == "passage" and extension(request.filing.source) in _PROSE_EXTENSIONS
    return is_prose and first.turn == 1 and not others


def make_notes(
    filing: Filing, passages: Sequence[Passage], policy: Policy, check: WriteCheck | None
) -> list[tuple[Note, list[str]]]:
    """Return a `Note` for each passage, with the write policy applied, and the kinds of credential redacted from it."""
    template, notes = Note.model_construct(text="", **dict(filing)), []
    for passage in passages:
        fields = {
            "text": passage.text,
            "kind": passage.kind,
            "thread": thread_of(filing, passage.branch),
            "title": filing.title or passage.title,
            "speaker": passage.speaker,
            "origin": filing.origin or passage.origin,
            "at": passage.at or filing.at,
            "metadata": (filing.metadata or {}) | passage.place,
        }
        notes.append(admit(template.model_copy(update=fields), policy, check))
    # The source is how the document is found again, so it is not redacted again. `source_name` has done that.
    return [(note.model_copy(update={"source": filing.source}) if kinds else note, kinds) for note, kinds in notes]


def _matches(old: Record, note: Note, passage: Passage, filing: Filing) -> bool:
    """Return whether the stored record `old` already matches `passage`, in its text and in every option given."""
    has_expired = old.status == "expired" and isinstance(note.expires, timedelta)
    given = {name: getattr(note, name) for name in ("text", "kind", "title", "speaker")}
    given |= {name: value for name in _COMPARED if (value := getattr(filing, name)) is not None}
    given |= {name: getattr(note, name) for name in ("at", "origin") if getattr(passage, name)}
    if filing.categories is not None:
        given["categories"] = list(dict.fromkeys(filing.categories))
    new = note.metadata or {}
    keys = PLACE_KEYS if filing.metadata is None else {*old.metadata, *new}
    moved = _file_positions(passage).keys() & old.metadata.keys()
    return (
        (note.expires is None or (old.expires == expiry(note, old.recorded_at) and not has_expired))
        and all(getattr(old, name) == value for name, value in given.items())
        and all(old.metadata.get(key) == new.get(key) for key in keys - moved)
    )


def _file_positions(passage: Passage) -> dict[str, Any]:
    return {key: value for key, value in passage.place.items() if key in POSITIONS and isinstance(value, int)}


def text_id(entry: Record | Note) -> int:
    return ingest.text_id(entry.title, entry.speaker, entry.text)


@dataclass
class _Comparison:
    #: The existing record that matches each passage.
    kept: dict[_Position, Stored] = field(default_factory=dict)
    #: The passages that need a new record.
    wanted: list[_Position] = field(default_factory=list)
    #: The records at the batch's turns that match nothing, and that no later batch can reuse.
    stale: list[Stored] = field(default_factory=list)
    #: The feedback on each text, by `text_id`. A new record of the same text keeps it.
    votes: dict[int, int] = field(default_factory=dict)


class _Batch:
    """One batch of a document's passages, keyed by thread and turn, to be compared with the stored records."""

    def __init__(self, request: Put, notes: Sequence[Note]) -> None:
        self.request, self.document = request, document_of(request.filing)
        turns = [(note.thread or "", one.turn) for note, one in zip(notes, request.passages, strict=True)]
        self.notes = dict(zip(turns, notes, strict=True))
        self.passages = dict(zip(turns, request.passages, strict=True))
        self.texts = {at: text_id(note) for at, note in self.notes.items()}

    def compare(self, search: Search | None) -> _Comparison:
        """Decide which records to keep, add and supersede. A corrected or erased passage is not added again."""
        if search is None or not ingest.has_records(search, self.document):
            return _Comparison(wanted=list(self.notes))
        found, editions = _Comparison(), self._editions(search)
        here = _load(search, editions)
        for old in here:
            at = _position(old)
            if at in self.notes and at not in found.kept and self._fits(old, at):
                found.kept[at] = old
        elsewhere = self._match_moved(search, found) if self.request.reuse else []
        replaced = self._match_corrections(search, found)
        taken, edition = {old.seq for old in found.kept.values()}, self.request.edition
        found.stale = [
            old
            for old in here
            if old.seq not in taken and _position(old) in self.notes and edition in (None, editions[old.seq])
        ]
        found.votes = {text_id(old.record): old.record.feedback for old in (*elsewhere, *here)}
        writable = {_position(old) for old in found.stale} if self.request.was_stored else self.notes
        new = {at: self.notes[at] for at in self._unmatched(found) if at in writable and at not in replaced}
        forgotten = forget.forgotten_passages(search, self.document, new)
        found.wanted = [at for at in new if at not in forgotten]
        # What stands in a forgotten message's place is the rest of it, after an entry of a profile was cut out.
        for old in here:
            if _position(old) in forgotten and old.record.kind == "message" and ELLIPSIS in old.record.text:
                found.kept[_position(old)] = old
        found.stale = [old for old in found.stale if found.kept.get(_position(old)) is not old]
        return found

    def _unmatched(self, found: _Comparison) -> list[_Position]:
        return [at for at in self.notes if at not in found.kept]

    def _fits(self, old: Stored, at: _Position) -> bool:
        return _matches(old.record, self.notes[at], self.passages[at], self.request.filing)

    def _editions(self, search: Search) -> dict[int, int | None]:
        """Map the `seq` of each live record at this batch's positions to the version of the file that it came from."""
        turns, editions = defaultdict(list), dict[int, int | None]()
        for thread, turn in self.notes:
            turns[thread].append(turn)
        for thread, own in turns.items():
            editions |= ingest.at_turns(search, self.document, thread, min(own), max(own))
        return editions

    def _match_moved(self, search: Search, found: _Comparison) -> list[Stored]:
        """Add to `found.kept` the records whose text has moved within the file. Return all the records considered."""
        needed = Counter(self.texts[at] for at in self._unmatched(found))
        taken, seqs = {old.seq for old in found.kept.values()}, defaultdict[int, list[int]](list)
        for text, seq in ingest.outside_edition(search, self.document, self.request.edition, needed) if needed else ():
            if seq not in taken and len(seqs[text]) < needed[text] + _EXTRA_CANDIDATES:
                seqs[text].append(seq)
        tried = {old.seq: old for old in _load(search, [seq for own in seqs.values() for seq in own])}
        for at in self._unmatched(found):
            free = seqs[self.texts[at]]
            if old := next((tried[seq] for seq in free if self._fits(tried[seq], at)), None):
                free.remove(old.seq)
                found.kept[at] = old
        return list(tried.values())

    def _match_corrections(self, search: Search, found: _Comparison) -> set[_Position]:
        """Keep a user's correction in place of each passage that it corrected, so that the old text is not re-added.

        Return the positions of the passages whose correction is outside the document or hidden from the caller.
        """
        waiting, elsewhere = defaultdict[int, list[_Position]](list), set[_Position]()
        for at in self._unmatched(found):
            waiting[self.texts[at]].append(at)
        everything = Search(search.tx, search.dataset, UNRESTRICTED)
        for old in ingest.corrected(everything, self.document, waiting) if waiting else ():
            turns = waiting[text_id(old.record)]
            later = _load(everything, links.follow_versions(search.tx, search.dataset, [old.seq], "later"))
            latest = next((one for one in later if one.record.status != "superseded"), None)
            if not (turns and latest) or any(latest.seq == one.seq for one in found.kept.values()):
                continue
            at = _position(latest) if _position(latest) in turns else turns[0]
            if ingest.document_of(latest.record) == self.document and search.keep_selected([latest.seq]):
                found.kept[at] = latest
            elif self._was_in_this_copy(search, old):
                elsewhere.add(at)
            else:
                continue
            turns.remove(at)
        return elsewhere

    def _was_in_this_copy(self, search: Search, old: Stored) -> bool:
        """Return whether the record `old` belonged to the document copy being updated, even if since made private."""
        return bool(search.keep_selected([old.seq])) or any(
            (group.author, group.scope) == (old.private_to, old.record.scope)
            for group in ingest.live_groups(search, self.document)
        )

    def update_positions(self, search: Search, kept: dict[_Position, Stored], new: Iterable[int]) -> set[int]:
        """Tag `kept` and `new` records with the file's version, update their positions, and return the moved seqs."""
        marks = {"edition": self.request.edition, "stamp": None}
        moved, unmoved = {}, list(new)
        for (thread, turn), old in kept.items():
            record, positions = old.record, _file_positions(self.passages[thread, turn])
            if _position(old) == (thread, turn) and positions.items() <= record.metadata.items():
                unmoved.append(old.seq)
                continue
            # A title that is part of the source is the file's name, which a rename may have set.
            named = {"title": record.title} if record.title and record.title in self.request.filing.source else {}
            place = json_text(positions | named)
            moved[old.seq] = marks | {"thread": thread, "thread_id": label_id(thread), "turn": turn, "place": place}
        ingest.change_each(search, moved)
        if self.request.edition is not None:
            ingest.change_all(search, unmoved, **marks)
        return set(moved)


def _position(stored: Stored) -> _Position:
    return stored.record.thread or "", stored.turn or 0


def _load(search: Search, seqs: Collection[int]) -> list[Stored]:
    found = records.with_seqs(search.tx, search.dataset, search.selection, seqs) if seqs else []
    return sorted(found, key=lambda stored: stored.seq)
