"""The shapes that cognee's calls return.

cognee's datasets and data items, which are addressed by UUID, as Reverie's datasets and records.
"""

from collections.abc import Generator, Iterator
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import PurePath
from typing import Any, Literal, Self
from uuid import NAMESPACE_URL, UUID, uuid5

from pydantic import BaseModel

from reverie import InvalidInput, Record
from reverie._protocol.agent import Mark
from reverie._protocol.base import ADMIN, OMITTED
from reverie.compat.cognee._connection import DEFAULT_DATASET, Client


@dataclass(frozen=True, kw_only=True)
class RememberResult:
    status: Literal["completed", "session_stored"]
    dataset_name: str
    session_id: str | None = None
    #: What this call wrote, each with an "id".
    items: list[dict[str, str]] = field(default_factory=list)

    @property
    def items_processed(self) -> int:
        return len(self.items)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __await__(self) -> Generator[Any, None, Self]:
        """cognee's result is awaited after `run_in_background`. Here the text is already stored."""
        yield from ()
        return self


@dataclass(frozen=True)
class RunInfo:
    dataset_id: UUID
    dataset_name: str
    status: str = "completed"


@dataclass(frozen=True)
class Dataset:
    id: UUID
    #: "owner/name" if it is someone else's.
    name: str
    created_at: datetime


@dataclass(frozen=True)
class Data:
    """A text or a file that was added."""

    id: UUID
    name: str
    created_at: datetime


class Entry(BaseModel):
    """One result of a recall. `id` is the record's, and None for an answer."""

    source: Literal["graph", "session", "trace"]
    text: str
    id: str | None = None
    score: float | None = None
    dataset_name: str | None = None
    #: An answer in the shape of `response_model`.
    structured: Any = None

    def __getitem__(self, key: str) -> Any:
        """Earlier releases returned dicts, with the source under "_source"."""
        return self.model_dump()["source" if key == "_source" else key]


class SessionEntry(Entry):
    question: str = ""
    answer: str


class TraceEntry(Entry):
    origin_function: str
    status: str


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
