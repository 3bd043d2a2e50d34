"""Checks of a whole store, each with what to do if it fails."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from sqlalchemy import true

from reverie._models.embedder.protocol import embed_documents
from reverie._runtime import Runtime
from reverie._store import backlog, maintenance, settings
from reverie._store.backend import Transaction
from reverie._types.reports import Check, Health
from reverie.errors import ModelError, StoreError, StoreUnavailable

_SHOWN = 5
_RESTORE = "restore a backup; without one, save what `reverie export` can still read"
_REBUILD = "rebuild the store: `reverie export --secrets` it, and `reverie load` the file into a new one"

#: Each search's name, what passing it means, and what to do otherwise.
_SEARCHES: list[tuple[str, Callable[[Transaction], Iterator[str]], str, str]] = [
    ("integrity", maintenance.integrity, "the database reports no damage", f"try REINDEX; else {_RESTORE}"),
    ("schema", maintenance.layout, "every table and index is there", f"{_REBUILD}; if that fails, restore a backup"),
    ("counters", maintenance.counters, "each dataset's totals match its rows", _REBUILD),
    (
        "contents",
        maintenance.contents,
        "records and texts match",
        f"restore a backup; or, to keep the rest, {_REBUILD}",
    ),
    ("journals", maintenance.journals, "runs and checkpoints are whole", f"restore a backup; or {_REBUILD}"),
    ("keywords", maintenance.keywords, "the keyword index matches the records", _REBUILD),
    ("links", maintenance.links, "every link joins two records", _REBUILD),
    ("vectors", maintenance.vectors, "the vectors match the records", _REBUILD),
]


def examine(runtime: Runtime) -> Health:
    with runtime.store.read():  # A store that cannot be reached at all is an error, not a list of failed checks.
        pass
    examinations = {search[0]: partial(_search, runtime, *search) for search in _SEARCHES}
    examinations |= {"pending": partial(_pending, runtime), "embedder": partial(_embedder, runtime)}
    checks = []
    for name, examination in examinations.items():
        try:
            checks.append(examination())
        except StoreUnavailable:
            raise
        except StoreError as error:
            checks.append(Check(name, "failed", f"could not be checked: {error}", _RESTORE))
    return Health(all(check.status != "failed" for check in checks), checks)


def _search(
    runtime: Runtime, name: str, search: Callable[[Transaction], Iterator[str]], sound: str, advice: str
) -> Check:
    with runtime.store.read() as tx:
        faults = list(islice(search(tx), _SHOWN + 1))
    if not faults:
        return Check(name, "ok", sound)
    return Check(name, "failed", "; ".join(faults[:_SHOWN]) + ("; and more" if faults[_SHOWN:] else ""), advice)


def _pending(runtime: Runtime) -> Check:
    with runtime.store.read() as tx:
        waiting = [f"records with no vector yet: {count:,}"] if (count := backlog.count(tx, true())) else []
        if settings.get(tx, "erasure_due"):
            waiting.append("an erasure has not cleared its old copies")
    if waiting:
        return Check("pending", "warning", "; ".join(waiting), "run `reverie flush`")
    return Check("pending", "ok", "no work is waiting")


def _embedder(runtime: Runtime) -> Check:
    try:
        embedder = runtime.embedder()
        embed_documents(embedder, ["Does the embedder answer?"])
        with runtime.store.read() as tx:
            runtime.embedding.confirm(tx, embedder)
    except ModelError as error:
        advice = "make the store's embedder available, or move to another with `reverie reembed MODEL`"
        return Check("embedder", "failed", str(error), advice)
    return Check("embedder", "ok", f"{embedder.name} answers, with {embedder.dimensions} dimensions")
