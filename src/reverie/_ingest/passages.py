"""Putting a batch of a document's passages at their turns. Unchanged text keeps its record, wherever it now is."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from reverie._ingest import relocate
from reverie._protocol.base import Caller
from reverie._protocol.ingest import Filing, Passage, Placed, Put
from reverie._protocol.write import Note, Policy, WriteCheck
from reverie._runtime import Runtime
from reverie._store import access, ingest, links, records
from reverie._store.backend import Transaction, label_id
from reverie._store.insert import Appender, Indexed
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.schema import POSITIONS
from reverie._store.selection import Search, Selection
from reverie._types.records import Record, Saved
from reverie._types.validation import json_text
from reverie._write import forget, remember, versions
from reverie._write.drafts import Drafter, expiry
from reverie._write.policy import admit
from reverie._write.prepare import Prepared, index, terms_of
from reverie._write.remember import Place, lock_place

#: The keys of a passage's metadata that its file decides.
PLACE_KEYS = frozenset({*POSITIONS, "headings", "sheet", "shape"})
#: Fields that a kept record must agree in, if the ingest gives them.
_COMPARED = ("at", "origin", "verified", "pinned", "confidence", "importance")
#: Copies of one text can differ in their time or headings, so this many more are tried than are needed.
_SPARE_COPIES = 8

#: A thread and a turn in it.
Turn = tuple[str, int]


def thread_of(filing: Filing, branch: str | None = None) -> str:
    return (filing.thread or filing.source) + (f"#{branch}" if branch else "")


def document_of(filing: Filing) -> int:
    return ingest.document_id(filing.source, thread_of(filing))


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
    found = tx.find_dataset(place.owner, place.name, is_session=place.is_session)
    dataset = tx.lock(found) if found and lock else found
    if dataset is None or dataset.lapsed(tx.now):
        return None
    is_private = filing.private or filing.own_copy
    shares = "read" in access.check(tx, caller, dataset, "write") and not is_private
    copy = (filing.copy_in, caller.user if is_private else None) if filing.copy_in else None
    return Search(tx, dataset, Selection(caller.user, caller.scope, author=None if shares else caller.user, peers=copy))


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


def _says(old: Record, note: Note, passage: Passage, filing: Filing) -> bool:
    """Return whether a record can stand for a passage. An option that the ingest leaves out stays as it was."""
    has_run_out = old.status == "expired" and isinstance(note.expires, timedelta)
    given = {name: getattr(note, name) for name in ("text", "kind", "title", "speaker")}
    given |= {name: value for name in _COMPARED if (value := getattr(filing, name)) is not None}
    given |= {name: getattr(note, name) for name in ("at", "origin") if getattr(passage, name)}
    if filing.categories is not None:
        given["categories"] = list(dict.fromkeys(filing.categories))
    new = note.metadata or {}
    keys = PLACE_KEYS if filing.metadata is None else {*old.metadata, *new}
    moved = _positions(passage).keys() & old.metadata.keys()
    return (
        (note.expires is None or (old.expires == expiry(note, old.recorded_at) and not has_run_out))
        and all(getattr(old, name) == value for name, value in given.items())
        and all(old.metadata.get(key) == new.get(key) for key in keys - moved)
    )


def _positions(passage: Passage) -> dict[str, Any]:
    return {key: value for key, value in passage.place.items() if key in POSITIONS and isinstance(value, int)}


def text_of(entry: Record | Note) -> int:
    return ingest.text_id(entry.title, entry.speaker, entry.text)


@dataclass
class _Comparison:
    #: The record that stands for each passage.
    kept: dict[Turn, Stored] = field(default_factory=dict)
    #: The passages that need a record.
    wanted: list[Turn] = field(default_factory=list)
    #: Records at these turns that no later batch can use.
    stale: list[Stored] = field(default_factory=list)
    #: The votes on each text, which a record that is written again keeps.
    votes: dict[int, int] = field(default_factory=dict)


class _Batch:
    def __init__(self, request: Put, notes: Sequence[Note]) -> None:
        self.request, self.document = request, document_of(request.filing)
        turns = [(note.thread or "", one.turn) for note, one in zip(notes, request.passages, strict=True)]
        self.notes = dict(zip(turns, notes, strict=True))
        self.passages = dict(zip(turns, request.passages, strict=True))
        self.texts = {at: text_of(note) for at, note in self.notes.items()}

    def compare(self, search: Search | None) -> _Comparison:
        if search is None or not ingest.has_records(search, self.document):
            return _Comparison(wanted=list(self.notes))
        found, editions = _Comparison(), self._editions(search)
        here = _load(search, editions)
        for old in here:
            at = _turn(old)
            if at in self.notes and at not in found.kept and self._fits(old, at):
                found.kept[at] = old
        elsewhere = self._take_moved(search, found) if self.request.reuse else []
        replaced = self._take_corrections(search, found)
        taken, edition = {old.seq for old in found.kept.values()}, self.request.edition
        found.stale = [
            old
            for old in here
            if old.seq not in taken and _turn(old) in self.notes and edition in (None, editions[old.seq])
        ]
        found.votes = {text_of(old.record): old.record.feedback for old in (*elsewhere, *here)}
        held = {_turn(old) for old in found.stale} if self.request.was_stored else self.notes
        new = {at: self.notes[at] for at in self._open(found) if at in held and at not in replaced}
        forgotten = forget.among(search, self.document, new)
        found.wanted = [at for at in new if at not in forgotten]
        return found

    def _open(self, found: _Comparison) -> list[Turn]:
        return [at for at in self.notes if at not in found.kept]

    def _fits(self, old: Stored, at: Turn) -> bool:
        return _says(old.record, self.notes[at], self.passages[at], self.request.filing)

    def _editions(self, search: Search) -> dict[int, int | None]:
        turns, editions = defaultdict(list), dict[int, int | None]()
        for thread, turn in self.notes:
            turns[thread].append(turn)
        for thread, own in turns.items():
            editions |= ingest.at_turns(search, self.document, thread, min(own), max(own))
        return editions

    def _take_moved(self, search: Search, found: _Comparison) -> list[Stored]:
        """Give passages the records that have their text at other turns, and return all that were tried."""
        needed = Counter(self.texts[at] for at in self._open(found))
        taken, seqs = {old.seq for old in found.kept.values()}, defaultdict[int, list[int]](list)
        for text, seq in ingest.unplaced(search, self.document, self.request.edition, needed) if needed else ():
            if seq not in taken and len(seqs[text]) < needed[text] + _SPARE_COPIES:
                seqs[text].append(seq)
        tried = {old.seq: old for old in _load(search, [seq for own in seqs.values() for seq in own])}
        for at in self._open(found):
            free = seqs[self.texts[at]]
            if old := next((tried[seq] for seq in free if self._fits(tried[seq], at)), None):
                free.remove(old.seq)
                found.kept[at] = old
        return list(tried.values())

    def _take_corrections(self, search: Search, found: _Comparison) -> set[Turn]:
        """Let a correction stand for the text that it replaced. Return the passages whose correction is elsewhere."""
        waiting, elsewhere = defaultdict[int, list[Turn]](list), set[Turn]()
        for at in self._open(found):
            waiting[self.texts[at]].append(at)
        everything = Search(search.tx, search.dataset, UNRESTRICTED)
        for old in ingest.corrected(everything, self.document, waiting) if waiting else ():
            turns = waiting[text_of(old.record)]
            later = _load(everything, links.follow(search.tx, search.dataset, [old.seq], "later"))
            head = next((one for one in later if one.record.status != "superseded"), None)
            if not (turns and head) or any(head.seq == one.seq for one in found.kept.values()):
                continue
            at = _turn(head) if _turn(head) in turns else turns[0]
            if ingest.document_of(head.record) == self.document and search.among([head.seq]):
                found.kept[at] = head
            elif self._was_in_this_copy(search, old):
                elsewhere.add(at)
            else:
                continue
            turns.remove(at)
        return elsewhere

    def _was_in_this_copy(self, search: Search, old: Stored) -> bool:
        """A passage that its author has made private is out of sight, but must not be shared again."""
        return bool(search.among([old.seq])) or any(
            (group.author, group.scope) == (old.private_to, old.record.scope)
            for group in ingest.groups(search, self.document)
        )

    def relocate(self, search: Search, kept: dict[Turn, Stored], new: Iterable[int]) -> set[int]:
        """Mark kept and new records with the edition, and return those that had to move to their turns or places."""
        marks = {"edition": self.request.edition, "stamp": None}
        moved, still = {}, list(new)
        for (thread, turn), old in kept.items():
            record, positions = old.record, _positions(self.passages[thread, turn])
            if _turn(old) == (thread, turn) and positions.items() <= record.metadata.items():
                still.append(old.seq)
                continue
            # A title that is part of the source is the file's name, which a rename may have set.
            named = {"title": record.title} if record.title and record.title in self.request.filing.source else {}
            place = json_text(positions | named)
            moved[old.seq] = marks | {"thread": thread, "thread_id": label_id(thread), "turn": turn, "place": place}
        ingest.change_each(search, moved)
        if self.request.edition is not None:
            ingest.change_all(search, still, **marks)
        return set(moved)


def _turn(stored: Stored) -> Turn:
    return stored.record.thread or "", stored.turn or 0


def _load(search: Search, seqs: Iterable[int]) -> list[Stored]:
    wanted = list(seqs)
    found = records.with_seqs(search.tx, search.dataset, search.selection, wanted) if wanted else []
    return sorted(found, key=lambda stored: stored.seq)


def _completed(request: Put) -> Filing:
    """Return the filing, with what the document had for each option that it leaves out."""
    filing = request.filing
    return filing.model_copy(
        update={name: had for name, had in request.inherited or () if getattr(filing, name) is None}
    )


def put(runtime: Runtime, caller: Caller, request: Put) -> Placed:
    filing = request.filing
    with runtime.store.read() as tx:
        embedder, place = runtime.embedding.embedder(tx), _place(tx, caller, filing)
        search = looking(tx, caller, filing)
        policy = access.get_policy(tx, search.dataset if search else None)
    check = None if place.is_session else runtime.checks.get((place.owner, place.name))
    notes, kinds = zip(*admitted(_completed(request), request.passages, policy, check), strict=True)
    batch, redacted = _Batch(request, notes), frozenset[str]().union(*kinds)

    with runtime.store.read() as tx:
        search = looking(tx, caller, filing)
        wanted = {batch.texts[at]: batch.notes[at] for at in batch.compare(search).wanted}
        known = (
            ingest.embedded(search, batch.document, wanted)
            if search and ingest.has_records(search, batch.document)
            else {}
        )
    new = {text: note for text, note in wanted.items() if text not in known}
    fresh = dict(zip(new, index(runtime, embedder, list(new.values())), strict=True)) if new else {}
    now = runtime.store.time()
    indexed = {text: fresh.get(text) or Indexed(terms_of(note, now), None) for text, note in wanted.items()}

    with runtime.store.write() as tx:
        if any(own.vectors is not None for own in fresh.values()):
            runtime.embedding.confirm(tx, embedder, claim=True)
        dataset = lock_place(tx, caller, place, notes)
        found = batch.compare(looking(tx, caller, filing))  # Another process may have been here meanwhile.
        drafter, appender = Drafter(tx, caller, dataset, correcting=False), Appender(tx, dataset)
        seqs, lenders, written = [], {}, []
        for at in found.wanted:
            note, text = batch.notes[at], batch.texts[at]
            own = indexed[text] if text in indexed else Indexed(terms_of(note, now), None)
            draft = drafter.draft(note, Prepared(own, []))
            record = replace(draft.record, feedback=found.votes[text]) if found.votes.get(text) else draft.record
            seqs.append(appender.add(record, own, slot=None, private_to=draft.private_to, turn=at[1]))
            written.append((note, draft, Saved(record.id, "added")))
            if text in known:
                lenders[seqs[-1]] = known[text]
        appender.borrow_vectors(lenders)
        appender.close()
        locked, kept = Search(tx, dataset, UNRESTRICTED), list(found.kept.values())
        changed = batch.relocate(locked, found.kept, seqs) | relocate.apply(locked, caller, filing, kept)
        for old in found.stale:
            versions.end(tx, Selection.of(caller), old, batch.notes[_turn(old)].at or tx.time)
        if runtime.llm:
            remember.queue(tx, dataset, written)
    checksum = sum(seqs) + sum(old.seq for old in kept)
    return Placed(len(written), len(kept), len(found.stale), checksum, redacted, len(changed))
