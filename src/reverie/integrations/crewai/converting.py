"""Between CrewAI's values and Reverie's."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from crewai.memory.types import MemoryMatch, MemoryRecord

from reverie import Found, InvalidInput, Match, Record
from reverie._protocol.agent import Mark
from reverie._protocol.audiences import CREWAI_PRIVATE, CREWAI_PRIVATE_TO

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
