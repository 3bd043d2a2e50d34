"""What saying a thing again changes in the record that already says it."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from reverie.records import AUTHORITY, Record, Saved
from reverie.store import repeat_days, rows, versions
from reverie.store.backend import Transaction
from reverie.store.rows import Stored
from reverie.writing.deferring import defers, is_agents
from reverie.writing.slots import same_text


def last_affirmed(start: datetime, times: Iterable[datetime | None]) -> datetime | None:
    return max((time for time in times if time and time > start), default=None)


def _importance(old: Record, new: Record) -> dict[str, object]:
    """Return the changes that keep a given importance: it beats an inferred one, and a lower one."""
    if "importance" in new.inferred or ("importance" not in old.inferred and new.importance <= old.importance):
        return {}
    return {"importance": new.importance, "inferred": [name for name in old.inferred if name != "importance"]}


def restated(old: Record, new: Record) -> Record:
    """Return a key's next version. If its author only changed the details, it keeps the trust that the value had."""
    if old.status != "current" or old.author != new.author or not same_text(old.text, new.text):
        return new
    sources = list(dict.fromkeys([*new.sources, *old.sources]))
    origin = max(old.origin, new.origin, key=AUTHORITY.__getitem__)
    return replace(
        new, sources=sources, origin=origin, verified=old.verified or new.verified, pinned=old.pinned or new.pinned
    )


def repeat(tx: Transaction, held: Stored, new: Record, *, backdate: bool = False) -> Saved:
    """Fold a repeat into a record. With `backdate`, the record starts when the repeat does."""
    old = held.record
    is_equal = new.pinned and is_agents(old)  # Tools cannot pin, so this is not one of theirs.
    if defers(new, old) and not is_equal:  # Its dates would gain the record's authority, and could hold off an update.
        new = replace(new, at=old.at, expires=old.expires, sources=[])
    start = new.at if backdate else old.at
    wanted: dict[str, object] = {
        "at": start,
        "sources": [*old.sources, *(source for source in new.sources if source not in old.sources)],
        "origin": max(old.origin, new.origin, key=AUTHORITY.__getitem__),
        "verified": old.verified or new.verified,
        "pinned": old.pinned or new.pinned,
    }
    if not defers(new, old):
        wanted |= {"confidence": max(old.confidence, new.confidence), **_importance(old, new)}
    if old.status == "current" and AUTHORITY[new.origin] >= AUTHORITY[old.origin]:
        wanted["expires"] = wanted["until"] = old.expires and new.expires and max(old.expires, new.expires)
    changes = {name: value for name, value in wanted.items() if value != getattr(old, name)}
    affirmed = last_affirmed(start, [held.affirmed, old.at, new.at])
    for time in {held.affirmed, old.at, new.at}:
        if time and affirmed and start < time < affirmed:
            repeat_days.add(tx, held, time)
    if changes or affirmed != held.affirmed:
        versions.change(tx, held, affirmed=affirmed, **changes)
    return Saved(old.id, "duplicate", [rows.reload(tx, held).record if changes else old])
