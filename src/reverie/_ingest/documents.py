"""The store's handlers for the ingest requests in `_protocol/ingest.py`, except `Put`, which is in `passages.py`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from reverie._ingest import passages, visibility
from reverie._ingest.passages import PLACE_KEYS, document_of, search_document, thread_of
from reverie._protocol import ingest as d
from reverie._protocol.base import Caller, Request
from reverie._runtime import Runtime
from reverie._store import access, ingest, links, records
from reverie._store.backend import batched, label_id
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.schema import POSITIONS
from reverie._store.selection import Search
from reverie._text import similarity
from reverie._types.records import Record
from reverie._types.reports import Ingested
from reverie._types.validation import json_text
from reverie._write import forget, versions
from reverie._write.pending import judge_pending

#: A move reads this many records at a time, which bounds the memory that a large file takes.
_MOVE_BATCH = 2_000


def survey(runtime: Runtime, caller: Caller, request: d.Survey) -> d.DocumentState:
    document = document_of(request.filing)
    with runtime.store.read() as tx:
        if (search := search_document(tx, caller, request.filing)) is None:
            return d.DocumentState()
        redact = access.get_policy(tx, search.dataset).redact
        if not ingest.has_records(search, document):
            return d.DocumentState(redact=redact)
        summary = ingest.summarise(search, document)
        return d.DocumentState(
            passages=summary.current,
            stamp=None if summary.stamp is None else summary.stamp ^ _policy_hash(search),
            edition=summary.edition,
            checksum=summary.checksum,
            disk=summary.disk,
            is_known=bool(summary.checksum or ingest.newest_record(search, document)),
            redact=redact,
        )


def _policy_hash(search: Search) -> int:
    """Hash the dataset's write policy. It is mixed into each file's stored hash, so a new policy forces a re-ingest."""
    return label_id(repr(access.get_policy(search.tx, search.dataset)))


def inherit(runtime: Runtime, caller: Caller, request: d.Inherit) -> d.Inherited:
    """Return the options that a re-ingested document inherits: those of its newest record in each scope.

    If `private` is not given, a document that was private to the caller stays private. A file that only other users
    have stored, all privately, is reported as withheld, so that the ingest skips it.
    """
    filing, document = request.filing, document_of(request.filing)
    with runtime.store.read() as tx:
        if (search := search_document(tx, caller, filing.model_copy(update={"private": None}))) is None:
            return d.Inherited([{}])
        live = ingest.live_groups(search, document)
        holders = {group.private_to for group in live} | _private_holders(search, request, is_live=bool(live))
        ingested = [group for group in live if not group.is_correction] or live
        own = [group for group in ingested if group.author == caller.user]
        is_private = filing.private is None and caller.user in holders
        own_copy = is_private and all(group.private_to for group in own) and bool(own or not live)
        updated = own if own and (own_copy or filing.private) else ingested
        newest = {group.scope: group.last for group in sorted(updated, key=lambda group: group.last)}
        templates = records.with_seqs(tx, search.dataset, search.selection, newest.values())
        if not live and (last := ingest.newest_record(search, document)):
            templates = [last]
    copies = [_options_of(stored.record) for stored in sorted(templates, key=lambda stored: -stored.seq)] or [{}]
    is_withheld = bool(request.folder and holders) and filing.private is None and not (live or is_private)
    return d.Inherited([copy | {"private": is_private} for copy in copies], own_copy, is_withheld)


def _options_of(record: Record) -> dict[str, Any]:
    """Return the options that new passages inherit from `record`. Its dates and `verified` are not inherited."""
    names = "scope", "categories", "pinned", "importance", "confidence"
    metadata = {key: value for key, value in record.metadata.items() if key not in PLACE_KEYS}
    return {name: getattr(record, name) for name in names} | {"metadata": metadata}


def _private_holders(search: Search, request: d.Inherit, *, is_live: bool) -> set[str]:
    """Return the users with a private copy of the file that `search` misses: superseded, hidden or renamed."""
    document, user = document_of(request.filing), search.selection.reader
    matches = [] if request.fingerprint is None else ingest.private_duplicates(search, document, request.fingerprint)
    # Another user's copy of the same bytes counts only if it is in the ingested folder, or was this very file.
    folder = request.folder and request.folder.rstrip("/") + "/"
    holders = {
        holder
        for holder, source, disk in matches
        if holder == user or (folder and (source.startswith(folder) or _location(disk) == _location(request.disk)))
    }
    everything = replace(search, selection=UNRESTRICTED)
    last = None if is_live else ingest.newest_record(everything, document)
    if last and last.private_to:
        is_shared = any(not group.private_to for group in ingest.live_groups(everything, document))
        if last.private_to == user or not is_shared:
            holders.add(last.private_to)
    return holders


def _location(mark: str | None) -> list[str]:
    """Return the volume, folder and file parts of a stored `DiskMark`."""
    return (mark or "").split(":")[:3]


def find_private(runtime: Runtime, caller: Caller, request: d.FindPrivate) -> list[str]:
    with runtime.store.read() as tx:
        search = search_document(tx, caller, request.filing)
        private = ingest.private_files(search, caller.user) if search else []
    renamed = ((old, request.files.get(_location(disk)[-1])) for old, disk in private)
    return sorted({new for old, new in renamed if new and new != old})


def seal(runtime: Runtime, caller: Caller, request: d.Seal) -> bool:
    filing, document = request.filing, document_of(request.filing)
    with runtime.store.read() as tx:
        search = search_document(tx, caller, filing)
    if search:
        judge_pending(runtime, caller, search.dataset, ("passage",))
    with runtime.store.write() as tx:
        if (search := search_document(tx, caller, filing, lock=True)) is None:
            return True
        if ingest.summarise(search, document).checksum != request.checksum:
            return False
        if request.stamp is None:
            ingest.update_live(search, document, stamp=None)
            return True
        stamp = request.stamp ^ _policy_hash(search)
        ingest.update_live(search, document, stamp=stamp, fingerprint=request.fingerprint, disk=request.disk)
        if filing.scope is not None:
            visibility.lift_history(search, document, caller.scope_for(filing.scope))
        return True


def hide(runtime: Runtime, caller: Caller, request: d.Hide) -> int:
    with runtime.store.write() as tx:
        search = search_document(tx, caller, request.filing.model_copy(update={"private": None}), lock=True)
        return visibility.hide(search, caller, document_of(request.filing)) if search else 0


def move(runtime: Runtime, caller: Caller, request: d.Move) -> int:
    old, new = request.filing.source, request.to
    with runtime.store.write() as tx:
        if (search := search_document(tx, caller, request.filing, lock=True)) is None:
            return 0
        dataset, seqs = search.dataset, ingest.record_seqs(search, ingest.document_id(old, old))
        for batch in map(set, batched(seqs, _MOVE_BATCH)):
            moved = records.with_seqs(tx, dataset, UNRESTRICTED, batch)
            ingest.change_each(search, {stored.seq: _moved_columns(stored, old, new) for stored in moved})
            for stored in records.with_seqs(tx, dataset, UNRESTRICTED, links.derived_from(tx, dataset, batch)):
                if stored.record.derived and old in stored.record.sources:
                    links.update_record(tx, stored, sources=_renamed(stored.record.sources, old, new))
        return len(seqs)


def _renamed(sources: list[str], old: str, new: str) -> list[str]:
    return list(dict.fromkeys(new if source == old else source for source in sources))


def _default_title(source: str) -> str:
    path = PurePosixPath(source)
    return " ".join((path.with_suffix("") if path.suffix.lower() == ".gz" else path).stem.split())


def _moved_columns(stored: Stored, old: str, new: str) -> dict[str, object]:
    """Return the column values for a record whose file moved from `old` to `new`, including any default title."""
    record = stored.record
    place = {key: value for key in POSITIONS if isinstance(value := record.metadata.get(key), int)}
    headings = record.metadata.get("headings")
    is_heading = isinstance(headings, list) and headings[:1] == [record.title]
    has_own_title = is_heading or record.title != _default_title(old)
    if not has_own_title:
        record = replace(record, title=_default_title(new))
    thread = new + (record.thread or old).removeprefix(old)
    return {
        "sources": json_text(_renamed(record.sources, old, new)),
        "thread": thread,
        "thread_id": label_id(thread),
        "document_id": ingest.document_id(new, thread),
        "text_id": passages.text_id(record),
        "place": json_text(place if has_own_title else place | {"title": record.title}),
    }


def sketch(runtime: Runtime, caller: Caller, request: d.Sketch) -> list[int]:
    with runtime.store.read() as tx:
        search = search_document(tx, caller, request.filing)
        document = document_of(request.filing)
        return similarity.sketch(ingest.live_texts(search, document, similarity.SKETCHED_PASSAGES)) if search else []


def digest(runtime: Runtime, caller: Caller, request: d.Digest) -> str:
    with runtime.store.read() as tx:
        search = search_document(tx, caller, request.filing)
        return similarity.digest(ingest.live_texts(search, document_of(request.filing))) if search else ""


def align(runtime: Runtime, caller: Caller, request: d.Align) -> int:
    """Return how many stored messages come before the request's messages, which may overlap the stored ones."""
    with runtime.store.read() as tx:
        if (search := search_document(tx, caller, request.filing)) is None:
            return 0
        stored = ingest.texts_by_turn(search, document_of(request.filing))
        policy = access.get_policy(tx, search.dataset)
    notes = [note for note, _ in passages.make_notes(request.filing, request.passages, policy, None)]
    texts = [passages.text_id(note) for note in notes]
    last = max(stored, default=0)

    def fits(before: int) -> bool:
        return all(stored.get(turn, text) == text for turn, text in enumerate(texts, before + 1))

    starts = (before for before in range(max(last - len(texts), 0), last) if before + 1 in stored)
    return next(filter(fits, (0, *starts)), last)


