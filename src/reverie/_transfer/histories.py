"""Sessions in a load: their lifetimes, and the originals of their messages."""

from dataclasses import replace
from datetime import datetime, timedelta

from reverie._protocol import transfer as m
from reverie._store import checkpoints, datasets, entries, journal_queries, lifetimes, removals, sessions
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.entries import Entry
from reverie._transfer.merge import located
from reverie._types.reports import Loaded
from reverie._write import session_expiry

#: Version 1's default, and a margin for the time between setting a deadline and dating a record.
_WEEK, _SLACK = timedelta(days=7), timedelta(minutes=1)


def with_lifetime(line: m.SessionLine, now: datetime) -> m.SessionLine:
    """Keep an estimated lifetime only if a default of one week cannot explain the deadline."""
    if not line.is_estimate or line.idle is None or line.idle_until is None:
        return line
    idle, left = timedelta(seconds=line.idle), line.idle_until - now
    # One read after the last write puts a default deadline off by less than another week.
    if idle < _WEEK - _SLACK or left > _WEEK + _SLACK or (left <= timedelta(0) and idle > 2 * _WEEK):
        return line
    deadline = None if line.idle_is_own else line.idle_until
    return line.model_copy(update={"idle": None, "idle_is_own": False, "idle_until": deadline})


def open_session(tx: Transaction, line: m.SessionLine) -> DatasetRow:
    """Lock a session. One that is already here keeps the lifetime that it was given, and the later deadline."""
    session = session_expiry.lock(tx, line.owner, line.name)
    if session.idle_until is None and sessions.exists(tx, session):
        return session
    if session.idle is None and line.idle is not None:
        lifetimes.give(session, timedelta(seconds=line.idle), own=line.idle_is_own)
    if line.idle_until:
        session.idle_until = max(session.idle_until or 0, s.micros(line.idle_until))
    elif session.idle is None or session.idle_until is None:
        sessions.start(tx, session)
        lifetimes.restart(tx, session)
    datasets.save(tx, session)
    return session


def load(tx: Transaction, session: DatasetRow, line: m.JournalLine) -> Loaded:
    """Add the messages that a history lacks and whose records are here. Another history is left as it is."""
    journal, is_first = sessions.start(tx, session), line.follows is None
    ids = {id: own for id, (own, _) in located(tx, session, (entry.label for entry in line.entries)).items()}
    created_at, updated_at = s.micros(line.created_at), s.micros(line.updated_at)
    arrived = [
        Entry(entry.position, entry.kind, ids[entry.label], session.owner, s.micros(entry.at), entry.body)
        for entry in line.entries
        if entry.kind == "message" and entry.label in ids
    ]
    taken, is_empty = sessions.overlapping(tx, journal, arrived), not entries.read(tx, journal, limit=1)
    labels = set(taken.values())
    missing = [entry for entry in arrived if entry.label not in labels]
    is_another = journal.created_at != created_at or any(entry.position in taken for entry in missing)
    if not is_empty and (is_another or not missing):
        return Loaded(existing_journals=int(is_first))
    # A digest may tell of a message that was erased here. One that is passed over is only made again.
    if session.records == session.last_seq and not removals.among(tx, [removals.of_place(session)]):
        digests = [
            Entry(one.position, one.kind, one.label, session.owner, s.micros(one.at), checkpoints.redacted(one.body))
            for one in line.entries
            if one.kind == "digest"
        ]
        missing += [one for one in digests if not sessions.overlapping(tx, journal, [one])]
    journal_queries.restore(tx, replace(journal, created_at=created_at, updated_at=updated_at), missing)
    return Loaded(journals=int(is_first and is_empty), existing_journals=int(is_first and not is_empty))
