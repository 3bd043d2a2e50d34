"""The part of CrewAI's storage protocol that lists and erases. Its memory calls this with whole paths.

Between CrewAI's values and Reverie's.

CrewAI's view of one scope, and the check on what it and the whole memory are asked to erase.
"""

import hashlib
import json
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from crewai.memory.memory_scope import MemoryScope
from crewai.memory.types import MemoryMatch, MemoryRecord, ScopeInfo

from reverie import Found, InvalidInput, Match, Memory, NotFound, Record
from reverie._protocol.agent import CREWAI_PRIVATE, CREWAI_PRIVATE_TO, Mark, Reset

#: To CrewAI a record is private to its source, and to Reverie to a user. These metadata keys hold the former.
PRIVATE, PRIVATE_TO = CREWAI_PRIVATE, CREWAI_PRIVATE_TO
#: The metadata key that marks what CrewAI wrote, which is all that a reset erases.
WRITTEN: Mark = "crewai_written"
MARKS = (PRIVATE, PRIVATE_TO, WRITTEN)
#: Room for a few paragraphs and the facts that dispute them. An agent is shown 5 matches, or 20 by its tool.
_MATCH_TOKENS = 500
#: How CrewAI reports finished work to `extract_memories`.
_WORK = re.compile(
    r"(?P<kind>Task|Input): (?P<asked>.*?)\nAgent: [^\n]*\n.*?(?<=\n)Result: (?:.*?Final Answer:)?(?P<result>.*)",
    re.DOTALL,
)
#: A result of so few words, such as "Paris", means nothing without its task.
_BARE_WORDS = 3
_LONGEST_TASK = 300


class QuotedMatch(MemoryMatch):
    quoted: str

    def format(self) -> str:
        """CrewAI puts this in prompts, so it is quoted, dated and bounded."""
        return self.quoted


def as_record(record: Record, base: str) -> MemoryRecord:
    """`base` is the scope of Reverie's handle, which is CrewAI's root. Its times are naive UTC."""
    return MemoryRecord(
        id=record.id,
        content=record.text,
        scope=record.scope.removeprefix(base) or "/",
        categories=record.categories,
        metadata={name: value for name, value in record.metadata.items() if name not in MARKS},
        importance=record.importance,
        created_at=record.at.replace(tzinfo=None),
        last_accessed=record.recorded_at.replace(tzinfo=None),
        source=record.source,
        private=record.metadata.get(PRIVATE) is True,
    )


def as_match(match: Match, found: Found, base: str) -> MemoryMatch:
    return QuotedMatch(
        record=as_record(match, base),
        score=match.score,
        match_reasons=[name for name, share in match.reasons.items() if share > 0],
        evidence_gaps=found.gaps,
        quoted=replace(found, matches=[match], gaps=[]).context(_MATCH_TOKENS),
    )


def as_note(text: str, metadata: dict[str, Any] | None, source: str | None, private: bool) -> dict[str, Any]:
    if not isinstance(text, str):
        raise InvalidInput(f"a memory must be a string, not {type(text).__name__}")
    if not isinstance(metadata, dict | None):
        raise InvalidInput(f"metadata must be a dict, not {type(metadata).__name__}")
    metadata = {**(metadata or {}), WRITTEN: True}
    if not private:
        return {"text": text, "metadata": metadata, "source": source}
    # With a key it is never merged with, or superseded by, what another source said.
    key = hashlib.blake2b(json.dumps([source, text], default=str).encode(), digest_size=16).hexdigest()
    marked = {**metadata, PRIVATE: True, PRIVATE_TO: source}
    return {"text": text, "metadata": marked, "source": source, "private": True, "key": f"private:{key}"}


def learned(content: str, extract: Callable[[str], list[str]]) -> list[str]:
    """The facts in a text. Of finished work, those in its result and a user's input, and not in the instructions."""
    if not (work := _WORK.fullmatch(content)):
        return extract(content) if content.strip() else []
    asked, result = work["asked"].strip(), work["result"].strip()
    told = extract(asked) if asked and work["kind"] == "Input" else []
    if not result:
        return told
    if work["kind"] == "Task" and result.isascii() and len(result.split()) <= _BARE_WORDS:
        return [f'The result of the task "{asked[:_LONGEST_TASK]}" was: {result}']
    return told + extract(result)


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


_SELECTORS = ("scope", "categories", "older_than", "metadata_filter", "record_ids")


def selectors_of(call: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return a call's selectors by name. CrewAI reads None or an empty one as "everything", so those are refused."""
    given = {**dict(zip(_SELECTORS, args, strict=False)), **keywords}
    if empty := [name for name, value in given.items() if not value]:
        raise InvalidInput(
            f"{call}'s selector {empty[0]} is {given[empty[0]]!r}, so nothing was erased; "
            "give it a value, or leave it out"
        )
    if call == "forget" and not given:
        raise InvalidInput("forget needs a selector; to erase all that CrewAI wrote, call reset")
    return given


class CheckedScope(MemoryScope):
    """CrewAI's own passes None on for each selector that was left out, which hides a None that was given."""

    def forget(self, *args: Any, **selectors: Any) -> int:
        given = selectors_of("forget", args, selectors)
        return int(self._require_memory().forget(**given | {"scope": self._scope_path(given.get("scope"))}))

    def reset(self, *args: Any, **selectors: Any) -> None:
        super().reset(**selectors_of("reset", args, selectors))

    def subscope(self, path: str) -> "CheckedScope":
        return CheckedScope(memory=self._memory, root_path=super().subscope(path).root_path)
