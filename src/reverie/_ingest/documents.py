"""The store's side of an ingest: which of a document's records are the caller's to replace, and the smaller steps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from reverie._ingest import passages, relocate
from reverie._ingest.passages import PLACE_KEYS, document_of, looking, thread_of
from reverie._protocol import ingest as d
from reverie._protocol.base import Caller, Request
from reverie._runtime import Runtime
from reverie._store import access, ingest, records
from reverie._store.backend import label_id
from reverie._store.records import UNRESTRICTED
from reverie._store.selection import Search
from reverie._text import similarity
from reverie._types.records import Record
from reverie._types.reports import Ingested
from reverie._write import forget, versions


def _rules(search: Search) -> int:
    """A stamp is stored mixed with this, so it reads back only while the policy is as it was."""
    return label_id(repr(access.get_policy(search.tx, search.dataset)))


def survey(runtime: Runtime, caller: Caller, request: d.Survey) -> d.Held:
    document = document_of(request.filing)
    with runtime.store.read() as tx:
        if (search := looking(tx, caller, request.filing)) is None:
            return d.Held()
        redact = access.get_policy(tx, search.dataset).redact
        if not ingest.has_records(search, document):
            return d.Held(redact=redact)
        tally = ingest.tally(search, document)
        return d.Held(
            passages=tally.current,
            stamp=None if tally.stamp is None else tally.stamp ^ _rules(search),
            edition=tally.edition,
            checksum=tally.checksum,
            disk=tally.disk,
            is_known=bool(tally.checksum or ingest.newest(search, document)),
            redact=redact,
        )


def _options_of(record: Record) -> dict[str, Any]:
    """Return what new passages take from an earlier one. Dates and verification were true of its text alone."""
    names = "scope", "categories", "pinned", "importance", "confidence"
    metadata = {key: value for key, value in record.metadata.items() if key not in PLACE_KEYS}
    return {name: getattr(record, name) for name in names} | {"metadata": metadata}


def inherit(runtime: Runtime, caller: Caller, request: d.Inherit) -> d.Inherited:
    filing, document = request.filing, document_of(request.filing)
    with runtime.store.read() as tx:
        if (search := looking(tx, caller, filing.model_copy(update={"private": None}))) is None:
            return d.Inherited([{}])
        live = ingest.groups(search, document)
        keepers = {group.private_to for group in live} | _keepers(search, request, is_live=bool(live))
        ingested = [group for group in live if not group.is_correction] or live
        own = [group for group in ingested if group.author == caller.user]
        is_private = filing.private is None and caller.user in keepers
        own_copy = is_private and all(group.private_to for group in own) and bool(own or not live)
        meant = own if own and (own_copy or filing.private) else ingested
        newest = {group.scope: group.last for group in sorted(meant, key=lambda group: group.last)}
        models = records.with_seqs(tx, search.dataset, search.selection, newest.values())
        if not live and (last := ingest.newest(search, document)):
            models = [last]
    copies = [_options_of(model.record) for model in sorted(models, key=lambda model: -model.seq)] or [{}]
    is_withheld = bool(request.folder and keepers) and filing.private is None and not (live or is_private)
    return d.Inherited([copy | {"private": is_private} for copy in copies], own_copy, is_withheld)


def _keepers(search: Search, request: d.Inherit, *, is_live: bool) -> set[str]:
    """Return the users who keep the file private out of the caller's sight: retired, elsewhere or by another name."""
    document, user = document_of(request.filing), search.selection.reader
    twins = [] if request.fingerprint is None else ingest.private_twins(search, document, request.fingerprint)
    # Another user's own copy of the same bytes has no bearing, so theirs counts only if it was this file or is nearby.
    folder = request.folder and request.folder.rstrip("/") + "/"
    keepers = {
        keeper
        for keeper, source, disk in twins
        if keeper == user or (folder and (source.startswith(folder) or _on_disk(disk) == _on_disk(request.disk)))
    }
    everything = replace(search, selection=UNRESTRICTED)
    last = None if is_live else ingest.newest(everything, document)
    if last and last.private_to:
        is_shared = any(not group.private_to for group in ingest.groups(everything, document))
        keepers.update([last.private_to] if last.private_to == user or not is_shared else [])
    return keepers


