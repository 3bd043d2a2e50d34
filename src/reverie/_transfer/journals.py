"""Journals in an export and a load. An export holds each entry as its reader may see it.

A long journal takes several lines, and each names the entry that it follows by a digest. A journal that is already in
the store therefore grows only by what truly continues it, and two histories are never mixed.
"""

import hashlib
from dataclasses import replace

from reverie._protocol import transfer as m
from reverie._protocol.base import Caller, within
from reverie._store import access, checkpoints, entries, journal_queries, journals, policies, transfer
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.entries import Entry
from reverie._store.journals import Journal
from reverie._store.run_privacy import RunReader
from reverie._text.record_copies import marks_of
from reverie._text.redaction.redact import redact_json
from reverie._transfer.merge import stand_in
from reverie._types.reports import Loaded


def _digest(entry: Entry, kind: str) -> str:
    """It leaves out the author, whom a load may change. A run's entry that a load changed keeps the one it had."""
    if kind == "run" and isinstance(entry.body, dict) and isinstance(kept := entry.body.get("digest"), str):
        return kept
    said = s.to_json([entry.position, entry.kind, entry.label, entry.at, entry.body])
    return hashlib.blake2b(said.encode(), digest_size=16).hexdigest()


def export(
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
    redact = policies.get(tx, dataset).redact
    return [checkpoints.shown(tx, one, caller, redact=redact) for one in page]


def _line(journal: Journal, page: list[Entry], follows: str | None, *, redacted: bool) -> m.JournalLine:
    # Not checked again: whatever a store holds must be able to leave it.
    return m.JournalLine.model_construct(
        **{name: getattr(journal, name) for name in ("kind", "name", "author", "scope", "status", "parent")},
        created_at=s.instant(journal.created_at),
        updated_at=s.instant(journal.updated_at),
        follows=follows,
        redacted=redacted,
        entries=tuple(
            m.JournalEntry.model_construct(
                position=one.position,
                kind=one.kind,
                label=one.label,
                author=one.author,
                at=s.instant(one.at),
                body=one.body,
            )
            for one in page
        ),
    )


def load(tx: Transaction, caller: Caller, dataset: DatasetRow, line: m.JournalLine) -> Loaded:
    """Store one line in a locked dataset. A journal is counted by its first."""

    def author(name: str) -> str:
        return name if caller.owns_store else caller.user

    def admitted(new: list[Entry]) -> list[Entry]:
        return _admitted(tx, caller, dataset, new) if line.kind == "run" else new

    scope, is_first = caller.scope_for(line.scope), line.follows is None
    arrived = [Entry(e.position, e.kind, e.label, author(e.author), s.micros(e.at), e.body) for e in line.entries]
    created_at, updated_at = s.micros(line.created_at), s.micros(line.updated_at)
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
    redacts = policies.get(tx, dataset).redact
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
    last = next(iter(entries.read(tx, journal, newest_first=True, limit=1)), None)
    chain = [line.follows, *(_digest(entry, line.kind) for entry in arrived)]
    end = _digest(last, line.kind) if last else None
    if end not in chain or journal.created_at != s.micros(line.created_at):
        return []
    return [entry for entry in arrived[chain.index(end) :] if not last or entry.position > last.position]
