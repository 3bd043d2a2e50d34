"""The store's handlers for `memory.checkpoints`. Access to a thread of checkpoints follows its dataset and scope."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from reverie._protocol import checkpoints as c
from reverie._protocol.base import Caller, Request
from reverie._runtime import Runtime
from reverie._store import access, checkpoints, copies, erase, journal_queries, journals, removals, schema
from reverie._store.backend import DatasetRow, Transaction, from_micros
from reverie._store.checkpoints import CheckpointKey
from reverie._store.journals import Journal
from reverie._text import checkpoint_copies
from reverie._text.record_copies import Index, Marks, find
from reverie._write import derived
from reverie.errors import Conflict, InvalidInput, NotFound

#: Ids sort as text, so generated ids are padded to this many digits.
_ID_DIGITS = 12


def _find_thread(tx: Transaction, dataset: DatasetRow | None, scope: str, thread: str) -> Journal | None:
    name = checkpoints.journal_name(scope, thread)
    found = journals.find_journal(tx, dataset, "checkpoints", name) if dataset else None
    return found if found and found.scope == scope else None


def _lock_dataset(tx: Transaction, caller: Caller, name: str | None) -> DatasetRow:
    dataset = access.lock_for_writing(tx, caller, *access.write_target(tx, caller, name))
    access.check_rights(tx, caller, dataset, "write")
    return dataset


def _create_thread(tx: Transaction, caller: Caller, dataset: DatasetRow, scope: str, thread: str) -> Journal:
    name = checkpoints.journal_name(scope, thread)
    return journals.create(tx, dataset, "checkpoints", name, author=caller.user, scope=scope)


@contextmanager
def _writing(
    runtime: Runtime, caller: Caller, request: c.OfThread[Any]
) -> Iterator[tuple[Transaction, DatasetRow, Journal]]:
    """Open a write transaction on the requested thread, creating the thread if it does not exist."""
    scope, thread = caller.scope_for(request.scope), request.thread
    with runtime.store.write() as tx:
        dataset = _lock_dataset(tx, caller, request.dataset)
        journal = _find_thread(tx, dataset, scope, thread) or _create_thread(tx, caller, dataset, scope, thread)
        yield tx, dataset, journal
        journals.save(tx, journal)


def _next_id(tx: Transaction, journal: Journal, namespace: str) -> str:
    last = next((key.id for key in checkpoints.list_keys(tx, journal, namespace, limit=1)), "0" * _ID_DIGITS)
    if not (last.isascii() and last.isdigit() and len(last) == _ID_DIGITS):
        raise InvalidInput("this thread's checkpoints have ids of their own; give one that sorts after them")
    return f"{int(last) + 1:0{_ID_DIGITS}}"


def _mark_copies(tx: Transaction, dataset: DatasetRow, journal: Journal, value: Any, given: Marks) -> Any:
    """Return `value` wrapped with the ids of the records that it quotes, so that erasing a record erases the quote.

    The records quoted in the thread's last checkpoint are looked for too, since a resumed thread has not read them.
    """
    index = Index()
    for known in (given, checkpoints.last_marks(tx, journal)):
        for id, fragments in known.items():
            index.add(id, fragments)
    copied = set(find(checkpoint_copies.searchable(value), [index]))
    existing = copies.not_erased(tx, dataset, {id for id, _ in copied})
    marks: Marks = {}
    for id, fragment in sorted(copied):
        for original in derived.originals(tx, id, existing.get(id)):
            marks.setdefault(original, []).append(fragment)
    return checkpoint_copies.wrap(value, marks)


def put(runtime: Runtime, caller: Caller, request: c.Put) -> str:
    with _writing(runtime, caller, request) as (tx, dataset, journal):
        id = request.id or _next_id(tx, journal, request.namespace)
        body = _mark_copies(tx, dataset, journal, request.state, request.copies)
        checkpoints.put_checkpoint(tx, journal, CheckpointKey(request.namespace, id), caller.user, body)
    return id


def attach(runtime: Runtime, caller: Caller, request: c.Attach) -> None:
    with _writing(runtime, caller, request) as (tx, dataset, journal):
        key = CheckpointKey(request.namespace, request.id)
        bodies = {
            name: _mark_copies(tx, dataset, journal, {name: value}, request.copies)
            for name, value in request.attachments.items()
        }
        checkpoints.attach(tx, journal, key, caller.user, bodies, replace=request.replace)


def list_checkpoints(runtime: Runtime, caller: Caller, request: c.ListCheckpoints) -> list[c.Checkpoint]:
    with runtime.store.read() as tx:
        dataset = access.require_dataset(tx, caller, request.dataset, "read")
        if not (journal := _find_thread(tx, dataset, caller.scope_for(request.scope), request.thread)):
            return []
        found = checkpoints.list_keys(
            tx, journal, request.namespace, id=request.id, before=request.before, limit=request.limit
        )
        return checkpoints.read_checkpoints(tx, journal, found, caller, redact=access.get_policy(tx, dataset).redact)


def list_threads(runtime: Runtime, caller: Caller, request: c.ListThreads) -> list[c.CheckpointThread]:
    wanted = (schema.journals.c.kind == "checkpoints") & journal_queries.in_scope(caller.scope_for(request.scope))
    with runtime.store.read() as tx:
        dataset = access.require_dataset(tx, caller, request.dataset, "read")
        found = journals.matching(tx, dataset, wanted) if dataset else []
    return [
        c.CheckpointThread(
            name=checkpoints.thread_name(journal),
            scope=journal.scope,
            author=journal.author,
            created_at=from_micros(journal.created_at),
            updated_at=from_micros(journal.updated_at),
        )
        for journal in found
    ]


def copy(runtime: Runtime, caller: Caller, request: c.Copy) -> None:
    scope = caller.scope_for(request.scope)
    with runtime.store.write() as tx:
        dataset = _lock_dataset(tx, caller, request.dataset)
        access.check_rights(tx, caller, dataset, "read")
        if not (source := _find_thread(tx, dataset, scope, request.thread)):
            raise NotFound(f"there is no thread {request.thread!r}")
        if _find_thread(tx, dataset, scope, request.to):
            raise Conflict(f"the thread {request.to!r} already exists; forget it first, or choose another name")
        target = _create_thread(tx, caller, dataset, scope, request.to)
        # Entries keep their authors, so that forgetting a user reaches the copy too.
        journal_queries.restore(tx, target, journals.read_entries(tx, source))


def _thread_to_erase(tx: Transaction, caller: Caller, request: c.OfThread[Any]) -> Journal | None:
    """Lock and return the requested thread, if it exists. The caller needs the "delete" right."""
    found = access.require_dataset(tx, caller, request.dataset, "delete")
    if dataset := found and tx.lock(found):
        access.check_rights(tx, caller, dataset, "delete")
    return _find_thread(tx, dataset, caller.scope_for(request.scope), request.thread)


def _erase(tx: Transaction, journal: Journal, keys: Sequence[CheckpointKey]) -> int:
    """Erase the checkpoints with these `keys`, and return how many. A thread that is left empty is erased too."""
    if keys:
        erase.mark_erased(tx)
        removals.add_journal(tx, journal.dataset_id, journal.kind, journal.name, journal.created_at)
        checkpoints.remove_checkpoints(tx, journal, keys)
        if not journals.read_entries(tx, journal, limit=1):
            journals.erase(tx, journal)
    return len(keys)


def prune(runtime: Runtime, caller: Caller, request: c.Prune) -> int:
    """Erase all but the newest `request.keep` checkpoints of each namespace, and return how many were erased."""
    with runtime.store.write() as tx:
        if not (journal := _thread_to_erase(tx, caller, request)):
            return 0
        seen: Counter[str] = Counter()
        keys = []
        for key in checkpoints.list_keys(tx, journal):
            seen[key.namespace] += 1
            if seen[key.namespace] > request.keep:
                keys.append(key)
        return _erase(tx, journal, keys)


def forget(runtime: Runtime, caller: Caller, request: c.ForgetCheckpoints) -> int:
    with runtime.store.write() as tx:
        if not (journal := _thread_to_erase(tx, caller, request)):
            return 0
        found = checkpoints.list_keys(tx, journal, request.namespace)
        if request.ids is None and request.namespace is None:
            journals.erase(tx, journal)
            return len(found)
        ids = set(request.ids or ())
        return _erase(tx, journal, [key for key in found if not ids or key.id in ids])


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    c.Put: put,
    c.Attach: attach,
    c.ListCheckpoints: list_checkpoints,
    c.ListThreads: list_threads,
    c.Copy: copy,
    c.Prune: prune,
    c.ForgetCheckpoints: forget,
}