def _on_disk(mark: str | None) -> list[str]:
    """Return the volume, folder and file of an `ingesting.disks.Mark`."""
    return (mark or "").split(":")[:3]


def find_private(runtime: Runtime, caller: Caller, request: d.FindPrivate) -> list[str]:
    with runtime.store.read() as tx:
        search = looking(tx, caller, request.filing)
        private = ingest.private_files(search, caller.user) if search else []
    renamed = ((old, request.files.get(_on_disk(disk)[-1])) for old, disk in private)
    return sorted({new for old, new in renamed if new and new != old})


def seal(runtime: Runtime, caller: Caller, request: d.Seal) -> bool:
    filing, document = request.filing, document_of(request.filing)
    with runtime.store.write() as tx:
        if (search := looking(tx, caller, filing, lock=True)) is None:
            return True
        if ingest.tally(search, document).checksum != request.checksum:
            return False
        if request.stamp is None:
            ingest.mark(search, document, stamp=None)
            return True
        stamp = request.stamp ^ _rules(search)
        ingest.mark(search, document, stamp=stamp, fingerprint=request.fingerprint, disk=request.disk)
        if filing.scope is not None:
            relocate.withdraw_history(search, document, caller.scope_for(filing.scope))
        return True


def hide(runtime: Runtime, caller: Caller, request: d.Hide) -> int:
    with runtime.store.write() as tx:
        search = looking(tx, caller, request.filing.model_copy(update={"private": None}), lock=True)
        return relocate.hide(search, caller, document_of(request.filing)) if search else 0


def move(runtime: Runtime, caller: Caller, request: d.Move) -> int:
    with runtime.store.write() as tx:
        search = looking(tx, caller, request.filing, lock=True)
        return relocate.move(search, request.filing.source, request.to) if search else 0


def sketch(runtime: Runtime, caller: Caller, request: d.Sketch) -> list[int]:
    with runtime.store.read() as tx:
        search = looking(tx, caller, request.filing)
        document = document_of(request.filing)
        return similarity.sketch(ingest.live_texts(search, document, similarity.PASSAGES)) if search else []


def digest(runtime: Runtime, caller: Caller, request: d.Digest) -> str:
    with runtime.store.read() as tx:
        search = looking(tx, caller, request.filing)
        return similarity.digest(ingest.live_texts(search, document_of(request.filing))) if search else ""


def align(runtime: Runtime, caller: Caller, request: d.Align) -> int:
    """Messages repeat a conversation from its start, or overlap its end, or else follow it."""
    with runtime.store.read() as tx:
        if (search := looking(tx, caller, request.filing)) is None:
            return 0
        held, policy = ingest.turns(search, document_of(request.filing)), access.get_policy(tx, search.dataset)
    notes = [note for note, _ in passages.admitted(request.filing, request.passages, policy, None)]
    texts = [passages.text_of(note) for note in notes]
    last = max(held, default=0)

    def fits(before: int) -> bool:
        return all(held.get(turn, text) == text for turn, text in enumerate(texts, before + 1))

    starts = (before for before in range(max(last - len(texts), 0), last) if before + 1 in held)
    return next(filter(fits, (0, *starts)), last)


def list_branches(runtime: Runtime, caller: Caller, request: d.ListBranches) -> list[tuple[str | None, int]]:
    with runtime.store.read() as tx:
        search = looking(tx, caller, request.filing)
        document = document_of(request.filing)
        threads = ingest.last_turns(search, document, request.edition, request.skip) if search else []
    return [(thread[len(thread_of(request.filing)) + 1 :] or None, last) for thread, last in threads]


def retire(runtime: Runtime, caller: Caller, request: d.Retire) -> int:
    filing = request.filing
    with runtime.store.write() as tx:
        if (search := looking(tx, caller, filing, lock=True)) is None:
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
        search = looking(tx, caller, request.filing)
        return ingest.files_in(search, request.filing.source, caller.user, request.skip) if search else []


def upload(runtime: Runtime, caller: Caller, request: d.Upload) -> Ingested:
    return request.carry_out()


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
