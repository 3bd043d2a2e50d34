"""Merges a repeated fact into the stored record that already states it.

The column `by_source` keeps what each source gave to such a record, so that forgetting a source removes exactly
that. A write that names no source counts as one more source, with the empty name.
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
from reverie._write.authority import defers
from reverie._write.drafts import Draft, same_text

_UNNAMED = ""


class _Support(NamedTuple):
    """The trust and importance that one source gives to a record. A repeat can raise these fields."""

    origin: Origin
    verified: bool
    pinned: bool
    confidence: float
    #: Compared before `importance`, so that a given importance beats an inferred one.
    importance_is_given: bool
    importance: float

    @classmethod
    def of(cls, record: Record) -> "_Support":
        is_given = "importance" not in record.inferred
        return cls(record.origin, record.verified, record.pinned, record.confidence, is_given, record.importance)

    def raised_by(self, other: "_Support") -> "_Support":
        return _Support(
            max(self.origin, other.origin, key=AUTHORITY.__getitem__),
            self.verified or other.verified,
            self.pinned or other.pinned,
            max(self.confidence, other.confidence),
            *(max(self[-2:], other[-2:]) if other.importance_is_given else self[-2:]),
        )

    def capped_by(self, other: "_Support") -> "_Support":
        return _Support(
            min(self.origin, other.origin, key=AUTHORITY.__getitem__),
            self.verified and other.verified,
            self.pinned and other.pinned,
            min(self.confidence, other.confidence),
            *min(self[-2:], other[-2:]),
        )

    def columns(self, record: Record) -> dict[str, object]:
        """Return the column values that must change for `record` to have this trust and importance."""
        inferred = {*record.inferred} - {"importance"} | (set() if self.importance_is_given else {"importance"})
        wanted = {**self._asdict(), "inferred": sorted(inferred)}
        del wanted["importance_is_given"]
        return {name: value for name, value in wanted.items() if value != getattr(record, name)}


def merge(tx: Transaction, held: Stored, new: Record, *, backdate: bool = False) -> Saved:
    """Merge `new` into `held`, the stored record that it repeats. With `backdate`, `held` takes the date of `new`."""
    old, given = held.record, _Support.of(new)
    if defers(new, old):  # An agent's repeat may still pin or verify.
        given = _Support.of(old)._replace(origin=new.origin, verified=new.verified, pinned=new.pinned)
    changes = _Support.of(old).raised_by(given).columns(old)
    is_from_person = new.pinned and old.origin == "agent"  # Tools cannot pin, so this repeat is not from one.
    if defers(new, old) and not is_from_person:
        # An agent's dates would gain the record's authority, and could block a later update.
        new = replace(new, at=old.at, expires=old.expires, sources=[])
    elif (by_source := _with_repeat(held, new.source, given)) != held.by_source:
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
        links.update_record(tx, held, affirmed=affirmed, **changes)
    return Saved(old.id, "duplicate", [records.reload(tx, held).record if changes else old])


def last_affirmed(start: datetime, times: Iterable[datetime | None]) -> datetime | None:
    """Return the latest of `times` that is after `start`, or None if there is none."""
    return max((time for time in times if time and time > start), default=None)


def inherit_trust(new: Record, old: Record) -> Record:
    """Return `new` with the sources, trust and pin of `old` added, if the two have the same author and text."""
    if old.status != "current" or old.author != new.author or not same_text(old.text, new.text):
        return new
    names = list(dict.fromkeys([*new.sources, *old.sources]))
    origin = max(old.origin, new.origin, key=AUTHORITY.__getitem__)
    verified, pinned = old.verified or new.verified, old.pinned or new.pinned
    return replace(new, sources=names, origin=origin, verified=verified, pinned=pinned)


def inherit_sources(draft: Draft, holder: Stored) -> Draft:
    """Return `draft` with the sources and last-stated time of `holder`, the identical record that it replaces."""
    new = replace(draft.record, sources=list(dict.fromkeys([*draft.record.sources, *holder.record.sources])))
    affirmed = last_affirmed(new.at, [draft.affirmed, holder.record.at, holder.affirmed])
    return replace(draft, record=new, affirmed=affirmed)


def _supports(record: Record, by_source: str | None) -> dict[str, _Support]:
    """Map each source of `record` to the trust and importance that it gave. The default is the record's own values."""
    noted = {name: _Support(*given) for name, given in json.loads(by_source or "{}").items()}
    return dict.fromkeys(record.sources or [_UNNAMED], _Support.of(record)) | noted


