"""Choosing the procedures to suggest for a goal."""

from collections.abc import Sequence

from reverie.procedure import Procedure, ProcedureStep
from reverie.requests import Caller
from reverie.requests.learning import FindProcedures
from reverie.runtime import Runtime
from reverie.store import access, rows
from reverie.store.selection import Search, Selection


def _visible(runtime: Runtime, caller: Caller, name: str | None, scope: str | None) -> list[Procedure]:
    selection = Selection.of(caller, scope, status="current", kinds=("procedure",))
    with runtime.store.read() as tx:
        if (dataset := access.require(tx, caller, name, "read")) is None:
            return []
        found = rows.with_seqs(tx, dataset, selection, Search(tx, dataset, selection).everything().tolist())
    return [
        Procedure(
            id=record.id,
            name=record.title or "",
            version=record.metadata["version"],
            steps=[ProcedureStep(**step) for step in record.metadata["steps"]],
            successes=record.metadata["successes"],
        )
        for record in (stored.record for stored in found)
        if record.derived
    ]


def offer(runtime: Runtime, caller: Caller, request: FindProcedures) -> list[Procedure]:
    return _visible(runtime, caller, request.dataset, request.scope)[: request.limit]


def with_ids(runtime: Runtime, caller: Caller, dataset: str | None, ids: Sequence[str]) -> list[Procedure]:
    """Those of these procedures that still exist, in the order given."""
    found = {procedure.id: procedure for procedure in _visible(runtime, caller, dataset, None)}
    return [found[id] for id in ids if id in found]
