"""`improve`, `cognify` and `forget`."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from reverie import InvalidInput, NotFound
from reverie._protocol.base import OMITTED
from reverie.compat.cognee import catalogue
from reverie.compat.cognee._connection import DEFAULT_DATASET, Client, client, threaded
from reverie.compat.cognee._results import Dataset, RunInfo
from reverie.compat.cognee.exceptions import refuse


@threaded
def improve(
    dataset: str | UUID = DEFAULT_DATASET,
    *,
    session_ids: Sequence[str] | None = None,
    build_global_context_index: bool = False,
    user: object = OMITTED,
    **unsupported: object,
) -> dict[UUID, RunInfo]:
    """Promote all of the sessions' notes, merge and summarise. The index is the graph, which an LLM then extends."""
    refuse("improve", unsupported)
    own = client(user)
    if found := catalogue.named(own, [dataset], to_change=True):
        return _enrich(own, found[0].name, session_ids, graph=build_global_context_index)
    if isinstance(dataset, UUID):
        raise NotFound(f"there is no dataset with the id {dataset}")
    return _enrich(own, dataset, session_ids, graph=build_global_context_index) if session_ids else {}


@threaded
def cognify(datasets: object = OMITTED, user: object = OMITTED, **unsupported: object) -> dict[UUID, RunInfo]:
    """Finish the work on what was added."""
    refuse("cognify", unsupported)
    own = client(user)
    found = [
        one for one in catalogue.named(own, datasets, to_change=True) if datasets is not OMITTED or "/" not in one.name
    ]
    return {id: run for one in found for id, run in _enrich(own, one.name, None, graph=True).items()}


def _enrich(own: Client, name: str, sessions: Sequence[str] | None, *, graph: bool) -> dict[UUID, RunInfo]:
    memory = own.memory.view(dataset=own.dataset(name))
    memory.flush()
    memory.improve(sessions=sessions, promote="all")
    if graph and own.has_llm:
        memory.graph.build(wait=True)
    id = catalogue.dataset_id(own, name)
    return {id: RunInfo(id, name)}


@threaded
def forget(
    *,
    data_id: str | UUID = OMITTED,
    dataset: str | UUID = OMITTED,
    dataset_id: str | UUID = OMITTED,
    everything: bool = False,
    memory_only: bool = False,
    user: object = OMITTED,
    **unsupported: object,
) -> dict[str, Any]:
    """Erase one item, a dataset or all that the user owns. `memory_only` erases only what was derived from it."""
    refuse("forget", unsupported)
    given = {"data_id": data_id, "dataset": dataset, "dataset_id": dataset_id}
    if missing := [name for name, value in given.items() if value is None]:
        raise InvalidInput(f"{missing[0]} is None, so nothing was erased; give it a value, or leave it out")
    places = [place for place in (dataset, dataset_id) if place is not OMITTED]
    item = None if data_id is OMITTED else str(data_id)
    if len(places) > 1 or bool(everything) == (bool(places) or item is not None):
        raise InvalidInput("forget needs a data_id, one of dataset and dataset_id, or else everything=True")
    own = client(user)
    found = catalogue.named(own, places, to_change=True) if places else []
    chosen: list[dict[str, Any]]
    if item is not None:
        chosen = [_item(own, item, found if places else None)]
    else:
        chosen = [{"everything": everything}] if everything else [{"dataset": one.name} for one in found]
    removed = sum(own.memory.forget(**selectors, derived=memory_only) for selectors in chosen)
    ids = {"data_id": item, "dataset_id": found[0].id if found else None}
    return {name: str(id) for name, id in ids.items() if id} | {"records_removed": removed, "status": "success"}


def _item(own: Client, id: str, datasets: list[Dataset] | None) -> dict[str, Any]:
    """The selectors for a text or a file in these datasets, or anywhere."""
    places: list[dict[str, Any]] = [{}] if datasets is None else [{"dataset": dataset.name} for dataset in datasets]
    for place in places:
        try:
            return {"id": own.memory.get(id, **place).id, **place}
        except NotFound:
            continue
    files = [
        {"source": record.source, "dataset": dataset.name}
        for dataset in (catalogue.usual(own) if datasets is None else datasets)
        for data, record in catalogue.items(own, dataset)
        if str(data.id) == id
    ]
    if len(files) > 1:
        raise InvalidInput(f"the file {id} is in several datasets; name one")
    if not files:
        raise NotFound(f"there is no data {id!r}" + ("" if datasets is None else " in that dataset"))
    return files[0]
