"""The part of CrewAI's storage protocol that lists and erases. Its memory calls this with whole paths."""

from collections import Counter, deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from crewai.memory.types import MemoryRecord, ScopeInfo

from reverie import InvalidInput, Memory, NotFound, Record
from reverie._protocol.agent import Reset
from reverie.integrations.crewai.converting import WRITTEN, as_record

#: With no selector but a scope, `forget` would take the runs and checkpoints there too.
_ANY_AGE = datetime(9999, 1, 1, tzinfo=UTC)


class Storage:
    """It has no `search`, which would be given only a vector."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.base = memory.tree().scope.rstrip("/")

    @property
    def read_only(self) -> bool:
        return self.memory.whoami().read_only

    def scope(self, path: str | None) -> str:
        return f"{self.base}/{(path or '').strip('/')}".rstrip("/") or "/"

    def get(self, id: str, path: str | None) -> Record:
        """An id alone would reach every dataset of the user's, so the record is looked for in this one too."""
        record = self.memory.get(id)
        coeval = self._current(path, status="all", since=record.at, before=record.at + timedelta.resolution)
        if all(other.id != id for other in coeval):
            raise NotFound(f"there is no record {id!r} in this memory")
        return record

    def _current(self, path: str | None, **filters: Any) -> Iterator[Record]:
        return self.memory.list(scope=self.scope(path), **filters)

    def list_records(self, scope_prefix: str | None, limit: int, offset: int) -> list[MemoryRecord]:
        if limit < 0 or offset < 0:
            raise InvalidInput("limit and offset must be zero or more")
        latest = deque(self._current(scope_prefix), maxlen=offset + limit)
        return [as_record(record, self.base) for record in reversed(latest)][offset:]

    def list_scopes(self, parent: str) -> list[str]:
        return [child.scope.removeprefix(self.base) for child in self.memory.tree(scope=self.scope(parent)).children]

    def list_categories(self, scope_prefix: str | None) -> dict[str, int]:
        return dict(Counter(name for record in self._current(scope_prefix) for name in record.categories))

    def get_scope_info(self, scope: str) -> ScopeInfo:
        found = [(record.at.replace(tzinfo=None), record.categories) for record in self._current(scope)]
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
            matching = self._current(scope_prefix, where=metadata_filter, status="all")
            ids = [one.id for one in matching if not one.derived and (record_ids is None or one.id in record_ids)]
        if ids is None:
            return self.memory.forget(**selectors)
        return sum(self._forget(id, scope_prefix, selectors) for id in ids)

    def _forget(self, id: str, path: str | None, selectors: dict[str, Any]) -> int:
        try:
            return self.memory.forget(self.get(id, path).id, **selectors)
        except NotFound:  # CrewAI counts what went, and an earlier version goes with its successor.
            return 0

    def reset(self, scope_prefix: str | None) -> None:
        self.memory._handle.send(Reset.of(mark=WRITTEN, scope=self.scope(scope_prefix)))
