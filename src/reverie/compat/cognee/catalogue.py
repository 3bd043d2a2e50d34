"""cognee's datasets and data items, which are addressed by UUID, as Reverie's datasets and records."""

from collections.abc import Iterator
from pathlib import PurePath
from uuid import NAMESPACE_URL, UUID, uuid5

from reverie import InvalidInput, Record
from reverie._protocol.agent import Mark
from reverie._protocol.base import ADMIN, OMITTED
from reverie.compat.cognee._connection import DEFAULT_DATASET, Client
from reverie.compat.cognee._results import Data, Dataset

#: The metadata key that marks what these calls wrote.
WRITE: Mark = "cognee_write"
_NAME_LENGTH = 60


def dataset_id(client: Client, name: str) -> UUID:
    return uuid5(NAMESPACE_URL, f"reverie:dataset:{name if '/' in name else f'{client.user}/{name}'}")


def file_id(source: str) -> UUID:
    return uuid5(NAMESPACE_URL, f"reverie:file:{source}")


def readable(client: Client) -> list[Dataset]:
    names = {
        found.name if found.owner == client.user else f"{found.owner}/{found.name}": found.created_at
        for found in client.memory.datasets()
    }
    return [Dataset(dataset_id(client, name), name, created_at) for name, created_at in names.items()]


def usual(client: Client) -> list[Dataset]:
    """What a call that names no dataset covers. Admin may read everyone's, but a script's default user must not."""
    return [dataset for dataset in readable(client) if client.user != ADMIN or "/" not in dataset.name]


def named(client: Client, wanted: object, *, to_change: bool = False) -> list[Dataset]:
    """The datasets with these names or ids, or the usual ones if none is given. A missing one is left out."""
    if wanted is OMITTED:
        return usual(client)
    if wanted is None:
        raise InvalidInput("datasets is None; name at least one, or leave the option out to cover them all")
    references = list(wanted) if isinstance(wanted, list | tuple | set) else [wanted]
    if not references:
        raise InvalidInput("datasets is empty; leave it out or name at least one")
    known = readable(client)
    found = (_meant(client, known, reference, to_change=to_change) for reference in references)
    return list(dict.fromkeys(filter(None, found)))


def _meant(client: Client, known: list[Dataset], reference: object, *, to_change: bool) -> Dataset | None:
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


def file_of(record: Record) -> str | None:
    return record.source if record.thread and record.kind in ("passage", "message") else None


def items(client: Client, dataset: Dataset) -> Iterator[tuple[Data, Record]]:
    """Each text that was written, superseded or not, and each file with its first passage."""
    seen = set()
    for record in client.memory.list(dataset=dataset.name, status="all"):
        if record.derived:
            continue
        if (file := file_of(record)) is None:
            yield Data(UUID(record.id), " ".join(record.text[:_NAME_LENGTH].split()), record.recorded_at), record
        elif file not in seen:
            seen.add(file)
            yield Data(file_id(file), PurePath(file).name, record.recorded_at), record
