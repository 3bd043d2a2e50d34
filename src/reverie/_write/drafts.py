"""Turns callers' notes into drafts (records that are ready to store), and defines when two records are duplicates.

A slot is a hash that only one current record can hold, under a unique index. A keyed record's slot hashes its key. A
fact's hashes its text and then its details, so copies of one text with different details are adjacent in the index.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from posixpath import commonpath
from uuid import uuid4

from reverie._protocol.base import Caller
from reverie._protocol.write import Note
from reverie._store import access, copies, records, transfer
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.insert import Indexed
from reverie._store.records import Stored
from reverie._text.classify import classify_text
from reverie._text.dates import relative_days
from reverie._text.sentences import is_past
from reverie._types.records import CONSOLIDATED, Record
from reverie._types.validation import MAX_SCOPE
from reverie._write.prepare import Fact, Prepared, Retention
from reverie.errors import InvalidInput

#: A slot starts with this many bytes that depend only on the scope, the private author, and the key or text.
TEXT_BYTES = 16
#: Categories, importance and scope are inferred from this many characters at the start of a text.
_CLASSIFIED_LENGTH = 2_000
_DEFAULT_CONFIDENCE, _DEFAULT_IMPORTANCE = 1.0, 0.5
#: Words that tie an event to the day on which it was reported.
_OCCASION = re.compile(
    r"\b(?:just|again|(?:the|this) weekend|(?:at|around) (?:\d\d?(?::\d\d| ?[ap]\.?m)|noon|midnight|lunch|dinner))\b",
    re.IGNORECASE,
)
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")


@dataclass(frozen=True, slots=True)
class Draft:
    """A record that is ready to be stored, with what the `Writer` needs to know about it."""

    record: Record
    indexed: Indexed
    private_to: str | None
    slot: bytes | None
    replaces: Sequence[Stored] = ()
    #: The caller gave `at`, so the record may belong earlier in a history.
    dated: bool = False
    #: When the record that this draft takes over from was last repeated.
    affirmed: datetime | None = None
    facts: Sequence["Draft"] = ()
    extracted_from: Record | None = None
    #: The draft comes from `update`, so it is stored as given, whatever its origin.
    corrects: bool = False

    @property
    def is_from_agent(self) -> bool:
        return (self.extracted_from or self.record).origin == "agent"

    @property
    def last_stated(self) -> datetime:
        return max(self.record.at, self.affirmed or self.record.at)

    @property
    def keeps_meaning(self) -> bool:
        """Whether this corrects only details of a record, such as its pin, so that there is nothing new to judge."""
        if not self.corrects or self.replaces[0].private_to != self.private_to:
            return False
        old, new = self.replaces[0].record, self.record
        return (old.text, old.written_scope, old.speaker, old.kind) == (
            new.text,
            new.written_scope,
            new.speaker,
            new.kind,
        )


class Drafter:
    """Turns notes into records that are ready to store in one dataset. `correcting` means they come from `update`."""

    def __init__(self, tx: Transaction, caller: Caller, dataset: DatasetRow, *, correcting: bool) -> None:
        self._tx, self._caller, self._dataset, self._correcting = tx, caller, dataset, correcting

    def draft(self, note: Note, prepared: Prepared) -> Draft:
        replaces = [self._load_replaced(id) for id in dict.fromkeys(note.replaces)]
        if len(readers := {version.private_to for version in replaces if version.private_to}) > 1:
            raise InvalidInput(
                "replaces names private records of several users; a new version can be private to only one"
            )
        inherited = next(iter(readers), None)
        private_to = inherited if note.private is None else (inherited or self._caller.user) if note.private else None
        record = self._make_record(note, replaces[0].record if replaces else None, private_to)
        if record.kind == "trace" and not replaces:
            record = self._restrict_trace(record)
            private_to = self._caller.user if record.private else None
        facts = [] if record.key or record.session else prepared.facts
        return Draft(
            record,
            prepared.indexed,
            private_to,
            slot_of(record, private_to),
            replaces,
            dated=note.at is not None,
            affirmed=replaces[0].affirmed if self._correcting else None,
            facts=derived_drafts(record, private_to, facts) if facts else (),
            corrects=self._correcting,
        )

    def _load_replaced(self, id: str) -> Stored:
        if (old := records.with_id(self._tx, self._dataset, records.UNRESTRICTED, id)) is None:
            raise access.no_record(id)
        if old.record.derived and not old.record.is_extracted:
            raise InvalidInput("this record is derived from others; correct those, and improve() makes it afresh")
        return old

    def _make_record(self, note: Note, old: Record | None, private_to: str | None) -> Record:
        dataset, now = self._dataset, self._tx.time
        at, expires = note.at or now, expiry(note, now)
        if expires is not None and expires <= at:
            raise InvalidInput(f"expires ({expires.isoformat()}) must be after its start, at ({at.isoformat()})")
        keeps_sources = self._correcting and old and old.source == note.source
        record = Record(
            id=str(uuid4()),
            text=note.text,
            kind=note.kind or "fact",
            status="current",
            dataset=None if dataset.is_session else dataset.name,
            session=dataset.name if dataset.is_session else None,
            owner=dataset.owner,
            author=self._caller.user,
            scope=old.scope if old and note.scope is None else self._caller.scope_for(note.scope),
            given_scope=old.given_scope if old and note.scope is None else None,
            key=note.key or (old.key if old else None),
            at=at,
            recorded_at=now,
            until=expires,
            expires=expires,
            source=note.source,
            sources=old.sources if old and keeps_sources else [note.source] if note.source else [],
            origin=note.origin or "user",
            verified=bool(note.verified),
            confidence=_DEFAULT_CONFIDENCE if note.confidence is None else note.confidence,
            importance=_DEFAULT_IMPORTANCE if note.importance is None else note.importance,
            categories=list(dict.fromkeys(note.categories or ())),
            metadata=note.metadata or {},
            private=private_to is not None,
            pinned=bool(note.pinned),
            speaker=note.speaker,
            thread=note.thread,
            title=note.title,
        )
        if record.key and record.given_scope:  # A key is looked up in the given scope, never an inferred one.
            record = replace(record, scope=record.given_scope, given_scope=None)
        infer_scope = note.scope is None and not (old or record.key or record.session)
        return self._infer_missing(record, note, infer_scope=infer_scope) if record.kind in CONSOLIDATED else record

    def _infer_missing(self, record: Record, note: Note, *, infer_scope: bool) -> Record:
        """Return `record` with inferred categories, importance and scope wherever `note` gave none."""
        guess = classify_text(record.text[:_CLASSIFIED_LENGTH], kind=record.kind, home=record.scope)
        given = {"categories": note.categories, "importance": note.importance}
        return replace(
            record,
            scope=guess.scope if infer_scope and len(guess.scope) <= MAX_SCOPE else record.scope,
            given_scope=record.scope if infer_scope else record.given_scope,
            categories=list(guess.categories) if note.categories is None else record.categories,
            importance=guess.importance if note.importance is None else record.importance,
            inferred=[name for name, value in given.items() if value is None],
        )

    def _restrict_trace(self, trace: Record) -> Record:
        """Return `trace` made visible only to those who can read every record that the traced call was given."""
        if not (ids := copies.quoted_by(trace)):
            return trace
        seqs = transfer.seqs_by_id(self._tx, self._dataset, ids).values()
        used = [stored.record for stored in records.with_seqs(self._tx, self._dataset, records.UNRESTRICTED, seqs)]
        # Another dataset has its own grants, which can change. A session has only its user.
        is_from_elsewhere = len(used) < len(ids) and not self._dataset.is_session
        # Access depends on `given_scope`, so widening only that hides the trace from callers with a narrower scope.
        common = commonpath([trace.written_scope, *(record.written_scope for record in used)])
        return replace(
            trace,
            private=trace.private or is_from_elsewhere or any(record.private for record in used),
            given_scope=trace.given_scope if common == trace.written_scope else common,
        )


def expiry(note: Note, written: datetime) -> datetime | None:
    """Return when `note` expires if it is written at the time `written`, or None if it never does."""
    start = max(note.at or written, written) if isinstance(note.expires, Retention) else written
    return start + note.expires if isinstance(note.expires, timedelta) else note.expires


def derived_drafts(source: Record, private_to: str | None, facts: Sequence[Fact]) -> list[Draft]:
    """Return drafts of the `facts` extracted from `source`, with the same date, trust and visibility as `source`.

    A fact outlives `source` if another text by the same speaker states it too, and must then lose what it inherited.
    So its other fields are those that can be updated in place, and its categories are marked as inferred.
    """
    inferred = sorted({*source.inferred, "categories"})
    template = replace(source, derived=True, pinned=False, metadata={}, thread=None, title=None)
    made = (replace(template, id=str(uuid4()), text=fact.text, inferred=inferred) for fact in facts)
    return [
        Draft(record, fact.indexed, private_to, slot_of(record, private_to))
        for record, fact in zip(made, facts, strict=True)
    ]


def slot_of(record: Record, private_to: str | None) -> bytes | None:
    """Return the hash that deduplicates `record`: of its key, or of a fact's text and details. Other kinds get None."""
    if record.key is None and record.kind not in CONSOLIDATED:
        return None
    what = [record.written_scope, private_to, record.key, None if record.key else _canonical(record.text)]
    slot = hashlib.blake2b(json.dumps(what).encode(), digest_size=TEXT_BYTES).digest()
    return slot if record.key else slot + hashlib.blake2b(_details(record).encode(), digest_size=8).digest()


def is_repeat(one: Record, other: Record) -> bool:
    return same_text(one.text, other.text) and same_details(one, other)


def same_text(one: str, other: str) -> bool:
    return _canonical(one) == _canonical(other)


def same_details(one: Record, other: Record) -> bool:
    """Return whether two records agree in author, kind, metadata and other details, so that merging loses nothing."""
    return _details(one) == _details(other)


def _canonical(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _details(record: Record) -> str:
    """Return, as JSON, the fields of `record` that would be lost if it were merged into another record."""
    categories = [] if "categories" in record.inferred else sorted(record.categories)
    carried = [record.author, record.speaker, record.kind, record.thread, record.title, categories, record.metadata]
    return json.dumps([*carried, _days(record)], sort_keys=True)


def _days(record: Record) -> list[int]:
    """Return the days that the text of `record` refers to. "It crashed at 3pm" refers to the day it was said."""
    text, said = record.text, record.at.date()
    if (days := relative_days(text, said)) or not _OCCASION.search(text) or _YEAR.search(text):
        return days
    return [said.toordinal()] if is_past(text) else []
