"""Requests for a person's profile and for a prompt's context, and those that change a profile's entries."""

from dataclasses import dataclass, field
from typing import Annotated, Self

from pydantic import Field, model_validator

from reverie._protocol.base import Request, WriteRequest
from reverie._protocol.recall import Recall
from reverie._types import validation as v
from reverie._types.claims import Evidence, PersonProfile, ProfileEntry
from reverie._types.records import Saved

Tokens = Annotated[int, Field(ge=0, le=10_000_000)]


class GetProfile(Request[PersonProfile]):
    """Return who a person is now, within `max_tokens`."""

    speaker: v.Name | None = None
    dataset: v.DatasetName | None = None
    scope: v.Scope | None = None
    as_of: v.Moment | None = None
    max_tokens: Tokens = 500


class GetContext(Request[str]):
    """Return the text for a prompt: the speaker's profile, and then the matches of `recall`, within `max_tokens`."""

    recall: Recall
    speaker: v.Name | None = None
    max_tokens: Tokens = 1500


@dataclass(frozen=True, slots=True)
class Material:
    """What a profile or a context is made from, with more than its budget holds.

    Attributes:
        name, entries: The person's name if they have one, and their entries, the most important first.
        pending, evidence: How many messages are unread, and the records that are relevant, the best first.
    """

    name: str | None
    entries: list[ProfileEntry]
    pending: int
    evidence: list[Evidence] = field(default_factory=list)


class GatherProfile(Request[Material]):
    """Return the entries of a profile, for a client that counts tokens in its own way."""

    profile: GetProfile


class GatherContext(Request[Material]):
    """Return the entries and the records of a context, for a client that counts tokens in its own way."""

    context: GetContext


class UpdateEntry(WriteRequest[Saved]):
    """Correct or pin an entry of a profile, and return its id."""

    id: v.Id
    text: Annotated[v.Text, Field(max_length=2_000)] | None = None
    pinned: bool | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.text is None and self.pinned is None:
            raise ValueError("updating an entry needs a new text or pinned")
        return self


class ForgetEntry(WriteRequest[int]):
    """Erase the words of a profile's entry from the records that have them, and return how many records that is."""

    never_none = ("id", "dry_run")

    id: v.Id
    #: Erase those records whole.
    sources: bool = False
    dry_run: bool = False
