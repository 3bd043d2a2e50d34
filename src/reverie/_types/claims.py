"""Claims, which are the lasting things that a person says of themselves, and the profile that is made of them."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from reverie._types.records import Record, UtcTime

#: In the order in which a profile shows them.
Topic = Literal[
    "identity", "home", "work", "project", "study", "people", "pets", "safety", "health", "diet", "money", "transport",
    "things", "hobbies", "tastes", "plans", "instruction",
]  # fmt: skip
TOPICS: tuple[Topic, ...] = get_args(Topic)

_ENTRY_ID = re.compile(r"entry:(\d{1,8}):(.+)", re.ASCII)


class Span(NamedTuple):
    """A claim as a model found it: the words `text[start:stop]` of a message."""

    start: int
    stop: int
    topic: Topic
    #: The words that name another person or a pet, if the claim is about one.
    subject: tuple[int, int] | None = None
    #: It fixes the speaker's previous message, as "sorry, make that the 14th" does.
    is_correction: bool = False

    def moved(self, by: int) -> "Span":
        subject = self.subject and (self.subject[0] + by, self.subject[1] + by)
        return self._replace(start=self.start + by, stop=self.stop + by, subject=subject)

    def overlaps(self, start: int, stop: int) -> bool:
        return self.start < stop and start < self.stop


@dataclass(frozen=True, slots=True)
class ClaimEdit:
    """A user's ruling on the words `text[start:stop]` of a record, which outlasts any model's reading of them.

    "stated" and "pinned" words are a claim. "ended" words no longer hold, and `by` is the id of their correction.
    If they once held, `until` is when they stopped, in microseconds since 1970.
    """

    start: int
    stop: int
    topic: Topic
    action: Literal["stated", "pinned", "ended"]
    by: str | None = None
    until: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ProfileEntry:
    """A fact about a person, or a standing instruction of theirs.

    Attributes:
        id: What to pass to `update`, to correct or pin the entry, or to `forget`.
        text, at, topic: The words as they were written, when that was, and what they are about.
        subject: The words that name another person or a pet, if the entry is about one.
        sources: The id of the record that has these words, and then those of its latest repeats.
        pinned, private: Whether it is kept whatever is said later, and whether only its author can read it.
    """

    id: str
    text: str
    at: UtcTime
    topic: Topic
    subject: str | None
    sources: list[str]
    pinned: bool
    private: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class PersonProfile:
    """Who a person is now. `str()` gives its text.

    Attributes:
        facts, instructions: The `ProfileEntry`s that fit the budget, by topic and then by date.
        text: Those entries, for a prompt. It is empty if there are none.
        pending: How many messages have yet to be read. `flush` reads them.
    """

    facts: list[ProfileEntry]
    instructions: list[ProfileEntry]
    text: str
    pending: int

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Remark:
    """What a context says of the words `text[start:stop]` of a record. `later` is the id of what changed them."""

    start: int
    stop: int
    is_sure: bool
    later: str | None
    #: The outdated fact, if it is not in the text word for word.
    reworded: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """A record that a context may show."""

    record: Record
    #: The start of its id that is enough to `get` it, and its place among the records of the same time.
    citation: str
    order: int
    #: The user who wrote it, if that is someone else and its speaker is only a role.
    other_user: str | None
    #: Whether it is a match. If not, it is shown only with a record that names it in `remarks` or `beside`.
    is_match: bool
    remarks: list[Remark]
    #: The ids of the records that it needs: the turn that it answers or that answers it, and those that dispute it.
    beside: list[str]
    disputed_by: list[str]


def entry_id(record_id: str, start: int) -> str:
    return f"entry:{start}:{record_id}"


def parse_entry_id(id: object) -> tuple[str, int] | None:
    """Return the record's id and the claim's offset in its text, or None if `id` is not a profile entry's."""
    found = _ENTRY_ID.fullmatch(id) if isinstance(id, str) else None
    return found and (found[2], int(found[1]))
