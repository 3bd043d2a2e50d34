"""Summaries of threads, scopes and the whole dataset, rewritten when what they cover has changed."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from posixpath import commonpath
from typing import NamedTuple
from uuid import uuid4

from reverie._models.llm.tasks import SUMMARISE, quote_sections
from reverie._protocol.agent import is_reserved
from reverie._protocol.base import Caller, up_to, within
from reverie._runtime import Runtime, warn_fallback
from reverie._store import access, erase, links, records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.insert import Appender
from reverie._store.records import Stored
from reverie._store.selection import Selection
from reverie._text.excerpts import choose_for_summary, excerpt
from reverie._text.facts import without_context
from reverie._text.grounding import supports_summary
from reverie._text.redaction.redact import redact
from reverie._types.records import Record
from reverie._write import derived
from reverie._write.prepare import index
from reverie.errors import ModelError

#: A subject with fewer records gets no summary. Of one with more than the maximum, only the newest are read.
_MIN_RECORDS, _MAX_RECORDS = 5, 2_000
_LINE_LENGTH = 240
_REPLY_TOKENS = 300


class _Subject(NamedTuple):
    """The thread or scope that one summary covers. Each author's private records are summarised separately."""

    kind: str
    name: str
    private_to: str | None


def refresh(runtime: Runtime, caller: Caller, dataset: DatasetRow, visible: Sequence[Stored]) -> int:
    """Write each summary of `dataset` that is missing or outdated, and return how many were written.

    `visible` is every record that `caller` can see there, oldest first.
    """
    groups: dict[_Subject, list[Stored]] = defaultdict(list)
    old: dict[_Subject, list[Stored]] = defaultdict(list)
    with runtime.store.read() as tx:
        shortened = _without_superseded_facts(tx, dataset, [stored.seq for stored in visible])
    for whole in visible:
        text = shortened.get(whole.seq)
        stored = whole if text is None else replace(whole, record=replace(whole.record, text=text))
        record = stored.record
        if record.derived and record.kind == "summary":
            subject = _Subject(record.metadata.get("of", ""), record.metadata.get("name", ""), stored.private_to)
            old[subject].append(stored)
        elif _may_quote(record):
            if record.thread:
                groups[_Subject("thread", record.thread, stored.private_to)].append(stored)
            for scope in up_to(record.scope, caller.scope):
                groups[_Subject("scope", scope, stored.private_to)].append(stored)

    written, covered = 0, set()
    # Narrowest first, so that a scope that holds only one thread or one child gets no summary of its own.
    for subject in sorted(groups, key=lambda subject: (subject.kind != "thread", -len(subject.name))):
        members = groups[subject][-_MAX_RECORDS:]
        if len(members) < _MIN_RECORDS or (digest := _digest(members)) in covered:
            continue
        covered.add(digest)
        stale = old.pop(subject, [])
        if not any(one.record.status == "current" and one.record.metadata.get("covers") == digest for one in stale):
            written += _rewrite(runtime, caller, subject, members, stale)
    if unwanted := [stored.seq for own in old.values() for stored in own]:
        with runtime.store.write() as tx:
            if locked := tx.lock(dataset):
                erase.erase_records(tx, locked, unwanted)
    return written


def _may_quote(record: Record) -> bool:
    """Return whether a summary may quote `record`.

    An episode is left out because its steps would still be suggested after its procedure has retired, and a trace
    because it belongs to one customer.
    """
    is_source = record.status == "current" and not record.derived and record.kind not in ("episode", "trace")
    return is_source and not is_reserved(record) and bool(without_context(record.text).strip())


def _digest(members: Sequence[Stored]) -> str:
    """Hash the ids and text lengths of `members`, so that a change is detected and no erased words are kept."""
    covered = "".join(f"{member.record.id}:{len(member.record.text)}," for member in members)
    return hashlib.blake2b(covered.encode(), digest_size=8).hexdigest()


def _without_superseded_facts(tx: Transaction, dataset: DatasetRow, seqs: Sequence[int]) -> dict[int, str]:
    """Rebuild each partly outdated text in `seqs` from its current facts. Return the new texts by record number."""
    return {
        seq: " ".join(part.record.text for part in own if part.record.status == "current")
        for seq, own in derived.facts_by_text(tx, dataset, set(seqs)).items()
        if any(part.record.status == "superseded" for part in own)
    }


