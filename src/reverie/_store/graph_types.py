"""A dataset's graph types. They are in a keyed record, so they are versioned, exported and erased like any other."""

from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from reverie._protocol.graph_edits import STATED, GraphTypes
from reverie._store import records
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection

KEY = "reverie:graph-types"

_SHARED = Selection("", "/", status="current", key=KEY)


@cache
def _adapter() -> TypeAdapter[GraphTypes]:
    return TypeAdapter(GraphTypes)


def as_metadata(types: GraphTypes) -> dict[str, Any]:
    return {KEY: _adapter().dump_python(types, mode="json"), STATED: {"relations": []}}


def holders(tx: Transaction, dataset: DatasetRow) -> list[Stored]:
    """The current record, if there is one."""
    seqs = Search(tx, dataset, _SHARED).everything().tolist()
    return [one for one in records.with_seqs(tx, dataset, _SHARED, seqs) if one.record.scope == "/"] if seqs else []


def get(tx: Transaction, dataset: DatasetRow | None) -> GraphTypes:
    for stored in holders(tx, dataset) if dataset else ():
        # Some other note under this key defines nothing, and must not stop the dataset's writes.
        with suppress(ValidationError):
            return _adapter().validate_python(stored.record.metadata.get(KEY))
    return GraphTypes()
