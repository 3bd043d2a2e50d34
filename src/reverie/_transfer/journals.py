"""Journals in an export and a load. An export holds each entry as its reader may see it.

A long journal takes several lines, and each names the entry that it follows by a digest. A journal that is already in
the store therefore grows only by what truly continues it, and two histories are never mixed.

Sessions in a load: their lifetimes, and the originals of their messages.

Which session notes were promoted, in an export and a load. Without it, `improve` would copy them a second time.
"""

import hashlib
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import select, tuple_

from reverie._protocol import transfer as m
from reverie._protocol.base import Caller, within
from reverie._store import access, checkpoints, journal_queries, journals, removals, sessions, transfer
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Test, Transaction, instant, micros
from reverie._store.journals import Entry, Journal
from reverie._store.run_privacy import RunReader
from reverie._store.selection import Selection
from reverie._text.record_copies import marks_of
from reverie._text.redaction.redact import redact_json
from reverie._transfer.merge import located, stand_in
from reverie._types.reports import Loaded
from reverie._types.validation import json_text
from reverie._write import session_expiry


def _digest(entry: Entry, kind: str) -> str:
    """It leaves out the author, whom a load may change. A run's entry that a load changed keeps the one it had."""
    if kind == "run" and isinstance(entry.body, dict) and isinstance(kept := entry.body.get("digest"), str):
        return kept
    said = json_text([entry.position, entry.kind, entry.label, entry.at, entry.body])
    return hashlib.blake2b(said.encode(), digest_size=16).hexdigest()


def export_journals(
    tx: Transaction, caller: Caller, dataset: DatasetRow, start: m.JournalPosition, *, secrets: bool = False
) -> tuple[list[m.JournalLine], m.JournalPosition | None]:
    """Return a page of a dataset's journals, and where the next begins. With `secrets`, nothing is redacted."""
    wanted = journal_queries.in_scope(caller.scope) & (s.journals.c.journal >= start.journal)
    lines: list[m.JournalLine] = []
    count, characters = m.PAGE_LINES, m.PAGE_CHARACTERS
    for journal in journals.matching(tx, dataset, wanted, limit=m.PAGE_LINES + 1):
        here = start if journal.journal == start.journal else m.JournalPosition(journal=journal.journal)
        if count <= 0 or characters <= 0:
            return lines, here
        exact, size, is_last = journal_queries.page(tx, journal, here.entry, count, characters)
        page = exact if secrets else _shown(tx, caller, dataset, journal, exact)
        lines.append(_line(journal, page, here.follows, redacted=page != exact))
        if not is_last:
            follows = _digest(page[-1], journal.kind)
            return lines, m.JournalPosition(journal=journal.journal, entry=page[-1].position, follows=follows)
        count, characters = count - max(len(page), 1), characters - size
    return lines, None


def _shown(tx: Transaction, caller: Caller, dataset: DatasetRow, journal: Journal, page: list[Entry]) -> list[Entry]:
    if journal.kind == "run":
        reader = RunReader(tx, dataset, journal, caller, cause="redacted")
        return [replace(one, body=reader.body(one.position, one.kind, one.author, one.body)) for one in page]
    redact = access.get_policy(tx, dataset).redact
    return [checkpoints.shown(tx, one, caller, redact=redact) for one in page]


def _line(journal: Journal, page: list[Entry], follows: str | None, *, redacted: bool) -> m.JournalLine:
    # Not checked again: whatever a store holds must be able to leave it.
    return m.JournalLine.model_construct(
        **{name: getattr(journal, name) for name in ("kind", "name", "author", "scope", "status", "parent")},
        created_at=instant(journal.created_at),
        updated_at=instant(journal.updated_at),
        follows=follows,
        redacted=redacted,
        entries=tuple(
            m.JournalEntry.model_construct(
                position=one.position,
                kind=one.kind,
                label=one.label,
                author=one.author,
                at=instant(one.at),
                body=one.body,
            )
            for one in page
        ),
    )


