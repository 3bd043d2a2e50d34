"""`remember` and `add`.

`improve`, `cognify` and `forget`.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from reverie import InvalidInput, Memory, NotFound
from reverie._protocol.base import OMITTED
from reverie.compat.cognee._connection import DEFAULT_DATASET, Client, client, threaded
from reverie.compat.cognee._results import (
    WRITE,
    Dataset,
    RememberResult,
    RunInfo,
    dataset_id,
    file_id,
    items,
    named,
    usual,
)
from reverie.compat.cognee.exceptions import refuse

_ADDRESS = re.compile(r"(?:https?|s3)://\S+")
_MARK: dict[str, bool] = {WRITE: True}


@threaded
def remember(
    data: object,
    dataset_name: str = DEFAULT_DATASET,
    *,
    session_id: str | None = None,
    self_improvement: bool = True,
    node_set: Sequence[str] | None = None,
    user: object = OMITTED,
    run_in_background: bool = False,
    **unsupported: object,
) -> RememberResult:
    """Store strings as texts, and `Path`s and streams as files.

    With `session_id` and no `self_improvement`, they stay out of long-term memory.
    """
    refuse("remember", unsupported)
    own, items = client(user), []
    parts = _parts(data, is_a_users=user is not OMITTED or session_id is not None)
    if session_id is not None:
        starts = [(part, part.tell()) for part in parts if self_improvement and hasattr(part, "read")]
        items = _store(own.memory, parts, {"session": session_id, "categories": node_set or None}, wait=False)
        for stream, start in starts:
            stream.seek(start)
    if session_id is None or self_improvement:
        place = {"dataset": own.dataset(dataset_name), "categories": node_set or None}
        items = _store(own.memory, parts, place, wait=not run_in_background)
    return RememberResult(
        status="completed" if session_id is None else "session_stored",
        dataset_name=dataset_name,
        session_id=session_id,
        items=items,
    )


@threaded
def add(
    data: object,
    dataset_name: str = DEFAULT_DATASET,
    user: object = OMITTED,
    node_set: Sequence[str] | None = None,
    **unsupported: object,
) -> RememberResult:
    """Store texts and files. They can be recalled at once, and `cognify` finishes an LLM's work on them."""
    refuse("add", unsupported)
    own = client(user)
    place = {"dataset": own.dataset(dataset_name), "categories": node_set or None}
    items = _store(own.memory, _parts(data, is_a_users=user is not OMITTED), place, wait=False)
    return RememberResult(status="completed", dataset_name=dataset_name, items=items)


def _parts(data: object, *, is_a_users: bool) -> list[Any]:
    """Return the texts, paths and streams, all checked. A string is never a path, since a visitor may have typed it."""
    given = list(data) if isinstance(data, list | tuple) else [data]
    if not given:
        raise InvalidInput("data is empty")
    for part in given:
        if not (isinstance(part, str | os.PathLike) or hasattr(part, "read")):
            raise InvalidInput(f"data must be a text, a path, a stream or a list of them, not {type(part).__name__}")
        # A script that adds a bare address expects its page, but a user who sends one has only said it.
        if isinstance(part, str) and not is_a_users and _ADDRESS.fullmatch(part.strip()):
            raise InvalidInput(f"Reverie does not fetch addresses such as {part!r:.80}; download it and pass the file")
    return given


def _store(memory: Memory, parts: list[Any], place: dict[str, Any], *, wait: bool) -> list[dict[str, str]]:
    texts = [part for part in parts if isinstance(part, str)]
    ids = iter(_store_texts(memory, texts, place, wait=wait) if texts else [])
    items = []
    for part in parts:
        items += [{"id": next(ids)}] if isinstance(part, str) else _store_file(memory, part, place)
    return items


def _store_texts(memory: Memory, texts: list[str], place: dict[str, Any], *, wait: bool) -> list[str]:
    """Scripts correct a text by writing the new one and forgetting the old, so no two writes may share an id."""
    if place.get("session") is not None:
        return [saved.id for saved in memory.remember_many(texts, kind="message", metadata=_MARK, **place)]
    notes = [{"text": text, "metadata": {WRITE: uuid4().hex}} for text in texts]
    return [saved.id for saved in memory.remember_many(notes, wait=wait, **place)]


def _store_file(memory: Memory, file: Any, place: dict[str, Any]) -> list[dict[str, str]]:
    report = memory.ingest(file, metadata=_MARK, **place)
    stored = [one for one in report.files if one.passages]
    if not (report.ok and stored):
        raise InvalidInput(f"not all of it could be stored:\n{report}")
    return [{"id": str(file_id(one.source)), "name": Path(one.source).name} for one in stored]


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
    if found := named(own, [dataset], to_change=True):
        return _enrich(own, found[0].name, session_ids, graph=build_global_context_index)
    if isinstance(dataset, UUID):
        raise NotFound(f"there is no dataset with the id {dataset}")
    return _enrich(own, dataset, session_ids, graph=build_global_context_index) if session_ids else {}


@threaded
def cognify(datasets: object = OMITTED, user: object = OMITTED, **unsupported: object) -> dict[UUID, RunInfo]:
    """Finish the work on what was added."""
    refuse("cognify", unsupported)
    own = client(user)
    found = [one for one in named(own, datasets, to_change=True) if datasets is not OMITTED or "/" not in one.name]
    return {id: run for one in found for id, run in _enrich(own, one.name, None, graph=True).items()}


def _enrich(own: Client, name: str, sessions: Sequence[str] | None, *, graph: bool) -> dict[UUID, RunInfo]:
    memory = own.memory.view(dataset=own.dataset(name))
    memory.flush()
    memory.improve(sessions=sessions, promote="all")
    if graph and own.has_llm:
        memory.graph.build(wait=True)
    id = dataset_id(own, name)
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
    found = named(own, places, to_change=True) if places else []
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
        for dataset in (usual(own) if datasets is None else datasets)
        for data, record in items(own, dataset)
        if str(data.id) == id
    ]
    if len(files) > 1:
        raise InvalidInput(f"the file {id} is in several datasets; name one")
    if not files:
        raise NotFound(f"there is no data {id!r}" + ("" if datasets is None else " in that dataset"))
    return files[0]
