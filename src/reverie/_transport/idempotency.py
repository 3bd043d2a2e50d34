"""Idempotency keys: a write, the note that it was made and its reply commit together, or none of them does.

Nothing is claimed beforehand, so a killed process leaves nothing to clean up. Two copies of a request may both run, and
the one that comes second to note its key is rolled back and given the other's reply.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from reverie._ingest.passages import looking
from reverie._protocol.admin import CatchUp, Compact
from reverie._protocol.base import Caller, Request
from reverie._protocol.ingest import Filing, Placed, Upload
from reverie._protocol.learning import Learn
from reverie._protocol.sessions import Condense
from reverie._protocol.wire import codec, routes
from reverie._protocol.write import Improve
from reverie._store import idempotency
from reverie._store.backend import Transaction, holding
from reverie._store.database import Store
from reverie._types.records import Progress, Saved
from reverie._types.reports import Ingested
from reverie.errors import Conflict, ReverieError, StoreError

#: These call models between their transactions, so none can be held open. Each does only what is still to be done.
_IN_STEPS = (CatchUp, Compact, Condense, Improve, Learn)
_KEY_REUSED = "this idempotency key was used for another request; give each write a key of its own"


def once(store: Store, caller: Caller, key: str, request: Request[Any], carry_out: Callable[[], Any]) -> Any:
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
                return _first_upload(store, caller, id, digest, request)
            return _first_time(store, id, digest, request, carry_out)
        except ReverieError as error:  # Its twin's change may be what was in its way.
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


def _first_upload(store: Store, caller: Caller, id: bytes, digest: bytes, request: Upload) -> Ingested:
    """An upload takes many transactions, so its key is noted in one more, before its reply is sent."""
    result = request.carry_out()
    with store.write() as tx:
        options = request.files[0][0]
        looking(tx, caller, Filing.of(source="any", dataset=options.dataset, session=options.session), lock=True)
        if not idempotency.add(tx, id, digest, bare := _bare(result), _whole(tx, result, bare)):
            raise Conflict("this write was made by another request with the same idempotency key")
    return result


def _first_time(store: Store, id: bytes, digest: bytes, request: Request[Any], carry_out: Callable[[], Any]) -> Any:
    if isinstance(request, _IN_STEPS):
        if bare := _bare(result := carry_out()):
            with store.write() as tx:
                idempotency.add(tx, id, digest, bare, None)
        return result
    with holding() as held:
        result = carry_out()
        if held.tx and not idempotency.add(held.tx, id, digest, bare := _bare(result), _whole(held.tx, result, bare)):
            raise Conflict("this write was made by another request with the same idempotency key")
    return result


def _bare(result: object) -> str | None:
    """The reply with no one's text in it, if it has such a form. An erasure leaves that."""
    if isinstance(result, Saved):
        result = replace(result, related=[])
    elif isinstance(result, list) and all(isinstance(one, Saved) for one in result):
        result = [replace(one, related=[]) for one in result]
    elif isinstance(result, Ingested):
        result = Ingested([replace(file, source="", message=None, flaws=[]) for file in result.files])
    elif not isinstance(result, int | Progress | Placed | None):
        return None
    return codec.dumps(result).decode()


def _whole(tx: Transaction, result: object, bare: str | None) -> tuple[int, str] | None:
    """The reply and the one dataset that it can quote. A run also locks its session, but quotes only its journal."""
    homes = [id for id, is_session in tx.locked.items() if bare or not is_session] or [*tx.locked]
    reply = codec.dumps(result).decode()
    return (homes[0], reply) if len(homes) == 1 and reply != bare else None
