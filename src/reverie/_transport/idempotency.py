"""Idempotency keys, which make a retried write take effect once.

A write, its key and its reply commit in one transaction. Nothing is reserved beforehand, so a killed process leaves
nothing to clean up. If two copies of a request run at once, the second to store its key is rolled back and gets the
reply of the first.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from reverie._ingest.passages import search_document
from reverie._protocol.admin import CatchUp, Compact
from reverie._protocol.base import Caller, Request
from reverie._protocol.ingest import Filing, PutCounts, Upload
from reverie._protocol.learning import Learn
from reverie._protocol.sessions import Condense
from reverie._protocol.wire import codec, routes
from reverie._protocol.write import Improve
from reverie._store import idempotency
from reverie._store.backend import Transaction, deferred_commit
from reverie._store.database import Store
from reverie._types.records import Progress, Saved
from reverie._types.reports import Ingested
from reverie.errors import Conflict, ReverieError, StoreError

#: These call models between transactions, so no transaction can be held open. Repeating one does only the work left.
_MULTI_TRANSACTION = (CatchUp, Compact, Condense, Improve, Learn)
_KEY_REUSED = "this idempotency key was used for another request; give each write a key of its own"


def execute_once(store: Store, caller: Caller, key: str, request: Request[Any], execute: Callable[[], Any]) -> Any:
    """Return `execute()`, or the saved result if the caller has already used the idempotency key `key`."""
    id = _hash("id", caller.user, key)
    route = "ingest" if isinstance(request, Upload) else routes.NAMES[type(request)]
    # The key is not stored, so with it mixed in, the digest cannot confirm a guess at a forgotten text.
    digest = _hash(key, route, codec.encode_view(caller), request)

    def earlier() -> idempotency.Attempt | None:
        with store.read() as tx:
            return idempotency.find(tx, id)

    if not (attempt := earlier()):
        try:
            if isinstance(request, Upload):
                return _upload_and_record(store, caller, id, digest, request)
            return _execute_and_record(store, id, digest, request, execute)
        except ReverieError as error:  # A concurrent copy of the request may have caused it.
            if isinstance(error, StoreError) or not (attempt := earlier()):
                raise
    if attempt.digest and attempt.digest != digest:  # A migration empties the digests that it cannot recompute.
        raise Conflict(_KEY_REUSED)
    if attempt.reply is None:
        raise Conflict("this write was already made and is not made again, but its reply has been erased since")
    try:
        return codec.decode_result(type(request), attempt.reply.encode())
    except ValidationError:
        raise Conflict(_KEY_REUSED) from None


def _hash(*parts: object) -> bytes:
    return hashlib.blake2b(codec.dumps(parts), digest_size=16).digest()


def _upload_and_record(store: Store, caller: Caller, id: bytes, digest: bytes, request: Upload) -> Ingested:
    """Ingest an upload, which takes many transactions, and then save its idempotency key and result in one more."""
    result = request.run_ingest()
    with store.write() as tx:
        options, _ = request.files[0]
        filing = Filing.of(source="any", dataset=options.dataset, session=options.session)
        search_document(tx, caller, filing, lock=True)  # Locks the dataset, which the full reply is stored in.
        _record(tx, id, digest, result)
    return result


def _execute_and_record(
    store: Store, id: bytes, digest: bytes, request: Request[Any], execute: Callable[[], Any]
) -> Any:
    """Call `execute`, and save the idempotency key and the result in the last transaction that it makes."""
    if isinstance(request, _MULTI_TRANSACTION):
        if stripped := _reply_without_text(result := execute()):
            with store.write() as tx:
                idempotency.add(tx, id, digest, stripped, None)
        return result
    with deferred_commit() as held:
        result = execute()
        if held.tx:
            _record(held.tx, id, digest, result)
    return result


def _record(tx: Transaction, id: bytes, digest: bytes, result: object) -> None:
    """Save an idempotency key with its `result`, or raise `Conflict` if another request saved the key first.

    The full result is kept only if it can quote just one dataset, so that an erasure in that dataset can remove it.
    """
    stripped, reply = _reply_without_text(result), codec.dumps(result).decode()
    # A run's session is locked, but never quoted.
    datasets = [dataset for dataset, is_session in tx.locked.items() if stripped or not is_session] or [*tx.locked]
    full = (datasets[0], reply) if len(datasets) == 1 and reply != stripped else None
    if not idempotency.add(tx, id, digest, stripped, full):
        raise Conflict("this write was made by another request with the same idempotency key")


def _reply_without_text(result: object) -> str | None:
    """Return `result` as JSON with all record text removed, or None if its type does not allow that."""
    if isinstance(result, Saved):
        result = replace(result, related=[])
    elif isinstance(result, list) and all(isinstance(one, Saved) for one in result):
        result = [replace(one, related=[]) for one in result]
    elif isinstance(result, Ingested):
        result = Ingested([replace(file, source="", message=None, flaws=[]) for file in result.files])
    elif not isinstance(result, int | Progress | PutCounts | None):
        return None
    return codec.dumps(result).decode()
