"""Work on the store itself: missing vectors, a change of embedder, and compaction."""

from reverie._models.embedder.protocol import embed_documents
from reverie._protocol.admin import CatchUp, Compact, SwitchEmbedder
from reverie._protocol.base import Caller
from reverie._runtime import Runtime, as_embedder, identity
from reverie._store import access, backlog, erase, settings
from reverie._store.backend import Test
from reverie._store.records import UNRESTRICTED
from reverie._store.selection import Selection
from reverie._types.records import Progress
from reverie._write import session_expiry
from reverie._write.prepare import searchable

#: Each batch commits, so this is the most that a kill can cost.
_BATCH = 256


def fill_vectors(runtime: Runtime, among: Test, limit: int, reach: Selection = UNRESTRICTED) -> int:
    """Embed up to `limit` records within `reach` that have no vectors yet, in these datasets."""
    with runtime.store.read() as tx:
        if not (waiting := backlog.waiting(tx, among, reach, limit)):
            return 0
        embedder = runtime.embedding.embedder(tx)
    vectors = embed_documents(embedder, [searchable(stored.record) for stored in waiting])
    with runtime.store.write() as tx:
        runtime.embedding.confirm(tx, embedder, claim=True)
        backlog.fill(tx, waiting[0].dataset, {stored.seq: own for stored, own in zip(waiting, vectors, strict=True)})
    return len(waiting)


def catch_up(runtime: Runtime, caller: Caller, request: CatchUp) -> Progress:
    with runtime.store.read() as tx:
        among, reach = access.readable(tx, caller), Selection.of(caller)
        waiting = backlog.count(tx, among, reach)
    done = fill_vectors(runtime, among, _BATCH, reach)
    if not done:
        runtime.store.finish_erasure(wait=True)
    return Progress(done, max(waiting - done, 0))


def switch_embedder(runtime: Runtime, caller: Caller, request: SwitchEmbedder) -> None:
    caller.require_store_owner("re-embedding")
    embedder = as_embedder(request.embedder)
    embed_documents(embedder, ["The old vectors are dropped only for an embedder that works."])
    wanted = identity(embedder)
    with runtime.store.write(exclusive=True) as tx:
        recorded = settings.get(tx, "embedder") or {}
        if any(recorded.get(part) != wanted[part] for part in ("name", "dimensions")):
            backlog.restart(tx)
        settings.put(tx, "embedder", wanted)
    runtime.embedding.chosen = embedder


def compact(runtime: Runtime, caller: Caller, request: Compact) -> None:
    caller.require_store_owner("compacting")
    with runtime.store.write() as tx:
        session_expiry.erase_expired(tx)
    runtime.store.backend.compact()
    with runtime.store.write() as tx:
        erase.mark(tx)  # The rewrite went through the log, which can now be emptied.
