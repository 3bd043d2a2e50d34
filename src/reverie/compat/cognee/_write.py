"""cognee's calls that change the store: `remember`, `add`, `improve`, `cognify`, `forget` and `prune`."""

import os
import re
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self
from uuid import UUID, uuid4

from reverie import InvalidInput, Memory, NotFound
from reverie._protocol.agent import Reset
from reverie._protocol.base import OMITTED
from reverie.compat.cognee._connection import (
    DEFAULT_DATASET,
    WRITE_MARK,
    Client,
    get_client,
    refuse_unsupported,
    threaded,
)
from reverie.compat.cognee._datasets import Dataset, data_items, file_uuid, find_datasets

_URL = re.compile(r"(?:https?|s3)://\S+")
_METADATA: dict[str, bool] = {WRITE_MARK: True}


@dataclass(frozen=True, kw_only=True)
class RememberResult:
    """The result of `remember` and `add`."""

    status: Literal["completed", "session_stored"]
    dataset_name: str
    session_id: str | None = None
    #: A dict with an "id" for each text or file that the call stored.
    items: list[dict[str, str]] = field(default_factory=list)

    @property
    def items_processed(self) -> int:
        return len(self.items)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __await__(self) -> Generator[Any, None, Self]:
        """Return at once. Scripts await the result after `run_in_background`, but the data is already stored."""
        yield from ()
        return self


@dataclass(frozen=True)
class RunInfo:
    dataset_id: UUID
    dataset_name: str
    status: str = "completed"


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
    """Store `data`: strings as texts, and paths and streams as files.

    With `session_id`, it goes to that session, and also to the dataset if `self_improvement` is set.
    """
    refuse_unsupported("remember", unsupported)
    client, items = get_client(user), []
    parts = _check_data(data, from_user=user is not OMITTED or session_id is not None)
    if session_id is not None:
        starts = [(part, part.tell()) for part in parts if self_improvement and hasattr(part, "read")]
        items = _store(client.memory, parts, {"session": session_id, "categories": node_set or None}, wait=False)
        for stream, start in starts:
            stream.seek(start)
    if session_id is None or self_improvement:
        place = {"dataset": client.dataset(dataset_name), "categories": node_set or None}
        items = _store(client.memory, parts, place, wait=not run_in_background)
    return RememberResult(
        status="completed" if session_id is None else "session_stored",
        dataset_name=dataset_name,
        session_id=session_id,
        items=items,
    )


async def add(
    data: object,
    dataset_name: str = DEFAULT_DATASET,
    user: object = OMITTED,
    node_set: Sequence[str] | None = None,
    **unsupported: object,
) -> RememberResult:
    """Store texts and files. They can be recalled at once, and `cognify` finishes an LLM's work on them."""
    refuse_unsupported("add", unsupported)
    return await remember(data, dataset_name, node_set=node_set, user=user, run_in_background=True)


def _check_data(data: object, *, from_user: bool) -> list[Any]:
    """Return `data` as a list of texts, paths and streams. A string is never a path: an end user may have typed it."""
    given = list(data) if isinstance(data, list | tuple) else [data]
    if not given:
        raise InvalidInput("data is empty")
    for part in given:
        if not (isinstance(part, str | os.PathLike) or hasattr(part, "read")):
            raise InvalidInput(f"data must be a text, a path, a stream or a list of them, not {type(part).__name__}")
        # A script that adds a URL expects the page to be fetched. From an end user, a URL is just a message.
        if isinstance(part, str) and not from_user and _URL.fullmatch(part.strip()):
            raise InvalidInput(f"Reverie does not fetch addresses such as {part!r:.80}; download it and pass the file")
    return given


def _store(memory: Memory, parts: list[Any], place: dict[str, Any], *, wait: bool) -> list[dict[str, str]]:
    """Store the texts and files in `parts`, and return the `items` of a `RememberResult`. `place` has the keywords."""
    texts = [part for part in parts if isinstance(part, str)]
    ids = iter(_store_texts(memory, texts, place, wait=wait) if texts else [])
    items = []
    for part in parts:
        items += [{"id": next(ids)}] if isinstance(part, str) else _store_file(memory, part, place)
    return items


def _store_texts(memory: Memory, texts: list[str], place: dict[str, Any], *, wait: bool) -> list[str]:
    """Store `texts` and return their ids."""
    if place.get("session") is not None:
        return [saved.id for saved in memory.remember_many(texts, kind="message", metadata=_METADATA, **place)]
    # Scripts correct a text by adding the new one and forgetting the old. Unique metadata stops the two from merging.
    notes = [{"text": text, "metadata": {WRITE_MARK: uuid4().hex}} for text in texts]
    return [saved.id for saved in memory.remember_many(notes, wait=wait, **place)]


def _store_file(memory: Memory, file: Any, place: dict[str, Any]) -> list[dict[str, str]]:
    report = memory.ingest(file, metadata=_METADATA, **place)
    stored = [one for one in report.files if one.passages]
    if not (report.ok and stored):
        raise InvalidInput(f"not all of it could be stored:\n{report}")
    return [{"id": str(file_uuid(one.source)), "name": Path(one.source).name} for one in stored]


