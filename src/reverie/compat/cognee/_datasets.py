"""cognee's datasets and data items, which have UUIDs, mapped onto Reverie's datasets and records."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath
from uuid import NAMESPACE_URL, UUID, uuid5

from reverie import InvalidInput, Record
from reverie._protocol.base import ADMIN, OMITTED
from reverie.compat.cognee._connection import DEFAULT_DATASET, Client, get_client, threaded

_NAME_LENGTH = 60


@dataclass(frozen=True)
class Dataset:
    id: UUID
    #: "owner/name" for another user's dataset.
    name: str
    created_at: datetime


@dataclass(frozen=True)
class Data:
    """A text or a file that was added."""

    id: UUID
    name: str
    created_at: datetime


class datasets:  # In lower case, as in cognee.
    """`cognee.datasets`: lists of datasets and of their contents."""

    @staticmethod
    @threaded
    def list_datasets(user: object = OMITTED) -> list[Dataset]:
        """List the datasets that `user` owns or that are shared with them."""
        return find_datasets(get_client(user))

    @staticmethod
    @threaded
    def list_data(dataset_id: UUID | str, user: object = OMITTED) -> list[Data]:
        """List the texts and files that were added to a dataset, oldest first."""
        client = get_client(user)
        return [data for dataset in find_datasets(client, [dataset_id]) for data, _ in data_items(client, dataset)]


def file_uuid(source: str) -> UUID:
    return uuid5(NAMESPACE_URL, f"reverie:file:{source}")


def _readable_datasets(client: Client) -> list[Dataset]:
    names = {
        found.name if found.owner == client.user else f"{found.owner}/{found.name}": found.created_at
        for found in client.memory.datasets()
    }
    return [Dataset(client.dataset_id(name), name, created_at) for name, created_at in names.items()]


def find_datasets(client: Client, wanted: object = OMITTED, *, to_change: bool = False) -> list[Dataset]:
    """Return the datasets with the `wanted` names or ids, by default all the user's. Missing ones are left out."""
    if wanted is OMITTED:
        # Admin can read everyone's datasets, but a script's default user must not search them by accident.
        return [dataset for dataset in _readable_datasets(client) if client.user != ADMIN or "/" not in dataset.name]
    if wanted is None:
        raise InvalidInput("datasets is None; name at least one, or leave the option out to cover them all")
    references = list(wanted) if isinstance(wanted, list | tuple | set) else [wanted]
    if not references:
        raise InvalidInput("datasets is empty; leave it out or name at least one")
    known = _readable_datasets(client)
    found = (_find_dataset(client, known, reference, to_change=to_change) for reference in references)
    return list(dict.fromkeys(filter(None, found)))


def _find_dataset(client: Client, known: list[Dataset], reference: object, *, to_change: bool) -> Dataset | None:
    """Return the dataset in `known` with the name or id `reference`, or None. A shared one needs no owner prefix.

    With `to_change`, a dataset that is shared by anyone but admin must be named in full, as "owner/name".
    """
    if not isinstance(reference, str | UUID) or not (name := str(reference)).strip():
        raise InvalidInput(f"a dataset is a name or an id, not {reference!r:.60}")
    for dataset in known:
        if name in (dataset.name, str(dataset.id), f"{client.user}/{dataset.name}"):
            return dataset
    if name == DEFAULT_DATASET:
        return None
    shared = [dataset for dataset in known if client.user != ADMIN and dataset.name.partition("/")[2] == name]
    if len(shared) > 1:
        raise InvalidInput(f"several datasets are called {name!r}; name one of {[one.name for one in shared]}")
    if to_change and shared and not shared[0].name.startswith(f"{ADMIN}/"):
        raise InvalidInput(f"{name!r} is another user's dataset; to change it, name it {shared[0].name!r}")
    return shared[0] if shared else None


def data_items(client: Client, dataset: Dataset) -> Iterator[tuple[Data, Record]]:
    """Yield (item, record) for each text and file in `dataset`, even if superseded. A file gives its first record."""
    seen = set()
    for record in client.memory.list(dataset=dataset.name, status="all"):
        if record.derived:
            continue
        file = record.source if record.thread and record.kind in ("passage", "message") else None
        if file is None:
            yield Data(UUID(record.id), " ".join(record.text[:_NAME_LENGTH].split()), record.recorded_at), record
        elif file not in seen:
            seen.add(file)
            yield Data(file_uuid(file), PurePath(file).name, record.recorded_at), record