def load_journals(tx: Transaction, caller: Caller, dataset: DatasetRow, line: m.JournalLine) -> Loaded:
    """Store one line in a locked dataset. A journal is counted by its first."""

    def author(name: str) -> str:
        return name if caller.owns_store else caller.user

    def admitted(new: list[Entry]) -> list[Entry]:
        return _admitted(tx, caller, dataset, new) if line.kind == "run" else new

    scope, is_first = caller.scope_for(line.scope), line.follows is None
    arrived = [Entry(e.position, e.kind, e.label, author(e.author), micros(e.at), e.body) for e in line.entries]
    created_at, updated_at = micros(line.created_at), micros(line.updated_at)
    # A thread's name holds its scope. Taken as it comes, it could be the name of a thread in another scope.
    name = checkpoints.journal_name(scope, line.name.rpartition("\n")[2]) if line.kind == "checkpoints" else line.name
    if journal := journals.named(tx, dataset, line.kind, name):
        if later := _continuation(tx, caller, journal, line, arrived):
            journal_queries.restore(tx, replace(journal, status=line.status, updated_at=updated_at), admitted(later))
        return Loaded(existing_journals=int(is_first))
    if not is_first:
        return Loaded(ignored=1)
    new = journals.create(tx, dataset, line.kind, name, author=author(line.author), scope=scope, parent=line.parent)
    new = replace(new, status=line.status, created_at=created_at, updated_at=updated_at)
    journal_queries.restore(tx, new, admitted(arrived))
    return Loaded(journals=1)


def _admitted(tx: Transaction, caller: Caller, dataset: DatasetRow, arrived: list[Entry]) -> list[Entry]:
    """Return a run's entries as they are stored: with arguments redacted, and copies tied to the loaded records."""
    redacts = access.get_policy(tx, dataset).redact
    stand_ins = {id: stand_in(dataset, id) for entry in arrived for id in marks_of(entry.body)}
    taken = transfer.numbers(tx, dataset, stand_ins.values())
    admitted = []
    for entry in arrived:
        if isinstance(body := entry.body, dict):
            if entry.kind == "step" and redacts and "args" in body:
                body = body | {"args": redact_json(body["args"])[0]}
            if entry.kind == "reply" and not caller.owns_store:
                body = body | {"loaded": True}
            if marks := marks_of(body):
                ids = {id: stand_ins[id] if stand_ins[id] in taken else id for id in marks}
                body = body | {"copies": {ids[id]: fragments for id, fragments in marks.items()}}
            if entry is arrived[-1] and body != entry.body:  # The journal's next line follows it as it was.
                body = body | {"digest": _digest(entry, "run")}
        admitted.append(replace(entry, body=body))
    return admitted


def _continuation(
    tx: Transaction, caller: Caller, journal: Journal, line: m.JournalLine, arrived: list[Entry]
) -> list[Entry]:
    """The entries that follow the journal's last, if it is the caller's to add to and nobody is working on it."""
    in_use = journal.lease_until is not None and journal.lease_until > tx.now
    if in_use or not (access.controls(caller, journal.author) and within(journal.scope, caller.scope)):
        return []
    last = next(iter(journals.read_entries(tx, journal, newest_first=True, limit=1)), None)
    chain = [line.follows, *(_digest(entry, line.kind) for entry in arrived)]
    end = _digest(last, line.kind) if last else None
    if end not in chain or journal.created_at != micros(line.created_at):
        return []
    return [entry for entry in arrived[chain.index(end) :] if not last or entry.position > last.position]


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
    if session.idle_until is None and sessions.has_history(tx, session):
        return session
    if session.idle is None and line.idle is not None:
        sessions.set_lifetime(session, timedelta(seconds=line.idle), own=line.idle_is_own)
    if line.idle_until:
        session.idle_until = max(session.idle_until or 0, micros(line.idle_until))
    elif session.idle is None or session.idle_until is None:
        sessions.start_history(tx, session)
        sessions.restart_lifetime(tx, session)
    tx.save_dataset(session)
    return session


