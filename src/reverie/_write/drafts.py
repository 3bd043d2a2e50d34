"""A record that is ready to be stored, and how a note becomes one.

When two writes are one record, and the slots that enforce it.

A slot is a hash that only one current record can hold, under a unique index. A keyed record's is its key. A fact's is
its text and then its details, so the copies of one text that differ in their details are neighbours in the index.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from uuid import uuid4

from reverie._protocol.base import Caller
from reverie._protocol.write import Note
from reverie._store import access, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.insert import Indexed
from reverie._store.records import Stored
from reverie._text.classify import encode
from reverie._text.dates import days_meant
from reverie._text.judge.statements import parse
from reverie._types.records import CONSOLIDATED, Kind, Record
from reverie._types.validation import MAX_SCOPE
from reverie._write import trace_privacy
from reverie._write.policy import Retention
from reverie._write.prepare import Fact, Prepared
from reverie.errors import InvalidInput

#: The bytes of a slot that come from the place and the key or text.
TEXT_BYTES = 16
_OCCASION = re.compile(
    r"\b(?:just|again|(?:the|this) weekend|(?:at|around) (?:\d\d?(?::\d\d| ?[ap]\.?m)|noon|midnight|lunch|dinner))\b",
    re.IGNORECASE,
)
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")


def _canonical(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def same_text(one: str, other: str) -> bool:
    return _canonical(one) == _canonical(other)


def _days(record: Record) -> list[int]:
    """Return the days that a record speaks of. "It crashed at 3pm" speaks of the day on which it is said."""
    text, said = record.text, record.at.date()
    if (days := days_meant(text, said)) or not _OCCASION.search(text) or _YEAR.search(text):
        return days
    statement = parse(text)
    return [said.toordinal()] if statement and statement.past else []


def _details(record: Record) -> str:
    """Return what a record carries that a merge with another would lose, starting with its author."""
    categories = [] if "categories" in record.inferred else sorted(record.categories)
    carried = [record.author, record.speaker, record.kind, record.thread, record.title, categories, record.metadata]
    return json.dumps([*carried, _days(record)], sort_keys=True)


def same_details(one: Record, other: Record) -> bool:
    """Return whether two records that say the same thing can be merged with nothing lost."""
    return _details(one) == _details(other)


def is_repeat(one: Record, other: Record) -> bool:
    """Return whether two records in one place are the same write, word for word."""
    return same_text(one.text, other.text) and same_details(one, other)


def slot_of(record: Record, private_to: str | None) -> bytes | None:
    """Return the slot of a keyed record or a fact. Other records have none."""
    if record.key is None and record.kind not in CONSOLIDATED:
        return None
    what = [record.home, private_to, record.key, None if record.key else _canonical(record.text)]
    slot = hashlib.blake2b(json.dumps(what).encode(), digest_size=TEXT_BYTES).digest()
    return slot if record.key else slot + hashlib.blake2b(_details(record).encode(), digest_size=8).digest()


#: Encoding reads no more of a text than this.
_ENCODED_LENGTH = 2_000
#: For a note that gives none, where none is inferred.
DEFAULT_CONFIDENCE, DEFAULT_IMPORTANCE = 1.0, 0.5


@dataclass(frozen=True, slots=True)
class Draft:
    record: Record
    indexed: Indexed
    private_to: str | None
    slot: bytes | None
    replaces: Sequence[Stored] = ()
    #: The caller gave `at`, so the record may belong earlier in a history.
    dated: bool = False
    #: When the record that this corrects was last said again.
    affirmed: datetime | None = None
    #: What was extracted from its text.
    facts: Sequence["Draft"] = field(default=())
    #: The text that it was extracted from.
    read_from: Record | None = None
    #: It comes from `update`, so it is stored as given, whatever its origin.
    corrects: bool = False


def expiry(note: Note, written: datetime) -> datetime | None:
    start = max(note.at or written, written) if isinstance(note.expires, Retention) else written
    return start + note.expires if isinstance(note.expires, timedelta) else note.expires


def derived_drafts(source: Record, private_to: str | None, facts: Sequence[Fact]) -> list[Draft]:
    """Facts read from a text. They are as old, as trusted and as widely seen as it is, and no more.

    A fact may outlive this text in another, so it copies only what can be rewritten then. Inferred categories can be.
    """
    if not facts:
        return []
    inferred = sorted({*source.inferred, "categories"})
    bare = replace(source, derived=True, pinned=False, metadata={}, thread=None, title=None, speaker=None)
    own = (replace(bare, id=str(uuid4()), text=fact.text, inferred=inferred) for fact in facts)
    return [
        Draft(record, fact.indexed, private_to, slot_of(record, private_to))
        for record, fact in zip(own, facts, strict=True)
    ]


class Drafter:
    """Turns notes into drafts for one locked dataset. When `correcting`, a note carries all of the old version."""

    def __init__(self, tx: Transaction, caller: Caller, dataset: DatasetRow, *, correcting: bool) -> None:
        self._tx, self._caller, self._dataset, self._correcting = tx, caller, dataset, correcting

    def draft(self, note: Note, prepared: Prepared) -> Draft:
        replaces = [self._replaced(id) for id in dict.fromkeys(note.replaces)]
        if len(readers := {version.private_to for version in replaces if version.private_to}) > 1:
            raise InvalidInput(
                "replaces names private records of several users; a new version can be private to only one"
            )
        inherited = next(iter(readers), None)
        private_to = inherited if note.private is None else (inherited or self._caller.user) if note.private else None
        record = self._record(note, replaces[0].record if replaces else None, private_to)
        if not replaces:
            record = trace_privacy.restricted(self._tx, self._dataset, record)
            private_to = self._caller.user if record.private else None
        return Draft(
            record,
            prepared.indexed,
            private_to,
            slot_of(record, private_to),
            replaces,
            dated=note.at is not None,
            affirmed=replaces[0].affirmed if self._correcting else None,
            facts=() if record.key or record.session else derived_drafts(record, private_to, prepared.facts),
            corrects=self._correcting,
        )

    def _replaced(self, id: str) -> Stored:
        if (old := records.with_id(self._tx, self._dataset, records.UNRESTRICTED, id)) is None:
            raise access.no_record(id)
        if old.record.derived and not old.record.is_extracted:
            raise InvalidInput("this record is derived from others; correct those, and improve() makes it afresh")
        return old

    def _record(self, note: Note, old: Record | None, private_to: str | None) -> Record:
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
            confidence=DEFAULT_CONFIDENCE if note.confidence is None else note.confidence,
            importance=DEFAULT_IMPORTANCE if note.importance is None else note.importance,
            categories=list(dict.fromkeys(note.categories or ())),
            metadata=note.metadata or {},
            private=private_to is not None,
            pinned=bool(note.pinned),
            speaker=note.speaker,
            thread=note.thread,
            title=note.title,
        )
        if record.key and record.given_scope:  # A key is looked up in the scope that its writer knows of.
            record = replace(record, scope=record.given_scope, given_scope=None)
        files = note.scope is None and not (old or record.key or record.session)
        return self._encoded(record, note, files=files) if record.kind in CONSOLIDATED else record

    def _encoded(self, record: Record, note: Note, *, files: bool) -> Record:
        """Fill in what the caller left out."""
        kind: Kind = record.kind
        guess = encode(record.text[:_ENCODED_LENGTH], kind=kind, home=record.scope)
        given = {"categories": note.categories, "importance": note.importance}
        return replace(
            record,
            scope=guess.scope if files and len(guess.scope) <= MAX_SCOPE else record.scope,
            given_scope=record.scope if files else record.given_scope,
            categories=list(guess.categories) if note.categories is None else record.categories,
            importance=guess.importance if note.importance is None else record.importance,
            inferred=[name for name, value in given.items() if value is None],
        )
