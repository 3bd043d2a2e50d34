"""What each source gave to a record that several have stated, so that forgetting one takes exactly that.

A write that names no source counts as one more source, under the empty name.
"""

import json
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from reverie._protocol.transfer import SourceSupport
from reverie._store import erase, links, records, relations
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.schema import to_json
from reverie._store.selection import Search
from reverie._text.redaction.redact import redact
from reverie._types.records import AUTHORITY, Origin, Record

_UNNAMED = ""


class Support(NamedTuple):
    """The fields of a record that a repeat can raise."""

    origin: Origin
    verified: bool
    pinned: bool
    confidence: float
    #: In this order, so that a given importance beats an inferred one.
    importance_is_given: bool
    importance: float

    @classmethod
    def of(cls, record: Record) -> "Support":
        is_given = "importance" not in record.inferred
        return cls(record.origin, record.verified, record.pinned, record.confidence, is_given, record.importance)

    def raised_by(self, other: "Support") -> "Support":
        return Support(
            max(self.origin, other.origin, key=AUTHORITY.__getitem__),
            self.verified or other.verified,
            self.pinned or other.pinned,
            max(self.confidence, other.confidence),
            *(max(self[-2:], other[-2:]) if other.importance_is_given else self[-2:]),
        )

    def capped_by(self, other: "Support") -> "Support":
        return Support(
            min(self.origin, other.origin, key=AUTHORITY.__getitem__),
            self.verified and other.verified,
            self.pinned and other.pinned,
            min(self.confidence, other.confidence),
            *min(self[-2:], other[-2:]),
        )

    def columns(self, record: Record) -> dict[str, object]:
        """Return the changes that give a record this support."""
        inferred = {*record.inferred} - {"importance"} | (set() if self.importance_is_given else {"importance"})
        wanted = {**self._asdict(), "inferred": sorted(inferred)}
        del wanted["importance_is_given"]
        return {name: value for name, value in wanted.items() if value != getattr(record, name)}


def _supports(record: Record, by_source: str | None) -> dict[str, Support]:
    """A source with no entry, as in an updated record, is taken to have given all that the record has."""
    noted = {name: Support(*given) for name, given in json.loads(by_source or "{}").items()}
    return dict.fromkeys(record.sources or [_UNNAMED], Support.of(record)) | noted


def _by_source(stored: Stored) -> dict[str, Support]:
    return _supports(stored.record, stored.by_source)


def exported(stored: Stored) -> tuple[SourceSupport, ...]:
    """Return a record's `by_source` as an export has it."""
    supports = _by_source(stored) if stored.by_source else {}
    return tuple(SourceSupport.model_construct(source=name or None, **own._asdict()) for name, own in supports.items())


def loaded(record: Record, entries: Iterable[SourceSupport]) -> str | None:
    """Return the `by_source` of a loaded record, whose write policy may have lowered it or redacted its sources."""
    supports: dict[str, Support] = {}
    for entry in entries:
        name = entry.source or _UNNAMED
        name = name if name in record.sources else redact(name)[0]
        if name == _UNNAMED or name in record.sources:
            given = Support(*(getattr(entry, field) for field in Support._fields)).capped_by(Support.of(record))
            supports[name] = supports.get(name, given).raised_by(given)
    return to_json(supports) if len(supports) > 1 else None


def with_loaded(held: Stored, new: Record, by_source: str | None) -> str | None:
    """Return a record's `by_source` once it has gained the sources of a loaded repeat, which raises nothing in it."""
    supports = _by_source(held)
    for name, own in _supports(new, by_source).items():
        given = own.capped_by(Support.of(held.record))
        supports[name] = supports.get(name, given).raised_by(given)
    return to_json(supports) if len(supports) > 1 else None


def with_repeat(held: Stored, source: str | None, given: Support) -> str | None:
    """Return a record's `by_source` once a source has repeated it. A derived fact takes its support from its texts."""
    supports, name = _by_source(held), source or _UNNAMED
    supports[name] = supports.get(name, given).raised_by(given)
    return to_json(supports) if len(supports) > 1 and not held.record.derived else None


def withdraw(search: Search, seqs: set[int], source: str, *, dry_run: bool) -> set[int]:
    """Take a source, and what only it gave, off those of its records that have another. Return those records."""
    tx, dataset = search.tx, search.dataset
    kept = [one for one in records.with_seqs(tx, dataset, search.selection, seqs) if _by_source(one).keys() - {source}]
    if kept and not dry_run:
        erase.mark(tx)
        for stored in kept:
            _withdraw_from(tx, stored, source)
        _withdraw_from_derived(tx, dataset, {stored.seq for stored in kept}, source)
    return {stored.seq for stored in kept}


def _withdraw_from(tx: Transaction, stored: Stored, source: str) -> None:
    left = {name: given for name, given in _by_source(stored).items() if name != source}
    links.change(
        tx,
        stored,
        sources=[name for name in left if name != _UNNAMED],
        by_source=to_json(left) if len(left) > 1 else None,
        **reduce(Support.raised_by, left.values()).columns(stored.record),
    )


def _withdraw_from_derived(tx: Transaction, dataset: DatasetRow, changed: set[int], source: str) -> None:
    """What was read from these texts keeps no more authority than its texts now have."""
    read_from = relations.derived_from(tx, dataset, changed)
    for stored in records.with_seqs(tx, dataset, UNRESTRICTED, read_from):
        if (fact := stored.record).derived:
            texts = [text.record for text in records.with_seqs(tx, dataset, UNRESTRICTED, read_from[stored.seq])]
            support = reduce(Support.raised_by, map(Support.of, texts))
            links.change(
                tx,
                stored,
                sources=[name for name in fact.sources if name != source],
                origin=min(fact.origin, support.origin, key=AUTHORITY.__getitem__),
                verified=fact.verified and support.verified,
            )