def _compose(runtime: Runtime, members: Sequence[Stored]) -> tuple[str, list[Stored]]:
    """Return the text of a summary of `members`, and the members that it quotes."""
    lines = [" ".join(excerpt(without_context(one.record.text), "", _LINE_LENGTH).split()) for one in members]
    chosen = choose_for_summary(lines, [one.record.importance for one in members])
    said = [f"{speaker}: " if (speaker := members[index].record.speaker) else "" for index in chosen]
    body = "\n".join(f"- {who}{lines[index]}" for who, index in zip(said, chosen, strict=True))
    if runtime.llm:
        try:
            shown = redact(body)[0]
            written = runtime.llm.ask(SUMMARISE, quote_sections(("Notes:", shown)), _REPLY_TOKENS).summary
            if not supports_summary([shown], written):
                raise ModelError("the notes do not support the LLM's summary")
            body = written
        except ModelError as error:
            warn_fallback(error, "the summary is made of excerpts")
    return body, [members[index] for index in chosen]


def _make_summary(
    runtime: Runtime, caller: Caller, subject: _Subject, members: Sequence[Stored]
) -> tuple[Record, list[Stored]]:
    """Return a new summary record for `subject`, and the `members` that it quotes."""
    body, sources = _compose(runtime, members)
    latest = max((source.record for source in sources), key=lambda record: record.at)
    expires = min((source.record.expires for source in sources if source.record.expires), default=None)
    now = runtime.store.time()
    scope = subject.name if subject.kind == "scope" else commonpath([source.record.scope for source in sources])
    # Only a view that can see every quoted record may see the summary.
    written_scope = commonpath([source.record.written_scope for source in sources])
    summary = replace(
        latest,
        id=str(uuid4()),
        text=body,
        kind="summary",
        title="Summary of everything" if subject.name == "/" else f"Summary of the {subject.kind} {subject.name[:200]}",
        scope=scope,
        metadata={"of": subject.kind, "name": subject.name, "covers": _digest(members)},
        author=subject.private_to or caller.user,
        at=min(latest.at, now),
        recorded_at=now,
        until=expires,
        expires=expires,
        origin="model",
        derived=True,
        importance=0.5,
        confidence=min(source.record.confidence for source in sources),
        key=None,
        source=None,
        speaker=None,
        thread=None,
        given_scope=None if within(written_scope, scope) else written_scope,
        sources=[],
        categories=[],
        inferred=[],
        verified=False,
        pinned=False,
        feedback=0,
    )
    return summary, sources


def _rewrite(
    runtime: Runtime, caller: Caller, subject: _Subject, members: Sequence[Stored], stale: Sequence[Stored]
) -> bool:
    """Replace the `stale` summaries of `subject` with a new one. Return False if a source changed meanwhile."""
    summary, sources = _make_summary(runtime, caller, subject, members)
    embedder = runtime.embedder()
    [indexed] = index(runtime, embedder, [summary])
    seqs, current = [source.seq for source in sources], Selection.of(caller, status="current")
    with runtime.store.write() as tx:
        dataset = tx.lock(members[0].dataset)
        remaining = records.with_seqs(tx, dataset, current, seqs) if dataset else []
        if dataset is None or sum(source.private_to == subject.private_to for source in remaining) < len(seqs):
            return False  # A source was forgotten, corrected or made private meanwhile: its words must not come back.
        quoted = {source.seq: source.record.text for source in sources}
        if any(quoted[seq] != text for seq, text in _without_superseded_facts(tx, dataset, seqs).items()):
            return False
        access.check_rights(tx, caller, dataset, "write")
        if indexed.vectors is not None:
            runtime.embedding.confirm(tx, embedder, claim=True)
        present = records.with_seqs(tx, dataset, records.UNRESTRICTED, [one.seq for one in stale])
        erase.erase_records(tx, dataset, [one.seq for one in present])
        appender = Appender(tx, dataset)
        seq = appender.add(summary, indexed, slot=None, private_to=subject.private_to)
        links.add_links(tx, dataset, seq, "derives", seqs)
        appender.close()
    return True
