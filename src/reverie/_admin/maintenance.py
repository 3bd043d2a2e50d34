"""Operations on the store itself: filling in vectors, changing the embedder, compaction, backup and health checks."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import true

from reverie._claims import upkeep
from reverie._models.embedder.protocol import embed_documents
from reverie._protocol.admin import Backup, CatchUp, Compact, Doctor, IsStoreFile, SwitchEmbedder
from reverie._protocol.base import Caller, Request
from reverie._runtime import Runtime, as_embedder, embedder_setting
from reverie._store import access, backend, erase, insert, maintenance
from reverie._store.backend import Clause, Transaction
from reverie._store.records import UNRESTRICTED
from reverie._store.selection import Selection
from reverie._types.records import Progress
from reverie._types.reports import Check, Health
from reverie._write import session_expiry
from reverie._write.prepare import text_to_embed
from reverie.errors import ModelError, StoreError, StoreUnavailable

_Scan = Callable[[Transaction], Iterator[str]]

#: Each batch commits, so a crash loses the embeddings of at most this many records.
_BATCH = 256
#: The most faults that one check lists.
_MAX_FAULTS = 5
_RESTORE = "restore a backup; without one, save what `reverie export` can still read"
_REBUILD = "rebuild the store: `reverie export --secrets` it, and `reverie load` the file into a new one"
_RESTORE_OR_SALVAGE = f"restore a backup; or, to keep the rest, {_REBUILD}"
_REBUILD_OR_RESTORE = f"{_REBUILD}; if that fails, restore a backup"

#: Each scan's name, the function that yields its faults, the detail if it finds none, and the advice if it finds some.
_SCANS: list[tuple[str, _Scan, str, str]] = [
    ("integrity", maintenance.check_integrity, "the database reports no damage", f"try REINDEX; else {_RESTORE}"),
    ("schema", maintenance.check_schema, "every table and index is there", _REBUILD_OR_RESTORE),
    ("counters", maintenance.check_counters, "each dataset's totals match its rows", _REBUILD),
    ("contents", maintenance.check_contents, "records and texts match", _RESTORE_OR_SALVAGE),
    ("journals", maintenance.check_journals, "runs and checkpoints are whole", f"restore a backup; or {_REBUILD}"),
    ("keywords", maintenance.check_keywords, "the keyword index matches the records", _REBUILD),
    ("links", maintenance.check_links, "every link joins two records", _REBUILD),
    ("vectors", maintenance.check_vectors, "the vectors match the records", _REBUILD),
]


def fill_vectors(runtime: Runtime, among: Clause, limit: int, reach: Selection = UNRESTRICTED) -> int:
    """Embed up to `limit` records that lack vectors, and return how many. `among` filters datasets, `reach` records."""
    with runtime.store.read() as tx:
        if not (waiting := insert.unembedded(tx, among, reach, limit)):
            return 0
        embedder = runtime.embedding.embedder(tx)
    vectors = embed_documents(embedder, [text_to_embed(stored.record) for stored in waiting])
    with runtime.store.write() as tx:
        runtime.embedding.confirm(tx, embedder, claim=True)
        by_seq = {stored.seq: own for stored, own in zip(waiting, vectors, strict=True)}
        insert.fill_vectors(tx, waiting[0].dataset, by_seq)
    return len(waiting)


def catch_up(runtime: Runtime, caller: Caller, request: CatchUp) -> Progress:
    with runtime.store.read() as tx:
        among, reach = access.readable(tx, caller), Selection.of(caller)
        waiting = insert.count_unembedded(tx, among, reach)
    done = fill_vectors(runtime, among, _BATCH, reach)
    if not done:
        runtime.store.finish_erasure(wait=True)
        return upkeep.flush(runtime, caller)
    return Progress(done, max(waiting - done, 0))


def switch_embedder(runtime: Runtime, caller: Caller, request: SwitchEmbedder) -> None:
    caller.require_store_owner("re-embedding")
    embedder = as_embedder(request.embedder)
    embed_documents(embedder, ["The old vectors are dropped only for an embedder that works."])
    wanted = embedder_setting(embedder)
    with runtime.store.write(exclusive=True) as tx:
        recorded = backend.get_setting(tx, "embedder") or {}
        if any(recorded.get(part) != wanted[part] for part in ("name", "dimensions")):
            insert.clear_vectors(tx)
        backend.put_setting(tx, "embedder", wanted)
    runtime.embedding.chosen = embedder


def compact(runtime: Runtime, caller: Caller, request: Compact) -> None:
    caller.require_store_owner("compacting")
    with runtime.store.write() as tx:
        session_expiry.erase_expired(tx)
    runtime.store.backend.compact()
    with runtime.store.write() as tx:
        erase.mark_erased(tx)  # Compacting wrote the database to the write-ahead log, so have that emptied too.


def is_store_file(runtime: Runtime, caller: Caller, request: IsStoreFile) -> bool:
    return maintenance.is_store_file(runtime.store.backend, Path(request.path))


def backup(runtime: Runtime, caller: Caller, request: Backup) -> int:
    caller.require_store_owner("a backup")
    return maintenance.backup(runtime.store, Path(request.path), overwrite=request.overwrite)


def doctor(runtime: Runtime, caller: Caller, request: Doctor) -> Health:
    caller.require_store_owner("doctor")
    with runtime.store.read():  # A store that cannot be reached at all is an error, not a list of failed checks.
        pass
    runners = {scan[0]: partial(_run_scan, runtime, *scan) for scan in _SCANS}
    runners |= {"pending": partial(_check_pending, runtime), "embedder": partial(_check_embedder, runtime)}
    checks = []
    for name, run in runners.items():
        try:
            checks.append(run())
        except StoreUnavailable:
            raise
        except StoreError as error:
            checks.append(Check(name, "failed", f"could not be checked: {error}", _RESTORE))
    return Health(all(check.status != "failed" for check in checks), checks)


def _run_scan(runtime: Runtime, name: str, scan: _Scan, detail: str, advice: str) -> Check:
    with runtime.store.read() as tx:
        faults = list(islice(scan(tx), _MAX_FAULTS + 1))
    if not faults:
        return Check(name, "ok", detail)
    more = "; and more" if faults[_MAX_FAULTS:] else ""
    return Check(name, "failed", "; ".join(faults[:_MAX_FAULTS]) + more, advice)


def _check_pending(runtime: Runtime) -> Check:
    with runtime.store.read() as tx:
        waiting = [f"records with no vector yet: {count:,}"] if (count := insert.count_unembedded(tx, true())) else []
        if backend.get_setting(tx, "erasure_due"):
            waiting.append("an erasure has not cleared its old copies")
    if waiting:
        return Check("pending", "warning", "; ".join(waiting), "run `reverie flush`")
    return Check("pending", "ok", "no work is waiting")


def _check_embedder(runtime: Runtime) -> Check:
    try:
        embedder = runtime.embedder()
        embed_documents(embedder, ["Does the embedder answer?"])
        with runtime.store.read() as tx:
            runtime.embedding.confirm(tx, embedder)
    except ModelError as error:
        advice = "make the store's embedder available, or move to another with `reverie reembed MODEL`"
        return Check("embedder", "failed", str(error), advice)
    return Check("embedder", "ok", f"{embedder.name} answers, with {embedder.dimensions} dimensions")


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    CatchUp: catch_up,
    SwitchEmbedder: switch_embedder,
    Compact: compact,
    IsStoreFile: is_store_file,
    Backup: backup,
    Doctor: doctor,
}
