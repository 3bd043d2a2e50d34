"""The store's side of an ingest: which of a document's records are the caller's to replace, and the smaller steps."""

from collections.abc import Callable
from typing import Any

from reverie.requests import Caller, Request
from reverie.requests import documents as d
from reverie.runtime import Runtime
from reverie.store import documents, policies
from reverie.store.schema import label_id
from reverie.store.selection import Search
from reverie.writing import forgetting, passages, superseding
from reverie.writing.passages import document_of, looking, thread_of


def _state(search: Search, tally: documents.Tally) -> int:
    """A stamp is stored mixed with this, so it reads back only while the records and the policy are as they were."""
    return label_id(repr((tally.checksum, tally.current, policies.get(search.tx, search.dataset))))


def survey(runtime: Runtime, caller: Caller, request: d.Survey) -> d.Held:
    with runtime.store.read() as tx:
        if (search := looking(tx, caller, request.filing)) is None:
            return d.Held(0, None)
        tally = documents.tally(search, document_of(request.filing))
        return d.Held(tally.current, None if tally.stamp is None else tally.stamp ^ _state(search, tally))


def seal(runtime: Runtime, caller: Caller, request: d.Seal) -> bool:
    document = document_of(request.filing)
    with runtime.store.write() as tx:
        if (search := looking(tx, caller, request.filing, lock=True)) is None:
            return True
        tally = documents.tally(search, document)
        if tally.checksum != request.checksum:
            return False
        if tally.first and request.stamp is not None:
            documents.stamp(search, document, tally.first, request.stamp ^ _state(search, tally))
        return True


def align(runtime: Runtime, caller: Caller, request: d.Align) -> int:
    """Messages repeat a conversation from its start, or overlap its end, or else follow it."""
    with runtime.store.read() as tx:
        if (search := looking(tx, caller, request.filing)) is None:
            return 0
        held, policy = documents.turns(search, document_of(request.filing)), policies.get(tx, search.dataset)
    notes = [note for note, _ in passages.admitted(request.filing, request.passages, policy, None)]
    texts = [documents.text_id(note.title, note.speaker, note.text) for note in notes]
    last = max(held, default=0)

    def fits(before: int) -> bool:
        return all(held.get(turn, text) == text for turn, text in enumerate(texts, before + 1))

    starts = (before for before in range(max(last - len(texts), 0), last) if before + 1 in held)
    return next(filter(fits, (0, *starts)), last)


def list_branches(runtime: Runtime, caller: Caller, request: d.ListBranches) -> list[tuple[str | None, int]]:
    with runtime.store.read() as tx:
        search = looking(tx, caller, request.filing)
        threads = documents.last_turns(search, document_of(request.filing), request.skip) if search else []
    return [(thread[len(thread_of(request.filing)) + 1 :] or None, last) for thread, last in threads]


def retire(runtime: Runtime, caller: Caller, request: d.Retire) -> int:
    filing = request.filing
    with runtime.store.write() as tx:
        if (search := looking(tx, caller, filing, lock=True)) is None:
            return 0
        thread = thread_of(filing, request.branch)
        ended = documents.at_turns(search, document_of(filing), thread, request.after + 1, request.after + d.BATCH)
        for old in ended:
            superseding.end(tx, search.selection, old, filing.at or tx.time)
        return len(ended)


def list_sources(runtime: Runtime, caller: Caller, request: d.ListSources) -> list[str]:
    with runtime.store.read() as tx:
        search = looking(tx, caller, request.filing)
        return documents.sources_in(search, request.filing.source, request.skip) if search else []


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    d.Survey: survey,
    d.Align: align,
    d.Put: passages.put,
    d.Seal: seal,
    d.ListBranches: list_branches,
    d.Retire: retire,
    d.ListSources: list_sources,
    d.ForgetPath: forgetting.forget,
}
