"""The shapes that cognee's calls return."""

from collections.abc import Generator
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal, Self
from uuid import UUID

from pydantic import BaseModel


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