def load_history(tx: Transaction, session: DatasetRow, line: m.JournalLine) -> Loaded:
    """Add the messages that a history lacks and whose records are here. Another history is left as it is."""
    journal, is_first = sessions.start_history(tx, session), line.follows is None
    ids = {id: own for id, (own, _) in located(tx, session, (entry.label for entry in line.entries)).items()}
    created_at, updated_at = micros(line.created_at), micros(line.updated_at)
    arrived = [
        Entry(entry.position, entry.kind, ids[entry.label], session.owner, micros(entry.at), entry.body)
        for entry in line.entries
        if entry.kind == "message" and entry.label in ids
    ]
    taken, is_empty = sessions.overlapping(tx, journal, arrived), not journals.read_entries(tx, journal, limit=1)
    labels = set(taken.values())
    missing = [entry for entry in arrived if entry.label not in labels]
    is_another = journal.created_at != created_at or any(entry.position in taken for entry in missing)
    if not is_empty and (is_another or not missing):
        return Loaded(existing_journals=int(is_first))
    # A digest may tell of a message that was erased here. One that is passed over is only made again.
    if session.records == session.last_seq and not removals.among(tx, [removals.of_place(session)]):
        digests = [
            Entry(one.position, one.kind, one.label, session.owner, micros(one.at), checkpoints.redacted(one.body))
            for one in line.entries
            if one.kind == "digest"
        ]
        missing += [one for one in digests if not sessions.overlapping(tx, journal, [one])]
    journal_queries.restore(tx, replace(journal, created_at=created_at, updated_at=updated_at), missing)
    return Loaded(journals=int(is_first and is_empty), existing_journals=int(is_first and not is_empty))


_p = s.promotions.c


def export_promotions(tx: Transaction, caller: Caller, among: Test, position: m.Position) -> m.ExportPage:
    """Return a page of the promotions between the sessions and the datasets that an export covers."""
    session, target, copy = s.datasets.alias("session"), s.datasets.alias("target"), s.records.alias("copy")
    covered, key = select(s.datasets.c.id).where(among), list(s.promotions.primary_key)
    query = (
        select(*key, session.c.owner, session.c.name, s.records.c.id, target.c.owner, target.c.name, copy.c.id)
        .join_from(s.promotions, s.records, (s.records.c.dataset_id == _p.dataset_id) & (s.records.c.seq == _p.seq))
        .join(session, session.c.id == _p.dataset_id)
        .join(target, target.c.id == _p.target)
        .outerjoin(copy, (copy.c.dataset_id == _p.target) & (copy.c.seq == _p.copy))
        .where(_p.dataset_id.in_(covered), _p.target.in_(covered), Selection.of(caller, today=False).test(tx.dialect))
    )
    later = query.where(tuple_(*key) > position.promotion) if position.promotion else query
    found = tx.rows(later.order_by(*key).limit(m.PAGE_LINES))
    lines: list[m.Place | m.Content] = [
        m.Promotion.of(user=user, session=name, note=note, owner=owner, dataset=dataset, copy_id=id, verified=verified)
        for _, _, _, verified, user, name, note, owner, dataset, id in found
    ]
    if len(found) < m.PAGE_LINES:
        return m.ExportPage(lines, None)
    return m.ExportPage(lines, position.model_copy(update={"promotion": tuple(found[-1][: len(key)])}))


def load_promotions(tx: Transaction, caller: Caller, line: m.Promotion) -> bool:
    """Store a promotion, and return whether its note and its dataset are here and the caller's to use."""
    session = tx.find_dataset(line.user, line.session, is_session=True)
    target = tx.find_dataset(line.owner, line.dataset)
    is_allowed = caller.owns_store or (line.user == caller.user and not caller.confined)
    if not (is_allowed and session and target and "write" in access.rights(tx, caller, target)):
        return False
    if not (note := located(tx, session, [line.note]).get(line.note)):
        return False
    copy = next((seq for _, seq in located(tx, target, [line.copy_id] if line.copy_id else []).values()), None)
    row = {"dataset_id": session.id, "target": target.id, "seq": note[1], "verified": line.verified, "copy": copy}
    tx.run(tx.dialect.upsert(s.promotions).values(row).on_conflict_do_nothing())
    return True