def list_branches(runtime: Runtime, caller: Caller, request: d.ListBranches) -> list[tuple[str | None, int]]:
    with runtime.store.read() as tx:
        search = search_document(tx, caller, request.filing)
        document = document_of(request.filing)
        threads = ingest.last_turns(search, document, request.edition, request.skip) if search else []
    return [(thread[len(thread_of(request.filing)) + 1 :] or None, last) for thread, last in threads]


def retire(runtime: Runtime, caller: Caller, request: d.Retire) -> int:
    filing = request.filing
    with runtime.store.write() as tx:
        if (search := search_document(tx, caller, filing, lock=True)) is None:
            return 0
        thread = thread_of(filing, request.branch)
        live = ingest.at_turns(search, document_of(filing), thread, request.after + 1, request.after + d.BATCH)
        outside = [seq for seq, edition in live.items() if edition is None or edition != request.edition]
        ended = records.with_seqs(tx, search.dataset, search.selection, outside)
        for old in ended:
            versions.end(tx, search.selection, old, filing.at or tx.time)
        return len(ended)


def list_sources(runtime: Runtime, caller: Caller, request: d.ListSources) -> list[d.KnownFile]:
    with runtime.store.read() as tx:
        search = search_document(tx, caller, request.filing)
        return ingest.files_in(search, request.filing.source, caller.user, request.skip) if search else []


def upload(runtime: Runtime, caller: Caller, request: d.Upload) -> Ingested:
    return request.run_ingest()


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    d.Survey: survey,
    d.Inherit: inherit,
    d.Align: align,
    d.Put: passages.put,
    d.Seal: seal,
    d.ListBranches: list_branches,
    d.Retire: retire,
    d.Hide: hide,
    d.FindPrivate: find_private,
    d.Move: move,
    d.Sketch: sketch,
    d.Digest: digest,
    d.ListSources: list_sources,
    d.Upload: upload,
    d.ForgetPath: forget.forget,
}
