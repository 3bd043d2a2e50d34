"""Exports and loads journals: runs, threads of checkpoints, and the message histories of sessions.

A long journal spans several lines of the file, each with a hash of the entry before it. A load uses that hash to extend
a stored journal only with entries that continue it, so two different histories are never mixed.
"""

import hashlib
from dataclasses import replace

from reverie._protocol import transfer as m
from reverie._protocol.base import Caller, within
from reverie._store import access, checkpoints, journal_queries, journals, removals, sessions, transfer
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction, from_micros, micros
from reverie._store.journals import Entry, Journal
from reverie._store.run_privacy import RunReader
from reverie._text.checkpoint_copies import redact_checkpoint
from reverie._text.record_copies import marks_of
from reverie._text.redaction.redact import redact_json
from reverie._transfer.merge import alternate_id, find_records
from reverie._types.reports import Loaded
from reverie._types.validation import json_text


def export_journals(
    tx: Transaction, caller: Caller, dataset: DatasetRow, start: m.JournalPosition, *, secrets: bool
) -> tuple[list[m.JournalLine], m.JournalPosition | None]:
    """Return a page of a dataset's journals, and where the next page starts. With `secrets`, nothing is redacted."""
    wanted = journal_queries.in_scope(caller.scope) & (s.journals.c.journal >= start.journal)
    lines: list[m.JournalLine] = []
    count, characters = m.PAGE_LINES, m.PAGE_CHARACTERS
    for journal in journals.matching(tx, dataset, wanted, limit=m.PAGE_LINES + 1):
        position = start if journal.journal == start.journal else m.JournalPosition(journal=journal.journal)
        if count <= 0 or characters <= 0:
            return lines, position
        entries, size, is_last = journal_queries.page_entries(tx, journal, position.entry, count, characters)
        page = entries if secrets else _redacted_for(tx, caller, dataset, journal, entries)
        lines.append(_to_line(journal, page, position.follows, redacted=page != entries))
        if not is_last:
            follows = _digest(page[-1], journal.kind)
            return lines, m.JournalPosition(journal=journal.journal, entry=page[-1].position, follows=follows)
        count, characters = count - max(len(page), 1), characters - size
    return lines, None


def _redacted_for(
    tx: Transaction, caller: Caller, dataset: DatasetRow, journal: Journal, page: list[Entry]
) -> list[Entry]:
    """Return the journal entries in `page`, redacted for `caller`."""
    if journal.kind == "run":
        reader = RunReader(tx, dataset, journal, caller, cause="redacted")
        return [replace(one, body=reader.body(one.position, one.kind, one.author, one.body)) for one in page]
    redact = access.get_policy(tx, dataset).redact
    return [checkpoints.visible_entry(tx, one, caller, redact=redact) for one in page]


def _to_line(journal: Journal, page: list[Entry], follows: str | None, *, redacted: bool) -> m.JournalLine:
    names = "position", "kind", "label", "author", "body"
    copied = (({name: getattr(entry, name) for name in names}, from_micros(entry.at)) for entry in page)
    # Not validated, so that anything in a store can be exported.
    return m.JournalLine.model_construct(
        **{name: getattr(journal, name) for name in ("kind", "name", "author", "scope", "status", "parent")},
        created_at=from_micros(journal.created_at),
        updated_at=from_micros(journal.updated_at),
        follows=follows,
        redacted=redacted,
        entries=tuple(m.JournalEntry.model_construct(**fields, at=at) for fields, at in copied),
    )


def load_journal(tx: Transaction, caller: Caller, dataset: DatasetRow, line: m.JournalLine) -> Loaded:
    """Store one exported `line` of a run or checkpoint thread. The report counts a journal only on its first line."""
    scope, is_first = caller.scope_for(line.scope), line.follows is None
    loader = None if caller.owns_store else caller.user  # Only the store's owner may write in other users' names.
    incoming = _to_entries(line, loader)
    # A thread's name includes its scope, and is rebuilt so that a file cannot name a thread in another scope.
    name = checkpoints.journal_name(scope, line.name.rpartition("\n")[2]) if line.kind == "checkpoints" else line.name
    if journal := journals.find_journal(tx, dataset, line.kind, name):
        report = Loaded(existing_journals=int(is_first))
        if not (incoming := _continuation(tx, caller, journal, line, incoming)):
            return report
    elif is_first:
        report, author = Loaded(journals=1), loader or line.author
        journal = journals.create(tx, dataset, line.kind, name, author=author, scope=scope, parent=line.parent)
    else:
        return Loaded(ignored=1)
    created_at, updated_at = micros(line.created_at), micros(line.updated_at)
    journal = replace(journal, status=line.status, created_at=created_at, updated_at=updated_at)
    journal_queries.restore(tx, journal, _adapt_run(tx, caller, dataset, incoming) if line.kind == "run" else incoming)
    return report