def _by_source(stored: Stored) -> dict[str, _Support]:
    return _supports(stored.record, stored.by_source)


def export_by_source(stored: Stored) -> tuple[SourceSupport, ...]:
    supports = _by_source(stored) if stored.by_source else {}
    return tuple(SourceSupport.model_construct(source=name or None, **own._asdict()) for name, own in supports.items())


def load_by_source(record: Record, entries: Iterable[SourceSupport]) -> str | None:
    """Encode an imported record's trust per source, with credentials redacted and no value above the record's own."""
    supports: dict[str, _Support] = {}
    for entry in entries:
        name = entry.source or _UNNAMED
        name = name if name in record.sources else redact(name)[0]
        if name == _UNNAMED or name in record.sources:
            given = _Support(*(getattr(entry, field) for field in _Support._fields)).capped_by(_Support.of(record))
            _add_support(supports, name, given)
    return _encode(supports)


def merge_by_source(held: Stored, new: Record, by_source: str | None) -> str | None:
    """Merge what each source says of the stored record `held` and of its imported duplicate `new`, as JSON."""
    supports = _by_source(held)
    for name, own in _supports(new, by_source).items():
        _add_support(supports, name, own.capped_by(_Support.of(held.record)))
    return _encode(supports)


def _with_repeat(held: Stored, source: str | None, given: _Support) -> str | None:
    """Return the trust per source of `held`, as JSON, after `source` states it again with the trust `given`."""
    supports = _by_source(held)
    _add_support(supports, source or _UNNAMED, given)
    return None if held.record.derived else _encode(supports)  # A derived fact takes its support from its texts.


def _add_support(supports: dict[str, _Support], source: str, given: _Support) -> None:
    supports[source] = supports.get(source, given).raised_by(given)


def _encode(supports: dict[str, _Support]) -> str | None:
    return json_text(supports) if len(supports) > 1 else None


def withdraw_source(search: Search, seqs: set[int], source: str, *, dry_run: bool) -> set[int]:
    """Remove `source` from the records in `seqs` that also have another source, and return those records' seqs."""
    tx, dataset = search.tx, search.dataset
    kept = [one for one in records.with_seqs(tx, dataset, search.selection, seqs) if _by_source(one).keys() - {source}]
    if kept and not dry_run:
        erase.mark_erased(tx)
        for stored in kept:
            left = {name: given for name, given in _by_source(stored).items() if name != source}
            sources = [name for name in left if name != _UNNAMED]
            lowered = reduce(_Support.raised_by, left.values()).columns(stored.record)
            links.update_record(tx, stored, sources=sources, by_source=_encode(left), **lowered)
        _withdraw_from_derived(tx, dataset, {stored.seq for stored in kept}, source)
    return {stored.seq for stored in kept}


def _withdraw_from_derived(tx: Transaction, dataset: DatasetRow, changed: set[int], source: str) -> None:
    """Remove `source` from the facts derived from the `changed` texts, and lower their trust to that of the texts."""
    texts_of = links.derived_from(tx, dataset, changed)
    for stored in records.with_seqs(tx, dataset, UNRESTRICTED, texts_of):
        if (fact := stored.record).derived:
            texts = [text.record for text in records.with_seqs(tx, dataset, UNRESTRICTED, texts_of[stored.seq])]
            support = reduce(_Support.raised_by, map(_Support.of, texts))
            lowered = _Support.of(fact).capped_by(support)
            sources = [name for name in fact.sources if name != source]
            links.update_record(tx, stored, sources=sources, origin=lowered.origin, verified=lowered.verified)
