"""Passing loaded records through their dataset's write policy, as any other write."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from reverie._protocol import transfer as m
from reverie._protocol.keeping import Policy, WriteCheck
from reverie._protocol.write import Details, Note
from reverie._text.redaction.redact import redact
from reverie._types.records import Record
from reverie._types.reports import Loaded
from reverie._write.drafts import expiry
from reverie._write.policy import admit
from reverie.errors import Refused

Pair = tuple[Record, m.RecordLine]


def policy_of(line: m.DatasetLine) -> Policy:
    retention = {kind: timedelta(seconds=seconds) for kind, seconds in line.retention.items()}
    return Policy(line.require_verified, retention, line.redact)


def sources_of(line: m.RecordLine) -> list[str]:
    """Return the ids of the earlier records that a derived one was made from."""
    return [link.target for link in line.links if line.derived and (link.relation, link.source) == ("derives", line.id)]


def admitted(
    pairs: Sequence[Pair], stored: Mapping[str, Record], policy: Policy, check: WriteCheck | None, now: datetime
) -> tuple[list[Pair], Loaded]:
    """Return the records that may be stored, as the policy leaves them, and the counts of what it did.

    `stored` holds the sources that the dataset already has, by their ids in the file.
    """
    kept, present, report = list[Pair](), dict(stored), Loaded()
    for record, line in pairs:
        named = sources_of(line)
        sources = [present[id] for id in named if id in present]
        # A summary quotes each of its sources, and a fact needs only one that says it.
        if len(sources) < len(named) and not (sources and record.is_extracted):
            report += Loaded(ignored=1)
            continue
        try:
            rules = (Policy(redact=policy.redact), None) if record.derived else (policy, check)
            record, is_redacted = _admit(record, *rules, now)
        except Refused:
            report += Loaded(refused=1)
            continue
        if policy.retention and sources and record.is_extracted and record.until is None:
            ends = [source.expires for source in sources if source.expires]
            record = replace(record, expires=max(ends), until=max(ends)) if len(ends) == len(sources) else record
        report += Loaded(redacted=int(is_redacted))
        present[line.id] = record
        kept.append((record, line))
    return kept, report


def _admit(record: Record, policy: Policy, check: WriteCheck | None, now: datetime) -> tuple[Record, bool]:
    given = {name: getattr(record, name) for name in (*Details.model_fields, "text", "key", "dataset", "session")}
    given["categories"] = tuple(record.categories)
    note, kinds = admit(Note.model_construct(**given), policy, check)
    changes: dict[str, Any] = {name: new for name, old in given.items() if (new := getattr(note, name)) is not old}
    if "categories" in changes:
        changes["categories"] = list(changes["categories"])
    if "expires" in changes:
        changes["expires"] = expiry(note, now)
        changes["until"] = record.until or changes["expires"]
    if policy.redact and (sources := [*dict.fromkeys(redact(one)[0] for one in record.sources)]) != record.sources:
        changes["sources"] = sources
    return replace(record, **changes) if changes else record, bool(kinds) or "sources" in changes