def _adapt_run(tx: Transaction, caller: Caller, dataset: DatasetRow, incoming: list[Entry]) -> list[Entry]:
    """Return a run's `incoming` entries ready to store, with step arguments redacted and record ids remapped."""
    redacts = access.get_policy(tx, dataset).redact
    alternates = {id: alternate_id(dataset, id) for entry in incoming for id in marks_of(entry.body)}
    stored = transfer.seqs_by_id(tx, dataset, alternates.values())
    adapted = []
    for entry in incoming:
        if isinstance(body := entry.body, dict):
            if entry.kind == "step" and redacts and "args" in body:
                body = body | {"args": redact_json(body["args"])[0]}
            if entry.kind == "reply" and not caller.owns_store:
                body = body | {"loaded": True}
            if marks := marks_of(body):
                ids = {id: alternates[id] if alternates[id] in stored else id for id in marks}
                body = body | {"copies": {ids[id]: fragments for id, fragments in marks.items()}}
            if entry is incoming[-1] and body != entry.body:  # The next line's `follows` hashes the original.
                body = body | {"digest": _digest(entry, "run")}
        adapted.append(replace(entry, body=body))
    return adapted


def _continuation(
    tx: Transaction, caller: Caller, journal: Journal, line: m.JournalLine, incoming: list[Entry]
) -> list[Entry]:
    """Return the `incoming` entries that extend the stored `journal`. Return [] if it is leased or another user's."""
    in_use = journal.lease_until is not None and journal.lease_until > tx.now
    if in_use or not (access.controls(caller, journal.author) and within(journal.scope, caller.scope)):
        return []
    last = next(iter(journals.read_entries(tx, journal, newest_first=True, limit=1)), None)
    chain = [line.follows, *(_digest(entry, line.kind) for entry in incoming)]
    end = _digest(last, line.kind) if last else None
    if end not in chain or journal.created_at != micros(line.created_at):
        return []
    return [entry for entry in incoming[chain.index(end) :] if not last or entry.position > last.position]


def load_history(tx: Transaction, session: DatasetRow, line: m.JournalLine) -> Loaded:
    """Add the missing messages in `line` to the history of `session`, unless the two histories conflict."""
    journal, is_first = sessions.start_history(tx, session), line.follows is None
    ids = {id: own for id, (own, _) in find_records(tx, session, (entry.label for entry in line.entries)).items()}
    created_at, updated_at = micros(line.created_at), micros(line.updated_at)
    entries = _to_entries(line, session.owner)
    incoming = [replace(one, label=ids[one.label]) for one in entries if one.kind == "message" and one.label in ids]
    stored, is_empty = sessions.overlapping(tx, journal, incoming), not journals.read_entries(tx, journal, limit=1)
    labels = set(stored.values())
    missing = [entry for entry in incoming if entry.label not in labels]
    is_another = journal.created_at != created_at or any(entry.position in stored for entry in missing)
    if not is_empty and (is_another or not missing):
        return Loaded(existing_journals=int(is_first))
    # A summary may quote a message that was erased here, so it is loaded only if none was. It can be made again.
    if session.records == session.last_seq and not removals.stored_marks(tx, [removals.of_place(session)]):
        summaries = [replace(one, body=redact_checkpoint(one.body)) for one in entries if one.kind == "digest"]
        missing += [one for one in summaries if not sessions.overlapping(tx, journal, [one])]
    journal_queries.restore(tx, replace(journal, created_at=created_at, updated_at=updated_at), missing)
    return Loaded(journals=int(is_first and is_empty), existing_journals=int(is_first and not is_empty))


def _to_entries(line: m.JournalLine, author: str | None) -> list[Entry]:
    return [Entry(e.position, e.kind, e.label, author or e.author, micros(e.at), e.body) for e in line.entries]


def _digest(entry: Entry, kind: str) -> str:
    """Hash a journal `entry` as it was exported, leaving out its author, which a load may change."""
    if kind == "run" and isinstance(entry.body, dict) and isinstance(kept := entry.body.get("digest"), str):
        return kept
    text = json_text([entry.position, entry.kind, entry.label, entry.at, entry.body])
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
