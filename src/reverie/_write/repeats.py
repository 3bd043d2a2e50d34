"""What saying a thing again changes in the record that already says it.

What each source gave to a record that several have stated, so that forgetting one takes exactly that.

A write that names no source counts as one more source, under the empty name.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from functools import reduce
from typing import NamedTuple

from reverie._protocol.transfer import SourceSupport
from reverie._store import erase, links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Search
from reverie._text.redaction.redact import redact
from reverie._types.records import AUTHORITY, Origin, Record, Saved
from reverie._types.validation import json_text
from reverie._write.authority import defers, is_agents
from reverie._write.drafts import same_text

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
    return json_text(supports) if len(supports) > 1 else None


def with_loaded(held: Stored, new: Record, by_source: str | None) -> str | None:
    """Return a record's `by_source` once it has gained the sources of a loaded repeat, which raises nothing in it."""
    supports = _by_source(held)
    for name, own in _supports(new, by_source).items():
        given = own.capped_by(Support.of(held.record))
        supports[name] = supports.get(name, given).raised_by(given)
    return json_text(supports) if len(supports) > 1 else None


def with_repeat(held: Stored, source: str | None, given: Support) -> str | None:
    """Return a record's `by_source` once a source has repeated it. A derived fact takes its support from its texts."""
    supports, name = _by_source(held), source or _UNNAMED
    supports[name] = supports.get(name, given).raised_by(given)
    return json_text(supports) if len(supports) > 1 and not held.record.derived else None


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
    links.change_records(
        tx,
        stored,
        sources=[name for name in left if name != _UNNAMED],
        by_source=json_text(left) if len(left) > 1 else None,
        **reduce(Support.raised_by, left.values()).columns(stored.record),
    )


def _withdraw_from_derived(tx: Transaction, dataset: DatasetRow, changed: set[int], source: str) -> None:
    """What was read from these texts keeps no more authority than its texts now have."""
    read_from = links.derived_from(tx, dataset, changed)
    for stored in records.with_seqs(tx, dataset, UNRESTRICTED, read_from):
        if (fact := stored.record).derived:
            texts = [text.record for text in records.with_seqs(tx, dataset, UNRESTRICTED, read_from[stored.seq])]
            support = reduce(Support.raised_by, map(Support.of, texts))
            links.change_records(
                tx,
                stored,
                sources=[name for name in fact.sources if name != source],
                origin=min(fact.origin, support.origin, key=AUTHORITY.__getitem__),
                verified=fact.verified and support.verified,
            )


def last_affirmed(start: datetime, times: Iterable[datetime | None]) -> datetime | None:
    return max((time for time in times if time and time > start), default=None)


def restated(old: Record, new: Record) -> Record:
    """Return a key's next version. If its author only changed the details, it keeps the trust that the value had."""
    if old.status != "current" or old.author != new.author or not same_text(old.text, new.text):
        return new
    names = list(dict.fromkeys([*new.sources, *old.sources]))
    origin = max(old.origin, new.origin, key=AUTHORITY.__getitem__)
    return replace(
        new, sources=names, origin=origin, verified=old.verified or new.verified, pinned=old.pinned or new.pinned
    )


def repeat(tx: Transaction, held: Stored, new: Record, *, backdate: bool = False) -> Saved:
    """Fold a repeat into a record. With `backdate`, the record starts when the repeat does."""
    old, given = held.record, Support.of(new)
    if defers(new, old):  # It may still pin or verify.
        given = Support.of(old)._replace(origin=new.origin, verified=new.verified, pinned=new.pinned)
    changes = Support.of(old).raised_by(given).columns(old)
    is_equal = new.pinned and is_agents(old)  # Tools cannot pin, so this is not one of theirs.
    if defers(new, old) and not is_equal:  # Its dates would gain the record's authority, and could hold off an update.
        new = replace(new, at=old.at, expires=old.expires, sources=[])
    elif (by_source := with_repeat(held, new.source, given)) != held.by_source:
        changes["by_source"] = by_source
    start = new.at if backdate else old.at
    wanted: dict[str, object] = {"at": start, "sources": list(dict.fromkeys([*old.sources, *new.sources]))}
    if old.status == "current" and AUTHORITY[new.origin] >= AUTHORITY[old.origin]:
        wanted["expires"] = wanted["until"] = old.expires and new.expires and max(old.expires, new.expires)
    changes |= {name: value for name, value in wanted.items() if value != getattr(old, name)}
    affirmed = last_affirmed(start, [held.affirmed, old.at, new.at])
    for time in {held.affirmed, old.at, new.at}:
        if time and affirmed and start < time < affirmed:
            links.add_repeat_day(tx, held, time)
    if changes or affirmed != held.affirmed:
        links.change_records(tx, held, affirmed=affirmed, **changes)
    return Saved(old.id, "duplicate", [records.reload(tx, held).record if changes else old])
