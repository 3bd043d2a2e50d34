"""The storage behind `ReverieMemory`: converting records between CrewAI and Reverie, listing and erasing."""

import hashlib
import json
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from crewai.memory.types import MemoryMatch, MemoryRecord, ScopeInfo

from reverie import Found, InvalidInput, Match, Memory, NotFound, Record
from reverie._protocol.agent import CREWAI_PRIVATE, CREWAI_PRIVATE_TO, Mark, Reset

#: The metadata key that marks a record as written by CrewAI. A reset erases only such records.
WRITE_MARK: Mark = "crewai_written"
#: Metadata that is hidden from CrewAI. The first two keep a record private to a source, where Reverie knows only users.
RESERVED_KEYS = (CREWAI_PRIVATE, CREWAI_PRIVATE_TO, WRITE_MARK)
#: Room for a few paragraphs and the facts that dispute them. An agent is shown 5 matches, or 20 by its tool.
_MATCH_TOKENS = 500
#: An `older_than` that matches every record. Given only a scope, `forget` would erase runs and checkpoints too.
_ANY_AGE = datetime(9999, 1, 1, tzinfo=UTC)


class QuotedMatch(MemoryMatch):
    quoted: str

    def format(self) -> str:
        """Return the match as quoted, dated text of a bounded size. CrewAI puts this in prompts."""
        return self.quoted


def to_note(text: str, metadata: dict[str, Any] | None, source: str | None, private: bool) -> dict[str, Any]:
    """Convert the arguments of CrewAI's `remember` into a note for `Memory.remember_many`."""
    if not isinstance(text, str):
        raise InvalidInput(f"a memory must be a string, not {type(text).__name__}")
    if not isinstance(metadata, dict | None):
        raise InvalidInput(f"metadata must be a dict, not {type(metadata).__name__}")
    metadata = {**(metadata or {}), WRITE_MARK: True}
    if not private:
        return {"text": text, "metadata": metadata, "source": source}
    # A record with its own key is never merged with, or superseded by, another source's record.
    key = hashlib.blake2b(json.dumps([source, text], default=str).encode(), digest_size=16).hexdigest()
    marked = {**metadata, CREWAI_PRIVATE: True, CREWAI_PRIVATE_TO: source}
    return {"text": text, "metadata": marked, "source": source, "private": True, "key": f"private:{key}"}


class Storage:
    """The part of CrewAI's storage protocol that lists and erases. `search` is left out: it gets only a vector."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self._base = memory.tree().scope.rstrip("/")

    def scope(self, path: str | None) -> str:
        """Convert a CrewAI path, which is relative to the handle's scope, into an absolute scope."""
        return f"{self._base}/{(path or '').strip('/')}".rstrip("/") or "/"

    def to_crew_record(self, record: Record) -> MemoryRecord:
        """Convert `record` for CrewAI, whose times are naive UTC and whose root is the handle's scope."""
        return MemoryRecord(
            id=record.id,
            content=record.text,
            scope=record.scope.removeprefix(self._base) or "/",
            categories=record.categories,
            metadata={name: value for name, value in record.metadata.items() if name not in RESERVED_KEYS},
            importance=record.importance,
            created_at=record.at.replace(tzinfo=None),
            last_accessed=record.recorded_at.replace(tzinfo=None),
            source=record.source,
            private=record.metadata.get(CREWAI_PRIVATE) is True,
        )

    def to_crew_match(self, match: Match, found: Found) -> MemoryMatch:
        return QuotedMatch(
            record=self.to_crew_record(match),
            score=match.score,
            match_reasons=[name for name, share in match.reasons.items() if share > 0],
            evidence_gaps=found.gaps,
            quoted=replace(found, matches=[match], gaps=[]).context(_MATCH_TOKENS),
        )

    def get(self, id: str, path: str | None) -> Record:
        """Return the record `id` if it is under `path` in this dataset. `Memory.get` alone reaches every dataset."""
        record = self.memory.get(id)
        same_time = self._list(path, status="all", since=record.at, before=record.at + timedelta.resolution)
        if all(other.id != id for other in same_time):
            raise NotFound(f"there is no record {id!r} in this memory")
        return record

    def _list(self, path: str | None, **filters: Any) -> Iterator[Record]:
        return self.memory.list(scope=self.scope(path), **filters)

    def list_records(self, scope_prefix: str | None, limit: int, offset: int) -> list[MemoryRecord]:
        if limit < 0 or offset < 0:
            raise InvalidInput("limit and offset must be zero or more")
        latest = deque(self._list(scope_prefix), maxlen=offset + limit)
        return [self.to_crew_record(record) for record in reversed(latest)][offset:]

    def list_scopes(self, parent: str) -> list[str]:
        return [child.scope.removeprefix(self._base) for child in self.memory.tree(scope=self.scope(parent)).children]

    def list_categories(self, scope_prefix: str | None) -> dict[str, int]:
        return dict(Counter(name for record in self._list(scope_prefix) for name in record.categories))

    def get_scope_info(self, scope: str) -> ScopeInfo:
        found = [(record.at.replace(tzinfo=None), record.categories) for record in self._list(scope)]
        return ScopeInfo(
            path=scope,
            record_count=len(found),
            categories=sorted({name for _, names in found for name in names}),
            oldest_record=min((at for at, _ in found), default=None),
            newest_record=max((at for at, _ in found), default=None),
            child_scopes=self.list_scopes(scope),
        )

    def delete(
        self,
        scope_prefix: str | None,
        categories: list[str] | None,
        record_ids: list[str] | None,
        older_than: datetime | None,
        metadata_filter: dict[str, Any] | None,
    ) -> int:
        selectors: dict[str, Any] = {"scope": self.scope(scope_prefix), "older_than": older_than or _ANY_AGE}
        if categories is not None:
            selectors["categories"] = categories
        ids = record_ids
        if metadata_filter is not None:
            matching = self._list(scope_prefix, where=metadata_filter, status="all")
            ids = [one.id for one in matching if not one.derived and (record_ids is None or one.id in record_ids)]
        if ids is None:
            return self.memory.forget(**selectors)
        return sum(self._forget(id, scope_prefix, selectors) for id in ids)

    def _forget(self, id: str, path: str | None, selectors: dict[str, Any]) -> int:
        try:
            return self.memory.forget(self.get(id, path).id, **selectors)
        except NotFound:  # An earlier version may have been erased with its successor. CrewAI expects only a count.
            return 0

    def reset(self, scope_prefix: str | None) -> None:
        self.memory._handle.send(Reset.of(mark=WRITE_MARK, scope=self.scope(scope_prefix)))