@threaded
def improve(
    dataset: str | UUID = DEFAULT_DATASET,
    *,
    session_ids: Sequence[str] | None = None,
    build_global_context_index: bool = False,
    user: object = OMITTED,
    **unsupported: object,
) -> dict[UUID, RunInfo]:
    """Copy the notes of `session_ids` into `dataset`, merge repeats and write summaries.

    With `build_global_context_index` and an LLM, also extend the graph.
    """
    refuse_unsupported("improve", unsupported)
    client = get_client(user)
    if found := find_datasets(client, [dataset], to_change=True):
        return _improve_dataset(client, found[0].name, session_ids, graph=build_global_context_index)
    if isinstance(dataset, UUID):
        raise NotFound(f"there is no dataset with the id {dataset}")
    return _improve_dataset(client, dataset, session_ids, graph=build_global_context_index) if session_ids else {}


@threaded
def cognify(datasets: object = OMITTED, user: object = OMITTED, **unsupported: object) -> dict[UUID, RunInfo]:
    """Finish pending LLM jobs, write summaries and extend the graph, in `datasets` or in all of the user's own."""
    refuse_unsupported("cognify", unsupported)
    client = get_client(user)
    found = find_datasets(client, datasets, to_change=True)
    if datasets is OMITTED:
        found = [dataset for dataset in found if "/" not in dataset.name]
    return {id: run for one in found for id, run in _improve_dataset(client, one.name, None, graph=True).items()}


def _improve_dataset(client: Client, name: str, sessions: Sequence[str] | None, *, graph: bool) -> dict[UUID, RunInfo]:
    memory = client.memory.view(dataset=client.dataset(name))
    memory.flush()
    memory.improve(sessions=sessions, promote="all")
    if graph and client.has_llm:
        memory.graph.build(wait=True)
    id = client.dataset_id(name)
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
    """Erase one item, a dataset or all that the user owns. With `memory_only`, erase only the derived records."""
    refuse_unsupported("forget", unsupported)
    given = {"data_id": data_id, "dataset": dataset, "dataset_id": dataset_id}
    if missing := [name for name, value in given.items() if value is None]:
        raise InvalidInput(f"{missing[0]} is None, so nothing was erased; give it a value, or leave it out")
    places = [place for place in (dataset, dataset_id) if place is not OMITTED]
    item = None if data_id is OMITTED else str(data_id)
    if len(places) > 1 or bool(everything) == (bool(places) or item is not None):
        raise InvalidInput("forget needs a data_id, one of dataset and dataset_id, or else everything=True")
    client = get_client(user)
    found = find_datasets(client, places, to_change=True) if places else []
    chosen: list[dict[str, Any]]
    if item is not None:
        chosen = [_item_selectors(client, item, found if places else None)]
    else:
        chosen = [{"everything": everything}] if everything else [{"dataset": one.name} for one in found]
    removed = sum(client.memory.forget(**selectors, derived=memory_only) for selectors in chosen)
    ids = {"data_id": item, "dataset_id": found[0].id if found else None}
    return {name: str(id) for name, id in ids.items() if id} | {"records_removed": removed, "status": "success"}


def _item_selectors(client: Client, id: str, datasets: list[Dataset] | None) -> dict[str, Any]:
    """Return the `Memory.forget` selectors for the text or file `id`, looking in `datasets` or, for None, anywhere."""
    places: list[dict[str, Any]] = [{}] if datasets is None else [{"dataset": dataset.name} for dataset in datasets]
    for place in places:
        with suppress(NotFound):
            return {"id": client.memory.get(id, **place).id, **place}
    files = [
        {"source": record.source, "dataset": dataset.name}
        for dataset in (find_datasets(client) if datasets is None else datasets)
        for data, record in data_items(client, dataset)
        if str(data.id) == id
    ]
    if len(files) > 1:
        raise InvalidInput(f"the file {id} is in several datasets; name one")
    if not files:
        raise NotFound(f"there is no data {id!r}" + ("" if datasets is None else " in that dataset"))
    return files[0]


class prune:  # In lower case, as in cognee.
    """`cognee.prune`, which most scripts start with. It spares other users' records, and those from other tools."""

    @staticmethod
    async def prune_data() -> None:
        """Erase what cognee's calls wrote to the default user's own datasets."""
        await prune.prune_system(cache=False)

    @staticmethod
    @threaded
    def prune_system(graph: bool = True, vector: bool = True, metadata: bool = False, cache: bool = True) -> None:
        """Erase what `prune_data` does and, with `cache`, the sessions. Metadata is always erased with its record."""
        kept = {f"{name}=False": True for name, erased in (("graph", graph), ("vector", vector)) if not erased}
        refuse_unsupported("prune.prune_system", kept)
        get_client().memory._handle.send(Reset(mark=WRITE_MARK, all_datasets=True, sessions=bool(cache)))
