"""What saying a thing again changes in the record that already says it."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from reverie._store import links, records, repeat_days
from reverie._store.backend import Transaction
from reverie._store.records import Stored
from reverie._types.records import AUTHORITY, Record, Saved
from reverie._write import sources
from reverie._write.authority import defers, is_agents
from reverie._write.slots import same_text
from reverie._write.sources import Support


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
    elif (by_source := sources.with_repeat(held, new.source, given)) != held.by_source:
        changes["by_source"] = by_source
    start = new.at if backdate else old.at
    wanted: dict[str, object] = {"at": start, "sources": list(dict.fromkeys([*old.sources, *new.sources]))}
    if old.status == "current" and AUTHORITY[new.origin] >= AUTHORITY[old.origin]:
        wanted["expires"] = wanted["until"] = old.expires and new.expires and max(old.expires, new.expires)
    changes |= {name: value for name, value in wanted.items() if value != getattr(old, name)}
    affirmed = last_affirmed(start, [held.affirmed, old.at, new.at])
    for time in {held.affirmed, old.at, new.at}:
        if time and affirmed and start < time < affirmed:
            repeat_days.add(tx, held, time)
    if changes or affirmed != held.affirmed:
        links.change(tx, held, affirmed=affirmed, **changes)
    return Saved(old.id, "duplicate", [records.reload(tx, held).record if changes else old])
